package sdk

import (
	"strings"
	"time"
)

// Limits that hold on every broker. MAXMSGL may set a lower one for the body.
const (
	MaxBodyBytes     = 100 << 20
	MaxHeaderBytes   = 1 << 20 // everything in a message but its body
	MaxTopicBytes    = 10_240
	MaxSelectorBytes = 10_240
	MaxPriority      = 9
	MaxLevel         = 9
)

// A Message is a body with its headers and properties. Once sent it is shared by every copy, so
// nobody changes it, nor the slices and maps that it holds.
type Message struct {
	// Topic is the topic string. It is empty for a message put straight on a queue.
	Topic string
	Body  []byte
	// Properties are what selectors test. Each value is a string, int64, float64, bool or []byte. The Go client also
	// takes Go's other types of number, and sends them as int64 or float64.
	Properties map[string]any

	// ID is given by the broker, as 24 printable bytes, if the sender leaves it empty.
	ID            []byte
	CorrelationID []byte
	ReplyTo       Address
	ContentType   string
	// Type is the application's name for this kind of message: JMSType, or AMQP's subject.
	Type string
	// Priority runs from 0, the lowest, to MaxPriority. See [Send] for 0.
	Priority int
	// Persistent asks that the message be on disk before it is acknowledged. See [Send] for false.
	Persistent bool
	// Retain asks the broker to keep this publication for later subscribers to its topic.
	Retain bool
	// ExpiresAt, unless zero, is when the message stops being worth delivering.
	ExpiresAt time.Time
	// DeliverAt, unless zero, is the earliest time that a consumer may have it.
	DeliverAt time.Time
	// AppIdentity and AccountingToken are MQ's ApplIdentityData and AccountingToken.
	AppIdentity     string
	AccountingToken []byte
	// Annotations carry what only one protocol can express, under keys that start with its name,
	// such as "mqtt.qos". The broker stores them unread, and other protocols ignore them.
	Annotations map[string][]byte

	// The broker sets the remaining fields, whatever the sender put in them.

	// Timestamp is when the broker took the message.
	Timestamp time.Time
	// Origin is the name of the broker that took it.
	Origin string
	// User is the sender as the broker authenticated it; empty if it gave no login.
	User string
	// Application is the name that the sender's program gave when it connected.
	Application string
	// Retained marks a copy of a publication made before the subscriber asked.
	Retained bool
	// Redelivered marks a copy that a consumer may have had before. That is so whenever BackoutCount is not zero.
	Redelivered bool
	// BackoutCount is how often a consumer has failed with this copy.
	BackoutCount int
	// DeadLetter is set on a copy that did not reach, or could not stay on, its queue.
	DeadLetter *DeadLetter
}

// SenderTime is the annotation that holds the time by the sender's own clock, such as JMSTimestamp, as decimal
// milliseconds since 1970.
const SenderTime = "jms.timestamp"

// StoreRetained is the annotation that has a retained publication outlast a restart although it is not persistent. Its
// copies are not stored, and NPMSGDLV still applies to them. Any value will do.
const StoreRetained = "broker.store_retained"

// LocalScope is the annotation that keeps a publication to the broker that takes it, as PUBSCOPE(QMGR) does. Any value will do.
const LocalScope = "broker.local_scope"

// An Address names a queue or a topic. The zero Address is none.
type Address struct {
	Queue string
	Topic string
	// Broker is where Queue is, if that is not the message's origin.
	Broker string
}

// QueueAddress is what to put to: Queue, or QUEUE@BROKER if the address has a Broker and Queue names none.
func (a Address) QueueAddress() string {
	if a.Broker == "" || a.Queue == "" || strings.Contains(a.Queue, "@") {
		return a.Queue
	}
	return a.Queue + "@" + a.Broker
}

// A DeadLetter says where a copy was going and why it is not there.
type DeadLetter struct {
	Reason Reason
	Queue  string
	// Subscription is empty if the message was put straight on Queue.
	Subscription string
	Time         time.Time
}

// Size estimates the bytes that m takes on the wire or in a store.
func (m *Message) Size() int {
	const fixedFields, perEntry = 48, 12
	size := fixedFields + len(m.Topic) + len(m.Body) + len(m.ID) + len(m.CorrelationID) +
		len(m.ReplyTo.Queue) + len(m.ReplyTo.Topic) + len(m.ReplyTo.Broker) + len(m.ContentType) + len(m.Type) +
		len(m.AppIdentity) + len(m.AccountingToken) + len(m.Origin) + len(m.User) + len(m.Application)
	if len(m.Properties)+len(m.Annotations) == 0 {
		return size
	}
	for name, value := range m.Properties {
		size += perEntry + len(name)
		switch value := value.(type) {
		case string:
			size += len(value)
		case []byte:
			size += len(value)
		}
	}
	for name, value := range m.Annotations {
		size += perEntry + len(name) + len(value)
	}
	return size
}
