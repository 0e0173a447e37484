package wal

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"

	bolt "go.etcd.io/bbolt"

	"github.com/graftmq/graftmq/sdk"
)

// write applies changes in one transaction until it has dirtied about size bytes, and returns how many it
// applied. If that is all of them, it also records the checkpoint.
func (t *table) write(changes []sdk.Change, size int64, checkpoint uint64) (written int, err error) {
	err = guard(t.file, func() error {
		tx, err := t.db.Begin(true)
		if err != nil {
			return err
		}
		defer tx.Rollback() //nolint:errcheck // It does nothing after Commit.
		w := writer{codec: t.codec, tx: tx, entries: tx.Bucket(entriesBucket)}
		if w.sum, err = t.summary(tx); err != nil {
			return err
		}
		// Most keys ascend, so the half-full pages of a plain split would never fill.
		w.entries.FillPercent = 0.95
		w.cursor = w.entries.Cursor()
		for ; written < len(changes) && (written == 0 || w.dirtied() < size); written++ {
			if err := w.apply(changes[written]); err != nil {
				return err
			}
		}
		if written == len(changes) {
			w.sum.checkpoint = checkpoint
		}
		if err := t.putSummary(tx, w.sum); err != nil {
			return err
		}
		return t.disk.commit(tx)
	})
	if err != nil && !errors.Is(err, sdk.ErrDamaged) {
		err = markFull(fmt.Errorf("checkpoint to %s: %w", t.file, err))
	}
	return written, err
}

// A writer is one transaction of a checkpoint.
type writer struct {
	codec
	tx      *bolt.Tx
	entries *bolt.Bucket
	cursor  *bolt.Cursor
	sum     summary
	added   int64

	// The table has no key between the last change's and gapEnd, which is nil if it has none after. Most
	// deletes are of keys that never got here, and most puts are new, so this spares their searches.
	last, gapEnd []byte
}

func (w *writer) dirtied() int64 {
	stats := w.tx.Stats()
	return w.added + stats.GetNodeCount()*pageSize
}

func (w *writer) apply(c sdk.Change) error {
	old, exists := w.find(c.Key)
	if exists {
		w.sum.keys--
		if isLarge(old) {
			if err := w.tx.Bucket(largeBucket).DeleteBucket(c.Key); err != nil {
				return w.mismatch(c.Key)
			}
		}
	}
	switch {
	case len(c.Value) > 0:
		return w.put(c)
	case exists:
		return w.cursor.Delete()
	}
	return nil
}

// find leaves the cursor on key if it exists.
func (w *writer) find(key []byte) (sealed []byte, exists bool) {
	inGap := w.last != nil && bytes.Compare(key, w.last) > 0 && (w.gapEnd == nil || bytes.Compare(key, w.gapEnd) < 0)
	w.last = key
	if inGap {
		return nil, false
	}
	w.gapEnd, sealed = w.cursor.Seek(key)
	return sealed, bytes.Equal(w.gapEnd, key)
}

func (w *writer) put(c sdk.Change) error {
	w.sum.keys++
	w.added += int64(len(c.Key) + len(c.Value) + changeWeight)
	if len(c.Value) < largeFrom {
		return w.entries.Put(c.Key, w.seal(c.Key, c.Value, inline))
	}
	own, err := w.tx.Bucket(largeBucket).CreateBucket(c.Key)
	if err != nil {
		return w.mismatch(c.Key)
	}
	if err := own.Put(onlyKey, c.Value); err != nil {
		return err
	}
	return w.entries.Put(c.Key, w.seal(c.Key, binary.BigEndian.AppendUint32(nil, w.seed.sum(c.Value)), large))
}
