package order

import (
	"bytes"
	"cmp"
	"time"

	"github.com/graftmq/graftmq/internal/format"
	"github.com/graftmq/graftmq/sdk"
)

// What BODELAY(DEFAULT) and BOMAXDLY(DEFAULT) stand for, in milliseconds.
const (
	DefaultDelay    = 100
	DefaultMaxDelay = 30_000
)

// Poisonous is the backout count from which a message is worth an operator's attention.
const Poisonous = 5

// maxWaits bounds their memory. Beyond it nearly everything is failing, and the whole queue may as well wait.
const maxWaits = 8192

// A wait holds a failed message back until a time, with its group, or with all that is behind it if that is nil.
type wait[C Consumer] struct {
	until format.Instant
	group *Group[C]
}

// Delay is how long a message waits after so many failures. The first is retried at once, since most do not come again.
func Delay(q *format.QueueDefinition, backouts int) time.Duration {
	if backouts < 2 {
		return 0
	}
	first, most := *cmp.Or(q.BackoutDelay, new(DefaultDelay)), *cmp.Or(q.MaxBackoutDelay, new(DefaultMaxDelay))
	if q.MaxBackoutDelay == nil {
		most = max(most, first)
	}
	return time.Duration(min(int64(first)<<min(backouts-2, 30), int64(most))) * time.Millisecond
}

// Wait holds a failed message back for a while, with its group if g is not nil, and otherwise with all that is behind it.
func (k *Keeper[C]) Wait(sequence uint64, g *Group[C], d time.Duration) {
	w, waits := k.waits[sequence]
	switch {
	case waits || g == nil:
	case len(k.waits) < maxWaits:
		w.group = g
		g.waits++
	case g.waits > 0:
		return
	}
	w.until = format.InstantOf(k.options.Monitor.Now().Add(d))
	k.waits[sequence] = w
	k.retryAt(w.until)
}

func (k *Keeper[C]) retryAt(at format.Instant) {
	if m := k.options.Monitor; at < k.nextRetry {
		k.nextRetry = at
		k.retry.Set(m, at.Time(), func() { k.endWaits(format.Instant(m.Now().UnixMilli())) })
	}
}

// EndWaits lets every failed message be tried again now. k may be nil.
func (k *Keeper[C]) EndWaits() {
	if k != nil && k.nextRetry != format.Never {
		k.endWaits(format.Never)
	}
}

func (k *Keeper[C]) endWaits(upTo format.Instant) {
	next, from := format.Never, NonePassed
	for sequence, w := range k.waits {
		if w.until <= upTo {
			from = min(from, k.endWait(sequence))
		} else {
			next = min(next, w.until)
		}
	}
	if k.nextRetry = format.Never; next != format.Never {
		const rest = 10 * time.Millisecond // Each time has consumers look through the queue again.
		k.retryAt(max(next, format.InstantOf(k.options.Monitor.Now().Add(rest))))
	}
	k.options.Freed(from)
}

// endWait returns the first sequence that was passed over meanwhile, if that lets a group go on.
func (k *Keeper[C]) endWait(sequence uint64) (from uint64) {
	g := k.waits[sequence].group
	if delete(k.waits, sequence); g == nil {
		return NonePassed
	}
	if g.waits--; g.waits > 0 {
		return NonePassed
	}
	k.tidy(g)
	return g.passedFrom
}

func (k *Keeper[C]) holdsUpQueue(sequence uint64) bool {
	w, waits := k.waits[sequence]
	return waits && w.group == nil
}

// A Blocker is a failed message that others have had to wait behind. It stays one until it leaves the queue.
type Blocker struct {
	// Sequence is zero if there is none.
	Sequence  uint64
	MessageID []byte
	Backouts  int
	// Group is empty if it holds up the whole queue.
	Group string
}

// Blocks is told of a failed message that could not be delivered just now. It reports whether that is news, which it is once
// for each failure of the message that has failed most.
func (k *Keeper[C]) Blocks(sequence uint64, m *sdk.Message, backouts int) bool {
	if backouts <= k.blocker.Backouts {
		return false
	}
	k.blocker = Blocker{Sequence: sequence, MessageID: bytes.Clone(m.ID), Backouts: backouts}
	if !k.holdsUpQueue(sequence) {
		k.blocker.Group, _ = m.Properties[sdk.GroupProperty].(string)
	}
	return true
}

// Blocker returns the one that has failed most, if any. k may be nil.
func (k *Keeper[C]) Blocker() Blocker {
	if k == nil {
		return Blocker{}
	}
	return k.blocker
}

// Cleared follows the removal of all the queue's messages. k may be nil.
func (k *Keeper[C]) Cleared() {
	if k != nil {
		k.blocker = Blocker{}
		clear(k.inDoubt)
		k.EndWaits()
	}
}
