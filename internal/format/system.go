package format

import (
	"strings"
	"time"

	"github.com/graftmq/graftmq/core"
)

// The names by which the broker itself finds objects.
const (
	BaseTopic         = "SYSTEM.BASE.TOPIC"
	DefaultModelQueue = "SYSTEM.DEFAULT.MODEL.QUEUE"
	// PublicationsQueue is where publications from other brokers wait to be published here.
	PublicationsQueue = "SYSTEM.INTER.QMGR.PUBS"
	// ClusterTransmitPrefix and a member's name make the name of its transmission queue.
	ClusterTransmitPrefix = "SYSTEM.CLUSTER.TRANSMIT."
	// ManagedPrefix starts the name of every managed queue, and ProxyPrefix that of every proxy subscription.
	ManagedPrefix = "SYSTEM.MANAGED."
	ProxyPrefix   = "SYSTEM.PROXY."
	// HistoryPrefix starts the name of a queue that holds a topic object's history.
	HistoryPrefix = ManagedPrefix + "HISTORY."
	// PendingQueue holds the messages for which the broker has yet to send a report, or to publish a stream copy.
	PendingQueue = ManagedPrefix + "PENDING"
	// ReservedTopic is the branch on which only the broker publishes.
	ReservedTopic = "$SYS/MQ"
)

// IsBrokersOwn reports whether a managed queue is one that belongs to no subscription.
func IsBrokersOwn(queue string) bool {
	return queue == PendingQueue || strings.HasPrefix(queue, HistoryPrefix)
}

// MQ's default MAXMSGL, and its highest MAXDEPTH and MAXFSIZE.
const (
	DefaultMaxBodyBytes = 4 << 20
	UnlimitedDepth      = 999_999_999
	MostMegabytes       = 267_386_880
)

// MadeAt is the metadata of an object that is made at that time.
func MadeAt(now time.Time) Metadata { return Metadata{Created: now, Altered: now} }

// ChannelRulesAttribute is the key of CHLAUTH in the Extra of a [BrokerDefinition]. Where it is missing the rules are
// disabled, whatever a new broker has: that is how a store from before they were enforced keeps its setting.
const ChannelRulesAttribute = "CHLAUTH"

// NewBrokerDefinition returns the attributes of a new broker.
func NewBrokerDefinition(now time.Time) BrokerDefinition {
	return BrokerDefinition{
		Metadata:               Metadata{Created: now, Altered: now, Extra: map[string]string{ChannelRulesAttribute: "ENABLED"}},
		MaxBodyBytes:           DefaultMaxBodyBytes,
		MaxTransactionMessages: 10_000,
		MaxConsumers:           10_000,
		TreeLife:               30 * time.Minute,
	}
}

// SystemTopics returns the topic objects that every MQ queue manager starts with.
func SystemTopics(now time.Time) []TopicDefinition {
	made, base := MadeAt(now), core.BuiltInAttributes
	base.CheckMessageIDs, base.History, base.HistoryMegabytes = core.AsParent, nil, nil // MQ's lacks these.
	return []TopicDefinition{
		{Metadata: made, Name: BaseTopic, TopicAttributes: base},
		{Metadata: made, Name: "SYSTEM.DEFAULT.TOPIC"},
		{Metadata: made, Name: "SYSTEM.ADMIN.TOPIC", Topic: ReservedTopic, Block: true},
	}
}

// SystemQueues returns the queues that every MQ queue manager starts with.
func SystemQueues(now time.Time) []QueueDefinition {
	const defaultMaxDepth = 5000
	queues := []QueueDefinition{
		{Name: "SYSTEM.DEFAULT.LOCAL.QUEUE", MaxDepth: defaultMaxDepth},
		{Name: "SYSTEM.DEAD.LETTER.QUEUE", MaxDepth: UnlimitedDepth},
		{Name: "SYSTEM.DEFAULT.ALIAS.QUEUE", Type: AliasQueue},
		{Name: "SYSTEM.DEFAULT.REMOTE.QUEUE", Type: RemoteQueue},
		{Name: DefaultModelQueue, Type: ModelQueue, Permanence: TemporaryDynamic, MaxDepth: defaultMaxDepth},
		{Name: core.BuiltInAttributes.DurableModel, Type: ModelQueue, Permanence: PermanentDynamic, MaxDepth: UnlimitedDepth},
		{Name: core.BuiltInAttributes.NonDurableModel, Type: ModelQueue, Permanence: PermanentDynamic, MaxDepth: UnlimitedDepth},
	}
	for i := range queues {
		queues[i].Metadata = MadeAt(now)
		if queues[i].MaxDepth > 0 {
			queues[i].MaxBodyBytes = DefaultMaxBodyBytes
		}
	}
	return queues
}
