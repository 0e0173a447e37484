package raft

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/tidwall/btree"

	"github.com/graftmq/graftmq/sdk"
)

type contents = btree.Map[string, []byte]

// A simDisk keeps what wal's own tests show of a real one: a write is whole or absent, and lasts once it has returned.
type simDisk struct {
	mu          sync.Mutex
	random      *rand.Rand
	copy, draft *simFiles
	// powerCuts ends the tables that were opened before the last.
	powerCuts int
	off       bool
	// lying makes a write return without a sync. It then reaches the disk with the first write of a later second.
	lying                         bool
	full, brimming, failNext      bool
	slowness                      time.Duration
	promotions, setAsides, writes int
}

type simFiles struct {
	cached, synced *contents
	syncedAt       time.Time
	damaged        bool
}

func newSimFiles() *simFiles { return &simFiles{cached: &contents{}, synced: &contents{}} }

var errPowerCut = errors.New("the power is cut")

func (d *simDisk) set(change func()) {
	d.mu.Lock()
	defer d.mu.Unlock()
	change()
}

func (d *simDisk) cutPower() {
	d.set(func() { d.powerCuts, d.off, d.copy.cached = d.powerCuts+1, true, d.copy.synced.Copy() })
}

func (d *simDisk) ifOn(f func() error) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.off {
		return errPowerCut
	}
	return f()
}

func (d *simDisk) lock() error   { return nil }
func (d *simDisk) unlock() error { return nil }

func (d *simDisk) open(context.Context) (t table, err error) {
	err = d.ifOn(func() error { t = &simTable{disk: d, files: d.copy, powerCuts: d.powerCuts}; return nil })
	return t, err
}

func (d *simDisk) openDraft(context.Context) (t table, err error) {
	err = d.ifOn(func() error {
		d.draft = newSimFiles()
		t = &simTable{disk: d, files: d.draft, powerCuts: d.powerCuts}
		return nil
	})
	return t, err
}

func (d *simDisk) discardDraft() error { return d.ifOn(func() error { d.draft = nil; return nil }) }

func (d *simDisk) promote() error {
	return d.ifOn(func() error { d.copy, d.draft, d.promotions = d.draft, nil, d.promotions+1; return nil })
}

func (d *simDisk) setAside() (string, error) {
	return "aside", d.ifOn(func() error { d.copy, d.setAsides = newSimFiles(), d.setAsides+1; return nil })
}

type simTable struct {
	disk      *simDisk
	files     *simFiles
	powerCuts int
	closed    bool
}

func (t *simTable) use(f func() error) error {
	return t.disk.ifOn(func() error {
		if t.closed || t.powerCuts != t.disk.powerCuts {
			return errors.New("the table is closed")
		}
		return f()
	})
}

// Write takes time before and after the moment at which it lasts, so that a power cut can fall on either side.
func (t *simTable) Write(ctx context.Context, b sdk.Batch) error {
	d := t.disk
	var before, after time.Duration
	var failure error
	d.set(func() {
		before, after = d.slowness+time.Duration(d.random.IntN(8000))*time.Microsecond, time.Duration(d.random.IntN(2000))*time.Microsecond
	})
	if !pause(ctx, before) {
		return ctx.Err()
	}
	err := t.use(func() error {
		if d.brimming || d.full && !b.UseReserve {
			return fmt.Errorf("%w: simulated", sdk.ErrFull)
		}
		if d.failNext {
			if d.failNext, failure = false, errors.New("input/output error"); d.random.IntN(2) == 0 {
				return failure
			}
		}
		d.writes++
		for _, c := range b.Changes {
			if len(c.Value) == 0 {
				t.files.cached.Delete(string(c.Key))
			} else {
				t.files.cached.Set(string(c.Key), bytes.Clone(c.Value))
			}
		}
		if !d.lying || time.Since(t.files.syncedAt) > time.Second {
			t.files.synced, t.files.syncedAt = t.files.cached.Copy(), time.Now()
		}
		return failure
	})
	time.Sleep(after)
	return err
}

func (t *simTable) Read(_ context.Context, keys [][]byte, got func([][]byte) error, r sdk.Range, visit func(key, value []byte) error) error {
	var snapshot *contents
	err := t.use(func() error {
		if snapshot = t.files.cached.Copy(); t.files.damaged {
			return fmt.Errorf("%w: simulated", sdk.ErrDamaged)
		}
		return nil
	})
	if err != nil {
		return err
	}
	values := make([][]byte, len(keys))
	for i, key := range keys {
		values[i], _ = snapshot.Get(string(key))
	}
	if err = got(values); err != nil || visit == nil {
		return err
	}
	snapshot.Ascend(string(r.Start), func(key string, value []byte) bool {
		if key >= string(r.End) {
			return false
		}
		err, r.Limit = visit([]byte(key), value), r.Limit-1
		return err == nil && r.Limit != 0
	})
	return err
}

func (*simTable) Checkpoint(context.Context) error { return nil }

func (t *simTable) Close() error {
	t.disk.set(func() { t.closed = true })
	return nil
}
