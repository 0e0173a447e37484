package bridge

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/Azure/go-amqp"

	"github.com/graftmq/graftmq/sdk"
)

// After a refusal, this many messages in a row must get through before any is sent behind another again. It is more
// than were on their way, so it also finds the one that the peer closed a link over.
const singlyAfterRefusal = 1000

// A refusal is a "no" for one message, from a link that still works.
type refusal struct {
	error
	// outcome is Reject if the message will never be taken, Release if it is not at fault, and Return if that is not known.
	outcome sdk.Outcome
}

func (r refusal) Unwrap() error { return r.error }

func unfit(cause error) error { return refusal{cause, sdk.Reject} }

// outcomeFor judges the error that a peer gave for a message. RabbitMQ gives none for a full queue.
func outcomeFor(told *amqp.Error) sdk.Outcome {
	if told == nil {
		return sdk.Release
	}
	switch told.Condition {
	case amqp.ErrCondMessageSizeExceeded, amqp.ErrCondDecodeError, amqp.ErrCondInvalidField, amqp.ErrCondNotImplemented:
		return sdk.Reject
	case amqp.ErrCondResourceLimitExceeded, amqp.ErrCondUnauthorizedAccess, amqp.ErrCondNotFound, amqp.ErrCondNotAllowed,
		amqp.ErrCondResourceDeleted, amqp.ErrCondResourceLocked, amqp.ErrCondDetachForced, amqp.ErrCondConnectionForced:
		return sdk.Release
	}
	return sdk.Return
}

// forward carries messages until one fails or ctx ends. By then the consumer has no credit and holds nothing, so each
// message that has not crossed is back in its place.
func (o *outbound) forward(ctx context.Context) error {
	finishing, cancel := lingering(ctx)
	defer cancel()
	sending, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	transfers := make(chan *transfer, o.window)
	go func() {
		defer close(transfers)
		// A route is no longer blocked if its message has expired or been removed.
		delivered := after(time.Second, o.status.run)
		defer delivered()
		if err := o.sendAll(sending, transfers, delivered); err != nil {
			stop(err)
		}
	}()

	credit, suspect, overtook := o.grant(0), false, 0
	for t := range transfers {
		err := o.await(finishing, t)
		outcome, goOn, blamesMessage := o.judge(err)
		if !goOn {
			stop(err) // That comes first, or the message could be delivered and sent again at once.
		}
		o.settle(t.tag, outcome)
		o.unsettled.Done()
		o.count(t, outcome, err)
		if suspect && err == nil {
			overtook++
		}
		if suspect = suspect || blamesMessage; sending.Err() == nil {
			credit = o.grant(credit - 1)
		}
	}
	if suspect {
		o.singly = max(singlyAfterRefusal, o.window)
	}
	if overtook > 0 {
		o.status.log.Warn("the peer refused a message and took later ones, which are now ahead of it; window 1 prevents that", "overtook", overtook)
	}
	o.drain(finishing)
	return context.Cause(sending)
}

func (o *outbound) sendsSingly() bool { return o.singly > 0 || o.window == 1 }

// grant tops up the consumer's credit, which bounds the messages on their way. It takes and returns how much is out.
func (o *outbound) grant(credit int) int {
	window := o.window
	if o.sendsSingly() {
		window = 1
	}
	if window-credit < max(window/4, 1) {
		return credit
	}
	o.session.Credit(o.consumer, window-credit)
	return window
}

// await returns nil once the peer has taken the message.
func (o *outbound) await(ctx context.Context, t *transfer) error {
	defer after(o.peer.idleTimeout, func() {
		o.status.fail(sdk.RouteBlocked, fmt.Errorf("the peer has given no credit or no outcome for %v, as when it is out of room", o.peer.idleTimeout))
	})()
	if <-t.sent; t.err != nil {
		return t.err
	}
	state, err := t.receipt.Wait(ctx)
	if err != nil {
		return fromPeer("a message has no outcome", err)
	}
	const refused = "the peer refused a message"
	switch state := state.(type) {
	case *amqp.StateAccepted:
		return nil
	case *amqp.StateRejected:
		if state.Error != nil {
			return refusal{fromPeer(refused, state.Error), outcomeFor(state.Error)}
		}
	case *amqp.StateReleased:
		if t.toTopic && o.peer.product == rabbitMQ {
			return nil // That is its word for a publication that nobody subscribes to.
		}
	}
	return refusal{errors.New(refused + " and gave no reason; its queue may be full or missing"), sdk.Release}
}

// judge says how to settle a transfer, whether later ones may still be sent, and whether to send singly for a while.
func (o *outbound) judge(err error) (outcome sdk.Outcome, goOn, suspect bool) {
	if err == nil || errors.Is(err, errEcho) {
		return sdk.Ack, true, false
	}
	if r, ok := errors.AsType[refusal](err); ok {
		return r.outcome, r.outcome == sdk.Reject, r.outcome != sdk.Reject
	}
	// The link has ended. That can be laid at a message's door only if it was the one on its way.
	told, _ := errors.AsType[*amqp.Error](err)
	_, lostConnection := errors.AsType[*amqp.ConnError](err)
	switch outcome = outcomeFor(told); {
	case outcome == sdk.Release || outcome == sdk.Return && lostConnection:
		return sdk.Release, false, false
	case !o.sendsSingly():
		return sdk.Release, false, true
	}
	return outcome, false, outcome != sdk.Reject
}

func (o *outbound) count(t *transfer, outcome sdk.Outcome, err error) {
	switch {
	case outcome == sdk.Reject:
		o.status.reject(t.id, err)
		o.status.run()
	case outcome != sdk.Ack:
		return
	case err == nil:
		o.status.passed(1, 0)
	default:
		o.status.passed(0, 1)
	}
	o.singly = max(o.singly-1, 0)
	o.pause.Reset()
}

func (o *outbound) settle(tag sdk.DeliveryTag, outcome sdk.Outcome) {
	o.session.Settle([]sdk.Settlement{{Tag: tag, Outcome: outcome}}, nil)
}

// drain takes the consumer's credit back, and releases what was already on its way here. Left to the end of the session,
// the oldest would count as backed out, and outages could move good messages to the backout queue.
func (o *outbound) drain(ctx context.Context) {
	o.session.Credit(o.consumer, -o.window)
	o.session.Drain(o.consumer)
	for drained := o.consumerEnded; !drained; {
		events, err := o.session.Receive(ctx)
		drained = err != nil
		for _, event := range events {
			switch event.Kind {
			case sdk.Delivered:
				o.settle(event.Tag, sdk.Release)
			case sdk.Drained, sdk.Ended:
				drained, o.consumerEnded = true, o.consumerEnded || event.Kind == sdk.Ended
			}
		}
	}
}
