package storetool

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"hash/maphash"

	"github.com/graftmq/graftmq/internal/datadir"
	"github.com/graftmq/graftmq/internal/encryption"
	"github.com/graftmq/graftmq/internal/format"
	"github.com/graftmq/graftmq/internal/storetool/verify"
	"github.com/graftmq/graftmq/sdk"
)

const (
	batchBytes   = 4 << 20
	batchChanges = 20_000
)

// A loader fills an empty store. That takes many commits, so the store is barred until the caller has finished.
type loader struct {
	*held
	// records takes the broker's records, and encrypts them if there is a key.
	records sdk.Store
	batch   []sdk.Change
	bytes   int
}

func (t Tool) startLoading(ctx context.Context, p place, broker string) (*loader, error) {
	h, err := t.hold(ctx, p, broker)
	if err != nil {
		return nil, err
	}
	l := &loader{held: h, records: h.store}
	if err = l.expectEmpty(ctx); err == nil {
		err = l.bar(ctx, barUnfinished+": a restore, migration or salvage into it was interrupted; run that command again")
	}
	if err == nil {
		err = l.wipe(ctx)
	}
	if err != nil {
		return nil, errors.Join(err, h.release())
	}
	if key := t.Keys.Current; key != nil {
		l.records = encryption.Fill(h.store, h.lease, key)
	}
	return l, nil
}

// expectEmpty also accepts what an interrupted loader has left.
func (l *loader) expectEmpty(ctx context.Context) error {
	_, err := l.store.Scan(ctx, sdk.Range{Limit: 1}, func(key, value []byte) error {
		switch {
		case string(key) == format.BarKey && bytes.HasPrefix(value, []byte(barUnfinished)):
			return nil
		case l.plugin == walPlugin:
			return fmt.Errorf("%v is not empty, and is left as it is; move that folder away, or use another data folder", l.place)
		}
		return fmt.Errorf("%v is not empty, and is left as it is; use one on which no broker has been started", l.place)
	})
	return err
}

func (l *loader) wipe(ctx context.Context) error {
	for from := []byte(format.BarKey + "\x00"); ; {
		var deletes []sdk.Change
		_, err := l.store.Scan(ctx, sdk.Range{Start: from, Limit: batchChanges}, func(key, _ []byte) error {
			deletes = append(deletes, sdk.Change{Key: key})
			return nil
		})
		if err != nil || len(deletes) == 0 {
			return err
		}
		if err := l.commit(ctx, true, deletes...); err != nil {
			return err
		}
		from = deletes[len(deletes)-1].Key
	}
}

func (l *loader) add(ctx context.Context, c sdk.Change) error {
	l.batch = append(l.batch, c)
	if l.bytes += len(c.Key) + len(c.Value); l.bytes < batchBytes && len(l.batch) < batchChanges {
		return nil
	}
	return l.flush(ctx)
}

func (l *loader) flush(ctx context.Context) error {
	err := l.commitThrough(ctx, l.records, false, l.batch...)
	l.batch, l.bytes = nil, 0
	return err
}

// finish makes the store that of its data folder, and opens it to brokers. Until then it is barred, so a command that is
// interrupted between the two can be run again.
func (l *loader) finish(ctx context.Context) error {
	if err := datadir.SetNote(l.dataDir, l.plugin); err != nil {
		return err
	}
	return l.bar(ctx, "")
}

// loaded reads what has been flushed.
func (t Tool) loaded(ctx context.Context, l *loader) verify.Reader {
	return t.Keys.Decrypted(func(visit func(key, value []byte) error) error {
		_, err := l.store.Scan(ctx, sdk.Range{Start: []byte(format.BarKey + "\x00")}, visit)
		return err
	}, t.foundDamage)
}

// copyInto loads all that from has, and then verifies what it reads back, which must be the same.
func (t Tool) copyInto(ctx context.Context, l *loader, from verify.Reader) (verify.Contents, error) {
	var written, read uint64
	size := int64(0)
	err := digested(&written, from)(func(key, value []byte) error {
		size += int64(len(key) + len(value))
		return l.add(ctx, sdk.Change{Key: key, Value: value})
	})
	if err == nil {
		err = l.flush(ctx)
	}
	if err != nil {
		return verify.Contents{}, err
	}
	contents, err := verify.Store(t.step("reading back", size, digested(&read, t.loaded(ctx, l))), t.Found)
	if err == nil && read != written {
		err = fmt.Errorf("%v does not give back what was written to it", l.place)
	}
	return contents, err
}

var digestSeed = maphash.MakeSeed()

// digested adds up the hashes of the records, since their order in an encrypted store depends on its key.
func digested(digest *uint64, read verify.Reader) verify.Reader {
	return func(visit func(key, value []byte) error) error {
		return read(func(key, value []byte) error {
			*digest += maphash.Comparable(digestSeed, [2]uint64{maphash.Bytes(digestSeed, key), maphash.Bytes(digestSeed, value)})
			return visit(key, value)
		})
	}
}
