package wal

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"sync/atomic"
	"syscall"
	"testing"

	tidwall "github.com/tidwall/wal"
	bolt "go.etcd.io/bbolt"

	"github.com/graftmq/graftmq/sdk"
)

// failing makes each disk operation return what fault does. A failed append leaves half its record behind,
// and a failed sync or table transaction may or may not have taken effect.
func failing(fault func(op string) error) func(*config) {
	return func(c *config) {
		sound := c.disk
		c.disk.append = func(log *tidwall.Log, sequence uint64, data []byte) error {
			err := fault("append")
			if err != nil && tailIsNearlyFull(*c) {
				return err // The half would count as written, and start a segment, which no failed write does.
			} else if err != nil {
				data = data[:min(len(data)/2, 100)]
			}
			return errors.Join(err, sound.append(log, sequence, data))
		}
		c.disk.writeAt = func(f *os.File, data []byte, at int64) error {
			if err := fault("write"); err != nil {
				return err
			}
			return sound.writeAt(f, data, at)
		}
		c.disk.sync = func(f *os.File) error { return errors.Join(sound.sync(f), fault("sync")) }
		c.disk.commit = func(tx *bolt.Tx) error {
			if err := fault("table write"); err != nil {
				return err
			}
			return errors.Join(sound.commit(tx), fault("table sync"))
		}
		c.disk.allocate = func(f *os.File, from, to int64) error {
			return errors.Join(sound.allocate(f, from, to), fault("allocate"))
		}
	}
}

func tailIsNearlyFull(c config) bool {
	segments, err := listSegments(c.path(logName))
	if err != nil {
		return true
	}
	tail, err := os.ReadFile(segmentPath(c.path(logName), slices.Max(segments)))
	return err != nil || int64(len(bytes.TrimRight(tail, "\x00")))+200 > c.segmentBytes
}

// commitLikeTheBroker gets the changes committed, by the contract's rule for an unknown outcome.
func (f *fixture) commitLikeTheBroker(changes ...sdk.Change) {
	f.t.Helper()
	for attempt := 0; ; attempt++ {
		err := f.try(false, changes...)
		if err == nil {
			return
		}
		if errors.Is(err, sdk.ErrDamaged) || errors.Is(err, sdk.ErrFenced) || attempt == 20 {
			f.t.Fatal(err)
		}
		if errors.Is(err, sdk.ErrFull) {
			f.holds(f.want)
			continue
		}
		before := f.lease
		if f.lease, err = f.Acquire(context.Background()); err != nil {
			f.t.Fatalf("recovering from a single fault: %v", err)
		}
		if f.lease.Epoch != before.Epoch+1 || f.lease.Sequence-before.Sequence > 1 {
			f.t.Fatalf("recovered from %+v to %+v", before, f.lease)
		}
		if f.lease.Sequence > before.Sequence {
			f.expect(changes...)
			return
		}
		f.holds(f.want)
	}
}

func TestEachDiskOperationMayFail(t *testing.T) {
	for _, cause := range []error{syscall.EIO, noSpaceErrors[0]} {
		for _, op := range []string{"append", "write", "sync", "table write", "table sync", "allocate"} {
			t.Run(fmt.Sprint(op, ": ", cause), func(t *testing.T) {
				nth := int64(1)
				for survivesFault(t, op, nth, cause) {
					nth++
				}
				if nth == 1 {
					t.Error("the operation was never made to fail")
				}
			})
		}
	}
}

// survivesFault fails the nth call of op during a run of commits, and reports whether there was one.
func survivesFault(t *testing.T, op string, nth int64, cause error) bool {
	var armed atomic.Bool
	var calls atomic.Int64
	dir, random := t.TempDir(), rand.New(rand.NewPCG(7, 7))
	f := open(t, dir, tiny, unsynced, failing(func(called string) error {
		if armed.Load() && called == op && calls.Add(1) == nth {
			return cause
		}
		return nil
	}))
	armed.Store(true)
	for range 16 {
		f.commitLikeTheBroker(randomChanges(random)...)
	}
	f.engine.checkpointer.Wait()
	armed.Store(false)
	f.commitLikeTheBroker() // It recovers from a checkpoint that failed after the last commit.
	f.holds(f.want)
	must(t, f.Close())
	again := open(t, dir, unsynced)
	again.holds(f.want)
	must(t, errors.Join(again.Close(), os.RemoveAll(dir)))
	return calls.Load() >= nth
}

func TestNothingIsCommittedAfterAFailedSync(t *testing.T) {
	var fault error
	f := open(t, t.TempDir(), failing(func(op string) error {
		if op == "sync" {
			return fault
		}
		return nil
	}))
	// Even a lack of space leaves the outcome unknown when it is a sync that reports it.
	fault = noSpaceErrors[0]
	first := f.try(false, put("a", "1"))
	fault = nil
	for _, err := range []error{first, f.try(false, put("a", "2")), f.Renew(context.Background(), f.lease.Epoch)} {
		if !errors.Is(err, noSpaceErrors[0]) || errors.Is(err, sdk.ErrFull) {
			t.Fatalf("got %v, want the sync's error", err)
		}
	}
	f.acquire()
	f.holds(map[string]string{"a": "1"})
}

func TestCreationMayBeInterrupted(t *testing.T) {
	for nth := 1; ; nth++ {
		dir, count := filepath.Join(t.TempDir(), "new", "store"), 0
		f := newFixture(t, dir, failing(func(string) error {
			if count++; count == nth {
				return syscall.EIO
			}
			return nil
		}))
		if _, err := f.Acquire(context.Background()); err == nil {
			return
		}
		f.acquire()
		f.commitNumbered(1)
		must(t, f.Close())
	}
}
