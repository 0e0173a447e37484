// Package mapping lends the AMQP transport's rules for messages to a transport that passes them to and from other brokers.
package mapping

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"time"
	"unicode/utf8"

	"github.com/graftmq/graftmq/sdk"
	"github.com/graftmq/graftmq/transports/amqp/internal/codec"
	"github.com/graftmq/graftmq/transports/amqp/internal/message"
)

// The annotations of the JMS mapping, and the delay that some clients set.
const (
	destinationKindKey = "x-opt-jms-dest"
	replyKindKey       = "x-opt-jms-reply-to"
	jmsTypeKey         = "x-opt-jms-msg-type"
	deliveryDelayKey   = "x-opt-delivery-delay"

	jmsTextMessage = 5
)

// Positions in the properties section.
const (
	idField          = 0
	toField          = 2
	replyToField     = 4
	correlationField = 5
	propertyFields   = 13
)

// An Address is a queue or a topic, as one broker writes it.
type Address struct {
	Name  string
	Topic bool
}

// An Envelope is what changes about a message as it passes from one broker to another.
type Envelope struct {
	To Address
	// ReplyTo replaces the message's own, unless it has no Name.
	ReplyTo Address
	// Drops, unless nil, names the message annotations to leave out.
	Drops func(annotation string) bool
	// Plain is for a receiver that takes no message annotations, and no id that is a number or a UUID. Text goes as a
	// string, since no annotation can say that it is text.
	Plain bool
}

// A Message is an encoded message, cut into its sections.
type Message struct {
	header, deliveryAnnotations, annotations, properties codec.Value
	// rest has the application properties, the body and the footer.
	rest []codec.Value
	size int
}

// Parse checks the sections that hold addresses. The message keeps parts of encoded.
func Parse(encoded []byte) (m Message, err error) {
	m.size = len(encoded)
	for previous := codec.Undescribed; len(encoded) > 0; {
		var section codec.Value
		if section, encoded, err = codec.Split(encoded); err != nil {
			return Message{}, fmt.Errorf("the message is malformed: %w", err)
		}
		kind, value := section.Described()
		switch _, isMap := value.Map(); {
		case kind > codec.Properties:
			m.rest = append(m.rest, section)
		case kind <= previous:
			return Message{}, errors.New("the message is malformed: its sections are out of order")
		case kind == codec.Header:
			m.header = section
		case kind == codec.DeliveryAnnotations:
			m.deliveryAnnotations = value
		case kind == codec.MessageAnnotations && (isMap || value.IsNull()):
			m.annotations = value
		case kind == codec.Properties && value.Fields().Err == nil:
			m.properties = value
		default:
			return Message{}, fmt.Errorf("the message is malformed: section 0x%x is unknown or has the wrong type", kind)
		}
		previous = kind
	}
	return m, nil
}

func (m Message) field(position int) codec.Value {
	f := m.properties.Fields()
	f.Skip(position)
	return f.Next()
}

// To is the address that the message's sender wrote, if any.
func (m Message) To() string {
	to, _ := m.field(toField).Text()
	return to
}

// ReplyTo has no Name if the message asks for no reply. An address of no stated kind is a queue.
func (m Message) ReplyTo() Address {
	name, _ := m.field(replyToField).Text()
	kind, _ := m.annotations.Lookup(replyKindKey).Int64()
	return Address{name, kind%2 == 1} // The JMS mapping counts queue, topic, temporary queue, temporary topic.
}

// Annotation returns the text of a delivery annotation, or else of a message annotation.
func (m Message) Annotation(name string) string {
	ofDelivery, _ := m.deliveryAnnotations.Lookup(name).Text()
	ofMessage, _ := m.annotations.Lookup(name).Text()
	return cmp.Or(ofDelivery, ofMessage)
}

// Decode returns the send that takes the message to the addresses in e, which are the local broker's.
func (m Message) Decode(e Envelope) (sdk.Send, error) {
	send, _, err := message.Decode(m.readdress(e, nil), func(_, _ message.Address) sdk.Address { return e.ReplyTo.local() })
	to := e.To.local()
	send.Queue, send.Message.Topic = to.Queue, to.Topic
	return send, err
}

