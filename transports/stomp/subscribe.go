package stomp

import (
	"cmp"
	"fmt"
	"strings"
	"sync"

	"github.com/graftmq/graftmq/sdk"
	"github.com/graftmq/graftmq/transports/internal/inuse"
	"github.com/graftmq/graftmq/transports/internal/jmsaddress"
	"github.com/graftmq/graftmq/transports/internal/topicroot"
	"github.com/graftmq/graftmq/transports/stomp/internal/frame"
)

const (
	defaultPrefetch = 1000
	maxPrefetch     = 1<<16 - 1
)

// The values of the header "ack".
const (
	ackAuto       = "auto"
	ackCumulative = "client"
	ackIndividual = "client-individual"
)

// A subscription is what a SUBSCRIBE starts, on a queue or a topic.
type subscription struct {
	id, destination string
	from            sdk.Destination
	properties      jmsaddress.Properties
	consumer        sdk.ConsumerID
	// durableName is the broker's name for a durable subscription.
	durableName string
	ack         string
	prefetch    int
	typed       bool
	browsing    bool
	// root is that of from.TopicObject. listenerRoot is asked for only when a message needs it.
	root         topicroot.Root
	listenerRoot func() (topicroot.Root, error)

	// browsed counts the messages since the last Drain. It belongs to the goroutine that delivers.
	browsed int
	// enlisted counts the deliveries that open transactions settle. The consumer outlasts an UNSUBSCRIBE until they end.
	enlisted int
	unacked  unacknowledged
}

func (c *connection) subscribe(f *frame.Frame, receipt string) error {
	sub, err := c.parseSubscribe(f)
	if err != nil {
		return err
	}
	if err := inuse.Retry(c.ctx, inuse.Patience, func() error { return c.attach(f, sub) }); err != nil {
		return err
	}
	c.expectAnswer([]string{receipt}, func() { c.fill(sub) }) <- verdict{accepted: 1}
	return nil
}

func (c *connection) attach(f *frame.Frame, sub *subscription) (err error) {
	c.delivering.Lock()
	defer c.delivering.Unlock()
	if sub.from.Queue != "" {
		err = c.consumeQueue(f, sub)
	} else {
		err = c.subscribeToTopic(f, sub)
	}
	if err == nil {
		c.subscriptions[sub.id], c.consumers[sub.consumer] = sub, sub
	}
	return err
}

// subscriptionID is the header "id". STOMP 1.0 may go without, and the destination then stands for it.
func (c *connection) subscriptionID(f *frame.Frame) (string, error) {
	if destination := f.Get("destination"); c.frames.Version == frame.V10 && f.Get("id") == "" && destination != "" {
		return destination, nil
	}
	return required(f, "id")
}

func (c *connection) parseSubscribe(f *frame.Frame) (*subscription, error) {
	id, err := c.subscriptionID(f)
	if err != nil {
		return nil, err
	}
	if c.subscriptions[id] != nil {
		return nil, fmt.Errorf("this connection already has a subscription with the id %.60q", id)
	}
	o := options{Frame: f}
	sub := &subscription{
		id: id, destination: f.Get("destination"), durableName: c.durableName(f), ack: cmp.Or(f.Get("ack"), ackAuto),
		prefetch: defaultPrefetch, typed: o.isSet("typed-headers"), browsing: o.isSet("browser"),
	}
	if sub.ack != ackAuto && sub.ack != ackCumulative && sub.ack != ackIndividual {
		return nil, fmt.Errorf("the header ack is %.40q; it must be auto, client or client-individual", sub.ack)
	}
	if prefetch, given := o.number(sdk.ReasonOptionsError, maxPrefetch, "activemq.prefetchSize", "prefetch-count"); given {
		sub.prefetch = cmp.Or(int(prefetch), maxPrefetch)
	}
	sub.listenerRoot = sync.OnceValues(func() (topicroot.Root, error) { return c.rootOf(sdk.Destination{TopicObject: c.topicObject}) })
	sub.from, sub.properties, err = c.destinationOf(f)
	return sub, cmp.Or(o.err, err)
}

