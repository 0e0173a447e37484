// Package codec is the type system of AMQP 1.0 (part 1 of the standard). Values are read where they lie, so reading
// allocates nothing whatever sizes and counts they claim, and a value can be passed on byte for byte.
package codec

import (
	"encoding/binary"
	"errors"
	"fmt"
	"strings"
	"unicode/utf8"
)

// MaxNesting is how deep lists, maps, arrays and descriptors may go.
const MaxNesting = 64

// The format codes. The high four bits give the width of a value or of its size.
const (
	codeDescribed = 0x00
	codeNull      = 0x40
	codeTrue      = 0x41
	codeFalse     = 0x42
	codeUint0     = 0x43
	codeUlong0    = 0x44
	codeList0     = 0x45
	codeUbyte     = 0x50
	codeByte      = 0x51
	codeUint8     = 0x52
	codeUlong8    = 0x53
	codeInt8      = 0x54
	codeLong8     = 0x55
	codeBool      = 0x56
	codeUshort    = 0x60
	codeShort     = 0x61
	codeUint      = 0x70
	codeInt       = 0x71
	codeFloat     = 0x72
	codeChar      = 0x73
	codeUlong     = 0x80
	codeLong      = 0x81
	codeDouble    = 0x82
	codeTimestamp = 0x83
	codeUUID      = 0x98
	codeBinary8   = 0xa0
	codeString8   = 0xa1
	codeSymbol8   = 0xa3
	codeList8     = 0xc0
	codeMap8      = 0xc1
	codeArray8    = 0xe0
	// wide turns a code with a size of one byte into the one with four.
	wide = 0x10

	knownCodes = "\x40\x41\x42\x43\x44\x45\x50\x51\x52\x53\x54\x55\x56\x60\x61\x70\x71\x72\x73\x74\x80\x81\x82\x83\x84" +
		"\x94\x98\xa0\xa1\xa3\xb0\xb1\xb3\xc0\xc1\xd0\xd1\xe0\xf0"
)

var errTruncated = errors.New("a value is cut short")

// Split checks the first value in data, to its full depth, and returns it and what follows.
func Split(data []byte) (first Value, rest []byte, err error) {
	if rest, err = checkValue(data, 0); err != nil {
		return nil, nil, err
	}
	size := len(data) - len(rest)
	return data[:size:size], rest, nil
}

func checkValue(data []byte, depth int) (rest []byte, err error) {
	code, data, err := checkConstructor(data, depth)
	if err != nil {
		return nil, err
	}
	return checkContent(code, data, depth)
}

func checkConstructor(data []byte, depth int) (code byte, rest []byte, err error) {
	switch {
	case depth > MaxNesting:
		return 0, nil, fmt.Errorf("values are nested more than %d deep", MaxNesting)
	case len(data) == 0:
		return 0, nil, errTruncated
	case data[0] == codeDescribed:
		if rest, err = checkValue(data[1:], depth+1); err != nil {
			return 0, nil, err
		}
		return checkConstructor(rest, depth+1)
	case strings.IndexByte(knownCodes, data[0]) < 0:
		return 0, nil, fmt.Errorf("0x%02x is not a format code", data[0])
	}
	return data[0], data[1:], nil
}

func checkContent(code byte, data []byte, depth int) (rest []byte, err error) {
	content, rest, ok := cut(code, data)
	switch {
	case !ok:
		return nil, errTruncated
	case code >= codeList8:
		return rest, checkElements(code, content, depth+1)
	case code&^wide == codeString8 || code&^wide == codeSymbol8:
		if !utf8.Valid(content) {
			return nil, errors.New("a string is not UTF-8")
		}
	}
	return rest, nil
}

func checkElements(code byte, content []byte, depth int) (err error) {
	count, rest, ok := number(code, content)
	if !ok {
		return errTruncated
	}
	if code&^wide == codeMap8 && count%2 != 0 {
		return errors.New("a map has a key without a value")
	}
	if code < codeArray8 {
		for ; count > 0 && err == nil; count-- {
			rest, err = checkValue(rest, depth)
		}
	} else {
		var element byte
		// Elements of no width need no checking, and a few bytes can claim billions of them.
		for element, rest, err = checkConstructor(rest, depth); count > 0 && err == nil && element >= codeUbyte; count-- {
			rest, err = checkContent(element, rest, depth)
		}
	}
	if err == nil && len(rest) > 0 {
		return errors.New("a list, map or array is longer than its elements")
	}
	return err
}

// cut takes the content of a value with that code, without its size, from the front of data.
func cut(code byte, data []byte) (content, rest []byte, ok bool) {
	var size uint64
	if code >= codeBinary8 {
		size, data, ok = number(code, data)
	} else if code >= codeNull {
		size, ok = 1<<(code>>4-4)/2, true
	}
	if !ok || size > uint64(len(data)) {
		return nil, nil, false
	}
	return data[:size:size], data[size:], true
}

// number takes a size or a count, as wide as code says, from the front of data.
func number(code byte, data []byte) (n uint64, rest []byte, ok bool) {
	switch {
	case code&wide == 0 && len(data) >= 1:
		return uint64(data[0]), data[1:], true
	case code&wide != 0 && len(data) >= 4:
		return uint64(binary.BigEndian.Uint32(data)), data[4:], true
	}
	return 0, nil, false
}

// Next is Split for data that has been checked.
func Next(data []byte) (first Value, rest []byte) {
	if len(data) == 0 {
		return nil, nil
	}
	if data[0] == codeDescribed {
		_, rest = Next(data[1:])
		_, rest = Next(rest)
	} else {
		_, rest, _ = cut(data[0], data[1:])
	}
	size := len(data) - len(rest)
	return data[:size:size], rest
}
