package broker

import (
	"slices"
	"strings"
	"time"

	"github.com/graftmq/graftmq/core"
	"github.com/graftmq/graftmq/internal/format"
	"github.com/graftmq/graftmq/internal/monitor"
	"github.com/graftmq/graftmq/internal/queue"
	"github.com/graftmq/graftmq/internal/rights"
	"github.com/graftmq/graftmq/internal/subscriptions"
	"github.com/graftmq/graftmq/internal/temporary"
	"github.com/graftmq/graftmq/internal/topics"
	"github.com/graftmq/graftmq/internal/validate"
	"github.com/graftmq/graftmq/sdk"
)

// resolvePattern works out a new subscription's whole pattern.
func (b *Broker) resolvePattern(sub *Subscription) (err error) {
	old, replaces := b.named(sub.Name)
	if !replaces && b.options.MaxSubscriptions > 0 && b.subscriptions.Len()-b.proxies >= b.options.MaxSubscriptions {
		return sdk.Errorf(sdk.ReasonTooManyConsumers,
			"broker %s already has its limit of %d subscriptions; delete some, or raise limits.subscriptions", b.Name(), b.options.MaxSubscriptions)
	}
	if sub.FullTopic, err = b.topics.FullTopic(sub.TopicObject, sub.Topic); err == nil {
		_, err = core.ParsePattern(sub.FullTopic, sub.Wildcards)
	}
	if err == nil && !sub.Admin && (!replaces || old.User != sub.User) {
		err = rights.QuotaOf(b.options.Authority).MaySubscribe(sub.User)
	}
	return err
}

// planSubscription checks a new subscription against what its pattern inherits. It returns the model for its queue, unless
// it has a provided one.
func (b *Broker) planSubscription(sub *Subscription, since time.Time) (model *queue.Queue, _ error) {
	pattern := sub.Pattern()
	attributes := b.router.AttributesAt(pattern.Stem())
	switch {
	case temporary.IsTopic(sub.FullTopic) && (sub.durable() || sub.Shared):
		return nil, sdk.Errorf(sdk.ReasonDurabilityNotAllowed, "topic %q is temporary, so a subscription to it can be neither durable nor shared", sub.FullTopic)
	case attributes.Subscribe.Value == core.No:
		return nil, topics.ForbiddenBy(sdk.ReasonSubscribeInhibited, sub.FullTopic, attributes.Subscribe.From, "SUB(DISABLED)", "SUB(ENABLED)")
	case sub.durable() && attributes.Durable.Value == core.No:
		return nil, topics.ForbiddenBy(sdk.ReasonDurabilityNotAllowed, sub.FullTopic, attributes.Durable.From, "DURSUB(NO)", "DURSUB(YES)")
	case sub.durable() && b.journal.Full():
		return nil, b.journal.CheckRoom()
	}
	sub.Blocks = b.router.BlocksBelow(pattern)
	if !since.IsZero() {
		if err := b.histories.Check(sub.FullTopic, pattern, &sub.SubscriptionDefinition); err != nil {
			return nil, err
		}
	}
	switch {
	case sub.Queue != "":
		return nil, b.checkDestination(sub.Queue, sub.durable())
	case sub.durable():
		return b.queues.Model(attributes.DurableModel.Value)
	}
	return b.queues.Model(attributes.NonDurableModel.Value)
}

// checkDestination refuses a DEST that could never work. One that does not exist yet may.
func (b *Broker) checkDestination(name string, durable bool) error {
	switch q, exists := b.queues.Get(name); {
	case strings.HasPrefix(name, format.ManagedPrefix):
		return sdk.Errorf(sdk.ReasonInvalidDestination, "queue %s is reached only through its own subscription; use a local queue", name)
	case !exists:
		return validate.Name("queue", name)
	case q.Type == format.ModelQueue || q.Type == format.AliasQueue && q.TargetIsTopic:
		return sdk.Errorf(sdk.ReasonInvalidDestination, "%s does not lead to a queue that holds messages; use a local queue", name)
	case durable && !q.Durable():
		return sdk.Errorf(sdk.ReasonInvalidDestination, "queue %s is temporary, and a durable subscription would outlive it; use a local queue", name)
	}
	return nil
}

// createSubscription brings a planned subscription into force, with a managed queue if there is a model. It is not yet stored.
func (b *Broker) createSubscription(sub *Subscription, model *queue.Queue) {
	now := b.monitor.Now()
	sub.Number, sub.Created, sub.Altered = b.journal.NextNumber(), now, now
	if sub.Expiry > 0 {
		sub.ExpiresAt = now.Add(sub.Expiry)
	}
	if model != nil {
		sub.managed = model.NewManaged(sub.durable())
		sub.ManagedQueue = sub.managed.Name
	}
	b.installSubscription(sub)
}

