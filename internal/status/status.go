// Package status is what a broker reports of itself and its objects. Each value is a copy, which needs no lock.
package status

import (
	"time"

	"github.com/graftmq/graftmq/core"
	"github.com/graftmq/graftmq/internal/format"
	"github.com/graftmq/graftmq/internal/measure"
	"github.com/graftmq/graftmq/internal/queue"
	"github.com/graftmq/graftmq/internal/queue/order"
	"github.com/graftmq/graftmq/sdk"
)

// A Broker is the state of a broker as a whole. The counts in any status start from zero when the broker does.
type Broker struct {
	Started                                        time.Time
	Connections, Queues, Subscriptions, TopicNodes int
	Retained                                       int
	// MemoryBytes is what messages take of the memory budget, and SpilledBytes what non-persistent ones take on disk.
	MemoryBytes, SpilledBytes, SpillRoom int
	// StoreFull is set while the store has no room for any backlog, or for the large ones.
	StoreFull bool
	Counts    measure.Counts
}

// A Queue is a queue's definition and state.
type Queue struct {
	format.QueueDefinition
	// Subscription is the label of the subscription whose managed queue this is, if it is one.
	Subscription string
	// Durable is false for a queue that ends with a connection.
	Durable bool
	// Depth counts every message, those that consumers hold and those not yet due included.
	Depth, Unsettled           int
	StoredBytes, VolatileBytes int
	Expired                    uint64
	LastPut, LastGet           time.Time
	Consumers                  []Consumer
	// Blocker is the failed message that others have had to wait behind. Groups counts the message groups that have a consumer.
	Blocker order.Blocker
	Groups  int
}

// A Consumer describes one consumer.
type Consumer struct {
	Connection, User, Application string
	// Queue is empty for the handle of a subscription with a provided queue.
	Queue                        string
	Subscription, SubscriptionID string
	Topic                        string
	Browse, Exclusive, Suspended bool
	Credit                       int
}

// A Subscription is a subscription's definition and state.
type Subscription struct {
	format.SubscriptionDefinition
	// ID is 48 hexadecimal digits.
	ID string
	// FullTopic is the topic object's string joined with Topic. Stem is its levels before any wildcard.
	FullTopic string
	Stem      []string
	Selection core.Selection
	Durable   bool
	Lifetime  sdk.Lifetime
	// Admin is set if DefineSubscription made it.
	Admin bool
	// NewOnly and Client are as in broker.Origin. KeptBy names the kept sessions that it lasts with.
	NewOnly bool
	Client  string
	KeptBy  []string
	// Proxy is set if it stands for the subscribers of QueueBroker, or with Host for a topic host. ProxyCluster is then
	// empty for a parent or a child.
	Proxy, Host  bool
	ProxyCluster string
	ManagedQueue string
	// Blocks are the WILDCARD(BLOCK) branches that are hidden from it.
	Blocks    []string
	ExpiresAt time.Time
	// Replay is set while it is being given publications from history.
	Replay *format.Replay
	// Connections are the ids of the sessions attached.
	Connections []string
	// Delivered counts the copies put on its queue.
	Delivered, Filtered, Skipped, DeadLettered uint64
	Skips                                      map[queue.Cause]uint64
	LastMessage, LastResumed                   time.Time
}

// A Connection describes one session.
type Connection struct {
	ID, User, Application, Protocol, RemoteAddress, ClientID string
	Connected                                                time.Time
	Sent, Received                                           uint64
	Unsettled                                                int
	Consumers                                                []Consumer
}
