package transfer

import (
	"fmt"
	"slices"
	"time"

	"github.com/graftmq/graftmq/internal/format"
	"github.com/graftmq/graftmq/internal/notice"
	"github.com/graftmq/graftmq/internal/queue"
	"github.com/graftmq/graftmq/internal/tracing"
	"github.com/graftmq/graftmq/internal/validate"
	"github.com/graftmq/graftmq/sdk"
)

// A Stream is the plan for one copy to a queue's STREAMQ.
type Stream struct {
	From *queue.Queue
	// Refusal is why the STREAMQ does not take it.
	Refusal sdk.Reason

	ref *queue.Ref
	to  queue.Route
	// publishes is set if the STREAMQ is an alias of a topic. Selectors cannot be asked under the lock, so the copy is left pending.
	publishes bool
	// maxExpiry is the CAPEXPRY of the queue that is named, which may be an alias.
	maxExpiry time.Duration
	// unrouted is why the name leads nowhere.
	unrouted error
}

// Streams returns those that the reservation has planned.
func (c *Copier) Streams() []Stream { return c.streams }

func (c *Copier) reserveStream(from *queue.Queue, m *sdk.Message, ref *queue.Ref) sdk.Reason {
	if from.Transmission || m != nil && m.Annotations[format.StreamedAnnotation] != nil {
		return sdk.ReasonNone
	}
	s := Stream{From: from, ref: ref}
	named, exists := c.options.Queues.Get(from.StreamQueue)
	if exists && named.Type == format.AliasQueue && named.TargetIsTopic {
		s.to.Queue, s.publishes, s.unrouted = c.pendingQueue(), true, named.CheckPut()
	} else if s.to, s.unrouted = c.options.Route("", from.StreamQueue); s.unrouted == nil {
		s.unrouted = checkTarget(from.StreamQueue, from, s.to.Queue)
	}
	if exists && !s.publishes {
		s.maxExpiry = named.MaxExpiry
	}
	if s.Refusal = sdk.ReasonOf(s.unrouted); s.unrouted == nil {
		s.Refusal = c.room.Add(s.to.Queue, ref, m == nil || m.Persistent)
	}
	if s.Refusal != sdk.ReasonNone && from.MustStream {
		c.refused = s
		return s.Refusal
	}
	c.streams = append(c.streams, s)
	return sdk.ReasonNone
}

// DescribeRefusal is empty unless q, which may be nil, has refused a copy only because its STREAMQ did.
func (c *Copier) DescribeRefusal(q *queue.Queue) string {
	s, cause := c.refused, ""
	switch {
	case q == nil || s.From != q:
		return ""
	case s.unrouted != nil:
		cause = validate.Detail(s.unrouted)
	default:
		cause = s.to.Queue.DescribeRefusal(s.Refusal, s.ref)
	}
	return fmt.Sprintf("queue %s has STRMQOS(MUSTDUP), and its STREAMQ %s cannot take a copy: %s", q.Name, q.StreamQueue, cause)
}

func (c *Copier) putStream(from *queue.Queue, copied queue.Copy, trace *tracing.Send) {
	i := slices.IndexFunc(c.streams, func(s Stream) bool { return s.From == from && s.ref == copied.Ref })
	if i < 0 {
		return
	}
	s := c.streams[i]
	c.streams[i], c.streams[0] = c.streams[0], Stream{}
	if c.streams = c.streams[1:]; copied.Details != nil && copied.Details.Streamed {
		return
	}
	trace.Copied("streamed", from.StreamQueue, s.Refusal)
	if s.Refusal != sdk.ReasonNone {
		c.options.Notices.Post(notice.Notice{Kind: notice.Unstreamed, Reason: s.Refusal, Queue: from.Name}, trace.SpanContext())
		return
	}
	copied.Details = copied.Details.With(func(d *format.Details) {
		if d.Streamed, d.Reports, d.Header = true, 0, s.to.Header; s.publishes {
			d.Pending = &format.Pending{Alias: from.StreamQueue}
		}
	})
	copied.Expires, copied.Sequence, copied.Delayed = format.Never, 0, copied.Delayed && s.to.Header == nil && !s.publishes
	for _, limit := range [...]time.Duration{s.maxExpiry, s.to.Queue.MaxExpiry} {
		if limit > 0 {
			copied.Expires = min(copied.Expires, format.InstantOf(c.options.Monitor.Now().Add(limit)))
		}
	}
	s.to.Queue.Put(&copied)
}
