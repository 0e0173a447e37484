package queue

import (
	"slices"
	"time"

	"github.com/graftmq/graftmq/internal/format"
	"github.com/graftmq/graftmq/internal/queue/budget"
	"github.com/graftmq/graftmq/sdk"
)

// StallAfter is how long a consumer may take nothing and still count as catching up.
const StallAfter = 2 * time.Second

// A Reservation sets room aside for the copies of one plan. It changes nothing that anyone can see, so a plan that
// fails is simply dropped. It lasts until the set's next one, or until the lock is given up.
type Reservation struct {
	set *Set
	// number tells what this reservation has on a queue from what an earlier one had.
	number        uint64
	volatileBytes int
	// counted is the last message whose bytes are in volatileBytes.
	counted     *Ref
	storedBytes int
	// awaited is set if memory is short until more of this queue has been spilled, or taken even faster.
	awaited *Queue
}

// reserved is what a reservation has on one queue. Subscriptions share queues, and failures share the DEADQ.
type reserved struct {
	by                                  uint64
	entries, volatileBytes, storedBytes int
}

// Reserve starts a reservation.
func (s *Set) Reserve() *Reservation {
	s.reservation = Reservation{set: s, number: s.reservation.number + 1}
	return &s.reservation
}

// Add sets aside room on a queue for a copy of a message, or returns why the queue refuses it.
func (r *Reservation) Add(q *Queue, ref *Ref, stored bool) sdk.Reason {
	if q.reserved.by != r.number {
		q.reserved = reserved{by: r.number}
	}
	switch {
	case q.deleted:
		return sdk.ReasonQueueDeleted
	case q.PutDisabled:
		return sdk.ReasonPutInhibited
	case ref.bodyBytes > q.MaxBodyBytes:
		return sdk.ReasonTooBigForQueue
	case q.backlog.depth+q.reserved.entries >= q.MaxDepth:
		return q.refuse(DepthLimit)
	case q.atMaxSize(q.reserved.storedBytes + q.reserved.volatileBytes):
		return q.refuse(SizeLimit)
	case !stored && !r.addMemory(q, ref):
		return q.refuse(SpillLimit)
	case stored && !r.addStored(q, ref):
		return q.refuse(StoreLimit)
	}
	q.reserved.entries++
	return sdk.ReasonNone
}

// addStored shares out the last of the store. The journal sees to it that the store has room for the plan as a whole.
func (r *Reservation) addStored(q *Queue, ref *Ref) bool {
	// A message that is stored already is only being moved.
	if s := r.set; s.journal.Short() && ref.Number == 0 {
		kept, free := s.journal.KeptRoom(s.storedBytes + r.storedBytes)
		holds := q.backlog.storedBytes + q.reserved.storedBytes
		if !q.enjoys(budget.FitStored(holds, ref.Size, free, kept)) {
			return false
		}
	}
	q.reserved.storedBytes += ref.Size
	r.storedBytes += ref.Size
	return true
}

func (r *Reservation) addMemory(q *Queue, ref *Ref) bool {
	memory, bytes := &r.set.memory, ref.Size+budget.CopyBytes
	holds, pending := q.backlog.volatileBytes+q.reserved.volatileBytes, r.volatileBytes
	if r.counted == ref {
		pending -= ref.Size
	}
	// An empty queue that an administrator has defined takes a message from the last of the room, so that no sender to it fails
	// for other backlogs. Clients can make any number of the other kinds.
	favoured := holds == 0 && q.Permanence == format.Predefined
	if fit := memory.FitVolatile(holds, bytes, pending); !q.enjoys(fit) && (!favoured || fit == budget.None) {
		return false
	}
	if l, window := q.backlog, memory.SpillWindow(); window.Used > memory.Brake() && l.spillable(bytes) || l.outrunsDiskAlone() {
		full, awaited := window.Used > window.Limit, false
		switch {
		case l.outrunsDisk() && (full || memory.FreedQuickly(r.set.monitor.Stamp())):
			l.awaited, awaited = true, true
		case full && l.outOfDisk && l.spillable(0) && memory.Spilled.Free() < l.residentBytes+maxChunkBytes:
			return false
		case full:
			awaited = !r.set.spiller.resting
		}
		if awaited && (r.awaited == nil || l.residentBytes > r.awaited.backlog.residentBytes) {
			r.awaited = q
		}
	}
	q.reserved.volatileBytes += bytes
	r.volatileBytes, r.counted = pending+bytes, ref
	return true
}

func (q *Queue) enjoys(fit budget.Fit) bool {
	return fit == budget.Any || fit == budget.IfKeepingUp && q.keepingUp()
}

// AwaitsSpill reports that a sender should wait for the monitor's next progress, and then plan again.
func (r *Reservation) AwaitsSpill() bool { return r.awaited != nil }

// Awaited is then the queue with the most to spill.
func (r *Reservation) Awaited() *Queue { return r.awaited }

// WatchForRoom has the monitor note progress when a message next leaves the queue.
func (q *Queue) WatchForRoom() { q.backlog.awaited = true }

// Draining reports whether a consumer has lately taken from the queue.
func (q *Queue) Draining() bool {
	taken := len(q.plain) > 0 || slices.ContainsFunc(q.selective, func(c *Consumer) bool { return !c.Browsing() })
	return taken && !q.withheld() && (q.backlog.depth == 0 || q.set.monitor.Now().Sub(q.backlog.progress.Time()) < StallAfter)
}

// keepingUp reports whether its consumers are taking what has only just arrived. A slow one drains a queue too, but falls behind.
func (q *Queue) keepingUp() bool {
	return q.Draining() && (q.backlog.depth == 0 || q.set.monitor.Now().Sub(q.backlog.reached.Time()) < StallAfter)
}

// CatchingUp reports whether a queue that is full will soon have room, since a consumer is taking from it.
func (q *Queue) CatchingUp() bool { return q.Depth() > 0 && q.Draining() }
