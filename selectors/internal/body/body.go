// Package body reads the body of a message as CEL values.
package body

import (
	"maps"
	"slices"
	"strings"

	"github.com/google/cel-go/common/types"
	"github.com/google/cel-go/common/types/ref"
	"github.com/google/cel-go/common/types/traits"

	"github.com/graftmq/graftmq/selectors/internal/field"
	"github.com/graftmq/graftmq/selectors/internal/value"
)

// MaxDepth limits the nesting of JSON and XML. A deeper body is text.
const MaxDepth = 100

// A Format is how a body is written.
type Format uint8

// Text is whatever is neither valid JSON nor well-formed XML.
const (
	Text Format = iota
	JSON
	XML
)

func (f Format) String() string { return [...]string{"text", "JSON", "XML"}[f] }

// A Document is a parsed body. It opens its parts as they are read, so it serves one goroutine.
type Document struct {
	Format Format
	Root   ref.Val
}

// Parse goes by content alone, since many senders call JSON text/plain, or nothing at all.
// The document refers to data, which must not change.
func Parse(data []byte) Document {
	text := strings.TrimPrefix(value.View(data), "\uFEFF")
	if trimmed := strings.Trim(text, " \t\r\n"); strings.HasPrefix(trimmed, "<") {
		if root, ok := parseXML(trimmed); ok {
			return Document{XML, root}
		}
	} else if root, ok := parseJSON(trimmed); ok {
		return Document{JSON, root}
	}
	return Document{Text, types.String(text)}
}

// Value returns what lies at a path.
func (d Document) Value(path field.Field) value.Value {
	if path.Place == field.InJSON && d.Format != JSON || path.Place == field.InXML && d.Format != XML {
		return value.Value{}
	}
	at := d.Root
	for step := range path.Steps() {
		parent, ok := at.(*object)
		if !ok || parent.members[step] == nil {
			return value.Value{}
		}
		at = adapter{}.NativeToValue(parent.members[step])
	}
	v := Scalar(Content(at))
	if d.Format == XML && v.Kind == value.String {
		return value.OfUntyped(v.Text())
	}
	return v
}

// Scalar converts a CEL value. Whatever has no counterpart is a Structure.
func Scalar(v ref.Val) value.Value {
	switch v := v.(type) {
	case types.String:
		return value.OfString(string(v))
	case types.Int:
		return value.OfInt(int64(v))
	case types.Uint:
		return value.OfFloat(float64(v))
	case types.Double:
		return value.OfFloat(float64(v))
	case types.Bool:
		return value.OfBool(bool(v))
	case types.Bytes:
		return value.OfBytes(v)
	case types.Null:
		return value.Value{}
	}
	return value.Value{Kind: value.Structure}
}

// CEL is the reverse of Scalar.
func CEL(v value.Value) ref.Val {
	switch v.Kind {
	case value.String, value.Untyped:
		return types.String(v.Text())
	case value.Int:
		return types.Int(v.Int())
	case value.Float:
		return types.Double(v.Float())
	case value.Bool:
		return types.Bool(v.IsTrue())
	case value.Bytes:
		return types.Bytes(v.Text())
	}
	return types.NullValue
}

// An object is a CEL map that yields its keys in order, so that a filter's answer never varies.
type object struct {
	traits.Mapper
	members map[string]any
	keys    traits.Lister
	content ref.Val // of an XML element that has attributes but no elements
}

// Object returns members as a CEL map.
func Object(members map[string]any) ref.Val { return newObject(members) }

func newObject(members map[string]any) *object {
	return &object{Mapper: types.NewStringInterfaceMap(adapter{}, members), members: members}
}

func (o *object) Iterator() traits.Iterator {
	if o.keys == nil {
		o.keys = types.NewStringList(adapter{}, slices.Sorted(maps.Keys(o.members)))
	}
	return o.keys.Iterator()
}

// Content returns the text of an XML element such as <Total unit="EUR">12</Total>, and anything else
// as it is.
func Content(v ref.Val) ref.Val {
	if element, ok := v.(*object); ok && element.content != nil {
		return element.content
	}
	return v
}

type adapter struct{}

func (adapter) NativeToValue(native any) ref.Val {
	if part, ok := native.(*jsonPart); ok {
		return part.open()
	}
	return types.DefaultTypeAdapter.NativeToValue(native)
}
