package status

import (
	"github.com/graftmq/graftmq/core"
	"github.com/graftmq/graftmq/internal/format"
	"github.com/graftmq/graftmq/sdk"
)

// An Explanation is what would become of a send.
type Explanation struct {
	// Result is what the sender would be told, without a message id.
	Result sdk.Result
	// Message is as its copies would start out, with the destination's defaults applied.
	Message *sdk.Message
	// Queue is the local or cluster queue that a put resolves to, and Point the broker chosen for the latter. The rest
	// is for a publication.
	Queue, Point string
	// Attributes is nil if the topic string is bad or the user may not publish on it.
	Attributes *core.ResolvedAttributes
	// Shared is the cluster topic at or above the topic, if there is one.
	Shared *format.ClusterTopic
	// Level is the SUBLEVEL that takes the publication, or -1 if none does.
	Level int
	// Retains reports that it would replace the topic's retained publication.
	Retains bool
	// History is the topic object whose history would keep it.
	History string
	// Streams are the copies that STREAMQs would be offered, and Reports those that its sender would be owed.
	Streams []Stream
	Reports format.Report
	// Slowed reports that the sender would first wait for the disk, or for messages to be moved to another queue point.
	Slowed bool
	// SlowedBy is the queue whose messages would first have to be spilled, or taken by a consumer that is faster than the disk.
	SlowedBy string
	// Subscriptions are all those whose pattern matches, oldest first.
	Subscriptions []Consideration
}

// A Stream is the copy that a queue would give its STREAMQ.
type Stream struct {
	From, To string
	Refusal  sdk.Reason
}

// A Consideration is one subscription's part in an [Explanation].
type Consideration struct {
	Subscription Subscription
	Verdict      core.Verdict
	// Queue is where its copy would go: its own queue, the dead-letter queue, or nowhere.
	Queue string
	// Refusal is why its own queue would not get the copy.
	Refusal sdk.Reason
	// Detail words the refusal, or is the engine's account of a selector that said no.
	Detail string
}
