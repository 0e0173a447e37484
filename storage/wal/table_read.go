package wal

import (
	"bytes"

	bolt "go.etcd.io/bbolt"

	"github.com/graftmq/graftmq/storage/internal/contract"
)

// A reader is a position in the table's latest version. It is moved only within use.
type reader struct {
	table *table
	// tx keeps bbolt from reusing the version's pages.
	tx      *bolt.Tx
	version *version
	entries *cursor
}

func (t *table) read() (*reader, error) {
	r := &reader{table: t}
	err := r.use(func() error {
		oldest := t.summed.Load()
		err := guard(t.file, func() (err error) {
			r.tx, err = t.db.Begin(false)
			return err
		})
		if err != nil {
			return err
		}
		t.readers.Store(r, nil)
		r.version = t.version(meta{Root: uint64(r.tx.Cursor().Bucket().Root()), End: uint64(r.tx.Size() / pageSize)})
		if uint64(r.tx.ID()) < oldest {
			return t.fellBack()
		}
		return t.awaitSums(uint64(r.tx.ID()))
	})
	if err != nil {
		r.release()
	}
	return r, err
}

func (r *reader) use(f func() error) error {
	r.table.open.RLock()
	defer r.table.open.RUnlock()
	if r.table.closed {
		return contract.ErrClosed
	}
	return f()
}

// release may be called more than once, and races with the table's close.
func (r *reader) release() {
	if _, held := r.table.readers.LoadAndDelete(r); held {
		_ = r.tx.Rollback() // It fails only on a closed transaction.
	}
}

// seek moves to the first key that is not below target.
func (r *reader) seek(target []byte) error {
	if r.entries == nil {
		entries, err := r.version.bucket(entriesBucket)
		if err != nil {
			return err
		}
		r.entries = entries
	}
	return r.entries.seek(target)
}

func (r *reader) value() ([]byte, error) { return r.version.value(r.entries.key, r.entries.value) }

// lookUp returns the value of key, or nil if there is none.
func (r *reader) lookUp(key []byte) ([]byte, error) {
	if r.entries != nil && r.entries.stepTo(key) {
		return r.value()
	}
	if err := r.seek(key); err != nil || r.entries.key == nil || !bytes.Equal(r.entries.key, key) {
		return nil, err
	}
	return r.value()
}

// recycleLeaves ends the use of all values so far, and loses the position.
func (r *reader) recycleLeaves() {
	if r.entries != nil && r.entries.top.kind() == branchPage {
		r.entries.element = element{}
	} else {
		r.entries = nil
	}
	r.version.recycleLeaves()
}
