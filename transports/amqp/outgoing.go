package amqp

import (
	"cmp"
	"errors"
	"slices"
	"time"

	"github.com/graftmq/graftmq/sdk"
	"github.com/graftmq/graftmq/transports/amqp/internal/codec"
	"github.com/graftmq/graftmq/transports/amqp/internal/frame"
	"github.com/graftmq/graftmq/transports/amqp/internal/message"
)

// An outgoing link carries a consumer's messages to the client.
type outgoing struct {
	*session
	handle         uint32
	mode           frame.SendMode
	maxMessageSize uint64
	defaultOutcome frame.State

	consumer sdk.ConsumerID
	// queue is empty for a subscription, and durable is the name of one that outlives the link.
	queue, durable string
	// level is the subscription's SUBLEVEL. A queue's consumer cannot know those of its publications, and has the default.
	level           int
	omitsProperties bool
	browsing        bool
	onClose         closePolicy
	dynamic         temporary
	detached        bool
	// enlisted counts its deliveries in transactions that are not over. The consumer lasts until there are none.
	enlisted int
	// oldest and newest are the ends of its list of deliveries that the client has not settled.
	oldest, newest *delivery
	backout

	// These are the client's side of flow control.
	deliveryCount, credit uint32
	drain                 bool

	// asked is the credit that the broker has been given and has not yet delivered on.
	asked   int
	waiting []sdk.Event
	// draining is set until the broker answers a Drain. With current, no flow has come since; dry is then set if the
	// broker had fewer messages than credit.
	draining, current, dry bool
	isActive               bool

	// written is the transfer of the message that the session has encoded for this link, and tag its delivery's.
	written frame.Transfer
	tag     sdk.DeliveryTag
}

func (l *outgoing) activate() {
	if !l.isActive {
		l.isActive = true
		l.conn.active = append(l.conn.active, l)
	}
}

func (l *outgoing) flow(f frame.Flow) {
	if !f.Properties.Lookup("txn-id").IsNull() {
		l.forceDetach(l.handle, frame.Errorf(frame.NotImplemented, "transactional acquisition is not supported; settle deliveries in the transaction instead"))
		return
	}
	if f.HasCredit {
		l.credit = remaining(f.Credit, f.DeliveryCount, l.deliveryCount)
	}
	l.drain, l.current, l.dry = f.Drain, false, false
	l.stopped, l.emptying = f.Drain, false
	l.activate()
	if f.Echo {
		l.sendCredit()
	}
}

func (l *outgoing) sendCredit() {
	l.sendFlow(frame.Flow{HasHandle: true, Handle: l.handle, DeliveryCount: l.deliveryCount, Credit: l.credit, Drain: l.drain})
}

// advanceLinks starts with another link each turn, so that a busy one cannot keep the socket to itself.
func (c *connection) advanceLinks() {
	if len(c.active) > 1 {
		c.active = append(c.active[1:], c.active[0])
	}
	c.active = slices.DeleteFunc(c.active, func(l *outgoing) bool {
		l.writeTransfers()
		if !l.detached {
			l.adjustCredit()
		}
		l.isActive = !l.detached && (l.transferring == l || len(l.waiting) > 0 && l.credit > 0)
		return !l.isActive
	})
}

// adjustCredit keeps what the broker may deliver within the client's credit, and answers a drain.
func (l *outgoing) adjustCredit() {
	broker, credit := l.conn.broker, int(l.credit)
	if !l.draining && l.asked > 0 && l.asked+len(l.waiting) > credit {
		l.takeCreditBack()
	}
	// Releasing them all together keeps their order, but the Drain's answer cannot come while they take all the room.
	if len(l.waiting) > credit && !l.browsing && (!l.draining || l.conn.isBackedUp()) {
		l.releaseWaiting(credit)
	}
	if l.draining {
		return
	}
	unwritten := l.transferring == l || min(len(l.waiting), credit) > 0
	if l.drain && (l.dry || credit == 0) {
		if !unwritten {
			l.deliveryCount, l.credit = l.deliveryCount+l.credit, 0
			l.sendCredit()
			l.drain = false
		}
		return
	}
	if more := min(credit, prefetch) - len(l.waiting) - l.asked; more > 0 {
		broker.Credit(l.consumer, more)
		l.asked += more
	}
	if l.drain && l.asked > 0 {
		broker.Drain(l.consumer)
		l.draining, l.current = true, true
	}
}

// takeCreditBack drains as well, since only that tells how many deliveries were already on their way.
func (l *outgoing) takeCreditBack() {
	l.conn.broker.Credit(l.consumer, -l.asked)
	l.conn.broker.Drain(l.consumer)
	l.draining, l.current = true, false
}

// releaseWaiting gives back all but the first few of the messages that the client has not seen.
func (l *outgoing) releaseWaiting(keep int) {
	for _, event := range l.waiting[keep:] {
		l.conn.waitingBytes -= event.Message.Size()
		l.conn.settle(event.Tag, sdk.Release)
	}
	l.waiting = slices.Delete(l.waiting, keep, len(l.waiting))
}

