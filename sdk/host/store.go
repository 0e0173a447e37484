package host

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"sync"
	"sync/atomic"
	"time"

	"github.com/graftmq/graftmq/sdk"
	"github.com/graftmq/graftmq/sdk/internal/pb"
)

type remoteStore struct {
	process *Process
	client  pb.StoreClient

	// gaveUp is set from a write that had no answer until the next Acquire that has one.
	gaveUp atomic.Bool

	committing   sync.Mutex
	commitSocket string
	conn         *commitConn

	getters [2]getter
}

// Acquire has no time limit, since recovery takes as long as there is data to recover, unless it may be waiting
// behind a write that is stuck.
func (s *remoteStore) Acquire(ctx context.Context) (sdk.Lease, error) {
	if s.gaveUp.Load() {
		s.process.pending.begin(0)
		defer s.process.pending.end(0)
	}
	response, err := s.client.Acquire(ctx, &pb.AcquireRequest{})
	if err != nil {
		return sdk.Lease{}, s.process.callError(ctx, err)
	}
	s.gaveUp.Store(false)
	switch {
	case response.Error != nil:
		return sdk.Lease{}, storeError{response.Error}
	case response.Epoch == 0:
		return sdk.Lease{}, s.process.nonsense("it granted a lease with epoch 0")
	}
	s.committing.Lock()
	defer s.committing.Unlock()
	s.commitSocket = response.CommitSocket
	term := time.Duration(response.TermMilliseconds) * time.Millisecond
	return sdk.Lease{Epoch: response.Epoch, Sequence: response.Sequence, Volatile: response.Volatile, Term: term}, nil
}

func (s *remoteStore) Redundancy(ctx context.Context) (sdk.Redundancy, error) {
	response, err := s.client.Redundancy(ctx, &pb.RedundancyRequest{})
	if err := s.optionalCallError(ctx, err, response.GetError()); err != nil {
		return sdk.Redundancy{}, err
	}
	return sdk.Redundancy{
		Standbys: response.Standbys, Replicas: int(response.Replicas), Synchronous: response.Synchronous, Members: membersOf(response),
	}, nil
}

func (s *remoteStore) Renew(ctx context.Context, epoch uint64) error {
	s.process.pending.begin(0)
	defer s.process.pending.end(0)
	response, err := s.client.Renew(ctx, &pb.RenewRequest{Epoch: epoch})
	switch {
	case err != nil:
		return s.unanswered(ctx, err)
	case response.Error != nil:
		return storeError{response.Error}
	}
	return nil
}

func (s *remoteStore) unanswered(ctx context.Context, err error) error {
	s.gaveUp.Store(true)
	return s.process.callError(ctx, err)
}

func (s *remoteStore) Scan(ctx context.Context, r sdk.Range, visit func(key, value []byte) error) (uint64, error) {
	streamCtx, cancel := context.WithCancel(ctx)
	defer cancel()
	stream, err := s.client.Scan(streamCtx, &pb.ScanRequest{Start: r.Start, End: r.End, Limit: uint64(r.Limit)})
	if err != nil {
		return 0, s.process.callError(ctx, err)
	}
	var last *pb.ScanResponse
	var previous []byte
	for visited := 0; ; {
		done := s.process.beginRead()
		response, err := stream.Recv()
		done()
		if errors.Is(err, io.EOF) && last != nil {
			return last.Sequence, nil
		} else if err != nil {
			return 0, s.process.callError(ctx, err)
		}
		for _, entry := range response.Entries {
			visited++
			switch key := entry.Key; {
			case bytes.Compare(key, previous) <= 0:
				return 0, s.process.nonsense("it scanned key %q after %q", key, previous)
			case bytes.Compare(key, r.Start) < 0 || len(r.End) > 0 && bytes.Compare(key, r.End) >= 0:
				return 0, s.process.nonsense("it scanned key %q, which is not from %q up to %q", key, r.Start, r.End)
			case r.Limit > 0 && visited > r.Limit:
				return 0, s.process.nonsense("it scanned more than the limit of %d keys", r.Limit)
			}
			previous = append(previous[:0], entry.Key...)
			if err := visit(entry.Key, entry.Value); err != nil {
				return 0, err
			}
		}
		if response.Error != nil {
			return 0, storeError{response.Error}
		}
		last = response
	}
}

// beginRead comes before the wait for the next part of an answer. It has a timer of its own, because the watchdog would
// take the answers to commits and renewals for progress.
func (p *Process) beginRead() (done func()) {
	p.pending.reads.Add(1)
	stuck := time.AfterFunc(p.limits.store, func() {
		p.child.fail(fmt.Errorf("the plugin was killed: it was stuck in a read for %v", p.limits.store))
	})
	return func() {
		stuck.Stop()
		p.pending.reads.Add(-1)
	}
}

func (s *remoteStore) Close() error { return s.process.Stop() }

// A storeError has the plugin's own text, and wraps the certain error that it stands for, if any.
type storeError struct{ failure *pb.StoreError }

func (e storeError) Error() string {
	if e.failure.Detail == "" {
		return "the storage plugin failed with " + e.failure.Kind.String()
	}
	return e.failure.Detail
}

func (e storeError) Unwrap() error {
	switch e.failure.Kind {
	case pb.StoreError_KIND_FENCED:
		return sdk.ErrFenced
	case pb.StoreError_KIND_FULL:
		return sdk.ErrFull
	case pb.StoreError_KIND_DAMAGED:
		return sdk.ErrDamaged
	case pb.StoreError_KIND_NO_QUORUM:
		return sdk.ErrNoQuorum
	default:
		return nil
	}
}
