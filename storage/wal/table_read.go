package wal

import (
	"bytes"
	"encoding/binary"

	bolt "go.etcd.io/bbolt"

	"github.com/graftmq/graftmq/storage/internal/contract"
)

// A reader is a position in one version of the table. It checks every entry that it stops at, and their
// order. Its slices point into the file's mapping, so it is moved and read only within use.
type reader struct {
	table  *table
	tx     *bolt.Tx
	cursor *bolt.Cursor

	key, sealed []byte // Nil at the end.
	fromStart   bool
	passed      uint64
}

func (t *table) read() (*reader, error) {
	r := &reader{table: t}
	return r, r.use(func() (err error) {
		if r.tx, err = t.db.Begin(false); err == nil {
			t.readers.Store(r, nil)
		}
		return err
	})
}

func (r *reader) use(f func() error) error {
	r.table.open.RLock()
	defer r.table.open.RUnlock()
	if r.table.closed {
		return contract.ErrClosed
	}
	return guard(r.table.file, f)
}

// release may be called more than once, and races with the table's close.
func (r *reader) release() {
	if _, held := r.table.readers.LoadAndDelete(r); held {
		_ = r.tx.Rollback() // It fails only on a closed transaction.
	}
}

// seek moves to the first key that is not below target. Damage to a key could hide it, so target is taken
// to be absent only if sound neighbours lie on both sides of it.
func (r *reader) seek(target []byte) error {
	if r.cursor == nil {
		r.cursor = r.tx.Bucket(entriesBucket).Cursor()
	}
	r.fromStart, r.passed = len(target) == 0, 0
	if r.key, r.sealed = r.cursor.Seek(target); r.key == nil {
		key, sealed := r.cursor.Last()
		if err := r.checkBelow(key, sealed, target); err != nil {
			return err
		}
		return r.checkCount()
	}
	if err := r.table.check(r.key, r.sealed); err != nil {
		return err
	}
	switch bytes.Compare(r.key, target) {
	case 0:
		return nil
	case -1:
		return r.outOfOrder(r.key)
	}
	key, sealed := r.cursor.Prev()
	r.cursor.Seek(target)
	return r.checkBelow(key, sealed, target)
}

func (r *reader) checkBelow(key, sealed, target []byte) error {
	if key == nil {
		return nil
	}
	if bytes.Compare(key, target) >= 0 {
		return r.outOfOrder(key)
	}
	return r.table.check(key, sealed)
}

func (r *reader) next() error {
	previous := r.key
	r.passed++
	if r.key, r.sealed = r.cursor.Next(); r.key == nil {
		return r.checkCount()
	}
	if bytes.Compare(r.key, previous) <= 0 {
		return r.outOfOrder(r.key)
	}
	return r.table.check(r.key, r.sealed)
}

// checkCount lets a scan of everything notice entries that a damaged page has dropped.
func (r *reader) checkCount() error {
	if !r.fromStart {
		return nil
	}
	sum, err := r.table.summary(r.tx)
	if err == nil && sum.keys != r.passed {
		return damaged(r.table.file, "it has %d keys, and should have %d", r.passed, sum.keys)
	}
	return err
}

func (r *reader) outOfOrder(key []byte) error {
	return damaged(r.table.file, "key %.64q is out of order", key)
}

func (r *reader) value() ([]byte, error) {
	if !isLarge(r.sealed) {
		return payloadOf(r.sealed), nil
	}
	value := r.tx.Bucket(largeBucket).Bucket(r.key).Get(onlyKey)
	if r.table.seed.sum(value) != binary.BigEndian.Uint32(r.sealed) {
		return nil, r.table.mismatch(r.key)
	}
	return value, nil
}

// lookUp returns the value of key, or nil if there is none.
func (r *reader) lookUp(key []byte) ([]byte, error) {
	if err := r.seek(key); err != nil || r.key == nil || !bytes.Equal(r.key, key) {
		return nil, err
	}
	return r.value()
}
