package encryption

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"github.com/graftmq/graftmq/sdk"
)

// keptBufferBytes is the largest buffer that is used again for the next commit.
const keptBufferBytes = 4 << 20

// A session is the use of a store from one Acquire to the next.
type session struct {
	inner      sdk.Store
	generation *generation
	epoch      uint64
	// term is the lease's, and zero if that has no end.
	term     time.Duration
	sequence atomic.Uint64
	index    *index

	// The rest belongs to whoever commits. unwritten are changes to the inner store that go first in the next commit.
	unwritten []sdk.Change
	codec     *codec
	changes   []sdk.Change
	buffer    []byte
}

func newSession(inner sdk.Store, lease sdk.Lease, g *generation) *session {
	s := &session{inner: inner, generation: g, epoch: lease.Epoch, term: lease.Term, codec: g.newCodec()}
	s.sequence.Store(lease.Sequence)
	s.index = newIndex(func(ctx context.Context, keys [][]byte) ([][]byte, error) {
		ctx, cancel := s.withinTerm(ctx)
		defer cancel()
		return s.get(ctx, keys)
	})
	return s
}

// withinTerm bounds what a commit may have to wait for. A store notices by itself that a commit gets no answer, but
// may let a read wait for ever, and the broker would then never learn that it is cut off.
func (s *session) withinTerm(ctx context.Context) (context.Context, context.CancelFunc) {
	if s.term == 0 {
		return ctx, func() {}
	}
	return context.WithTimeout(ctx, s.term)
}

// leaseKeeper returns a function for long work to call often, which renews the lease about once a second.
func (s *session) leaseKeeper(ctx context.Context) func() error {
	renewed := time.Now()
	return func() error {
		if time.Since(renewed) < time.Second {
			return nil
		}
		renewed = time.Now()
		if err := s.inner.Renew(ctx, s.epoch); !errors.Is(err, sdk.ErrFull) {
			return err
		}
		return nil
	}
}

func (s *session) commit(ctx context.Context, b sdk.Batch) error {
	edits := editsIn(b.Changes)
	if len(edits) == 0 {
		return s.write(ctx, b, nil)
	}
	waiting, cancel := s.withinTerm(ctx)
	defer cancel()
	return s.index.change(ctx, waiting, edits, s.leaseKeeper(ctx), func(nodes []sdk.Change) error { return s.write(ctx, b, nodes) })
}

// write encrypts a batch, with the nodes of the index that it changes, into one buffer.
func (s *session) write(ctx context.Context, b sdk.Batch, nodes []sdk.Change) error {
	nodeBytes := storedBytes(nodes)
	buffer, changes := slices.Grow(s.buffer, storedBytes(b.Changes)+nodeBytes), s.changes
	changes = append(changes, s.unwritten...)
	e := newEncrypter(s.generation.key)
	for _, plain := range [...][]sdk.Change{b.Changes, nodes} {
		for _, change := range plain {
			buffer, change = s.codec.appendChange(buffer, e, change)
			changes = append(changes, change)
		}
	}
	b.Changes, b.Keepable = changes, cap(buffer) > keptBufferBytes
	if b.Headroom > 0 {
		// The broker counts 128 bytes for each change, and encryption adds under half of that. The next batches are taken
		// to change the index as this one does.
		b.Headroom += b.Headroom/2 + 2*nodeBytes
	}
	err := s.inner.Commit(ctx, b)
	clear(changes)
	if s.changes, s.buffer = changes[:0], buffer[:0]; b.Keepable {
		s.changes, s.buffer = nil, nil
	}
	if err == nil {
		s.unwritten = nil
		s.sequence.Store(b.Sequence)
	}
	return err
}

// storedBytes is the most that changes take once they are encrypted.
func storedBytes(changes []sdk.Change) (total int) {
	for _, c := range changes {
		total += len(c.Key) + len(c.Value) + recordOverhead
	}
	return total
}

func (s *session) get(ctx context.Context, keys [][]byte) ([][]byte, error) {
	c, stored := s.generation.newCodec(), make([][]byte, len(keys))
	for i, key := range keys {
		stored[i] = c.storedKey(key)
	}
	found, err := s.inner.Get(ctx, stored)
	if err != nil {
		return nil, err
	}
	if len(found) != len(keys) {
		return nil, fmt.Errorf("the store gave %d values for %d keys", len(found), len(keys))
	}
	values := make([][]byte, len(keys))
	for i, ciphertext := range found {
		if len(ciphertext) == 0 {
			continue
		}
		if _, values[i], err = c.decode(stored[i], ciphertext); err != nil {
			return nil, err
		}
	}
	return values, nil
}

func (s *session) scan(ctx context.Context, r sdk.Range, visit func(key, value []byte) error) (uint64, error) {
	if layouts[r.Start[0]].Sorted {
		return s.scanSorted(ctx, r, visit)
	}
	c := s.generation.newCodec()
	r.Start, r.End = c.storedKey(r.Start), c.storedKey(r.End)
	return s.inner.Scan(ctx, r, func(stored, ciphertext []byte) error {
		key, value, err := c.decode(stored, ciphertext)
		if err != nil {
			return err
		}
		return visit(key, value)
	})
}

// scanSorted reads the whole range before it visits any of it, so that a slow visit holds up no commit.
func (s *session) scanSorted(ctx context.Context, r sdk.Range, visit func(key, value []byte) error) (sequence uint64, _ error) {
	var keys, values [][]byte
	err := s.index.read(ctx, func() (err error) {
		sequence = s.sequence.Load()
		if keys, err = s.index.list(ctx, r); err == nil {
			values, err = s.index.fetch(ctx, keys, nil)
		}
		return err
	})
	for i := 0; i < len(keys) && err == nil; i++ {
		if values[i] == nil {
			return 0, errIndexDamaged
		}
		err = visit(keys[i], values[i])
	}
	return sequence, err
}
