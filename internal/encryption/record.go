package encryption

import (
	"bytes"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"hash"
	"slices"

	"github.com/graftmq/graftmq/internal/format"
	"github.com/graftmq/graftmq/sdk"
)

// A stored key is its generation's prefix and then the broker's key, with an HMAC in place of the hidden part. The value
// is bound to the stored key. It has the hidden part, after its length, if the kind has one, and then the broker's value.
const (
	prefixBytes = 4
	digestBytes = 16
	// Prefixes count down from firstPrefix, so the records that a conversion has done sort before those that it has not.
	// All lie between HeaderKey and the broker's own kinds.
	firstPrefix, lastPrefix = 0x3fff_ffff, 0x2400_0000
	// recordOverhead is the most that a record grows by.
	recordOverhead = prefixBytes + digestBytes + binary.MaxVarintLen16 + Overhead
)

// A generation is the records that one key has encrypted. The first has number 1, and each rotation starts the next.
type generation struct {
	number  uint32
	key     *Key
	prefix  []byte
	hashKey []byte
}

func newGeneration(number uint32, key *Key) *generation {
	prefix := prefixOf(number)
	return &generation{number, key, prefix, key.derive("keys " + string(prefix))}
}

func prefixOf(generation uint32) []byte {
	return binary.BigEndian.AppendUint32(nil, firstPrefix-(generation-1))
}

// generationOf is zero for a key that is not an encrypted record's.
func generationOf(stored []byte) uint32 {
	if len(stored) > prefixBytes {
		if prefix := binary.BigEndian.Uint32(stored); prefix >= lastPrefix && prefix <= firstPrefix {
			return firstPrefix - prefix + 1
		}
	}
	return 0
}

// layouts has each kind's, in an array because every change of a commit looks its own up.
var layouts = func() (all [256]format.KeyLayout) {
	for kind := range all {
		all[kind] = format.Kind(kind).Layout()
	}
	all[nodeKind] = format.KeyLayout{}
	return all
}()

// A codec turns the broker's records into a generation's, and back. One goroutine uses it at a time.
type codec struct {
	*generation
	decrypter salted
	mac       hash.Hash
	digest    [sha256.Size]byte
}

func (g *generation) newCodec() *codec { return &codec{generation: g, decrypter: salted{key: g.key}} }

// appendKey appends the stored form of a key, and also returns the part that this hides.
func (c *codec) appendKey(dst, key []byte, layout format.KeyLayout) (_, hidden []byte) {
	dst = append(dst, c.prefix...)
	from := min(layout.From, len(key))
	hidden = key[from:min(from+layout.Hidden, len(key))]
	if layout.Hidden == format.RestOfKey {
		// A scan goes on from its last key and a zero byte, which must still be the very next key.
		hidden = bytes.TrimRight(hidden, "\x00")
	}
	if len(hidden) == 0 {
		return append(dst, key...), nil
	}
	if c.mac == nil {
		c.mac = hmac.New(sha256.New, c.hashKey)
	}
	end := from + len(hidden)
	c.mac.Reset()
	c.mac.Write(key[:end])
	return append(append(append(dst, key[:from]...), c.mac.Sum(c.digest[:0])[:digestBytes]...), key[end:]...), hidden
}

func (c *codec) storedKey(key []byte) []byte {
	stored, _ := c.appendKey(make([]byte, 0, prefixBytes+digestBytes+len(key)), key, layouts[key[0]])
	return stored
}

// appendChange appends the bytes of a change's stored form, which it also returns.
func (c *codec) appendChange(dst []byte, e *encrypter, change sdk.Change) ([]byte, sdk.Change) {
	start, layout := len(dst), layouts[change.Key[0]]
	dst, hidden := c.appendKey(dst, change.Key, layout)
	key, middle := slices.Clip(dst[start:]), len(dst)
	switch {
	case len(change.Value) == 0:
		return dst, sdk.Change{Key: key}
	case layout.Hidden == 0:
		dst = e.encrypt(dst, change.Value, key)
	default:
		dst = binary.AppendUvarint(append(dst, make([]byte, headBytes)...), uint64(len(hidden)))
		dst = append(append(dst, hidden...), change.Value...)
		dst = e.encrypt(dst[:middle], dst[middle+headBytes:], key)
	}
	return dst, sdk.Change{Key: key, Value: slices.Clip(dst[middle:])}
}

// decode undoes [codec.appendChange] for a key that has the generation's prefix.
func (c *codec) decode(stored, ciphertext []byte) (key, value []byte, _ error) {
	value, ok := c.decrypter.decrypt(ciphertext, stored)
	if !ok {
		return nil, nil, undecryptable(stored)
	}
	key = stored[prefixBytes:]
	layout := layouts[key[0]]
	if layout.Hidden == 0 {
		return key, value, nil
	}
	length, n := binary.Uvarint(value)
	if n <= 0 || length >= uint64(len(value)-n) || length > 0 && len(key) < layout.From+digestBytes {
		return nil, nil, undecryptable(stored)
	}
	hidden, value := value[n:n+int(length)], value[n+int(length):]
	if length > 0 {
		key = slices.Concat(key[:layout.From], hidden, key[layout.From+digestBytes:])
	}
	return key, value, nil
}

func undecryptable(stored []byte) error {
	return fmt.Errorf("%w: the record with key %x cannot be decrypted, so it is not as the broker wrote it", sdk.ErrDamaged, stored)
}
