package mqtt

import (
	"cmp"
	"errors"
	"slices"
	"strings"

	"github.com/graftmq/graftmq/sdk"
	"github.com/graftmq/graftmq/transports/mqtt/internal/packet"
)

func (c *connection) subscribe(request *packet.Subscribe) error {
	if slices.ContainsFunc(request.Requests, func(r packet.Request) bool { return r.NoLocal && strings.HasPrefix(r.Filter, sharePrefix) }) {
		return packet.Errorf(packet.ProtocolError, "a shared subscription cannot have No Local")
	}

	answer := packet.Suback{Type: packet.TypeSuback, ID: request.ID}
	common, invalid := commonOptions(request)
	var refused error
	for _, r := range request.Requests {
		wanted := common
		wanted.QoS, wanted.NoLocal, wanted.RetainAsPublished = r.QoS, r.NoLocal, r.RetainAsPublished
		if c.bridge {
			// Its own messages would go round for ever, and it keeps the retained ones for its clients.
			wanted.NoLocal, wanted.RetainAsPublished = !strings.HasPrefix(r.Filter, sharePrefix), true
		}
		code, err := packet.Code(r.QoS), invalid
		if err == nil {
			err = c.subscribeTo(r.Filter, wanted, r.RetainHandling)
		}
		if err != nil {
			if endsSession(err) {
				return err
			}
			code, answer.Reason = c.explain(err, answer.Type)
			refused = err
		}
		answer.Codes = append(answer.Codes, code)
	}
	if refused != nil {
		c.transport.log.Info("subscription refused", "client", c.clientID, "cause", refused)
	}
	return c.confirm(answer)
}

// confirm sends an answer once the session's records are on disk, and only then lets new subscriptions deliver.
func (c *connection) confirm(answer packet.Suback) error {
	if err := c.awaitSaved(); err != nil {
		return err
	}
	c.output.answer(answer.Append(nil, c.peer))
	c.outbound.flush()
	return nil
}

func (c *connection) subscribeTo(filter string, wanted options, handling packet.RetainHandling) (err error) {
	if filter == missedTopic {
		c.save([]change{subscriptionRecord(filter, wanted)}, nil)
		c.outbound.wantMissed(true)
		return nil
	}
	sub, existed := c.subscriptions[filter]
	if !existed {
		if sub, err = newSubscription(filter); err != nil {
			return err
		}
	}
	retained := !sub.shared && (handling == packet.RetainedAlways || handling == packet.RetainedIfNew && !existed)

	// The record goes first, since a subscription that a crash left without one would collect for nobody.
	c.save([]change{subscriptionRecord(filter, wanted)}, nil)
	switch {
	case sub.consumer == 0:
		err = c.attach(sub, wanted, retained)
	case wanted.Selector != sub.Selector || wanted.Level != sub.Level || wanted.NoLocal != sub.NoLocal || sub.autoAck && wanted.QoS > 0:
		err = c.reattach(sub, wanted, retained)
	default:
		if err = c.requestRetained(sub.consumer, retained); err == nil {
			c.outbound.alter(sub, wanted)
		}
	}
	switch {
	case err == nil:
		set(&c.subscriptions, filter, sub)
	case existed:
		c.save([]change{subscriptionRecord(filter, sub.options)}, nil)
	default:
		c.save([]change{{key: subscriptionKey(filter)}}, nil)
	}
	return err
}

// attach creates or resumes the broker's subscription.
func (c *connection) attach(sub *subscription, wanted options, retained bool) error {
	request := sdk.Subscription{
		Name: c.nameOf(sub), Lifetime: sdk.WithSession, Mode: sdk.CreateOrReplace,
		TopicObject: c.transport.TopicObject, Topic: sub.pattern, Wildcards: sdk.MQTTWildcards,
		Selector: wanted.Selector, Level: &wanted.Level, NoLocal: wanted.NoLocal, NewOnly: !retained, Since: wanted.Since,
	}
	if sub.shared {
		// One member's selector must not cost the others their backlog.
		request.Shared, request.AnyUser, request.Mode = true, true, sdk.CreateOrResume
	}
	subscribed, err := c.session.Subscribe(c.ctx, request, sdk.ConsumerOptions{AutoAck: wanted.QoS == 0})
	if err != nil {
		return err
	}
	if subscribed.Resumed {
		if err = c.checkResumed(request, subscribed.Topic); err == nil {
			err = c.requestRetained(subscribed.Consumer, retained)
		}
	}
	if err != nil {
		return cmp.Or(c.session.Detach(c.ctx, subscribed.Consumer), err)
	}
	c.outbound.attach(sub, wanted, subscribed)
	return nil
}

// checkResumed refuses a subscription that an administrator has defined under the filter's name, if it would bring
// messages that the client has not asked for and would discard.
func (c *connection) checkResumed(request sdk.Subscription, whole string) error {
	if whole != request.Topic && (request.TopicObject == "" || !strings.HasSuffix(whole, "/"+request.Topic)) {
		return sdk.Errorf(sdk.ReasonTopicNotAlterable, "an administrator has defined subscription %.200q for the topic %.200q", request.Name, whole)
	}
	found, err := c.session.Inspect(c.ctx, request.Name)
	if err == nil && found.Queue != "" {
		return sdk.Errorf(sdk.ReasonInvalidDestination, "subscription %.200q delivers to the queue %s, and MQTT has no queues", request.Name, found.Queue)
	}
	return err
}

// reattach changes what is fixed for a consumer. A refusal leaves the subscription as it was.
func (c *connection) reattach(sub *subscription, wanted options, retained bool) error {
	if err := c.session.Detach(c.ctx, c.outbound.detach(sub)); err != nil {
		return err
	}
	err := c.attach(sub, wanted, retained)
	if err != nil {
		if lost := c.attach(sub, sub.options, false); lost != nil {
			c.end(lost)
		}
	}
	return err
}

func (c *connection) requestRetained(consumer sdk.ConsumerID, wanted bool) error {
	if !wanted {
		return nil
	}
	_, err := c.session.RequestRetained(c.ctx, consumer)
	if errors.Is(err, sdk.ReasonNoRetained) {
		return nil
	}
	return err
}

func (c *connection) unsubscribe(request *packet.Unsubscribe) error {
	answer := packet.Suback{Type: packet.TypeUnsuback, ID: request.ID}
	for _, filter := range request.Filters {
		if filter == missedTopic && c.outbound.wantMissed(false) {
			c.save([]change{{key: subscriptionKey(filter)}}, nil)
			answer.Codes = append(answer.Codes, packet.Success)
			continue
		}
		sub, exists := c.subscriptions[filter]
		if !exists {
			answer.Codes = append(answer.Codes, packet.NoSubscriptionExisted)
			continue
		}
		consumer := c.outbound.forget(sub)
		// The consumer is past use by now, so a failure has the client start again.
		if err := c.leave(c.nameOf(sub), consumer); err != nil && !errors.Is(err, sdk.ReasonNoSubscription) {
			return err
		}
		delete(c.subscriptions, filter)
		c.save([]change{{key: subscriptionKey(filter)}}, nil)
		answer.Codes = append(answer.Codes, packet.Success)
	}
	return c.confirm(answer)
}

// leave deletes a subscription that is the session's own. One that an administrator defined goes on collecting.
func (c *connection) leave(name string, consumer sdk.ConsumerID) error {
	if found, err := c.session.Inspect(c.ctx, name); err != nil || !found.Admin {
		return c.session.Unsubscribe(c.ctx, name)
	}
	if consumer == 0 {
		return nil
	}
	return c.session.Detach(c.ctx, consumer)
}
