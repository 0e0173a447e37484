package core

import (
	"context"
	"iter"
	"slices"
	"strings"
	"time"

	"github.com/graftmq/graftmq/sdk"
)

// A Verdict is what a publication does about one subscription whose pattern matches its topic.
type Verdict string

// The verdicts, in the order that they are reached.
const (
	Blocked       Verdict = "blocked"      // WILDCARD(BLOCK), or MQTT's rule about "$", hides the topic from it
	OnRequestOnly Verdict = "request-only" // it has REQONLY(YES)
	AboveLevel    Verdict = "above-level"  // its SUBLEVEL is above the publication's level
	Local         Verdict = "local"        // it is the publisher's own, and one of the two skips those
	scopedLocally Verdict = "local-scope"  // it has SUBSCOPE(QMGR), and another broker made the publication
	newOnly       Verdict = "new-only"     // it wants no retained publications, and another broker has sent one
	KeptHome      Verdict = "kept-home"    // it is a proxy, and the topic has PUBSCOPE(QMGR)
	OtherRoute    Verdict = "other-route"  // it is a proxy, and the publication does not go its way
	Considered    Verdict = "considered"   // the publication failed before it came to a choice
	Filtered      Verdict = "filtered"     // its selector said no
	Outranked     Verdict = "outranked"    // a higher level takes the publication
	Delivered     Verdict = "delivered"    // its queue takes the copy, unless another fails the publication
	Forwarded     Verdict = "forwarded"    // like Delivered, for a proxy or a topic host
	DeadLettered  Verdict = "dead-lettered"
	Skipped       Verdict = "skipped"
	FailsPublish  Verdict = "fails-publish"
)

// An Explanation is what would become of a send.
type Explanation struct {
	// Result is what the sender would be told, without a message id.
	Result sdk.Result
	// Message is as its copies would start out, with the destination's defaults applied.
	Message *sdk.Message
	// Queue is the local or partitioned queue that a put resolves to, and Point the broker chosen for the latter. The
	// rest is for a publication.
	Queue, Point string
	// Attributes is nil if the topic string is bad or the user may not publish on it.
	Attributes *ResolvedAttributes
	// Shared is the cluster topic at or above the topic, if there is one.
	Shared *ClusterTopic
	// Level is the SUBLEVEL that takes the publication, or -1 if none does.
	Level int
	// Retains reports that it would replace the topic's retained publication.
	Retains bool
	// Slowed reports that the sender would first wait for a consumer to catch up.
	Slowed bool
	// Subscriptions are all those whose pattern matches, oldest first.
	Subscriptions []Consideration
}

// A Consideration is one subscription's part in an [Explanation].
type Consideration struct {
	Subscription SubscriptionStatus
	Verdict      Verdict
	// Queue is where its copy would go: its own queue, the dead-letter queue, or nowhere.
	Queue string
	// Refusal is why its own queue would not get the copy.
	Refusal sdk.Reason
	// Detail words the refusal, or is the engine's account of a selector that said no.
	Detail string
}

// Explain says what would become of a send by who, and sends nothing. It matches and plans with the very code
// that Send runs.
func (b *Broker) Explain(ctx context.Context, who Principal, application string, send sdk.Send) (Explanation, error) {
	s := b.newSession(who, application)
	send.Publisher = ""
	all := make([]publication, 1)
	p := &all[0]
	s.prepare(p, &send, time.Now(), b.ids.take(1))

	var x Explanation
	err := s.admitting(ctx, func() []publication { return all }, func() hindrance {
		a := b.beginAdmission(false)
		if a.dryRun = true; p.err == nil && a.plan(s, p) == overtaken {
			return overtaken
		}
		x = Explanation{Result: p.result(), Message: p.content, Level: p.level, Slowed: a.slowedBy != nil && p.err == nil}
		x.Result.MessageID = nil
		if q := p.target.queue; q != nil {
			x.Queue, x.Point = q.Name, b.pointChosen(p)
		} else if p.target.attributes.Publish.Value != AsParent {
			x.Attributes, x.Retains = &p.target.attributes, p.err == nil && p.retains()
			x.Subscriptions, x.Shared = b.considerations(s, p), b.relay.sharing(p.target.topic)
		}
		return unhindered
	})
	if err != nil {
		return Explanation{}, err
	}
	for i := range x.Subscriptions {
		if c := &x.Subscriptions[i]; c.Verdict == Filtered {
			selection := c.Subscription.Selection
			if c.Detail, err = b.options.Engines.Engine(selection.Engine).Explain(ctx, selection.Text, p.content); err != nil {
				c.Detail = "the engine could not say why: " + err.Error()
			}
		}
	}
	return x, nil
}

func (b *Broker) considerations(s *Session, p *publication) []Consideration {
	var all []Consideration
	for i := range p.offers {
		o := &p.offers[i]
		c := Consideration{Subscription: o.subscription.status(), Verdict: p.verdictOn(o), Refusal: o.refusal}
		if o.to != nil {
			c.Queue = o.to.Name
		}
		if o.refusal != sdk.ReasonNone {
			c.Detail = b.describeOffer(p, o)
		}
		all = append(all, c)
	}
	for sub, verdict := range b.passedOver(s, p) {
		all = append(all, Consideration{Subscription: sub.status(), Verdict: verdict})
	}
	slices.SortFunc(all, func(a, b Consideration) int { return strings.Compare(a.Subscription.ID, b.Subscription.ID) })
	return all
}

func (p *publication) verdictOn(o *offer) Verdict {
	switch {
	case o.to != nil && o.refusal == sdk.ReasonNone && o.subscription.Proxy:
		return Forwarded
	case o.to != nil && o.refusal == sdk.ReasonNone:
		return Delivered
	case o.to != nil:
		return DeadLettered
	case p.policy().Value.failsPublish(o):
		return FailsPublish
	}
	return Skipped
}

// passedOver yields the subscriptions whose pattern matches p but that were offered no copy, and why not.
func (b *Broker) passedOver(s *Session, p *publication) iter.Seq2[*subscription, Verdict] {
	picked := map[sdk.FilterID]bool{}
	for _, verdict := range p.verdicts {
		for _, id := range verdict.Matched {
			picked[id] = true
		}
		for _, failure := range verdict.Failed {
			picked[failure.Filter] = true
		}
	}
	verdictOn := func(sub *subscription) Verdict {
		switch verdict := sub.ignores(s, p); {
		case verdict != Considered || !p.planned:
			return verdict
		case sub.set != nil && !picked[sub.filter]:
			return Filtered
		case sub.Level < p.level:
			return Outranked
		}
		return Delivered
	}
	return func(yield func(*subscription, Verdict) bool) {
		for _, a := range b.currentAudiences(p.target) {
			for _, members := range [...][]*subscription{a.plain, a.selecting} {
				for _, sub := range members {
					if verdict := verdictOn(sub); verdict != Delivered && !yield(sub, verdict) {
						return
					}
				}
			}
		}
	}
}
