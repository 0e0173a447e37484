package core

import (
	"iter"
	"slices"
	"strings"
	"time"

	"github.com/graftmq/graftmq/sdk"
)

// A TopicStatus is the state of one node of the topic tree.
type TopicStatus struct {
	Topic string
	// Object is the topic object at this very node, if there is one.
	Object     string
	Attributes ResolvedAttributes
	// Shared is the cluster topic at or above it, if there is one.
	Shared   *ClusterTopic
	Retained bool
	// Publishers counts the open sessions that have published here, and Subscribers the subscriptions whose
	// patterns reach here.
	Publishers, Subscribers int
}

// TopicStatuses lists the nodes of the tree that a pattern matches, in the order of their strings.
func (b *Broker) TopicStatuses(text string) (iter.Seq[TopicStatus], error) {
	p, err := parsePattern(text, sdk.TopicWildcards)
	if err != nil {
		return nil, err
	}
	return func(yield func(TopicStatus) bool) {
		for _, n := range b.tree.matching(&p, func(*node) bool { return true }) {
			if !yield(b.topicStatus(n)) {
				return
			}
		}
	}, nil
}

// topicStatus takes the lock.
func (b *Broker) topicStatus(n *node) TopicStatus {
	status := TopicStatus{Topic: n.topic, Attributes: b.resolveAttributes(n.topic)}
	if object := n.object.Load(); object != nil {
		status.Object = object.Name
	}
	b.lock()
	defer b.unlock()
	status.Retained, status.Publishers, status.Subscribers = n.retained != nil, n.publishers, len(b.subscribersAt(n.topic))
	status.Shared = b.relay.sharing(n.topic)
	return status
}

func (b *Broker) subscribersAt(topic string) []*subscription {
	var subs []*subscription
	for _, a := range b.tree.audiences(topic) {
		subs = append(subs, a.members()...)
	}
	return slices.DeleteFunc(subs, func(sub *subscription) bool { return sub.blocked(topic) })
}

// Subscribers returns the subscriptions whose patterns reach a topic, oldest first.
func (b *Broker) Subscribers(topic string) []SubscriptionStatus {
	b.lock()
	defer b.unlock()
	var statuses []SubscriptionStatus
	for _, sub := range b.subscribersAt(topic) {
		statuses = append(statuses, sub.status())
	}
	slices.SortFunc(statuses, func(a, b SubscriptionStatus) int { return strings.Compare(a.ID, b.ID) })
	return statuses
}

// A PublisherStatus is one session's use of a topic.
type PublisherStatus struct {
	Connection    string
	Published     uint64
	LastPublished time.Time
}

// Publishers returns the open sessions that have published on a topic.
func (b *Broker) Publishers(topic string) []PublisherStatus {
	b.lock()
	defer b.unlock()
	if n := b.tree.find(topic); n == nil || n.publishers == 0 {
		return nil
	}
	var statuses []PublisherStatus
	b.sessions.Scan(func(id string, s *Session) bool {
		if p := s.publishing[topic]; p != nil {
			statuses = append(statuses, PublisherStatus{Connection: id, Published: p.count, LastPublished: p.last})
		}
		return true
	})
	return statuses
}
