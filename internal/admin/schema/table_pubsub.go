package schema

import "github.com/graftmq/graftmq/internal/format"

const deliveryPolicies = "ASPARENT ALL ALLDUR ALLAVAIL"

// Inherited are the attributes of a topic object that apply to its whole branch.
var Inherited = []Attribute{
	Number("CAPEXPRY", 0, 1, MaxInt, "The longest that a publication lives, in tenths of a second.").or("ASPARENT NOLIMIT").in("MaxExpiry"),
	Choice("DEFPRESP", "ASPARENT ASYNC SYNC", "Whether a publisher waits for each answer.").in("Async"),
	Number("DEFPRTY", 0, 0, 9, "The priority of a publication that gives none.").or("ASPARENT").in("Priority"),
	Choice("DEFPSIST", "ASPARENT YES NO", "Whether a publication that does not say is persistent.").in("Persistent"),
	Choice("DUPCHECK", "ASPARENT MSGID PROPERTY", "MSGID knows a duplicate by its message id, if it has no `_AMQ_DUPL_ID`.").Is(Ours | Sparse).in("CheckMessageIDs"),
	Choice("DURSUB", "ASPARENT YES NO", "Whether durable subscriptions can be made.").in("Durable"),
	Number("HISTORY", 0, 1, MaxInt, "Seconds for which publications are kept, for subscriptions that start in the past.").or("ASPARENT NONE").Is(Ours | Sparse | Seconds).in("History"),
	Number("HISTSIZE", 0, 1, format.MostMegabytes, "The most megabytes in the history of an object that sets HISTORY. It is 1024 if no object says.").
		or("ASPARENT").Is(Ours | Sparse).in("HistoryMegabytes"),
	reference("MDURMDL", "QUEUE", "The model for durable subscriptions' managed queues.").in("DurableModel"),
	reference("MNDURMDL", "QUEUE", "The model for non-durable subscriptions' managed queues.").in("NonDurableModel"),
	Choice("NPMSGDLV", deliveryPolicies, "Which subscriptions must take a non-persistent publication for it to succeed.").in("NonPersistentDelivery"),
	Choice("PMSGDLV", deliveryPolicies, "Which subscriptions must take a persistent publication for it to succeed.").in("PersistentDelivery"),
	Choice("PUB", "ASPARENT ENABLED DISABLED", "Whether publishing is allowed.").in("Publish"),
	Choice("PUBSCOPE", "ASPARENT QMGR ALL", "Whether publications go to other brokers.").in("LocalPublications"),
	Choice("SUB", "ASPARENT ENABLED DISABLED", "Whether subscriptions can be made.").in("Subscribe"),
	Choice("SUBSCOPE", "ASPARENT QMGR ALL", "Whether subscriptions reach other brokers.").in("LocalSubscriptions"),
	Choice("USEDLQ", "ASPARENT YES NO", "Whether a refused copy goes to the DEADQ.").in("UseDeadLetterQueue"),
}

var Topics = define(Kind{
	Keyword: "TOPIC", Noun: "topic", NameLength: MaxName,
	Created: 8690, Changed: 8691, Deleted: 8692, Displayed: 8633, Heading: "Display topic details.",
	Copies: map[string]string{"": "SYSTEM.DEFAULT.TOPIC"},
}, altered, Inherited, unkept("CLUSDATE CLUSQMGR CLUSTIME QMID"), []Attribute{
	Choice("TYPE", "LOCAL", "Where the object is defined.").Is(Summary),
	description, customCap,
	shown("CLSTATE", "On a cluster topic, as in TCLUSTER.").Is(Sparse),
	Choice("CLROUTE", "DIRECT TOPICHOST", "How a cluster routes the branch.").in("TopicHost"),
	Text("CLUSTER", MaxName, "The cluster that shares the branch.").Is(Trimmed).in("Cluster"),
	reference("COMMINFO", "COMMINFO", "The multicast settings."),
	Choice("MCAST", "ASPARENT DISABLED ENABLED ONLY", "Multicast."),
	Choice("PROXYSUB", "FIRSTUSE FORCE", "FORCE asks other brokers for the whole branch, whoever subscribes.").in("Force"),
	Text("TOPICSTR", MaxLongText, "The topic string that the attributes are pinned to.").Is(Fixed).in("Topic"),
	Choice("WILDCARD", "PASSTHRU BLOCK", "BLOCK hides the branch from wildcards above it, in subscriptions made from now on.").in("Block"),
})

var (
	subscriptionID     = shown("SUBID", "The subscription's id.").Is(Summary)
	durability         = Choice("DURABLE", "YES NO", "Whether it outlasts its consumers.").Is(ReadOnly)
	subscriptionTraits = []Attribute{
		durability,
		Choice("SUBTYPE", "ADMIN API PROXY", "Whether an administrator, an application or another broker made it.").Is(ReadOnly),
	}
)

