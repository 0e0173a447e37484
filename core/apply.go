package core

import (
	"github.com/graftmq/graftmq/sdk"
)

// apply carries out a plan. If awaitsCommit is set, no consumer sees even its copies in memory before the filling
// group is on disk, so that a crash cannot show one subscriber what the others never get.
func (b *Broker) apply(s *Session, p *publication, awaitsCommit bool) {
	if awaitsCommit {
		p.group = b.journal.filling.number
	}
	s.sent++
	b.counts.noteSent(p)
	if p.trace != nil {
		b.traceAdmission(s, p, awaitsCommit)
	}
	b.remember(s, p.numbering(), awaitsCommit)
	if p.target.queue == nil {
		b.notePublication(s, p.target)
		b.countSelections(p)
		b.applyRetention(p, p.group)
	}
	for i := range p.offers {
		b.makeCopy(p, &p.offers[i], b.nextNumber(), p.group)
	}
}

func (b *Broker) makeCopy(p *publication, o *offer, sequence, group uint64) {
	m, sub := p.content, o.subscription
	if o.to == nil {
		sub.skipped++
		b.counts.Skipped[o.refusal]++
		b.noticeOf(p, noticeSkipped, o.refusal, sub.queueName(), sub.label())
		return
	}
	e := entry{body: p.body, content: m, group: group, expires: instantOf(m.ExpiresAt), priority: m.Priority, stored: p.storedOn(o.to)}
	e.traced = p.trace.takesCopy()
	if sub != nil {
		b.dressCopy(p, o, &e)
	}
	if o.transit != nil {
		e.details = e.details.with(func(d *copyDetails) { d.transit = o.transit })
	}
	if m.Retained && sub == nil { // as another broker's subscription made it
		e.details = e.details.with(func(d *copyDetails) { d.retained = true })
	}
	e.position = position{o.to.laneFor(e.priority), sequence}
	// A message in transit waits out its delay where it is going.
	if m.DeliverAt.After(b.now) && o.refusal == sdk.ReasonNone && o.transit == nil {
		e.lane = uint64(instantOf(m.DeliverAt))
	}
	b.enqueue(o.to, p.entryFor(&e))
}

// entryFor returns an entry like e: the last copy's if that will do, or else a new one.
func (p *publication) entryFor(e *entry) *entry {
	if e.shared = len(p.offers) > 1 && !e.stored && !e.traced; !e.shared {
		return new(*e)
	}
	if p.shared != nil {
		e.arrived = p.shared.arrived // which enqueue has yet to set
		if p.shared.sequence = e.sequence; *p.shared == *e {
			return p.shared
		}
	}
	p.shared = new(*e)
	return p.shared
}

// dressCopy gives an entry what its subscription, and its queue, add to a publication.
func (b *Broker) dressCopy(p *publication, o *offer, e *entry) {
	sub := o.subscription
	e.details = sub.details
	if p.send == nil || p.arrival != nil && p.arrival.catchUp {
		e.details = e.details.with(func(d *copyDetails) { d.retained = true })
	}
	switch {
	case sub.Priority != nil:
		e.priority = *sub.Priority
	case sub.QueuePriority:
		e.priority = o.to.Priority
	}
	if o.to.MaxExpiry > 0 {
		e.expires = min(e.expires, instantOf(b.now.Add(o.to.MaxExpiry)))
	}
	if o.refusal == sdk.ReasonNone {
		sub.delivered++
		sub.lastMessage = stampOf(b.now)
		return
	}
	sub.deadLettered++
	b.counts.DeadLettered[o.refusal]++
	b.noticeOf(p, noticeDeadLetter, o.refusal, sub.queueName(), sub.label())
	e.details = e.details.with(func(d *copyDetails) {
		d.deadLetter = &sdk.DeadLetter{Reason: o.refusal, Queue: sub.queueName(), Subscription: sub.label(), Time: b.now}
	})
}

// countSelections lets each subscription work out how much it has filtered out, without being visited when it does.
func (b *Broker) countSelections(p *publication) {
	if p.verdicts == nil {
		return
	}
	asked := 0
	for _, a := range p.target.audiences {
		a.offered++
		asked += len(a.selecting)
	}
	for _, verdict := range p.verdicts {
		asked -= len(verdict.Matched) + len(verdict.Failed)
		for _, id := range verdict.Matched {
			if sub := b.filters[id]; sub != nil {
				sub.picked++
			}
		}
		for _, failure := range verdict.Failed {
			if sub := b.filters[failure.Filter]; sub != nil {
				sub.picked++
			}
		}
	}
	b.counts.Filtered += uint64(max(asked, 0))
}
