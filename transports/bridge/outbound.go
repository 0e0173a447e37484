package bridge

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"sync"
	"time"

	"github.com/Azure/go-amqp"

	"github.com/graftmq/graftmq/sdk"
	"github.com/graftmq/graftmq/transports/amqp/mapping"
)

// maxLinks bounds the links of a route that needs one for each topic.
const maxLinks = 64

// An outbound is one connection of a route to its peer. One goroutine sends what the broker delivers, as this file
// says, and another follows it to settle each delivery by the peer's outcome.
type outbound struct {
	*route
	session  sdk.Session
	consumer sdk.ConsumerID
	// consumerEnded is set once the broker has detached the consumer.
	consumerEnded bool

	connection *connection
	peerName   string
	links      map[mapping.Address]*amqp.Sender
	unsettled  sync.WaitGroup
	// interrupted is set if a link may have been left in the middle of a message.
	interrupted bool
}

// A transfer is a delivery on its way to the peer.
type transfer struct {
	tag     sdk.DeliveryTag
	id      []byte
	toTopic bool
	// sent is closed once receipt or err is set.
	sent    chan struct{}
	receipt amqp.SendReceipt
	err     error
}

// carryOut subscribes before it connects, so that publications collect even if the peer has never answered.
func (r *route) carryOut(ctx context.Context, session sdk.Session) (err error) {
	o := &outbound{route: r, session: session, links: map[mapping.Address]*amqp.Sender{}}
	if o.consumer, err = r.consume(ctx, session); err != nil {
		return err
	}
	o.connection, o.peerName, err = r.connect(ctx, func(ctx context.Context, c *connection) (err error) {
		if o.connection = c; !isPattern(r.remote) || r.peer.product.hasRelay() {
			_, err = o.link(ctx, r.peer.address(r.remote))
		}
		return err
	})
	if err != nil {
		return err
	}
	defer o.connection.close()
	ctx, cancel := o.connection.watch(ctx)
	defer cancel(nil)
	for {
		err := o.forward(ctx)
		if _, refused := errors.AsType[refusal](err); !refused || o.interrupted || o.consumerEnded {
			return err
		}
		r.status.fail(sdk.RouteBlocked, err)
		if !r.pause.Wait(ctx) {
			return context.Cause(ctx)
		}
	}
}

func (r *route) consume(ctx context.Context, session sdk.Session) (sdk.ConsumerID, error) {
	if !r.local.Topic {
		return session.Consume(ctx, sdk.Source{Queue: r.local.Name, Selector: r.selector}, sdk.ConsumerOptions{})
	}
	// If the route has changed, the broker refuses, and the old subscription keeps its backlog. AMQP cannot ask a peer to
	// retain, so old publications would arrive there as news.
	subscribed, err := session.Subscribe(ctx, sdk.Subscription{
		Name: protocol + ":" + r.name, Lifetime: sdk.Durable, Topic: r.local.Name, Selector: r.selector, NewOnly: true,
	}, sdk.ConsumerOptions{FollowDest: true})
	return subscribed.Consumer, err
}

// sendAll passes each delivery to transfers, and to the peer. It returns when ctx ends, or after a transfer whose error
// is not the message's own.
func (o *outbound) sendAll(ctx context.Context, transfers chan<- *transfer, delivered func()) error {
	for failed := false; !failed; {
		events, err := o.session.Receive(ctx)
		if err != nil {
			return err
		}
		for _, event := range events {
			switch {
			case event.Kind == sdk.Ended:
				o.consumerEnded = true
				return event.Err
			case event.Kind != sdk.Delivered:
			case failed || ctx.Err() != nil:
				o.settle(event.Tag, sdk.Release)
			default:
				delivered()
				err := o.send(ctx, event, transfers)
				_, refused := errors.AsType[refusal](err)
				failed = err != nil && !refused && !errors.Is(err, errEcho)
			}
		}
	}
	return nil
}

// send returns the error that it has put in the transfer.
func (o *outbound) send(ctx context.Context, event sdk.Event, transfers chan<- *transfer) (err error) {
	from := o.local
	if from.Topic {
		from.Name = event.Message.Topic
	}
	to := translate(from, o.local, o.remote)
	var link *amqp.Sender
	encoded, err := o.encode(event, from, to)
	if err == nil {
		link, err = o.link(ctx, o.peer.address(to))
	}
	// The transfer goes ahead, so that a wait for credit shows like one for an outcome.
	t := &transfer{tag: event.Tag, id: event.Message.ID, toTopic: to.Topic, sent: make(chan struct{})}
	o.unsettled.Add(1)
	transfers <- t
	defer close(t.sent)
	if err == nil {
		if limit := link.MaxMessageSize(); limit > 0 && uint64(len(encoded))+mapping.Overhead > limit {
			t.err = unfit(fmt.Errorf("it has %d bytes, and the peer's limit is %d", len(encoded), limit))
			return t.err
		}
		if t.receipt, err = link.SendWithReceipt(ctx, amqp.NewMessage(encoded), nil); err != nil {
			err = fromPeer("cannot send", err)
		}
	}
	if err != nil && ctx.Err() != nil {
		o.interrupted, err = true, ctx.Err()
	}
	t.err = err
	return err
}

// encode leaves out what only the local broker can vouch for. RabbitMQ closes the link over another user's name.
func (o *outbound) encode(event sdk.Event, from, to destination) ([]byte, error) {
	m := *event.Message
	m.User, m.Redelivered, m.BackoutCount = "", false, 0
	m.Properties = map[string]any{}
	maps.Copy(m.Properties, event.Message.Properties)
	maps.DeleteFunc(m.Properties, func(name string, _ any) bool { return sdk.SetByBroker(name) })
	m.Properties[sdk.DuplicateProperty] = outboundID(o.brokerName, event)
	if err := extendPath(&m, place{o.brokerName, from}, place{o.peerName, to}); errors.Is(err, errEcho) {
		return nil, err
	} else if err != nil {
		return nil, unfit(err)
	}
	replyTo := topic(m.ReplyTo.Topic)
	if m.ReplyTo.Queue != "" {
		replyTo = queue(m.ReplyTo.Queue)
	}
	encoded, err := mapping.Encode(&m, o.peer.envelope(to, o.peer.replyAddress(replyTo, true)), time.Now())
	if err != nil {
		return nil, unfit(err)
	}
	return encoded, nil
}

// link returns the link that leads to an address, and attaches it if need be.
func (o *outbound) link(ctx context.Context, to mapping.Address) (*amqp.Sender, error) {
	options := &amqp.SenderOptions{
		Name: o.peer.product.linkName(o.name, to), TargetCapabilities: []string{kindOf(to)},
		SettlementMode: amqp.SenderSettleModeUnsettled.Ptr(), RequestedReceiverSettleMode: amqp.ReceiverSettleModeFirst.Ptr(),
	}
	if isPattern(o.remote) && o.peer.product.hasRelay() {
		to, options.TargetCapabilities = mapping.Address{}, nil
	}
	if link := o.links[to]; link != nil {
		return link, nil
	}
	if len(o.links) == maxLinks {
		o.unsettled.Wait()
	}
	ctx, cancel := context.WithTimeout(ctx, o.peer.idleTimeout)
	defer cancel()
	if len(o.links) == maxLinks {
		for _, link := range o.links {
			_ = link.Close(ctx) // It has nothing on its way, and a failure shows in the next attach.
		}
		clear(o.links)
	}
	link, err := o.connection.NewSender(ctx, to.Name, options)
	if err != nil {
		return nil, fromPeer("the peer refused the link", err)
	}
	o.links[to] = link
	return link, nil
}
