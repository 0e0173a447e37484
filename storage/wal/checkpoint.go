package wal

import (
	"context"
	"errors"
	"time"

	"github.com/graftmq/graftmq/sdk"
	"github.com/graftmq/graftmq/storage/internal/contract"
)

// await waits until the running checkpoint, if any, has ended or made enough true. It calls enough with
// e.mu held.
func (e *engine) await(ctx context.Context, enough func() bool) error {
	for {
		e.mu.Lock()
		done, failure := !e.checkpointing || enough(), e.failure
		e.mu.Unlock()
		if done || failure != nil {
			return failure
		}
		select {
		case <-e.progress:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

func (e *engine) awaitIdle(ctx context.Context) error {
	return e.await(ctx, func() bool { return false })
}

// postponeFor lets a huge message be delivered before a checkpoint copies it once more. If it is consumed by then, none does.
const postponeFor = 3 * time.Second

// checkpointIfDue leaves it to a later commit if a reader is sorting, until that would take too much memory.
func (e *engine) checkpointIfDue() {
	e.mu.Lock()
	idle, weight := !e.checkpointing && e.failure == nil, e.view.top.weight
	e.mu.Unlock()
	if e.postponed > 0 && time.Now().Before(e.postponedUntil) {
		weight -= e.postponed
	}
	if !idle || weight < e.checkpointAt && !e.isPurgeDue() {
		return
	}
	if weight >= e.throttleAt {
		e.sorting.Lock()
	} else if !e.sorting.TryLock() {
		return
	}
	defer e.sorting.Unlock()
	e.startCheckpoint()
}

// checkpointAll moves every commit to the table, as far as there is room.
func (e *engine) checkpointAll(ctx context.Context) error {
	if err := e.awaitIdle(ctx); err != nil {
		return err
	}
	if v := e.current(); v.top.weight+v.frozen.weight > 0 || e.isPurgeDue() {
		e.sorting.Lock()
		e.startCheckpoint()
		e.sorting.Unlock()
	}
	return e.awaitIdle(ctx)
}

// startCheckpoint freezes the overlay at a segment's end, so that whole segments can be removed afterwards.
// It is called with e.sorting held.
func (e *engine) startCheckpoint() {
	owed := e.purging.Load()
	if owed != nil {
		owed.nextStep = time.Now().Add(purgeStep)
	}
	if err := e.reserve.spend(0, e.journal.startSegment); err != nil {
		e.endCheckpoint(err)
		return
	}
	v := e.current()
	e.postponed = 0
	// What a stalled checkpoint left joins in, so that later deletes can cancel what had no room.
	frozen := v.top.over(v.frozen)
	e.mu.Lock()
	e.view = view{top: newOverlay(), frozen: frozen, sequence: v.sequence, freezes: v.freezes + 1}
	e.checkpointing, e.unwritten = true, frozen.weight
	e.mu.Unlock()
	e.checkpointer.Go(func() {
		if frozen.changes.Len() > 0 {
			frozen = e.readable().frozen // The tree is shared with readers, so it is sorted once and in turn.
		}
		err := e.checkpoint(frozen, v.sequence)
		if err == nil && owed != nil {
			err = e.continuePurge(owed)
		}
		e.endCheckpoint(err)
	})
}

// checkpoint writes frozen to the table in several transactions, of which the last records the sequence
// number. A part of them does no harm: readers see frozen over the table, and so does recovery.
func (e *engine) checkpoint(frozen overlay, sequence uint64) error {
	changes := frozen.deletesThenPuts()
	total, size := int64(len(changes)), e.transactionSize
	for done := false; !done; {
		var written int
		// A little stays for acknowledgements, which can cancel the puts that do not fit.
		err := e.reserve.spend(e.reserve.target/8+e.headroom.Load(), func() (err error) {
			written, err = e.table.write(changes, size, sequence)
			return err
		})
		if errors.Is(err, sdk.ErrFull) && size > pageSize {
			// A smaller transaction may fit, and free pages for the next.
			size /= 4
			continue
		}
		if err != nil {
			return err
		}
		changes = changes[written:]
		done = len(changes) == 0

		e.mu.Lock()
		e.unwritten = frozen.weight / max(total, 1) * int64(len(changes))
		if done {
			e.view.frozen = newOverlay()
		}
		closing := e.closing
		e.mu.Unlock()
		e.progress.Raise()
		if closing && !done {
			return contract.ErrClosed
		}
	}
	return removeSegments(e.config, sequence)
}

func (e *engine) endCheckpoint(err error) {
	var stalled error
	switch {
	case errors.Is(err, sdk.ErrFull):
		stalled = err
	case err != nil && !errors.Is(err, contract.ErrClosed):
		e.log.Error("a checkpoint failed", "error", e.fail(err))
	}
	e.mu.Lock()
	e.checkpointing, e.stalled = false, stalled
	e.mu.Unlock()
	e.progress.Raise()
}
