package codec

import (
	"encoding/binary"
	"math"
	"time"
)

// A Writer appends values to Bytes. Those between List or Map and End are its elements.
type Writer struct {
	Bytes []byte
	// Tail follows Bytes. It is the end of the last value, where that is too large to be worth copying.
	Tail []byte
	open []compound
}

type compound struct {
	sizeAt int
	count  uint32
}

func (w *Writer) start(encoded ...byte) {
	if len(w.open) > 0 {
		w.open[len(w.open)-1].count++
	}
	w.Bytes = append(w.Bytes, encoded...)
}

// fixed writes the low bytes of bits, as many as code calls for.
func (w *Writer) fixed(code byte, bits uint64) {
	w.start(code)
	for width := 1 << (code>>4 - 4) / 2; width > 0; width-- {
		w.Bytes = append(w.Bytes, byte(bits>>(8*(width-1))))
	}
}

func variable[T string | []byte](w *Writer, code byte, content T) {
	if len(content) <= math.MaxUint8 {
		w.start(code, byte(len(content)))
	} else {
		w.start(code | wide)
		w.Bytes = binary.BigEndian.AppendUint32(w.Bytes, uint32(len(content)))
	}
	w.Bytes = append(w.Bytes, content...)
}

// Value writes a value that is encoded already.
func (w *Writer) Value(v Value) {
	if len(v) == 0 {
		w.Null()
	} else {
		w.start(v...)
	}
}

// Entries writes all the keys and values of a map that is encoded already, inside the map that is open.
func (w *Writer) Entries(of Value) {
	if _, isMap := of.Map(); isMap {
		count, entries, _ := number(of[0], of.content())
		w.open[len(w.open)-1].count += uint32(count)
		w.Bytes = append(w.Bytes, entries...)
	}
}

// Null writes a null.
func (w *Writer) Null() { w.start(codeNull) }

// Present writes a null unless present is set, which it returns: the caller then writes the field.
func (w *Writer) Present(present bool) bool {
	if !present {
		w.Null()
	}
	return present
}

// Bool writes a boolean.
func (w *Writer) Bool(value bool) {
	if value {
		w.start(codeTrue)
	} else {
		w.start(codeFalse)
	}
}

// These write the AMQP type of their name.

func (w *Writer) Ubyte(n uint8)         { w.fixed(codeUbyte, uint64(n)) }
func (w *Writer) Ushort(n uint16)       { w.fixed(codeUshort, uint64(n)) }
func (w *Writer) Uint(n uint32)         { w.fixed(codeUint, uint64(n)) }
func (w *Writer) Ulong(n uint64)        { w.fixed(codeUlong, n) }
func (w *Writer) Byte(n int8)           { w.fixed(codeByte, uint64(n)) }
func (w *Writer) Int(n int32)           { w.fixed(codeInt, uint64(n)) }
func (w *Writer) Long(n int64)          { w.fixed(codeLong, uint64(n)) }
func (w *Writer) Double(n float64)      { w.fixed(codeDouble, math.Float64bits(n)) }
func (w *Writer) Timestamp(t time.Time) { w.fixed(codeTimestamp, uint64(t.UnixMilli())) }
func (w *Writer) Binary(content []byte) { variable(w, codeBinary8, content) }
func (w *Writer) String(text string)    { variable(w, codeString8, text) }
func (w *Writer) Symbol(name string)    { variable(w, codeSymbol8, name) }

// Symbols writes an array of symbols, or a null for none.
func (w *Writer) Symbols(names []string) {
	if !w.Present(len(names) > 0) {
		return
	}
	w.begin(codeArray8)
	w.open[len(w.open)-1].count = uint32(len(names))
	w.Bytes = append(w.Bytes, codeSymbol8|wide)
	for _, name := range names {
		w.Bytes = append(binary.BigEndian.AppendUint32(w.Bytes, uint32(len(name))), name...)
	}
	w.End()
}

// Describe gives the next value a descriptor.
func (w *Writer) Describe(d Descriptor) {
	if d <= math.MaxUint8 {
		w.Bytes = append(w.Bytes, codeDescribed, codeUlong8, byte(d))
	} else {
		w.Bytes = binary.BigEndian.AppendUint64(append(w.Bytes, codeDescribed, codeUlong), uint64(d))
	}
}

// List begins a described list.
func (w *Writer) List(d Descriptor) {
	w.Describe(d)
	w.begin(codeList8)
}

// Map begins a map, whose keys and values are written in turn.
func (w *Writer) Map() { w.begin(codeMap8) }

func (w *Writer) begin(code byte) {
	w.start(code | wide)
	w.open = append(w.open, compound{sizeAt: len(w.Bytes)})
	w.Bytes = binary.BigEndian.AppendUint64(w.Bytes, 0)
}

// End ends the innermost list or map.
func (w *Writer) End() {
	last := w.open[len(w.open)-1]
	w.open = w.open[:len(w.open)-1]
	binary.BigEndian.PutUint32(w.Bytes[last.sizeAt:], uint32(len(w.Bytes)-last.sizeAt-4))
	binary.BigEndian.PutUint32(w.Bytes[last.sizeAt+4:], last.count)
}

// Encode returns the one value that write writes.
func Encode(write func(*Writer)) Value {
	var w Writer
	write(&w)
	return w.Bytes
}
