package bridge

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"maps"
	"math"
	"strings"
	"time"

	"github.com/Azure/go-amqp"

	"github.com/graftmq/graftmq/sdk"
	"github.com/graftmq/graftmq/transports/amqp/mapping"
)

const (
	// rejectionProperty says why a message is on a route's reject queue.
	rejectionProperty = "GraftMQ_Rejected"
	// encodedType marks a body that is a whole AMQP message.
	encodedType = "application/x-amqp-message"

	// unlimitedTTL is how IBM MQ says that a message never expires.
	unlimitedTTL = math.MaxUint32 * time.Millisecond
)

// An inbound is one connection of a route from its peer.
//
// It commits messages in batches, while the next batch arrives. A batch is a transaction, since separate sends can fail
// one by one and so change places. A refused message is tried again from memory: peers count each redelivery, and
// discard a message after some.
type inbound struct {
	*route
	session    sdk.Session
	connection *connection
	peerName   string
	link       *amqp.Receiver
	// limit is how many messages the next transaction may have. It halves after a refusal, until one message is to blame.
	limit int
}

// An arrival is a message from the peer, and what is to become of it.
type arrival struct {
	delivery *amqp.Message
	encoded  []byte
	send     sdk.Send
	// fault is why it can never reach its destination, or errEcho.
	fault error
}

// carryIn checks the destination before it connects, so that the peer delivers nothing in vain.
func (r *route) carryIn(ctx context.Context, session sdk.Session) (err error) {
	in := &inbound{route: r, session: session, limit: r.window}
	if !r.local.Topic {
		if _, err := session.Resolve(ctx, sdk.Destination{Queue: r.local.Name}); err != nil {
			return err
		}
	}
	if in.connection, in.peerName, err = r.connect(ctx, in.attach); err != nil {
		return err
	}
	defer in.connection.close()
	ctx, cancel := in.connection.watch(ctx)
	defer cancel(nil)
	go func() { cancel(awaitEnd(ctx, session)) }()
	finishing, finished := lingering(ctx)
	defer finished()
	for ctx.Err() == nil {
		batch, err := in.receive(ctx)
		for len(batch) > 0 && err == nil && ctx.Err() == nil {
			var stored int
			if stored, err = in.store(finishing, batch); err != nil {
				r.status.fail(sdk.RouteBlocked, err)
				r.pause.Wait(ctx)
			}
			err, batch = in.accept(finishing, batch[:stored]), batch[stored:]
		}
		if err != nil && ctx.Err() == nil {
			return err
		}
	}
	return context.Cause(ctx)
}

// awaitEnd returns why a session that has no consumer has ended.
func awaitEnd(ctx context.Context, session sdk.Session) error {
	for {
		if _, err := session.Receive(ctx); err != nil {
			return err
		}
	}
}

func (in *inbound) attach(ctx context.Context, c *connection) (err error) {
	from := in.peer.address(in.remote)
	options := &amqp.ReceiverOptions{
		Name: in.peer.product.linkName(in.name, from), SourceCapabilities: []string{kindOf(from)}, Credit: int32(in.window),
		RequestedSenderSettleMode: amqp.SenderSettleModeUnsettled.Ptr(), SettlementMode: amqp.ReceiverSettleModeFirst.Ptr(),
	}
	if from.Topic {
		options.SourceDurability, options.SourceExpiryPolicy = amqp.DurabilityUnsettledState, amqp.ExpiryPolicyNever
	}
	if in.link, err = c.NewReceiver(ctx, from.Name, options); err != nil {
		return fromPeer("the peer refused the link", err)
	}
	return nil
}

// receive waits for a message, and returns it with those that are behind it. It leaves half the window for the next batch.
func (in *inbound) receive(ctx context.Context) (batch []arrival, _ error) {
	delivery, err := in.link.Receive(ctx, nil)
	if err != nil {
		return nil, fromPeer("cannot receive", err)
	}
	for ; delivery != nil; delivery = in.link.Prefetched() {
		a := arrival{delivery: delivery, encoded: bytes.Join(delivery.Data, nil)}
		delivery.Data = nil
		a.send, a.fault = in.decode(a.encoded)
		if batch = append(batch, a); len(batch) >= in.window/2 {
			break
		}
	}
	return batch, nil
}

