package server

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync/atomic"

	"github.com/graftmq/graftmq/internal/config"
	"github.com/graftmq/graftmq/internal/datadir"
	"github.com/graftmq/graftmq/internal/encryption"
	"github.com/graftmq/graftmq/internal/storetool"
	"github.com/graftmq/graftmq/sdk"
)

// A watchedStore is the store with what the server needs to know of it.
type watchedStore struct {
	// Store is plugin, or encrypts into it if there is a current key.
	sdk.Store
	plugin sdk.Store
	keys   encryption.Keys
	// shared says that other instances of the broker may use the store.
	shared bool
	// replicated is set once the store has been started as a member of a group.
	replicated atomic.Bool
	// foundEmpty and epoch are as of the last Acquire.
	foundEmpty atomic.Bool
	epoch      atomic.Uint64
	// reserved is a lease that no broker has been given yet.
	reserved atomic.Pointer[sdk.Lease]

	config *config.Config
	log    *slog.Logger
	// volatile is as of the last Acquire. noted is set once the store is known to have the broker's data.
	volatile, noted atomic.Bool
}

// startStore starts the storage plugin, which changes nothing until it is acquired.
func (s *Server) startStore(ctx context.Context) error {
	if err := s.config.CheckStore(); err != nil {
		return err
	}
	keys, err := encryption.LoadKeys(s.config, s.log)
	if err != nil {
		return err
	}
	store, err := s.plugins.Store(ctx, s.config.StoragePlugin)
	if err != nil {
		return err
	}
	_, err = sdk.RedundancyOf(ctx, store)
	if err != nil && !errors.Is(err, errors.ErrUnsupported) {
		return fmt.Errorf("cannot open the %s store: %w", s.config.StoragePlugin, err)
	}
	s.store = &watchedStore{Store: store, plugin: store, keys: keys, shared: err == nil, config: s.config, log: s.log}
	if err := storetool.CheckKeys(ctx, s.config, s.config.StoragePlugin, keys); err != nil {
		return s.cannotOpenStore(err)
	}
	if keys.Current != nil {
		s.log.Info("encryption at rest is on", "key", keys.Current.ID())
		s.store.Store = encryption.New(store, encryption.Options{Keys: keys, Broker: s.config.Name, Log: s.log})
	}
	return nil
}

// reserve acquires the store for the next broker, so that listeners are opened only by an owner.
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
	w.volatile.Store(lease.Volatile)
	switch c := w.config; {
	case lease.Sequence > 0, w.shared && errors.Is(err, sdk.ErrFenced):
		w.note()
	case err == nil && w.shared && c.NotedStore == c.StoragePlugin && !w.noted.Load():
		return sdk.Lease{}, fmt.Errorf("the broker of %s has its data in such a store, but this one is empty; check the settings under storage.%s, "+
			"or delete %s to start empty", c.DataDir, c.StoragePlugin, datadir.NotePath(c.DataDir))
	}
	return lease, err
}

func (w *watchedStore) Commit(ctx context.Context, b sdk.Batch) error {
	err := w.Store.Commit(ctx, b)
	if err == nil {
		w.note()
	}
	return err
}

// note has the data folder remember the store. A failure stops nothing, since a broker must start on a full disk.
func (w *watchedStore) note() {
	if w.noted.Swap(true) {
		return
	}
	plugin := w.config.StoragePlugin
	if w.volatile.Load() {
		plugin = datadir.Volatile
	}
	if err := datadir.SetNote(w.config.DataDir, plugin); err != nil {
		w.log.Warn("the data folder will not remember its store, so keep storage.plugin set", "cause", err)
	}
}

// isHeld may be called only while there is no broker.
func (w *watchedStore) isHeld(ctx context.Context) bool { return w.Renew(ctx, w.epoch.Load()) == nil }

func (w *watchedStore) Redundancy(ctx context.Context) (sdk.Redundancy, error) {
	return sdk.RedundancyOf(ctx, w.Store)
}
