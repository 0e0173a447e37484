package broker

import (
	"context"
	"slices"
	"strings"

	"github.com/graftmq/graftmq/core"
	"github.com/graftmq/graftmq/internal/rights"
	"github.com/graftmq/graftmq/internal/status"
	"github.com/graftmq/graftmq/sdk"
)

// Explain says what would become of a send by who, and sends nothing. It matches and plans with the very code that Send runs.
func (b *Broker) Explain(ctx context.Context, who rights.Principal, application string, send sdk.Send) (x status.Explanation, _ error) {
	s := b.newSession(who, application)
	s.dryRun, send.Publisher = true, ""
	batch := s.prepareAll([]sdk.Send{send})
	p := &batch[0]
	var considered []*Subscription
	_, err := s.admitSteps(ctx, batch, 1, func(int) RetryCause {
		a := b.beginAdmission(s, false)
		if s.screenRepeats(p); p.Err == nil && !p.duplicate && !a.plan(p) {
			return NewSelector
		}
		x, considered = a.explain(p)
		return NoRetry
	})
	if err != nil {
		return status.Explanation{}, err
	}
	y := b.monitor.Lock()
	for i, sub := range considered {
		x.Subscriptions[i].Subscription = sub.status()
		y.Step()
	}
	b.monitor.Unlock()
	slices.SortFunc(x.Subscriptions, func(a, b status.Consideration) int { return strings.Compare(a.Subscription.ID, b.Subscription.ID) })
	for i := range x.Subscriptions {
		if c := &x.Subscriptions[i]; c.Verdict == core.Filtered {
			selection := c.Subscription.Selection
			if c.Detail, err = b.options.Engines.Engine(selection.Engine).Explain(ctx, selection.Text, p.Message); err != nil {
				c.Detail = "the engine could not say why: " + err.Error()
			}
		}
	}
	return x, nil
}

// explain leaves the status of each subscription that it considered for later, since there may be many.
func (a *Admission) explain(p *Publication) (x status.Explanation, considered []*Subscription) {
	b := a.broker
	a.current = p
	x = status.Explanation{Result: p.result(), Message: p.Message, Level: p.plan.Level, Slowed: (a.room.AwaitsSpill() || a.delayed) && p.Err == nil}
	x.Result.MessageID, x.Reports = nil, p.reports
	for _, s := range b.copier.Streams() {
		x.Streams = append(x.Streams, status.Stream{From: s.From.Name, To: s.From.StreamQueue, Refusal: s.Refusal})
	}
	if p.history != nil && p.unkept == sdk.ReasonNone {
		x.History = p.history.Object
	}
	if q := a.room.Awaited(); q != nil && x.Slowed {
		x.SlowedBy = q.Name
	}
	switch {
	case p.Topic == nil:
		x.Queue = p.Target.queueName()
		if p.Target.Cluster != nil && p.put.Header != nil {
			x.Point = p.put.Header.Broker
		} else if p.Target.Cluster != nil && p.put.Queue != nil {
			x.Point = b.Name()
		}
	case p.Topic.Attributes != nil: // The topic was resolved.
		x.Attributes, x.Retains = p.Topic.Attributes, p.Err == nil && !p.duplicate && p.retains()
		x.Shared = b.network.ClusterTopic(p.Topic.String)
		x.Subscriptions, considered = a.considerations(p)
	}
	return x, considered
}

func (a *Admission) considerations(p *Publication) (all []status.Consideration, subs []*Subscription) {
	for i := range p.plan.Copies {
		planned := &p.plan.Copies[i]
		c := status.Consideration{Verdict: p.verdictOn(planned), Refusal: planned.Refusal}
		if planned.To != nil {
			c.Queue = routeIn(planned.To).Queue.Name
		}
		if planned.Refusal != sdk.ReasonNone {
			c.Detail = a.broker.describeCopy(p, planned)
		}
		all, subs = append(all, c), append(subs, SubscriptionOf(planned.Subscription))
	}
	var plan *core.Plan
	if p.planned {
		plan = &p.plan
	}
	for routed, verdict := range a.broker.router.PassedOver(&p.Publication, a.screen, plan) {
		all, subs = append(all, status.Consideration{Verdict: verdict}), append(subs, SubscriptionOf(routed))
	}
	return all, subs
}

func (p *Publication) verdictOn(c *core.Copy) core.Verdict {
	verdict := p.VerdictOn(c)
	if verdict == core.Delivered && SubscriptionOf(c.Subscription).Proxy {
		return Forwarded
	}
	return verdict
}
