// Package memory is a store whose data ends with its process, for tests and for brokers that need no
// persistence.
package memory

import (
	"bytes"
	"context"
	"flag"
	"fmt"
	"slices"
	"sync"

	"github.com/tidwall/btree"

	"github.com/graftmq/graftmq/sdk"
	"github.com/graftmq/graftmq/storage/internal/contract"
)

// New returns an empty volatile store. Its one setting, max_bytes, bounds the size of its keys and values.
func New(env sdk.Environment) (sdk.Store, error) {
	s := &store{}
	err := env.Settings.Parse(func(f *flag.FlagSet) {
		f.Uint64Var(&s.maxBytes, "max_bytes", 0, "the most bytes of keys and values to hold, or 0 for no limit")
	})
	if err != nil {
		return nil, err
	}
	byKey := func(a, b sdk.Change) bool { return bytes.Compare(a.Key, b.Key) < 0 }
	s.entries = btree.NewBTreeGOptions(byKey, btree.Options{NoLocks: true})
	return s, nil
}

type store struct {
	maxBytes uint64

	mu      sync.Mutex
	lease   sdk.Lease
	entries *btree.BTreeG[sdk.Change] // Nil once closed.
	size    int
}

func (s *store) Acquire(context.Context) (sdk.Lease, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.entries == nil {
		return sdk.Lease{}, contract.ErrClosed
	}
	s.lease.Epoch++
	s.lease.Volatile = true
	return s.lease, nil
}

func (s *store) Renew(_ context.Context, epoch uint64) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if err := s.usable(); err != nil {
		return err
	}
	return contract.CheckEpoch(s.lease, epoch)
}

func (s *store) Commit(_ context.Context, b sdk.Batch) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if err := s.usable(); err != nil {
		return err
	}
	if err := contract.CheckBatch(s.lease, b); err != nil {
		return err
	}
	entries, size := s.entries, s.size
	limited := s.maxBytes > 0 && !b.UseReserve
	if limited {
		// The size is known only afterwards, and a refused batch must leave no trace.
		entries = entries.Copy()
	}
	for _, c := range b.Changes {
		size += apply(entries, c)
	}
	if limited && uint64(size) > s.maxBytes {
		return fmt.Errorf("%w: it would hold %d bytes, and max_bytes is %d", sdk.ErrFull, size, s.maxBytes)
	}
	s.entries, s.size, s.lease.Sequence = entries, size, b.Sequence
	return nil
}

// apply makes one change, and returns by how many bytes the entries grew.
func apply(entries *btree.BTreeG[sdk.Change], c sdk.Change) int {
	if len(c.Value) == 0 {
		old, _ := entries.Delete(c)
		return -len(old.Key) - len(old.Value)
	}
	old, _ := entries.Set(sdk.Change{Key: slices.Clip(bytes.Clone(c.Key)), Value: slices.Clip(bytes.Clone(c.Value))})
	return len(c.Key) + len(c.Value) - len(old.Key) - len(old.Value)
}

func (s *store) Get(_ context.Context, keys [][]byte) ([][]byte, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if err := s.usable(); err != nil {
		return nil, err
	}
	values := make([][]byte, len(keys))
	for i, key := range keys {
		entry, _ := s.entries.Get(sdk.Change{Key: key})
		values[i] = entry.Value
	}
	return values, nil
}

func (s *store) Scan(ctx context.Context, r sdk.Range, visit func(key, value []byte) error) (uint64, error) {
	entries, sequence, err := s.snapshot()
	if err != nil {
		return 0, err
	}
	visited := 0
	entries.Ascend(sdk.Change{Key: r.Start}, func(e sdk.Change) bool {
		if len(r.End) > 0 && bytes.Compare(e.Key, r.End) >= 0 {
			return false
		}
		if err = ctx.Err(); err == nil {
			err = visit(e.Key, e.Value)
		}
		visited++
		return err == nil && visited != r.Limit
	})
	return sequence, err
}

func (s *store) snapshot() (*btree.BTreeG[sdk.Change], uint64, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if err := s.usable(); err != nil {
		return nil, 0, err
	}
	return s.entries.Copy(), s.lease.Sequence, nil
}

func (s *store) Close() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.entries = nil
	return nil
}

func (s *store) usable() error {
	switch {
	case s.entries == nil:
		return contract.ErrClosed
	case s.lease.Epoch == 0:
		return contract.ErrNotAcquired
	}
	return nil
}
