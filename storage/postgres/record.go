package postgres

import (
	"encoding/binary"
	"hash/crc32"

	"github.com/graftmq/graftmq/sdk"
)

// A record is a commit's changes as the log holds them: each key and value after its length.
type record []byte

func encodeRecord(changes []sdk.Change) record {
	size := 0
	for _, c := range changes {
		size += len(c.Key) + len(c.Value) + 2*binary.MaxVarintLen32
	}
	r := make(record, 0, size)
	for _, c := range changes {
		r = append(binary.AppendUvarint(r, uint64(len(c.Key))), c.Key...)
		r = append(binary.AppendUvarint(r, uint64(len(c.Value))), c.Value...)
	}
	return r
}

// changes returns slices of r, or false if it is malformed.
func (r record) changes() (changes []sdk.Change, ok bool) {
	next := func() (field []byte) {
		length, n := binary.Uvarint(r)
		if ok = ok && n > 0 && length <= uint64(len(r)-n); ok {
			end := n + int(length)
			field, r = r[n:end:end], r[end:]
		}
		return field
	}
	for ok = true; ok && len(r) > 0; {
		changes = append(changes, sdk.Change{Key: next(), Value: next()})
	}
	return changes, ok
}

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// checksum covers a row's key as well as its value, so that a value under the wrong key is damage too. PostgreSQL's
// own checksums are optional, and cover neither the network nor a stray UPDATE.
func checksum(key, value []byte) int32 {
	return int32(crc32.Update(crc32.Update(uint32(len(key)), castagnoli, key), castagnoli, value))
}

func recordChecksum(sequence uint64, r record) int32 {
	return checksum(binary.BigEndian.AppendUint64(nil, sequence), r)
}
