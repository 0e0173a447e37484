package storetest_test

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/graftmq/graftmq/sdk"
)

// writeBehind holds the last batch back until the store is next used.
type writeBehind struct {
	sdk.Store
	mu      sync.Mutex
	pending []sdk.Batch
}

func (s *writeBehind) flush(next ...sdk.Batch) (err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, b := range s.pending {
		err = s.Commit(context.Background(), b)
	}
	s.pending = next
	return err
}

func (s *writeBehind) Get(ctx context.Context, keys [][]byte) ([][]byte, error) {
	if err := s.flush(); err != nil {
		return nil, err
	}
	return s.Store.Get(ctx, keys)
}

func (s *writeBehind) Scan(ctx context.Context, r sdk.Range, visit func(key, value []byte) error) (uint64, error) {
	if err := s.flush(); err != nil {
		return 0, err
	}
	return s.Store.Scan(ctx, r, visit)
}

func (s *writeBehind) Close() error { return errors.Join(s.flush(), s.Store.Close()) }

// acknowledgesEarly returns from Commit before it has written anything.
type acknowledgesEarly struct{ writeBehind }

func (s *acknowledgesEarly) Commit(_ context.Context, b sdk.Batch) error {
	b.Changes = slices.Clone(b.Changes)
	for i, c := range b.Changes {
		b.Changes[i] = sdk.Change{Key: slices.Clone(c.Key), Value: slices.Clone(c.Value)}
	}
	return s.flush(b)
}

// keepsSlices goes on using the caller's keys and values after Commit.
type keepsSlices struct{ writeBehind }

func (s *keepsSlices) Commit(_ context.Context, b sdk.Batch) error {
	b.Changes = slices.Clone(b.Changes)
	return s.flush(b)
}

// appliesHalf makes two commits of each batch, with a slow disk's pause between them.
type appliesHalf struct{ sdk.Store }

func (s appliesHalf) Acquire(ctx context.Context) (sdk.Lease, error) {
	lease, err := s.Store.Acquire(ctx)
	if err == nil && lease.Sequence%2 == 1 {
		lease.Sequence++
		err = s.Store.Commit(ctx, sdk.Batch{Epoch: lease.Epoch, Sequence: lease.Sequence})
	}
	lease.Sequence /= 2
	return lease, err
}

func (s appliesHalf) Commit(ctx context.Context, b sdk.Batch) error {
	half := len(b.Changes) / 2
	if err := s.Store.Commit(ctx, sdk.Batch{Epoch: b.Epoch, Sequence: 2*b.Sequence - 1, Changes: b.Changes[:half]}); err != nil {
		return err
	}
	time.Sleep(100 * time.Millisecond)
	return s.Store.Commit(ctx, sdk.Batch{Epoch: b.Epoch, Sequence: 2 * b.Sequence, Changes: b.Changes[half:]})
}

func (s appliesHalf) Scan(ctx context.Context, r sdk.Range, visit func(key, value []byte) error) (uint64, error) {
	sequence, err := s.Store.Scan(ctx, r, visit)
	return sequence / 2, err
}

// reusesBuffer hands every key of a scan out in the same slice.
type reusesBuffer struct{ sdk.Store }

func (s reusesBuffer) Scan(ctx context.Context, r sdk.Range, visit func(key, value []byte) error) (uint64, error) {
	var buffer []byte
	return s.Store.Scan(ctx, r, func(key, value []byte) error {
		buffer = append(buffer[:0], key...)
		return visit(buffer, value)
	})
}

// ignoresEpoch takes a batch from any owner, past or present.
type ignoresEpoch struct {
	sdk.Store
	epoch uint64
}

func (s *ignoresEpoch) Acquire(ctx context.Context) (sdk.Lease, error) {
	lease, err := s.Store.Acquire(ctx)
	s.epoch = lease.Epoch
	return lease, err
}

func (s *ignoresEpoch) Commit(ctx context.Context, b sdk.Batch) error {
	b.Epoch = s.epoch
	return s.Store.Commit(ctx, b)
}

// noSnapshot reads each value of a scan only when it gets there.
type noSnapshot struct{ sdk.Store }

func (s noSnapshot) Scan(ctx context.Context, r sdk.Range, visit func(key, value []byte) error) (uint64, error) {
	return s.Store.Scan(ctx, r, func(key, _ []byte) error {
		values, err := s.Get(ctx, [][]byte{key})
		if err != nil {
			return err
		}
		return visit(key, values[0])
	})
}

// lendsNothing has no value for any key, though its Get does.
type lendsNothing struct{ sdk.Store }

func (lendsNothing) Lend(_ context.Context, keys [][]byte, use func([][]byte) error) error {
	return use(make([][]byte, len(keys)))
}
