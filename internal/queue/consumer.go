package queue

import (
	"cmp"
	"slices"
	"time"

	"github.com/graftmq/graftmq/internal/monitor"
	"github.com/graftmq/graftmq/internal/queue/budget"
	"github.com/graftmq/graftmq/internal/tracing"
	"github.com/graftmq/graftmq/internal/validate"
	"github.com/graftmq/graftmq/sdk"
)

// maxCredit keeps a sum of grants from overflowing.
const maxCredit = 1 << 30

// A Consumer takes messages from a queue into a session's [Outbox]. Its exported fields are set before it is attached.
type Consumer struct {
	Owner   Owner
	Options sdk.ConsumerOptions
	// Exclusive keeps other consumers off the queue.
	Exclusive bool
	// Transmits marks a channel, which takes each message as it is, and never fails with one.
	Transmits bool

	draining, suspended, ended, lost bool

	id     sdk.ConsumerID
	outbox *Outbox
	// queue is nil for a remote get, and for the handle of a subscription that delivers to a provided queue. alias is
	// the name that it was opened by, if that is another.
	queue, alias *Queue
	// cursor is nil for a consumer that takes whatever comes next, until it first has to overtake a message.
	cursor *cursor
	remote *remote

	credit int
	// held counts the messages that it holds, and heldBytes are of the non-persistent ones among them.
	held, heldBytes int
	loan            budget.Loan
	failures        int
	resume          monitor.Alarm
}

// An Owner is the broker's record of a consumer.
type Owner interface {
	// Connection is the id of the consumer's session.
	Connection() string
	// Dismiss ends a consumer that did not ask to end, and tells its client why.
	Dismiss(reason error)
	// Trace starts the trace of a delivery, and returns the message to deliver.
	Trace(m *sdk.Message, topic string, waited time.Duration) (*sdk.Message, *tracing.Delivery)
}

// ID identifies the consumer within its session. It is zero until it is attached.
func (c *Consumer) ID() sdk.ConsumerID { return c.id }

// Queue is nil if the consumer has none at this broker.
func (c *Consumer) Queue() *Queue { return c.queue }

// Credit is how many more messages the consumer wants.
func (c *Consumer) Credit() int { return c.credit }

// Browsing reports whether the consumer leaves its messages on the queue.
func (c *Consumer) Browsing() bool { return c.cursor != nil && c.cursor.browse }

// Suspended reports whether the consumer has failed too often in a row.
func (c *Consumer) Suspended() bool { return c.suspended }

// Ended reports whether the consumer has been detached.
func (c *Consumer) Ended() bool { return c.ended }

// Open chooses the queue that a name stands for, and checks that the consumer may join those that it has.
func (c *Consumer) Open(named *Queue, browse bool) error {
	q, err := named.Local()
	if err != nil {
		return err
	}
	if err := cmp.Or(named.CheckGet(), q.CheckGet()); err != nil {
		return err
	}
	c.queue = q
	if named != q {
		c.alias = named
	}
	if browse {
		return nil
	}
	c.Exclusive = c.Exclusive || q.Exclusive || q.NoShare
	for _, others := range [...][]*Consumer{q.plain, q.selective} {
		// An exclusive consumer is alone, so the first that is no browser settles it.
		i := slices.IndexFunc(others, func(other *Consumer) bool { return !other.Browsing() })
		if i >= 0 && (c.Exclusive || others[i].Exclusive) {
			return sdk.Errorf(sdk.ReasonInUse, "queue %s allows one consumer, and connection %s has it; share it with ALTER QLOCAL(%s) SHARE DEFSOPT(SHARED)",
				q.Name, others[i].Owner.Connection(), validate.Quote(q.Name))
		}
	}
	return nil
}

// OpenManaged is [Consumer.Open] for a subscription's own queue, whose subscription decides who may share it.
func (c *Consumer) OpenManaged(q *Queue) { c.queue = q }

