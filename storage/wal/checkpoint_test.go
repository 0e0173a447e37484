package wal

import (
	"context"
	"errors"
	"os"
	"strings"
	"testing"
	"testing/synctest"

	bolt "go.etcd.io/bbolt"

	"github.com/graftmq/graftmq/sdk"
	"github.com/graftmq/graftmq/storage/internal/contract"
)

var kibibyte = strings.Repeat("v", 1<<10)

func TestConsumedMessagesNeverReachTheTable(t *testing.T) {
	f := open(t, t.TempDir(), tiny, unsynced)
	for i := range 2000 {
		f.commit(put(numbered(i), kibibyte), del(numbered(i-2)))
	}
	f.checkpoint()
	must(t, f.engine.table.db.View(func(tx *bolt.Tx) error {
		if tx.Size() > 20*pageSize {
			t.Errorf("the table grew to %d bytes for %d keys", tx.Size(), len(f.want))
		}
		return nil
	}))
	if segments, err := listSegments(f.path(logName)); err != nil || len(segments) != 1 {
		t.Errorf("the log still has segments %v, %v", segments, err)
	}
}

func TestCommitsWaitOnlyWhenCheckpointsFallBehind(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		slowDisk := make(chan struct{})
		f := open(t, t.TempDir(), tiny, func(c *config) {
			c.disk.commit = func(tx *bolt.Tx) error { <-slowDisk; return tx.Commit() }
		})
		done := make(chan error, 1)
		go func() {
			var err error
			for i := 0; i < 200 && err == nil; i++ {
				err = f.try(false, put(numbered(i), kibibyte))
			}
			done <- err
		}()
		synctest.Wait()
		v := f.engine.current()
		if held := v.top.weight + v.frozen.weight; held <= f.throttleAt || held > f.throttleAt+2<<10 {
			t.Errorf("commits stopped with %d bytes in memory, want just over %d", held, f.throttleAt)
		}
		f.holds(f.want)
		close(slowDisk)
		must(t, <-done)
		f.holds(f.want)
		must(t, f.Close())
	})
}

func TestReaderThatSortsHoldsUpNoCommit(t *testing.T) {
	f := open(t, t.TempDir(), tiny)
	f.engine.sorting.Lock()
	for i := 0; f.engine.current().top.weight < 2*f.checkpointAt; i++ {
		f.commit(put(numbered(i), kibibyte))
	}
	f.engine.sorting.Unlock()
	f.commit(put("last", kibibyte))
	if freezes := f.engine.current().freezes; freezes != 1 {
		t.Errorf("%d checkpoints began, want the one that was put off", freezes)
	}
	f.holds(f.want)
}

func TestScanOutlastsCheckpointsAndGrowth(t *testing.T) {
	f := open(t, t.TempDir())
	write := func(keys int, value string) {
		changes := make([]sdk.Change, keys)
		for i := range changes {
			changes[i] = put(numbered(i), value)
		}
		f.commit(changes...)
		f.checkpoint()
	}
	write(3*chunkKeys, "old")
	if info, err := os.Stat(f.path(tableName)); err != nil || info.Size() < 16<<20 {
		t.Skip("the table's mapping cannot be made in advance here")
	}
	visits := 0
	sequence, err := f.Scan(context.Background(), sdk.Range{}, func(key, value []byte) error {
		if visits++; visits == 1 {
			write(20_000, kibibyte)
			write(3*chunkKeys, "new")
		}
		if string(value) != "old" {
			t.Fatalf("%s is %.10q", key, value)
		}
		return nil
	})
	if err != nil || sequence != 1 || visits != 3*chunkKeys {
		t.Fatalf("visited %d keys as of commit %d: %v", visits, sequence, err)
	}
}

func TestRecoveryDoesNotWaitForAScan(t *testing.T) {
	f := open(t, t.TempDir(), unsynced)
	f.commitNumbered(2 * chunkKeys)
	f.checkpoint()
	_, err := f.Scan(context.Background(), sdk.Range{}, func(key, _ []byte) error {
		if string(key) == "counter" {
			_ = f.engine.fail(errors.New("a write failed"))
			f.acquire()
		}
		return nil
	})
	if !errors.Is(err, contract.ErrClosed) {
		t.Fatalf("got %v, want the scan to end", err)
	}
	f.holds(f.want)
}
