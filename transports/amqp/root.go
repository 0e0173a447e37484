package amqp

import (
	"errors"
	"slices"
	"strings"

	"github.com/graftmq/graftmq/sdk"
	"github.com/graftmq/graftmq/transports/amqp/internal/frame"
	"github.com/graftmq/graftmq/transports/internal/topicroot"
)

// rootKey names a connection's topic object, as a property of its open or as the hostname "topic-object:NAME". A URL of Qpid
// JMS can set only the hostname.
const rootKey = "topic-object"

// takeRoot roots the connection at the topic object that it asks for, or else at the listener's.
func (c *connection) takeRoot(open frame.Open) error {
	property := open.Properties.Lookup(rootKey)
	asked, named := strings.CutPrefix(open.Hostname, rootKey+":")
	if !property.IsNull() {
		asked, _ = property.Text()
	} else if !named {
		asked = c.TopicObject
	}
	if asked == "" && (named || !property.IsNull()) {
		return sdk.Errorf(sdk.ReasonOptionsError, "the connection's %s is empty or not text; name a topic object, or leave it out", rootKey)
	}
	if c.topicObject = asked; asked == "" {
		return nil
	}
	if asked != c.TopicObject && c.TopicObject != "" {
		return c.checkInsideListener()
	}
	// A client that may not publish there learns the root from its links.
	if err := c.resolve(sdk.Destination{TopicObject: asked}); asked != c.TopicObject && errors.Is(err, sdk.ReasonUnknownObject) {
		return err
	}
	return nil
}

// checkInsideListener refuses a root that is not below the listener's. The broker tells an object's string only to a
// client with a right there, which this one may have nowhere but at its own root. So that is sought under the listener's object.
func (c *connection) checkInsideListener() error {
	root, err := c.wholeTopic(c.topicObject, "")
	if err != nil {
		return err
	}
	c.learnRoot(c.topicObject, root, "")
	levels := strings.Split(root, "/")
	for first := range slices.Backward(levels) {
		rest := strings.Join(levels[first:], "/")
		if whole, err := c.wholeTopic(c.TopicObject, rest); err == nil && !sdk.IsTemporary(rest) {
			if _, inside := topicroot.In(whole, rest).Cut(root); inside {
				return nil
			}
			break
		}
	}
	return sdk.Errorf(sdk.ReasonNotAuthorized, "topic object %.60q is not under %s, where this listener is rooted", c.topicObject, c.TopicObject)
}

// wholeTopic has the broker join an object's string with rest. That takes the right to publish or to subscribe there.
func (c *connection) wholeTopic(object, rest string) (string, error) {
	resolved, refusal := c.broker.Resolve(c.ctx, sdk.Destination{TopicObject: object, Topic: rest})
	// Nothing is published on the top of the tree, whose string is empty.
	if refusal == nil || rest == "" && errors.Is(refusal, sdk.ReasonTopicStringError) {
		return resolved.Topic, nil
	}
	probe, err := c.broker.Subscribe(c.ctx, sdk.Subscription{TopicObject: object, Topic: rest, RequestOnly: true}, sdk.ConsumerOptions{})
	if err != nil {
		return "", refusal
	}
	return probe.Topic, c.broker.Detach(c.ctx, probe.Consumer)
}

// learnRoot takes a topic object's string from a whole one that the broker has made of it and rest.
func (c *connection) learnRoot(object, whole, rest string) {
	if object != "" && !sdk.IsTemporary(rest) {
		c.roots[object] = topicroot.In(whole, rest)
	}
}

// localTopic returns a topic string as the client writes it. It is empty for one that is not known to be below the client's root.
func (c *connection) localTopic(topic string) string {
	if c.topicObject == "" || sdk.IsTemporary(topic) {
		return topic
	}
	if root, known := c.roots[c.topicObject]; known {
		if rest, below := root.Cut(topic); below {
			return rest
		}
	}
	return ""
}
