package message

import (
	"math"
	"slices"
	"time"

	"github.com/graftmq/graftmq/sdk"
	"github.com/graftmq/graftmq/transports/amqp/internal/codec"
)

// A Delivery is a message with its addresses as its receiver would write them.
type Delivery struct {
	*sdk.Message
	To, Reply Address
}

// Encode writes the message as it is at the time now.
func (d Delivery) Encode(w *codec.Writer, now time.Time) {
	o, fromAMQP := originalOf(d.Message)
	d.writeHeader(w, o.header, now)
	d.writeDeliveryAnnotations(w)
	start := len(w.Bytes)
	if fromAMQP {
		unchanged := o.digest == digestOf(d.Message, o.properties)
		if unchanged {
			w.Bytes = append(append(w.Bytes, o.annotations...), o.properties...)
		} else {
			d.writeAnnotations(w, o.annotations, false)
			d.writeProperties(w, o.properties)
		}
		writeApplication(w, d.Properties, o.application)
		if o.shape.wrap(w, d.Body) {
			w.Bytes = append(w.Bytes, o.footer...)
			return
		}
		w.Bytes = w.Bytes[:start]
	}
	d.writeAnnotations(w, o.annotations, true)
	d.writeProperties(w, o.properties)
	writeApplication(w, d.Properties, o.application)
	w.Describe(codec.Data)
	w.Binary(d.Body)
}

func (d Delivery) writeHeader(w *codec.Writer, first codec.Value, now time.Time) {
	f := fields(first)
	f.Skip(1)
	priority, _ := f.Next().Uint32()
	if d.Priority < sdk.MaxPriority || priority < sdk.MaxPriority {
		priority = uint32(d.Priority)
	}
	w.List(codec.Header)
	w.Bool(d.Persistent)
	w.Ubyte(uint8(priority))
	if ttl := max(d.ExpiresAt.Sub(now).Milliseconds(), 1); w.Present(!d.ExpiresAt.IsZero() && ttl <= math.MaxUint32) {
		w.Uint(uint32(ttl))
	}
	w.Null() // first-acquirer
	w.Uint(uint32(d.BackoutCount))
	w.End()
}

// writeDeliveryAnnotations tells what the broker knows of this copy, outside the message that its sender wrote.
func (d Delivery) writeDeliveryAnnotations(w *codec.Writer) {
	if d.Topic == "" && d.DeadLetter == nil {
		return
	}
	w.Describe(codec.DeliveryAnnotations)
	w.Map()
	if d.Topic != "" {
		w.Symbol("x-opt-topic")
		w.String(d.To.Name)
	}
	if d.Retained {
		w.Symbol("x-opt-retained")
		w.Bool(true)
	}
	if d.DeadLetter != nil {
		w.Symbol("x-opt-dead-letter-reason")
		w.Int(int32(d.DeadLetter.Reason))
		w.Symbol("x-opt-dead-letter-queue")
		w.String(d.DeadLetter.Queue)
		w.Symbol("x-opt-dead-letter-time")
		w.Timestamp(d.DeadLetter.Time)
		if d.DeadLetter.Subscription != "" {
			w.Symbol("x-opt-dead-letter-subscription")
			w.String(d.DeadLetter.Subscription)
		}
	}
	w.End()
}

// writeAnnotations writes those of the JMS mapping afresh, and keeps the others of the first section. asData says that
// the body will be one data section, whatever it first was.
func (d Delivery) writeAnnotations(w *codec.Writer, first codec.Value, asData bool) {
	w.Describe(codec.MessageAnnotations)
	w.Map()
	for key, value := range content(first).Entries() {
		name, _ := key.Text()
		if name != destinationKindKey && name != replyKindKey && name != deliveryTimeKey && (name != jmsTypeKey || !asData) {
			w.Value(key)
			w.Value(value)
		}
	}
	writeKind(w, destinationKindKey, d.To.Kind)
	writeKind(w, replyKindKey, d.Reply.Kind)
	if kind, chosen := jmsType(d.ContentType, d.Body); chosen && asData {
		w.Symbol(jmsTypeKey)
		w.Byte(kind)
	}
	if !d.DeliverAt.IsZero() {
		w.Symbol(deliveryTimeKey)
		w.Long(d.DeliverAt.UnixMilli())
	}
	w.End()
}

func writeKind(w *codec.Writer, key string, kind Kind) {
	if kind != Unsaid {
		w.Symbol(key)
		w.Byte(int8(slices.Index(jmsKinds[:], kind)))
	}
}

// writeProperties takes from the first section only what the broker has no field for.
func (d Delivery) writeProperties(w *codec.Writer, first codec.Value) {
	f := fields(first)
	text := func(write func(string), value string) {
		if f.Skip(1); w.Present(value != "") {
			write(value)
		}
	}
	timestamp := func(value time.Time) {
		if f.Skip(1); w.Present(!value.IsZero()) {
			w.Timestamp(value)
		}
	}
	group, sequence := groupOf(d.Properties)

	w.List(codec.Properties)
	writeID(w, d.ID, f.Next())
	text(func(user string) { w.Binary([]byte(user)) }, d.User)
	text(w.String, d.To.Name)
	text(w.String, d.Type)
	text(w.String, d.Reply.Name)
	writeID(w, d.CorrelationID, f.Next())
	text(w.Symbol, d.ContentType)
	w.Value(f.Next()) // content-encoding
	timestamp(d.ExpiresAt)
	timestamp(d.Timestamp)
	text(w.String, group)
	if f.Skip(1); w.Present(sequence >= 0) {
		w.Uint(uint32(sequence))
	}
	w.Value(f.Next()) // reply-to-group-id
	w.End()
}
