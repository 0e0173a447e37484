package storetest

import (
	"errors"
	"fmt"

	"github.com/graftmq/graftmq/sdk"
	"github.com/graftmq/graftmq/sdk/conformance"
)

var errVolatile = conformance.Skip("the store is volatile")

func needsAcquire(t *trial) error {
	_, getErr := t.store.Get(t.ctx, toBytes([]string{"a"}))
	_, _, scanErr := t.scan(sdk.Range{})
	commitErr := t.store.Commit(t.ctx, t.batch(put("a", "1")))
	for call, err := range map[string]error{"Get": getErr, "Scan": scanErr, "Commit": commitErr, "Renew": t.store.Renew(t.ctx, 0)} {
		if err == nil {
			return fmt.Errorf("%s succeeded before Acquire", call)
		}
		if errors.Is(err, sdk.ErrFenced) || errors.Is(err, sdk.ErrFull) || errors.Is(err, sdk.ErrDamaged) {
			return fmt.Errorf("%s before Acquire must not fail with ErrFenced, ErrFull or ErrDamaged: %w", call, err)
		}
	}
	if err := t.acquire(); err != nil {
		return err
	}
	return t.verify("a")
}

func epochsAscend(t *trial) error {
	for i := range 3 {
		if err := t.begin(put(numbered(i), "value")); err != nil {
			return err
		}
		if err := t.store.Renew(t.ctx, t.lease.Epoch); err != nil {
			return fmt.Errorf("renewing epoch %d: %w", t.lease.Epoch, err)
		}
	}
	return t.verify()
}

func otherEpochsFenced(t *trial) error {
	for range 2 {
		if err := t.begin(put("a", "1")); err != nil {
			return err
		}
	}
	for _, epoch := range []uint64{0, t.lease.Epoch - 1, t.lease.Epoch + 1} {
		b := t.batch(put("a", "2"), put("b", "2"))
		b.Epoch = epoch
		if err := t.store.Commit(t.ctx, b); !errors.Is(err, sdk.ErrFenced) {
			return notFenced(fmt.Sprintf("Commit with epoch %d in epoch %d", epoch, t.lease.Epoch), err)
		}
		if err := t.store.Renew(t.ctx, epoch); !errors.Is(err, sdk.ErrFenced) {
			return notFenced(fmt.Sprintf("Renew with epoch %d in epoch %d", epoch, t.lease.Epoch), err)
		}
	}
	return t.verify("b")
}

func notFenced(call string, err error) error {
	if err == nil {
		return fmt.Errorf("%s succeeded, want ErrFenced", call)
	}
	return fmt.Errorf("%s: want ErrFenced, got: %w", call, err)
}

func oneOwner(t *trial) error {
	if err := t.begin(put("a", "1")); err != nil {
		return err
	}
	if t.lease.Volatile {
		return errVolatile
	}
	first := t.store
	defer first.stop() //nolint:errcheck // Only after another failure.
	second, err := t.start()
	if err != nil {
		return fmt.Errorf("a standby must start while the store is held, so lock it in Acquire: %w", err)
	}
	defer second.stop() //nolint:errcheck // The check is not about this one's end.
	if err := first.Renew(t.ctx, t.lease.Epoch); err != nil {
		return fmt.Errorf("renewing beside a standby: %w", err)
	}
	if _, err := second.Acquire(t.ctx); !errors.Is(err, sdk.ErrFenced) {
		return notFenced("a second broker's Acquire", err)
	}
	if second.Commit(t.ctx, t.batch(put("b", "1"))) == nil {
		return errors.New("a second broker committed without owning the store")
	}
	if err := t.commit(put("a", "2")); err != nil {
		return fmt.Errorf("the owner, after a second broker was refused: %w", err)
	}
	if err := first.stop(); err != nil {
		return err
	}
	t.store = second
	if err := t.begin(put("c", "1")); err != nil {
		return fmt.Errorf("the second broker, after the first closed: %w", err)
	}
	return t.verify("b")
}

func sequencesAscend(t *trial) error {
	if err := t.begin(put("a", "1")); err != nil {
		return err
	}
	if err := t.commit(); err != nil {
		return fmt.Errorf("a batch with no changes: %w", err)
	}
	for _, sequence := range []uint64{0, t.lease.Sequence, t.lease.Sequence + 2} {
		b := t.batch(put("a", "2"), put("b", "2"))
		b.Sequence = sequence
		if t.store.Commit(t.ctx, b) == nil {
			return fmt.Errorf("commit %d was accepted after commit %d", sequence, t.lease.Sequence)
		}
		if err := t.acquire(); err != nil {
			return err
		}
	}
	b := t.batch(put("c", "1"))
	b.UseReserve = true
	if err := t.commitBatch(b); err != nil {
		return err
	}
	return t.verify("b")
}
