package queue

import (
	"cmp"

	"github.com/graftmq/graftmq/internal/format"
)

// A Recovery loads a set's queues. It reads only a summary of each backlog, so a restart takes no longer with many messages.
type Recovery struct {
	set      *Set
	backlogs map[uint64]*backlog
	// definitions are those of the managed queues, by their JSON.
	definitions map[string]*format.QueueDefinition
}

// Recover starts to load the queues of a store.
func (s *Set) Recover() *Recovery {
	return &Recovery{s, map[uint64]*backlog{}, map[string]*format.QueueDefinition{}}
}

// LoadSummary takes a stored summary. All come before the queues.
func (r *Recovery) LoadSummary(key, value []byte) error {
	summary, err := format.DecodeSummary(key, value)
	l := r.set.newBacklog(summary.Backlog, summary.Indexed)
	l.depth, l.stored, l.paged, l.firstPaged = summary.Entries, summary.Entries, summary.Entries, position{}
	l.storedBytes, r.set.storedBytes = summary.Bytes, r.set.storedBytes+summary.Bytes
	l.timers.nextDue, l.timers.nextExpiry = summary.NextDue, summary.NextExpiry
	l.mark.crashed = summary.DeliveredUpTo
	l.mark.reset()
	for lane := range l.newest {
		l.newest[lane] = r.set.journal.LastNumber()
	}
	r.backlogs[l.id] = l
	return err
}

// LoadQueue takes a stored queue.
func (r *Recovery) LoadQueue(record *format.QueueRecord) error {
	q := &Queue{set: r.set, QueueDefinition: new(record.QueueDefinition), Name: record.Name, managed: record.Managed, durable: true}
	if q.managed {
		q.QueueDefinition.Name = ""
		key := string(format.JSON(q.QueueDefinition))
		q.QueueDefinition = cmp.Or(r.definitions[key], q.QueueDefinition)
		r.definitions[key] = q.QueueDefinition
	}
	if l := r.backlogs[record.Backlog]; l != nil {
		q.adopt(l)
		q.statistics.reset = &statisticsReset{depth: l.depth} // These messages were not put in this run.
	} else if q.Type == format.LocalQueue {
		q.adopt(r.set.newBacklog(record.Backlog, !q.managed))
	}
	r.set.index(q)
	return nil
}

// Finish deletes the managed queues that no subscription has claimed, and starts the backlogs' timers. That empties
// any backlog whose queue was being cleared or deleted.
func (r *Recovery) Finish() {
	for _, q := range r.set.byName.Values() {
		if q.managed && q.Owner == nil && !format.IsBrokersOwn(q.Name) {
			q.Delete()
		}
	}
	for _, l := range r.backlogs {
		l.setTimer()
	}
}
