package schema

var StreamStatuses = define(Kind{
	Keyword: "PUBSUB", NameKey: "QUEUE", Displayed: 8723, Heading: "Display pub/sub status details.",
}, []Attribute{
	state("TYPE", "STREAM", "The control queue, or a stream, of the queued interface.").Is(Summary | Ours),
	state("STATUS", "ACTIVE RETRYING INACTIVE ERROR", "INACTIVE is under PSMODE, and ERROR means that a definition keeps its commands from being read.").Is(Ours),
	counted("COMMANDS", "Commands that were carried out.").Is(Ours),
	counted("CURDEPTH", "Messages on the queue.").Is(Ours),
	shown("DETAIL", "The cause of any STATUS but ACTIVE.").Is(Ours),
	counted("FAILED", "Commands that failed.").Is(Ours),
	shown("LASTERR", "The last message that failed, and why.").Is(Ours),
	counted("LEFT", "Failed commands that stay on the queue, since no dead-letter queue takes them.").Is(Ours),
	shown("TOPICSTR", "What comes before its commands' topics.").Is(Ours),
})
