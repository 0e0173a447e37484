package broker

import (
	"github.com/graftmq/graftmq/core"
	"github.com/graftmq/graftmq/internal/journal"
	"github.com/graftmq/graftmq/internal/queue"
	"github.com/graftmq/graftmq/internal/topics"
	"github.com/graftmq/graftmq/sdk"
)

// An Admission plans one publication, or all those of a transaction. Planning changes nothing that anyone can see, so a
// plan that fails leaves no trace, and `explain` can make one and throw it away. There is one at a time, under the lock.
type Admission struct {
	broker *Broker
	// sender is nil for the copies of a retained publication.
	sender      *Session
	transaction bool
	room        *queue.Reservation
	// current is the publication that is being planned.
	current *Publication

	// awaitsCommit is set if the plans take something out of the store, which needs no room there.
	awaitsCommit bool
	// storedBytes is about what the plans add to the store.
	storedBytes int
	delayed     bool
	// copies is used again for the first plan of each admission.
	copies []core.Copy
}

// A Binding is the point of a cluster queue that a session keeps to under DEFBIND(OPEN).
type Binding struct {
	Broker   string
	Producer uint64
}

// beginAdmission takes no sender for work that nobody waits for.
func (b *Broker) beginAdmission(sender *Session, transaction bool) *Admission {
	a := &b.admission
	clear(a.copies)
	*a = Admission{broker: b, sender: sender, transaction: transaction, room: b.copier.Begin(), copies: a.copies[:0]}
	return a
}

// admitOne admits or refuses a send that is not part of a transaction, unless it must be retried.
func (s *Session) admitOne(p *Publication) RetryCause {
	s.screenRepeats(p)
	if p.duplicate {
		s.broker.counts.Duplicates++
		s.broker.duplicates.Accept(s.numberOf(p.send), false) // If only its id was known, its number must leave no gap.
		return NoRetry
	}
	cause, _ := s.broker.beginAdmission(s, false).admit(false, p)
	return cause
}

// admit plans publications, and then carries out all the plans or none. If it refuses one, it returns that. With
// alsoStores set, they share their fate with something else that the filling batch stores.
func (a *Admission) admit(alsoStores bool, publications ...*Publication) (_ RetryCause, refused *Publication) {
	stores := false
	for _, p := range publications {
		if p.Err == nil && !a.plan(p) {
			return NewSelector, nil
		}
		if p.Err != nil {
			a.noteRefusal(p)
			return NoRetry, p
		}
		stores = stores || p.stores
	}
	if a.delayed || a.room.AwaitsSpill() || stores && a.broker.journal.MustWait(a.storedBytes) {
		return NoRoomYet, nil
	}
	for _, p := range publications {
		a.apply(p, stores || alsoStores || a.awaitsCommit)
	}
	return NoRetry, nil
}

// plan decides what becomes of each copy of p, or sets p.Err. It reports false if p must first be matched again.
func (a *Admission) plan(p *Publication) (upToDate bool) {
	first := a.current == nil
	a.current, p.planned, p.stores = p, true, false
	if p.Topic == nil {
		p.Err = a.planPut(p)
	} else {
		var buffer []core.Copy
		if first {
			buffer = a.copies
		}
		p.plan, upToDate = a.broker.router.Choose(&p.Publication, a.screen, buffer)
		if !upToDate {
			p.planned, p.plan.Copies = false, nil
			return false
		}
		p.Err = a.planPublication(p)
		if first {
			a.copies = p.plan.Copies
		}
	}
	if p.Err == nil && p.id.Wanted() && a.broker.takenIDs.Crowded() {
		a.delayed, p.Err = true, a.broker.journal.CheckRoom()
	}
	if p.Err == nil && p.stores {
		a.storedBytes += p.StoredBytes()
		p.Err = a.broker.journal.CheckRoomFor(a.storedBytes)
	}
	return true
}

// StoredBytes is about what the publication adds to the store. A retained one counts twice, since it is stored apart from its copies.
func (p *Publication) StoredBytes() int {
	bytes := p.Ref.Size + max(len(p.plan.Copies), 1)*journal.CopyBytes
	if p.Message.Retain && len(p.plan.Copies) > 0 {
		bytes += p.Ref.Size
	}
	return bytes
}

func (a *Admission) planPut(p *Publication) error {
	var reason sdk.Reason
	if cluster := p.Target.Cluster; cluster != nil {
		if p.put, reason = cluster.Reserve(a); reason != sdk.ReasonNone {
			return sdk.Errorf(reason, "%s", cluster.DescribeRefusal(reason, p))
		}
		p.put = p.put.Carrying(p.Header)
		return nil
	}
	p.put = queue.Route{Queue: p.Target.Route.Queue, Header: p.Header}
	if reason = a.ReserveOn(p.put.Queue); reason != sdk.ReasonNone {
		return sdk.Errorf(reason, "%s", a.broker.describeRefusal(reason, p.put.Queue.Name, p))
	}
	return nil
}