// decode returns a send with no message id if it could not read the message.
func (in *inbound) decode(encoded []byte) (sdk.Send, error) {
	parsed, err := mapping.Parse(encoded)
	if err != nil {
		return sdk.Send{}, err
	}
	// Whatever topic a message claims, it stays within the route's.
	from := in.remote
	if claimed := in.peer.topicOf(parsed); in.remoteTopics.Topic && covers(in.remoteTopics, claimed) || from.Topic {
		from = translate(claimed, in.remoteTopics, in.remoteTopics)
	}
	to := translate(from, in.remoteTopics, in.local)
	send, err := parsed.Decode(mapping.Envelope{To: to, ReplyTo: in.peer.replyAddress(in.peer.locate(parsed.ReplyTo()), false)})
	if err != nil {
		return sdk.Send{}, err
	}
	if in.peer.product == ibmMQ && send.Expiry == unlimitedTTL {
		send.Expiry = 0
	}
	m := &send.Message
	if m.Properties == nil {
		m.Properties = map[string]any{}
	}
	if id := inboundID(place{in.peerName, in.remote}, m); id != "" {
		m.Properties[sdk.DuplicateProperty] = id
	}
	if len(m.ID) == 0 {
		m.ID = []byte(rand.Text()) // The path needs it now, before the broker would give one.
	}
	return send, extendPath(m, place{in.peerName, from}, place{in.brokerName, to})
}

// store deals with some of the first arrivals, and returns how many. An error is why the first must wait.
func (in *inbound) store(ctx context.Context, batch []arrival) (int, error) {
	first := &batch[0]
	switch {
	case errors.Is(first.fault, errEcho):
		in.status.passed(0, 1)
		return 1, nil
	case first.fault != nil:
		return in.reject(ctx, first, first.fault)
	}
	var sends []sdk.Send
	for _, a := range batch[:min(len(batch), in.limit)] {
		if a.fault != nil {
			break
		}
		sends = append(sends, a.send)
	}
	switch err := in.commit(ctx, sends...); {
	case err == nil:
		in.limit = min(2*in.limit, in.window)
		in.status.passed(len(sends), 0)
		return len(sends), nil
	case len(sends) > 1:
		in.limit = len(sends) / 2
		return 0, nil
	case isUnfit(err):
		return in.reject(ctx, first, err)
	default:
		return 0, err
	}
}

// isUnfit reports whether the broker refused a message for what it is, so that waiting will not help.
func isUnfit(err error) bool {
	switch sdk.ReasonOf(err) {
	case sdk.ReasonTooBigForQueue, sdk.ReasonTooBigForBroker, sdk.ReasonHeadersTooBig, sdk.ReasonHeaderError, sdk.ReasonExpiryError,
		sdk.ReasonPropertyNameError, sdk.ReasonPropertyTypeError, sdk.ReasonTopicStringError, sdk.ReasonReservedTopic, sdk.ReasonOptionsError,
		sdk.ReasonReportOptions, sdk.ReasonMissingReplyTo:
		return true
	}
	return false
}

// reject puts a message on the reject queue, still encoded if its headers are the trouble. It never rejects one to the
// peer, which would discard it unless it had been given a place for such.
func (in *inbound) reject(ctx context.Context, a *arrival, cause error) (int, error) {
	if in.rejectQueue == "" {
		return 0, fmt.Errorf("a message cannot be carried, and the route has no reject_queue: %w", cause)
	}
	put := func(send sdk.Send) error {
		properties := map[string]any{}
		maps.Copy(properties, send.Message.Properties)
		properties[rejectionProperty] = strings.ToValidUTF8(cause.Error(), "?")
		send.Queue, send.Message.Topic, send.Message.Properties = in.rejectQueue, "", properties
		return in.commit(ctx, send)
	}
	var err error
	wasRead := len(a.send.Message.ID) > 0
	if wasRead {
		err = put(a.send)
	}
	if !wasRead || isUnfit(err) {
		err = put(sdk.Send{Message: sdk.Message{Body: a.encoded, ContentType: encodedType, Persistent: true}})
	}
	if err != nil {
		return 0, fmt.Errorf("a message cannot be carried (%w), and the reject_queue does not take it: %w", cause, err)
	}
	in.status.reject(a.send.Message.ID, cause)
	in.status.run()
	return 1, nil
}

func (in *inbound) commit(ctx context.Context, sends ...sdk.Send) error {
	answer := make(chan error, 1)
	in.session.Commit(ctx, sdk.Transaction{Sends: sends}, func(_ []sdk.Result, err error) { answer <- err })
	select {
	case err := <-answer:
		return err
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (in *inbound) accept(ctx context.Context, stored []arrival) error {
	for _, a := range stored {
		if err := in.link.AcceptMessage(ctx, a.delivery); err != nil {
			return fromPeer("cannot acknowledge", err)
		}
		in.connection.socket.Release(len(a.encoded))
		in.pause.Reset()
	}
	return nil
}
