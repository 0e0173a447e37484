package wal

import (
	"encoding/binary"

	bolt "go.etcd.io/bbolt"
)

// The table's buckets.
var (
	// entriesBucket maps each key to a payload, its kind, and a checksum of all three.
	entriesBucket = []byte("entries")
	// largeBucket has a bucket for each large value, under its key, which holds it under onlyKey. A leaf
	// is rewritten whole, so among the entries a large value would be copied whenever a neighbour changed.
	largeBucket = []byte("large")
	// summaryBucket holds the summary under onlyKey, sealed like an entry.
	summaryBucket = []byte("summary")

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

// A summary describes the table as a whole.
type summary struct {
	checkpoint uint64 // The table has every commit up to this one, and perhaps changes from later ones.
	keys       uint64
}

func (c codec) summary(tx *bolt.Tx) (summary, error) {
	sealed := tx.Bucket(summaryBucket).Get(onlyKey)
	if c.check(onlyKey, sealed) != nil {
		return summary{}, damaged(c.file, "its summary is unreadable, or the file is another store's")
	}
	return summary{binary.BigEndian.Uint64(sealed), binary.BigEndian.Uint64(sealed[8:])}, nil
}

func (c codec) putSummary(tx *bolt.Tx, s summary) error {
	payload := binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint64(nil, s.checkpoint), s.keys)
	return tx.Bucket(summaryBucket).Put(onlyKey, c.seal(onlyKey, payload, inline))
}
