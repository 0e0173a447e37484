package core

import "time"

// Objects that the broker itself looks up.
const (
	BaseTopic         = "SYSTEM.BASE.TOPIC"
	defaultModelQueue = "SYSTEM.DEFAULT.MODEL.QUEUE"
	durableModel      = "SYSTEM.DURABLE.MODEL.QUEUE"
	nonDurableModel   = "SYSTEM.NDURABLE.MODEL.QUEUE"
	managedPrefix     = "SYSTEM.MANAGED."
	reservedTopic     = "$SYS/MQ"
)

const (
	defaultMaxBodyBytes = 4 << 20
	defaultMaxDepth     = 5000
	unlimitedDepth      = 999_999_999
)

// builtInAttributes apply where no topic object sets an attribute.
var builtInAttributes = TopicAttributes{
	Publish:               Yes,
	Subscribe:             Yes,
	Durable:               Yes,
	Persistent:            No,
	Priority:              new(0),
	Async:                 No,
	PersistentDelivery:    DeliverAllDurable,
	NonPersistentDelivery: DeliverAllAvailable,
	UseDeadLetterQueue:    Yes,
	LocalPublications:     No,
	LocalSubscriptions:    No,
	DurableModel:          durableModel,
	NonDurableModel:       nonDurableModel,
	MaxExpiry:             new(time.Duration(0)),
}

func defaultDefinition(now time.Time) BrokerDefinition {
	return BrokerDefinition{
		Metadata:               Metadata{Created: now, Altered: now},
		MaxBodyBytes:           defaultMaxBodyBytes,
		MaxTransactionMessages: 10_000,
		MaxConsumers:           10_000,
		TreeLife:               30 * time.Minute,
	}
}

// createSystemObjects gives a new store the objects that every MQ queue manager starts with.
func (b *Broker) createSystemObjects() {
	made := Metadata{Created: b.now, Altered: b.now}
	b.setDefinition(defaultDefinition(b.now))
	for _, topic := range []TopicDefinition{
		{Name: BaseTopic, TopicAttributes: builtInAttributes},
		{Name: "SYSTEM.DEFAULT.TOPIC"},
		{Name: "SYSTEM.ADMIN.TOPIC", Topic: reservedTopic, Block: true},
	} {
		topic.Metadata = made
		b.pinTopic(&topic)
		b.journal.putJSON(topicKey(topic.Name), topic)
	}
	for _, queue := range []QueueDefinition{
		{Name: "SYSTEM.DEFAULT.LOCAL.QUEUE", MaxDepth: defaultMaxDepth},
		{Name: "SYSTEM.DEAD.LETTER.QUEUE", MaxDepth: unlimitedDepth},
		{Name: "SYSTEM.DEFAULT.ALIAS.QUEUE", Type: AliasQueue},
		{Name: "SYSTEM.DEFAULT.REMOTE.QUEUE", Type: RemoteQueue},
		{Name: defaultModelQueue, Type: ModelQueue, Permanence: TemporaryDynamic, MaxDepth: defaultMaxDepth},
		{Name: durableModel, Type: ModelQueue, Permanence: PermanentDynamic, MaxDepth: unlimitedDepth},
		{Name: nonDurableModel, Type: ModelQueue, Permanence: PermanentDynamic, MaxDepth: unlimitedDepth},
	} {
		queue.Metadata = made
		if queue.MaxDepth > 0 {
			queue.MaxBodyBytes = defaultMaxBodyBytes
		}
		b.saveQueue(b.addQueue(queueRecord{QueueDefinition: queue}, true))
	}
}
