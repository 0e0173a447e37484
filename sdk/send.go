package sdk

import "time"

// A Destination is a queue, or else a topic: the string of TopicObject and Topic joined with "/".
type Destination struct {
	Queue       string
	TopicObject string
	Topic       string
}

// A Send is a message and how to send it. It is put on Queue if that is set, which QUEUE@BROKER places at another
// broker. Otherwise it is published on the string of TopicObject joined with Message.Topic.
type Send struct {
	Message     Message
	Queue       string
	TopicObject string

	// A message that is not Persistent, or has Priority 0, takes the destination's DEFPSIST or DEFPRTY,
	// unless these say that the sender means it.
	ExplicitPersistence bool
	ExplicitPriority    bool
	// Expiry and Delay, unless zero, set ExpiresAt and DeliverAt by the broker's clock.
	Expiry time.Duration
	Delay  time.Duration

	// Level is the highest SUBLEVEL that may take the publication; nil means MaxLevel. An interceptor
	// republishes one below its own.
	Level *int
	// NoLocal skips the subscriptions of the sender's own session.
	NoLocal bool
	// WarnNoSubscribers asks for ReasonNoSubscribers if no subscription takes the publication.
	WarnNoSubscribers bool
	// ClearRetained removes the topic's retained publication, and publishes this one without keeping it.
	ClearRetained bool

	// Publisher, if set, makes it safe to send again: the broker accepts each of a user's publisher's
	// Sequence numbers once. They count up from 1. After a Retryable failure, the session's later sends
	// by that publisher to that destination fail too, until the first is sent again, so that order holds.
	Publisher string
	Sequence  uint64
}

// A Result is the outcome of one [Send].
type Result struct {
	// Err is nil if the message was accepted. After ReasonConnectionBroken that is not known.
	Err error
	// MessageID is the id that the broker gave to a message without one. A duplicate gets none.
	MessageID []byte
	// Warning is ReasonNoSubscribers or ReasonNone.
	Warning Reason
	// Duplicate reports that the message, by its number or its [DuplicateProperty], had been accepted before, and was not delivered again.
	Duplicate bool
	// Async reports that the destination has DEFPRESP(ASYNC): senders need not wait for each answer.
	Async bool
}

// A Transaction is work to apply as one. Its messages take their places on queues when it commits. To roll
// one back, drop it and settle its deliveries with Return.
type Transaction struct {
	Sends       []Send
	Settlements []Settlement
	// State changes what is saved for the session's client id. An empty value deletes its key.
	State map[string][]byte
	// Publisher and Sequence, if set, number the transaction as they would a [Send]. One that has committed
	// before is not applied again, and succeeds with a Duplicate result for each send.
	Publisher string
	Sequence  uint64
}
