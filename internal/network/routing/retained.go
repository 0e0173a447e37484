package routing

import (
	"bytes"
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	"github.com/graftmq/graftmq/core"
	"github.com/graftmq/graftmq/internal/broker"
	"github.com/graftmq/graftmq/internal/format"
	"github.com/graftmq/graftmq/internal/monitor"
	"github.com/graftmq/graftmq/internal/queue"
	"github.com/graftmq/graftmq/internal/retained"
	"github.com/graftmq/graftmq/sdk"
)

// Offers implements [broker.Network].
func (t *Table) Offers(r *retained.Publication, sub *broker.Subscription) bool {
	switch {
	case t.stale(r):
		return false
	case sub.Proxy:
		return t.proxyVerdict(sub.Neighbour(), t.scopeAt(r.Topic()).narrowedBy(r.Message), parsePath(r.Path)) == core.Considered
	}
	return r.Path == "" || !sub.TakesOnlyLocal()
}

// InboundOf implements [broker.Network].
func (*Table) InboundOf(path string) *broker.Inbound {
	if from := parsePath(path); from != nil {
		return &broker.Inbound{Path: from}
	}
	return nil
}

// hostsOf stands for the hosts of a cluster topic, as they are offered what was retained before they were its hosts.
type hostsOf struct {
	table *Table
	topic string
}

func (h hostsOf) Terms() retained.Terms {
	pattern, _ := core.ParsePattern(BranchPattern(h.topic), sdk.TopicWildcards) // The topic object has been checked.
	return retained.Terms{Name: hostPrefix + h.topic, Pattern: pattern}
}

func (h hostsOf) host(r *retained.Publication) *broker.Subscription {
	in := h.table.scopeAt(r.Topic()).narrowedBy(r.Message)
	if in.branch == nil || in.branch.Object.Topic != h.topic || h.table.stale(r) {
		return nil
	}
	return h.table.hostFor(in, parsePath(r.Path), r.Message)
}

func (h hostsOf) Wants(r *retained.Publication) bool { return h.host(r) != nil }

func (h hostsOf) Give(c retained.Copy) (waitsFor *queue.Queue, given bool) {
	if host := h.host(c.Publication); host != nil {
		return h.table.in.Subscriber(host).Give(c)
	}
	return nil, true
}

func (h hostsOf) Save(progress *format.Offer) {
	offers := h.table.forwarding.hostOffers
	if offers[h.topic] = progress; progress == nil {
		delete(offers, h.topic)
	}
	h.table.saveRouting()
}

// outdated reports whether the topic already retains an inbound publication, or a later one. Only clocks can order the
// publications of two brokers, and every broker must come to the same answer.
func (t *Table) outdated(p *broker.Publication) bool {
	r := t.in.Retained.At(p.Topic.String)
	if r == nil || t.stale(r) {
		return false
	}
	m, kept := p.Message, r.Message
	switch {
	case m.Origin == kept.Origin && !p.Inbound.CatchUp:
		return false
	case !m.Timestamp.Equal(kept.Timestamp):
		return m.Timestamp.Before(kept.Timestamp)
	}
	return m.Origin < kept.Origin || m.Origin == kept.Origin && bytes.Equal(m.ID, kept.ID)
}

// A RetainedNetwork is the other brokers, as far as their retained publications go.
type RetainedNetwork interface {
	// CatchUp returns once this broker has what others retain under a pattern that it subscribes to. The error says why
	// some may be missing.
	CatchUp(ctx context.Context, pattern string) error
	// Cleared is told that a publisher here has cleared a topic that is not kept home. It runs under the broker's lock, so
	// it neither waits nor calls the broker.
	Cleared(topic string, at time.Time)
}

// SetRetainedNetwork is for a broker that has neighbours.
func (t *Table) SetRetainedNetwork(network RetainedNetwork) {
	t.monitor.Lock()
	defer t.monitor.Unlock()
	t.forwarding.retained = network
	t.loadClearings()
}

// AwaitRetained implements [broker.Network]. Only a subscription with REQONLY(YES) waits: any other gets them whenever they come.
func (t *Table) AwaitRetained(ctx context.Context, y monitor.Yield, sub *broker.Subscription) (err error) {
	if network := t.forwarding.retained; network != nil && sub.RequestOnly && asksOthers(sub) && !sub.TakesOnlyLocal() {
		pattern := proxyPattern(sub)
		y.Unlocked(func() { err = network.CatchUp(ctx, pattern) })
	}
	return err
}

// A RetainedTopic describes a topic's retained publication.
type RetainedTopic struct {
	Topic     string
	Published time.Time
	// Home is set if the topic's publications never leave the broker.
	Home bool
	// Offered is set if the neighbour that was asked about would be sent it for a new proxy.
	Offered bool
}

// RetainedTopics shows visit, a page at a time and without the lock, the retained publications that a pattern matches.
func (t *Table) RetainedTopics(ctx context.Context, text string, to broker.Neighbour, visit func([]RetainedTopic) error) (failure error) {
	pattern, err := core.ParsePattern(text, sdk.TopicWildcards)
	if err != nil {
		return err
	}
	y := t.monitor.Lock()
	defer t.monitor.Unlock()
	err = t.in.Retained.Walk(ctx, y, pattern, func(page []*retained.Publication) bool {
		var topics []RetainedTopic
		for _, r := range slices.DeleteFunc(page, t.stale) {
			in := t.scopeAt(r.Topic()).narrowedBy(r.Message)
			offered := !r.Expired(t.monitor.Now()) && t.proxyVerdict(to, in, parsePath(r.Path)) == core.Considered
			topics = append(topics, RetainedTopic{r.Topic(), r.Message.Timestamp, in.home, offered})
		}
		y.Unlocked(func() { failure = visit(topics) })
		return failure == nil
	})
	return cmp.Or(failure, err)
}

// eachRetained shows visit the retained publications of those topics that have one.
func (t *Table) eachRetained(y monitor.Yield, topics []string, visit func(*retained.Publication)) error {
	const pageSize = 256
	for page := range slices.Chunk(topics, pageSize) {
		if err := t.in.Retained.Load(y, page...); err != nil {
			return err
		}
		for _, topic := range page {
			if r := t.in.Retained.At(topic); r != nil && !t.stale(r) {
				visit(r)
			}
		}
		y.Pause()
	}
	return nil
}

// TickOffRetained deletes from published the topics that retain what was published at those times, or later.
func (t *Table) TickOffRetained(published map[string]time.Time) error {
	topics := slices.Collect(maps.Keys(published))
	y := t.monitor.Lock()
	defer t.monitor.Unlock()
	return t.eachRetained(y, topics, func(r *retained.Publication) {
		if !r.Message.Timestamp.Before(published[r.Topic()]) {
			delete(published, r.Topic())
		}
	})
}

// DropRetained removes the retained publications that were published at those times, by topic, and counts them.
func (t *Table) DropRetained(ctx context.Context, published map[string]time.Time) (dropped int, err error) {
	topics := slices.Collect(maps.Keys(published))
	err = t.in.Change(ctx, func(y monitor.Yield) error {
		return t.eachRetained(y, topics, func(r *retained.Publication) {
			if r.Message.Timestamp.Equal(published[r.Topic()]) {
				t.in.Retained.Drop(r.Topic())
				dropped++
			}
		})
	})
	return dropped, err
}
