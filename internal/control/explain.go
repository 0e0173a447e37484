package control

import (
	"github.com/graftmq/graftmq/internal/explain"
	"github.com/graftmq/graftmq/internal/transfer"
	"github.com/graftmq/graftmq/sdk"
)

const (
	// Explain replies with what would become of a send.
	Explain = Call[explain.Request, explain.Report]("explain")
	// DeadLetterList replies with each cause on the queue of that name, or on the DEADQ if it is empty.
	DeadLetterList = Call[string, explain.Cause]("dlq list")
	// DeadLetterReplay replies with each outcome, even if it then fails.
	DeadLetterReplay = Call[DeadLetters, transfer.Replay]("dlq replay")
)

// DeadLetters picks those to replay. An empty Queue is the DEADQ, and any other empty field picks all.
type DeadLetters struct {
	Queue                     string
	Reason                    sdk.Reason
	Destination, Subscription string
}
