package queued

import (
	"context"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/graftmq/graftmq/core"
	"github.com/graftmq/graftmq/internal/broker"
	"github.com/graftmq/graftmq/internal/mqsc"
	"github.com/graftmq/graftmq/internal/rights"
	"github.com/graftmq/graftmq/sdk"
)

// ownProperties returns those of a command that are not addressed to the interface.
func ownProperties(m *sdk.Message) map[string]any {
	own := make(map[string]any, len(m.Properties))
	for name, value := range m.Properties {
		if _, is := inFolder(name); !is && name != typeProperty && !strings.HasPrefix(name, "JMS_IBM_Report_") {
			own[name] = value
		}
	}
	return own
}

// publication is what a Publish command asks for on one of its topics. As in MQ it is a new message, without the reply queue.
func (c *command) publication(m *sdk.Message, topic string) sdk.Send {
	send := sdk.Send{Message: *m, ExplicitPersistence: true, ExplicitPriority: true, NoLocal: c.has("OtherSubsOnly")}
	p := &send.Message
	p.Topic, p.Properties, p.Retain = topic, ownProperties(m), c.has("RetainPub")
	p.ID, p.ReplyTo, p.DeliverAt = nil, sdk.Address{Topic: m.ReplyTo.Topic}, time.Time{}
	if c.has("Local") {
		p.Annotations = map[string][]byte{sdk.LocalScope: {1}}
		maps.Copy(p.Annotations, m.Annotations)
	}
	return send
}

func (d *delivery) publish(ctx context.Context) error {
	c := d.command
	var sends []sdk.Send
	r, err := each(c.topics, func(topic string) error {
		// As in MQ, a topic that the sender may not use does not fail the others.
		if len(c.topics) > 1 {
			if err := d.authorize(rights.Publish, topic); err != nil {
				return err
			}
		}
		sends = append(sends, c.publication(d.message, topic))
		return nil
	})
	if err != nil {
		return err
	}
	// NoLocal skips the subscriptions that the sending session is attached to.
	if skipped := c.skipped(d.broker, d.sender); len(skipped) > 0 {
		d.attaching.Lock()
		defer d.attaching.Unlock()
		for _, name := range skipped {
			_, detach, err := d.attach(ctx, name)
			if err != nil && sdk.ReasonOf(err) != sdk.ReasonNoSubscription {
				return err
			}
			defer detach()
		}
	}
	return d.succeed(ctx, sends, r)
}

// skipped names the publisher's own subscriptions that OtherSubsOnly keeps a publication from.
func (c *command) skipped(b *broker.Broker, sender rights.Principal) (names []string) {
	if !c.has("OtherSubsOnly") {
		return nil
	}
	for _, sub := range c.subscriber.subscriptions(b) {
		pattern, err := core.ParsePattern(sub.FullTopic, sub.Wildcards)
		if err == nil && (owns(sender, sub) || sub.AnyUser) && slices.ContainsFunc(c.topics, pattern.Matches) {
			names = append(names, sub.Name)
		}
	}
	return names
}

// deletePublications uses MQSC, since a send can clear only one topic, and is a publication too. It takes PUB, as that send does.
func (d *delivery) deletePublications(ctx context.Context) (result, error) {
	scope := "GLOBAL"
	if d.command.has("Local") {
		scope = "LOCAL"
	}
	var unreached error
	r, err := each(d.command.topics, func(pattern string) error {
		if err := d.authorize(rights.Publish, pattern); err != nil {
			return err
		}
		err := d.administer(ctx, "CLEAR TOPICSTR("+mqsc.Quote(pattern)+") CLRTYPE(RETAINED) SCOPE("+scope+")")
		if sdk.ReasonOf(err) == sdk.ReasonCommandFailed { // It has been done here, and at the brokers that could be reached.
			unreached, err = err, nil
		}
		return err
	})
	if r.warning == nil {
		r.warning = unreached
	}
	return r, err
}
