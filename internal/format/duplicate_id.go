package format

import (
	"crypto/sha256"
	"encoding/binary"
	"iter"

	"github.com/graftmq/graftmq/internal/row"
)

// A DuplicateID is the hash of a user, a destination and the id that the user gave a message. The zero value is none.
type DuplicateID [12]byte

// HashDuplicateID returns the hash of an id, within a scope that tells users and destinations apart.
func HashDuplicateID(scope string, id []byte) DuplicateID {
	sum := sha256.Sum256(append(row.AppendText(make([]byte, 0, 256), scope), id...))
	return DuplicateID(sum[:])
}

// IDBuckets is how many KindIDBucket keys there can be.
const IDBuckets = 1 << 14

// Bucket is the number in the id's KindIDBucket key.
func (id DuplicateID) Bucket() uint64 { return uint64(binary.BigEndian.Uint16(id[:])) % IDBuckets }

// TakenIDs is the value of a KindRecentIDs or KindIDBucket key: ids, each with the Unix second in which it was taken.
type TakenIDs []byte

const takenIDBytes = len(DuplicateID{}) + 4

// Append adds an id.
func (t TakenIDs) Append(id DuplicateID, second uint32) TakenIDs {
	return binary.BigEndian.AppendUint32(append(t, id[:]...), second)
}

// Check refuses a value that is not whole ids.
func (t TakenIDs) Check(key []byte) error {
	if len(t)%takenIDBytes != 0 {
		return Damaged(key)
	}
	return nil
}

// All yields each id with its second.
func (t TakenIDs) All() iter.Seq2[DuplicateID, uint32] {
	return func(yield func(DuplicateID, uint32) bool) {
		for rest := t; len(rest) >= takenIDBytes && yield(DuplicateID(rest), binary.BigEndian.Uint32(rest[len(DuplicateID{}):])); {
			rest = rest[takenIDBytes:]
		}
	}
}
