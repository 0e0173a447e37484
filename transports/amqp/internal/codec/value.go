package codec

import (
	"iter"
	"math"
	"time"
)

// A Value is one encoded value that [Split] has checked, or a part of one. An empty Value is null. Each method that
// reads it also reports whether it has that type.
type Value []byte

func (v Value) code() byte {
	if len(v) == 0 {
		return codeNull
	}
	return v[0]
}

func (v Value) content() []byte {
	if len(v) == 0 {
		return nil
	}
	content, _, _ := cut(v[0], v[1:])
	return content
}

// bits is the content of a value of up to eight bytes.
func (v Value) bits() (n uint64) {
	for _, b := range v[1:] {
		n = n<<8 | uint64(b)
	}
	return n
}

// IsNull reports whether v is null.
func (v Value) IsNull() bool { return v.code() == codeNull }

// Bool reads a boolean.
func (v Value) Bool() (value, ok bool) {
	if v.code() == codeBool {
		return v[1] != 0, true
	}
	return v.code() == codeTrue, v.code() == codeTrue || v.code() == codeFalse
}

// Uint64 reads an unsigned integer of any width.
func (v Value) Uint64() (uint64, bool) {
	switch v.code() {
	case codeUint0, codeUlong0, codeUbyte, codeUint8, codeUlong8, codeUshort, codeUint, codeUlong:
		return v.bits(), true
	}
	return 0, false
}

// Uint32 reads an unsigned integer that fits.
func (v Value) Uint32() (uint32, bool) {
	n, ok := v.Uint64()
	return uint32(n), ok && n <= math.MaxUint32
}

// Int64 reads any integer that fits, or a timestamp as milliseconds.
func (v Value) Int64() (int64, bool) {
	switch v.code() {
	case codeByte, codeInt8, codeLong8, codeShort, codeInt, codeLong, codeTimestamp:
		unused := 64 - 8*(len(v)-1)
		return int64(v.bits()) << unused >> unused, true
	}
	n, ok := v.Uint64()
	return int64(n), ok && n <= math.MaxInt64
}

// Time reads a timestamp, or a number of milliseconds since 1970. Zero, which some clients write for none, is the zero time.
func (v Value) Time() (time.Time, bool) {
	millis, ok := v.Int64()
	if millis == 0 {
		return time.Time{}, ok
	}
	return time.UnixMilli(millis), ok
}

// Float64 reads a float or a double.
func (v Value) Float64() (float64, bool) {
	switch v.code() {
	case codeFloat:
		return float64(math.Float32frombits(uint32(v.bits()))), true
	case codeDouble:
		return math.Float64frombits(v.bits()), true
	}
	return 0, false
}

// Char reads a character.
func (v Value) Char() (rune, bool) {
	if v.code() != codeChar {
		return 0, false
	}
	return rune(v.bits()), true
}

// UUID reads the 16 bytes of a UUID.
func (v Value) UUID() ([]byte, bool) { return v.content(), v.code() == codeUUID }

// Binary reads a binary, without copying it.
func (v Value) Binary() ([]byte, bool) { return v.content(), v.code()&^wide == codeBinary8 }

// UTF8 reads a string or a symbol, without copying it.
func (v Value) UTF8() ([]byte, bool) {
	if code := v.code() &^ wide; code != codeString8 && code != codeSymbol8 {
		return nil, false
	}
	return v.content(), true
}

// Text reads a string or a symbol.
func (v Value) Text() (string, bool) {
	text, ok := v.UTF8()
	return string(text), ok
}

// Symbols reads a field that holds one symbol or an array of them.
func (v Value) Symbols() ([]string, bool) {
	if v.code()&^wide != codeArray8 {
		symbol, ok := v.Text()
		return []string{symbol}, ok
	}
	count, rest, _ := number(v[0], v.content())
	code, rest := rest[0], rest[1:]
	if code&^wide != codeSymbol8 && code&^wide != codeString8 {
		return nil, count == 0
	}
	var symbols []string
	for range count {
		var symbol []byte
		symbol, rest, _ = cut(code, rest)
		symbols = append(symbols, string(symbol))
	}
	return symbols, true
}

// Map returns v if it is a map.
func (v Value) Map() (Value, bool) { return v, v.code()&^wide == codeMap8 }

// Entries yields the keys and values of a map, and nothing for another type.
func (v Value) Entries() iter.Seq2[Value, Value] {
	return func(yield func(key, value Value) bool) {
		if _, ok := v.Map(); !ok {
			return
		}
		var key, value Value
		for _, rest, _ := number(v[0], v.content()); len(rest) > 0; {
			key, rest = Next(rest)
			if value, rest = Next(rest); !yield(key, value) {
				return
			}
		}
	}
}

// Lookup returns what a map has for a string or symbol, or else null.
func (v Value) Lookup(name string) Value {
	for key, value := range v.Entries() {
		if text, _ := key.UTF8(); string(text) == name {
			return value
		}
	}
	return nil
}

// Described takes a described value apart. Any other value is Undescribed.
func (v Value) Described() (Descriptor, Value) {
	if v.code() != codeDescribed {
		return Undescribed, v
	}
	descriptor, rest := Next(v[1:])
	if code, ok := descriptor.Uint64(); ok {
		return Descriptor(code), rest
	}
	name, _ := descriptor.UTF8()
	if code, ok := descriptorsByName[string(name)]; ok {
		return code, rest
	}
	return Undescribed, v
}
