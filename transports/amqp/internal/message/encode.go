package message

import (
	"math"
	"slices"
	"strconv"
	"time"

	"github.com/graftmq/graftmq/sdk"
	"github.com/graftmq/graftmq/transports/amqp/internal/codec"
)

// A Delivery is a message with its addresses as its receiver would write them.
type Delivery struct {
	*sdk.Message
	To, Reply   Address
	Publication Publication
}

// Encode writes the message as it is at the time now, and returns the absolute-expiry-time that it has written, if any.
func (d Delivery) Encode(w *codec.Writer, now time.Time) (expires time.Time) {
	o, fromAMQP := originalOf(d.Message)
	d.writeHeader(w, o.header, now)
	d.writeDeliveryAnnotations(w)
	start := len(w.Bytes)
	if fromAMQP {
		unchanged := o.digest == digestOf(d.Message, o.properties)
		if unchanged {
			expires = d.writeOriginal(w, o.sections)
		} else {
			expires = d.ExpiresAt
			d.writeAnnotations(w, o.annotations, false)
			d.writeProperties(w, o.properties)
		}
		d.writeApplication(w, o.application)
		if len(o.footer) == 0 && len(o.shape) > 0 && o.shape.writeTail(w, d.Body) {
			return expires
		}
		if o.shape.wrap(w, d.Body) {
			writeWithout(w, o.footer, isBrokers)
			return expires
		}
		w.Bytes = w.Bytes[:start]
	}
	d.writeAnnotations(w, o.annotations, true)
	d.writeProperties(w, o.properties)
	d.writeApplication(w, o.application)
	if !shape(nil).writeTail(w, d.Body) {
		w.Describe(codec.Data)
		w.Binary(d.Body)
	}
	return d.ExpiresAt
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
	// JMS clients take a count above zero for JMSRedelivered, and have nothing else to go by.
	if d.Redelivered {
		w.Uint(uint32(max(d.BackoutCount, 1)))
	} else {
		w.Uint(uint32(d.BackoutCount))
	}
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
		w.Symbol(topicKey)
		w.String(d.To.Name)
	}
	if d.Retained {
		w.Symbol(retainedKey)
		w.Bool(true)
	}
	if d.DeadLetter != nil {
		w.Symbol(deadLetterPrefix + "reason")
		w.Int(int32(d.DeadLetter.Reason))
		w.Symbol(deadLetterPrefix + "queue")
		w.String(d.DeadLetter.Queue)
		w.Symbol(deadLetterPrefix + "time")
		w.Timestamp(d.DeadLetter.Time)
		if d.DeadLetter.Subscription != "" {
			w.Symbol(deadLetterPrefix + "subscription")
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
	copyEntries(w, first, func(name string) bool {
		return name == destinationKindKey || name == replyKindKey || name == deliveryTimeKey || name == jmsTypeKey && asData || isBrokers(name)
	})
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

// created is the time that selectors know as JMSTimestamp.
func (d Delivery) created() time.Time {
	if text := d.Annotations[sdk.SenderTime]; text != nil {
		if millis, err := strconv.ParseInt(string(text), 10, 64); err == nil {
			return time.UnixMilli(millis)
		}
	}
	return d.Timestamp
}

// writeProperties takes from the first section only what the broker has no field for.
func (d Delivery) writeProperties(w *codec.Writer, first codec.Value) {
	f := fields(first)
	text := func(write func(string), value string) {
		f.Skip(1)
		if w.Present(value != "") {
			write(value)
		}
	}
	timestamp := func(value time.Time) {
		f.Skip(1)
		if w.Present(!value.IsZero()) {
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
	timestamp(d.created())
	text(w.String, group)
	f.Skip(1)
	if w.Present(sequence >= 0) {
		w.Uint(uint32(sequence))
	}
	w.Value(f.Next()) // reply-to-group-id
	w.End()
}
