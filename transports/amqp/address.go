package amqp

import (
	"crypto/rand"
	"errors"
	"strings"

	"github.com/graftmq/graftmq/sdk"
	"github.com/graftmq/graftmq/transports/amqp/internal/frame"
	"github.com/graftmq/graftmq/transports/amqp/internal/message"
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

// locateReply returns a reply-to address as other protocols see it, or none if it names nothing.
func (c *connection) locateReply(a message.Address) sdk.Address {
	to, err := c.locate(a)
	switch {
	case err != nil || to.TopicObject == "":
	case to.TopicObject == c.TopicObject && c.root != "":
		to.Topic = c.root + "/" + to.Topic
	default:
		to, _ = c.broker.Resolve(c.ctx, to)
	}
	return sdk.Address{Queue: to.Queue, Topic: to.Topic}
}

// topicAddress is the address that means a topic string on this listener. It is none for one outside the listener's root.
func (c *connection) topicAddress(topic string) message.Address {
	if c.root != "" {
		var inside bool
		if topic, inside = strings.CutPrefix(topic, c.root+"/"); !inside {
			return message.Address{}
		}
	}
	if topic == "" {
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
