package core

import (
	"slices"
	"strings"

	"github.com/graftmq/graftmq/sdk"
)

// An Interest is how a broker's own subscriptions want a pattern from other brokers.
type Interest int

// The degrees of [Interest].
const (
	Unwanted Interest = iota
	Wanted
	// WantedPastBlocks says that a subscription is not bound by all of today's WILDCARD(BLOCK) branches.
	WantedPastBlocks
)

// interest counts the broker's own subscriptions by the pattern that a proxy for them would have.
type interest struct {
	// counts is nil until someone asks, so a single broker keeps nothing.
	counts  map[string]int
	changed map[string]struct{}
	// older has, by pattern, the subscriptions that were made before a WILDCARD(BLOCK) that would now bind them.
	older map[string]map[*subscription]struct{}
	// stale is set when SUBSCOPE or WILDCARD may have changed for any pattern.
	stale bool
	news  chan struct{}
}

func (i *interest) review() {
	i.stale = true
	signal(i.news)
}

// asksOthers reports whether a subscription calls for a proxy, unless its topic has SUBSCOPE(QMGR). Interceptors and
// catch-alls do not: they are about what is published here.
func (sub *subscription) asksOthers() bool {
	return !sub.Proxy && !sub.LocalScope && sub.Level == 1 && !atOrBelow(sub.FullTopic, reservedTopic)
}

// proxyPattern is the subscription's pattern under WSCHEMA(TOPIC), widened if it cannot be said there.
func (sub *subscription) proxyPattern() string {
	switch p := sub.pattern(); {
	case sub.Wildcards != sdk.CharWildcards:
		return p.text
	case p.glob == nil:
		return strings.Join(p.stem, "/")
	default:
		return BranchPattern(strings.Join(p.stem, "/"))
	}
}

// localScope reports whether the topic objects above n give SUBSCOPE(QMGR).
func (n *node) localScope() bool {
	for ; n != nil; n = n.parent {
		if object := n.object.Load(); object != nil && object.LocalSubscriptions != AsParent {
			return object.LocalSubscriptions == Yes
		}
	}
	return false
}

// takesOnlyLocal reports whether a subscription turns down what other brokers publish.
func (sub *subscription) takesOnlyLocal() bool {
	return sub.LocalScope || sub.audience != nil && sub.audience.node.localScope()
}

// SubscribesLocally reports whether SUBSCOPE(QMGR) holds for a pattern. It takes no lock.
func (b *Broker) SubscribesLocally(pattern string) bool {
	n, _ := b.tree.deepest(Stem(pattern))
	return n.localScope()
}

// Stem returns a pattern's levels before its first wildcard, under WSCHEMA(TOPIC).
func Stem(pattern string) []string {
	levels := strings.Split(pattern, "/")
	if first := slices.IndexFunc(levels, func(level string) bool { return level == oneLevel || level == anyLevels }); first >= 0 {
		return levels[:first]
	}
	return levels
}

// countSubscription notes that a subscription has come (1) or gone (-1).
func (b *Broker) countSubscription(sub *subscription, change int) {
	i := &b.relay.interest
	switch {
	case sub.Proxy:
		if b.relay.proxies += change; change < 0 {
			b.forgetUnfollowed(sub.FullTopic)
		}
	case i.counts != nil && sub.asksOthers():
		pattern := sub.proxyPattern()
		before := i.counts[pattern]
		if i.counts[pattern] += change; before+change == 0 {
			delete(i.counts, pattern)
			b.forgetUnfollowed(pattern)
		}
		older := i.older[pattern]
		if delete(older, sub); len(older) == 0 {
			delete(i.older, pattern)
		}
		if before == 0 || before+change == 0 || older != nil && len(older) == 0 {
			i.changed[pattern] = struct{}{}
			signal(i.news)
		}
	}
}

// InterestChanged is signalled when [Broker.InterestChanges] has something to tell. It is for one listener.
func (b *Broker) InterestChanged() <-chan struct{} { return b.relay.interest.news }

// InterestChanges gives the patterns that have changed since the last call. One that is wanted still may not have been
// for a moment, and must be asked for again. With all set, which the first call needs, it gives every pattern.
func (b *Broker) InterestChanges(all bool) map[string]Interest {
	b.lock()
	defer b.unlock()
	i := &b.relay.interest
	if all || i.stale {
		b.countAllSubscriptions()
		b.forgetUnfollowed(anyLevels)
	}
	changes := make(map[string]Interest, len(i.changed))
	for pattern := range i.changed {
		switch {
		case i.counts[pattern] == 0 || b.SubscribesLocally(pattern):
			changes[pattern] = Unwanted
		case i.older[pattern] != nil:
			changes[pattern] = WantedPastBlocks
		default:
			changes[pattern] = Wanted
		}
	}
	i.changed, i.stale = map[string]struct{}{}, false
	return changes
}

func (b *Broker) countAllSubscriptions() {
	i := &b.relay.interest
	i.counts, i.older = map[string]int{}, map[string]map[*subscription]struct{}{}
	if i.changed == nil {
		i.changed = map[string]struct{}{}
	}
	b.subscriptions.Scan(func(_ string, sub *subscription) bool {
		if !sub.asksOthers() {
			return true
		}
		pattern := sub.proxyPattern()
		i.counts[pattern]++
		i.changed[pattern] = struct{}{}
		if slices.ContainsFunc(b.blocksBelow(sub.pattern()), func(branch string) bool { return !sub.blocked(branch) }) {
			if i.older[pattern] == nil {
				i.older[pattern] = map[*subscription]struct{}{}
			}
			i.older[pattern][sub] = struct{}{}
		}
		return true
	})
}
