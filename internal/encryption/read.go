package encryption

import (
	"context"
	"errors"
	"fmt"
	"hash/maphash"

	"github.com/graftmq/graftmq/internal/config"
	"github.com/graftmq/graftmq/internal/format"
	"github.com/graftmq/graftmq/sdk"
)

// A Reader visits all that a store holds, as of one commit.
type Reader = func(visit func(key, value []byte) error) error

// ReaderOf reads the whole of a store that has been acquired, as it is.
func ReaderOf(ctx context.Context, store sdk.Store) Reader {
	return func(visit func(key, value []byte) error) error {
		_, err := store.Scan(ctx, sdk.Range{}, visit)
		return err
	}
}

// Decrypted reads the broker's records from those of a store, which may be encrypted, unencrypted or partly converted.
// Kinds come in order, and so do the keys of a kind that hides nothing. It fails with [ErrKey] if the keys do not fit.
//
// With found, it checks the index too, and reads on past damage. With nil, a damaged record is its error.
func (k Keys) Decrypted(stored Reader, found func(damage error)) Reader {
	return func(visit func(key, value []byte) error) error {
		r := reading{keys: k, found: found, codecs: map[uint32]*codec{}, seed: maphash.MakeSeed()}
		err := stored(func(key, value []byte) error {
			key, value, err := r.decode(key, value)
			switch {
			case errors.Is(err, sdk.ErrDamaged):
				return r.report(err)
			case err != nil || key == nil:
				return err
			}
			return visit(key, value)
		})
		if err == nil && found != nil && r.unmatched != 0 {
			found(errIndexDamaged)
		}
		return err
	}
}

// A reading is one pass over a store.
type reading struct {
	keys  Keys
	found func(error)
	// header is zero unless the store has a sound one.
	header header
	codecs map[uint32]*codec
	// newest is the first generation that was met, and so the one whose index counts.
	newest uint32
	// unmatched sums the hashes of the keys that the index refers to, less those that are there.
	unmatched uint64
	seed      maphash.Seed
}

func (r *reading) report(damage error) error {
	if r.found == nil {
		return damage
	}
	r.found(damage)
	return nil
}

// decode returns no key for a record that is not the broker's.
func (r *reading) decode(stored, value []byte) (key, _ []byte, err error) {
	number := generationOf(stored)
	switch unconverted := r.header.Converting && r.header.PreviousKey == ""; {
	case string(stored) == noticeKey:
		return nil, nil, nil
	case string(stored) == HeaderKey:
		return nil, nil, r.takeHeader(value)
	case number == 0 && (r.header.Generation == 0 || unconverted || string(stored) == format.BarKey):
		return stored, value, nil
	case r.codecs[number] == nil && r.header.Generation == 0:
		if err := r.guessKey(number, stored, value); err != nil {
			return nil, nil, err
		}
	case r.codecs[number] == nil:
		return nil, nil, undecryptable(stored)
	}
	if key, value, err = r.codecs[number].decode(stored, value); err != nil {
		return nil, nil, err
	}
	if r.found != nil && number == r.newest {
		err = r.tally(key, value)
	}
	if key[0] == nodeKind {
		return nil, nil, err
	}
	return key, value, err
}

func (r *reading) takeHeader(value []byte) error {
	h, err := decodeHeader(value)
	if err != nil {
		return err
	}
	newest, older, err := r.keys.generations(h)
	if err != nil {
		return err
	}
	r.header, r.newest, r.codecs[newest.number] = h, newest.number, newest.newCodec()
	if older != nil {
		r.codecs[older.number] = older.newCodec()
	}
	return nil
}

// guessKey tries each key on a generation's first record, so that losing the header loses nothing else.
func (r *reading) guessKey(number uint32, stored, value []byte) error {
	for _, key := range []*Key{r.keys.Current, r.keys.Previous} {
		if key == nil {
			continue
		}
		if _, fits := key.Decrypt(value, stored); !fits {
			continue
		}
		if r.codecs[number] = newGeneration(number, key).newCodec(); r.newest != 0 {
			return nil
		}
		r.newest = number
		return r.report(fmt.Errorf("%w: it is encrypted, but lacks the record that names its key", sdk.ErrDamaged))
	}
	return fmt.Errorf("%w: the store is encrypted, and has lost the record that names its key; set %s to the file that has that key", ErrKey, config.KeyFileKey)
}

// tally checks the index in constant memory: each sorted key is in one leaf, and each node but the root in one branch.
func (r *reading) tally(key, value []byte) error {
	if layouts[key[0]].Sorted || key[0] == nodeKind && string(key) != string(nodeKey(rootNumber)) {
		r.unmatched -= maphash.Bytes(r.seed, key)
	}
	if key[0] != nodeKind {
		return nil
	}
	n, err := decodeNode(value)
	if err != nil {
		return err
	}
	for _, e := range n.entries {
		if n.height > 0 {
			e.key = string(nodeKey(e.child))
		}
		r.unmatched += maphash.String(r.seed, e.key)
	}
	return nil
}
