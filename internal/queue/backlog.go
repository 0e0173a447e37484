package queue

import (
	"slices"
	"time"

	"github.com/tidwall/btree"

	"github.com/graftmq/graftmq/internal/format"
	"github.com/graftmq/graftmq/internal/monitor"
	"github.com/graftmq/graftmq/internal/queue/blocks"
	"github.com/graftmq/graftmq/internal/queue/budget"
)

// A backlog is the entries of one queue. Each is in one of four states: resident, and so within consumers' reach; held
// by a consumer; paged out, and so only in the store; or, if it is not stored, spilled in a chunk. Clearing or deleting a queue orphans its backlog, which is then
// emptied in the background.
type backlog struct {
	set   *Set
	id    uint64
	queue *Queue // nil once orphaned

	// inStore has the stored entries, whatever their state.
	inStore  blocks.List
	resident entrySet
	// byID indexes the resident entries. It is nil on a managed queue, whose consumers cannot ask for an id.
	byID *btree.BTreeG[indexEntry]
	// heldStored has the stored entries that consumers hold.
	heldStored entrySet
	// unreadable has the sequences of the entries that are in none of the four states, since their messages are damaged.
	unreadable map[uint64]struct{}
	// No ready entry before firstPaged is paged out.
	firstPaged position
	// Once pagedBatch is on disk, so is every entry that is paged out.
	pagedBatch uint64
	readAhead  readAhead
	// newest is the highest sequence that each ready lane may hold.
	newest [format.ReadyLanes]uint64
	reads  []*read
	// chunks is nil while nothing is spilled. ring links the backlogs that the spiller could take from.
	chunks *btree.BTreeG[*chunk]
	ring   struct{ before, after *backlog }

	depth, stored, held, paged int
	// storedBytes is the size of the stored entries' messages.
	storedBytes int
	// volatileBytes are of the entries that are not stored, and residentBytes of those among them that are resident.
	volatileBytes, residentBytes, cachedBytes int
	// progress is when a consumer last took something for good, or first had the chance to.
	progress monitor.Stamp
	// reached is when the newest entry that has left arrived, or the backlog was last empty.
	reached monitor.Stamp
	pace    budget.Pace
	timers  timers
	mark    deliveryMark

	// touchedIn is the last batch whose commit the backlog waits for.
	touchedIn             uint64
	summaryStale          bool
	awaited               bool // a sender is being slowed for it
	pagingIn, loadingHead bool
	// wanted is how many entries loadingHead is for.
	wanted int
	// outOfDisk is set if the spiller last found no room for any of its entries.
	outOfDisk bool
}

type indexEntry struct {
	hash format.IDHash
	Entry
}

func (s *Set) newBacklog(id uint64, indexed bool) *backlog {
	l := &backlog{set: s, id: id, firstPaged: endOfReady, timers: timers{nextDue: format.Never, nextExpiry: format.Never, heldExpiry: format.Never}}
	l.inStore = s.blocks.List(id, indexed)
	if indexed {
		l.byID = btree.NewBTreeGOptions(func(a, b indexEntry) bool {
			return a.hash < b.hash || a.hash == b.hash && a.Before(b.position)
		}, btree.Options{NoLocks: true})
	}
	return l
}

// Put adds a copy for which room has been reserved.
func (q *Queue) Put(c *Copy) {
	s, now := q.set, q.set.monitor.Now()
	if q.Transmission && len(q.plain) == 0 && s.channels != nil {
		s.Install(q.Name)
		s.channels.Unattended(q.Name)
	}
	at := position{Lane: q.laneOf(c), Sequence: c.Sequence}
	if at.Sequence == 0 {
		at.Sequence = s.journal.NextNumber()
	}
	if c.Delayed && c.Message.DeliverAt.After(now) {
		at.Lane = uint64(format.InstantOf(c.Message.DeliverAt))
	}
	fresh := state{
		Entry: format.Entry{
			Details: c.Details, Arrived: format.Instant(now.UnixMilli()), Expires: c.Expires, Priority: c.Priority, Traced: c.Traced,
			Backouts: c.Backouts, Redelivered: c.Redelivered,
		},
		ref: c.Ref, message: c.Message, batch: c.Batch, stored: q.durable && (c.Message == nil || c.Message.Persistent),
	}
	q.statistics.notePut(q.backlog.depth+1, s.monitor.Stamp())
	q.backlog.add(Entry{at, s.stateLike(&fresh)}, c.InTransaction)
}

// stateLike returns the last copy's state if that will do, and otherwise a new one.
func (s *Set) stateLike(wanted *state) *state {
	if wanted.stored {
		return new(*wanted)
	}
	if s.lastVolatile == nil || *s.lastVolatile != *wanted {
		s.lastVolatile = new(*wanted)
	}
	return s.lastVolatile
}

func (l *backlog) add(e Entry, inTransaction bool) {
	s := l.set
	l.depth++
	if l.depth == 1 {
		l.progress, l.reached = s.monitor.Stamp(), s.monitor.Stamp()
		l.pace.Start(l.progress)
	}
	if e.stored {
		e.batch = s.journal.Filling()
		s.addStoredCopy(e.ref, e.message)
		l.countStored(1, e.ref.Size)
		stored := format.BlockEntry{Sequence: e.Sequence, Message: e.ref.MessageRef, Group: e.ref.group.Number(), Entry: e.Entry}
		e.block, e.slot = l.inStore.Add(e.Lane, &stored, e.ref.hashes)
	} else {
		s.countVolatile(e.ref, 1)
		l.volatileBytes += e.Bytes()
	}
	if !s.journal.OnDisk(e.batch) {
		l.touch()
	} else if !inTransaction && l.queue.deliverAtOnce(e) {
		return
	}
	l.place(e)
}

