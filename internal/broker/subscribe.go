package broker

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/graftmq/graftmq/internal/format"
	"github.com/graftmq/graftmq/internal/monitor"
	"github.com/graftmq/graftmq/internal/queue"
	"github.com/graftmq/graftmq/internal/rights"
	"github.com/graftmq/graftmq/internal/subscriptions"
	"github.com/graftmq/graftmq/internal/validate"
	"github.com/graftmq/graftmq/sdk"
)

// Subscribe implements [sdk.Session].
func (s *Session) Subscribe(ctx context.Context, want sdk.Subscription, options sdk.ConsumerOptions) (result sdk.Subscribed, err error) {
	b := s.broker
	fresh, err := s.describe(want)
	if err != nil {
		return result, err
	}
	if fresh.Selection, err = b.pickEngine(ctx, want.Name, want.Selector); err != nil {
		return result, err
	}
	c := s.newConsumer(options)
	err = s.changeYielding(ctx, func(y monitor.Yield) error {
		if err := cmp.Or(b.awaitSenders(ctx, y, fresh.Selection), s.failure(), s.checkHandles()); err != nil {
			return err
		}
		sub, resumes, err := s.findSubscription(want, fresh)
		switch {
		case err != nil:
		case resumes:
			err = c.resume(sub, want)
		default:
			sub, err = fresh, c.create(y, fresh, sub, want.Since)
		}
		if err == nil {
			c.attachTo(sub)
			result = sdk.Subscribed{Consumer: c.ID(), Resumed: resumes, Topic: sub.FullTopic}
			err = b.network.AwaitProxies(ctx, y, sub, false)
		}
		return err
	})
	if err != nil && c.ID() != 0 {
		_ = s.Detach(b.monitor.Context(), c.ID()) // Nobody was told of the consumer. This fails only if it has ended anyway.
	}
	return result, err
}

// describe turns a request into the subscription that it would create. It needs no lock.
func (s *Session) describe(want sdk.Subscription) (*Subscription, error) {
	if want.Name == "" && (want.Lifetime != sdk.NonDurable || want.Shared || want.Mode == sdk.ResumeOnly) {
		return nil, sdk.Errorf(sdk.ReasonSubscriptionNameError, "a subscription needs a name to be durable, shared or resumed")
	}
	def := format.SubscriptionDefinition{
		Name: want.Name, TopicObject: want.TopicObject, Topic: want.Topic, Wildcards: want.Wildcards,
		Selector: want.Selector, Level: *cmp.Or(want.Level, new(1)), Queue: want.Queue, Expiry: want.Expiry,
		RequestOnly: want.RequestOnly, User: s.principal.User, UserData: want.UserData, AnyUser: want.AnyUser,
		Shared: want.Shared, NoLocal: want.NoLocal,
	}
	return newSubscription(format.SubscriptionRecord{SubscriptionDefinition: def, Lifetime: want.Lifetime, NewOnly: want.NewOnly || !want.Since.IsZero()}, false), cmp.Or(
		validate.Range(sdk.ReasonOptionsError, "the lifetime", int(want.Lifetime), int(sdk.NonDurable), int(sdk.WithSession)),
		validate.Range(sdk.ReasonOptionsError, "the mode", int(want.Mode), int(sdk.CreateOrResume), int(sdk.CreateOrReplace)),
		subscriptions.Check(&def),
	)
}

// takesAsItIs reports whether a request resumes old whatever their differences. An application joins what an
// administrator defined, and never replaces it.
func takesAsItIs(want sdk.Subscription, old *Subscription) bool {
	return want.Topic == "" && want.TopicObject == "" || old.Admin && want.Mode == sdk.CreateOrReplace
}

// findSubscription returns the subscription that a request resumes, or else the one that it may replace, if any.
func (s *Session) findSubscription(want sdk.Subscription, fresh *Subscription) (old *Subscription, resumes bool, _ error) {
	old, exists := s.broker.named(want.Name)
	switch {
	case !exists && (want.Mode == sdk.ResumeOnly || want.Topic == "" && want.TopicObject == "" && want.Name != ""):
		return nil, false, subscriptions.Unknown(want.Name)
	case !exists:
		return nil, false, nil
	case want.Mode == sdk.CreateOnly:
		return nil, false, subscriptions.Exists(want.Name)
	}
	if err := s.authorizeResume(old); err != nil || takesAsItIs(want, old) {
		return old, true, err
	}
	switch difference := subscriptions.Difference(&old.SubscriptionRecord, &fresh.SubscriptionRecord, s.broker.topics.FullTopic, want.Mode == sdk.CreateOrReplace); {
	case difference == nil || want.Mode != sdk.CreateOrReplace:
		return old, true, difference
	case old.forming || len(old.consumers) > 0:
		return nil, false, subscriptionInUse(old)
	case len(old.clients) > 1 || len(old.clients) == 1 && !old.keptBy(s.client):
		// Those sessions would lose their backlog too.
		return nil, false, sdk.Errorf(sdk.ReasonSubscriptionInUse, "subscription %.200q belongs to another client's session; ask for it as it is, or use another name", old.label())
	}
	return old, false, s.authorizeUnsubscribe(old)
}

// resume checks that c may join a subscription that exists.
func (c *consumer) resume(sub *Subscription, want sdk.Subscription) error {
	switch {
	case sub.forming || len(sub.consumers) > 0 && !sub.Shared:
		return subscriptionInUse(sub)
	case sub.Lifetime == sdk.WithSession && !sub.Shared && !sub.keptBy(c.session.client):
		return sdk.Errorf(sdk.ReasonSubscriptionInUse, "subscription %.200q belongs to another client's session", sub.Name)
	}
	if err := c.openQueueOf(sub); err != nil {
		return err
	}
	if want.Mode == sdk.CreateOrReplace && !takesAsItIs(want, sub) && sub.NoLocal != want.NoLocal {
		sub.NoLocal = want.NoLocal
		c.session.broker.saveSubscription(sub)
	}
	return nil
}