func (a *Admission) planPublication(p *Publication) error {
	b := a.broker
	if p.Target.Home != "" {
		if err := b.checkTemporaryTopic(p.Topic.String); err != nil {
			return err
		}
	}
	if err := b.network.ChooseHops(p, &p.plan); err != nil {
		return err
	}
	failed := p.Place(p.plan, a)
	if q := a.outrunQueue(p); q != nil {
		p.postponed = true
		return sdk.Errorf(sdk.ReasonQueueFull, "the consumer of queue %s is catching up", q.Name)
	}
	if failed != nil {
		return topics.PublicationFailure(&p.Publication, failed.Refusal, SubscriptionOf(failed.Subscription).label(), b.describeCopy(p, failed), b.definition.Load().DeadLetterQueue)
	}
	if err := a.planHistory(p); err != nil {
		return err
	}
	return a.planRetention(p)
}

// outrunQueue returns a subscriber's queue that is full only because another broker's publications come faster than its
// consumer takes them, as after an outage. That is no reason to skip or dead-letter a copy.
func (a *Admission) outrunQueue(p *Publication) *queue.Queue {
	if p.Inbound == nil {
		return nil
	}
	for _, c := range p.plan.Copies {
		if sub := SubscriptionOf(c.Subscription); c.Refusal == sdk.ReasonQueueFull && !sub.Proxy {
			if r, _ := a.broker.routeOf(sub); r.Queue != nil && r.Queue.CatchingUp() {
				return r.Queue
			}
		}
	}
	return nil
}

// The broker's own verdicts, beside those of package core.
const (
	Local     core.Verdict = "local"     // it is the publisher's own, and one of the two skips those
	Forwarded core.Verdict = "forwarded" // like Delivered, for a proxy or a topic host
)

// screen is the [core.Screen] for the current publication.
func (a *Admission) screen(routed *core.Subscription) core.Verdict {
	switch sub, p := SubscriptionOf(routed), a.current; {
	case p.Target.Home != "" && !sub.reachesTemporaryTopic(p.Topic.String, a.broker):
		return core.Blocked
	case (sub.NoLocal || p.send.NoLocal) && sub.belongsTo(a.sender):
		return Local
	case sub.Proxy || p.Inbound != nil:
		return a.broker.network.Screen(sub, p)
	}
	return core.Considered
}

// Reserve implements [core.Queues].
func (a *Admission) Reserve(routed *core.Subscription) (core.Destination, sdk.Reason) {
	b, sub := a.broker, SubscriptionOf(routed)
	if sub.managed != nil {
		return sub.managed, a.ReserveOn(sub.managed)
	}
	var r queue.Route
	var reason sdk.Reason
	if sub.Proxy {
		r, reason = b.network.Forward(a.current, sub)
	} else if cluster := b.network.ClusterQueue(sub.QueueBroker, sub.Queue); cluster != nil {
		r, reason = cluster.Reserve(a)
		return destinationOf(r), reason
	} else {
		r, reason = b.routeOf(sub)
	}
	if r.Queue != nil {
		reason = a.ReserveOn(r.Queue)
	}
	return destinationOf(r), reason
}

// ReserveOn sets aside room on a queue for a copy of the current publication, or returns why the queue refuses it.
func (a *Admission) ReserveOn(q *queue.Queue) sdk.Reason {
	p := a.current
	reason := a.broker.copier.Reserve(q, p.Message, p.Ref)
	p.stores = p.stores || reason == sdk.ReasonNone && p.Message.Persistent && (q.Durable() || q.StreamQueue != "")
	return reason
}

// destinationOf spares the usual route, which has no header, an allocation.
func destinationOf(r queue.Route) core.Destination {
	if r.Header == nil {
		return r.Queue
	}
	return r
}

// routeIn undoes destinationOf.
func routeIn(d core.Destination) queue.Route {
	if q, plain := d.(*queue.Queue); plain {
		return queue.Route{Queue: q}
	}
	r, _ := d.(queue.Route)
	return r
}

// DryRun reports that the plan is only to be explained.
func (a *Admission) DryRun() bool { return a.sender != nil && a.sender.dryRun }

// Delay has the sender wait for the monitor's next progress, and then plan again.
func (a *Admission) Delay() { a.delayed = true }

// Binding returns the point that the sender keeps to for a name, if any. It reports false if there is no sender.
func (a *Admission) Binding(name string) (Binding, bool) {
	if a.sender == nil {
		return Binding{}, false
	}
	return a.sender.bindings[name], true
}

// Bind has the sender keep to a point, unless the plan is delayed.
func (a *Admission) Bind(name string, to Binding) {
	if a.delayed {
		return
	}
	if a.sender.bindings == nil {
		a.sender.bindings = map[string]Binding{}
	}
	a.sender.bindings[name] = to
}
