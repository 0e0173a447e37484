package core

import (
	"context"
	"errors"
	"fmt"

	"github.com/graftmq/graftmq/sdk"
)

// This file talks to the store, and settles what its failures mean. Nothing in it holds the broker's lock
// for longer than it takes to read or set a flag. An error from write or renew stops the broker.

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
	return nil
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
	lease, err := b.options.Store.Acquire(b.ctx)
	for pause := backoff(0); err != nil; lease, err = b.options.Store.Acquire(b.ctx) {
		if isFinal(err) || !pause.wait(b.ctx) {
			return err
		}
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
	b.journal.lease = lease
	return nil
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
