package schema

// InDoubt are the transactions that wait for another member of a cluster.
var InDoubt = define(Kind{
	Keyword: "INDOUBT", Noun: "transaction in doubt", GuardedBy: "QMGR", Displayed: 8276, Heading: "Display in-doubt transaction details.",
}, moment("UOWSTDA", "UOWSTTI", "that it was prepared or committed"), []Attribute{
	state("UOWSTATE", "PREPARED COMMITTED", "PREPARED at a point, which holds its messages until it learns the outcome. COMMITTED at the consumer's broker, which has yet to tell a point.").Is(Summary),
	shown("RQMNAME", "The brokers that it waits for.").Is(Summary | List),
	shown("QUEUE", "The queues whose messages it holds.").Is(Summary | List | Sparse),
	counted("MSGS", "The messages that it holds.").Is(Summary),
	shown("MSGID", "The id of one of them, unless their consumer still has them.").Is(Sparse),
	shown("PROBLEM", "Why the last attempt to resolve it failed.").Is(Summary | Sparse),
})
