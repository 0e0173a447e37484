package format

import (
	"time"

	"github.com/graftmq/graftmq/core"
	"github.com/graftmq/graftmq/sdk"
)

// The maps, slices and pointers of a definition are shared with the broker: copy one before changing it.

// Metadata is what every definition has.
type Metadata struct {
	// Extra holds the attributes that the broker stores without acting on them.
	Extra map[string]string `json:"Extra,omitempty"`
	// Created and Altered are set by the broker.
	Created time.Time `json:"Created"`
	Altered time.Time `json:"Altered"`
}

// A BrokerDefinition holds the attributes of the QMGR.
type BrokerDefinition struct {
	Metadata
	DeadLetterQueue        string        `json:"DeadLetterQueue"`        // DEADQ
	MaxBodyBytes           int           `json:"MaxBodyBytes"`           // MAXMSGL
	MaxTransactionMessages int           `json:"MaxTransactionMessages"` // MAXUMSGS
	MaxConsumers           int           `json:"MaxConsumers"`           // MAXHANDS, for each session
	TreeLife               time.Duration `json:"TreeLife"`               // TREELIFE

	SessionLife      time.Duration `json:"SessionLife,omitempty"`      // SESSLIFE; zero is NOLIMIT
	SubscriptionLife time.Duration `json:"SubscriptionLife,omitempty"` // SUBLIFE; zero is NOLIMIT

	DefaultTransmissionQueue string `json:"DefaultTransmissionQueue,omitempty"` // DEFXMITQ
	Parent                   string `json:"Parent,omitempty"`                   // PARENT
	SharePuts                bool   `json:"SharePuts"`                          // CLWLUSEQ(ANY)

	Repository      string `json:"Repository,omitempty"`      // REPOS
	RepositoryList  string `json:"RepositoryList,omitempty"`  // REPOSNL
	NoClusterTopics bool   `json:"NoClusterTopics,omitempty"` // PSCLUS(DISABLED)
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
	Name string    `json:"Name"`
	Type QueueType `json:"Type"`

	PutDisabled bool          `json:"PutDisabled"` // PUT
	GetDisabled bool          `json:"GetDisabled"` // GET
	Persistent  bool          `json:"Persistent"`  // DEFPSIST
	Priority    int           `json:"Priority"`    // DEFPRTY
	Async       bool          `json:"Async"`       // DEFPRESP
	MaxExpiry   time.Duration `json:"MaxExpiry"`   // CAPEXPRY; zero is NOLIMIT

	CheckMessageIDs bool `json:"CheckMessageIDs,omitempty"` // DUPCHECK(MSGID)

	// Local and model queues.
	Permanence       Permanence `json:"Permanence"`
	MaxDepth         int        `json:"MaxDepth"`               // MAXDEPTH
	MaxMegabytes     *int       `json:"MaxMegabytes,omitempty"` // MAXFSIZE; nil is DEFAULT
	SkipOverflow     bool       `json:"SkipOverflow,omitempty"` // OVERFLOW(SKIP)
	MaxBodyBytes     int        `json:"MaxBodyBytes"`           // MAXMSGL
	FIFO             bool       `json:"FIFO"`                   // MSGDLVSQ
	Exclusive        bool       `json:"Exclusive"`              // DEFSOPT(EXCL)
	NoShare          bool       `json:"NoShare"`                // NOSHARE
	BackoutThreshold int        `json:"BackoutThreshold"`       // BOTHRESH; zero is none
	BackoutQueue     string     `json:"BackoutQueue"`           // BOQNAME
	Transmission     bool       `json:"Transmission,omitempty"` // USAGE(XMITQ)

	BackoutDelay    *int          `json:"BackoutDelay,omitempty"`    // BODELAY, in milliseconds; nil is DEFAULT
	MaxBackoutDelay *int          `json:"MaxBackoutDelay,omitempty"` // BOMAXDLY, likewise
	OthersPass      bool          `json:"OthersPass,omitempty"`      // BOORDER(PASS)
	GroupIdle       time.Duration `json:"GroupIdle,omitempty"`       // GRPIDLE; zero is DEFAULT
	StreamQueue     string        `json:"StreamQueue,omitempty"`     // STREAMQ
	MustStream      bool          `json:"MustStream,omitempty"`      // STRMQOS(MUSTDUP)
	// HistoryOf is the string of the topic object whose history the queue holds, if its name says that it holds one.
	HistoryOf string `json:"HistoryOf,omitempty"`

	// Aliases.
	Target        string `json:"Target"`        // TARGET
	TargetIsTopic bool   `json:"TargetIsTopic"` // TARGTYPE(TOPIC)

	// Remote queues. One without a RemoteName is an alias of a broker.
	RemoteName        string `json:"RemoteName,omitempty"`        // RNAME
	RemoteBroker      string `json:"RemoteBroker,omitempty"`      // RQMNAME
	TransmissionQueue string `json:"TransmissionQueue,omitempty"` // XMITQ
	Points            string `json:"Points,omitempty"`            // POINTS, joined by commas; empty is all

	// Queue points.
	Cluster       string      `json:"Cluster,omitempty"`       // CLUSTER
	ClusterList   string      `json:"ClusterList,omitempty"`   // CLUSNL
	NotFixed      bool        `json:"NotFixed,omitempty"`      // DEFBIND(NOTFIXED)
	SharePuts     core.Switch `json:"SharePuts,omitempty"`     // CLWLUSEQ(ANY); AsParent is QMGR
	PointPriority int         `json:"PointPriority,omitempty"` // CLWLPRTY
	PointRank     int         `json:"PointRank,omitempty"`     // CLWLRANK
}

