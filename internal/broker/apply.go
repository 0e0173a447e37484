package broker

import (
	"github.com/graftmq/graftmq/core"
	"github.com/graftmq/graftmq/internal/format"
	"github.com/graftmq/graftmq/internal/queue"
	"github.com/graftmq/graftmq/sdk"
)

// apply carries out a plan. If awaitsCommit is set, no consumer sees even its copies in memory before the filling batch is
// on disk, so that a crash cannot show one subscriber what the others never get.
func (a *Admission) apply(p *Publication, awaitsCommit bool) {
	b, s := a.broker, a.sender
	a.current = p
	if awaitsCommit {
		p.batch = b.journal.Filling()
	}
	s.sent++
	b.counts.NoteSent(p.Message)
	if p.Trace != nil {
		a.traceAdmission(p, awaitsCommit)
	}
	b.duplicates.Accept(s.numberOf(p.send), awaitsCommit)
	if p.id.Wanted() {
		b.takenIDs.Take(p.id.ID, awaitsCommit)
	}
	if p.Topic == nil {
		c := a.newCopy(p.put.Header)
		if p.Message.Retained { // as another broker's subscription made it
			c.Details = c.Details.With(func(d *format.Details) { d.Retained = true })
		}
		if p.put.Header == nil && c.Details.Wants(format.ArrivalReport) {
			b.copier.Report(c, format.ArrivalReport, sdk.ReasonNone) // first, since a put may deliver at once
		}
		b.copier.Put(p.put.Queue, &c, p.Trace)
		return
	}
	p.Target.use = b.activity.Note(s.publishing, p.Topic.String, p.Target.use)
	b.counts.Filtered += uint64(b.router.Count(&p.Publication))
	b.applyRetention(p)
	for i := range p.plan.Copies {
		a.makeCopy(&p.plan.Copies[i], 0)
	}
	if p.history != nil {
		a.applyHistory(p)
	}
}

// newCopy returns a copy of the current publication, with a transmission header if it has further to go.
func (a *Admission) newCopy(header *format.TransmissionHeader) queue.Copy {
	p := a.current
	c := queue.NewCopy(p.Message, p.Ref)
	c.Batch, c.InTransaction, c.Traced = p.batch, a.transaction, p.Trace.TakesCopy()
	c.Delayed = header == nil // A message in transit waits out its delay where it is going.
	if header != nil || p.reports != 0 {
		c.Details = &format.Details{Header: header, Reports: p.reports}
	}
	return c
}

// makeCopy gives a subscription its copy of the current publication, with what the subscription and its queue add to it.
// sequence is zero for the next.
func (a *Admission) makeCopy(planned *core.Copy, sequence uint64) {
	b, p, sub := a.broker, a.current, SubscriptionOf(planned.Subscription)
	if planned.Refusal != sdk.ReasonNone {
		b.noteMissed(p, planned)
	}
	if planned.To == nil {
		return
	}
	to := routeIn(planned.To)
	c := a.newCopy(to.Header)
	c.Sequence, c.Details = sequence, sub.details
	if old := p.RetainedCopy || p.Inbound != nil && p.Inbound.CatchUp; old || to.Header != nil {
		c.Details = c.Details.With(func(d *format.Details) { d.Retained, d.Header = old, to.Header })
	}
	switch {
	case sub.Priority != nil:
		c.Priority = *sub.Priority
	case sub.QueuePriority:
		c.Priority = to.Queue.Priority
	}
	if to.Queue.MaxExpiry > 0 {
		c.Expires = min(c.Expires, format.InstantOf(b.monitor.Now().Add(to.Queue.MaxExpiry)))
	}
	if planned.Refusal != sdk.ReasonNone {
		b.putDeadLetter(to.Queue, c, planned.Refusal, sub.queueName(), sub, p.Trace.SpanContext())
		return
	}
	sub.delivered++
	sub.lastMessage = b.monitor.Stamp()
	b.copier.Put(to.Queue, &c, p.Trace)
}
