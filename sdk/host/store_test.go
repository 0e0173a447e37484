package host

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/graftmq/graftmq/sdk"
)

const anHour = 3_600_000

func TestSlowDiskIsNoHang(t *testing.T) {
	t.Parallel()
	limits := defaultLimits
	limits.ping = 2 * time.Second
	must(t, run(t, "go storage", sdk.Environment{}, limits).Store().Commit(t.Context(), sdk.Batch{Epoch: 3000, Sequence: 1}))
}

func TestStuckStoreIsKilled(t *testing.T) {
	t.Parallel()
	limits := defaultLimits
	limits.store = 500 * time.Millisecond
	err := run(t, "go storage", sdk.Environment{}, limits).Store().Commit(t.Context(), sdk.Batch{Epoch: anHour, Sequence: 1})
	wantError(t, err, "stuck in a request")
}

func TestAbandonedCommitDoesNotAnswerTheNext(t *testing.T) {
	t.Parallel()
	store := run(t, "go storage", sdk.Environment{}, defaultLimits).Store()
	ctx, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
	defer cancel()
	if err := store.Commit(ctx, sdk.Batch{Epoch: anHour, Sequence: 1}); !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("the abandoned commit gave %v", err)
	}
	err := store.Commit(t.Context(), sdk.Batch{Sequence: 1, UseReserve: true})
	if wantError(t, err, "the store is full: really"); !errors.Is(err, sdk.ErrFull) {
		t.Errorf("%v is not ErrFull", err)
	}
	must(t, store.Commit(t.Context(), sdk.Batch{Sequence: 1}))
}

func TestNonsenseFromAStoreEndsIt(t *testing.T) {
	t.Parallel()
	ctx, ignore := t.Context(), func(_, _ []byte) error { return nil }
	for want, call := range map[string]func(sdk.Store) error{
		"epoch 0":               func(s sdk.Store) error { _, err := s.Acquire(ctx); return err },
		"acknowledged commit 0": func(s sdk.Store) error { return s.Commit(ctx, sdk.Batch{Epoch: 1, Sequence: 1}) },
		"0 values for 1 keys":   func(s sdk.Store) error { _, err := s.Get(ctx, [][]byte{{1}}); return err },
		`key "a" after "b"`:     func(s sdk.Store) error { _, err := s.Scan(ctx, sdk.Range{}, ignore); return err },
		`is not from "c"`:       func(s sdk.Store) error { _, err := s.Scan(ctx, sdk.Range{Start: []byte("c")}, ignore); return err },
	} {
		p := run(t, "foreign storage", sdk.Environment{}, defaultLimits)
		wantError(t, call(p.Store()), want)
		<-p.Done()
	}
}
