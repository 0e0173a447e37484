package plugins

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/graftmq/graftmq/sdk"
)

// An owner commits to a store as the core does.
type owner struct {
	store sdk.Store
	lease sdk.Lease
}

func newOwner(t testing.TB, h *Host, name string) *owner {
	t.Helper()
	store, err := h.Store(t.Context(), name)
	must(t, err)
	lease, err := store.Acquire(t.Context())
	must(t, err)
	return &owner{store, lease}
}

func (o *owner) commit(ctx context.Context, changes ...sdk.Change) error {
	for sequence := o.lease.Sequence + 1; o.lease.Sequence < sequence; {
		err := o.store.Commit(ctx, sdk.Batch{Epoch: o.lease.Epoch, Sequence: sequence, Changes: changes})
		if err == nil {
			o.lease.Sequence = sequence
		}
		for err != nil {
			if errors.Is(err, sdk.ErrFenced) || errors.Is(err, sdk.ErrFull) || errors.Is(err, sdk.ErrDamaged) || ctx.Err() != nil {
				return err
			}
			o.lease, err = o.store.Acquire(ctx)
		}
	}
	return nil
}

func TestNoCommitIsLostToKillsAndReplacements(t *testing.T) {
	inBothModes(t, func(t *testing.T, mode Mode) {
		h := newHost(t, Config{Mode: mode})
		o := newOwner(t, h, "wal")
		var committed atomic.Int64
		var stop atomic.Bool
		finished := make(chan error, 1)
		go func() {
			var err error
			for ; err == nil && !stop.Load(); committed.Add(1) {
				err = o.commit(t.Context(), sdk.Change{Key: fmt.Appendf(nil, "%09d", committed.Load()), Value: []byte("v")})
			}
			finished <- err
		}()
		for life := range 4 {
			if mode == Process && life%2 == 0 {
				kill(t, h, "wal")
			} else {
				_, err := h.Restart(t.Context(), "wal")
				must(t, err)
			}
			eventually(t, "the plugin is back", func() bool { return statusOf(t, h, "wal").Restarts == life+1 })
			enough := committed.Load() + 5
			eventually(t, "commits go on", func() bool { return committed.Load() >= enough || len(finished) > 0 })
		}
		stop.Store(true)
		must(t, <-finished)

		var found int64
		_, err := o.store.Scan(t.Context(), sdk.Range{}, func(_, _ []byte) error { found++; return nil })
		if err != nil || found != committed.Load() {
			t.Errorf("found %d of %d keys (%v)", found, committed.Load(), err)
		}
	})
}

func TestReplacementThatCannotOpenTheStoreCanBeUndone(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	h := newHost(t, Config{Dir: dir})
	h.patience = 2 * time.Second
	o := newOwner(t, h, "wal")
	must(t, o.commit(t.Context(), sdk.Change{Key: []byte("k"), Value: []byte("v")}))

	install(t, dir, "graftmq-storage-wal", `exec "$TEST" illiterate`)
	outcome := make(chan error)
	go func() { _, err := h.Restart(t.Context(), "wal"); outcome <- err }()
	eventually(t, "it is replaced", func() bool { return statusOf(t, h, "wal").Restarts == 1 })
	_, err := o.store.Acquire(t.Context())
	wantError(t, err, "unknown format")
	wantError(t, <-outcome, "has not opened the store", "put the old executable back")

	install(t, dir, "graftmq-storage-wal", `exec "$TEST" wal`)
	must(t, h.supervisor(identity{"storage", "wal"}).replace(t.Context()))
	if lease, err := o.store.Acquire(t.Context()); err != nil || lease.Sequence != 1 {
		t.Errorf("with the old executable back: %+v, %v", lease, err)
	}
}

func TestRestartedStoreAnswersNothingUntilAcquired(t *testing.T) {
	t.Parallel()
	h := newHost(t, Config{})
	o := newOwner(t, h, "memory")
	kill(t, h, "memory")
	eventually(t, "the plugin is back", func() bool { return statusOf(t, h, "memory").Restarts == 1 })
	_, err := o.store.Get(t.Context(), [][]byte{[]byte("k")})
	wantError(t, err, "yet to be acquired")
	wantError(t, errors.New(statusOf(t, h, "memory").LastError), "process ended")
}

func TestVolatileStoreIsNotReplaced(t *testing.T) {
	inBothModes(t, func(t *testing.T, mode Mode) {
		h := newHost(t, Config{Mode: mode})
		o := newOwner(t, h, "memory")
		_, err := h.Restart(t.Context(), "memory")
		wantError(t, err, "would lose every message", "still serving")
		must(t, o.store.Renew(t.Context(), o.lease.Epoch))
	})
}

func TestLargestValueCrossesToAProcess(t *testing.T) {
	t.Parallel()
	o := newOwner(t, newHost(t, Config{}), "memory")
	key, value := []byte("k"), bytes.Repeat([]byte("ab"), sdk.MaxBodyBytes/2+sdk.MaxHeaderBytes)
	must(t, o.commit(t.Context(), sdk.Change{Key: key, Value: value}))
	values, err := o.store.Get(t.Context(), [][]byte{[]byte("absent"), key})
	must(t, err)
	if values[0] != nil || !bytes.Equal(values[1], value) {
		t.Errorf("got values of %d and %d bytes", len(values[0]), len(values[1]))
	}
}

func TestVolatileStoreDoesNotSucceedADurableOne(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	h := newHost(t, Config{Dir: dir})
	o := newOwner(t, h, "wal")
	install(t, dir, "graftmq-storage-wal", `exec "$TEST" memory`)
	must(t, h.supervisor(identity{"storage", "wal"}).replace(t.Context()))
	_, err := o.store.Acquire(t.Context())
	wantError(t, err, "is now a volatile store")
	_, err = o.store.Get(t.Context(), [][]byte{[]byte("k")})
	wantError(t, err, "yet to be acquired")
	if status := statusOf(t, h, "wal"); status.Healthy || !strings.Contains(status.LastError, "is now a volatile store") {
		t.Errorf("got %+v", status)
	}
}
