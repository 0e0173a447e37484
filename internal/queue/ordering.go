package queue

import (
	"time"

	"github.com/graftmq/graftmq/internal/format"
	"github.com/graftmq/graftmq/internal/monitor"
	"github.com/graftmq/graftmq/internal/queue/order"
	"github.com/graftmq/graftmq/sdk"
)

// Plain consumers take from the head of the queue. While only a busy consumer may have that, or its group is waiting, each of
// the others overtakes it with a cursor, as a consumer with a selector does.

func (q *Queue) keeper() *order.Keeper[*Consumer] {
	if s := q.set; q.order == nil {
		q.order = order.New[*Consumer](order.Options{
			Monitor: s.monitor, Budget: &s.groups, Freed: q.lookAgain, Definition: func() *format.QueueDefinition { return q.QueueDefinition },
		})
	}
	return q.order
}

// lookAgain is [order.Options.Freed].
func (q *Queue) lookAgain(from uint64) {
	q.eachCursor(func(k *cursor) {
		k.blockedAt = position{}
		for lane := range k.next {
			k.revisit(position{Lane: uint64(lane), Sequence: from})
		}
	})
	q.scheduleDispatch()
}

func (q *Queue) eachCursor(visit func(*cursor)) {
	for _, c := range q.selective {
		visit(c.cursor)
	}
	for i := 0; q.order != nil && i < len(q.plain); i++ {
		if k := q.plain[i].cursor; k != nil {
			visit(k)
		}
	}
}

// keepsGroups is false for the broker's own consumers, which take everything in order, and for one that asks for a message by
// its id, as an operator does to take a failing one away.
func (c *Consumer) keepsGroups() bool {
	return !c.outbox.Internal && !c.Browsing() && (c.cursor == nil || len(c.cursor.messageID) == 0)
}

// check says who may have an entry that c has come to.
func (c *Consumer) check(e Entry) (verdict order.Verdict, owner *Consumer) {
	q := c.queue
	if q.order == nil || !c.keepsGroups() {
		return order.Anyone, nil
	}
	verdict, owner = q.order.Check(e.Sequence, e.ref.groupID)
	if verdict >= order.Passed && e.Backouts > 1 && q.order.Blocks(e.Sequence, e.message, e.Backouts) && e.Backouts >= order.Poisonous {
		q.set.options.Blocked(q)
	}
	return verdict, owner
}

// consumerFor returns who is to have the entry at the head of the queue, when it is next's turn. If that is nobody, it reports
// whether the entry may be overtaken.
func (q *Queue) consumerFor(e Entry, next *Consumer) (_ *Consumer, overtake bool) {
	switch verdict, owner := next.check(e); {
	case verdict == order.Owned && owner.cursor.takesAll() && owner.ready():
		return owner, false
	case verdict != order.Anyone:
		return nil, verdict != order.Blocking && q.heldBackFrom() == 0
	}
	return q.leastBusy(e, next), false
}

// leastBusy returns who is to have an entry that any plain consumer may have, when it is next's turn. A new group goes to the
// least busy of a few, so that it does not wait behind another in a consumer's prefetch.
func (q *Queue) leastBusy(e Entry, next *Consumer) *Consumer {
	const few = 8
	q.turn++
	for i := 0; e.ref.groupID != 0 && next.held > 0 && i < min(len(q.plain), few); i++ {
		if c := q.plain[(q.turn+i)%len(q.plain)]; c.held < next.held && c.ready() {
			next = c
		}
	}
	return next
}

// backOff has an entry that has failed wait before its next delivery. It reports false if the entry is to stay in its place.
func (l *backlog) backOff(e Entry, d *delivery, wait time.Duration) (moved bool) {
	now := l.set.monitor.Now()
	d.trace.Delayed(wait, now)
	if !l.queue.OthersPass || d.group != nil {
		l.queue.keeper().Wait(e.Sequence, d.group, wait)
		return false
	}
	l.add(Entry{position{Lane: uint64(format.InstantOf(now.Add(wait))), Sequence: l.set.journal.NextNumber()}, new(*e.state)}, false)
	l.remove(e)
	return true
}

// Order returns the message that others have had to wait behind, if there is one, and how many groups are remembered.
func (q *Queue) Order() (_ order.Blocker, groups int) { return q.order.Blocker(), q.order.Groups() }

// SetInDoubt keeps the entry with a sequence in its place and from all consumers, even if the one that holds it ends, or lets it go.
func (q *Queue) SetInDoubt(sequence uint64, inDoubt bool) { q.keeper().SetInDoubt(sequence, inDoubt) }

// Prepare puts a held delivery in doubt. The caller takes over the count of missed messages that it told of.
func (o *Outbox) Prepare(tag sdk.DeliveryTag) (_ *Queue, missed int32) {
	d, _ := o.unsettled.Get(tag)
	missed, d.missed = d.missed, 0
	o.unsettled.Replace(tag, d)
	d.consumer.queue.settleMissed(missed, d.entry, true)
	d.consumer.queue.SetInDoubt(d.entry.Sequence, true)
	return d.consumer.queue, missed
}

// SettleAt acknowledges or rejects the entries in doubt that wants picks from a span, once their consumer has ended.
func (q *Queue) SettleAt(y monitor.Yield, from, to format.Position, wants func(Entry) bool, outcome sdk.Outcome) error {
	for q.takingBack > 0 {
		y.Pause()
	}
	l, nobody := q.backlog, Consumer{outbox: q.set.NewOutbox()}
	return l.takeEach(y, read{from: from, to: to, wants: wants}, func(e Entry) {
		if outcome == sdk.Ack {
			q.set.counts.Acknowledged++
			nobody.reportDelivery(e)
		} else if !e.Expires.Reached(q.set.monitor.Now()) && !q.set.options.BackOut(q, e, nil) {
			l.place(e)
			return
		}
		l.remove(e)
	})
}
