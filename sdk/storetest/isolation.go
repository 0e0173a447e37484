package storetest

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/graftmq/graftmq/sdk"
)

const commitPatience = 30 * time.Second

func slowScan(t *trial) error {
	// Enough that no buffer between the plugin and the visitor holds the whole scan.
	const keys, valueBytes = 1500, 8 << 10
	if err := t.begin(fill(keys, strings.Repeat("1", valueBytes))...); err != nil {
		return err
	}
	want, wantSequence := inRange(t.want, sdk.Range{}), t.lease.Sequence

	committed := make(chan error, 1)
	change := func() {
		err := t.commit(fill(keys, strings.Repeat("2", valueBytes))...)
		if err == nil {
			err = t.commit(remove(numbered(keys-1)), put("new", "3"))
		}
		committed <- errors.Join(err, t.verifyGet(numbered(keys-1), "new"))
	}
	var got []entry
	heldUp := errors.New("a commit or a get waited for a scan's visitor")
	sequence, err := t.store.Scan(t.ctx, sdk.Range{}, func(key, value []byte) error {
		if got = append(got, entry{string(key), string(value)}); len(got) > 1 {
			return nil
		}
		go change()
		select {
		case err := <-committed:
			return err
		case <-time.After(commitPatience):
			return heldUp
		}
	})
	if errors.Is(err, heldUp) {
		<-committed
	}
	if err != nil {
		return err
	}
	if err := compare(got, want); err != nil {
		return fmt.Errorf("a scan saw commits made after it began: %w", err)
	}
	if sequence != wantSequence {
		return fmt.Errorf("a scan of commit %d returned sequence number %d", wantSequence, sequence)
	}
	return t.verify()
}

func concurrentReaders(t *trial) error {
	const keys, commits, readers = 100, 60, 2
	if err := t.begin(fill(keys, "1")...); err != nil {
		return err
	}
	var acknowledged atomic.Uint64
	var finished atomic.Bool
	results := make(chan error)
	for range readers {
		go func() {
			var err error
			for err == nil && !finished.Load() {
				err = readWholeCommit(t, keys, acknowledged.Load())
			}
			results <- err
		}()
	}
	var err error
	for err == nil && t.lease.Sequence < commits {
		err = t.commit(fill(keys, fmt.Sprint(t.lease.Sequence+1))...)
		acknowledged.Store(t.lease.Sequence)
	}
	finished.Store(true)
	for range readers {
		err = errors.Join(err, <-results)
	}
	return err
}

// readWholeCommit reads a store in which each commit sets every key to its own sequence number.
func readWholeCommit(t *trial, keys int, acknowledged uint64) error {
	got, sequence, err := t.scan(sdk.Range{})
	if err != nil {
		return fmt.Errorf("a scan during commits: %w", err)
	}
	if sequence < acknowledged {
		return fmt.Errorf("a scan begun after commit %d saw commit %d", acknowledged, sequence)
	}
	want := map[string]string{}
	applyTo(want, fill(keys, fmt.Sprint(sequence)))
	if err := compare(got, inRange(want, sdk.Range{})); err != nil {
		return fmt.Errorf("a scan that returned sequence number %d: %w", sequence, err)
	}
	values, err := t.store.Get(t.ctx, toBytes([]string{numbered(keys - 1)}))
	if err != nil || len(values) != 1 {
		return errors.Join(errors.New("a get during commits failed"), err)
	}
	if seen, _ := strconv.ParseUint(string(values[0]), 10, 64); seen < acknowledged {
		return fmt.Errorf("a get begun after commit %d gave %q", acknowledged, values[0])
	}
	return nil
}
