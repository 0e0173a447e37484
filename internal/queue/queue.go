package queue

import (
	"slices"

	"github.com/graftmq/graftmq/internal/format"
	"github.com/graftmq/graftmq/internal/queue/order"
	"github.com/graftmq/graftmq/sdk"
)

// A Queue is a queue of any type. Only a local one holds messages, and the methods that concern those are only for it.
type Queue struct {
	// The definition never changes, but is replaced. Managed queues from one model share one, which has no name or times.
	*format.QueueDefinition
	Name string
	// Owner is the broker's record of whose queue it is: the subscription of a managed one, or the session that made a
	// dynamic one.
	Owner any

	set     *Set
	backlog *backlog
	managed bool
	// durable is false for a queue that ends with a session. Its messages are never stored.
	durable, deleted bool
	// paused and resolving both keep messages from consumers. resolving is set while those in doubt are being removed.
	paused, resolving bool
	dispatchScheduled bool
	// takingBack counts the consumers that have ended, and whose messages are still on their way back.
	takingBack int32
	// reachedLimit is why it last refused a copy for want of room.
	reachedLimit Limit
	missed       *missedCount             // nil until it misses something
	order        *order.Keeper[*Consumer] // nil until a message has a group, or must wait

	// plain consumers get whatever comes next, in turn. selective ones select, look up ids or browse.
	plain, selective []*Consumer
	turn             int
	feeds            *Feed
	reserved         reserved
	statistics       statistics
	// forManaged, on a model queue, is the definition that its managed queues share.
	forManaged *format.QueueDefinition
}

// Managed reports whether the queue belongs to a subscription, and is reached only through that.
func (q *Queue) Managed() bool { return q.managed }

// Durable is false for a queue that ends with a session.
func (q *Queue) Durable() bool { return q.durable }

// Deleted reports whether the queue has been deleted.
func (q *Queue) Deleted() bool { return q.deleted }

// Stores reports whether a copy of m on the queue would be written to the store.
func (q *Queue) Stores(m *sdk.Message) bool { return m.Persistent && q.durable }

// Depth counts every message, those that consumers hold and those not yet due included. It is zero unless the queue is local.
func (q *Queue) Depth() int {
	if q.backlog == nil {
		return 0
	}
	return q.backlog.depth
}

// Held counts the messages that consumers hold. It is zero unless the queue is local.
func (q *Queue) Held() int {
	if q.backlog == nil {
		return 0
	}
	return q.backlog.held
}

// Bytes returns the size of the queue's stored messages, and of its others. They are zero unless the queue is local.
func (q *Queue) Bytes() (stored, volatile int) {
	if q.backlog == nil {
		return 0, 0
	}
	return q.backlog.storedBytes, q.backlog.volatileBytes
}

// Full reports whether the queue is at its MAXDEPTH or MAXFSIZE.
func (q *Queue) Full() bool { return q.Depth() >= q.MaxDepth || q.atMaxSize(0) }

// atMaxSize reports whether the queue would be at its MAXFSIZE with more bytes. It takes the message that gets it there, so
// that it is full for all sizes alike.
func (q *Queue) atMaxSize(more int) bool {
	if q.MaxMegabytes == nil {
		return false
	}
	stored, volatile := q.Bytes()
	return (stored+volatile+more)>>20 >= *q.MaxMegabytes
}

// Consumers lists those that are attached.
func (q *Queue) Consumers() []*Consumer { return slices.Concat(q.plain, q.selective) }

func (q *Queue) hasConsumers() bool { return len(q.plain)+len(q.selective) > 0 }

// Pause keeps the queue's messages from all but browsers, or lets them go again.
func (q *Queue) Pause(paused bool) {
	q.paused = paused
	q.scheduleDispatch()
}

func (q *Queue) withheld() bool { return q.paused || q.resolving || q.takingBack > 0 }

// Definition returns a copy of the queue's attributes, with its name.
func (q *Queue) Definition() format.QueueDefinition {
	def := *q.QueueDefinition
	def.Name = q.Name
	return def
}

func (q *Queue) laneFor(priority int) uint64 {
	if q.FIFO {
		priority = q.Priority // as MQ does
	}
	return uint64(sdk.MaxPriority - priority)
}

func (q *Queue) adopt(l *backlog) { q.backlog, l.queue = l, q }

// Save records the queue's definition, if it is durable.
func (q *Queue) Save() {
	if !q.durable {
		return
	}
	record := format.QueueRecord{QueueDefinition: q.Definition(), Managed: q.managed}
	if q.backlog != nil {
		record.Backlog = q.backlog.id
	}
	q.set.journal.PutJSON(format.KindQueue.Named(q.Name), record)
}

// Delete removes the queue with its messages, and ends its consumers.
func (q *Queue) Delete() {
	if q.deleted {
		return
	}
	q.deleted = true
	if q.backlog != nil {
		q.backlog.orphan()
		q.dismissAll(sdk.Errorf(sdk.ReasonQueueDeleted, "queue %s has been deleted", q.Name))
	}
	q.set.byName.Delete(q.Name)
	q.set.models.Delete(q.Name)
	q.redefined()
	if q.durable {
		q.set.journal.Delete(format.KindQueue.Named(q.Name))
		if q.missed != nil {
			q.set.journal.Delete(format.KindMissed.Named(q.Name))
		}
	}
}

// Clear deletes all the messages on a local queue, those that consumers hold included.
func (q *Queue) Clear() error {
	if q.Type != format.LocalQueue {
		return sdk.Errorf(sdk.ReasonWrongObjectType, "%s is a %s, which holds no messages", q.Name, q.Type)
	}
	q.backlog.orphan()
	q.order.Cleared()
	q.adopt(q.set.newBacklog(q.set.journal.NextNumber(), !q.managed))
	q.Save()
	q.scheduleDispatch()
	return nil
}

// redefined has senders resolve their destinations afresh. None can name a managed queue.
func (q *Queue) redefined() {
	if !q.managed {
		q.set.options.Redefined()
	}
}

func (q *Queue) dismissAll(reason error) {
	for _, c := range q.Consumers() {
		c.Owner.Dismiss(reason)
	}
}
