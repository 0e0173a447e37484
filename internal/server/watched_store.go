package server

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"

	"github.com/graftmq/graftmq/sdk"
)

// A watchedStore is the store with what the server needs to know of it.
type watchedStore struct {
	sdk.Store
	// shared says that other instances of the broker may use the store.
	shared bool
	// foundEmpty and epoch are as of the last Acquire.
	foundEmpty atomic.Bool
	epoch      atomic.Uint64
	// reserved is a lease that no core has been given yet.
	reserved atomic.Pointer[sdk.Lease]
}

// startStore starts the storage plugin, which changes nothing until it is acquired.
func (s *Server) startStore(ctx context.Context) error {
	store, err := s.plugins.Store(ctx, s.config.StoragePlugin)
	if err != nil {
		return err
	}
	_, err = sdk.RedundancyOf(ctx, store)
	if err != nil && !errors.Is(err, errors.ErrUnsupported) {
		return fmt.Errorf("cannot open the %s store: %w", s.config.StoragePlugin, err)
	}
	s.store = &watchedStore{Store: store, shared: err == nil}
	return nil
}

// reserve acquires the store for the next core, so that listeners are opened only by an owner.
func (w *watchedStore) reserve(ctx context.Context) error {
	w.reserved.Store(nil)
	lease, err := w.Acquire(ctx)
	if err == nil {
		w.reserved.Store(&lease)
	}
	return err
}

func (w *watchedStore) Acquire(ctx context.Context) (sdk.Lease, error) {
	if lease := w.reserved.Swap(nil); lease != nil {
		return *lease, nil
	}
	lease, err := w.Store.Acquire(ctx)
	w.foundEmpty.Store(err == nil && lease.Sequence == 0)
	w.epoch.Store(lease.Epoch)
	return lease, err
}

// isHeld may be called only while there is no core.
func (w *watchedStore) isHeld(ctx context.Context) bool { return w.Renew(ctx, w.epoch.Load()) == nil }

func (w *watchedStore) Redundancy(ctx context.Context) (sdk.Redundancy, error) {
	return sdk.RedundancyOf(ctx, w.Store)
}
