package core

import (
	"slices"

	"github.com/graftmq/graftmq/sdk"
)

// A Plan says what becomes of a publication.
type Plan struct {
	// Level is the SUBLEVEL that takes it, or NoLevel.
	Level  int
	Copies []Copy
}

// NoLevel is a plan's level when no subscription takes the publication.
const NoLevel = -1

// A Copy is one subscription's share of a [Plan].
type Copy struct {
	Subscription *Subscription
	// To is where it goes, or nil if it goes nowhere. It is set by [Publication.Place].
	To Destination
	// Refusal is why its own queue does not get it. To is then the dead-letter queue, or nil.
	Refusal sdk.Reason

	// waived is set if its queue asks that no publisher suffer for its being full.
	placed, waived bool
}

// A Screen has the caller's own reasons to pass a subscription over. It returns [Considered] if it has none.
type Screen func(*Subscription) Verdict

// Choose gives a copy of a matched publication to each subscription that wants it at the highest SUBLEVEL that it can
// reach. So levels 2 to 9 intercept, and level 0 gets only what nobody else wants. The copies are kept in buffer, if they fit.
//
// It reports false if a subscription with a selector has been added since Match, and its answer is needed. The caller
// then calls [Publication.Rematch] and matches again.
func (r *Router) Choose(p *Publication, screen Screen, buffer []Copy) (_ Plan, upToDate bool) {
	plan := Plan{Level: NoLevel, Copies: buffer[:0]}
	consider := func(sub *Subscription, refusal sdk.Reason) {
		if sub.Level >= plan.Level && sub.eligibility(p, screen) == Considered {
			plan.Add(Copy{Subscription: sub, Refusal: refusal})
		}
	}
	// The subscriptions without selectors are read afresh, so that one which is newer than the match still gets its copy.
	for _, g := range r.groupsOf(p.Topic) {
		for _, sub := range g.plain {
			consider(sub, sdk.ReasonNone)
		}
	}
	r.eachSelected(p, consider)
	return plan, !p.missedSelector(plan.Level)
}

// Add gives a subscription a copy, unless a higher level has one. It takes the copies of any lower level away.
func (plan *Plan) Add(c Copy) {
	switch level := c.Subscription.Level; {
	case level > plan.Level:
		plan.Level, plan.Copies = level, append(plan.Copies[:0], c)
	case level == plan.Level:
		plan.Copies = append(plan.Copies, c)
	}
}

// eligibility returns why a subscription whose pattern matches p takes no part in it, or Considered.
func (sub *Subscription) eligibility(p *Publication, screen Screen) Verdict {
	switch {
	case sub.Blocked(p.Topic.String):
		return Blocked
	case sub.RequestOnly:
		return OnRequestOnly
	case sub.Level > p.Level:
		return AboveLevel
	}
	return screen(sub)
}

// missedSelector reports whether a selector that was added after p was matched must be asked after all. Usually it need
// not be: p counts as published before that subscription was made. There are four exceptions:
//
//   - p changes the retained publication, and the subscriber would be left with the older one.
//   - p's topic has a history, which the subscriber may be replaying only as far as it went then.
//   - The subscription's level is higher than the one that would take p.
//   - Nobody else takes p, and its sender would be told so.
func (p *Publication) missedSelector(level int) bool {
	return slices.ContainsFunc(p.Topic.groups, func(g *group) bool {
		couldOutrank := g.highestFilterLevel > level && (level != NoLevel || p.ReportsNoSubscribers)
		return g.newestFilter > p.newestFilter && (p.ChangesRetained || *p.Topic.Attributes.History.Value > 0 || couldOutrank)
	})
}
