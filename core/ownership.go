package core

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/graftmq/graftmq/sdk"
)

// This file talks to the store, and settles what its failures mean. Nothing in it holds the broker's lock
// for longer than it takes to read or set a flag. An error from write or renew stops the broker.

// ErrLeaseExpired is why a broker stops when it cannot reach a store that may pass to a standby.
var ErrLeaseExpired = errors.New("the store has been out of reach for as long as its lease")

// maxCommitBytes is within what a plugin can be sent. A larger commit would fail again at every attempt.
const maxCommitBytes = 1000 << 20

// write commits changes, however many attempts that takes.
func (b *Broker) write(ctx context.Context, changes []sdk.Change) error {
	const framingBytes = 16
	bytes := 0
	for _, change := range changes {
		if bytes += framingBytes + len(change.Key) + len(change.Value); bytes > maxCommitBytes {
			return fmt.Errorf("%w: %w: one commit would take more than %d bytes", ErrStale, sdk.ReasonStoreFull, maxCommitBytes)
		}
	}
	err := b.commit(ctx, changes, b.journal.full)
	if errors.Is(err, sdk.ErrFull) && !b.journal.full {
		b.setFull(true)
		b.options.Log.Error("the store is full: persistent messages are refused until there is room", "event", "store", "cause", err)
		err = b.commit(ctx, changes, true)
	}
	if errors.Is(err, sdk.ErrFull) {
		// Forgetting the group is the only way to let acknowledgements past it.
		return fmt.Errorf("%w: %w: %w", ErrStale, sdk.ReasonStoreFull, err)
	}
	return err
}

// commit returns nil, ErrFull, or an error that stops the broker.
func (b *Broker) commit(ctx context.Context, changes []sdk.Change, useReserve bool) error {
	lease := &b.journal.lease
	var pause backoff
	for {
		batch := sdk.Batch{Epoch: lease.Epoch, Sequence: lease.Sequence + 1, Changes: changes, UseReserve: useReserve}
		err := b.options.Store.Commit(ctx, batch)
		if err == nil {
			lease.Sequence++
		}
		if err == nil || errors.Is(err, sdk.ErrFull) {
			b.journal.renewed = time.Now()
			return err
		}
		if err := b.reacquire(err, batch.Sequence); err != nil || lease.Sequence == batch.Sequence {
			return err
		}
		if !pause.wait(b.ctx) {
			return context.Cause(b.ctx)
		}
	}
}

func (b *Broker) renew() error {
	if b.journal.full {
		err := b.commit(b.ctx, nil, false)
		if err == nil {
			b.setFull(false)
			b.options.Log.Info("the store has room again")
		}
		if !errors.Is(err, sdk.ErrFull) {
			return err
		}
	}
	if err := b.options.Store.Renew(b.ctx, b.journal.lease.Epoch); err != nil && !errors.Is(err, sdk.ErrFull) {
		return b.reacquire(err, b.journal.lease.Sequence)
	}
	b.journal.renewed = time.Now()
	return nil
}

// renewDuring keeps the lease through work that comes before the journal's goroutine. Otherwise two instances with
// much to recover would take the store from each other for ever.
func (b *Broker) renewDuring(ctx context.Context, work func(context.Context) error) error {
	worked, renewing := make(chan struct{}), make(chan struct{})
	go func() {
		defer close(renewing)
		for renewal := time.Tick(renewEvery); ; {
			select {
			case <-worked:
				return
			case <-renewal:
			}
			// The first commit meets a failure again, and settles it.
			if b.options.Store.Renew(ctx, b.journal.lease.Epoch) == nil {
				b.journal.renewed = time.Now()
			}
		}
	}()
	defer func() { close(worked); <-renewing }()
	return work(ctx)
}

func (b *Broker) setFull(full bool) {
	b.lock()
	defer b.unlock()
	b.journal.full = full
}

// reacquire takes the store again after a failure. The store may have got as far as commit number attempted.
func (b *Broker) reacquire(failure error, attempted uint64) error {
	if isFinal(failure) || b.ctx.Err() != nil {
		return failure
	}
	b.options.Log.Warn("the store failed; acquiring it again", "event", "store", "cause", failure)
	lease, err := b.acquireWithinTerm(failure)
	if err != nil {
		return err
	}
	old := b.journal.lease
	switch {
	case lease.Sequence < old.Sequence && lease.Volatile:
		return fmt.Errorf("%w: the volatile store has restarted empty", ErrStale)
	case lease.Sequence < old.Sequence:
		return fmt.Errorf("%w: it ends at commit %d, but had acknowledged commit %d", sdk.ErrDamaged, lease.Sequence, old.Sequence)
	case lease.Epoch != old.Epoch+1 || lease.Sequence > attempted:
		return fmt.Errorf("%w: it went from epoch %d to %d, so another owner may have changed it", ErrStale, old.Epoch, lease.Epoch)
	}
	b.journal.lease, b.journal.renewed = lease, time.Now()
	return nil
}

// acquireWithinTerm keeps trying until a standby may be about to take over. A broker that is cut off from its store
// cannot be told that it has been replaced, and must not keep its clients from finding the new one.
func (b *Broker) acquireWithinTerm(failure error) (sdk.Lease, error) {
	ctx, term := b.ctx, b.journal.lease.Term
	if term > 0 {
		// Even a broker that has slept through its term gets one try, since there may be no standby.
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, max(term-time.Since(b.journal.renewed), renewEvery))
		defer cancel()
	}
	for pause := backoff(0); ; {
		lease, err := b.options.Store.Acquire(ctx)
		if err == nil || isFinal(err) {
			return lease, err
		}
		if ctx.Err() == nil {
			failure = err
		}
		if pause.wait(ctx) {
			continue
		}
		if b.ctx.Err() != nil {
			return lease, err
		}
		return lease, fmt.Errorf("%w, %v: %w", ErrLeaseExpired, term, failure)
	}
}

func isFinal(err error) bool { return errors.Is(err, sdk.ErrFenced) || errors.Is(err, sdk.ErrDamaged) }

// readStore repeats a read until the store answers, says that it is damaged, or the broker stops.
func (b *Broker) readStore(read func() error) error {
	var pause backoff
	for {
		err := read()
		if err == nil || errors.Is(err, sdk.ErrDamaged) {
			return err
		}
		signal(b.journal.suspect)
		if !pause.wait(b.ctx) {
			return context.Cause(b.ctx)
		}
	}
}

func (b *Broker) getStored(keys [][]byte) (values [][]byte, err error) {
	if len(keys) == 0 {
		return nil, nil
	}
	err = b.readStore(func() (err error) {
		values, err = b.options.Store.Get(b.ctx, keys)
		if err == nil && len(values) != len(keys) {
			return fmt.Errorf("the store gave %d values for %d keys", len(values), len(keys))
		}
		return err
	})
	return values, err
}

func (b *Broker) scanStored(r sdk.Range) (rows []sdk.Change, err error) {
	err = b.readStore(func() error {
		rows = rows[:0]
		_, err := b.options.Store.Scan(b.ctx, r, func(key, value []byte) error {
			rows = append(rows, sdk.Change{Key: key, Value: value})
			return nil
		})
		return err
	})
	return rows, err
}
