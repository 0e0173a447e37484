package storetest

import (
	"fmt"
	"strings"
	"time"

	"github.com/graftmq/graftmq/sdk"
)

// traffic is the next commit of a busy queue: new messages, the removal of older ones, and counters at both
// ends, so that any part of it differs from the whole and from nothing.
func (t *trial) traffic() sdk.Batch {
	const messages, backlog = 200, 3
	n := int(t.lease.Sequence) + 1
	changes := []sdk.Change{put("first", fmt.Sprint(n))}
	for i := n * messages; i < (n+1)*messages; i++ {
		changes = append(changes, put(numbered(i), strings.Repeat(numbered(i), 80)), remove(numbered(i-backlog*messages)))
	}
	return t.batch(append(changes, put("last", fmt.Sprint(n)))...)
}

func (t *trial) beginDurable() error {
	if err := t.acquire(); err != nil {
		return err
	}
	if t.lease.Volatile {
		return errVolatile
	}
	return nil
}

// acrossRestarts ends the instance after none, one or several commits, and checks that the next has them.
func (t *trial) acrossRestarts(how string, end func()) error {
	if err := t.beginDurable(); err != nil {
		return err
	}
	for _, commits := range []int{0, 1, 5, 0, 2} {
		for range commits {
			if err := t.commitBatch(t.traffic()); err != nil {
				return err
			}
		}
		end()
		err := t.restart()
		if err == nil {
			err = t.acquire()
		}
		if err == nil {
			err = t.verify()
		}
		if err != nil {
			return fmt.Errorf("after %s that followed commit %d: %w", how, t.lease.Sequence, err)
		}
	}
	return nil
}

func survivesRestart(t *trial) error { return t.acrossRestarts("a clean restart", func() {}) }

func survivesKill(t *trial) error { return t.acrossRestarts("a kill", t.kill) }

func (t *trial) kill() {
	t.store.kill()
	t.store.stopped = true
}

func atomicUnderKill(t *trial) error {
	if err := t.beginDurable(); err != nil {
		return err
	}
	// The kills are spread over the time that a commit takes.
	const kills = 12
	for i := range kills {
		if err := t.killDuringCommit((float64(i) + 0.5) / kills); err != nil {
			return err
		}
	}
	return nil
}

func (t *trial) killDuringCommit(fraction float64) error {
	b, start := t.traffic(), time.Now()
	if err := t.commitBatch(b); err != nil {
		return err
	}
	delay := time.Duration(fraction * float64(time.Since(start)))

	b = t.traffic()
	outcome := make(chan error)
	go func() { outcome <- t.store.Commit(t.ctx, b) }()
	time.Sleep(delay)
	t.kill()
	if <-outcome == nil {
		t.expect(b)
	}

	if err := t.restart(); err != nil {
		return err
	}
	sequence, err := t.nextEpoch()
	if err == nil && sequence != t.lease.Sequence && sequence != b.Sequence {
		err = fmt.Errorf("the store is at commit %d, though commit %d was acknowledged", sequence, t.lease.Sequence)
	}
	if err == nil {
		if sequence == b.Sequence {
			t.expect(b)
		}
		err = t.verify()
	}
	if err != nil {
		return fmt.Errorf("after a kill during commit %d: %w", b.Sequence, err)
	}
	return nil
}
