package driver

import (
	"cmp"
	"context"
	"fmt"
	"iter"

	"github.com/graftmq/graftmq/bench/load"
	"github.com/graftmq/graftmq/sdk"
	"github.com/graftmq/graftmq/sdk/client"
)

// GraftMQ is the Go client.
type GraftMQ Endpoint

func (e GraftMQ) connect(ctx context.Context, inFlight int) (*client.Client, error) {
	return client.Connect(ctx, client.Options{Addresses: []string{e.Address}, TLS: e.TLS, RetryFor: -1, MaxInFlight: inFlight})
}

func closeClient(c *client.Client) {
	ctx, cancel := tidying()
	defer cancel()
	_ = c.Close(ctx)
}

type graftMQPublisher struct {
	client   *client.Client
	shape    load.Shape
	queue    string
	inFlight int
	sent     int
	// Like the bodies, each map stays unchanged while its message is in flight.
	properties  []map[string]any
	transaction *client.Transaction
}

// Publisher implements load.Driver.
func (e GraftMQ) Publisher(ctx context.Context, s load.Shape, to load.Destination) (_ load.Publisher, err error) {
	p := &graftMQPublisher{shape: s, inFlight: cmp.Or(s.InFlight, s.Transaction, 4096), properties: make([]map[string]any, 1)}
	if to.Queue {
		p.queue = to.Name
	}
	if s.Properties {
		p.properties = make([]map[string]any, p.inFlight+1)
	}
	p.client, err = e.connect(ctx, p.inFlight)
	return p, err
}

func (p *graftMQPublisher) Holds() int { return p.inFlight }

func (p *graftMQPublisher) Publish(ctx context.Context, m load.Message) error {
	send := sdk.Send{Queue: p.queue, Message: sdk.Message{Body: m.Body, Persistent: p.shape.Persistent, Properties: p.propertiesOf(m)}}
	if p.queue == "" {
		send.Message.Topic = m.Topic
	}
	if p.sent++; p.shape.Transaction == 0 {
		return p.client.SendAsync(ctx, send, nil)
	}
	if p.transaction == nil {
		p.transaction = p.client.Begin()
	}
	if err := p.transaction.Send(send); err != nil || p.sent%p.shape.Transaction != 0 {
		return err
	}
	return p.Flush(ctx)
}

func (p *graftMQPublisher) propertiesOf(m load.Message) map[string]any {
	if m.Kind == "" {
		return nil
	}
	properties := &p.properties[p.sent%len(p.properties)]
	if *properties == nil {
		*properties = map[string]any{"kind": m.Kind}
	}
	if p.shape.Properties {
		(*properties)["kind"], (*properties)["order"] = m.Kind, m.Order
	}
	return *properties
}

func (p *graftMQPublisher) Flush(ctx context.Context) error {
	if p.transaction == nil {
		return p.client.Flush(ctx)
	}
	_, err := p.transaction.Commit(ctx)
	p.transaction = nil
	return err
}

func (p *graftMQPublisher) Close() { closeClient(p.client) }

// Subscriber implements load.Driver.
func (e GraftMQ) Subscriber(ctx context.Context, s load.Shape, from load.Destination, name string, take load.Take) (load.Subscriber, error) {
	c, err := e.connect(ctx, 0)
	if err != nil {
		return nil, err
	}
	subscription := sdk.Subscription{Topic: from.Name, Since: from.Since}
	acknowledged := s.Persistent && s.Pattern != load.Replay
	if acknowledged && !from.Queue {
		subscription.Name, subscription.Lifetime = name, sdk.Durable
	}
	options := client.ConsumerOptions{AutoAck: !acknowledged, Prefetch: 4096}
	if s.Subscribers > 1 && !s.Persistent {
		options.Prefetch = 1024 // They share one heap here, which their windows would fill.
	}
	consumers := make([]*client.Consumer, max(s.Selectors, 1))
	for i := range consumers {
		if s.Selectors > 0 {
			subscription.Selector = fmt.Sprintf("kind = 'k%d'", i)
		}
		if from.Queue {
			consumers[i], err = c.Consume(ctx, sdk.Source{Queue: from.Name}, options)
		} else {
			consumers[i], err = c.Subscribe(ctx, subscription, options)
		}
		if err != nil {
			closeClient(c)
			return nil, err
		}
	}
	return subscriber{func(ctx context.Context) error { return consume(ctx, consumers, take) }, func() {
		if subscription.Name != "" {
			ctx, cancel := tidying()
			defer cancel()
			_ = c.Unsubscribe(ctx, subscription.Name)
		}
		closeClient(c)
	}}, nil
}

// consume takes from the consumer in the middle, and sees that the others get nothing.
func consume(ctx context.Context, consumers []*client.Consumer, take load.Take) error {
	consumer := consumers[len(consumers)/2]
	for last := false; !last; {
		delivery, err := consumer.Next(ctx)
		if err != nil {
			return err
		}
		if last, err = take(delivery.Body); err != nil {
			return err
		}
		delivery.Ack()
	}
	for i, other := range consumers {
		if other.Buffered() > 0 {
			return fmt.Errorf("subscription %d has a message too many", i)
		}
	}
	return consumer.Close(ctx)
}

// Churn makes and ends a temporary queue, and a subscription to a new pattern, for each name.
func (e GraftMQ) Churn(ctx context.Context, names iter.Seq[string]) error {
	c, err := e.connect(ctx, 0)
	if err != nil {
		return err
	}
	defer closeClient(c)
	for name := range names {
		queue, err := c.TemporaryQueue(ctx)
		if err != nil {
			return err
		}
		consumer, err := c.Subscribe(ctx, sdk.Subscription{Topic: name + "/+/state"}, client.ConsumerOptions{})
		if err != nil {
			return err
		}
		if err := cmp.Or(consumer.Close(ctx), c.DeleteQueue(ctx, queue)); err != nil {
			return err
		}
	}
	return nil
}
