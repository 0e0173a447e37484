package wal

import (
	"context"
	"errors"
	"fmt"
	"math"
	"sync"
	"sync/atomic"
	"time"

	"github.com/graftmq/graftmq/internal/wake"
	"github.com/graftmq/graftmq/sdk"
)

// An engine is one opening of the store's files. After a write or a sync fails, what the files hold is
// unknown, so it commits nothing more, and the store recovers by opening another.
type engine struct {
	config
	state   state
	journal *journal
	table   *table
	reserve *reserve
	// headroom is the part of the reserve that is promised to the log, for what the broker has already accepted.
	headroom atomic.Int64

	// postponed is the weight of a commit that starts no checkpoint before postponedUntil. These belong to whoever commits.
	postponed      int64
	postponedUntil time.Time

	// purging is nil unless a purge is owed.
	purging atomic.Pointer[purge]

	checkpointer sync.WaitGroup
	progress     wake.Signal // Wakes the one commit that may be waiting for a checkpoint.

	// sorting lets one reader sort the view for all. Commits go on meanwhile. It is taken before mu.
	sorting sync.Mutex

	mu            sync.Mutex
	view          view
	checkpointing bool
	unwritten     int64 // The weight of view.frozen that is not yet in the table.
	stalled       error // Why the last checkpoint found no room.
	failure       error
	closing       bool
}

// openEngine recovers the store. It changes nothing until it has found all the files sound.
func openEngine(c config) (*engine, error) {
	st, err := loadOrCreateState(c)
	if err != nil {
		return nil, err
	}
	if err := finishCompaction(c); err != nil {
		return nil, err
	}
	h, err := probeTable(c, st.seed())
	if err != nil {
		return nil, err
	}
	e := &engine{config: c, state: st, progress: wake.New()}
	e.view = view{top: newOverlay(), frozen: newOverlay()}
	end, err := replay(c.path(logName), st, h.Checkpoint, e.view.top.addLogged)
	if err != nil {
		return nil, err
	}
	e.view.sequence = end.sequence
	if owesPurge(c.dir) {
		e.purging.Store(new(purge))
	}

	if e.reserve, err = openReserve(c); err != nil {
		return nil, err
	}
	if err := e.reserve.spend(0, func() error { return end.repair(c, st.Epoch) }); err != nil {
		return nil, err
	}
	if e.table, err = openTable(c, h); err != nil {
		return nil, err
	}
	if err = removeSegments(c, h.Checkpoint); err == nil {
		e.journal, err = openJournal(c, end.sequence)
	}
	if err != nil {
		return nil, errors.Join(err, e.table.close())
	}
	return e, nil
}

func (e *engine) lease() sdk.Lease {
	return sdk.Lease{Epoch: e.state.Epoch, Sequence: e.journal.sequence}
}

func (e *engine) nextEpoch() (sdk.Lease, error) {
	e.state.Epoch++
	e.state.Sequence, e.state.Clean = e.journal.sequence, false
	if err := e.state.save(e.config); err != nil {
		return sdk.Lease{}, e.fail(err)
	}
	return e.lease(), nil
}

func (e *engine) commit(ctx context.Context, b sdk.Batch) error {
	if b.Purges() {
		return e.commitAndPurge(ctx, b)
	}
	return e.commitChanges(ctx, b)
}

func (e *engine) commitChanges(ctx context.Context, b sdk.Batch) error {
	keepFrom := math.MaxInt
	if b.Keepable {
		keepFrom = max(int(e.checkpointAt), directFrom)
	}
	r, err := newRecord(e.state.seed(), b, keepFrom)
	if err != nil {
		return err
	}
	if err := e.await(ctx, func() bool { return e.unwritten+e.view.top.weight <= e.throttleAt }); err != nil {
		return err
	}
	err = e.appendIfRoom(r, b, false)
	if errors.Is(err, sdk.ErrFull) {
		// A checkpoint may make room by emptying the log.
		if err = e.checkpointAll(ctx); err == nil {
			err = e.appendIfRoom(r, b, true)
		}
	}
	if err == nil {
		e.checkpointIfDue()
	}
	return err
}

// append makes r durable, then visible.
func (e *engine) append(r pieces, changes []sdk.Change) error {
	if err := e.journal.append(r); err != nil {
		return e.failUnlessFull(err)
	}
	if len(r) > 1 {
		e.keep(changes, weigh(r.size(), len(changes)))
		return nil
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	e.view.top.add(r[0], len(changes))
	e.view.sequence = e.journal.sequence
	return nil
}

// keep makes visible a commit with a huge value, which is not copied.
func (e *engine) keep(changes []sdk.Change, weight int64) {
	e.sorting.Lock()
	defer e.sorting.Unlock()
	v := e.current()
	if v.top.weight < e.checkpointAt {
		e.postponed, e.postponedUntil = weight, time.Now().Add(postponeFor)
	}
	top := v.top.with(changes, weight)
	e.mu.Lock()
	defer e.mu.Unlock()
	e.view.top, e.view.sequence = top, e.journal.sequence
}

func (e *engine) current() view {
	e.mu.Lock()
	defer e.mu.Unlock()
	return e.view
}

// readable returns the current view with nothing unsorted.
func (e *engine) readable() view {
	e.sorting.Lock()
	defer e.sorting.Unlock()
	v := e.current()
	taken := len(v.top.unsorted)
	v.top, v.frozen = v.top.sorted(), v.frozen.sorted()

	e.mu.Lock()
	defer e.mu.Unlock()
	e.view.top.changes, e.view.top.unsorted = v.top.changes, e.view.top.unsorted[taken:]
	if len(e.view.frozen.unsorted) > 0 {
		e.view.frozen = v.frozen
	}
	return v
}

func (e *engine) failed() error {
	e.mu.Lock()
	defer e.mu.Unlock()
	return e.failure
}

func (e *engine) fail(err error) error {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.failure == nil {
		e.failure = fmt.Errorf("the store must be acquired again: %w", err)
	}
	return e.failure
}

func (e *engine) failUnlessFull(err error) error {
	if errors.Is(err, sdk.ErrFull) {
		return err
	}
	return e.fail(err)
}

// close marks the shutdown as clean only if nothing has failed. A checkpoint stops where it is.
func (e *engine) close() error {
	e.mu.Lock()
	e.closing = true
	e.mu.Unlock()
	e.checkpointer.Wait()
	sound := e.failed() == nil
	var err error
	if sound {
		err = e.journal.trim()
	}
	if err = errors.Join(err, e.journal.close(), e.table.close()); err != nil || !sound {
		return err
	}
	e.state.Sequence, e.state.Clean = e.journal.sequence, true
	return e.state.save(e.config)
}
