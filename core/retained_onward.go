package core

import (
	"bytes"
	"slices"
	"strings"

	"github.com/graftmq/graftmq/sdk"
)

// A broker keeps another's retained publication only while it would also hear of the next. A later subscriber
// makes it ask again, and so never gets one that has long been replaced or cleared.

// retainedMatching lists the retained publications whose topics a pattern matches.
func (b *Broker) retainedMatching(text string) (found []*retained) {
	p, err := parsePattern(text, sdk.TopicWildcards)
	if err != nil {
		return nil
	}
	for _, n := range b.tree.matching(&p, func(n *node) bool { return n.retainedBelow > 0 }) {
		if n.retained != nil {
			found = append(found, n.retained)
		}
	}
	return found
}

func (b *Broker) scopeAt(topic string) scope {
	return b.scopeOf(topic, new(b.resolveAttributes(topic)))
}

func (b *Broker) sendRetained(r *retained, to *subscription) {
	if !instantOf(r.content.ExpiresAt).reached(b.now) {
		b.copyRetained(r, &offer{subscription: to}, b.nextNumber())
	}
}

// offerRetainedToProxy skips those in offered, and adds the rest to it.
func (b *Broker) offerRetainedToProxy(sub *subscription, offered map[*retained]bool) {
	for _, r := range b.retainedMatching(sub.FullTopic) {
		if !offered[r] && b.proxyVerdict(sub.neighbour(), b.scopeAt(r.content.Topic), r.from) == Considered {
			offered[r] = true
			b.sendRetained(r, sub)
		}
	}
}

// offerRetainedToHosts gives a branch's hosts what was retained before they were.
func (b *Broker) offerRetainedToHosts(shared *branch) {
	if len(shared.Hosts) == 0 {
		return
	}
	for _, r := range b.retainedMatching(BranchPattern(shared.Object.Topic)) {
		in := b.scopeAt(r.content.Topic)
		if host := b.hostFor(in, r.from, r.content); host != nil && in.branch == shared {
			b.sendRetained(r, host)
		}
	}
}

// follows reports whether the broker asks for a topic's publications where one came from.
func (b *Broker) follows(topic string, from *journey) bool {
	stands := func(branch string) bool { return branch == "" || atOrBelow(topic, branch) }
	if from.way == toHost || slices.ContainsFunc(b.relay.routing.Standing[from.cluster], stands) {
		return true
	}
	in := b.scopeAt(topic)
	asks := func(sub *subscription) bool {
		if sub.Proxy {
			return b.proxyVerdict(sub.neighbour(), in, from) == Considered
		}
		return sub.asksOthers() && !sub.takesOnlyLocal()
	}
	audiences := b.tree.audiences(topic)
	// The proxy for a glob is wider than the glob.
	for n, _ := b.tree.deepest(strings.Split(topic, "/")); n != nil; n = n.parent {
		if globs := n.globs.Load(); globs != nil {
			audiences = append(audiences, *globs...)
		}
	}
	return slices.ContainsFunc(audiences, func(a *audience) bool {
		return slices.ContainsFunc(a.plain, asks) || slices.ContainsFunc(a.selecting, asks)
	})
}

// forgetUnfollowed drops other brokers' retained publications that match a pattern and would now go stale.
func (b *Broker) forgetUnfollowed(pattern string) {
	if b.relay.relayedRetained == 0 {
		return
	}
	for _, r := range b.retainedMatching(pattern) {
		if r.from != nil && !b.follows(r.content.Topic, r.from) {
			b.dropRetained(b.tree.find(r.content.Topic))
		}
	}
}

// outdated reports whether the topic already retains an arrival, or a later one. Only clocks can order the
// publications of two brokers, and every broker must come to the same answer.
func (b *Broker) outdated(p *publication) bool {
	n, complete := b.tree.deepest(p.target.levels)
	if !complete || n.retained == nil {
		return false
	}
	m, kept := p.content, n.retained.content
	switch {
	case m.Origin == kept.Origin && !p.arrival.catchUp:
		return false
	case !m.Timestamp.Equal(kept.Timestamp):
		return m.Timestamp.Before(kept.Timestamp)
	}
	return m.Origin < kept.Origin || m.Origin == kept.Origin && bytes.Equal(m.ID, kept.ID)
}

func (b *Broker) retainArrival(p *publication, group uint64) {
	key := relayedKey(p.content.Topic)
	value := Parcel{p.content, &Transit{Route: p.arrival.String()}}.Append(make([]byte, 0, p.body.size))
	// Reading it back gives a message that does not pin the batch that it came in.
	if b.restoreRelayed(key, value, group) == nil && p.content.Persistent {
		b.journal.put(key, value)
	}
}

func (b *Broker) recoverRelayed(key, value []byte) error { return b.restoreRelayed(key, value, 0) }

func decodeRelayed(key, value []byte) (*sdk.Message, *journey, error) {
	parcel, err := DecodeParcel(value)
	if err != nil {
		return nil, nil, damaged(key)
	}
	from, err := parseJourney(parcel.Transit)
	if err != nil {
		return nil, nil, damaged(key)
	}
	return parcel.Message, from, nil
}

func (b *Broker) restoreRelayed(key, value []byte, group uint64) error {
	m, from, err := decodeRelayed(key, value)
	if err != nil {
		return err
	}
	b.retain(m, group).from = from
	b.relay.relayedRetained++
	return nil
}