func (a Address) local() sdk.Address {
	if a.Topic {
		return sdk.Address{Topic: a.Name}
	}
	return sdk.Address{Queue: a.Name}
}

// Encode returns a message as it is at the time now, for the addresses in e. It always has a message-id.
func Encode(m *sdk.Message, e Envelope, now time.Time) ([]byte, error) {
	var w codec.Writer
	message.Delivery{Message: m}.Encode(&w, now)
	parsed, err := Parse(append(w.Bytes, w.Tail...))
	if err != nil {
		return nil, err
	}
	return parsed.readdress(e, m), nil
}

// readdress leaves out the delivery annotations, which were for the last hop. source, unless nil, is what m encodes.
func (m Message) readdress(e Envelope, source *sdk.Message) []byte {
	const growth = 128
	w := codec.Writer{Bytes: append(make([]byte, 0, m.size+len(e.To.Name)+len(e.ReplyTo.Name)+growth), m.header...)}
	if !e.Plain {
		m.writeAnnotations(&w, e)
	}
	f := m.properties.Fields()
	w.List(codec.Properties)
	for position := range propertyFields {
		switch field := f.Next(); {
		case position == toField:
			w.String(e.To.Name)
		case position == replyToField && e.ReplyTo.Name != "":
			w.String(e.ReplyTo.Name)
		case source != nil && position == idField && (field.IsNull() || e.Plain && isNumberOrUUID(field)):
			writeID(&w, source.ID)
		case source != nil && position == correlationField && e.Plain && isNumberOrUUID(field):
			writeID(&w, source.CorrelationID)
		default:
			w.Value(field)
		}
	}
	w.End()
	asString := e.Plain && m.isTextAsData()
	for _, section := range m.rest {
		if kind, value := section.Described(); asString && kind == codec.Data {
			text, _ := value.Binary()
			w.Describe(codec.AMQPValue)
			w.String(string(text))
		} else {
			w.Bytes = append(w.Bytes, section...)
		}
	}
	return w.Bytes
}

// isTextAsData reports whether the body is one data section, which only an annotation marks as text.
func (m Message) isTextAsData() bool {
	var parts [][]byte
	for _, section := range m.rest {
		if kind, value := section.Described(); kind == codec.Data {
			data, _ := value.Binary()
			parts = append(parts, data)
		}
	}
	jmsType, _ := m.annotations.Lookup(jmsTypeKey).Int64()
	return jmsType == jmsTextMessage && len(parts) == 1 && utf8.Valid(parts[0])
}

func (m Message) writeAnnotations(w *codec.Writer, e Envelope) {
	w.Describe(codec.MessageAnnotations)
	w.Map()
	for key, value := range m.annotations.Entries() {
		name, _ := key.Text()
		replaced := name == destinationKindKey || name == replyKindKey && e.ReplyTo.Name != ""
		// The last broker has waited out a delay, and the next would start it again.
		if !replaced && name != deliveryDelayKey && (e.Drops == nil || !e.Drops(name)) {
			w.Value(key)
			w.Value(value)
		}
	}
	e.To.writeKind(w, destinationKindKey)
	e.ReplyTo.writeKind(w, replyKindKey)
	w.End()
}

func (a Address) writeKind(w *codec.Writer, key string) {
	if a.Name == "" {
		return
	}
	w.Symbol(key)
	if a.Topic {
		w.Byte(1)
	} else {
		w.Byte(0)
	}
}

func isNumberOrUUID(id codec.Value) bool {
	_, isNumber := id.Uint64()
	_, isUUID := id.UUID()
	return isNumber || isUUID
}

func writeID(w *codec.Writer, id []byte) {
	switch {
	case len(id) == 0:
		w.Null()
	case utf8.Valid(id) && bytes.IndexByte(id, 0) < 0:
		w.String(string(id))
	default:
		w.Binary(id)
	}
}
