package stomp

import (
	"math"
	"strconv"
	"time"

	"github.com/graftmq/graftmq/sdk"
	"github.com/graftmq/graftmq/transports/internal/sendlist"
	"github.com/graftmq/graftmq/transports/stomp/internal/frame"
)

func (c *connection) send(f *frame.Frame, receipt string) error {
	send, err := c.parseSend(f)
	if err != nil {
		return err
	}
	if f.Get("transaction") != "" {
		startClocks(&send)
		return c.enlist(f, receipt, sdk.Transaction{Sends: []sdk.Send{send}}, nil)
	}
	if len(c.batch.settlements) > 0 {
		c.flush()
	}
	c.batch.sends = sendlist.Append(c.batch.sends, &send)
	c.batch.receipts = append(c.batch.receipts, receipt)
	return nil
}

// startClocks counts a send's expiry and delay from now. The broker would count them from COMMIT.
func startClocks(send *sdk.Send) {
	if send.Expiry > 0 {
		send.Message.ExpiresAt, send.Expiry = time.Now().Add(send.Expiry), 0
	}
	if send.Delay > 0 {
		send.Message.DeliverAt, send.Delay = time.Now().Add(send.Delay), 0
	}
}

func (c *connection) parseSend(f *frame.Frame) (sdk.Send, error) {
	to, properties, err := c.destinationOf(f)
	if err != nil {
		return sdk.Send{}, err
	}
	o := options{Frame: f}
	send := sdk.Send{Queue: to.Queue, TopicObject: to.TopicObject, Level: o.level("publevel")}
	m := &send.Message
	m.Topic, m.Body, m.ContentType, m.Type = to.Topic, f.Body, f.Get("content-type"), f.Get("type")
	m.CorrelationID, m.Retain = parseID(f.Get("correlation-id"), c.frames.Version), o.isSet("retain")
	m.Persistent, send.ExplicitPersistence = o.flag("persistent")

	priority, given := o.number(sdk.ReasonPriorityError, sdk.MaxPriority, "priority")
	m.Priority, send.ExplicitPriority = int(priority), given
	if expires, _ := o.number(sdk.ReasonExpiryError, math.MaxInt64, "expires"); expires > 0 {
		m.ExpiresAt = time.UnixMilli(expires)
	}
	delay, _ := o.number(sdk.ReasonExpiryError, maxMilliseconds, "AMQ_SCHEDULED_DELAY")
	send.Delay = time.Duration(delay) * time.Millisecond
	if o.err != nil {
		return send, o.err
	}
	// Clients put all sorts of things in this header, and only ActiveMQ's form is a JMSTimestamp.
	if timestamp := f.Get("timestamp"); timestamp != "" {
		if sent, err := strconv.ParseInt(timestamp, 10, 64); err == nil && sent > 0 {
			m.Annotations = map[string][]byte{sdk.SenderTime: strconv.AppendInt(nil, sent, 10)}
		}
	}
	properties.Apply(&send)
	if m.ReplyTo, err = c.parseReplyTo(f.Get("reply-to"), to); err != nil {
		return send, err
	}
	m.Properties, err = parseProperties(f.Headers)
	return send, err
}