// Attach gives a consumer its id, and has its queue, if it has opened one, deliver to it. It starts with no credit.
func (o *Outbox) Attach(c *Consumer) {
	o.lastConsumer++
	c.id, c.outbox = o.lastConsumer, o
	q := c.queue
	if q == nil {
		return
	}
	if !c.Browsing() {
		q.backlog.progress = o.set.monitor.Stamp()
	}
	if c.cursor == nil {
		q.plain = append(q.plain, c)
	} else {
		q.selective = append(q.selective, c)
	}
}

// Detach ends a consumer. What it holds is back on its queue once the task is done, and no later message passes that.
func (c *Consumer) Detach(how Ending) monitor.Task {
	c.ended = true
	c.resume.Cancel()
	if c.remote != nil {
		c.detachRemote()
	}
	q := c.queue
	if q == nil {
		return nil
	}
	isC := func(other *Consumer) bool { return other == c }
	q.plain, q.selective = slices.DeleteFunc(q.plain, isC), slices.DeleteFunc(q.selective, isC)
	if c.held == 0 {
		q.consumerLeft(c)
		return nil
	}
	return q.set.monitor.Gradually(func(step monitor.Step) {
		q.takingBack++
		c.outbox.takeBackAll(isC, how, step)
		q.takingBack--
		q.consumerLeft(c)
	})
}

func (q *Queue) consumerLeft(c *Consumer) {
	if q.order.Leave(c) {
		q.lookAgain(0)
	}
	if !q.hasConsumers() && q.takingBack == 0 {
		q.backlog.evict()
		q.backlog.lowerMark()
	}
	q.scheduleDispatch()
}

// ReportEnd tells the client why the broker has detached the consumer.
func (c *Consumer) ReportEnd(reason error) {
	c.outbox.post(sdk.Event{Kind: sdk.Ended, Consumer: c.id, Err: reason}, 0)
}

// AddCredit lets the queue deliver n more messages. A negative n takes credit back.
func (c *Consumer) AddCredit(n int) {
	c.credit = min(max(c.credit+min(n, maxCredit), 0), maxCredit)
	c.demandChanged()
}

// Drain delivers what is waiting, as far as the credit goes, and then cancels the rest of the credit.
func (c *Consumer) Drain() {
	c.draining = true
	if c.queue == nil && c.remote == nil {
		c.finishDrain(nil)
	}
	c.demandChanged()
}

func (c *Consumer) finishDrain(err error) {
	if c.draining {
		c.draining, c.credit = false, 0
		c.outbox.post(sdk.Event{Kind: sdk.Drained, Consumer: c.id, Err: err}, 0)
	}
}

// Resume lifts a suspension.
func (c *Consumer) Resume() {
	c.suspended, c.failures = false, 0
	c.resume.Cancel()
	c.demandChanged()
}

func (c *Consumer) demandChanged() {
	c.queue.scheduleDispatch()
	if c.remote != nil {
		c.remote.demandChanged()
	}
}

// judge applies an outcome to the consumer's run of failures, and reports whether it counts for the message too. What a
// suspended consumer returns is no fault of the message.
func (c *Consumer) judge(outcome sdk.Outcome) (counts bool) {
	switch {
	case outcome == sdk.Ack:
		c.failures = 0
	case outcome != sdk.Return:
	case c.suspended:
		return false
	default:
		c.failures++
		if c.Options.SuspendAfter > 0 && c.failures >= c.Options.SuspendAfter {
			c.suspend()
		}
	}
	return true
}

func (c *Consumer) suspend() {
	c.suspended = true
	c.outbox.post(sdk.Event{Kind: sdk.Suspended, Consumer: c.id}, 0)
	if c.Options.SuspendFor > 0 {
		m := c.outbox.set.monitor
		c.resume.Set(m, m.Now().Add(c.Options.SuspendFor), c.Resume)
	}
}
