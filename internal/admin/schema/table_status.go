package schema

import "slices"

// moment declares the two attributes that tell when something happened.
func moment(dateName, timeName, what string) []Attribute {
	return []Attribute{shown(dateName, "The day "+what+", in UTC."), shown(timeName, "The time "+what+", in UTC.")}
}

func allOurs(attributes ...Attribute) []Attribute {
	marked := make([]Attribute, len(attributes))
	for i, a := range attributes {
		marked[i] = a.Is(Ours)
	}
	return marked
}

func state(name, words, about string) Attribute { return Choice(name, words, about).Is(ReadOnly) }

var QueueStatuses = define(Kind{
	Keyword: "QSTATUS", NameKey: "QUEUE", Displayed: 8450, Heading: "Display queue status details.",
}, moment("LPUTDATE", "LPUTTIME", "of the last put"), moment("LGETDATE", "LGETTIME", "of the last get"), unkept("CURMAXFS MEDIALOG"), []Attribute{
	state("TYPE", "QUEUE", "The sort of status.").Is(Summary),
	counted("CURDEPTH", "Messages on the queue, with those that consumers hold.").Is(Summary),
	shown("BLKMSGID", "The id of a failed message that others have had to wait behind.").Is(Ours | Sparse),
	counted("BLKCOUNT", "Its backout count.").Is(Ours | Sparse),
	shown("BLKGROUP", "Its group, if it holds up only that.").Is(Ours | Sparse),
	counted("GROUPS", "Message groups that have a consumer.").Is(Ours | Sparse),
	counted("CURFSIZE", "Megabytes of messages on the queue, rounded up, as MAXFSIZE counts them."),
	counted("EXPIRED", "Messages that have expired since the broker started.").Is(Ours),
	counted("IPPROCS", "Consumers, other than browsers."),
	shown("MONQ", "Always LOW: the times of the last put and get are kept.").starting("LOW"),
	counted("MSGAGE", "Seconds that the oldest message has been on the queue, or 0."),
	counted("OPPROCS", "Always 0: senders hold no queue open."),
	shown("QTIME", "Always blank."),
	Number("UNCOM", 0, 0, MaxInt, "Messages that consumers hold and have not settled.").or("NO").Is(ReadOnly),
})

var QueueStatistics = define(Kind{
	Keyword: "QSTATS", Displayed: 8450, Heading: "Queue statistics reset.",
}, []Attribute{
	counted("HIQDEPTH", "The greatest depth."),
	counted("MSGSIN", "Messages put."),
	counted("MSGSOUT", "Messages that have left, other than by expiring."),
	counted("RESETINT", "Seconds since the last reset, or else since the queue was made or the broker started."),
})

var (
	client = append(unkept("APPLDESC APPLTYPE CONNOPTS CONNTAG EXTCONN EXTURID PID QMURID TID UOWLOG UOWLOGDA UOWLOGTI UOWSTATE UOWSTDA UOWSTTI URTYPE"),
		shown("APPLTAG", "The program's name for itself."),
		shown("CHANNEL", "The protocol."),
		shown("CONNAME", "The client's address."),
		shown("USERID", "The user."),
	)
	consumer = append(unkept("DEST DESTQMGR HSTATE INQUIRE OPENOPTS READA SET"),
		state("ASTATE", "ACTIVE SUSPENDED", "Whether the consumer has been suspended after failures."),
		counted("CREDIT", "How many more messages it has asked for.").Is(Ours),
	)
	// MQ has these only in QSTATUS.
	access = []Attribute{state("BROWSE", "NO YES", "Whether it only browses."), state("INPUT", "SHARED EXCL NO", "How it takes messages.")}
)

var QueueHandles = define(Kind{
	Keyword: "QSTATUS TYPE(HANDLE)", NameKey: "QUEUE", Displayed: 8450, Heading: "Display queue status details.",
}, client, consumer, access, []Attribute{
	state("TYPE", "HANDLE", "The sort of status.").Is(Summary),
	shown("CONN", "The connection's id.").Is(Summary | Ours),
	state("OUTPUT", "NO", "Senders hold no queue open."),
})

var subscriptionState = slices.Concat(
	subscriptionTraits, moment("LMSGDATE", "LMSGTIME", "of its last copy"), moment("RESMDATE", "RESMTIME", "it was last attached"), unkept("COMMEV MCASTREL"), []Attribute{
		subscriptionID,
		shown("ACTCONN", "The connections that are attached; zeros if none is.").Is(List),
		counted("CURDEPTH", "Messages on its managed queue.").Is(Ours),
		counted("DEADLETTERED", "Copies that went to the DEADQ.").Is(Ours),
		counted("FILTERED", "Publications that its selector turned down.").Is(Ours),
		counted("NUMMSGS", "Copies put on its queue. All counts start again with the broker."),
		state("PAUSED", "NO YES", "Whether it is paused.").Is(Ours),
		shown("SINCE", "While history is being replayed to it, the time from which, in UTC.").Is(Ours | Sparse),
		counted("SKIPPED", "Copies that were refused and dropped.").Is(Ours),
		shown("SUBUSER", "The user who owns it."),
	})

