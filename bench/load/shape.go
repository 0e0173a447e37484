// Package load makes the traffic of a workload and checks what arrives. It knows no protocol and no broker.
package load

import (
	"cmp"
	"fmt"
	"sync/atomic"
	"time"
)

// A Protocol is how clients reach a broker.
type Protocol string

// Native stands for each broker's own protocol and client. With any other, every broker has the same client.
const (
	Native    Protocol = "native"
	MQTT      Protocol = "MQTT"
	WebSocket Protocol = "MQTT over WebSocket"
	AMQP      Protocol = "AMQP"
	JMS       Protocol = "JMS"
	STOMP     Protocol = "STOMP"
	HTTP      Protocol = "HTTP"
)

// A Pattern is what the clients do while the clock runs.
type Pattern int

const (
	// Stream publishes to subscribers that are already there.
	Stream Pattern = iota
	// RequestReply has a responder send each message back, and the requester wait for it before sending the next.
	RequestReply
	// Drain takes a backlog that was put on a queue beforehand.
	Drain
	// Replay subscribes to a topic from before a backlog was published on it. Nothing is acknowledged, since nothing is removed.
	Replay
	// Reconnect has the subscribers connect, subscribe, take one message and leave, over and over.
	Reconnect
)

// Every broker has these queues. A trial leaves them empty.
const (
	PersistentQueue    = "PERSISTENT"
	NonPersistentQueue = "NONPERSISTENT"
	ReplyQueue         = "REPLIES"
)

// HistoryTopic keeps its publications, for Replay.
const HistoryTopic = "history"

// Members is how many a broker has for a replicated shape.
const Members = 3

// Queues lists them.
var Queues = []string{PersistentQueue, NonPersistentQueue, ReplyQueue}

// A Shape describes traffic. Its zero values are one publisher, one subscriber, one topic and bodies of 1 KiB.
// Each publisher and subscriber has a connection of its own.
type Shape struct {
	Protocol Protocol
	TLS      bool
	Pattern  Pattern

	Publishers, Subscribers int
	Bytes                   int
	// Topics is how many topics the messages are spread over. Subscribers take them all with one wildcard.
	Topics int
	// Queue sends to a queue instead of a topic.
	Queue bool
	// Properties gives each message a kind that varies, and an order number that never repeats.
	Properties bool
	// Selectors is how many subscriptions the subscriber has, each with a selector kind = 'kN'. Every message is
	// of the kind in the middle, and the other subscriptions must get nothing.
	Selectors int

	// Persistent messages go to a queue or to durable subscribers, and are acknowledged.
	Persistent bool
	// ExactlyOnce is MQTT's QoS 2.
	ExactlyOnce bool
	// InFlight bounds a publisher's persistent messages that the broker has not yet answered.
	InFlight int
	// Transaction is how many messages are committed together.
	Transaction int

	// Replicated has three members of each broker keep a copy of every message.
	Replicated bool
	// Encrypted has GraftMQ encrypt its store.
	Encrypted bool

	// Pace is how many messages a publisher sends in a second. Zero is as many as it can.
	Pace int
	// Unbounded lets publishers run any distance ahead of subscribers, so that the broker has to hold the backlog.
	Unbounded bool
	// Backlog is how many messages Drain or Replay finds.
	Backlog int
	// Churn has subscriptions and temporary queues come and go meanwhile.
	Churn bool
	// CountDeliveries counts what subscribers get, instead of what is published.
	CountDeliveries bool
}

// WithDefaults fills in the zero values.
func (s Shape) WithDefaults() Shape {
	s.Protocol, s.Bytes = cmp.Or(s.Protocol, Native), cmp.Or(s.Bytes, 1024)
	s.Publishers, s.Subscribers, s.Topics = max(s.Publishers, 1), max(s.Subscribers, 1), max(s.Topics, 1)
	return s
}

// Window is how far a publisher may run ahead of the subscribers, or zero for any distance. It keeps a short run from
// timing only how fast buffers fill, and is far more than any broker needs to stay busy.
func (s Shape) Window() int {
	const messages, bytes, deliveries = 8192, 32 << 20, 100_000
	switch {
	case s.Pattern == RequestReply:
		return 1
	case s.Unbounded || s.Pattern != Stream:
		return 0
	}
	return max(min(messages, bytes/s.Bytes, deliveries/s.Subscribers)/s.Publishers, 1)
}

// Destination returns a new topic, or the queue or history that suits the shape.
func (s Shape) Destination() Destination {
	switch {
	case s.Pattern == Replay:
		return Destination{Name: HistoryTopic, Since: time.Now()}
	case !s.Queue:
		return Destination{Name: uniqueName()}
	case s.Persistent:
		return Destination{Name: PersistentQueue, Queue: true}
	}
	return Destination{Name: NonPersistentQueue, Queue: true}
}

// names sets each trial's topics and subscriptions apart from those of the trials before it on the same broker.
var names atomic.Uint64

func uniqueName() string { return fmt.Sprint("bench", names.Add(1)) }
