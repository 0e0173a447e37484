package codec

import "fmt"

// Fields reads the fields of a composite type in order. Those past the end of its list are null.
type Fields struct {
	// Err is the first thing found wrong.
	Err  error
	rest []byte
}

// Fields starts to read a list.
func (v Value) Fields() Fields {
	switch {
	case v.code() == codeList0:
		return Fields{}
	case v.code()&^wide != codeList8:
		return Fields{Err: fmt.Errorf("a list of fields was expected, not format code 0x%02x", v.code())}
	}
	_, rest, _ := number(v[0], v.content())
	return Fields{rest: rest}
}

// Next returns the next field as it is.
func (f *Fields) Next() (field Value) {
	field, f.rest = Next(f.rest)
	return field
}

// Skip passes over n fields.
func (f *Fields) Skip(n int) {
	for range n {
		f.Next()
	}
}

// Present reports whether the next field is other than null.
func (f *Fields) Present() bool { return !Value(f.rest).IsNull() }

// Default reads the next field with one of Value's methods, or returns fallback if it is null.
func Default[T any](f *Fields, name string, read func(Value) (T, bool), fallback T) T {
	field := f.Next()
	if field.IsNull() {
		return fallback
	}
	value, ok := read(field)
	if ok {
		return value
	}
	if f.Err == nil {
		f.Err = fmt.Errorf("the field %s has the wrong type (format code 0x%02x)", name, field.code())
	}
	return fallback
}

// Optional is Default with the zero value.
func Optional[T any](f *Fields, name string, read func(Value) (T, bool)) (value T) {
	return Default(f, name, read, value)
}

// Mandatory is Optional for a field that must not be null.
func Mandatory[T any](f *Fields, name string, read func(Value) (T, bool)) T {
	if !f.Present() && f.Err == nil {
		f.Err = fmt.Errorf("the field %s is missing", name)
	}
	return Optional(f, name, read)
}
