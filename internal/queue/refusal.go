package queue

import (
	"fmt"

	"github.com/graftmq/graftmq/internal/validate"
	"github.com/graftmq/graftmq/sdk"
)

// A Limit is what a full queue has reached. They share one reason code, but each has its own way out.
type Limit uint8

// The limits.
const (
	NoLimit Limit = iota
	DepthLimit
	SizeLimit
	SpillLimit
	StoreLimit
)

func (l Limit) String() string {
	return [...]string{"", "MAXDEPTH", "MAXFSIZE", "limits.spill", "store"}[l]
}

// A Cause is why a copy was refused.
type Cause struct {
	Reason sdk.Reason
	Limit  Limit
}

// CauseOf adds to a refusal in the latest reservation the limit that was reached, if any. q may be nil.
func (q *Queue) CauseOf(reason sdk.Reason) Cause {
	if q == nil || reason != sdk.ReasonQueueFull && reason != sdk.ReasonStoreFull {
		return Cause{Reason: reason}
	}
	return Cause{reason, q.reachedLimit}
}

func (q *Queue) refuse(at Limit) sdk.Reason {
	q.reachedLimit = at
	if at == StoreLimit {
		return sdk.ReasonStoreFull
	}
	return sdk.ReasonQueueFull
}

// SkipsOverflow implements core.Capped. q may be nil.
func (q *Queue) SkipsOverflow() bool { return q != nil && q.SkipOverflow && !q.Transmission }

// DescribeRefusal says why the queue was too small or too full for a message in the latest reservation, and the way out.
func (q *Queue) DescribeRefusal(reason sdk.Reason, ref *Ref) string {
	name := validate.Quote(q.Name)
	switch {
	case reason == sdk.ReasonPutInhibited:
		return validate.Detail(q.CheckPut())
	case reason == sdk.ReasonTooBigForQueue:
		return fmt.Sprintf("the body has %d bytes and queue %s has MAXMSGL(%d); raise it with ALTER QLOCAL(%s) MAXMSGL(n)", ref.bodyBytes, q.Name, q.MaxBodyBytes, name)
	case q.reachedLimit == SizeLimit && q.MaxMegabytes != nil:
		return fmt.Sprintf("queue %s is at its MAXFSIZE of %d MB; consume from it, or raise it with ALTER QLOCAL(%s) MAXFSIZE(n)", q.Name, *q.MaxMegabytes, name)
	case q.reachedLimit == SpillLimit:
		return fmt.Sprintf("queue %s would pass its share of the room for non-persistent messages, having %d bytes of them; consume from it, or raise limits.spill and free some disk space",
			q.Name, q.backlog.volatileBytes+q.reserved.volatileBytes)
	case q.reachedLimit == StoreLimit:
		return fmt.Sprintf("the store is nearly full, and queue %s would pass its share of what is left, having %d bytes there; consume or clear messages, or give the store more space",
			q.Name, q.backlog.storedBytes+q.reserved.storedBytes)
	}
	return fmt.Sprintf("queue %s is at its MAXDEPTH of %d; consume from it, or raise it with ALTER QLOCAL(%s) MAXDEPTH(n)", q.Name, q.MaxDepth, name)
}
