package broker

import (
	"context"

	"go.opentelemetry.io/otel/trace"

	"github.com/graftmq/graftmq/core"
	"github.com/graftmq/graftmq/internal/format"
	"github.com/graftmq/graftmq/internal/measure"
	"github.com/graftmq/graftmq/internal/notice"
	"github.com/graftmq/graftmq/internal/queue"
	"github.com/graftmq/graftmq/internal/rights"
	"github.com/graftmq/graftmq/internal/tracing"
	"github.com/graftmq/graftmq/sdk"
)

// observe needs no lock.
func (s *Session) observe(batch []Publication) (o measure.Observer) {
	if len(batch) > 0 {
		o.Timer, o.Start = s.broker.options.Timer, batch[0].Message.Timestamp
	}
	for i := range batch {
		if batch[i].Trace != nil {
			o.Follow(i, batch[i].Trace)
		}
	}
	return o
}

// traceAdmission records how the current publication was matched, and what its plan is.
func (a *Admission) traceAdmission(p *Publication, awaitsCommit bool) {
	b := a.broker
	p.Trace.Admitted(b.monitor.Now())
	if awaitsCommit {
		b.journal.Trace(p.Trace)
	}
	if p.Topic == nil {
		return
	}
	match, copies := p.Trace.StartMatch(b.monitor.Now()), 0
	for i := range p.plan.Copies {
		c := &p.plan.Copies[i]
		switch sub, verdict := SubscriptionOf(c.Subscription), p.verdictOn(c); {
		case p.Err != nil && verdict != core.FailsPublish: // The rest of the plan is not carried out.
		case c.Refusal != sdk.ReasonNone:
			match.Refused(sub.label(), string(verdict), c.Refusal, sub.queueName())
		case sub.Proxy:
			match.Forwarded(sub.label(), string(verdict), sub.QueueBroker, routeIn(c.To).Queue.Name)
			copies++
		default:
			copies++
		}
	}
	for routed, verdict := range b.router.PassedOver(&p.Publication, a.screen, &p.plan) {
		if !match.PassedOver(SubscriptionOf(routed).label(), string(verdict)) {
			break
		}
	}
	match.End(p.Matching(), copies, p.plan.Level)
}

func (a *Admission) noteRefusal(p *Publication) {
	if p.postponed {
		return
	}
	b, reason := a.broker, sdk.ReasonOf(p.Err)
	b.counts.Refused[reason]++
	switch reason {
	case sdk.ReasonQueueFull:
		b.postAbout(p, notice.Refused, p.put.Queue.CauseOf(reason), p.Target.queueName(), "")
	case sdk.ReasonPublicationFailure, sdk.ReasonStoreFull:
		if p.Trace != nil && reason == sdk.ReasonPublicationFailure {
			a.traceAdmission(p, false)
		}
		for i := range p.plan.Copies {
			if c := &p.plan.Copies[i]; p.VerdictOn(c) == core.FailsPublish {
				sub := SubscriptionOf(c.Subscription)
				b.postAbout(p, notice.Refused, b.localQueueOf(sub).CauseOf(c.Refusal), sub.queueName(), sub.label())
			}
		}
	}
}

// noteMissed has a subscriber and the operator hear of a copy that its own queue does not get.
func (b *Broker) noteMissed(p *Publication, c *core.Copy) {
	sub := SubscriptionOf(c.Subscription)
	q := b.localQueueOf(sub)
	if q != nil && c.Refusal != sdk.ReasonContentError {
		q.NoteMissed(1, p.Message.Persistent)
	}
	if c.To != nil {
		return
	}
	if sub.skips == nil {
		sub.skips = map[queue.Cause]uint64{}
	}
	cause := q.CauseOf(c.Refusal)
	sub.skips[cause]++
	b.counts.Skipped[c.Refusal]++
	b.postAbout(p, notice.Skipped, cause, sub.queueName(), sub.label())
}

func (b *Broker) noteBlocked(q *queue.Queue) {
	blocker, _ := q.Order()
	n := notice.Notice{Kind: notice.Blocked, Queue: q.Name, MessageID: tracing.Printable(blocker.MessageID)}
	if sub, managed := q.Owner.(*Subscription); managed {
		n.Subscription = sub.label()
	}
	b.notices.Post(n, trace.SpanContext{})
}

// localQueueOf is nil unless a subscription's consumers take from a queue here.
func (b *Broker) localQueueOf(sub *Subscription) *queue.Queue {
	if !sub.Proxy {
		if r, _ := b.routeOf(sub); r.Header == nil {
			return r.Queue
		}
	}
	return nil
}

func (b *Broker) post(kind notice.Kind, reason sdk.Reason, name, subscription string, p *Publication) {
	b.postAbout(p, kind, queue.Cause{Reason: reason}, name, subscription)
}

func (b *Broker) postAbout(p *Publication, kind notice.Kind, cause queue.Cause, queue, subscription string) {
	if !notice.IsEvent(p.Message) {
		b.notices.Post(notice.Notice{Kind: kind, Reason: cause.Reason, Limit: cause.Limit.String(), Queue: queue, Subscription: subscription}, p.Trace.SpanContext())
	}
}

// Announce publishes a non-persistent message of the broker's own, on a topic below $SYS/MQ. It does nothing unless a
// subscription could match, and only then asks for the message.
func (b *Broker) Announce(ctx context.Context, below string, message func() sdk.Message) {
	topic := core.JoinTopic(format.ReservedTopic, below)
	b.monitor.Lock()
	wanted := false
	for range b.router.Subscribers(topic) {
		wanted = true
		break
	}
	b.monitor.Unlock()
	if !wanted {
		return
	}
	s := b.newSession(rights.Principal{Unrestricted: true}, b.Name())
	s.system = true
	send := sdk.Send{Message: message(), ExplicitPersistence: true}
	send.Message.Topic = topic
	s.Send(ctx, []sdk.Send{send}, nil)
}
