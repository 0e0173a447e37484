// Package transfer makes the copies that no sender or subscription calls for: those for a STREAMQ, those that wait for a
// report to be sent, and those of messages that are moved. Each refers to the message that is there already. The methods of
// a [Copier] need the monitor's lock.
package transfer

import (
	"github.com/graftmq/graftmq/internal/format"
	"github.com/graftmq/graftmq/internal/journal"
	"github.com/graftmq/graftmq/internal/monitor"
	"github.com/graftmq/graftmq/internal/notice"
	"github.com/graftmq/graftmq/internal/queue"
	"github.com/graftmq/graftmq/internal/tracing"
	"github.com/graftmq/graftmq/sdk"
)

// Options configure a [Copier]. All are required.
type Options struct {
	Monitor *monitor.Monitor
	Journal *journal.Journal
	Queues  *queue.Set
	Notices *notice.Board
	// Route finds the queue that takes a message for a queue at a broker, and chooses a point if it is a cluster queue.
	Route func(broker, name string) (queue.Route, error)
	// Pending is called once there is a [format.PendingQueue], to have it consumed.
	Pending func(*queue.Queue)
}

// A Copier puts copies on queues, with all that follows from that.
type Copier struct {
	options Options
	room    *queue.Reservation
	// streams are those that the reservation has planned.
	streams []Stream
	// refused is the last of its MUSTDUP copies that found no room.
	refused Stream
	pending *queue.Queue
}

// New returns a copier.
func New(options Options) *Copier { return &Copier{options: options} }

// Resume goes on with the pending work of an earlier run.
func (c *Copier) Resume() {
	if q, exists := c.options.Queues.Get(format.PendingQueue); exists {
		c.pending = q
		c.options.Pending(q)
	}
}

// Begin starts a reservation, and drops the last.
func (c *Copier) Begin() *queue.Reservation {
	if len(c.streams) > 0 || c.refused.From != nil {
		clear(c.streams)
		c.streams, c.refused = c.streams[:0], Stream{}
	}
	c.room = c.options.Queues.Reserve()
	return c.room
}

// Reserve sets aside room for a copy on a queue and on its STREAMQ, or returns why the queue refuses it. m may be nil if the
// message is stored.
func (c *Copier) Reserve(q *queue.Queue, m *sdk.Message, ref *queue.Ref) sdk.Reason {
	reason := c.room.Add(q, ref, q.Durable() && (m == nil || m.Persistent))
	if reason == sdk.ReasonNone && q.StreamQueue != "" {
		return c.reserveStream(q, m, ref)
	}
	return reason
}

// Put adds a copy for which room has been reserved. trace may be nil.
func (c *Copier) Put(q *queue.Queue, copied *queue.Copy, trace *tracing.Send) {
	q.Put(copied)
	if len(c.streams) > 0 {
		c.putStream(q, *copied, trace)
	}
}

// Report has a report sent about a copy. It is as safe from a crash as the copy is.
func (c *Copier) Report(about queue.Copy, report format.Report, reason sdk.Reason) {
	about.Details = &format.Details{Pending: &format.Pending{Report: report, Reason: reason}}
	about.Expires, about.Delayed, about.Traced, about.Sequence = format.Never, false, false, 0
	c.pendingQueue().Put(&about)
}

func (c *Copier) pendingQueue() *queue.Queue {
	if c.pending == nil {
		c.pending = c.options.Queues.NewOwn(format.PendingQueue, "")
		c.options.Pending(c.pending)
	}
	return c.pending
}
