package queued

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"fmt"

	"github.com/graftmq/graftmq/internal/broker"
	"github.com/graftmq/graftmq/internal/status"
	"github.com/graftmq/graftmq/internal/validate"
	"github.com/graftmq/graftmq/sdk"
)

// The names of the interface's subscriptions start with one of these, so that a search for a subscriber reads no others.
const (
	namedPrefix   = "queued:"
	unnamedPrefix = "queued-to:"
)

// correlationIDBytes is the length of MQ's CorrelId, and so of a DESTCORL. A shorter one is filled up with zeros.
const correlationIDBytes = 24

// A subscriber is what MQ calls a traditional identity: where the publications go, and the correlation id that they get.
type subscriber struct {
	// broker is empty for this one.
	queue, broker string
	// correlationID has no zeros at its end.
	correlationID string
}

func newSubscriber(b *broker.Broker, queue, at string, correlationID []byte) subscriber {
	if b.IsHere(at) {
		at = ""
	}
	return subscriber{queue, at, string(bytes.TrimRight(correlationID, "\x00"))}
}

// replyTo names the broker too, since a reply queue is at the message's origin unless it says otherwise.
func replyTo(m *sdk.Message) (queue, at string) {
	return m.ReplyTo.Queue, cmp.Or(m.ReplyTo.Broker, m.Origin)
}

// subscriberOf takes a command's QName and QMgrName, which default to its reply queue.
func subscriberOf(b *broker.Broker, m *sdk.Message, queue, at string, correlated bool) (subscriber, error) {
	replyQueue, replyBroker := replyTo(m)
	var correlationID []byte
	if correlated {
		correlationID = m.CorrelationID
	}
	s := newSubscriber(b, cmp.Or(queue, replyQueue), cmp.Or(at, replyBroker), correlationID)
	if s.queue == "" {
		return s, sdk.Errorf(reasonQueueName, "the command needs a QName or a reply queue, to say which subscriber it is about")
	}
	if err := validate.Name("queue", s.queue); err != nil {
		return s, sdk.Errorf(reasonQueueName, "%s", validate.Detail(err))
	}
	if err := validate.Name("broker", cmp.Or(s.broker, b.Name())); err != nil {
		return s, sdk.Errorf(reasonBrokerName, "%s", validate.Detail(err))
	}
	if correlated && (s.correlationID == "" || len(s.correlationID) > correlationIDBytes) {
		return s, sdk.Errorf(reasonCorrelationID, "CorrelAsId needs a correlation id of 1 to %d bytes that are not all zero", correlationIDBytes)
	}
	return s, nil
}

func (s subscriber) address() string {
	return sdk.Address{Queue: s.queue, Broker: s.broker}.QueueAddress()
}

func (s subscriber) prefix() string {
	return fmt.Sprintf("%s%s:%X:", unnamedPrefix, s.address(), s.correlationID)
}

// nameFor names a subscription that has no SubName. A repeated command arrives at the same name, and so makes no second one.
func (s subscriber) nameFor(topic, filter string) string {
	digest := sha256.Sum256(fmt.Appendf(nil, "%q %q", topic, filter))
	return fmt.Sprintf("%s%X", s.prefix(), digest[:10])
}

func subscriberTo(b *broker.Broker, sub status.Subscription) subscriber {
	return newSubscriber(b, sub.Queue, sub.QueueBroker, sub.CorrelationID)
}

// named lists those of its subscriptions that have a SubName.
func (s subscriber) named(b *broker.Broker) (found []status.Subscription) {
	for sub := range b.Subscriptions(namedPrefix) {
		if subscriberTo(b, sub) == s {
			found = append(found, sub)
		}
	}
	return found
}

// subscriptions lists them all, whoever owns them.
func (s subscriber) subscriptions(b *broker.Broker) []status.Subscription {
	found := s.named(b)
	for sub := range b.Subscriptions(s.prefix()) {
		found = append(found, sub)
	}
	return found
}

// subscription finds the one with that topic and filter.
func (s subscriber) subscription(b *broker.Broker, topic, filter string) (status.Subscription, bool) {
	if sub, exists := b.Subscription(s.nameFor(topic, filter)); exists {
		return sub, true
	}
	for _, sub := range s.named(b) {
		if sub.FullTopic == topic && sub.Selector == filter {
			return sub, true
		}
	}
	return status.Subscription{}, false
}
