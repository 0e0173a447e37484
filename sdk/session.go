package sdk

import "context"

// A Session is one client's use of the broker. Its methods may be called from several goroutines; calls
// from one goroutine take effect in order, except that nothing waits behind a Send that is being slowed
// but later sends and transactions that send.
//
// Send, Commit and Settle return before the outcome is known, so that a caller can keep many in flight.
// Each calls done, unless it is nil, exactly once, perhaps before returning and perhaps on another
// goroutine. done must neither block nor call the session. Sends and transactions that send are answered
// in the order they were made. The slices given to these three belong to the session until then.
//
// Once a session has ended, every call fails with the reason that it ended.
type Session interface {
	Info() SessionInfo

	// Send publishes or puts messages, each succeeding or failing by itself, and answers with one result for
	// each. A persistent message is on disk by then. Send blocks while the broker is slowing this sender.
	Send(ctx context.Context, batch []Send, done func([]Result))
	// Commit applies all of tx or none of it, also across a crash, and answers with a result for each send or
	// with an error. After an error its deliveries are still unsettled. If some came from other brokers' queue points, it
	// takes effect only by the time of its answer, and fails if they are settled or their consumer ends before that.
	Commit(ctx context.Context, tx Transaction, done func([]Result, error))

	// Subscribe creates or resumes a subscription and attaches a consumer to it. If the subscription delivers
	// to a provided queue, the consumer is only its handle and receives nothing, unless it has FollowDest.
	Subscribe(ctx context.Context, s Subscription, options ConsumerOptions) (Subscribed, error)
	// Inspect describes a named subscription that the session's user could resume.
	Inspect(ctx context.Context, name string) (Subscription, error)
	// Unsubscribe deletes a named subscription with its backlog, ending this session's consumers of it. It is
	// ReasonSubscriptionInUse while another session is attached, unless the subscription is shared and
	// WithSession: this session then only leaves it.
	Unsubscribe(ctx context.Context, name string) error
	// RequestRetained queues the retained publications that match a consumer's subscription, and returns how
	// many. With none it fails with ReasonNoRetained.
	RequestRetained(ctx context.Context, consumer ConsumerID) (int, error)

	// Consume attaches a consumer to a queue, or to an alias of one.
	Consume(ctx context.Context, from Source, options ConsumerOptions) (ConsumerID, error)
	// Credit lets the broker deliver n more messages to a consumer, which starts with none. A negative n takes
	// credit back.
	Credit(consumer ConsumerID, n int)
	// Drain has the broker deliver what is waiting, as far as the consumer's credit goes, and then cancel the
	// rest of the credit and report Drained.
	Drain(consumer ConsumerID)
	// Resume lifts a consumer's suspension.
	Resume(consumer ConsumerID)
	// Receive waits for events and returns all that are ready, in order. The slice is the caller's until the next
	// call, and one goroutine calls it at a time. An error other than ctx's means that the session has ended.
	Receive(ctx context.Context) ([]Event, error)
	// Settle says what became of deliveries, and answers once that is on disk. Unknown tags are ignored.
	Settle(settlements []Settlement, done func(error))
	// Detach ends a consumer. What it has not settled goes back marked as Redelivered, the oldest with the outcome
	// Abandon. A non-durable subscription ends with its last consumer. Receive may still return events for it,
	// which are to be ignored.
	Detach(ctx context.Context, consumer ConsumerID) error

	// CreateQueue makes a dynamic queue from a model queue and returns its name. A final "*" in name is
	// replaced to make it unique. An empty name means "AMQ.*". An empty model means SYSTEM.DEFAULT.MODEL.QUEUE,
	// or another temporary model if the user may not use that. A temporary queue ends with the session, and no
	// other session can read it.
	//
	// The model [TemporaryTopic] gives the string of a topic that is private in the same way, and is under no topic
	// object.
	CreateQueue(ctx context.Context, model, name string) (string, error)
	// DeleteQueue deletes a dynamic queue with its messages, or a temporary topic.
	DeleteQueue(ctx context.Context, name string) error
	// Resolve checks that the session could send to a destination, and says what it is.
	Resolve(ctx context.Context, to Destination) (Destination, error)

	// State returns what transactions have saved for this client id. A dump carries the keys that start with "sub/",
	// which describe subscriptions, to another broker, and leaves out the rest.
	State(ctx context.Context) (map[string][]byte, error)

	// Command runs one MQSC command with the rights of the session's user. It calls reply once, or for a long
	// DISPLAY several times. A command that fails is a reply and no error.
	Command(ctx context.Context, text string, reply func(Reply) error) error

	// Close ends the session, and returns once all that it had settled or been answered about is on disk.
	Close(ctx context.Context, options CloseOptions) error
}

// A Reply is the answer to an MQSC command, or a part of it.
type Reply struct {
	OK bool
	// ID is MQ's message id, such as "AMQ8409I".
	ID       string
	Reason   Reason
	Message  string
	Warnings []string
	// Objects are what DISPLAY found, each starting with its name.
	Objects [][]Attribute
}

// An Attribute is a keyword and its value as DISPLAY shows it.
type Attribute struct {
	Key, Value string
	// Bare marks one that is shown as its value alone, such as NOSHARE.
	Bare bool
}
