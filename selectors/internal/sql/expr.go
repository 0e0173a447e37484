// Package sql parses and evaluates the Jakarta Messaging selector language, with MQ's additions.
package sql

import (
	"iter"

	"github.com/graftmq/graftmq/selectors/internal/field"
	"github.com/graftmq/graftmq/selectors/internal/value"
)

// An Op is what an Expr does with its arguments.
type Op uint8

// The negated forms, such as NOT LIKE, are Not around the plain one. NOT BETWEEN is the exception:
// it is false, as BETWEEN is, for an operand that is not a number.
const (
	Literal Op = iota
	Name
	And
	Or
	Not
	IsNull
	In
	Like
	Between
	NotBetween
	Equal
	NotEqual
	Less
	LessOrEqual
	Greater
	GreaterOrEqual
	Add
	Subtract
	Multiply
	Divide
)

// An Expr is a selector or a part of one.
type Expr struct {
	Op   Op
	Args []*Expr
	// Text is the part of the selector that was parsed into this.
	Text string
	// Value belongs to a Literal, and Field to a Name.
	Value value.Value
	Field field.Field

	members []string // of In, sorted
	pattern *pattern // of Like
	start   int      // the offset of Text in the selector
}

// Names yields the names in e, from left to right.
func (e *Expr) Names() iter.Seq[*Expr] {
	return func(yield func(*Expr) bool) { e.yieldNames(yield) }
}

func (e *Expr) yieldNames(yield func(*Expr) bool) bool {
	for _, arg := range e.Args {
		if !arg.yieldNames(yield) {
			return false
		}
	}
	return e.Op != Name || yield(e)
}

// kind is the type that e has whatever the message, or Null if the message decides. Float stands
// for any computed number.
func (e *Expr) kind() value.Kind {
	switch {
	case e.Op == Literal:
		return e.Value.Kind
	case e.Op == Name:
		return value.Null
	case e.Op >= Add:
		return value.Float
	}
	return value.Bool
}
