package core

import (
	"context"

	"github.com/graftmq/graftmq/sdk"
)

// channelProtocol is how DISPLAY CONN shows a channel's session.
const channelProtocol = "channel"

// An Outbound takes a transmission queue's messages for one connection of a channel. Each is taken, then put in
// doubt before it is sent, and removed when the far end has it. All three go in the same order.
type Outbound struct {
	session  *Session
	consumer *consumer

	// The rest needs the broker's lock.

	state *outbound
	// held are taken and not confirmed. The first prepared of them may have been sent.
	held     []heldParcel
	prepared int
}

type heldParcel struct {
	tag        sdk.DeliveryTag
	position   position
	persistent bool
}

// OpenOutbound starts taking from a transmission queue, about which there must be no doubt.
func (b *Broker) OpenOutbound(ctx context.Context, transmissionQueue, channel, address string) (*Outbound, error) {
	s, err := b.Connect(ctx, Principal{Unrestricted: true}, sdk.ConnectOptions{Application: channel, Protocol: channelProtocol, RemoteAddress: address})
	if err != nil {
		return nil, err
	}
	o := &Outbound{session: s, consumer: &consumer{session: s, transmits: true, authorize: func() error { return nil }}}
	err = s.change(ctx, func() error {
		if _, err := b.transmissionQueueNamed(transmissionQueue); err != nil {
			return err
		}
		if o.state = b.outboundOf(transmissionQueue); len(o.state.batches) > 0 {
			return sdk.Errorf(sdk.ReasonInUse, "messages from %s are in doubt", transmissionQueue)
		}
		if err := b.openQueue(o.consumer, sdk.Source{Queue: transmissionQueue}); err != nil {
			return err
		}
		b.attach(o.consumer)
		return nil
	})
	if err != nil {
		o.Close(0)
		return nil, err
	}
	return o, nil
}

// Take waits for messages, and returns those that are ready, about a megabyte at most.
func (o *Outbound) Take(ctx context.Context) ([]Parcel, error) {
	s := o.session
	s.Credit(o.consumer.id, maxCredit)
	events, err := s.Receive(ctx)
	if err != nil {
		return nil, err
	}
	s.broker.lock()
	defer s.broker.unlock()
	if last := events[len(events)-1]; last.Kind == sdk.Ended {
		return nil, last.Err
	}
	parcels := make([]Parcel, 0, len(events))
	for _, event := range events {
		if d, held := s.unsettled.get(event.Tag); held {
			parcels = append(parcels, Parcel{event.Message, d.entry.transit()})
			o.held = append(o.held, heldParcel{event.Tag, d.entry.position, event.Message.Persistent})
		}
	}
	return parcels, nil
}

// Prepare puts the next count messages in doubt, as a batch that ends at last. If any of them is persistent, done is
// called once they may be sent, and must not wait.
func (o *Outbound) Prepare(count int, last Mark, done func(error)) error {
	b := o.session.broker
	b.lock()
	defer b.unlock()
	// An ended consumer has let go of them, and they may be on their way elsewhere.
	if o.consumer.ended {
		return sdk.Errorf(sdk.ReasonConnectionBroken, "the channel has lost its hold on transmission queue %s", o.state.Queue)
	}
	batch := doubt{last: last}
	for _, parcel := range o.held[o.prepared:][:count] {
		if parcel.persistent {
			batch.positions = append(batch.positions, parcel.position)
		}
		o.setSpent(parcel, true)
	}
	if o.prepared += count; batch.positions == nil {
		return nil
	}
	o.state.batches = append(o.state.batches, batch)
	b.journal.put(o.state.doubtKey(batch), encodeDoubt(o.state.Queue, batch))
	// The senders of these messages have just been answered. Hurrying would make their next wait for two syncs.
	if !b.whenCommitted(&b.journal.filling.others, done) {
		return b.stopped
	}
	return nil
}

// Confirm removes the oldest count messages, which the far end has committed up to arrived.
func (o *Outbound) Confirm(count int, arrived Mark) {
	b, state := o.session.broker, o.state
	b.lock()
	defer b.unlock()
	if o.consumer.ended {
		return // They are back on the queue, so they must stay in doubt.
	}
	for _, parcel := range o.held[:count] {
		b.settle(o.session, sdk.Settlement{Tag: parcel.tag})
	}
	o.held, o.prepared = o.held[count:], o.prepared-count
	if arrived == state.Confirmed {
		return
	}
	for len(state.batches) > 0 && state.batches[0].last.Sequence <= arrived.Sequence {
		b.journal.delete(state.doubtKey(state.batches[0]))
		state.batches = state.batches[1:]
	}
	state.Confirmed = arrived
	b.saveOutbound(state)
}

// Close puts back what is not confirmed. The oldest unanswered may have arrived, so it drops those among them that
// are not persistent: nothing could tell later.
func (o *Outbound) Close(unanswered int) {
	s, b := o.session, o.session.broker
	b.lock()
	defer b.unlock()
	for _, parcel := range o.held[unanswered:] {
		o.setSpent(parcel, false)
	}
	b.endSession(s, sdk.Errorf(sdk.ReasonSessionClosed, "the channel has ended"), sdk.CloseOptions{})
}

func (o *Outbound) setSpent(parcel heldParcel, spent bool) {
	if parcel.persistent {
		return
	}
	if d, held := o.session.unsettled.get(parcel.tag); held {
		d.spent = spent
		o.session.unsettled.replace(parcel.tag, d)
	}
}
