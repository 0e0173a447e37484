package amqp

import (
	"errors"
	"net/url"
	"strings"

	"github.com/graftmq/graftmq/sdk"
	"github.com/graftmq/graftmq/transports/amqp/internal/frame"
	"github.com/graftmq/graftmq/transports/amqp/internal/message"
	"github.com/graftmq/graftmq/transports/internal/jmsaddress"
)

const topicObjectPrefix = "topic-object://"

// temporaryTopics starts the string of every temporary topic.
const temporaryTopics = "TEMP/"

// A node is what an address names, with the properties that the address gives it.
type node struct {
	sdk.Destination
	jmsaddress.Properties
	// implicit is set for a topic whose address has no kind.
	implicit bool
}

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
// A URI has its own kind, whatever else is said of it.
func (c *connection) try(a message.Address, use func(node) error) error {
	if rest, ok := strings.CutPrefix(a.Name, topicObjectPrefix); ok {
		if c.topicObject != "" {
			return sdk.Errorf(sdk.ReasonOptionsError, "this connection's topics are all under topic object %s; use a plain topic in place of %.200q", c.topicObject, a.Name)
		}
		object, topic, _ := strings.Cut(rest, "/")
		return use(node{Destination: sdk.Destination{TopicObject: object, Topic: topic}})
	}
	var n node
	switch {
	case a.Name == "":
		return sdk.Errorf(sdk.ReasonUnknownObject, "the address is empty; name a queue or a topic")
	case jmsaddress.IsURI(a.Name):
		uri, err := jmsaddress.Parse(a.Name, c.brokerName)
		if err != nil {
			return err
		}
		n.Properties, a = uri.Properties, message.Address{Name: uri.Queue, Kind: message.Queue}
		if uri.Topic != "" {
			a = message.Address{Name: uri.Topic, Kind: message.Topic}
		}
	case a.Kind == message.Unsaid && sdk.IsTemporary(a.Name):
		// The name tells, so a reply to a queue that has gone is refused, and not published for others to read.
		a.Kind = message.Queue
		if strings.HasPrefix(a.Name, temporaryTopics) {
			a.Kind = message.Topic
		}
	}
	if a.Kind != message.Topic {
		n.Destination = sdk.Destination{Queue: a.Name}
		if err := use(n); a.Kind == message.Queue || !errors.Is(err, sdk.ReasonUnknownObject) {
			return err
		}
		if n.Queue = queueInPath(a.Name); n.Queue != "" {
			return use(n)
		}
		n.implicit = true
	}
	n.Destination = sdk.Destination{TopicObject: c.topicObject, Topic: a.Name}
	return use(n)
}

// queueInPath returns the queue in an address such as STOMP's and RabbitMQ's clients write, or "".
func queueInPath(address string) string {
	for _, prefix := range [...]string{"/queue/", "/queues/", "/amq/queue/"} {
		if name, found := strings.CutPrefix(address, prefix); found {
			// RabbitMQ's clients percent-encode the name in this form.
			if decoded, err := url.PathUnescape(name); err == nil && prefix == "/queues/" {
				return decoded
			}
			return name
		}
	}
	return ""
}

type location struct {
	node
	err error
}

// locate finds an address in a message. It asks the broker only about one of no kind, and once in a turn.
func (c *connection) locate(a message.Address) (node, error) {
	found, known := c.located[a]
	if !known {
		found.err = c.try(a, func(to node) error {
			found.node = to
			if a.Kind == message.Unsaid && to.Queue == a.Name && !sdk.IsTemporary(a.Name) {
				// Any other refusal is for whoever sends there to get.
				if _, err := c.broker.Resolve(c.ctx, to.Destination); errors.Is(err, sdk.ReasonUnknownObject) {
					return err
				}
			}
			return nil
		})
		c.located[a] = found
	}
	return found.node, found.err
}

// resolve checks that the client may send to a destination.
func (c *connection) resolve(to sdk.Destination) error {
	whole, err := c.broker.Resolve(c.ctx, to)
	if err == nil {
		c.learnRoot(to.TopicObject, whole.Topic, to.Topic)
	}
	return err
}

// locateReply returns the reply-to address of a request that goes to to, as other protocols see it. That is none for an
// address that names nothing here, which AMQP receivers still get.
func (c *connection) locateReply(a message.Address, to sdk.Destination) (sdk.Address, error) {
	reply, unknown := c.locate(a)
	if unknown != nil || reply.TopicObject == "" || sdk.IsTemporary(reply.Topic) {
		return sdk.Address{Queue: reply.Queue, Topic: reply.Topic}, nil
	}
	if _, known := c.roots[reply.TopicObject]; !known {
		// Resolving takes the right to publish, which the client is likelier to have where it is sending.
		if to.TopicObject != reply.TopicObject || sdk.IsTemporary(to.Topic) {
			to = reply.Destination
		}
		if err := c.resolve(to); err != nil {
			return sdk.Address{}, err
		}
	}
	return sdk.Address{Topic: c.roots[reply.TopicObject].Join(reply.Topic)}, nil
}

// topicAddress is the address that means a topic string of the client's. It is none for an empty one.
func topicAddress(topic string) message.Address {
	if topic == "" {
		return message.Address{}
	}
	if strings.Contains(topic, "://") {
		topic = jmsaddress.TopicURI(topic)
	}
	return message.Address{Name: topic, Kind: message.Topic}
}

// A temporary is the queue or topic that a dynamic terminus made, which ends with its link.
type temporary struct{ name string }

// makeNode gives a dynamic terminus its address, and returns the address of any terminus.
func (c *connection) makeNode(t *frame.Terminus) (a message.Address, made temporary, err error) {
	a = addressOf(*t)
	if !t.Dynamic {
		return a, made, nil
	}
	model := sdk.TemporaryTopic
	if a.Kind != message.Topic {
		model, a.Kind = "", message.Queue
	}
	a.Name, err = c.broker.CreateQueue(c.ctx, model, "")
	t.Address, t.NeverExpires = a.Name, false
	return a, temporary{a.Name}, err
}

func (t temporary) delete(c *connection) error {
	if t.name == "" {
		return nil
	}
	return c.broker.DeleteQueue(c.ctx, t.name)
}
