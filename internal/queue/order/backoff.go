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

// maxWaitingGroups bounds their memory. Beyond it nearly everything is failing, and the whole queue may as well wait.
const maxWaitingGroups = 4096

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
	if until := k.after(d); g == nil || !k.delayGroup(g, until) {
		k.waits[sequence] = until
		k.retryAt(until)
	}
}

func (k *Keeper[C]) delayGroup(g *Group[C], until format.Instant) bool {
	if g.waitUntil == 0 && len(k.waitingGroups) >= maxWaitingGroups {
		return false
	}
	g.waitUntil, k.waitingGroups[g] = max(g.waitUntil, until), struct{}{}
	k.retryAt(g.waitUntil)
	return true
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
	for sequence, until := range k.waits {
		if until <= upTo {
			delete(k.waits, sequence)
		} else {
			next = min(next, until)
		}
	}
	for g := range k.waitingGroups {
		if g.waitUntil <= upTo {
			from = min(from, k.resume(g))
		} else {
			next = min(next, g.waitUntil)
		}
	}
	if k.nextRetry = format.Never; next != format.Never {
		k.retryAt(max(next, k.after(10*time.Millisecond))) // Each time has consumers look through the queue again.
	}
	k.options.Freed(from)
}

// resume returns the first sequence of the group that was passed over meanwhile.
func (k *Keeper[C]) resume(g *Group[C]) uint64 {
	g.waitUntil = 0
	delete(k.waitingGroups, g)
	k.tidy(g)
	return g.passedFrom
}

// A Blocker is a failed message that others have had to wait behind. It stays one until it leaves the queue.
type Blocker struct {
	// Sequence is zero if there is none.
	Sequence  uint64
	MessageID []byte
	Backouts  int
	// Group is empty if it holds up the whole queue.
	Group string

	group GroupID
}

// Blocks is told of a failed message that could not be delivered just now. It reports whether that is news, which it is once
// for each failure of the message that has failed most.
func (k *Keeper[C]) Blocks(sequence uint64, m *sdk.Message, backouts int) bool {
	if backouts <= k.blocker.Backouts {
		return false
	}
	k.blocker = Blocker{Sequence: sequence, MessageID: bytes.Clone(m.ID), Backouts: backouts}
	if _, wholeQueue := k.waits[sequence]; !wholeQueue {
		k.blocker.Group, _ = m.Properties[sdk.GroupProperty].(string)
		k.blocker.group = GroupOf(m).key()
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
