package broker

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/graftmq/graftmq/internal/clients"
	"github.com/graftmq/graftmq/internal/format"
	"github.com/graftmq/graftmq/internal/monitor"
	"github.com/graftmq/graftmq/internal/subscriptions"
	"github.com/graftmq/graftmq/sdk"
)

// DefineSubscription creates a durable subscription or, if replace is set, changes the one of that name. That one keeps
// its id, backlog and WILDCARD(BLOCK) binding, and none of its fixed attributes may differ.
func (b *Broker) DefineSubscription(ctx context.Context, def format.SubscriptionDefinition, replace bool) error {
	return b.defineSubscription(ctx, def, nil, replace)
}

// An Origin is what an application's subscription has beyond its definition.
type Origin struct {
	// Client is the protocol, a colon and the client id whose publications NoLocal skips.
	Client string
	// NewOnly keeps from it the retained publications that other brokers send for a new subscriber.
	NewOnly bool
	// Session, if set, is a kept session that the subscription is to last with, beside any that it already does.
	Session string
}

// RestoreSubscription is [Broker.DefineSubscription] for an application's subscription, which that application can then
// resume, replace and delete as its own. It has had its retained publications, and is not sent them again.
func (b *Broker) RestoreSubscription(ctx context.Context, def format.SubscriptionDefinition, origin Origin, replace bool) error {
	if origin.Client != "" {
		if err := clients.CheckName(origin.Client); err != nil {
			return err
		}
	}
	return b.defineSubscription(ctx, def, &origin, replace)
}

// defineSubscription has no origin for an administrator's.
func (b *Broker) defineSubscription(ctx context.Context, def format.SubscriptionDefinition, origin *Origin, replace bool) (err error) {
	if def.Name == "" {
		return sdk.Errorf(sdk.ReasonSubscriptionNameError, "a durable subscription needs a name")
	}
	if err := subscriptions.Check(&def); err != nil {
		return err
	}
	sub := newSubscription(format.SubscriptionRecord{SubscriptionDefinition: def, Lifetime: sdk.Durable, Admin: origin == nil}, true)
	// An existing subscription can be altered even while its engine is down.
	if old, exists := b.Subscription(def.Name); exists && old.Selector == def.Selector {
		sub.Selection = old.Selection
	} else if sub.Selection, err = b.pickEngine(ctx, def.Name, def.Selector); err != nil {
		return err
	}
	return b.changeYielding(ctx, func(y monitor.Yield) error {
		if err := b.awaitSenders(ctx, y, sub.Selection); err != nil {
			return err
		}
		switch old, exists := b.named(def.Name); {
		case exists && !replace:
			return subscriptions.Exists(def.Name)
		case origin != nil:
			return b.restoreSubscription(y, sub, old, *origin)
		case exists:
			return b.alterSubscription(old, def)
		}
		if err := b.addSubscription(y, sub, true); err != nil {
			return err
		}
		return b.network.AwaitProxies(ctx, y, sub, true)
	})
}

func (b *Broker) addSubscription(y monitor.Yield, sub *Subscription, withRetained bool) error {
	if err := b.resolvePattern(sub); err != nil {
		return err
	}
	model, err := b.planSubscription(sub, time.Time{})
	if err != nil {
		return err
	}
	b.createSubscription(sub, model)
	return b.completeSubscription(y, sub, withRetained)
}

// restoreSubscription makes sub, or makes old like it if old is not nil.
func (b *Broker) restoreSubscription(y monitor.Yield, sub, old *Subscription, origin Origin) (err error) {
	var keeper *client
	if origin.Session != "" {
		if keeper, err = b.clients.Kept(origin.Session); err != nil {
			return err
		}
		sub.Lifetime = sdk.WithSession
	}
	switch {
	case old == nil:
		err = b.addSubscription(y, sub, false)
	case keeper != nil && (old.Lifetime != sdk.WithSession || !old.durable() || !old.Shared && !old.keptBy(keeper)):
		return sdk.Errorf(sdk.ReasonDurabilityNotAlterable, "subscription %.200q does not last with session %.200q; delete it and define it again, which loses its backlog", old.Name, origin.Session)
	default:
		sub, err = old, b.alterSubscription(old, sub.SubscriptionDefinition)
	}
	if err != nil {
		return err
	}
	sub.Client, sub.NewOnly = format.ParseClientID(origin.Client), origin.NewOnly
	if keeper != nil {
		sub.keepWith(keeper)
	}
	b.saveSubscription(sub)
	return nil
}

func (b *Broker) alterSubscription(sub *Subscription, def format.SubscriptionDefinition) error {
	if sub.forming {
		return subscriptionInUse(sub)
	}
	if err := cmp.Or(subscriptions.CheckFixed(&sub.SubscriptionRecord, &def, b.topics.FullTopic), b.journal.CheckRoom()); err != nil {
		return err
	}
	if def.Queue != sub.Queue {
		if err := b.checkDestination(def.Queue, sub.durable()); err != nil {
			return err
		}
	}
	if def.Expiry != sub.Expiry {
		sub.ExpiresAt = time.Time{}
		if def.Expiry > 0 {
			sub.ExpiresAt = b.monitor.Now().Add(def.Expiry)
		}
	}
	def.Created, def.Altered = sub.Created, b.monitor.Now()
	def.TopicObject, def.Topic, def.Wildcards = sub.TopicObject, sub.Topic, sub.Wildcards
	reroutes := def.RequestOnly != sub.RequestOnly
	changesHands := def.User != sub.User || def.AnyUser != sub.AnyUser || def.Queue != sub.Queue
	sub.SubscriptionDefinition = def
	if reroutes {
		b.router.Remove(&sub.routing)
		b.route(sub)
	}
	b.applyAttributes(sub)
	b.saveSubscription(sub)
	if changesHands {
		for _, c := range slices.Clone(sub.consumers) {
			c.reauthorize()
		}
	}
	return nil
}

// DeleteSubscription deletes a subscription that has no consumer, with its managed queue.
func (b *Broker) DeleteSubscription(ctx context.Context, name string) error {
	return b.change(ctx, func() error {
		sub, exists := b.named(name)
		if !exists {
			return cmp.Or(subscriptions.CheckNotProxy(name), subscriptions.Unknown(name))
		}
		if len(sub.consumers) > 0 {
			return subscriptionInUse(sub)
		}
		b.deleteSubscription(sub, nil)
		return nil
	})
}
