package admin

// announced are the attributes of anything that a member has told its cluster.
var announced = append(moment("CLUSDATE", "CLUSTIME", "that a full repository last took its broker's record"),
	shown("CLUSTER", "The cluster.").is(summary),
	shown("QMID", "Its broker's id, which tells two of one name apart."),
)

var clusterMembers = define(kind{
	keyword: "CLUSQMGR", noun: "cluster queue manager", guardedBy: "QMGR", displayed: 8441, heading: "Display Cluster Queue Manager details.",
}, announced, unkept("ALTDATE ALTTIME BATCHSZ DESCR DISCINT HBINT MAXMSGL MCAUSER NETPRTY SSLCIPH SSLPEER TRPTYPE VERSION"), []attribute{
	shown("ADVICE", "On this broker's own entry, how to make the full repositories safer.").is(ours | summary | sparse),
	shown("CHANNEL", "Its CLUSRCVR channel.").is(summary),
	state("CLSTATE", "ACTIVE PENDING INVALID", "PENDING if this broker has something to announce or a CLUSSDR leads to no member yet, and INVALID if the cluster refuses this broker.").is(ours),
	counted("CLWLPRTY", "As on its CLUSRCVR channel."),
	counted("CLWLRANK", "As on its CLUSRCVR channel."),
	counted("CLWLWGHT", "As on its CLUSRCVR channel."),
	shown("CONNAME", "Its addresses."),
	state("DEFTYPE", "CLUSSDRA CLUSSDRB CLUSSDR CLUSRCVR", "How it is known: from a repository, also by a CLUSSDR definition, only by one, or as this broker."),
	shown("LABELS", "Its `labels` setting.").is(ours | list),
	shown("PROBLEM", "Why this broker is out of touch with the repositories, or the channel to another is failing.").is(ours | summary | sparse),
	state("PSCLUS", "ENABLED DISABLED", "Whether it takes part in cluster topics.").is(ours),
	state("QMTYPE", "NORMAL REPOS", "REPOS is a full repository.").is(summary),
	shown("REPOSQM", "On this broker's own entry, the full repository that it is in touch with.").is(ours | sparse),
	shown("ROLE", "A full repository's part in etcd: VOTER, LEARNER or EXTERNAL.").is(ours | summary | sparse),
	state("STATUS", "INACTIVE BINDING RUNNING RETRYING STOPPED", "The state of the channel to it, or of this broker's CLUSRCVR."),
	state("SUSPEND", "NO YES", "Whether it is suspended."),
	shown("XMITQ", "The transmission queue that leads to it."),
})

var clusterTopics = define(kind{
	keyword: "TCLUSTER", nameKey: "TOPIC", noun: "cluster topic", guardedBy: "TOPIC", displayed: 8633, heading: "Display topic details.",
}, altered, announced, displayOnly(inherited...), unkept("COMMINFO CUSTOM MCAST"), displayOnly(
	description, *topics.find("TOPICSTR"), *topics.find("PROXYSUB"), *topics.find("WILDCARD"), topics.find("CLROUTE").is(summary),
), []attribute{
	state("TYPE", "CLUSTER", "The sort of entry.").is(summary),
	state("CLSTATE", "ACTIVE PENDING INVALID", "PENDING until a full repository has answered, and INVALID if it has refused the definition.").is(summary),
	shown("CLUSQMGR", "The broker that defines it.").is(summary),
	shown("PROBLEM", "Why it is not ACTIVE.").is(ours | summary | sparse),
})

var clusterQueues = define(kind{
	keyword: "QCLUSTER", nameKey: "QUEUE", noun: "cluster queue", guardedBy: "QUEUE", displayed: 8409, heading: "Display Queue details.",
}, altered, announced, displayOnly(
	description, *queues.find("PUT"), *queues.find("DEFBIND"), *queues.find("DEFPSIST"), *queues.find("DEFPRTY"), *queues.find("CLWLPRTY"), *queues.find("CLWLRANK"),
), []attribute{
	state("TYPE", "QCLUSTER", "The sort of entry.").is(summary),
	shown("CLUSQMGR", "The broker that has this point of the queue.").is(summary),
	state("CLUSQT", "QLOCAL QALIAS QREMOTE", "Its type there."),
})

// displayOnly makes a definition's attributes those of a view of it.
func displayOnly(attributes ...attribute) []attribute {
	shown := make([]attribute, len(attributes))
	for i, a := range attributes {
		a.traits, a.types = a.traits&^fixed|readOnly, nil
		shown[i] = a
	}
	return shown
}
