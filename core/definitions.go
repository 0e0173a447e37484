package core

import (
	"time"

	"github.com/graftmq/graftmq/sdk"
)

// Definitions are stored as JSON, so their field names and the numbers of their constants are part of the
// stored format. Their maps, slices and pointers are shared with the broker: copy one before changing it.

// Metadata is what every definition has.
type Metadata struct {
	// Extra holds the attributes that the broker stores without acting on them.
	Extra map[string]string `json:",omitempty"`
	// Created and Altered are set by the broker.
	Created, Altered time.Time
}

// A BrokerDefinition holds the attributes of the QMGR.
type BrokerDefinition struct {
	Metadata
	DeadLetterQueue        string        // DEADQ
	MaxBodyBytes           int           // MAXMSGL
	MaxTransactionMessages int           // MAXUMSGS
	MaxConsumers           int           // MAXHANDS, for each session
	TreeLife               time.Duration // TREELIFE

	DefaultTransmissionQueue string `json:",omitempty"` // DEFXMITQ
	Parent                   string `json:",omitempty"` // PARENT
	SharePuts                bool   // CLWLUSEQ(ANY)

	Repository      string `json:",omitempty"` // REPOS
	RepositoryList  string `json:",omitempty"` // REPOSNL
	NoClusterTopics bool   `json:",omitempty"` // PSCLUS(DISABLED)
}

// A QueueType says what a queue's name stands for.
type QueueType int

// The types of queue.
const (
	LocalQueue QueueType = iota
	ModelQueue
	AliasQueue
	RemoteQueue
)

func (t QueueType) String() string { return [...]string{"QLOCAL", "QMODEL", "QALIAS", "QREMOTE"}[t] }

// Permanence is DEFTYPE: how a local queue came to be, or what a model queue makes.
type Permanence int

// The values of DEFTYPE.
const (
	Predefined Permanence = iota
	PermanentDynamic
	TemporaryDynamic
)

// A QueueDefinition holds the attributes of a queue of any type.
type QueueDefinition struct {
	Metadata
	Name string
	Type QueueType

	PutDisabled bool          // PUT
	GetDisabled bool          // GET
	Persistent  bool          // DEFPSIST
	Priority    int           // DEFPRTY
	Async       bool          // DEFPRESP
	MaxExpiry   time.Duration // CAPEXPRY; zero is NOLIMIT

	// Local and model queues.
	Permanence       Permanence
	MaxDepth         int    // MAXDEPTH
	MaxBodyBytes     int    // MAXMSGL
	FIFO             bool   // MSGDLVSQ
	Exclusive        bool   // DEFSOPT(EXCL)
	NoShare          bool   // NOSHARE
	BackoutThreshold int    // BOTHRESH; zero is none
	BackoutQueue     string // BOQNAME
	Transmission     bool   `json:",omitempty"` // USAGE(XMITQ)

	// Aliases.
	Target        string // TARGET
	TargetIsTopic bool   // TARGTYPE(TOPIC)

	// Remote queues. One without a RemoteName is an alias of a broker.
	RemoteName        string `json:",omitempty"` // RNAME
	RemoteBroker      string `json:",omitempty"` // RQMNAME
	TransmissionQueue string `json:",omitempty"` // XMITQ
	Points            string `json:",omitempty"` // POINTS, joined by commas; empty is all

	// Queue points.
	Cluster       string `json:",omitempty"` // CLUSTER
	ClusterList   string `json:",omitempty"` // CLUSNL
	NotFixed      bool   `json:",omitempty"` // DEFBIND(NOTFIXED)
	SharePuts     Switch `json:",omitempty"` // CLWLUSEQ(ANY); AsParent is QMGR
	PointPriority int    `json:",omitempty"` // CLWLPRTY
	PointRank     int    `json:",omitempty"` // CLWLRANK
}

// A Switch is a topic attribute with two values, or none of its own.
type Switch int

// The positions of a [Switch].
const (
	AsParent Switch = iota
	Yes
	No
)

// A DeliveryPolicy is PMSGDLV or NPMSGDLV: whose copies must be delivered for a publication to succeed.
type DeliveryPolicy int

// The delivery policies.
const (
	DeliverAsParent DeliveryPolicy = iota
	DeliverAll
	DeliverAllDurable
	DeliverAllAvailable
)

func (p DeliveryPolicy) String() string {
	return [...]string{"ASPARENT", "ALL", "ALLDUR", "ALLAVAIL"}[p]
}

// TopicAttributes are inherited down the topic tree. The zero value of each is ASPARENT.
type TopicAttributes struct {
	Publish               Switch         // PUB
	Subscribe             Switch         // SUB
	Durable               Switch         // DURSUB
	Persistent            Switch         // DEFPSIST
	Priority              *int           // DEFPRTY
	Async                 Switch         // DEFPRESP
	PersistentDelivery    DeliveryPolicy // PMSGDLV
	NonPersistentDelivery DeliveryPolicy // NPMSGDLV
	UseDeadLetterQueue    Switch         // USEDLQ
	LocalPublications     Switch         // PUBSCOPE(QMGR)
	LocalSubscriptions    Switch         // SUBSCOPE(QMGR)
	DurableModel          string         // MDURMDL
	NonDurableModel       string         // MNDURMDL
	MaxExpiry             *time.Duration // CAPEXPRY; zero is NOLIMIT
}

// A TopicDefinition pins attributes to a node of the topic tree.
type TopicDefinition struct {
	Metadata
	Name  string
	Topic string // TOPICSTR
	Block bool   // WILDCARD(BLOCK)
	Force bool   `json:",omitempty"` // PROXYSUB(FORCE)

	Cluster   string `json:",omitempty"` // CLUSTER
	TopicHost bool   `json:",omitempty"` // CLROUTE(TOPICHOST)

	TopicAttributes
}

// A SubscriptionDefinition holds the attributes of a subscription.
type SubscriptionDefinition struct {
	Metadata
	Name string

	// These are fixed, and so is whether Queue is empty.
	TopicObject string        // TOPICOBJ
	Topic       string        // TOPICSTR, without the object's string
	Wildcards   sdk.Wildcards // WSCHEMA
	Selector    string        // SELECTOR
	Level       int           // SUBLEVEL
	LocalScope  bool          // SUBSCOPE(QMGR)

	OmitProperties bool // PSPROP(NONE)
	QueuePriority  bool // PUBPRTY(ASQDEF)
	RequestOnly    bool // REQONLY
	AnyUser        bool // VARUSER(ANY)
	Shared         bool // several consumers may attach
	NoLocal        bool // skips what its own client publishes
	Paused         bool // collects, and delivers nothing to its consumers

	Queue           string        // DEST; empty for DESTCLAS(MANAGED)
	QueueBroker     string        // DESTQMGR
	CorrelationID   []byte        // DESTCORL; all zeros is none
	Expiry          time.Duration // EXPIRY, from when it was set; zero is UNLIMITED
	AccountingToken []byte        // PUBACCT; all zeros is none
	AppIdentity     string        // PUBAPPID
	Priority        *int          // PUBPRTY as a number
	User            string        // SUBUSER
	UserData        string        // USERDATA
}

// A Record is an object that the broker stores for others, and does not act on.
type Record struct {
	Metadata
	Kind, Name string
}
