package storetool

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/graftmq/graftmq/internal/config"
	"github.com/graftmq/graftmq/internal/encryption"
	"github.com/graftmq/graftmq/internal/format"
	"github.com/graftmq/graftmq/internal/storetool/verify"
	"github.com/graftmq/graftmq/plugins"
	"github.com/graftmq/graftmq/sdk"
)

// A held store is one that the tool owns as a broker would, through its plugin.
type held struct {
	place
	host  *plugins.Host
	store sdk.Store

	writing sync.Mutex
	lease   sdk.Lease

	stopRenewing context.CancelFunc
	renewing     sync.WaitGroup
}

// hold acquires a store. The plugin is told the broker's name, since some tie their data to it.
func (t Tool) hold(ctx context.Context, p place, broker string) (_ *held, err error) {
	h := &held{place: p}
	if h.host, err = t.startHost(ctx, p, broker); err != nil {
		return nil, err
	}
	if h.store, err = h.host.Store(ctx, p.plugin); err == nil {
		h.lease, err = h.store.Acquire(ctx)
	}
	if err == nil && h.lease.Volatile {
		err = fmt.Errorf("%v keeps nothing while its broker is stopped; graftmq store backup copies it while the broker runs", p)
	}
	if err != nil {
		return nil, errors.Join(p.explain(err), h.host.Close())
	}
	ctx, h.stopRenewing = context.WithCancel(ctx)
	h.renewing.Go(func() { h.renew(ctx) })
	return h, nil
}

func (t Tool) startHost(ctx context.Context, p place, broker string) (*plugins.Host, error) {
	return plugins.New(ctx, plugins.Config{
		BrokerName: broker, DataDir: p.dataDir, Dir: t.Settings.PluginDir, Mode: plugins.Mode(t.Settings.PluginMode),
		Builtins: t.Builtins, Stores: t.Settings.Plugins(config.Storage), Log: t.Log,
	})
}

// holdData is like hold for a store that must have data, and reads it. found is that of [encryption.Keys.Decrypted].
func (t Tool) holdData(ctx context.Context, p place, found func(damage error)) (*held, verify.Reader, error) {
	if err := cmp.Or(p.expect(), t.checkKeys(ctx, p)); err != nil {
		return nil, nil, err
	}
	h, err := t.hold(ctx, p, t.Settings.Name)
	if err != nil {
		return nil, nil, err
	}
	if h.lease.Sequence == 0 {
		return nil, nil, errors.Join(fmt.Errorf("%v is empty; give the broker's --data or --config", p), h.release())
	}
	return h, t.unbarred(t.Keys.Decrypted(encryption.ReaderOf(ctx, h.store), found)), nil
}

// renew keeps a standby from taking the store during a long read.
func (h *held) renew(ctx context.Context) {
	for tick := time.Tick(time.Second); ; {
		select {
		case <-ctx.Done():
			return
		case <-tick:
		}
		h.writing.Lock()
		// A lost store fails the next commit, and a scan is of one commit whoever owns it.
		_ = h.store.Renew(context.WithoutCancel(ctx), h.lease.Epoch)
		h.writing.Unlock()
	}
}

func (h *held) commit(ctx context.Context, useReserve bool, changes ...sdk.Change) error {
	return h.commitThrough(ctx, h.store, useReserve, changes...)
}

// commitThrough takes the held store, or one that encrypts into it.
func (h *held) commitThrough(ctx context.Context, store sdk.Store, useReserve bool, changes ...sdk.Change) error {
	h.writing.Lock()
	defer h.writing.Unlock()
	err := store.Commit(ctx, sdk.Batch{Epoch: h.lease.Epoch, Sequence: h.lease.Sequence + 1, Changes: changes, UseReserve: useReserve})
	if err != nil {
		return fmt.Errorf("writing to %v: %w", h.place, err)
	}
	h.lease.Sequence++
	return nil
}

// bar keeps brokers off the store, or with no reason lets them back. It works on a full store too.
func (h *held) bar(ctx context.Context, reason string) error {
	return h.commit(ctx, true, sdk.Change{Key: []byte(format.BarKey), Value: []byte(reason)})
}

func (h *held) release() error {
	h.stopRenewing()
	h.renewing.Wait()
	return h.host.Close()
}
