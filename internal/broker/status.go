package broker

import (
	"cmp"
	"iter"
	"maps"
	"slices"
	"time"

	"github.com/graftmq/graftmq/internal/format"
	"github.com/graftmq/graftmq/internal/monitor"
	"github.com/graftmq/graftmq/internal/queue"
	"github.com/graftmq/graftmq/internal/rights"
	"github.com/graftmq/graftmq/internal/status"
)

// Status returns the state of the broker as a whole.
func (b *Broker) Status() status.Broker {
	b.monitor.Lock()
	defer b.monitor.Unlock()
	retainedCount, _ := b.retained.Count()
	return status.Broker{
		Started: b.started, Connections: b.sessions.Len(), Queues: b.queues.Len(), Subscriptions: b.subscriptions.Len(), TopicNodes: b.router.Size(),
		Retained: retainedCount, MemoryBytes: b.queues.MemoryBytes() + b.retained.MemoryBytes(), SpilledBytes: b.queues.SpilledBytes(),
		SpillRoom: b.queues.SpillRoom(), StoreFull: b.journal.Full() || b.journal.Short(), Counts: b.counts.Snapshot(b.queues.Counts()),
	}
}

// Queue returns the queue of that name, whatever its type.
func (b *Broker) Queue(name string) (status.Queue, bool) {
	return monitor.LookUp(b.monitor, b.queues, name, queueStatus)
}

// Queues lists the queues whose names start with prefix.
func (b *Broker) Queues(prefix string) iter.Seq[status.Queue] {
	return monitor.List(b.monitor, b.queues, prefix, queueStatus)
}

func queueStatus(q *queue.Queue) status.Queue {
	found := status.Queue{QueueDefinition: q.Definition(), Durable: q.Durable(), Depth: q.Depth(), Unsettled: q.Held()}
	found.LastPut, found.LastGet, found.Expired = q.Activity()
	found.StoredBytes, found.VolatileBytes = q.Bytes()
	found.Blocker, found.Groups = q.Order()
	if sub, managed := q.Owner.(*Subscription); managed {
		found.Subscription, found.Created, found.Altered = sub.label(), sub.Created, cmp.Or(q.Altered, sub.Created)
	}
	for _, c := range q.Consumers() {
		found.Consumers = append(found.Consumers, c.Owner.(*consumer).status())
	}
	return found
}

func (c *consumer) status() status.Consumer {
	found := status.Consumer{
		Connection: c.Connection(), User: c.session.principal.User, Application: c.session.application, Queue: c.remoteQueue,
		Browse: c.right == rights.Browse, Exclusive: c.Exclusive, Suspended: c.Suspended(), Credit: c.Credit(),
	}
	if q := c.Queue(); q != nil {
		found.Queue = q.Name
	}
	if sub := c.subscription; sub != nil {
		found.Subscription, found.SubscriptionID, found.Topic = sub.Name, sub.id(), sub.FullTopic
	}
	return found
}

// ResetQueueStatistics returns a local queue's statistics, and starts them again.
func (b *Broker) ResetQueueStatistics(name string) (queue.Statistics, bool) {
	b.monitor.Lock()
	defer b.monitor.Unlock()
	q, exists := b.queues.Get(name)
	if !exists || q.Type != format.LocalQueue {
		return queue.Statistics{}, false
	}
	return q.ResetStatistics(slices.MaxFunc([]time.Time{b.started, queueStatus(q).Created}, time.Time.Compare)), true
}

// AwaitOldestMessage returns [queue.Queue.Oldest] of a queue, for which it may have to read the store.
func (b *Broker) AwaitOldestMessage(name string) (time.Time, error) {
	y := b.monitor.Lock()
	defer b.monitor.Unlock()
	if q, exists := b.queues.Get(name); exists && q.Type == format.LocalQueue {
		return q.Oldest(y)
	}
	return time.Time{}, nil
}

// Subscription returns the subscription of that name.
func (b *Broker) Subscription(name string) (status.Subscription, bool) {
	return monitor.LookUp(b.monitor, &b.subscriptions, name, (*Subscription).status)
}

// Subscriptions lists the subscriptions whose names start with prefix. Those without a name come last.
func (b *Broker) Subscriptions(prefix string) iter.Seq[status.Subscription] {
	return monitor.List(b.monitor, &b.subscriptions, prefix, (*Subscription).status)
}

func (sub *Subscription) status() status.Subscription {
	found := status.Subscription{
		SubscriptionDefinition: sub.SubscriptionDefinition, ID: sub.id(), FullTopic: sub.FullTopic, Stem: sub.Pattern().Stem(),
		Selection: sub.Selection, Durable: sub.durable(), Lifetime: sub.Lifetime, Admin: sub.Admin, NewOnly: sub.NewOnly, Client: sub.Client.String(),
		Proxy: sub.Proxy, Host: sub.TopicHost, ProxyCluster: sub.ProxyCluster, ManagedQueue: sub.ManagedQueue, Blocks: sub.Blocks, ExpiresAt: sub.ExpiresAt,
		Replay:    sub.Replay,
		Delivered: sub.delivered, Filtered: sub.routing.Filtered(), Skips: maps.Clone(sub.skips), DeadLettered: sub.deadLettered,
		LastMessage: sub.lastMessage.Time(), LastResumed: sub.lastResumed.Time(),
	}
	for _, count := range sub.skips {
		found.Skipped += count
	}
	for _, id := range sub.KeptBy {
		found.KeptBy = append(found.KeptBy, id.String())
	}
	for _, c := range sub.consumers {
		found.Connections = append(found.Connections, c.Connection())
	}
	return found
}

// Connections lists the sessions whose ids start with prefix. An id is 16 hexadecimal digits.
func (b *Broker) Connections(prefix string) iter.Seq[status.Connection] {
	return monitor.List(b.monitor, &b.sessions, prefix, (*Session).status)
}

func (s *Session) status() status.Connection {
	found := status.Connection{
		ID: s.info.ID, User: s.principal.User, Application: s.application, Protocol: s.protocol, RemoteAddress: s.remoteAddress,
		ClientID: s.clientID.ID, Connected: s.connected, Sent: s.sent,
	}
	found.Received, found.Unsettled = s.outbox.Counts()
	for _, c := range s.consumers {
		found.Consumers = append(found.Consumers, c.status())
	}
	slices.SortFunc(found.Consumers, func(a, b status.Consumer) int { return cmp.Compare(a.Queue, b.Queue) })
	return found
}
