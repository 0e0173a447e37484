package broker

import (
	"context"
	"iter"
	"log/slog"

	"github.com/graftmq/graftmq/core"
	"github.com/graftmq/graftmq/internal/format"
	"github.com/graftmq/graftmq/internal/journal"
	"github.com/graftmq/graftmq/internal/monitor"
	"github.com/graftmq/graftmq/internal/queue"
	"github.com/graftmq/graftmq/internal/retained"
	"github.com/graftmq/graftmq/internal/transfer"
)

// Internals are what a broker lets its [Network], and nobody else, use. Unless their comments say otherwise, their
// methods need the lock.
type Internals struct {
	Broker      *Broker
	Monitor     *monitor.Monitor
	Journal     *journal.Journal
	Router      *core.Router
	Queues      *queue.Set
	Copier      *transfer.Copier
	Retained    *retained.Store
	Offers      *retained.Offers
	Log         *slog.Logger
	MemoryBytes int
}

// Change takes the lock, applies a change, and waits until it is on disk.
func (in Internals) Change(ctx context.Context, apply func(monitor.Yield) error) error {
	return in.Broker.changeYielding(ctx, apply)
}

// RoutesChanged has senders resolve their destinations afresh.
func (in Internals) RoutesChanged() { in.Broker.redefined() }

// Subscriptions yields all that the broker has now, each with whether it still has it after the steps so far.
func (in Internals) Subscriptions(step monitor.Step) iter.Seq2[*Subscription, bool] {
	return func(yield func(*Subscription, bool) bool) {
		monitor.Each(&in.Broker.subscriptions, step)(func(sub *Subscription) bool { return yield(sub, !sub.deleted) })
	}
}

// Proxies counts the proxy subscriptions.
func (in Internals) Proxies() int { return in.Broker.proxies }

// AddProxy brings a proxy into force, and returns it or the one that has its name already.
func (in Internals) AddProxy(proxy *Subscription) *Subscription {
	if old, exists := in.Broker.subscriptions.Get(proxy.Name); exists {
		return old
	}
	in.Broker.createSubscription(proxy, nil)
	in.Broker.saveSubscription(proxy)
	return proxy
}

// DeleteProxy deletes the proxy of that name, if there is one.
func (in Internals) DeleteProxy(name string) {
	if proxy, exists := in.Broker.subscriptions.Get(name); exists {
		in.Broker.deleteSubscription(proxy, nil)
	}
}

// Subscriber returns a proxy in the form in which it is offered retained publications.
func (in Internals) Subscriber(proxy *Subscription) retained.Subscriber {
	return subscriber{in.Broker, proxy}
}

// SetClusterTopics replaces the topic objects that the broker has from its clusters.
func (in Internals) SetClusterTopics(objects []*format.TopicDefinition) {
	in.Broker.topics.SetClusterObjects(objects)
	in.Monitor.Gradually(in.Broker.reauthorize) // Rights follow topic objects.
}

// TakeRecords returns the stored records of a kind, and leaves them for the caller alone to keep from now on.
func (in Internals) TakeRecords(kind string) []format.Record { return in.Broker.records.Take(kind) }