func (l *outgoing) writeTransfers() {
	c, now := l.conn, time.Now()
	for !l.detached && !c.broken && l.clientWindow > 0 && len(c.out.Bytes) < transferBytes {
		if l.transferring == nil && l.credit > 0 && len(l.waiting) > 0 {
			l.encodeNext(now)
		}
		if l.transferring != l {
			return
		}
		part := l.unwritten[:min(len(l.unwritten), c.maxFrameSize-frame.TransferOverhead)]
		if l.unwritten = l.unwritten[len(part):]; len(l.unwritten) == 0 {
			l.unwritten, l.encoded.Tail = l.encoded.Tail, nil
		}
		l.written.More = len(l.unwritten) > 0
		frame.Append(&c.out, frame.AMQP, l.channel, l.written, part)
		l.nextOutgoingID++
		l.clientWindow--
		if !l.written.More {
			// Even a message that the client will not acknowledge stays on its queue until it has been written.
			l.endTransfer()
			if l.written.Settled {
				c.settle(l.tag, sdk.Ack)
			}
		}
	}
}

func (l *outgoing) encodeNext(now time.Time) {
	c, event := l.conn, l.waiting[0]
	m := event.Message
	publication := message.Publication{Described: m.Topic != "" && !l.omitsProperties, Topic: c.localTopic(m.Topic), Level: l.level}
	d := message.Delivery{Message: m, To: topicAddress(publication.Topic), Reply: topicAddress(c.localTopic(m.ReplyTo.Topic)), Publication: publication}
	if m.Topic == "" && l.queue != "" {
		d.To = message.Address{Name: l.queue, Kind: message.Queue}
	}
	if m.ReplyTo.Queue != "" {
		d.Reply = message.Address{Name: m.ReplyTo.QueueAddress(), Kind: message.Queue}
	}
	expires := d.Encode(&l.encoded, now)
	if size := len(l.encoded.Bytes) + len(l.encoded.Tail); l.maxMessageSize > 0 && uint64(size) > l.maxMessageSize {
		// It counts as a failure, so that BOTHRESH can move the message out of the way.
		c.settle(event.Tag, sdk.Return)
		l.blamed = true
		l.endTransfer()
		l.forceDetach(l.handle, frame.Errorf(frame.MessageSizeExceeded, "the next message has %d bytes, and the link's max-message-size is %d", size, l.maxMessageSize))
		return
	}
	l.waiting[0], l.waiting = sdk.Event{}, l.waiting[1:]
	c.waitingBytes -= m.Size()

	settled := l.mode == frame.SendSettled || l.mode == frame.SendMixed && l.browsing
	l.written, l.tag = frame.Transfer{Handle: l.handle, ID: l.nextDeliveryID, Settled: settled}, event.Tag
	if !settled {
		l.remember(&delivery{link: l, id: l.written.ID, tag: event.Tag, sequence: event.Sequence, expires: expires})
	}
	l.transferring, l.unwritten = l, l.encoded.Bytes
	l.nextDeliveryID++
	l.deliveryCount++
	l.credit--
}

func (s *session) endTransfer() {
	s.transferring, s.unwritten, s.encoded.Bytes, s.encoded.Tail = nil, nil, s.encoded.Bytes[:0], nil
	if cap(s.encoded.Bytes) > frame.MaxSize {
		s.encoded = codec.Writer{}
	}
}

func (l *outgoing) end(closed bool) error {
	c := l.conn
	l.detached = true
	if l.transferring == l {
		l.endTransfer()
		if l.written.Settled {
			c.settle(l.tag, sdk.Release)
		}
	}
	l.stopConsumer()
	l.releaseUnsettled()
	var err error
	if l.enlisted == 0 {
		err = l.detachConsumer()
	}
	if err == nil && closed && l.onClose != keepSubscription {
		err = l.unsubscribe()
	}
	return cmp.Or(err, l.dynamic.delete(c))
}

func (l *outgoing) detachConsumer() error {
	c := l.conn
	c.flushSettlements()
	delete(c.consumers, l.consumer)
	return c.broker.Detach(c.ctx, l.consumer)
}

// unsubscribe looks for this connection's own links, which the broker would end without a word.
func (l *outgoing) unsubscribe() error {
	c := l.conn
	for _, other := range c.consumers {
		if other.durable == l.durable {
			return sdk.Errorf(sdk.ReasonSubscriptionInUse, "subscription %.200q still has a consumer, or messages in a transaction", l.durable)
		}
	}
	err := c.broker.Unsubscribe(c.ctx, l.durable)
	if l.onClose == deleteIfAllowed && errors.Is(err, sdk.ReasonNotAuthorized) {
		return nil
	}
	return err
}
