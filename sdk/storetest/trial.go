package storetest

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/graftmq/graftmq/sdk"
)

// An instance is one start of the plugin.
type instance struct {
	sdk.Store
	kill    func() // Nil in this process.
	stopped bool
}

func (i *instance) stop() error {
	if i.stopped {
		return nil
	}
	i.stopped = true
	if err := i.Close(); err != nil {
		return fmt.Errorf("closing the store: %w", err)
	}
	return nil
}

// A trial is one check's store, beside a map of what that should hold.
type trial struct {
	ctx     context.Context
	starter starter
	env     sdk.Environment

	store *instance
	lease sdk.Lease // Its Sequence follows the commits.
	want  map[string]string
}

func (t *trial) start() (*instance, error) {
	store, err := t.starter(t.ctx, t.env)
	if err != nil {
		return nil, fmt.Errorf("starting the plugin: %w", err)
	}
	return store, nil
}

// begin acquires the new store and makes its first commit.
func (t *trial) begin(changes ...sdk.Change) error {
	if err := t.acquire(); err != nil {
		return err
	}
	return t.commit(changes...)
}

// acquire checks that the store has exactly the commits made so far.
func (t *trial) acquire() error {
	sequence, err := t.nextEpoch()
	if err == nil && sequence != t.lease.Sequence {
		return fmt.Errorf("acquiring gave sequence number %d, want %d", sequence, t.lease.Sequence)
	}
	return err
}

// nextEpoch acquires the store, and returns its last sequence number.
func (t *trial) nextEpoch() (uint64, error) {
	lease, err := t.store.Acquire(t.ctx)
	// A store on a server may notice only after a while that its owner has gone.
	for errors.Is(err, sdk.ErrFenced) && t.lease.Epoch > 0 && t.ctx.Err() == nil {
		time.Sleep(50 * time.Millisecond)
		lease, err = t.store.Acquire(t.ctx)
	}
	if err != nil {
		return 0, fmt.Errorf("acquiring the store: %w", err)
	}
	if lease.Epoch != t.lease.Epoch+1 {
		return 0, fmt.Errorf("acquiring gave epoch %d, want %d", lease.Epoch, t.lease.Epoch+1)
	}
	t.lease.Epoch, t.lease.Volatile = lease.Epoch, lease.Volatile
	return lease.Sequence, nil
}

// restart starts another instance in place of this one, without acquiring it.
func (t *trial) restart() error {
	if err := t.store.stop(); err != nil {
		return err
	}
	store, err := t.start()
	if err == nil {
		t.store = store
	}
	return err
}

func (t *trial) batch(changes ...sdk.Change) sdk.Batch {
	return sdk.Batch{Epoch: t.lease.Epoch, Sequence: t.lease.Sequence + 1, Changes: changes}
}

func (t *trial) commit(changes ...sdk.Change) error { return t.commitBatch(t.batch(changes...)) }

func (t *trial) commitBatch(b sdk.Batch) error {
	if err := t.store.Commit(t.ctx, b); err != nil {
		return fmt.Errorf("commit %d: %w", b.Sequence, err)
	}
	t.expect(b)
	return nil
}

func (t *trial) expect(b sdk.Batch) {
	t.lease.Sequence = b.Sequence
	applyTo(t.want, b.Changes)
}

func applyTo(entries map[string]string, changes []sdk.Change) {
	for _, c := range changes {
		if len(c.Value) == 0 {
			delete(entries, string(c.Key))
		} else {
			entries[string(c.Key)] = string(c.Value)
		}
	}
}

type entry struct{ key, value string }

func (t *trial) scan(r sdk.Range) (found []entry, sequence uint64, err error) {
	sequence, err = t.store.Scan(t.ctx, r, func(key, value []byte) error {
		found = append(found, entry{string(key), string(value)})
		return nil
	})
	return found, sequence, err
}

func inRange(entries map[string]string, r sdk.Range) (selected []entry) {
	for _, key := range slices.Sorted(maps.Keys(entries)) {
		if key >= string(r.Start) && (len(r.End) == 0 || key < string(r.End)) && (r.Limit == 0 || len(selected) < r.Limit) {
			selected = append(selected, entry{key, entries[key]})
		}
	}
	return selected
}

func compare(got, want []entry) error {
	for i := range min(len(got), len(want)) {
		if got[i] != want[i] {
			return fmt.Errorf("entry %d is %.40q = %.40q (%d bytes), want %.40q = %.40q (%d bytes)",
				i, got[i].key, got[i].value, len(got[i].value), want[i].key, want[i].value, len(want[i].value))
		}
	}
	if len(got) != len(want) {
		return fmt.Errorf("it visited %d keys, want %d", len(got), len(want))
	}
	return nil
}

func (t *trial) verifyScan(r sdk.Range) error {
	got, sequence, err := t.scan(r)
	if err == nil {
		err = compare(got, inRange(t.want, r))
	}
	if err == nil && sequence != t.lease.Sequence {
		err = fmt.Errorf("it returned sequence number %d", sequence)
	}
	if err != nil {
		return fmt.Errorf("scan from %q to %q with limit %d after commit %d: %w", r.Start, r.End, r.Limit, t.lease.Sequence, err)
	}
	return nil
}

func (t *trial) verifyGet(keys ...string) error {
	values, err := t.store.Get(t.ctx, toBytes(keys))
	if err != nil {
		return fmt.Errorf("getting %d keys: %w", len(keys), err)
	}
	lender, lends := t.store.Store.(sdk.LendingStore)
	if err := t.compareValues(keys, values); err != nil || !lends {
		return err
	}
	var lent [][]byte
	err = lender.Lend(t.ctx, toBytes(keys), func(values [][]byte) error {
		for _, value := range values {
			lent = append(lent, bytes.Clone(value))
		}
		return nil
	})
	if err := cmp.Or(err, t.compareValues(keys, lent)); err != nil {
		return fmt.Errorf("in Lend: %w", err)
	}
	return nil
}

func (t *trial) compareValues(keys []string, values [][]byte) error {
	if len(values) != len(keys) {
		return fmt.Errorf("getting %d keys gave %d values", len(keys), len(values))
	}
	for i, key := range keys {
		switch want, exists := t.want[key]; {
		case !exists && values[i] != nil:
			return fmt.Errorf("getting %.40q gave %.40q, want nil", key, values[i])
		case string(values[i]) != want:
			return fmt.Errorf("getting %.40q gave %.40q (%d bytes), want %.40q (%d bytes)", key, values[i], len(values[i]), want, len(want))
		}
	}
	return nil
}

// verify reads everything both ways, and some keys that may be absent.
func (t *trial) verify(otherKeys ...string) error {
	if err := t.verifyScan(sdk.Range{}); err != nil {
		return err
	}
	return t.verifyGet(append(otherKeys, slices.Sorted(maps.Keys(t.want))...)...)
}

func toBytes(keys []string) [][]byte {
	converted := make([][]byte, len(keys))
	for i, key := range keys {
		converted[i] = []byte(key)
	}
	return converted
}

func put(key, value string) sdk.Change { return sdk.Change{Key: []byte(key), Value: []byte(value)} }

func remove(key string) sdk.Change { return sdk.Change{Key: []byte(key)} }

func numbered(n int) string { return fmt.Sprintf("key-%08d", n) }

// fill puts the same value under each of the first count numbered keys.
func fill(count int, value string) []sdk.Change {
	changes := make([]sdk.Change, count)
	for i := range changes {
		changes[i] = put(numbered(i), value)
	}
	return changes
}
