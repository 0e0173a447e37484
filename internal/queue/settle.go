package queue

import (
	"time"

	"github.com/graftmq/graftmq/internal/format"
	"github.com/graftmq/graftmq/internal/monitor"
	"github.com/graftmq/graftmq/internal/queue/order"
	"github.com/graftmq/graftmq/internal/tracing"
	"github.com/graftmq/graftmq/sdk"
)

// A delivery is an entry that a consumer holds.
type delivery struct {
	consumer *Consumer
	backlog  *backlog
	entry    Entry
	trace    *tracing.Delivery
	group    *order.Group[*Consumer]
	// missed is the count that the delivery told of.
	missed int32
	// rejected is set if the consumer rejected it and it had nowhere to go.
	rejected bool
	// spent marks a non-persistent message that a channel may have sent. It never goes back, or it could arrive twice.
	spent bool
}

// Held returns the entry that the session holds under a tag, if it can still be settled. orphaned reports that its queue
// has been cleared or deleted.
func (o *Outbox) Held(tag sdk.DeliveryTag) (e Entry, orphaned, held bool) {
	d, held := o.unsettled.Get(tag)
	return d.entry, held && d.backlog.queue == nil, held && !d.rejected
}

// SetSpent says whether a delivery is to be dropped, and not put back, if its consumer ends.
func (o *Outbox) SetSpent(tag sdk.DeliveryTag, spent bool) {
	if d, held := o.unsettled.Get(tag); held {
		d.spent = spent
		o.unsettled.Replace(tag, d)
	}
}

// Settle applies an outcome to a delivery from a local queue. It ignores a tag that the session does not hold.
func (o *Outbox) Settle(settlement sdk.Settlement) {
	tag := settlement.Tag
	d, held := o.unsettled.Get(tag)
	if !held || d.rejected {
		return
	}
	counts := d.consumer.judge(settlement.Outcome)
	switch settlement.Outcome {
	case sdk.Ack:
		o.set.counts.Acknowledged++
		d.consumer.loan.Earn(d.entry.Bytes(), o.set.monitor.Stamp())
		d.trace.Settled("ack", o.set.monitor.Now())
		d.consumer.reportDelivery(d.entry)
		o.discard(tag, d)
	case sdk.Release:
		o.takeBack(tag, putBack{})
	case sdk.Abandon:
		o.takeBack(tag, putBack{abandoned: true})
	case sdk.Return:
		o.takeBack(tag, putBack{seen: true, failed: counts})
	case sdk.Reject:
		d.trace.Settled("reject", o.set.monitor.Now())
		// An expired message is never dead-lettered.
		if q := d.backlog.queue; q == nil || d.backlog.expired(d.entry) || o.set.options.BackOut(q, d.entry, d.trace) {
			o.discard(tag, d)
		} else {
			d.rejected = true
			o.unsettled.Replace(tag, d)
		}
	}
}

func (c *Consumer) reportDelivery(e Entry) {
	if e.Details.Wants(format.DeliveryReport) && !c.outbox.Internal {
		c.outbox.set.options.Report(e, format.DeliveryReport)
	}
}

func (o *Outbox) discard(tag sdk.DeliveryTag, d delivery) {
	o.unsettled.Remove(tag)
	d.backlog.letGo(d.entry)
	d.consumer.countHeld(d.entry, -1)
	d.consumer.queue.settleMissed(d.missed, d.entry, true)
	d.consumer.queue.order.Settle(d.group, true)
	d.backlog.remove(d.entry)
}

// A putBack says what is known of a delivery that goes back to its queue.
type putBack struct {
	// seen marks it as redelivered.
	seen bool
	// failed counts towards BOTHRESH. abandoned does so from the second time on.
	failed, abandoned bool
	lost              bool
}

// takeBack returns a held entry to its place, or moves it away if that was one failure too many.
func (o *Outbox) takeBack(tag sdk.DeliveryTag, how putBack) {
	d, _ := o.unsettled.Get(tag)
	o.unsettled.Remove(tag)
	s, l, e := o.set, d.backlog, d.entry
	l.letGo(e)
	d.consumer.countHeld(e, -1)
	d.consumer.queue.settleMissed(d.missed, e, false)

	// A backout could take a message that is in doubt to another queue, so a channel never fails.
	failed := (how.failed || d.rejected || how.abandoned && e.Abandoned) && !d.consumer.Transmits && !d.consumer.queue.order.InDoubt(e.Sequence)
	marked := *e.state
	marked.Redelivered, marked.Abandoned = e.Redelivered || how.seen || failed, e.Abandoned || how.abandoned
	if failed {
		marked.Backouts++
		s.counts.Returned++
		d.trace.Settled("return", s.monitor.Now())
	} else {
		d.trace.Settled("release", s.monitor.Now())
	}
	changed := marked != *e.state
	if changed {
		e.state = new(marked)
	}

	var wait time.Duration
	if failed && (!how.lost || e.Backouts >= order.Poisonous) {
		wait = order.Delay(d.consumer.queue.QueueDefinition, e.Backouts)
	}
	stays := false
	switch q := l.queue; {
	case q == nil || d.spent:
		l.remove(e)
	case l.expired(e):
		l.expire(e)
	case failed && q.BackoutThreshold > 0 && e.Backouts >= q.BackoutThreshold && s.options.BackOut(q, e, d.trace):
		l.remove(e)
	case wait > 0 && l.backOff(e, &d, wait):
	default:
		if stays = true; changed && e.stored {
			e.block.Return(e.slot, &e.Entry)
		}
		l.place(e)
	}
	d.consumer.queue.order.Settle(d.group, !stays)
}

// An Ending is how a consumer came to let go of its messages.
type Ending int

// The endings.
const (
	// Dismissed is for a consumer that the broker ended.
	Dismissed Ending = iota
	// Closed is for one whose client said goodbye.
	Closed
	// Lost is for one whose client did not.
	Lost
)

// Quiesce has every later ending count as [Dismissed].
func (s *Set) Quiesce() { s.quiescing = true }

// takeBackAll returns to their queues the deliveries of the consumers that have ended. The broker cannot tell which were
// only prefetched, so it marks them all as redelivered, and blames no more than each consumer's oldest.
func (o *Outbox) takeBackAll(ended func(*Consumer) bool, how Ending, step monitor.Step) {
	if o.set.quiescing {
		how = Dismissed
	}
	// What never left the outbox cannot have reached the client.
	for _, event := range o.events {
		if d, held := o.unsettled.Get(event.Tag); held && ended(d.consumer) {
			o.takeBack(event.Tag, putBack{})
		}
	}
	blamed := map[*Consumer]bool{}
	for tag, d, more := o.unsettled.Next(0); more; tag, d, more = o.unsettled.Next(tag + 1) {
		if !ended(d.consumer) {
			continue
		}
		seen := !o.Internal
		oldest := seen && !d.rejected && !blamed[d.consumer]
		if oldest {
			blamed[d.consumer] = true
		}
		if oldest && how == Lost {
			// A client that comes back looks through the queue for what it held, and would take what is held up for gone.
			d.consumer.queue.order.EndWaits()
		}
		o.takeBack(tag, putBack{seen: seen, failed: oldest && how == Lost, abandoned: oldest && how == Closed, lost: how == Lost})
		step()
	}
}
