package broker

import (
	"context"
	"slices"
	"strings"

	"github.com/graftmq/graftmq/core"
	"github.com/graftmq/graftmq/internal/monitor"
	"github.com/graftmq/graftmq/internal/status"
)

// TopicStatuses visits the nodes of the tree that a pattern matches, in about the order of their strings, until visit returns false.
func (b *Broker) TopicStatuses(ctx context.Context, pattern core.Pattern, visit func(status.Topic) bool) error {
	return b.retained.Nodes(ctx, pattern, func(topic string, retains bool) bool { return visit(b.describeNode(topic, retains)) })
}

// Branch returns the node of a topic string, in which wildcards are plain characters.
func (b *Broker) Branch(ctx context.Context, topic string) (_ status.Branch, exists bool, _ error) {
	below, err := b.retained.Branch(ctx, topic)
	return status.Branch{Node: b.describeNode(topic, below.Retains), Branch: below}, below.Publications > 0 || b.router.Find(topic) != nil, err
}

// describeNode takes the lock.
func (b *Broker) describeNode(topic string, retains bool) status.Topic {
	n, found := b.router.Find(topic), status.Topic{Topic: topic, Attributes: *b.router.Resolve(topic).Attributes, Retained: retains}
	b.monitor.Lock()
	defer b.monitor.Unlock()
	if n != nil && n.Object() != nil {
		found.Object = n.Object().Name
	}
	found.Publishers, found.Subscribers, found.Shared = b.activity.Publishers(n), len(b.subscribersAt(topic)), b.network.ClusterTopic(topic)
	found.HistoryCount, found.HistoryBytes = b.histories.Of(&found.Attributes).Size()
	return found
}

func (b *Broker) subscribersAt(topic string) (subs []*Subscription) {
	for routed := range b.router.Subscribers(topic) {
		subs = append(subs, SubscriptionOf(routed))
	}
	return subs
}

// Subscribers returns the subscriptions whose patterns reach a topic, oldest first.
func (b *Broker) Subscribers(topic string) (statuses []status.Subscription) {
	y := b.monitor.Lock()
	for _, sub := range b.subscribersAt(topic) {
		statuses = append(statuses, sub.status())
		y.Step()
	}
	b.monitor.Unlock()
	slices.SortFunc(statuses, func(a, b status.Subscription) int { return strings.Compare(a.ID, b.ID) })
	return statuses
}

// Publishers returns the open sessions that have published on a topic.
func (b *Broker) Publishers(topic string) (statuses []status.Publisher) {
	y := b.monitor.Lock()
	defer b.monitor.Unlock()
	if b.activity.Publishers(b.router.Find(topic)) == 0 {
		return nil
	}
	for s := range monitor.Each(&b.sessions, y.Step) {
		if use := s.publishing[topic]; use != nil {
			count, last := use.Published()
			statuses = append(statuses, status.Publisher{Connection: s.info.ID, Published: count, LastPublished: last})
		}
	}
	return statuses
}
