package wal

import (
	"context"
	"errors"
	"fmt"
	"sync"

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

	checkpointer sync.WaitGroup
	progress     chan struct{} // Wakes the one commit that may be waiting for a checkpoint.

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
	checkpoint, err := probeTable(c.path(tableName), st.seed())
	if err != nil {
		return nil, err
	}
	e := &engine{config: c, state: st, progress: make(chan struct{}, 1)}
	e.view = view{top: newOverlay(), frozen: newOverlay()}
	end, err := replay(c.path(logName), st, checkpoint, e.view.top.apply)
	if err != nil {
		return nil, err
	}
	e.view.sequence = end.sequence

	if e.reserve, err = openReserve(c); err != nil {
		return nil, err
	}
	if err := e.reserve.spend(0, func() error { return end.repair(c, st.Epoch) }); err != nil {
		return nil, err
	}
	if e.table, err = openTable(c, st.seed()); err != nil {
		return nil, err
	}
	if err = removeSegments(c, checkpoint); err == nil {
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
	r, err := newRecord(e.state.seed(), b)
	if err != nil {
		return err
	}
	if err := e.await(ctx, func() bool { return e.unwritten+e.view.top.weight <= e.throttleAt }); err != nil {
		return err
	}
	need := e.reserveNeeded(weigh(r, len(b.Changes)))
	if b.UseReserve {
		// Half stays for the checkpoint that gives the log's space back.
		err = e.reserve.spend(need/2, func() error { return e.append(r) })
	} else {
		err = e.appendLeaving(need, r)
	}
	if errors.Is(err, sdk.ErrFull) {
		err = e.commitAfterCheckpoint(ctx, r, b)
	}
	if err == nil {
		e.checkpointIfDue()
	}
	return err
}

// commitAfterCheckpoint is the second try on a full disk: a checkpoint may make room by emptying the log.
func (e *engine) commitAfterCheckpoint(ctx context.Context, r record, b sdk.Batch) error {
	if err := e.checkpointAll(ctx); err != nil {
		return err
	}
	if b.UseReserve {
		return e.reserve.spend(0, func() error { return e.append(r) })
	}
	return e.appendLeaving(e.reserveNeeded(weigh(r, len(b.Changes))), r)
}

// appendLeaving commits r only if that leaves a reserve of the given size.
func (e *engine) appendLeaving(size int64, r record) error {
	e.mu.Lock()
	stalled := e.stalled
	e.mu.Unlock()
	if stalled != nil {
		return stalled
	}
	if err := e.reserve.grow(size); err != nil {
		return err
	}
	return e.reserve.spend(size, func() error { return e.append(r) })
}

// reserveNeeded is the space to hold back so that a commit of this weight, and all before it, can be
// checkpointed with the configured reserve to spare. The table reuses its free pages but never gives them
// back, so they must count, or a drained store would stay full. The log cannot use them, hence the floor.
func (e *engine) reserveNeeded(weight int64) int64 {
	e.mu.Lock()
	weight += e.unwritten + e.view.top.weight
	e.mu.Unlock()
	return max(e.reserve.target/4, e.reserve.target+2*weight-e.table.freeBytes())
}

// append makes r durable, then visible.
func (e *engine) append(r record) error {
	top := e.current().top.fork()
	var applying sync.WaitGroup
	if len(r) < 2<<10 {
		top.apply(r)
	} else {
		// Worth a goroutine: the work is done while the disk syncs.
		applying.Go(func() { top.apply(r) })
	}
	err := e.journal.append(r)
	applying.Wait()
	if err != nil {
		return e.failUnlessFull(err)
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	e.view.top, e.view.sequence = top, e.journal.sequence
	return nil
}

func (e *engine) current() view {
	e.mu.Lock()
	defer e.mu.Unlock()
	return e.view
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
