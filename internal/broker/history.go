package broker

import (
	"cmp"
	"context"
	"time"

	"github.com/graftmq/graftmq/core"
	"github.com/graftmq/graftmq/internal/format"
	"github.com/graftmq/graftmq/internal/monitor"
	"github.com/graftmq/graftmq/internal/notice"
	"github.com/graftmq/graftmq/internal/queue"
	"github.com/graftmq/graftmq/internal/subscriptions"
	"github.com/graftmq/graftmq/sdk"
)

// planHistory keeps what has passed the interceptors. For the delivery policy, a history is a durable subscription.
func (a *Admission) planHistory(p *Publication) error {
	p.history, p.unkept = a.broker.histories.Of(p.Topic.Attributes), sdk.ReasonNone
	if p.history == nil || p.plan.Level > 1 || p.Level < 1 || p.Target.Home != "" || a.sender.system || p.Inbound != nil && p.Inbound.CatchUp {
		p.history = nil
		return nil
	}
	q := p.history.Queue()
	if p.unkept = a.ReserveOn(q); p.unkept != sdk.ReasonNone && p.Policy().Value != core.DeliverAllAvailable {
		return p.history.Failure(p.unkept, p.Ref)
	}
	a.delayed = a.delayed || p.history.Behind()
	return nil
}

func (a *Admission) applyHistory(p *Publication) {
	q := p.history.Queue()
	if p.Trace.Copied("history", q.Name, p.unkept); p.unkept != sdk.ReasonNone {
		a.broker.postAbout(p, notice.Unrecorded, q.CauseOf(p.unkept), q.Name, "")
		return
	}
	c := queue.NewCopy(p.Message, p.Ref)
	c.Batch = p.batch
	p.history.Keep(c)
}

// RewindSubscription gives a subscription again, from history, all that was published from a time on, or from that of its oldest
// waiting message if that is earlier. The copies that it has not consumed keep their turn among the others.
func (b *Broker) RewindSubscription(ctx context.Context, name string, since time.Time) error {
	return b.changeYielding(ctx, func(y monitor.Yield) (err error) {
		sub, exists := b.named(name)
		if !exists {
			return subscriptions.Unknown(name)
		}
		var oldest time.Time
		if sub.managed != nil {
			oldest, err = sub.managed.Oldest(y)
		}
		if !oldest.IsZero() && oldest.Before(since) {
			since = oldest
		}
		switch err = cmp.Or(err, b.histories.Check(sub.FullTopic, sub.Pattern(), &sub.SubscriptionDefinition), b.journal.CheckRoom()); {
		case sub.deleted:
			return subscriptions.Unknown(name)
		case sub.forming || sub.Offer != nil || sub.Replay != nil && sub.Replay.From > 0:
			return sdk.Errorf(sdk.ReasonSubscriptionInUse, "subscription %.200q is still being given earlier publications; rewind it once its consumers have had those", name)
		case err == nil:
			b.histories.Start(subscriber{b, sub}, since)
		}
		return err
	})
}

func (s subscriber) Accepts(m *sdk.Message) bool {
	return !s.routing.Blocked(m.Topic) && (m.Origin == s.broker.Name() || !s.TakesOnlyLocal())
}

func (s subscriber) Queue() *queue.Queue { return s.broker.localQueueOf(s.Subscription) }

func (s subscriber) SaveReplay(progress *format.Replay) {
	if s.SubscriptionRecord.Replay = progress; !s.deleted {
		s.broker.saveSubscription(s.Subscription)
	}
}

// Replay overfills a managed queue, whose other messages wait behind the replay and must not stop it.
func (s subscriber) Replay(c queue.Copy) (full *queue.Queue, given bool) {
	a, p := s.broker.beginAdmission(nil, false), &s.broker.replayed
	a.current, p.Message, p.Ref, p.batch = p, c.Message, c.Ref, c.Batch
	defer func() { p.Message, p.Ref = nil, nil }()
	planned := core.Copy{Subscription: &s.routing, To: s.managed}
	if s.managed == nil {
		if planned.To, planned.Refusal = a.Reserve(&s.routing); planned.Refusal == sdk.ReasonTooBigForQueue {
			planned.To = nil
		} else if q := routeIn(planned.To).Queue; planned.Refusal != sdk.ReasonNone || a.delayed || q.RoomForFeeds() == 0 {
			return q, false
		}
	}
	a.makeCopy(&planned, c.Sequence)
	return nil, true
}
