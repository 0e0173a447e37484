package queue

import (
	"github.com/graftmq/graftmq/internal/queue/order"
	"github.com/graftmq/graftmq/internal/queue/presented"
	"github.com/graftmq/graftmq/internal/tracing"
	"github.com/graftmq/graftmq/sdk"
)

// scheduleDispatch has q, which may be nil, dispatched when the lock is next given up.
func (q *Queue) scheduleDispatch() {
	if q != nil && !q.dispatchScheduled && q.hasConsumers() {
		q.dispatchScheduled = true
		q.set.toDispatch = append(q.set.toDispatch, q)
	}
}

func (s *Set) dispatchScheduled() {
	for i := 0; i < len(s.toDispatch); i++ { //nolint:intrange // A queue that is scheduled meanwhile must not be missed.
		q := s.toDispatch[i]
		q.dispatchScheduled = false
		q.dispatch()
	}
	clear(s.toDispatch)
	s.toDispatch, s.lastVolatile = s.toDispatch[:0], nil
}

// willing reports whether the consumer wants a message, and may have one.
func (c *Consumer) willing() bool {
	return c.credit > 0 && !c.suspended && !c.ended && (!c.queue.withheld() || c.Browsing()) && c.mayHold()
}

// ready is like willing, but also needs room in the outbox. Without that, it asks to be dispatched to when there is some.
func (c *Consumer) ready() bool {
	if !c.willing() {
		return false
	}
	if c.outbox.full() {
		c.outbox.starve(c.queue)
		return false
	}
	return true
}

// nextConsumer returns the ready plain consumer whose turn it is, or nil.
func (q *Queue) nextConsumer() *Consumer {
	for range q.plain {
		q.turn %= len(q.plain)
		if c := q.plain[q.turn]; c.ready() {
			return c
		}
		q.turn++
	}
	return nil
}

// dispatch delivers from the head of the queue for as long as anyone is ready.
func (q *Queue) dispatch() {
	exhausted, overtake := q.dispatchToPlain()
	if q.callFeeds() {
		exhausted = false
	}
	q.backlog.pageAhead()
	for _, c := range q.plain {
		if c.draining && (exhausted || !c.willing()) {
			c.finishDrain(nil)
		}
		if overtake {
			if c.cursor == nil {
				c.cursor = &cursor{overtakes: true}
			}
			c.startSelecting()
		}
	}
	for _, c := range q.selective {
		c.startSelecting()
	}
}

// dispatchToPlain reports whether it stopped because no message is ready, or at one that others may overtake.
func (q *Queue) dispatchToPlain() (exhausted, overtake bool) {
	l := q.backlog
	if l.paged == 0 {
		l.firstPaged = endOfReady
	}
	for c := q.nextConsumer(); c != nil; c = q.nextConsumer() {
		e := l.resident.first()
		switch spilled, noneInReach := l.firstSpilled(), !e.exists() || !e.Before(l.firstPaged); {
		case q.feeds != nil && !l.head().Before(q.endOfReach()):
			return true, false
		case spilled.Before(l.firstPaged) && (!e.exists() || spilled.Before(e.position)):
			l.loadHead(c.credit * len(q.plain))
			return false, false
		case noneInReach && l.firstPaged == endOfReady:
			return true, false
		case noneInReach:
			l.pageIn(c.credit * len(q.plain))
			return false, false
		case !q.set.journal.OnDisk(e.batch):
			return false, false
		case !l.marked(e):
			l.markAhead(e)
			return false, false
		case l.expired(e):
			l.withdraw(e)
			l.expire(e)
			continue
		}
		if c, overtake = q.consumerFor(e, c); c == nil {
			return !overtake, overtake
		}
		l.withdraw(e)
		c.deliver(e)
	}
	return false, false
}

// deliverAtOnce hands over a new entry without placing it, if it would be next anyway and a consumer is ready.
func (q *Queue) deliverAtOnce(e Entry) bool {
	l := q.backlog
	if l.resident.Len()+l.paged > 0 || l.chunks != nil || q.feeds != nil || e.Delayed() || l.expired(e) || !l.marked(e) {
		return false
	}
	c := q.nextConsumer()
	if c != nil {
		c, _ = q.consumerFor(e, c)
	}
	if c == nil {
		return false
	}
	c.deliver(e)
	if c.draining {
		q.scheduleDispatch()
	}
	return true
}

// deliver gives the consumer an entry that has been withdrawn, or a browser one that has not.
func (c *Consumer) deliver(e Entry) {
	o, q := c.outbox, c.queue
	event := sdk.Event{Consumer: c.id, Sequence: e.Sequence}
	if c.Transmits {
		event.Message = presented.Message(e.message, &e.Entry, true)
	} else {
		event.Message = e.shownOn(q)
	}
	c.credit--
	o.received++
	if !c.Browsing() {
		event.Message, event.Tag = c.take(e, event.Message)
	}
	o.post(event, e.Bytes())
}

// take removes or holds an entry that is being delivered as m. The tag is zero if there is nothing to settle.
func (c *Consumer) take(e Entry, m *sdk.Message) (*sdk.Message, sdk.DeliveryTag) {
	o, q := c.outbox, c.queue
	q.set.countDelivery(e)
	q.statistics.lastGet = q.set.monitor.Stamp()
	var trace *tracing.Delivery
	if e.Traced {
		m, trace = c.Owner.Trace(m, e.message.Topic, q.set.waited(e))
	}
	var missed int32
	if q.missed != nil && q.missed.untold > 0 && !c.Transmits {
		m, missed = new(*m), q.tellMissed()
		m.Properties = presented.With(m.Properties, sdk.MissedProperty, any(int64(missed)))
	}
	var group *order.Group[*Consumer]
	if e.ref.groupID != 0 && c.keepsGroups() {
		group = q.keeper().Take(e.ref.groupID, e.position, c, c.cursor.takesAll())
	}
	if c.Options.AutoAck {
		q.settleMissed(missed, e, true)
		q.order.Settle(group, true)
		c.reportDelivery(e)
		q.backlog.remove(e)
		return m, 0
	}
	o.lastTag++
	o.unsettled.Push(o.lastTag, delivery{consumer: c, backlog: q.backlog, entry: e, trace: trace, group: group, missed: missed})
	q.backlog.hold(e)
	c.countHeld(e, 1)
	return m, o.lastTag
}