var SubscriptionStatuses = define(Kind{
	Keyword: "SBSTATUS", NameKey: "SUB", Displayed: 8099, Heading: "GraftMQ subscription status inquired.",
}, subscriptionState, []Attribute{shown("TOPICSTR", "Its whole topic pattern.")})

func topicView(keyword string) Kind {
	return Kind{Keyword: keyword, NameKey: "TOPICSTR", Displayed: 8754, Heading: "Display topic status details."}
}

var TopicStatuses = define(topicView("TPSTATUS"), resolved(Inherited), unkept("COMMEV COMMINFO MCAST"), []Attribute{
	shown("ADMIN", "The topic object at this very topic."),
	state("CLROUTE", "NONE DIRECT TOPICHOST", "How that cluster routes it."),
	shown("CLUSTER", "The cluster that shares it."),
	counted("HISTMSGS", "Publications in the history that it shares with the rest of its branch.").Is(Ours | Sparse),
	counted("HISTUSED", "Their megabytes, rounded up.").Is(Ours | Sparse),
	counted("PUBCOUNT", "Connections that have published here."),
	state("RETAINED", "NO YES", "Whether it has a retained publication."),
	counted("SUBCOUNT", "Subscriptions whose patterns reach here."),
})

// resolved turns inherited attributes into those of a status, where none is ASPARENT.
func resolved(attributes []Attribute) []Attribute {
	var all []Attribute
	for _, a := range attributes {
		all = append(all, a.Is(ReadOnly))
	}
	return all
}

var TopicSubscribers = define(topicView("TPSTATUS TYPE(SUB)"), subscriptionState, []Attribute{
	shown("SUB", "The subscription's name.").Is(Summary | Ours),
})

var TopicPublishers = define(topicView("TPSTATUS TYPE(PUB)"), moment("LPUBDATE", "LPUBTIME", "it last published here"), unkept("MCASTREL"), []Attribute{
	shown("ACTCONN", "The publisher's connection.").Is(Summary),
	counted("NUMPUBS", "Its publications here."),
})

var Connections = define(Kind{
	Keyword: "CONN", Displayed: 8276, Heading: "Display Connection details.",
}, client, allOurs(moment("STARTDA", "STARTTI", "it connected")...), []Attribute{
	state("TYPE", "CONN", "The sort of status.").Is(Summary),
	shown("CLIENTID", "The client id, if it gave one."),
	counted("MSGSRCVD", "Messages delivered to it.").Is(Ours),
	counted("MSGSSENT", "Messages that it has sent.").Is(Ours),
	counted("UNCOM", "Messages that it holds and has not settled.").Is(Ours),
})

var ConnectionHandles = define(Kind{
	Keyword: "CONN TYPE(HANDLE)", NameKey: "CONN", Displayed: 8276, Heading: "Display Connection details.",
}, client, consumer, allOurs(access...), []Attribute{
	state("TYPE", "HANDLE", "The sort of status.").Is(Summary),
	shown("OBJNAME", "The queue.").Is(Summary),
	state("OBJTYPE", "QUEUE TOPIC", "TOPIC for a subscription.").Is(Summary),
	shown("SUBID", "The subscription's id."),
	shown("SUBNAME", "The subscription's name."),
	shown("TOPICSTR", "The subscription's pattern."),
})

var BrokerStatuses = define(Kind{
	Keyword: "QMSTATUS", NameKey: "QMNAME", Displayed: 8705, Heading: "Display Queue Manager Status Details.",
}, moment("STARTDA", "STARTTI", "it started"), unkept(`ARCHLOG ARCHSZ AUTOCLUS CHKPTCNT CHKPTOPS CHKPTSZ CURRLOG DATFSSZ DATFSUSE DATPATH
	DISKLSN HOSTNAME INSTDESC INSTNAME INSTPATH LDAPCONN LOGEXTSZ LOGFSSZ LOGFSUSE LOGINUSE LOGPATH LOGPRIM LOGSEC LOGSTRDA LOGSTRL LOGSTRTI
	LOGTYPE LOGUTIL MEDIALOG MEDIASZ QMFSENC QMFSSZ QMFSUSE QUORUM RECLOG RECSZ REUSESZ STANDBY UNICLUS`), []Attribute{
	state("STATUS", "RUNNING", "It answered.").Is(Summary),
	state("CHINIT", "RUNNING", "Clients can connect."),
	state("CMDSERV", "RUNNING", "Commands are answered."),
	counted("CONNS", "Connections."),
	counted("DUPLICATES", "Messages that were acknowledged as duplicates, and not stored again.").Is(Ours | Sparse),
	counted("MEMORY", "Bytes of the memory budget that messages take.").Is(Ours),
	counted("QCOUNT", "Queues.").Is(Ours),
	counted("RETCOUNT", "Retained publications.").Is(Ours),
	state("STOREFULL", "NO YES", "Whether the store has no room.").Is(Ours),
})
