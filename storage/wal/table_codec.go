package wal

import "encoding/binary"

// The table's buckets.
var (
	// entriesBucket maps each key to a payload, its kind, and a checksum of all three.
	entriesBucket = []byte("entries")
	// largeBucket has a bucket for each large value, under its key, which holds it under onlyKey. A leaf
	// is rewritten whole, so among the entries a large value would be copied whenever a neighbour changed.
	largeBucket = []byte("large")

	onlyKey = []byte{0}
)

// The kinds of payload.
const (
	inline byte = iota // The value.
	large              // The checksum of a value in largeBucket.
)

const (
	largeFrom    = 128 << 10
	trailerBytes = 5
)

// A codec seals and checks what the table holds, since bbolt has no checksums for it.
type codec struct {
	file string
	seed seed
}

func (c codec) seal(key, payload []byte, kind byte) []byte {
	sealed := append(append(make([]byte, 0, len(payload)+trailerBytes), payload...), kind)
	return binary.BigEndian.AppendUint32(sealed, seed(c.seed.sum(key)).sum(sealed))
}

func (c codec) check(key, sealed []byte) error {
	sumAt := len(sealed) - 4
	if len(sealed) <= trailerBytes || binary.BigEndian.Uint32(sealed[sumAt:]) != seed(c.seed.sum(key)).sum(sealed[:sumAt]) {
		return c.mismatch(key)
	}
	return nil
}

func (c codec) mismatch(key []byte) error {
	return damaged(c.file, "the checksum does not match at key %.64q", key)
}

func payloadOf(sealed []byte) []byte { return sealed[:len(sealed)-trailerBytes] }

func isLarge(sealed []byte) bool {
	return len(sealed) > trailerBytes && sealed[len(sealed)-trailerBytes] == large
}
