package message

import (
	"cmp"
	"math"
	"strconv"
	"time"

	"github.com/graftmq/graftmq/sdk"
	"github.com/graftmq/graftmq/transports/amqp/internal/codec"
	"github.com/graftmq/graftmq/transports/amqp/internal/frame"
)

// The message annotations of the JMS mapping, and the delay that other brokers' clients set.
const (
	destinationKindKey = "x-opt-jms-dest"
	replyKindKey       = "x-opt-jms-reply-to"
	jmsTypeKey         = "x-opt-jms-msg-type"
	deliveryTimeKey    = "x-opt-delivery-time"
	deliveryDelayKey   = "x-opt-delivery-delay"
)

const defaultPriority = 4

// A Kind is what an address names, as far as its writer has said.
type Kind int

// The kinds.
const (
	Unsaid Kind = iota
	Queue
	Topic
)

// jmsKinds is indexed by the JMS mapping's numbers, of which the last two are for temporary destinations.
var jmsKinds = [...]Kind{Queue, Topic, Queue, Topic}

// An Address is a node as a client names it.
type Address struct {
	Name string
	Kind Kind
}

func addressOf(name string, kind codec.Value) Address {
	if n, ok := kind.Int64(); ok && n >= 0 && n < int64(len(jmsKinds)) {
		return Address{name, jmsKinds[n]}
	}
	return Address{Name: name}
}

func malformed(err error) error {
	return frame.Errorf(frame.DecodeError, "the message is malformed: %v", err)
}

// Decode returns a send that lacks only its destination, and the address in the message's "to". The send keeps parts of
// encoded. locate says where its reply-to address is.
func Decode(encoded []byte, locate func(replyTo, to Address) sdk.Address) (send sdk.Send, to Address, err error) {
	var o original
	if o.sections, err = split(encoded); err != nil {
		return send, to, malformed(err)
	}
	// Properties take many times their size once they are read, and a body keeps in memory all that came with it.
	if headers := len(encoded) - len(o.body); headers > sdk.MaxHeaderBytes {
		return send, to, sdk.Errorf(sdk.ReasonHeadersTooBig,
			"the sections other than the body take %d bytes and the limit is %d; move data into the body", headers, sdk.MaxHeaderBytes)
	}
	m, annotations := &send.Message, content(o.annotations)

	header := fields(o.header)
	// Qpid JMS leaves out what has AMQP's default, so its silence is the sender's NON_PERSISTENT and priority 4.
	fromJMS := !annotations.Lookup(jmsTypeKey).IsNull()
	send.ExplicitPersistence = header.Present() || fromJMS
	m.Persistent = codec.Optional(&header, "durable", codec.Value.Bool)
	// AMQP lets a node's default stand in only for the whole header. In one that is there, no priority means 4.
	send.ExplicitPriority = len(o.header) > 0 || fromJMS
	priority := codec.Default(&header, "priority", codec.Value.Uint32, defaultPriority)
	if send.ExplicitPriority {
		m.Priority = int(min(priority, sdk.MaxPriority))
	}
	send.Expiry = time.Duration(codec.Optional(&header, "ttl", codec.Value.Uint32)) * time.Millisecond

	m.DeliverAt, _ = annotations.Lookup(deliveryTimeKey).Time()
	if delay, ok := annotations.Lookup(deliveryDelayKey).Int64(); ok && m.DeliverAt.IsZero() {
		send.Delay = time.Duration(min(max(delay, 0), math.MaxInt64/int64(time.Millisecond))) * time.Millisecond
	}

	f := fields(o.properties)
	m.ID = codec.Optional(&f, "message-id", readID)
	f.Skip(1) // user-id, which is only the sender's claim
	to = addressOf(codec.Optional(&f, "to", codec.Value.Text), annotations.Lookup(destinationKindKey))
	m.Type = codec.Optional(&f, "subject", codec.Value.Text)
	replyTo := addressOf(codec.Optional(&f, "reply-to", codec.Value.Text), annotations.Lookup(replyKindKey))
	m.CorrelationID = codec.Optional(&f, "correlation-id", readID)
	m.ContentType = codec.Optional(&f, "content-type", codec.Value.Text)
	f.Skip(1) // content-encoding
	expires := codec.Optional(&f, "absolute-expiry-time", codec.Value.Time)
	// A ttl takes precedence, since it does not depend on the sender's clock.
	if send.Expiry == 0 {
		m.ExpiresAt = expires
	}
	created, _ := f.Next().Time()
	group := codec.Optional(&f, "group-id", codec.Value.Text)
	numbered, sequence := f.Present(), codec.Optional(&f, "group-sequence", codec.Value.Uint32)

	if !o.application.IsNull() || group != "" {
		m.Properties = map[string]any{}
	}
	if err := cmp.Or(header.Err, f.Err, readApplication(o.application, m.Properties)); err != nil {
		return sdk.Send{}, to, malformed(err)
	}
	if group != "" && m.Properties[groupID] == nil {
		m.Properties[groupID] = group
		if numbered && m.Properties[groupSequence] == nil {
			if m.Properties[groupSequence] = int64(sequence); sequence == lastInGroup {
				m.Properties[groupSequence] = int64(-1)
			}
		}
	}
	if replyTo.Name != "" {
		m.ReplyTo = locate(replyTo, to)
	}
	var implied string
	m.Body, o.shape, implied = unwrap(o.body)
	m.ContentType = cmp.Or(m.ContentType, implied)

	o.digest = digestOf(m, o.properties)
	m.Annotations = map[string][]byte{originalKey: o.encode()}
	readScope(m)
	if !created.IsZero() {
		m.Annotations[sdk.SenderTime] = strconv.AppendInt(nil, created.UnixMilli(), 10)
	}
	return send, to, nil
}