// A TopicDefinition pins attributes to a node of the topic tree.
type TopicDefinition struct {
	Metadata
	Name  string `json:"Name"`
	Topic string `json:"Topic"`           // TOPICSTR
	Block bool   `json:"Block"`           // WILDCARD(BLOCK)
	Force bool   `json:"Force,omitempty"` // PROXYSUB(FORCE)

	Cluster   string `json:"Cluster,omitempty"`   // CLUSTER
	TopicHost bool   `json:"TopicHost,omitempty"` // CLROUTE(TOPICHOST)

	core.TopicAttributes
}

// A SubscriptionDefinition holds the attributes of a subscription.
type SubscriptionDefinition struct {
	Metadata
	Name string `json:"Name"`

	// These are fixed, and so is whether Queue is empty.
	TopicObject string        `json:"TopicObject"` // TOPICOBJ
	Topic       string        `json:"Topic"`       // TOPICSTR, without the object's string
	Wildcards   sdk.Wildcards `json:"Wildcards"`   // WSCHEMA
	Selector    string        `json:"Selector"`    // SELECTOR
	Level       int           `json:"Level"`       // SUBLEVEL
	LocalScope  bool          `json:"LocalScope"`  // SUBSCOPE(QMGR)

	OmitProperties bool `json:"OmitProperties"` // PSPROP(NONE)
	QueuePriority  bool `json:"QueuePriority"`  // PUBPRTY(ASQDEF)
	RequestOnly    bool `json:"RequestOnly"`    // REQONLY
	AnyUser        bool `json:"AnyUser"`        // VARUSER(ANY)
	Shared         bool `json:"Shared"`         // several consumers may attach
	NoLocal        bool `json:"NoLocal"`        // skips what its own client publishes
	Paused         bool `json:"Paused"`         // collects, and delivers nothing to its consumers

	Queue           string        `json:"Queue"`           // DEST; empty for DESTCLAS(MANAGED)
	QueueBroker     string        `json:"QueueBroker"`     // DESTQMGR
	CorrelationID   []byte        `json:"CorrelationID"`   // DESTCORL; all zeros is none
	Expiry          time.Duration `json:"Expiry"`          // EXPIRY, from when it was set; zero is UNLIMITED
	AccountingToken []byte        `json:"AccountingToken"` // PUBACCT; all zeros is none
	AppIdentity     string        `json:"AppIdentity"`     // PUBAPPID
	Priority        *int          `json:"Priority"`        // PUBPRTY as a number
	User            string        `json:"User"`            // SUBUSER
	UserData        string        `json:"UserData"`        // USERDATA
}

// A Record is an object that the broker stores for others, and does not act on.
type Record struct {
	Metadata
	Kind string `json:"Kind"`
	Name string `json:"Name"`
}

// Key is the record's key in the store.
func (r *Record) Key() []byte { return KindRecord.Digest(r.Kind, r.Name) }

// A QueueRecord is what is stored of a queue.
type QueueRecord struct {
	QueueDefinition
	Managed bool `json:"Managed,omitempty"`
	// Backlog numbers the entries of a local queue.
	Backlog uint64 `json:"Backlog,omitempty"`
}

// A SubscriptionRecord is what is stored of a subscription.
type SubscriptionRecord struct {
	SubscriptionDefinition
	Number   uint64       `json:"Number"`
	Lifetime sdk.Lifetime `json:"Lifetime"`
	// Admin marks one that an administrator defined, and Proxy one that stands for another broker's subscribers.
	Admin bool `json:"Admin,omitempty"`
	Proxy bool `json:"Proxy,omitempty"`
	// ProxyCluster is the cluster by which a proxy reaches its QueueBroker. It is empty for a parent or a child.
	ProxyCluster string `json:"ProxyCluster,omitempty"`
	// NewOnly keeps from it the retained publications that other brokers send for a new subscriber.
	NewOnly bool `json:"NewOnly,omitempty"`
	// FullTopic is the topic object's string joined with Topic.
	FullTopic string         `json:"FullTopic"`
	Selection core.Selection `json:"Selection,omitzero"`
	// Blocks are the branches that had WILDCARD(BLOCK) when the subscription was made.
	Blocks       []string  `json:"Blocks,omitempty"`
	ManagedQueue string    `json:"ManagedQueue,omitempty"`
	ExpiresAt    time.Time `json:"ExpiresAt,omitzero"`
	// Unattended is when SUBLIFE first found it without a consumer, since it last had one.
	Unattended time.Time `json:"Unattended,omitzero"`
	// Client is the last client id to attach, whose publications NoLocal skips.
	Client ClientID `json:"Client,omitzero"`
	// Offer is set while it has retained publications still to come.
	Offer *Offer `json:"Offer,omitempty"`
	// Replay is set while it has publications from history still to come.
	Replay *Replay `json:"Replay,omitempty"`
	// KeptBy are the kept clients among those that a WithSession subscription lasts with.
	KeptBy []ClientID `json:"KeptBy,omitempty"`
}

// A Replay is how far a subscription has come through history.
type Replay struct {
	// Since is the time that was asked for, and Started when that was.
	Since   time.Time `json:"Since"`
	Started time.Time `json:"Started"`
	// The entries of history from From up to Newest are still to come. Later publications have come live.
	From   uint64 `json:"From"`
	Newest uint64 `json:"Newest"`
	// On a managed queue, Sequence is for the next copy, and the other messages wait while it is below LiveFrom.
	Sequence uint64 `json:"Sequence,omitempty"`
	LiveFrom uint64 `json:"LiveFrom,omitempty"`
	// HadBacklog is set if the queue held messages at the start. Those that history has too are taken off as it gives them.
	HadBacklog bool `json:"HadBacklog,omitempty"`
}