var Subscriptions = define(Kind{
	Keyword: "SUB", Noun: "subscription", GuardedBy: "TOPIC",
	Created: 8094, Changed: 8098, Deleted: 8095, Displayed: 8096, Heading: "GraftMQ subscription inquired.",
	Copies: map[string]string{"": DefaultSubscription},
}, altered, created, []Attribute{
	subscriptionID, durability,
	Choice("SUBTYPE", "ADMIN API PROXY", "Whether an administrator, an application or another broker made it. A dump gives API, which MQ does not allow.").
		Is(Fixed | Inherent | Effective),
	Text("CLIENT", MaxLongText, "The protocol and client id that last attached, such as `amqp:till-1`. With SUBTYPE(API).").Is(Ours | Sparse | Inherent | Effective),
	shown("KEPTBY", "The kept sessions that it lasts with.").Is(Ours | Sparse),
	Choice("LIFETIME", "DURABLE SESSION CONSUMER", "Whether it lasts until it is deleted, with its clients' sessions, or with its consumers.").Is(ReadOnly | Ours | Sparse),
	Choice("NEWONLY", "NO YES", "YES takes no retained publications from other brokers. With SUBTYPE(API).").Is(Ours | Sparse | Inherent | Effective),
	Choice("NOLOCAL", "NO YES", "YES skips what its consumers or its CLIENT publish.").Is(Ours | Sparse | Inherent).in("NoLocal"),
	shown("BLOCKED", "The WILDCARD(BLOCK) branches that are hidden from it.").Is(Ours),
	reference("DEST", "QUEUE", "The queue that takes its copies; if blank, the broker manages one.").in("Queue"),
	Choice("DESTCLAS", "PROVIDED MANAGED", "Whether DEST is given or managed. It follows from DEST.").Is(Fixed | Descriptive),
	byteString("DESTCORL", 24, "The copies' correlation id; zeros keep the publisher's.").in("CorrelationID"),
	Text("DESTQMGR", MaxName, "The broker that has DEST.").in("QueueBroker"),
	Number("EXPIRY", 0, 1, MaxInt, "Tenths of a second until it is deleted.").or("UNLIMITED").in("Expiry"),
	Choice("PAUSED", "NO YES", "YES collects copies and delivers none.").Is(Ours).in("Paused"),
	Choice("PSPROP", "MSGPROP NONE COMPAT RFH2", "NONE leaves the publish/subscribe properties off its copies.").in("OmitProperties"),
	byteString("PUBACCT", 32, "The copies' accounting token.").in("AccountingToken"),
	Text("PUBAPPID", 32, "The copies' application identity.").in("AppIdentity"),
	Number("PUBPRTY", 0, 0, 9, "The copies' priority.").or("ASPUB ASQDEF").in("Priority"),
	Choice("REQONLY", "NO YES", "YES takes only the retained publications that are asked for.").in("RequestOnly"),
	Text("SELECTOR", MaxLongText, "What a publication must satisfy.").Is(Fixed).in("Selector"),
	shown("SELENG", "The engine that runs the selector.").Is(Ours),
	Choice("SELTYPE", "NONE STANDARD EXTENDED", "The sort of selector.").Is(ReadOnly),
	Choice("SHARED", "NO YES", "YES lets several consumers attach, each message going to one.").Is(Ours).in("Shared"),
	Number("SUBLEVEL", 1, 0, 9, "0 takes what nobody else does, and 2 to 9 intercept.").Is(Fixed).in("Level"),
	Choice("SUBSCOPE", "ALL QMGR", "Whether it reaches other brokers.").Is(Fixed).in("LocalScope"),
	Text("SUBUSER", 1024, "The user who owns it.").in("User"),
	reference("TOPICOBJ", "TOPIC", "The topic object whose string comes before TOPICSTR.").Is(Fixed).in("TopicObject"),
	Text("TOPICSTR", MaxLongText, "The topic pattern. DISPLAY shows it joined with TOPICOBJ's string, unless DISTYPE(DEFINED).").Is(Fixed).in("Topic"),
	Text("USERDATA", MaxLongText, "Given to each copy as MQSubUserData.").in("UserData"),
	Choice("VARUSER", "ANY FIXED", "Whether users other than SUBUSER may resume it.").in("AnyUser").counting("FIXED ANY"),
	Choice("WSCHEMA", "TOPIC CHAR MQTT", "Whether the wildcards are `+` and `#`, or `?` and `*`. MQTT is TOPIC with that protocol's rules.").Is(Fixed).in("Wildcards"),
})

var PubsubStatuses = define(Kind{
	Keyword: "PUBSUB", NameKey: "QMNAME", Displayed: 8723, Heading: "Display pub/sub status details.",
}, []Attribute{
	state("TYPE", "LOCAL PARENT CHILD CLUSTER", "What that broker is to this one.").Is(Summary),
	state("STATUS", "ACTIVE STARTING STOPPING REFUSED ERROR", "STOPPING is an earlier parent that has yet to be told, and REFUSED would make a cycle."),
	counted("ASKED", "Proxies that it should have for this broker.").Is(Ours),
	shown("CLUSTER", "The cluster that proxies are exchanged in.").Is(Ours),
	shown("DETAIL", "What is wrong with the relation or, for LOCAL, why an arrival waits.").Is(Ours),
	state("INSTEP", "YES NO", "Whether it has confirmed all that it is asked for.").Is(Ours),
	counted("SUBCOUNT", "Subscriptions; for another broker, its proxies here."),
	counted("TPCOUNT", "Topics in the tree."),
})
