package broker

import (
	"cmp"

	"github.com/graftmq/graftmq/internal/format"
	"github.com/graftmq/graftmq/internal/rights"
	"github.com/graftmq/graftmq/internal/temporary"
	"github.com/graftmq/graftmq/sdk"
)

func (b *Broker) isTemporaryQueue(name string) bool {
	if !sdk.IsTemporary(name) {
		return false
	}
	q, exists := b.queues.Get(name)
	return exists && q.Type == format.LocalQueue && q.Permanence == format.TemporaryDynamic
}

// temporaryModel is the default model queue or, for a user who may not use that, the first temporary one that it may.
func (s *Session) temporaryModel() string {
	if s.authorizeQueue(rights.Get, format.DefaultModelQueue) != nil {
		for _, q := range s.broker.queues.Models() {
			if q.Permanence == format.TemporaryDynamic && s.authorizeQueue(rights.Get, q.Name) == nil {
				return q.Name
			}
		}
	}
	return format.DefaultModelQueue
}

// createTemporaryTopic is for a user who may subscribe under TEMP, or make a temporary queue.
func (s *Session) createTemporaryTopic() (string, error) {
	b := s.broker
	if err := b.AuthorizeTopic(s.principal, rights.Subscribe, temporary.Branch); err != nil && s.authorizeQueue(rights.Get, s.temporaryModel()) != nil {
		return "", err
	}
	if err := s.checkHandles(); err != nil {
		return "", err
	}
	topic := temporary.NewTopic(b.Name())
	if s.temporaryTopics == nil {
		s.temporaryTopics = map[string]struct{}{}
	}
	b.temporaryTopics[topic], s.temporaryTopics[topic] = s, struct{}{}
	return topic, nil
}

func (b *Broker) deleteTemporaryTopic(topic string) {
	for _, sub := range b.subscribersAt(topic) {
		if sub.reachesTemporaryTopic(topic, b) {
			b.deleteSubscription(sub, temporary.TopicGone(topic))
		}
	}
	delete(b.temporaryTopics[topic].temporaryTopics, topic)
	delete(b.temporaryTopics, topic)
}

// checkTemporaryTopic fails for one of this broker's that has gone.
func (b *Broker) checkTemporaryTopic(topic string) error {
	if b.IsHere(temporary.HomeOf(topic)) && b.temporaryTopics[topic] == nil {
		return temporary.TopicGone(topic)
	}
	return nil
}

func (s *Session) checkOwnsTopic(topic string) error {
	if s.broker.temporaryTopics[topic] == s {
		return nil
	}
	return cmp.Or(s.broker.checkTemporaryTopic(topic), temporary.NotOwner(topic))
}

// reachesTemporaryTopic reports whether a subscription whose pattern matches a temporary topic may have its publications.
// At its home that takes naming it outright, which only its owner can do. Elsewhere they may only be passed on.
func (sub *Subscription) reachesTemporaryTopic(topic string, b *Broker) bool {
	if b.IsHere(temporary.HomeOf(topic)) {
		return !sub.Proxy && sub.FullTopic == topic
	}
	return sub.Proxy
}
