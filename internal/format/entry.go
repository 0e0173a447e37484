package format

import (
	"cmp"
	"math"
	"time"

	"github.com/graftmq/graftmq/internal/row"
	"github.com/graftmq/graftmq/sdk"
)

// An Instant is a time in Unix milliseconds, which is what queues keep for each message.
type Instant int64

// Never is later than every other instant.
const Never = Instant(math.MaxInt64)

// InstantOf rounds up, so that nothing happens early. The zero time is Never.
func InstantOf(t time.Time) Instant {
	if t.IsZero() {
		return Never
	}
	return Instant(t.Add(time.Millisecond - 1).UnixMilli())
}

// Time is for an instant other than Never.
func (i Instant) Time() time.Time { return time.UnixMilli(int64(i)) }

// Reached reports whether now is at or after the instant.
func (i Instant) Reached(now time.Time) bool { return i != Never && int64(i) <= now.UnixMilli() }

// A Position orders the entries of a queue. Lanes 0 to 9 hold what is ready, the highest priority first. A delayed
// entry's lane is the instant when it falls due, which sorts after those.
type Position struct {
	Lane, Sequence uint64
}

// ReadyLanes counts the lanes of entries that are not delayed.
const ReadyLanes = sdk.MaxPriority + 1

// Compare orders positions as a queue does.
func (p Position) Compare(other Position) int {
	return cmp.Or(cmp.Compare(p.Lane, other.Lane), cmp.Compare(p.Sequence, other.Sequence))
}

// Before reports whether p is nearer the head of the queue.
func (p Position) Before(other Position) bool {
	return p.Lane < other.Lane || p.Lane == other.Lane && p.Sequence < other.Sequence
}

// Delayed reports whether the lane is an instant.
func (p Position) Delayed() bool { return p.Lane >= ReadyLanes }

// A MessageRef is how an entry refers to its message, which is stored once however many queues it is on.
type MessageRef struct {
	// Number is zero until the message is stored.
	Number uint64
	// Size is [SizeOf] the message, so that a page can be measured before its messages are read.
	Size int
}

// An Entry is what one copy of a message has of its own.
type Entry struct {
	Details          *Details
	Arrived, Expires Instant
	Priority         int
	Backouts         int
	// Traced gives its deliveries spans of their own.
	Traced bool
	// Redelivered is set once a consumer may have had it, and Abandoned once one has given it up without a word.
	Redelivered, Abandoned bool
}

// AppendEntry appends one entry by itself, as the first of a block is written.
func AppendEntry(buf []byte, ref MessageRef, e *Entry) []byte {
	return appendEntry(buf, &BlockEntry{Message: ref, Group: ref.Number, Entry: *e}, &BlockEntry{})
}

// DecodeEntry undoes [AppendEntryKey] and [AppendEntry].
func DecodeEntry(key, value []byte) (Position, MessageRef, Entry, error) {
	r := row.Read(value)
	e := readEntry(&r, &BlockEntry{})
	at, err := PositionIn(key)
	return at, e.Message, e.Entry, cmp.Or(err, finish(&r, key))
}

// A Summary is all that a restart needs to know of a backlog that has stored entries.
type Summary struct {
	Backlog uint64
	Entries int
	// Indexed reports that its entries have KindIndex keys.
	Indexed bool
	// No entry falls due before NextDue, or expires before NextExpiry.
	NextDue, NextExpiry Instant
	// DeliveredUpTo is the highest sequence that a consumer may have had without its entry saying so.
	DeliveredUpTo uint64
	// Bytes is the sum of the sizes of its entries' messages.
	Bytes int
}

// Encode returns the value of a KindSummary key.
func (s Summary) Encode() []byte {
	value := row.AppendFlag(row.AppendNumber(row.AppendNumber(make([]byte, 0, 48), s.Backlog), s.Entries), s.Indexed)
	value = row.AppendNumber(row.AppendNumber(value, s.NextDue), s.NextExpiry)
	return row.AppendNumber(row.AppendNumber(value, s.DeliveredUpTo), s.Bytes)
}

// DecodeSummary undoes [Summary.Encode].
func DecodeSummary(key, value []byte) (Summary, error) {
	r := row.Read(value)
	s := Summary{r.Number(), int(r.Number()), r.Flag(), Instant(r.Number()), Instant(r.Number()), r.Number(), int(r.Number())}
	return s, finish(&r, key)
}
