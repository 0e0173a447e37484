package transfer

import (
	"cmp"
	"context"
	"math"
	"slices"

	"github.com/graftmq/graftmq/internal/format"
	"github.com/graftmq/graftmq/internal/journal"
	"github.com/graftmq/graftmq/internal/monitor"
	"github.com/graftmq/graftmq/internal/queue"
	"github.com/graftmq/graftmq/internal/validate"
	"github.com/graftmq/graftmq/sdk"
)

// Forward puts a fresh copy of an entry that has its message on a route, and not as a dead letter. It returns why the
// route's queue refuses it.
func (c *Copier) Forward(e queue.Entry, to queue.Route) sdk.Reason {
	copied := e.Copy()
	copied.Details = copied.Details.With(func(d *format.Details) { d.DeadLetter, d.Header = nil, to.Header })
	copied.Delayed = to.Header == nil // A message in transit waits out its delay where it is going.
	reason := c.place(to.Queue, &copied)
	if reason == sdk.ReasonNone && e.Header() != nil && to.Header == nil && copied.Details.Wants(format.ArrivalReport) {
		c.Report(copied, format.ArrivalReport, sdk.ReasonNone)
	}
	return reason
}

func (c *Copier) place(q *queue.Queue, copied *queue.Copy) sdk.Reason {
	var reason sdk.Reason
	if room := c.Begin(); copied.Details != nil && copied.Details.Streamed { // which is never streamed again
		reason = room.Add(q, copied.Ref, q.Stores(copied.Message))
	} else {
		reason = c.Reserve(q, copied.Message, copied.Ref)
	}
	if reason == sdk.ReasonNone {
		c.Put(q, copied, nil)
	}
	return reason
}

// A Move takes messages from one queue to another as they are.
type Move struct {
	// From is a local queue or an alias of one. To may also be a remote queue, or QUEUE@BROKER.
	From, To string
	// Count, unless zero, is the most to move.
	Count int
}

// Move moves each message in one commit, in the order of delivery, and counts them. It leaves those that consumers hold, and
// those that arrive meanwhile. It stops at the first that is refused. selector may be nil.
func (c *Copier) Move(ctx context.Context, y monitor.Yield, m Move, selector queue.Selector) (moved int, _ error) {
	const pageSize = 512
	from, err := c.source(m.From)
	if err == nil {
		_, err = c.routeFor(m, from)
	}
	j, most := c.options.Journal, cmp.Or(m.Count, math.MaxInt)
	next, end, newest := format.Position{}, format.Position{Lane: uint64(format.Never)}, j.LastNumber()
	for err == nil && moved < most && next.Before(end) && !from.Deleted() {
		if j.MustWait(pageSize * 2 * journal.CopyBytes) {
			if err = j.AwaitDurable(ctx, y); err != nil {
				break
			}
		}
		var page *queue.Page
		var wanted []queue.Entry
		if page, err = from.ReadPage(y, next, end, pageSize, func(e queue.Entry) bool { return e.Sequence <= newest }); err == nil {
			page.Entries = slices.DeleteFunc(page.Entries, func(e queue.Entry) bool { return !page.Has(e) })
			wanted, err = queue.Selected(ctx, y, selector, page.Entries, queue.Entry.Shown)
		}
		for i := 0; err == nil && moved < most && i < len(wanted); i++ {
			if e := wanted[i]; page.Has(e) {
				if err = c.moveOne(m, from, e); err == nil {
					page.Remove(e)
					moved++
				}
			} else if len(from.Consumers()) == 0 {
				page.Next = e.Position() // It may only have been paged out, when the last consumer left.
				break
			}
		}
		page.Close()
		if next = page.Next; next.Sequence > newest {
			next = format.Position{Lane: next.Lane + 1}
		}
		y.Pause()
		err = cmp.Or(err, ctx.Err())
	}
	return moved, err
}

func (c *Copier) source(name string) (*queue.Queue, error) {
	named, err := c.options.Queues.Find(name)
	if err != nil {
		return nil, err
	}
	q, err := named.Local()
	if err != nil {
		return nil, err
	}
	if q.Transmission || q.Name == format.PublicationsQueue || q.Permanence == format.TemporaryDynamic {
		return nil, sdk.Errorf(sdk.ReasonQueueTypeError, "the messages on %s belong to a channel or to one connection, and cannot be moved", q.Name)
	}
	return q, cmp.Or(q.CheckNotManaged(), named.CheckGet(), q.CheckGet())
}

// routeFor is asked for each message, since definitions may change meanwhile and a cluster queue takes turns.
func (c *Copier) routeFor(m Move, from *queue.Queue) (queue.Route, error) {
	name, broker := validate.SplitAddress(m.To)
	to, err := c.options.Route(broker, name)
	if err == nil {
		err = checkTarget(m.To, from, to.Queue)
	}
	return to, err
}

// checkTarget refuses the queue that a name leads to as a place for another's messages.
func checkTarget(name string, from, to *queue.Queue) error {
	if to == from || !to.Durable() || to.Name == format.PublicationsQueue {
		return sdk.Errorf(sdk.ReasonInvalidDestination, "%s must be another queue than %s, and one that lasts and that applications read", name, from.Name)
	}
	return nil
}

func (c *Copier) moveOne(m Move, from *queue.Queue, e queue.Entry) error {
	to, err := c.routeFor(m, from)
	if err != nil {
		return err
	}
	copied := e.Copy()
	copied.Backouts, copied.Redelivered, copied.Delayed = e.Backouts, e.Redelivered, to.Header == nil
	if to.Header != nil {
		copied.Details = copied.Details.With(func(d *format.Details) { d.Header = to.Header })
	}
	reason := c.place(to.Queue, &copied)
	if reason == sdk.ReasonNone {
		return nil
	}
	cause := c.DescribeRefusal(to.Queue)
	if cause == "" {
		cause = to.Queue.DescribeRefusal(reason, copied.Ref)
	}
	return sdk.Errorf(reason, "%s", cause)
}
