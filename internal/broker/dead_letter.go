package broker

import (
	"go.opentelemetry.io/otel/trace"

	"github.com/graftmq/graftmq/core"
	"github.com/graftmq/graftmq/internal/format"
	"github.com/graftmq/graftmq/internal/notice"
	"github.com/graftmq/graftmq/internal/queue"
	"github.com/graftmq/graftmq/internal/tracing"
	"github.com/graftmq/graftmq/internal/validate"
	"github.com/graftmq/graftmq/sdk"
)

// A message becomes a dead letter in three ways: a subscription's queue refuses its copy, consumers give up on it, or it
// arrives from another broker and can go nowhere. Each finds room with reserveDeadLetter, and uses it with putDeadLetter.

// reserveDeadLetter returns the queue that a DEADQ or BOQNAME leads to, if that has room for c. A message that must
// survive a restart does not count as safe on a queue that ends with a session.
func (a *Admission) reserveDeadLetter(name string, c *queue.Copy, mustSurvive bool) *queue.Queue {
	q := a.broker.queues.ForDeadLetters(name)
	if q == nil || mustSurvive && !q.Durable() || a.broker.copier.Reserve(q, c.Message, c.Ref) != sdk.ReasonNone {
		return nil
	}
	return q
}

// putDeadLetter puts c on a queue, saying why it is not on the one that it was for. sub is nil if it was put straight on that.
func (b *Broker) putDeadLetter(q *queue.Queue, c queue.Copy, reason sdk.Reason, intended string, sub *Subscription, span trace.SpanContext) {
	letter := &sdk.DeadLetter{Reason: reason, Queue: intended, Time: b.monitor.Now()}
	if sub != nil {
		sub.deadLettered++
		letter.Subscription = sub.label()
	}
	b.counts.DeadLettered[reason]++
	if !notice.IsEvent(c.Message) {
		b.notices.Post(notice.Notice{Kind: notice.DeadLetter, Reason: reason, Queue: intended, Subscription: letter.Subscription}, span)
	}
	if c.Details.Wants(format.ExceptionReport) {
		b.copier.Report(c, format.ExceptionReport, reason)
	}
	c.Details, c.Delayed = c.Details.With(func(d *format.Details) { d.DeadLetter = letter }), false
	b.copier.Put(q, &c, nil)
}

// ReserveDeadLetter implements [core.Queues].
func (a *Admission) ReserveDeadLetter(refused core.Destination) core.Destination {
	p := a.current
	q := a.reserveDeadLetter(a.broker.definition.Load().DeadLetterQueue, new(queue.NewCopy(p.Message, p.Ref)), p.Message.Persistent)
	if q == nil {
		return nil
	}
	p.stores = p.stores || q.Stores(p.Message)
	return destinationOf(queue.Route{Queue: q, Header: routeIn(refused).Header})
}

// backOut is [queue.Options.BackOut]. It tries the queue's BOQNAME, and then the DEADQ.
func (b *Broker) backOut(from *queue.Queue, e queue.Entry, delivery *tracing.Delivery) bool {
	c := e.Copy()
	sub, _ := from.Owner.(*Subscription)
	for _, name := range [...]string{from.BackoutQueue, b.definition.Load().DeadLetterQueue} {
		if to := b.beginAdmission(nil, false).reserveDeadLetter(name, &c, e.Stored()); to != nil && to != from {
			b.putDeadLetter(to, c, sdk.ReasonBackoutThreshold, from.Name, sub, delivery.SpanContext())
			delivery.BackedOut(to.Name, b.monitor.Now())
			return true
		}
	}
	return false
}

// DeadLetter puts a message that has been refused, and came with that header, on the DEADQ. Failing that, it returns
// why the message can go nowhere.
func (c *ChannelSession) DeadLetter(p *Publication, header *format.TransmissionHeader) error {
	b := c.session.broker
	a, reason := b.beginAdmission(nil, false), sdk.ReasonOf(p.Err)
	a.current = p
	name, letter := b.definition.Load().DeadLetterQueue, a.newCopy(header)
	q := a.reserveDeadLetter(name, &letter, p.Message.Persistent)
	switch {
	case q == nil && name == "":
		return sdk.Errorf(reason, "%s. Broker %s has no dead-letter queue; ALTER QMGR DEADQ(SYSTEM.DEAD.LETTER.QUEUE) there sets one", validate.Detail(p.Err), b.Name())
	case q == nil:
		return sdk.Errorf(reason, "%s. Dead-letter queue %s of broker %s cannot take it either", validate.Detail(p.Err), name, b.Name())
	}
	var intended string
	if header != nil && b.IsHere(header.Broker) {
		intended = header.Queue
	} else if header != nil {
		intended = header.Address()
	}
	p.Trace.DeadLettered(reason, q.Name)
	b.putDeadLetter(q, letter, reason, intended, nil, p.Trace.SpanContext())
	return nil
}

// DropIfOwnerless counts a message as lost if it was refused because a temporary queue or topic has gone. That never comes
// back, so waiting for it would hold up other messages for ever.
func (c *ChannelSession) DropIfOwnerless(p *Publication, destination string) bool {
	reason := sdk.ReasonOf(p.Err)
	if reason != sdk.ReasonUnknownObject && reason != sdk.ReasonQueueDeleted || !sdk.IsTemporary(destination) {
		return false
	}
	c.session.broker.counts.Skipped[reason]++
	c.session.broker.post(notice.Ownerless, reason, "", "", p)
	return true
}

// Expire counts a message that has expired on its way here, and has that reported if its sender has asked.
func (c *ChannelSession) Expire(p *Publication) {
	b := c.session.broker
	if b.queues.CountExpired(); p.reports&format.ExpiryReport != 0 {
		b.copier.Report(queue.NewCopy(p.Message, p.Ref), format.ExpiryReport, sdk.ReasonNone)
	}
}
