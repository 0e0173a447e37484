// Package index finds, among many filters, the few that a message could match. It only narrows the
// search: each filter that it finds is still evaluated, so it may err towards finding too many.
package index

import (
	"math"
	"slices"
	"strings"

	"github.com/graftmq/graftmq/selectors/internal/field"
	"github.com/graftmq/graftmq/selectors/internal/value"
)

// A Need is something that is true of every message that a filter matches. Nil asks for nothing.
type Need struct {
	shape     shape
	parts     []*Need     // of all and oneOf
	field     field.Field // of the other shapes, which are called terms
	key       key         // of equal and prefix
	low, high float64     // of within, both included
}

// The shapes are in the order in which they are preferred when nothing else tells them apart.
type shape uint8

const (
	equal shape = iota
	prefix
	oneOf
	within
	all
)

// A key is the same for any two values that are equal. Numbers are rounded to floats, as they are
// when an integer is compared with a float.
type key struct {
	kind value.Kind
	bits uint64
	text string
}

func keyOf(v value.Value) key {
	switch {
	case v.Kind.IsNumber() && v.Float() == 0: // or -0
		return key{kind: value.Float}
	case v.Kind.IsNumber():
		return key{kind: value.Float, bits: math.Float64bits(v.Float())}
	case v.IsText():
		return key{kind: value.String, text: v.Text()}
	}
	return key{kind: v.Kind, bits: uint64(v.Int()), text: v.Text()}
}

// Equal needs f to equal v.
func Equal(f field.Field, v value.Value) *Need { return &Need{shape: equal, field: f, key: keyOf(v)} }

// Prefix needs f to be a string that starts with text.
func Prefix(f field.Field, text string) *Need {
	if text == "" {
		return nil
	}
	return &Need{shape: prefix, field: f, key: key{text: text}}
}

// AtLeast needs f to be a number no lower than bound.
func AtLeast(f field.Field, bound value.Value) *Need {
	return between(f, bound, value.OfFloat(math.Inf(1)))
}

// AtMost needs f to be a number no higher than bound.
func AtMost(f field.Field, bound value.Value) *Need {
	return between(f, value.OfFloat(math.Inf(-1)), bound)
}

func between(f field.Field, low, high value.Value) *Need {
	if !low.Kind.IsNumber() || !high.Kind.IsNumber() || math.IsNaN(low.Float()) || math.IsNaN(high.Float()) {
		return nil
	}
	return &Need{shape: within, field: f, low: low.Float(), high: high.Float()}
}

// All needs every one of needs. Ranges of one field become a single, narrower range.
func All(needs ...*Need) *Need {
	var parts []*Need
	for _, need := range needs {
		for _, n := range need.conjuncts() {
			i := slices.IndexFunc(parts, func(p *Need) bool { return n.shape == within && p.shape == within && p.field == n.field })
			if i < 0 {
				parts = append(parts, n)
				continue
			}
			parts[i] = &Need{shape: within, field: n.field, low: max(n.low, parts[i].low), high: min(n.high, parts[i].high)}
		}
	}
	slices.SortStableFunc(parts, func(a, b *Need) int { return int(a.shape) - int(b.shape) })
	return combine(all, parts)
}

func (n *Need) conjuncts() []*Need {
	switch {
	case n == nil:
		return nil
	case n.shape == all:
		return n.parts
	}
	return []*Need{n}
}

// OneOf needs at least one of needs.
func OneOf(needs ...*Need) *Need {
	if slices.Contains(needs, nil) {
		return nil
	}
	return combine(oneOf, needs)
}

func combine(s shape, parts []*Need) *Need {
	switch len(parts) {
	case 0:
		return nil
	case 1:
		return parts[0]
	}
	return &Need{shape: s, parts: parts}
}

// Met reports whether a message has all that n asks for. If it has, every Set finds the filter.
func (n *Need) Met(s field.Source) bool {
	switch {
	case n == nil:
		return true
	case n.shape == all:
		return !slices.ContainsFunc(n.parts, func(part *Need) bool { return !part.Met(s) })
	case n.shape == oneOf:
		return slices.ContainsFunc(n.parts, func(part *Need) bool { return part.Met(s) })
	}
	v := s.Value(n.field)
	if n.shape == prefix {
		return v.IsText() && strings.HasPrefix(v.Text(), n.key.text)
	}
	typed := v.Typed()
	if n.shape == equal {
		return keyOf(v) == n.key || keyOf(typed) == n.key
	}
	return typed.Kind.IsNumber() && n.low <= typed.Float() && typed.Float() <= n.high
}
