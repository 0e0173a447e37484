// Package format is all that a broker writes in a store: the keys, the records under them, and the steps that upgrade
// an older store. A store plugin sees only bytes, so a new feature changes this package and no plugin.
//
// What is written for every message is a compact row. The rest is JSON, in which every field has an explicit name.
// Those names, and the numbers of constants, never change. A change that an older release could not read takes a new
// [Version], a step in upgrade.go, and a reference store in internal/e2e/network.
package format

import (
	"crypto/sha256"
	"encoding/binary"
	"fmt"

	"github.com/graftmq/graftmq/internal/row"
	"github.com/graftmq/graftmq/sdk"
)

// Version is the version of the format.
const Version = 2

// BarKey is the one key that tools write by themselves. While it is in a store no broker starts there, and its value
// says why in plain words. It sorts before all others.
const BarKey = "!"

// A Kind is the first byte of a key, and says what the key holds.
type Kind byte

// The kinds in upper case are read when the broker starts. Those in lower case grow with the backlog, and are read only as
// consumers need them. A new kind needs a check in internal/storetool/verify, and a record in the newest reference store.
const (
	KindIdentity       Kind = 'A' // the format's version and the broker's name
	KindBroker         Kind = 'B'
	KindClient         Kind = 'C' // + digest
	KindSummary        Kind = 'D' // + backlog
	KindRouting        Kind = 'G'
	KindRecentIDs      Kind = 'J' // + number: the duplicate ids that one commit took
	KindClientState    Kind = 'K' // + client's digest + digest
	KindWill           Kind = 'L' // + number: a will that is due
	KindMissed         Kind = 'M' // + name of a queue: how many publications its consumers are yet to hear that they missed
	KindLastNumber     Kind = 'N'
	KindRecord         Kind = 'O' // + digest
	KindPublisher      Kind = 'P' // + digest
	KindQueue          Kind = 'Q' // + name
	KindSubscription   Kind = 'S' // + number
	KindTopic          Kind = 'T' // + name
	KindRetainedCounts Kind = 'U'
	KindReceiver       Kind = 'W' // + digest of a source
	KindSender         Kind = 'X' // + digest of a transmission queue
	KindInDoubt        Kind = 'Y' // + digest of a transmission queue + sequence number

	KindCopies   Kind = 'c' // + group: how many entries refer to each of its messages
	KindIDBucket Kind = 'd' // + bucket: the older duplicate ids whose hashes start with its number
	KindExpiry   Kind = 'e' // + backlog + instant + a block's position: none of its entries expires earlier
	KindIndex    Kind = 'i' // + backlog + hash of an id + position
	KindMessage  Kind = 'm' // + message
	KindEntry    Kind = 'q' // + backlog + position: a block of entries, or with one byte more its amendment

	KindRetainedLarge  Kind = 'l' // + topic: the whole of a retained publication whose own record is an outline
	KindRetained       Kind = 'r' // + topic
	KindRetainedExpiry Kind = 'x' // + instant + topic
)

// The lengths of the keys that are written for every message.
const (
	NumberKeyBytes = 1 + 8
	EntryKeyBytes  = NumberKeyBytes + positionBytes
	IndexKeyBytes  = EntryKeyBytes + 8
	positionBytes  = 16
)

// Key is the key of a kind that has only one record.
func (k Kind) Key() []byte { return []byte{byte(k)} }

// Range covers all the keys of the kind.
func (k Kind) Range() sdk.Range { return sdk.Range{Start: k.Key(), End: (k + 1).Key()} }

// RangeOf covers the keys of the kind that belong to one backlog.
func (k Kind) RangeOf(backlog uint64) sdk.Range {
	return sdk.Range{Start: k.Numbered(backlog), End: k.Numbered(backlog + 1)}
}

// Named is the key of a queue or a topic object.
func (k Kind) Named(name string) []byte { return append(k.Key(), name...) }

// Numbered is the key of what has that number.
func (k Kind) Numbered(number uint64) []byte {
	return k.AppendNumbered(make([]byte, 0, NumberKeyBytes), number)
}

// AppendNumbered appends [Kind.Numbered] to key.
func (k Kind) AppendNumbered(key []byte, number uint64) []byte {
	return binary.BigEndian.AppendUint64(append(key, byte(k)), number)
}

// Digest makes a key of fixed length from names of any length. The names are repeated in the value.
func (k Kind) Digest(names ...string) []byte { return appendDigest(k.Key(), names...) }

func appendDigest(key []byte, names ...string) []byte {
	var joined []byte
	for _, name := range names {
		joined = row.AppendText(joined, name)
	}
	digest := sha256.Sum256(joined)
	return append(key, digest[:]...)
}

// NumberIn reads the number that follows a key's kind.
func NumberIn(key []byte) (uint64, error) {
	if len(key) < NumberKeyBytes {
		return 0, Damaged(key)
	}
	return binary.BigEndian.Uint64(key[1:]), nil
}

// AppendEntryKey appends the key of the block whose last entry is at a position.
func AppendEntryKey(key []byte, backlog uint64, at Position) []byte {
	return at.appendTo(KindEntry.AppendNumbered(key, backlog))
}

// AppendIndexKey appends the key that finds a backlog's entry by the hash of an id.
func AppendIndexKey(key []byte, backlog uint64, hash IDHash, at Position) []byte {
	return at.appendTo(binary.BigEndian.AppendUint64(KindIndex.AppendNumbered(key, backlog), uint64(hash)))
}

func (p Position) appendTo(key []byte) []byte {
	return binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint64(key, p.Lane), p.Sequence)
}

// PositionIn reads the position at the end of an entry's or an index's key.
func PositionIn(key []byte) (Position, error) {
	if len(key) < positionBytes {
		return Position{}, Damaged(key)
	}
	tail := key[len(key)-positionBytes:]
	return Position{binary.BigEndian.Uint64(tail), binary.BigEndian.Uint64(tail[8:])}, nil
}

// Damaged is the error for a record that is missing or cannot be decoded.
func Damaged(key []byte) error {
	return fmt.Errorf("%w: the record with key %x is missing or cannot be read", sdk.ErrDamaged, key)
}

// finish checks that a reader has understood the whole of the value under key.
func finish(r *row.Reader, key []byte) error {
	if !r.Done() {
		return Damaged(key)
	}
	return nil
}