// durableName keeps apart the subscriptions of different client ids. Without an id a client can name any subscription,
// such as an administrator's.
func (c *connection) durableName(f *frame.Frame) string {
	name := f.Get("activemq.subscriptionName", "durable-subscription-name", "durable-subscriber-name")
	if name == "" || c.clientID == "" {
		return name
	}
	return "STOMP:" + strings.NewReplacer(`\`, `\\`, ":", `\:`).Replace(c.clientID) + ":" + name
}

func (c *connection) consumeQueue(f *frame.Frame, sub *subscription) (err error) {
	o := options{Frame: f}
	source := sdk.Source{
		Queue: sub.from.Queue, Selector: f.Get("selector"), Browse: sub.browsing, Exclusive: o.isSet("activemq.exclusive"), Gather: sub.properties.Gather,
	}
	if sub.durableName != "" || o.level("sublevel") != nil || f.Get("since") != "" {
		return sdk.Errorf(sdk.ReasonOptionsError, "%.60q is a queue, and only a subscription to a topic has a name or a sublevel, or can start in the past", sub.destination)
	}
	if o.err != nil {
		return o.err
	}
	sub.consumer, err = c.session.Consume(c.ctx, source, sdk.ConsumerOptions{})
	return err
}

func (c *connection) subscribeToTopic(f *frame.Frame, sub *subscription) error {
	o := options{Frame: f}
	want := sdk.Subscription{
		Name: sub.durableName, TopicObject: sub.from.TopicObject, Topic: sub.from.Topic, Selector: f.Get("selector"), Since: o.since(),
		Level: o.level("sublevel"), NewOnly: o.isSet("new-only"), NoLocal: o.isSet("activemq.noLocal"), Shared: o.isSet("shared"),
	}
	sub.properties.ApplyToSubscription(&want)
	if want.Name != "" {
		want.Lifetime = sdk.Durable
	}
	if sub.browsing {
		return sdk.Errorf(sdk.ReasonOptionsError, "%.60q is a topic, and only a queue can be browsed", sub.destination)
	}
	if o.err != nil {
		return o.err
	}
	pattern := want
	if want.Name != "" {
		// Subscribe reports whatever makes Inspect fail.
		if found, err := c.session.Inspect(c.ctx, want.Name); err == nil && found.Admin {
			pattern, want.TopicObject, want.Topic = found, "", "" // which joins it as it is
		}
	}
	// What outlives the subscription is acknowledged only once it has been written, even under ack:auto.
	autoAck := sub.ack == ackAuto && want.Lifetime == sdk.NonDurable
	subscribed, err := c.session.Subscribe(c.ctx, want, sdk.ConsumerOptions{AutoAck: autoAck, FollowDest: true})
	if sub.consumer = subscribed.Consumer; err == nil {
		err = sub.properties.RequestRetained(c.ctx, c.session, sub.consumer)
	}
	if err != nil || sub.from.TopicObject == "" {
		return err
	}
	if pattern.TopicObject == sub.from.TopicObject {
		sub.root = topicroot.In(subscribed.Topic, pattern.Topic)
		c.roots.Store(pattern.TopicObject, sub.root)
	} else if sub.root, err = c.rootOf(sdk.Destination{TopicObject: sub.from.TopicObject}); err != nil {
		// The client may not ask for the root, so the administrator's pattern is taken to end in the client's.
		sub.root = topicroot.In(subscribed.Topic, sub.from.Topic)
	}
	return nil
}

// fill gives a consumer without credit all that it may have.
func (c *connection) fill(sub *subscription) {
	c.session.Credit(sub.consumer, sub.prefetch)
	if sub.browsing {
		c.session.Drain(sub.consumer)
	}
}

// unsubscribe deletes a durable subscription only if the frame names it, and then it need not be attached.
func (c *connection) unsubscribe(f *frame.Frame) error {
	id, err := c.subscriptionID(f)
	if err != nil {
		return err
	}
	byDestination, durableName, found := f.Get("id") == "", c.durableName(f), false
	for _, sub := range c.subscriptions {
		if sub.id == id || byDestination && sub.destination == id || durableName != "" && sub.durableName == durableName {
			if err := c.end(sub); err != nil {
				return err
			}
			found = true
		}
	}
	switch {
	case durableName != "":
		return inuse.Retry(c.ctx, inuse.Patience, func() error { return c.session.Unsubscribe(c.ctx, durableName) })
	case !found:
		return sdk.Errorf(sdk.ReasonUnknownHandle, "this connection has no subscription with the id %.60q", id)
	}
	return nil
}

func (c *connection) end(sub *subscription) error {
	c.delivering.Lock()
	delete(c.subscriptions, sub.id)
	delete(c.consumers, sub.consumer)
	c.delivering.Unlock()
	c.session.Credit(sub.consumer, -maxPrefetch)
	return c.detachIfDone(sub)
}

func (c *connection) detachIfDone(sub *subscription) error {
	if sub.enlisted > 0 || c.consumers[sub.consumer] != nil {
		return nil
	}
	return c.session.Detach(c.ctx, sub.consumer)
}
