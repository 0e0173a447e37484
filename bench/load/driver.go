package load

import (
	"context"
	"time"
)

// A Driver is a client library that runs in this process. Its connections stop working when the context that made
// them ends.
type Driver interface {
	// Publisher connects a client that sends to a destination.
	Publisher(ctx context.Context, s Shape, to Destination) (Publisher, error)
	// Subscriber connects a client, and returns once its subscription is in force. The name is unique.
	Subscriber(ctx context.Context, s Shape, from Destination, name string, take Take) (Subscriber, error)
}

// A Destination is a queue or a topic. A subscriber's topic may end in "/#".
type Destination struct {
	Name  string
	Queue bool
	// Since, unless it is zero, starts a subscription in the past.
	Since time.Time
}

// A Message has a Topic at or under its publisher's destination. Kind and Order are its properties, unless they are zero.
type Message struct {
	Topic string
	Body  []byte
	Kind  string
	Order int64
}

// A Publisher is a connected client that sends. Unless it is a Holder, it has finished with the body when Publish returns.
type Publisher interface {
	// Publish may leave the message in a buffer. It waits while the shape's InFlight are unanswered.
	Publish(ctx context.Context, m Message) error
	// Flush sends what is in the buffer, and waits for the answers that are due.
	Flush(ctx context.Context) error
	Close()
}

// A Holder is a Publisher that keeps each body until Holds more have followed it.
type Holder interface{ Holds() int }

// Take is given each body that arrives, and must not keep it.
type Take func(body []byte) (last bool, err error)

// A Subscriber is a connected client that receives.
type Subscriber interface {
	// Receive returns once it has taken the last body, and the broker has its acknowledgements.
	Receive(ctx context.Context) error
	// Close also deletes a durable subscription.
	Close()
}

// A Connector readies a workload's clients. The context bounds the whole trial.
type Connector interface {
	Connect(ctx context.Context, s Shape) (Trial, error)
}

// A Trial is a workload's clients, connected and waiting. Run is timed, and Close is not.
type Trial interface {
	// Run publishes for a time, and fails unless every subscriber then gets each message once and in order.
	Run(duration time.Duration) (Tally, error)
	Close()
}

// A Tally is what a trial's clients saw.
type Tally struct {
	// Count is of publications, deliveries, requests or connections, as the shape has it.
	Count uint64
	// Latencies are the times from publishing to receiving, for a sample of the deliveries.
	Latencies []time.Duration
}
