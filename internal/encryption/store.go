// Package encryption encrypts a broker's records on their way to any store, so no storage plugin sees a key or plain text.
//
// Every value is encrypted, and bound to its key (cipher.go). The part of a key that comes from users is replaced by a
// keyed hash (record.go), and an index keeps such keys in order where the broker needs that (index.go). A store that is
// unencrypted, or has the previous key, is converted as it is acquired (convert.go). Tools read a store with [Keys.Decrypted].
package encryption

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync/atomic"

	"github.com/graftmq/graftmq/internal/format"
	"github.com/graftmq/graftmq/sdk"
)

// Options configure a [Store].
type Options struct {
	// Keys must have a current one.
	Keys Keys
	// Broker, unless empty, keeps another broker's store from being converted.
	Broker string
	Log    *slog.Logger
}

// A Store is an [sdk.Store] whose records are encrypted in another. It asks two things of its caller, which the broker's
// scans keep to: a range lies within one kind of key, and is one that the kind's [format.KeyLayout] allows.
type Store struct {
	inner   sdk.Store
	options Options
	// session is nil unless the last Acquire has succeeded.
	session atomic.Pointer[session]
}

var _ sdk.ReplicatedStore = (*Store)(nil)

// New returns a store that keeps its records in inner.
func New(inner sdk.Store, options Options) *Store { return &Store{inner: inner, options: options} }

// Fill is like [New] for a store that the caller has acquired and emptied. The result needs no Acquire.
func Fill(inner sdk.Store, lease sdk.Lease, key *Key) *Store {
	s := New(inner, Options{Keys: Keys{Current: key}})
	s.session.Store(s.firstSession(lease))
	return s
}

// Acquire fails with [ErrKey], and commits nothing, if the keys do not fit. It first converts a store that is not
// wholly encrypted with the current key, for which it reads and writes every record.
func (s *Store) Acquire(ctx context.Context) (sdk.Lease, error) {
	s.endSession()
	lease, err := s.inner.Acquire(ctx)
	if err != nil {
		return lease, err
	}
	opened, err := s.open(ctx, lease)
	if err != nil {
		return sdk.Lease{}, err
	}
	s.session.Store(opened)
	lease.Sequence = opened.sequence.Load()
	return lease, nil
}

func (s *Store) open(ctx context.Context, lease sdk.Lease) (*session, error) {
	if lease.Sequence == 0 {
		return s.firstSession(lease), nil
	}
	values, err := s.inner.Get(ctx, [][]byte{[]byte(format.BarKey), []byte(HeaderKey)})
	switch {
	case err != nil:
		return nil, err
	case values[0] != nil:
		return nil, refusal{errors.New(string(values[0]))}
	case values[1] == nil:
		return s.startConversion(ctx, lease, header{})
	}
	h, err := decodeHeader(values[1])
	if err != nil {
		return nil, refusal{err}
	}
	newest, _, err := s.options.Keys.generations(h)
	switch isCurrent := h.Key == s.options.Keys.Current.id; {
	case err != nil:
		return nil, err
	case h.Converting && !isCurrent:
		return nil, h.unfinished()
	case h.Converting:
		return s.newConversion(lease, h).finish(ctx)
	case !isCurrent:
		return s.startConversion(ctx, lease, h)
	}
	return newSession(s.inner, lease, newest), nil
}

// firstSession leaves the header to the broker's first commit, since a store that has had one is not new.
func (s *Store) firstSession(lease sdk.Lease) *session {
	key := s.options.Keys.Current
	first := newSession(s.inner, lease, newGeneration(1, key))
	first.unwritten = header{Format: version, Generation: 1, Key: key.id}.changes()
	return first
}

// A refusal is a failure of Acquire, other than [ErrKey], that no later call would get past.
type refusal struct{ error }

func (r refusal) Unwrap() error { return r.error }

// IsRefusal reports that acquiring the store again is of no use, and would only keep it from another instance.
func IsRefusal(err error) bool { return errors.Is(err, ErrKey) || errors.As(err, new(refusal)) }

var errNotAcquired = errors.New("the store must be acquired")

func (s *Store) endSession() {
	if last := s.session.Swap(nil); last != nil {
		last.index.outdated.Store(true)
	}
}

// Renew implements [sdk.Store].
func (s *Store) Renew(ctx context.Context, epoch uint64) error { return s.inner.Renew(ctx, epoch) }

// Commit implements [sdk.Store].
func (s *Store) Commit(ctx context.Context, b sdk.Batch) error {
	current := s.session.Load()
	if current == nil {
		return errNotAcquired
	}
	return current.commit(ctx, b)
}

// Get implements [sdk.Store].
func (s *Store) Get(ctx context.Context, keys [][]byte) ([][]byte, error) {
	current := s.session.Load()
	if current == nil {
		return nil, errNotAcquired
	}
	return current.get(ctx, keys)
}

// Scan implements [sdk.Store].
func (s *Store) Scan(ctx context.Context, r sdk.Range, visit func(key, value []byte) error) (uint64, error) {
	current := s.session.Load()
	switch {
	case current == nil:
		return 0, errNotAcquired
	case len(r.Start) == 0 || len(r.End) == 0 || string(r.End) > string(format.Kind(r.Start[0]).Range().End):
		return 0, fmt.Errorf("%w: an encrypted store scans one kind of key at a time, not from %x up to %x", errors.ErrUnsupported, r.Start, r.End)
	}
	return current.scan(ctx, r, visit)
}

// Close implements [sdk.Store].
func (s *Store) Close() error {
	s.endSession()
	return s.inner.Close()
}

// Redundancy is [sdk.RedundancyOf] the inner store.
func (s *Store) Redundancy(ctx context.Context) (sdk.Redundancy, error) {
	return sdk.RedundancyOf(ctx, s.inner)
}

// Start is [sdk.StartStore] for the inner store.
func (s *Store) Start(ctx context.Context) (string, error) { return sdk.StartStore(ctx, s.inner) }

// Administer is [sdk.AdministerStore] for the inner store.
func (s *Store) Administer(ctx context.Context, change sdk.GroupChange) (string, error) {
	return sdk.AdministerStore(ctx, s.inner, change)
}
