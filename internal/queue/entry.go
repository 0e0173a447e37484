package queue

import (
	"iter"
	"math"

	"github.com/graftmq/graftmq/internal/format"
	"github.com/graftmq/graftmq/internal/queue/blocks"
	"github.com/graftmq/graftmq/internal/queue/budget"
	"github.com/graftmq/graftmq/internal/queue/presented"
	"github.com/graftmq/graftmq/sdk"
)

type position = format.Position

var (
	endOfReady = position{Lane: format.ReadyLanes}
	endOfQueue = position{Lane: uint64(format.Never), Sequence: math.MaxUint64}
)

func earlier(a, b position) position {
	if b.Before(a) {
		return b
	}
	return a
}

// An Entry is one copy of a message, at its position on one queue. The zero Entry is none.
type Entry struct {
	position
	*state
}

// A state is all of an entry but its position. The like copies of a message that is not stored share one, so that a wide
// fan-out allocates almost nothing for each copy. Therefore only a stored entry's state is ever changed in place.
type state struct {
	format.Entry
	ref *Ref
	// message is nil while a consumer holds a stored entry, so that unacknowledged messages take no memory.
	message *sdk.Message
	// batch must be on disk before a consumer may have the entry.
	batch uint64
	// block and slot are where a stored entry is in the store.
	block  *blocks.Block
	slot   format.Slot
	stored bool
}

func (e Entry) exists() bool { return e.state != nil }

// Position is where the entry is on its queue.
func (e Entry) Position() format.Position { return e.position }

// Stored reports whether the entry is in the store.
func (e Entry) Stored() bool { return e.stored }

// Bytes is the memory that the entry takes with its message.
func (e Entry) Bytes() int { return e.ref.Size + budget.CopyBytes }

// Ref stands for the entry's message.
func (e Entry) Ref() *Ref { return e.ref }

// Message is as it was sent. It is nil while a consumer holds a stored entry.
func (e Entry) Message() *sdk.Message { return e.message }

// Header returns the entry's transmission header, or nil.
func (e Entry) Header() *format.TransmissionHeader {
	if e.Details == nil {
		return nil
	}
	return e.Details.Header
}

// DeadLetter returns why the entry is on a dead-letter queue, or nil.
func (e Entry) DeadLetter() *sdk.DeadLetter {
	if e.Details == nil {
		return nil
	}
	return e.Details.DeadLetter
}

func (e Entry) hashes() iter.Seq[format.IDHash] {
	e.ref.hash(e.message)
	return e.ref.hashes.Of(&e.Entry)
}

// Shown is the message as an application sees this copy.
func (e Entry) Shown() *sdk.Message { return presented.Message(e.message, &e.Entry, false) }

// shownOn adds a property that says where a message on a transmission queue is going.
func (e Entry) shownOn(q *Queue) *sdk.Message {
	if !q.Transmission || e.Header() == nil {
		return e.Shown()
	}
	m := *e.Shown()
	m.Properties = presented.With(m.Properties, "MQTransitTo", any(e.Header().Address()))
	return &m
}

// A Copy is what is to be put on a queue.
type Copy struct {
	// Message may be nil if Ref stands for a stored message.
	Message  *sdk.Message
	Ref      *Ref
	Details  *format.Details
	Priority int
	Expires  format.Instant
	// Delayed has it wait until the message's DeliverAt, if that is still to come.
	Delayed bool
	Traced  bool
	// These two are for a copy that is moved.
	Backouts    int
	Redelivered bool

	// Sequence, unless zero, is a number that was taken for it earlier, to put it ahead of later copies.
	Sequence uint64
	// Batch, unless zero, must be on disk before a consumer gets the copy, even if that is not stored.
	Batch uint64
	// InTransaction has it wait for the others until the lock is given up, so that the highest priority goes first.
	InTransaction bool
}

// NewCopy returns a plain copy of a message.
func NewCopy(m *sdk.Message, ref *Ref) Copy {
	return Copy{Message: m, Ref: ref, Priority: m.Priority, Expires: format.InstantOf(m.ExpiresAt)}
}

// Copy returns a fresh copy of the entry, for another queue. A stored message need not be read or written again.
func (e Entry) Copy() Copy {
	c := Copy{Message: e.message, Ref: e.ref, Details: e.Details, Priority: e.Priority, Expires: e.Expires, Traced: e.Traced, Batch: e.batch}
	if e.stored && e.ref.storedCopies == 0 || !e.stored && e.message.Persistent {
		// An entry that is only in memory, or has been removed since it was read, does not keep its message in the store, nor
		// its Ref's count of stored copies true.
		c.Ref = NewRef(e.message, e.ref.Size)
	}
	return c
}
