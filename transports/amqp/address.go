package amqp

import (
	"crypto/rand"
	"errors"
	"strings"

	"github.com/graftmq/graftmq/sdk"
	"github.com/graftmq/graftmq/transports/amqp/internal/frame"
	"github.com/graftmq/graftmq/transports/amqp/internal/message"
	"github.com/graftmq/graftmq/transports/internal/topicroot"
)

// A prefix gives an address its kind, whatever else is said of it.
const (
	queuePrefix       = "queue://"
	topicPrefix       = "topic://"
	topicObjectPrefix = "topic-object://"
)

// temporaryTopics is the branch of the tree that dynamic topics are in.
const temporaryTopics = "TEMP"

func addressOf(t frame.Terminus) message.Address {
	switch {
	case t.Has("topic") || t.Has("temporary-topic"):
		return message.Address{Name: t.Address, Kind: message.Topic}
	case t.Has("queue") || t.Has("temporary-queue"):
		return message.Address{Name: t.Address, Kind: message.Queue}
	}
	return message.Address{Name: t.Address}
}

// try calls use with what an address names. One of no kind is tried as a queue and then, if there is none, as a topic.
func (c *connection) try(a message.Address, use func(sdk.Destination) error) error {
	if rest, ok := strings.CutPrefix(a.Name, topicObjectPrefix); ok {
		if c.TopicObject != "" {
			return sdk.Errorf(sdk.ReasonOptionsError, "this listener's topics are all under topic object %s; use a plain topic in place of %.200q", c.TopicObject, a.Name)
		}
		object, topic, _ := strings.Cut(rest, "/")
		return use(sdk.Destination{TopicObject: object, Topic: topic})
	}
	if name, ok := strings.CutPrefix(a.Name, queuePrefix); ok {
		a = message.Address{Name: name, Kind: message.Queue}
	} else if name, ok := strings.CutPrefix(a.Name, topicPrefix); ok {
		a = message.Address{Name: name, Kind: message.Topic}
	}
	if a.Name == "" {
		return sdk.Errorf(sdk.ReasonUnknownObject, "the address is empty; name a queue or a topic")
	}
	if a.Kind != message.Topic {
		if err := use(sdk.Destination{Queue: a.Name}); a.Kind == message.Queue || !errors.Is(err, sdk.ReasonUnknownObject) {
			return err
		}
	}
	return use(sdk.Destination{TopicObject: c.TopicObject, Topic: a.Name})
}

type location struct {
	sdk.Destination
	err error
}

// locate finds an address in a message. It asks the broker only about one of no kind, and once in a turn.
func (c *connection) locate(a message.Address) (sdk.Destination, error) {
	found, known := c.located[a]
	if !known {
		found.err = c.try(a, func(to sdk.Destination) error {
			if found.Destination = to; a.Kind == message.Unsaid && to.Queue == a.Name {
				// Any other refusal is for whoever sends there to get.
				if _, err := c.broker.Resolve(c.ctx, to); errors.Is(err, sdk.ReasonUnknownObject) {
					return err
				}
			}
			return nil
		})
		c.located[a] = found
	}
	return found.Destination, found.err
}

// resolve checks that the client may send to a destination.
func (c *connection) resolve(to sdk.Destination) error {
	whole, err := c.broker.Resolve(c.ctx, to)
	if err == nil {
		c.learnRoot(to.TopicObject, whole.Topic, to.Topic)
	}
	return err
}

// learnRoot takes a topic object's string from a whole one that the broker has made of it and rest.
func (c *connection) learnRoot(object, whole, rest string) {
	if object != "" {
		c.roots[object] = topicroot.In(whole, rest)
	}
}

// locateReply returns the reply-to address of a request that goes to to, as other protocols see it. That is none for an
// address that names nothing here, which AMQP receivers still get.
func (c *connection) locateReply(a message.Address, to sdk.Destination) (sdk.Address, error) {
	reply, unknown := c.locate(a)
	if unknown != nil || reply.TopicObject == "" {
		return sdk.Address{Queue: reply.Queue, Topic: reply.Topic}, nil
	}
	if _, known := c.roots[reply.TopicObject]; !known {
		// Resolving takes the right to publish, which the client is likelier to have where it is sending.
		if to.TopicObject != reply.TopicObject {
			to = reply
		}
		if err := c.resolve(to); err != nil {
			return sdk.Address{}, err
		}
	}
	return sdk.Address{Topic: c.roots[reply.TopicObject].Join(reply.Topic)}, nil
}

// topicAddress is the address that means a topic string on this listener. It is none for one that is not known to be
// below the listener's root.
func (c *connection) topicAddress(topic string) message.Address {
	root, known := c.roots[c.TopicObject]
	topic, below := root.Cut(topic)
	if !below || topic == "" || !known && c.TopicObject != "" {
		return message.Address{}
	}
	if strings.Contains(topic, "://") {
		topic = topicPrefix + topic
	}
	return message.Address{Name: topic, Kind: message.Topic}
}

// A temporary is the queue that a dynamic terminus made, which ends with its link. A dynamic topic has nothing to end.
type temporary struct{ queue string }

// makeNode gives a dynamic terminus its address, and returns the address of any terminus.
func (c *connection) makeNode(t *frame.Terminus) (a message.Address, made temporary, err error) {
	switch a = addressOf(*t); {
	case !t.Dynamic:
		return a, made, nil
	case a.Kind == message.Topic:
		a.Name = temporaryTopics + "/" + rand.Text()
	default:
		made.queue, err = c.broker.CreateQueue(c.ctx, "", "")
		a = message.Address{Name: made.queue, Kind: message.Queue}
	}
	t.Address, t.NeverExpires = a.Name, false
	return a, made, err
}

func (t temporary) delete(c *connection) error {
	if t.queue == "" {
		return nil
	}
	return c.broker.DeleteQueue(c.ctx, t.queue)
}