// create makes the subscription that c is for, in place of replaced if that is not nil.
func (c *consumer) create(y monitor.Yield, sub, replaced *Subscription, since time.Time) error {
	s, b := c.session, c.session.broker
	// A shared subscription is stored even if this member is not, since the next may be.
	sub.routing.Durable = sub.Lifetime == sdk.Durable || sub.Lifetime == sdk.WithSession && (s.client.Kept() || sub.Shared)
	if err := b.resolvePattern(sub); err != nil {
		return err
	}
	model, err := b.planSubscription(sub, since)
	// A refusal comes first, so that it gives nothing else away.
	if err = cmp.Or(s.authorizeCreate(sub), err); err == nil && sub.Queue != "" {
		_, err = b.queues.Find(sub.Queue)
	}
	if err != nil {
		return err
	}
	if model != nil && model.GetDisabled {
		return sdk.Errorf(sdk.ReasonGetInhibited, "the model queue of topic %q has GET(DISABLED)", sub.FullTopic)
	}
	if replaced != nil {
		s.auditReplacement(replaced, sub)
		b.deleteSubscription(replaced, nil)
	}
	if sub.Lifetime == sdk.WithSession {
		sub.keepWith(s.client)
	}
	b.createSubscription(sub, model)
	if !since.IsZero() {
		b.histories.Start(subscriber{b, sub}, since)
	}
	if err := b.completeSubscription(y, sub, !sub.NewOnly); err != nil {
		return err
	}
	// The lock may have been given up meanwhile.
	if err = cmp.Or(s.failure(), s.authorizeCreate(sub), c.openQueueOf(sub)); err != nil {
		b.deleteSubscription(sub, nil)
	}
	return err
}

func (s *Session) auditReplacement(old, fresh *Subscription) {
	dropped := 0
	if old.managed != nil {
		dropped = old.managed.Depth()
	}
	s.broker.options.Authority.Changed(s.principal.User, fmt.Sprintf("replaced subscription %q (topic %q, selector %q, %d messages dropped) with one to topic %q, selector %q",
		old.label(), old.FullTopic, old.Selector, dropped, fresh.FullTopic, fresh.Selector))
}

// openQueueOf opens a subscription's managed queue, or its provided one if c has asked to follow that.
func (c *consumer) openQueueOf(sub *Subscription) error {
	switch {
	case sub.managed != nil:
		c.OpenManaged(sub.managed)
		return sub.managed.CheckGet()
	case !c.Options.FollowDest:
		return nil
	case !c.session.broker.IsHere(sub.QueueBroker):
		return sdk.Errorf(sdk.ReasonInvalidDestination, "subscription %.200q delivers to %s; consume from the queue at that broker", sub.label(), sub.queueName())
	}
	return c.open(rights.Get, sdk.Source{Queue: sub.Queue})
}

func (c *consumer) attachTo(sub *Subscription) {
	s, b := c.session, c.session.broker
	c.attach()
	c.subscription, sub.consumers, sub.lastResumed = sub, append(sub.consumers, c), b.monitor.Stamp()
	b.adopt(sub, s.principal.User)
	if !sub.Unattended.IsZero() {
		sub.Unattended = time.Time{}
		b.saveSubscription(sub)
	}
	joins := sub.Lifetime == sdk.WithSession && !sub.keptBy(s.client)
	if joins {
		sub.keepWith(s.client)
	}
	if joins || s.clientID.ID != "" && sub.Client != s.clientID && !sub.Shared {
		if !sub.Shared {
			sub.Client = s.clientID
		}
		b.saveSubscription(sub)
	}
}

// Inspect implements [sdk.Session].
func (s *Session) Inspect(ctx context.Context, name string) (found sdk.Subscription, err error) {
	err = s.change(ctx, func() error {
		sub, exists := s.broker.named(name)
		if !exists {
			return subscriptions.Unknown(name)
		}
		if err := s.authorizeResume(sub); err != nil {
			return err
		}
		found = sdk.Subscription{
			Name: sub.Name, Lifetime: sub.Lifetime, TopicObject: sub.TopicObject, Topic: sub.Topic, Wildcards: sub.Wildcards,
			Selector: sub.Selector, Level: new(sub.Level), Queue: sub.Queue, Shared: sub.Shared, RequestOnly: sub.RequestOnly,
			NoLocal: sub.NoLocal, AnyUser: sub.AnyUser, Expiry: sub.Expiry, UserData: sub.UserData, Admin: sub.Admin,
		}
		return nil
	})
	return found, err
}

// Unsubscribe implements [sdk.Session].
func (s *Session) Unsubscribe(ctx context.Context, name string) error {
	b := s.broker
	return s.change(ctx, func() error {
		sub, exists := b.named(name)
		if !exists || sub.Lifetime == sdk.WithSession && !sub.keptBy(s.client) {
			return subscriptions.Unknown(name)
		}
		if err := s.authorizeUnsubscribe(sub); err != nil {
			return err
		}
		othersAttached := slices.ContainsFunc(sub.consumers, func(c *consumer) bool { return c.session != s })
		if sub.forming || othersAttached && sub.Lifetime != sdk.WithSession {
			return subscriptionInUse(sub)
		}
		for _, c := range slices.Clone(sub.consumers) {
			if c.session == s {
				c.detach(queue.Dismissed)
			}
		}
		if sub.Lifetime == sdk.WithSession {
			b.leaveSubscription(s.client, sub)
		} else {
			b.deleteSubscription(sub, nil)
		}
		return nil
	})
}