// completeSubscription gives a subscription that has just been created its first retained publications, if it wants them, and stores it.
func (b *Broker) completeSubscription(y monitor.Yield, sub *Subscription, withRetained bool) error {
	if withRetained && !sub.RequestOnly && sub.Level <= 1 {
		sub.forming = true
		err := b.offers.Welcome(y, subscriber{b, sub})
		sub.forming = false
		if err == nil && sub.deleted {
			err = sdk.Errorf(sdk.ReasonNoSubscription, "subscription %q ended as it was being made", sub.label())
		}
		if err != nil {
			b.deleteSubscription(sub, nil)
			return err
		}
	}
	if sub.managed != nil {
		sub.managed.Save()
	}
	b.saveSubscription(sub)
	return nil
}

// installSubscription brings a new or recovered subscription into force.
func (b *Broker) installSubscription(sub *Subscription) {
	if sub.managed != nil {
		sub.managed.Owner = sub
	}
	b.subscriptions.Set(sub.listKey(), sub)
	b.applyAttributes(sub)
	b.route(sub)
	b.countSubscription(sub, 1)
}

func (b *Broker) route(sub *Subscription) {
	sub.routing.Blocks, sub.routing.RequestOnly = sub.Blocks, sub.RequestOnly
	b.router.Add(&sub.routing, sub.Pattern(), sub.Selection)
}

func (b *Broker) countSubscription(sub *Subscription, change int) {
	if sub.Proxy {
		b.proxies += change
	}
	rights.QuotaOf(b.options.Authority).Subscribed(sub.User, change)
	b.network.Subscribed(sub, change)
}

// SetQuota bounds each user's subscriptions. Call it as the [Network] is made, which is before any is recovered.
func (in Internals) SetQuota(q rights.Quota) {
	in.Broker.options.Authority = rights.WithQuota(in.Broker.options.Authority, q)
}

// applyAttributes acts on the attributes that can be altered.
func (b *Broker) applyAttributes(sub *Subscription) {
	sub.details = subscriptions.Details(&sub.SubscriptionDefinition)
	sub.expiry.Cancel()
	if !sub.ExpiresAt.IsZero() {
		sub.expiry.Set(b.monitor, sub.ExpiresAt, func() {
			b.deleteSubscription(sub, sdk.Errorf(sdk.ReasonNoSubscription, "subscription %q has expired", sub.label()))
		})
	}
	if sub.managed != nil {
		sub.managed.Pause(sub.Paused)
	}
}

func (b *Broker) saveSubscription(sub *Subscription) {
	if sub.durable() && !sub.forming {
		b.journal.PutJSON(sub.key(), sub.SubscriptionRecord)
	}
}

// adopt gives an ownerless subscription to a user. A shared one stays open to the others that share it.
func (b *Broker) adopt(sub *Subscription, user string) {
	if sub.ownerless() && user != "" {
		sub.User, sub.AnyUser = user, sub.AnyUser || sub.Shared
		rights.QuotaOf(b.options.Authority).Subscribed(user, 1)
		b.saveSubscription(sub)
	}
}

// deleteSubscription ends a subscription with its managed queue. Its consumers are told reason.
func (b *Broker) deleteSubscription(sub *Subscription, reason error) {
	if sub.deleted {
		return
	}
	sub.deleted = true
	sub.expiry.Cancel()
	b.offers.Cancel(subscriber{b, sub})
	b.histories.Cancel(subscriber{b, sub})
	b.router.Remove(&sub.routing)
	b.countSubscription(sub, -1)
	b.subscriptions.Delete(sub.listKey())
	for _, c := range slices.Clone(sub.consumers) {
		c.Dismiss(reason)
	}
	for c := range sub.clients {
		delete(c.Links.subscriptions, sub)
	}
	if sub.managed != nil {
		sub.managed.Delete()
	}
	if sub.durable() {
		b.journal.Delete(sub.key())
	}
}

func (sub *Subscription) keptBy(c *client) bool {
	_, kept := sub.clients[c]
	return kept
}

// keepWith makes a WithSession subscription last as long as a client.
func (sub *Subscription) keepWith(c *client) {
	if sub.keptBy(c) {
		return
	}
	if sub.clients == nil {
		sub.clients = map[*client]struct{}{}
	}
	if c.Links.subscriptions == nil {
		c.Links.subscriptions = map[*Subscription]struct{}{}
	}
	sub.clients[c], c.Links.subscriptions[sub] = struct{}{}, struct{}{}
	if c.Kept() && !slices.Contains(sub.KeptBy, c.ID) {
		sub.KeptBy = append(sub.KeptBy, c.ID)
	}
}

// leaveSubscription undoes keepWith, and deletes a subscription that no client keeps any more.
func (b *Broker) leaveSubscription(c *client, sub *Subscription) {
	delete(sub.clients, c)
	delete(c.Links.subscriptions, sub)
	sub.KeptBy = slices.DeleteFunc(sub.KeptBy, func(id format.ClientID) bool { return id == c.ID })
	if len(sub.clients) == 0 {
		b.deleteSubscription(sub, subscriptions.Unknown(sub.label()))
	} else {
		b.saveSubscription(sub)
	}
}
