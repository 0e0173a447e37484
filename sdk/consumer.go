package sdk

import "time"

// A ConsumerID identifies a consumer within its session. It is never zero, and never used twice.
type ConsumerID uint64

// WholeSession stands in for a consumer in [Session.Credit], to report that the session keeps nothing of its n oldest
// deliveries that it has not yet reported. After the first report, which may be of 0, the broker bounds the memory of
// the rest. Package transit makes these reports for every transport.
const WholeSession ConsumerID = 0

const (
	// MinTransitWindow is the least that the broker delivers ahead of a session's reports, in bytes.
	MinTransitWindow = 64 << 10
	// TransitOverhead is what a message counts for in transit, besides its Size.
	TransitOverhead = 512
)

// A Source is a queue, and which of its messages a consumer wants.
type Source struct {
	Queue    string
	Selector string
	// MessageID and CorrelationID, if set, are looked up in an index.
	MessageID     []byte
	CorrelationID []byte
	// Browse delivers each message once and leaves it on the queue. There is nothing to settle.
	Browse bool
	// Exclusive keeps other consumers off the queue.
	Exclusive bool
	// Gather takes from every point of a partitioned queue. Otherwise one point serves the consumer: the broker's
	// own, if it has one.
	Gather bool
}

// ConsumerOptions say how messages are handed over.
type ConsumerOptions struct {
	// AutoAck removes each message as it is delivered, so one can be lost with the connection.
	AutoAck bool
	// SuspendAfter, unless zero, suspends the consumer once it has returned that many deliveries in a row, so
	// that an outage behind it does not empty the queue into the backout queue. What it returns while
	// suspended is only released.
	SuspendAfter int
	// SuspendFor, unless zero, lifts a suspension after that long. Otherwise it takes [Session.Resume].
	SuspendFor time.Duration
	// FollowDest has a subscriber take messages from its subscription's provided queue, if it has one. That takes GET
	// on the queue.
	FollowDest bool
}

// An Event is news for one of a session's consumers.
type Event struct {
	Kind     EventKind
	Consumer ConsumerID

	// Message, Tag and Sequence are set for Delivered.
	Message *Message
	// Tag settles the delivery. It is zero if there is nothing to settle.
	Tag DeliveryTag
	// Sequence identifies this copy within the broker, and is the same when it is delivered again, even after
	// a restart.
	Sequence uint64

	// Err is set for Ended, and for Drained if a point of a partitioned queue could not be asked.
	Err error
}

// An EventKind says what an [Event] is about. Ignore kinds that you do not know.
type EventKind int

const (
	// Delivered hands over a message and uses one credit.
	Delivered EventKind = iota
	// Drained answers [Session.Drain]. The consumer has no credit left.
	Drained
	// Suspended reports that the consumer reached SuspendAfter. It keeps its credit.
	Suspended
	// Ended reports that the broker detached the consumer, as when its queue is deleted or a right is revoked.
	Ended
)

// A DeliveryTag identifies an unsettled delivery within its session.
type DeliveryTag uint64

// A Settlement says what became of a delivery.
type Settlement struct {
	Tag     DeliveryTag
	Outcome Outcome
}

// An Outcome is what a consumer did with a message.
type Outcome int

const (
	// Ack removes the message from its queue.
	Ack Outcome = iota
	// Return puts it back in its place with its backout count raised. From the second time on it waits before it is delivered
	// again, as the queue's BODELAY says. At the queue's BOTHRESH it moves to
	// BOQNAME, or else the broker's DEADQ.
	Return
	// Release puts it back unchanged, because the application never saw it.
	Release
	// Reject moves it to BOQNAME or the DEADQ at once. If neither takes it, it is held from this consumer, and
	// goes back when the consumer ends.
	Reject
	// Abandon is for a message that the client gave up without saying that it had failed. The first time, it goes back
	// as after Release. Each later time counts as a Return, so that a poison message still reaches BOTHRESH.
	Abandon
)
