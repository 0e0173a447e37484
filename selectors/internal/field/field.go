// Package field names the parts of a message that selectors read.
package field

import (
	"iter"
	"strings"

	"github.com/graftmq/graftmq/sdk"
	"github.com/graftmq/graftmq/selectors/internal/value"
)

// A Place is the part of a message in which a Field lies.
type Place uint8

// InJSON and InXML are InBody for one kind of body only.
const (
	InProperties Place = iota
	InHeaders
	InBody
	InJSON
	InXML
)

// A Field is a property, a header or a path into the body. Equal fields read the same thing.
type Field struct {
	Place Place
	// name is the property's name, or the steps of the path, each followed by endOfStep.
	name   string
	header *header
}

const endOfStep = "\x00"

// Property returns the field for the property called name.
func Property(name string) Field { return Field{Place: InProperties, name: name} }

// Path returns the field at some steps below the root of the body. It fails if a step holds a NUL.
func Path(place Place, steps ...string) (Field, bool) {
	var path strings.Builder
	for _, step := range steps {
		if strings.Contains(step, endOfStep) {
			return Field{}, false
		}
		path.WriteString(step + endOfStep)
	}
	return Field{Place: place, name: path.String()}, true
}

// Name returns the name of a property.
func (f Field) Name() string { return f.name }

// IsPath reports whether f lies in the body.
func (f Field) IsPath() bool { return f.Place >= InBody }

// Steps yields the steps of a path.
func (f Field) Steps() iter.Seq[string] {
	return func(yield func(string) bool) {
		for rest := f.name; rest != ""; {
			var step string
			if step, rest, _ = strings.Cut(rest, endOfStep); !yield(step) {
				return
			}
		}
	}
}

// Read returns a property or header of m. A path gives null, since it takes a parsed body.
func (f Field) Read(m *sdk.Message) value.Value {
	switch f.Place {
	case InProperties:
		return value.Of(m.Properties[f.name])
	case InHeaders:
		return f.header.read(m)
	}
	return value.Value{}
}

// A Source is a message as one engine reads it.
type Source interface {
	Message() *sdk.Message
	Value(f Field) value.Value
}

// Envelope is the Source that never opens the body.
type Envelope sdk.Message

// Message returns the message itself.
func (e *Envelope) Message() *sdk.Message { return (*sdk.Message)(e) }

// Value reads a property or header.
func (e *Envelope) Value(f Field) value.Value { return f.Read(e.Message()) }
