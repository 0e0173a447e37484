package message

import (
	"strings"
	"time"

	"github.com/graftmq/graftmq/sdk"
	"github.com/graftmq/graftmq/transports/amqp/internal/codec"
	"github.com/graftmq/graftmq/transports/internal/jmsaddress"
)

// The annotations that only the broker gives.
const (
	topicKey         = "x-opt-topic"
	retainedKey      = "x-opt-retained"
	deadLetterPrefix = "x-opt-dead-letter-"
)

func isBrokers(annotation string) bool {
	return annotation == topicKey || annotation == retainedKey || strings.HasPrefix(annotation, deadLetterPrefix)
}

// streamedKey is the broker's annotation on the copy for a STREAMQ, which has an expiry of its own.
const streamedKey = "broker.streamed"

// Positions in the properties section.
const (
	userField      = 1
	toField        = 2
	replyToField   = 4
	expiryField    = 8
	propertyFields = 13
)

func propertyField(properties codec.Value, position int) codec.Value {
	f := fields(properties)
	f.Skip(position)
	return f.Next()
}

// writeOriginal writes the annotations and properties as they were sent, but for what the broker knows better: who sent
// the message, how this receiver reaches its topic and its reply-to, and whether it still expires as its sender said. It
// returns the absolute-expiry-time.
func (d Delivery) writeOriginal(w *codec.Writer, sent sections) (expires time.Time) {
	var field [expiryField + 1]codec.Value
	f := fields(sent.properties)
	for position := range field {
		field[position] = f.Next()
	}
	replyTo, _ := field[replyToField].Text()
	// A queue may be at another broker, and a topic under another root.
	moved := d.Reply.Name != "" && d.Reply.Name != replyTo &&
		(d.ReplyTo.Broker != "" || d.Reply.Kind == Topic && !strings.Contains(replyTo, "://"))
	// Where the sender's word for the kind is still true it stays, since it may also say that the destination is temporary.
	if moved && addressOf(replyTo, content(sent.annotations).Lookup(replyKindKey)).Kind != d.Reply.Kind {
		w.Describe(codec.MessageAnnotations)
		w.Map()
		copyEntries(w, sent.annotations, func(name string) bool { return name == replyKindKey || isBrokers(name) })
		writeKind(w, replyKindKey, d.Reply.Kind)
		w.End()
	} else {
		writeWithout(w, sent.annotations, isBrokers)
	}

	expires, _ = field[expiryField].Time()
	outdated := !expires.IsZero() && (d.ExpiresAt.IsZero() || d.Annotations[streamedKey] != nil)
	readdressed := d.wouldMislead(field[toField], sent.annotations)
	user, named := field[userField].Binary()
	if !moved && !outdated && !readdressed && (field[userField].IsNull() && d.User == "" || named && string(user) == d.User) {
		w.Bytes = append(w.Bytes, sent.properties...)
		return expires
	}
	f = fields(sent.properties)
	w.List(codec.Properties)
	for position := range propertyFields {
		switch field := f.Next(); {
		case position == userField:
			if w.Present(d.User != "") {
				w.Binary([]byte(d.User))
			}
		case position == toField && readdressed:
			w.String(d.To.Name)
		case position == replyToField && moved:
			w.String(d.Reply.Name)
		case position == expiryField && outdated:
			if expires = d.ExpiresAt; w.Present(!expires.IsZero()) {
				w.Timestamp(expires)
			}
		default:
			w.Value(field)
		}
	}
	w.End()
	return expires
}

// wouldMislead reports whether the sender's "to" names the publication's topic, but under another root than the receiver's, or
// with the level at which an interceptor has passed it on.
func (d Delivery) wouldMislead(to, annotations codec.Value) bool {
	encoded, _ := to.UTF8()
	if d.To.Kind != Topic || len(encoded) == 0 || string(encoded) == d.To.Name {
		return false
	}
	address := string(encoded)
	topic := jmsaddress.TopicIn(address)
	if topic == d.Publication.Topic {
		return strings.Contains(strings.ToLower(address), "publevel=")
	}
	return (topic == d.Topic || strings.HasSuffix(d.Topic, "/"+topic)) && addressOf("", content(annotations).Lookup(destinationKindKey)).Kind != Queue
}

// writeWithout writes a section that is a map, and byte for byte if it has no entry to drop.
func writeWithout(w *codec.Writer, section codec.Value, drop func(name string) bool) {
	kind, entries := section.Described()
	for key := range entries.Entries() {
		if name, _ := key.Text(); drop(name) {
			w.Describe(kind)
			w.Map()
			copyEntries(w, section, drop)
			w.End()
			return
		}
	}
	w.Bytes = append(w.Bytes, section...)
}

func copyEntries(w *codec.Writer, section codec.Value, drop func(name string) bool) {
	for key, value := range content(section).Entries() {
		if name, _ := key.Text(); !drop(name) {
			w.Value(key)
			w.Value(value)
		}
	}
}

// ForgetExpiry removes the sender's absolute-expiry-time from a decoded message whose expiry has been overridden.
// Receivers would go by that time, and discard the message.
func ForgetExpiry(m *sdk.Message) {
	o, _ := originalOf(m)
	if propertyField(o.properties, expiryField).IsNull() {
		return
	}
	f := fields(o.properties)
	o.properties = codec.Encode(func(w *codec.Writer) {
		w.List(codec.Properties)
		for position := range propertyFields {
			field := f.Next()
			if w.Present(position != expiryField) {
				w.Value(field)
			}
		}
		w.End()
	})
	m.Annotations[originalKey] = o.encode()
}