// place puts an entry that is new, or was held, where consumers will find it.
func (l *backlog) place(e Entry) {
	q, memory := l.queue, &l.set.memory
	l.setTimerFor(e)
	if !e.Delayed() {
		l.newest[e.Lane] = max(l.newest[e.Lane], e.Sequence)
		q.eachCursor(func(k *cursor) { k.revisit(e.position) })
	}
	worthCaching := e.message != nil && !e.Delayed() && q.hasConsumers() &&
		(l.cachedBytes+e.Bytes() <= memory.CacheShare() || l.cachedBytes == 0 && e.Bytes() <= memory.Cached.Free())
	if e.stored && !worthCaching {
		l.pageOut(e)
	} else {
		l.makeResident(e)
		if len(q.plain) > 0 && !l.set.journal.OnDisk(e.batch) {
			l.raiseMark(e) // in the commit that the entry waits for in any case
		}
	}
	q.scheduleDispatch()
}

func (l *backlog) makeResident(e Entry) {
	if l.byID != nil {
		for hash := range e.hashes() {
			l.byID.Set(indexEntry{hash, e})
		}
	}
	if e.stored {
		l.cachedBytes += e.Bytes()
		l.set.cache(e)
	} else {
		l.countResident(e.Bytes())
	}
	l.resident.add(e)
}

// withdraw takes a resident entry out of consumers' reach. The caller goes on to hold, remove or page it out.
func (l *backlog) withdraw(e Entry) {
	l.resident.Remove(e.position)
	if l.byID != nil {
		for hash := range e.hashes() {
			l.byID.Delete(indexEntry{hash, e})
		}
	}
	if e.stored {
		l.cachedBytes -= e.Bytes()
		l.set.uncache(e)
	} else {
		l.countResident(-e.Bytes())
	}
	l.tellReads(e)
}

func (l *backlog) hold(e Entry) {
	l.held++
	if e.stored {
		l.heldStored.add(e)
		e.message = nil
	}
}

// letGo undoes hold. The caller goes on to place or remove the entry.
func (l *backlog) letGo(e Entry) {
	l.held--
	if e.stored {
		l.heldStored.Remove(e.position)
		l.tellReads(e)
	}
}

func (l *backlog) pageOut(e Entry) {
	l.paged++
	l.firstPaged, l.pagedBatch = earlier(l.firstPaged, e.position), max(l.pagedBatch, e.batch)
	for _, r := range l.reads {
		r.missed(e.position)
	}
	e.block.Unpin()
	l.set.unpin(e.ref)
}

// evict pages out every stored entry, since nobody is there to take them.
func (l *backlog) evict() {
	l.readAhead = readAhead{}
	if l.cachedBytes == 0 {
		return
	}
	for _, e := range slices.Collect(l.resident.from(position{})) {
		if e.stored {
			l.withdraw(e)
			l.pageOut(e)
		}
	}
}

// remove ends an entry that has been withdrawn or let go.
func (l *backlog) remove(e Entry) {
	s := l.set
	l.depth--
	l.progress = s.monitor.Stamp()
	l.pace.Take()
	l.reached = max(l.reached, monitor.Stamp(e.Arrived)*monitor.Stamp(time.Millisecond))
	l.noteRoom()
	if q := l.queue; q != nil && q.order != nil {
		q.order.Left(e.Sequence)
	}
	if !e.stored {
		before := s.memory.Volatile.Used
		s.countVolatile(e.ref, -1)
		s.memory.CountFreed(before-s.memory.Volatile.Used, l.progress)
		l.volatileBytes -= e.Bytes()
		return
	}
	l.countStored(-1, -e.ref.Size)
	l.touch()
	e.block.Remove(e.slot, e.position, &e.Entry, e.ref.hashes)
	s.countStoredCopies(e.ref, -1)
	s.unpin(e.ref)
}

func (l *backlog) countStored(entries, bytes int) {
	l.stored += entries
	l.storedBytes += bytes
	l.set.storedBytes += bytes
	l.summaryStale = true
}

func (l *backlog) noteRoom() {
	if l.awaited {
		l.awaited = false
		l.set.monitor.NoteProgress()
	}
}

func (l *backlog) orphan() {
	l.queue = nil
	l.setTimer()
	l.set.monitor.NoteProgress()
}

// touch has the filling batch write the backlog's summary if need be, and dispatch its queue once on disk.
func (l *backlog) touch() {
	if s := l.set; l.touchedIn != s.journal.Filling() {
		l.touchedIn, s.filling.backlogs = s.journal.Touch(), append(s.filling.backlogs, l)
	}
}

func (l *backlog) recordSummary() {
	if !l.summaryStale {
		return
	}
	l.summaryStale = false
	l.mark.record(l.set.journal.Filling())
	key := format.KindSummary.Numbered(l.id)
	if l.stored == 0 {
		l.set.journal.Delete(key)
		return
	}
	summary := format.Summary{
		Backlog: l.id, Entries: l.stored, Bytes: l.storedBytes, Indexed: l.byID != nil, DeliveredUpTo: l.mark.wanted,
		NextDue: l.timers.nextDue, NextExpiry: min(l.timers.nextExpiry, l.timers.heldExpiry),
	}
	if len(l.unreadable) > 0 {
		summary.NextDue = 0 // One of them may be overdue when it can be read again.
	}
	l.set.journal.Put(key, summary.Encode())
}
