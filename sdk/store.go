package sdk

import (
	"context"
	"errors"
	"time"
)

// MaxKeyBytes bounds a store's keys. A value is at most MaxBodyBytes plus twice MaxHeaderBytes.
const MaxKeyBytes = 512

// A Store is an ordered map of bytes with atomic, durable commits. The broker owns the meaning of keys
// and values.
//
// The broker makes one call of Acquire, Renew or Commit at a time; Get and Scan overlap those and each
// other. Until Acquire succeeds, the others fail with an error that is none of the three below. A store
// keeps no slice that it is given, but for a Batch that is Keepable, and never changes one that it has handed out.
type Store interface {
	// Acquire makes the caller the only owner, under an epoch one above the last. It fails with ErrFenced
	// while another broker holds the store, and with ErrDamaged if the data cannot be trusted. The owner
	// calls it again after a failure, so it also recovers from one.
	Acquire(ctx context.Context) (Lease, error)

	// Renew keeps the ownership. The broker calls it about once a second when it has nothing to commit, so
	// that the store of a frozen broker can pass to a standby. Its errors mean what Commit's do.
	Renew(ctx context.Context, epoch uint64) error

	// Commit applies every change in b or none, and returns once they would survive a power cut.
	// ErrFenced means that b.Epoch is not the owner's, and ErrFull that there is no room; either way nothing
	// was applied. After any other error the outcome is unknown: the broker acquires the store again and
	// compares epoch and sequence number.
	Commit(ctx context.Context, b Batch) error

	// Get returns the value of each key, or nil where there is none.
	Get(ctx context.Context, keys [][]byte) ([][]byte, error)

	// Scan visits the keys of r in ascending order, all as of one commit, whose sequence number it returns.
	// It stops at visit's first error and returns that. A slow visit does not hold up Commit.
	Scan(ctx context.Context, r Range, visit func(key, value []byte) error) (sequence uint64, err error)

	// Close gives up the ownership.
	Close() error
}

// A LendingStore is a store that can answer Get without copying each value. In a process of its own, where the values are
// only sent on, it is asked that way.
type LendingStore interface {
	Store

	// Lend gives use what Get would return, in one or more parts, each of which is valid until use returns.
	// It stops at use's first error and returns that. A slow use does not hold up Commit.
	Lend(ctx context.Context, keys [][]byte, use func(values [][]byte) error) error
}

// A SharedStore is a store on which several instances of one broker may start. An instance whose Acquire is
// fenced stands by, and calls it again several times a second. When the owner has neither committed nor renewed for
// longer than its [Lease.Term], such a call takes the store from it.
type SharedStore interface {
	Store

	// Redundancy reports what stands behind the owner. It may be called at any time, also before Acquire, where
	// its error stops the broker from starting.
	Redundancy(ctx context.Context) (Redundancy, error)
}

// Redundancy is what could take the place of a broker, and of its store.
type Redundancy struct {
	// Standbys describes each instance that waits to take over, for a person to read.
	Standbys []string
	// Replicas counts the copies of the data that follow the one in use.
	Replicas int
	// Synchronous reports that a commit waits until a replica has it on disk.
	Synchronous bool
	// Members is the group of a [ReplicatedStore], this instance included.
	Members []GroupMember
}

// RedundancyOf asks a [SharedStore]. For any other store it fails with [errors.ErrUnsupported].
func RedundancyOf(ctx context.Context, store Store) (Redundancy, error) {
	if shared, ok := store.(SharedStore); ok {
		return shared.Redundancy(ctx)
	}
	return Redundancy{}, errors.ErrUnsupported
}

// The errors that a store reports for certain. Wrap them to add the cause and the place.
var (
	ErrFenced  = errors.New("another broker owns the store")
	ErrFull    = errors.New("the store is full")
	ErrDamaged = errors.New("the store is damaged")
)

// A Lease is the ownership of a store.
type Lease struct {
	// Epoch is 1 for a store's first owner. It is durable before Acquire returns.
	Epoch uint64
	// Sequence is the number of the last commit, or 0 if there has been none.
	Sequence uint64
	// Volatile declares that the data ends with the store's process.
	Volatile bool
	// Term, unless zero, is how long the ownership is safe after a commit or renewal. An owner that cannot reach
	// the store for that long stops serving, since a standby may be about to.
	Term time.Duration
}

// A Batch is one commit.
type Batch struct {
	Epoch uint64
	// Sequence is one above the last commit's. A store refuses any other.
	Sequence uint64
	// Changes apply in order, so the last one to a key wins. There may be none.
	Changes []Change
	// UseReserve lets the batch use space that the store holds back from others. After ErrFull the broker
	// refuses new messages, and sets this to commit what it had already taken and its consumers'
	// acknowledgements. It takes a commit without it as the sign that there is room again.
	UseReserve bool
	// Headroom asks the store to hold back room for later batches with UseReserve of so many bytes in all, counting
	// keys, values and 128 for each change. A store that cannot fails this batch with ErrFull. It replaces the
	// last request, and is zero with UseReserve. The broker admits messages only within it; on a store that ignores
	// it, commits that do not fit wait until the store is given more space.
	Headroom int
	// Keepable lets the store keep the keys and values in place of copies, though not the list of them. It is set for some large
	// batches.
	Keepable bool
}

// A Change puts a value under a key, or deletes the key if Value is empty. Keys are never empty.
type Change struct {
	Key, Value []byte
}

// A Range is the keys from Start up to but not including End. An empty End has no bound.
type Range struct {
	Start, End []byte
	// Limit, unless zero, is the most keys to visit.
	Limit int
}
