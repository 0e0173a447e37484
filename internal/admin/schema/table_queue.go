package schema

import (
	"strings"

	"github.com/graftmq/graftmq/internal/format"
)

// Sets of queue types.
const (
	QueueTypes     = "QLOCAL QMODEL QALIAS QREMOTE"
	holdingQueues  = "QLOCAL QMODEL"
	readableQueues = "QLOCAL QMODEL QALIAS"
	namedQueues    = "QLOCAL QALIAS QREMOTE"
)

var Queues = define(Kind{
	Keyword: "QUEUE", Noun: "queue", NameLength: MaxName, TypeKey: "TYPE",
	Created: 8006, Changed: 8008, Deleted: 8007, Displayed: 8409, Heading: "Display Queue details.",
	Copies: map[string]string{
		"QLOCAL": "SYSTEM.DEFAULT.LOCAL.QUEUE", "QMODEL": "SYSTEM.DEFAULT.MODEL.QUEUE",
		"QALIAS": "SYSTEM.DEFAULT.ALIAS.QUEUE", "QREMOTE": "SYSTEM.DEFAULT.REMOTE.QUEUE",
	},
}, altered, created, unkept("CLUSDATE CLUSQMGR CLUSQT CLUSTIME QMID"), ZOS("CFSTRUCT INDXTYPE STGCLASS"), []Attribute{
	Choice("TYPE", QueueTypes, "The type of queue.").Is(Summary | ReadOnly).in("Type"),
	description, customCap,
	Choice("ACCTQ", "QMGR ON OFF", "Accounting messages.").of(holdingQueues),
	Number("BODELAY", 0, 0, MaxInt, "Milliseconds that a message waits after its second failure, and twice as many after each later one. DEFAULT is 100.").
		or("DEFAULT").of(holdingQueues).Is(Ours | Sparse).in("BackoutDelay"),
	Number("BOMAXDLY", 0, 0, MaxInt, "The longest of those waits, in milliseconds. DEFAULT is 30000.").or("DEFAULT").of(holdingQueues).Is(Ours | Sparse).in("MaxBackoutDelay"),
	Choice("BOORDER", "KEEP PASS", "PASS lets other messages go first while one that has failed waits.").of(holdingQueues).Is(Ours | Sparse).in("OthersPass"),
	reference("BOQNAME", "QUEUE", "Where a message goes at BOTHRESH; if blank, the DEADQ.").of(holdingQueues).in("BackoutQueue"),
	Number("BOTHRESH", 0, 0, MaxInt, "How many returns move a message to BOQNAME; 0 is never.").of(holdingQueues).in("BackoutThreshold"),
	Number("CAPEXPRY", 0, 1, MaxInt, "The longest that a message lives, in tenths of a second.").or("NOLIMIT").in("MaxExpiry"),
	Text("CLCHNAME", 20, "The cluster channels that send from this queue.").of(holdingQueues),
	reference("CLUSNL", "NAMELIST", "A list of the queue's clusters.").of(namedQueues).in("ClusterList"),
	Text("CLUSTER", MaxName, "The queue's cluster.").of(namedQueues).Is(Trimmed).in("Cluster"),
	Number("CLWLPRTY", 0, 0, 9, "Priority among a cluster's queues that are up.").of(namedQueues).in("PointPriority"),
	Number("CLWLRANK", 0, 0, 9, "Rank among a cluster's queues, up or not.").of(namedQueues).in("PointRank"),
	Choice("CLWLUSEQ", "QMGR LOCAL ANY", "Whether this queue takes all local puts, or shares them with its cluster.").
		of("QLOCAL").in("SharePuts").counting("QMGR ANY LOCAL"),
	counted("CURDEPTH", "Messages on the queue.").of("QLOCAL"),
	Choice("DEFBIND", "OPEN NOTFIXED GROUP", "Whether a sender keeps to one of a cluster's queues; GROUP acts as OPEN.").of(namedQueues).in("NotFixed"),
	Choice("DEFPRESP", "SYNC ASYNC", "Whether a sender waits for each answer.").in("Async"),
	Number("DEFPRTY", 0, 0, 9, "The priority of a message that gives none.").in("Priority"),
	Choice("DEFPSIST", "NO YES", "Whether a message that does not say is persistent.").in("Persistent"),
	Choice("DEFREADA", "NO YES DISABLED", "Read-ahead; consumers set their own credit instead.").of(readableQueues),
	Choice("DEFSOPT", "SHARED EXCL", "EXCL allows one consumer at a time.").of(holdingQueues).in("Exclusive"),
	Choice("DEFTYPE", "TEMPDYN PERMDYN", "On a model, whether its queues end with their session. A local queue shows how it was made.").
		of(holdingQueues).startingFor("QLOCAL", "PREDEFINED").in("Permanence").counting("PREDEFINED PERMDYN TEMPDYN"),
	Choice("DISTL", "NO YES", "Distribution lists.").of(holdingQueues),
	Choice("DUPCHECK", "PROPERTY MSGID", "MSGID knows a duplicate by its message id, if it has no `_AMQ_DUPL_ID`.").Is(Ours | Sparse).in("CheckMessageIDs"),
	Choice("GET", "ENABLED DISABLED", "Whether messages can be taken.").of(readableQueues).in("GetDisabled"),
	Number("GRPIDLE", 0, 1, MaxInt, "Seconds without a message for which a group stays with its consumer, at least. DEFAULT is 600.").
		or("DEFAULT").of(holdingQueues).Is(Ours | Sparse | Seconds).in("GroupIdle"),
	Toggle("HARDENBO", "Whether backout counts are written to disk.").of(holdingQueues).starting("HARDENBO"),
	Choice("IMGRCOVQ", "QMGR YES NO", "Recovery from media images.").of(holdingQueues),
	reference("INITQ", "QUEUE", "The queue for trigger messages.").of(holdingQueues),
	counted("IPPROCS", "Consumers.").of("QLOCAL"),
	Number("MAXDEPTH", 5000, 0, MaxInt, "The most messages that it holds.").of(holdingQueues).in("MaxDepth"),
	Number("MAXFSIZE", 0, 20, format.MostMegabytes, "The megabytes of messages at which it is full; DEFAULT is no limit.").or("DEFAULT").of(holdingQueues).in("MaxMegabytes"),
	Number("MAXMSGL", 4<<20, 0, maxMessage, "The longest body in bytes.").of(holdingQueues).in("MaxBodyBytes"),
	Choice("MONQ", "QMGR OFF LOW MEDIUM HIGH", "Online monitoring; status is always kept.").of(holdingQueues),
	Choice("MSGDLVSQ", "PRIORITY FIFO", "The order of delivery.").of(holdingQueues).in("FIFO"),
	Choice("NPMCLASS", "NORMAL HIGH", "Whether non-persistent messages outlast a clean restart; here they never do.").of(holdingQueues),
	counted("OPPROCS", "Always 0: senders hold no queue open.").of("QLOCAL"),
	Choice("OTELPCTL", "QMGR MANUAL AUTO", "Passing on of trace context."),
	Choice("OTELTRAC", "QMGR ON OFF", "Tracing."),
	Choice("OVERFLOW", "POLICY SKIP", "SKIP drops a publication's copy while the queue is full, whatever the delivery policy and USEDLQ.").
		of(holdingQueues).Is(Ours | Sparse).in("SkipOverflow"),
	Text("POINTS", MaxName, "The brokers whose points of a partitioned TARGET the alias uses; if blank, all.").of("QALIAS").Is(List | Ours).in("Points"),
	reference("PROCESS", "PROCESS", "The process to trigger.").of(holdingQueues),
	Choice("PROPCTL", "COMPAT NONE ALL FORCE V6COMPAT", "How properties reach old programs.").of(readableQueues),
	Choice("PUT", "ENABLED DISABLED", "Whether messages can be put.").in("PutDisabled"),
	Number("QDEPTHHI", 80, 0, 100, "The percentage for QDPHIEV.").of(holdingQueues),
	Number("QDEPTHLO", 20, 0, 100, "The percentage for QDPLOEV.").of(holdingQueues),
	Choice("QDPHIEV", "DISABLED ENABLED", "Events for high depth.").of(holdingQueues),
	Choice("QDPLOEV", "DISABLED ENABLED", "Events for low depth.").of(holdingQueues),
	Choice("QDPMAXEV", "ENABLED DISABLED", "Events for a full queue.").of(holdingQueues),
	Choice("QSVCIEV", "NONE HIGH OK", "Events for the service interval.").of(holdingQueues),
	Number("QSVCINT", MaxInt, 0, MaxInt, "The service interval in milliseconds.").of(holdingQueues),
	Number("RETINTVL", MaxInt, 0, MaxInt, "Hours for which the queue is needed.").of(holdingQueues).Is(Descriptive),
	Text("RNAME", MaxName, "The queue's name on the other broker; blank makes this an alias of that broker.").of("QREMOTE").in("RemoteName"),
	Text("RQMNAME", MaxName, "The other broker.").of("QREMOTE").in("RemoteBroker"),
	Choice("SCOPE", "QMGR CELL", "Listing in a cell directory.").of(namedQueues),
	Toggle("SHARE", "NOSHARE allows one consumer at a time.").of(holdingQueues).starting("SHARE").in("NoShare").counting("SHARE NOSHARE"),
	Choice("STATQ", "QMGR ON OFF", "Statistics messages.").of(holdingQueues),
	reference("STREAMQ", "QUEUE", "A queue for a copy of each message.").of(holdingQueues).in("StreamQueue"),
	Choice("STRMQOS", "BESTEF MUSTDUP", "MUSTDUP refuses a message whose copy the STREAMQ does not take.").of(holdingQueues).in("MustStream"),
	reference("TARGET", "QUEUE", "The queue or topic object that the alias stands for; also TARGQ.").of("QALIAS").in("Target"),
	Choice("TARGTYPE", "QUEUE TOPIC", "What TARGET names.").of("QALIAS").in("TargetIsTopic"),
	Text("TRIGDATA", 64, "Data for trigger messages.").of(holdingQueues),
	Number("TRIGDPTH", 1, 1, MaxInt, "The depth that triggers.").of(holdingQueues),
	Toggle("TRIGGER", "On a transmission queue, starts its sender channel with the first message. Nothing else is ever triggered.").of(holdingQueues),
	Number("TRIGMPRI", 0, 0, 9, "The least priority that triggers.").of(holdingQueues),
	Choice("TRIGTYPE", "FIRST EVERY DEPTH NONE", "When to trigger.").of(holdingQueues),
	Choice("USAGE", "NORMAL XMITQ", "XMITQ makes a transmission queue.").of(holdingQueues).in("Transmission"),
	reference("XMITQ", "QUEUE", "The transmission queue to use.").of("QREMOTE").in("TransmissionQueue"),
})

// IsManaged reports whether a queue is one that the broker made for a subscription.
func IsManaged(queue string) bool { return strings.HasPrefix(queue, "SYSTEM.MANAGED.") }
