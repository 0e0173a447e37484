package wal

import (
	"context"
	"os"
	"path/filepath"

	"github.com/graftmq/graftmq/sdk"
)

// A Table is a wal store inside another store, which has its own owners and sequence numbers, and its own limit on keys.
// One goroutine at a time may write to it.
type Table struct{ store *store }

// OpenTable opens or creates the table in env.DataDir. Its settings and errors are those of [New] and Acquire.
func OpenTable(ctx context.Context, env sdk.Environment) (*Table, error) {
	s, err := New(env)
	if err != nil {
		return nil, err
	}
	if _, err := s.Acquire(ctx); err != nil {
		_ = s.Close() // The first failure says more.
		return nil, err
	}
	return &Table{s.(*store)}, nil
}

// Write is a commit that needs no epoch or sequence number. After any error but [sdk.ErrFull], open the table again.
func (t *Table) Write(ctx context.Context, b sdk.Batch) error {
	t.store.writing.Lock()
	defer t.store.writing.Unlock()
	e, err := t.store.acquired()
	if err != nil {
		return err
	}
	b.Sequence = e.lease().Sequence + 1
	return e.commit(ctx, b)
}

// Checkpoint moves what has been written from the log to where [Peek] finds it, if there is room.
func (t *Table) Checkpoint(ctx context.Context) error {
	t.store.writing.Lock()
	defer t.store.writing.Unlock()
	e, err := t.store.acquired()
	if err != nil {
		return err
	}
	return e.checkpointAll(ctx)
}

// Read looks up keys, gives their values to got, and then visits r unless visit is nil, all as of one write.
func (t *Table) Read(ctx context.Context, keys [][]byte, got func(values [][]byte) error, r sdk.Range, visit func(key, value []byte) error) error {
	snap, err := t.store.snapshot()
	if err != nil {
		return err
	}
	defer snap.release()
	values, err := snap.get(keys)
	if err != nil {
		return err
	}
	if err := got(values); err != nil || visit == nil {
		return err
	}
	return snap.scan(ctx, r, visit)
}

// Close ends the reads that are under way.
func (t *Table) Close() error { return t.store.Close() }

// MakeDir durably creates a folder for tables, and any that are missing above it.
func MakeDir(path string) error { return realDisk().makeDir(path) }

// SyncDir makes the names in a folder durable.
func SyncDir(path string) error { return realDisk().syncDir(path) }

// GiveUpReserve frees the space that a closed table holds back. One that is opened again takes it anew.
func GiveUpReserve(dir string) error { return os.RemoveAll(filepath.Join(dir, reserveName)) }
