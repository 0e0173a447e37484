package queue

import (
	"log/slog"
	"slices"
	"time"

	"github.com/tidwall/btree"

	"github.com/graftmq/graftmq/internal/format"
	"github.com/graftmq/graftmq/internal/journal"
	"github.com/graftmq/graftmq/internal/monitor"
	"github.com/graftmq/graftmq/internal/queue/blocks"
	"github.com/graftmq/graftmq/internal/queue/budget"
	"github.com/graftmq/graftmq/internal/queue/order"
	"github.com/graftmq/graftmq/internal/spill"
	"github.com/graftmq/graftmq/internal/tracing"
)

// Options configure a [Set]. All but Spill are required.
type Options struct {
	Monitor *monitor.Monitor
	Journal *journal.Journal
	Log     *slog.Logger
	// VolatileBytes bounds the messages that are only in memory, and CachedBytes the stored ones that are in memory too.
	VolatileBytes, CachedBytes int
	// GroupBytes bounds what is remembered of message groups.
	GroupBytes int
	// Spill takes the non-persistent messages that do not fit in memory.
	Spill *spill.Folder
	// Redefined is called when a name may lead to another queue than before, or to one with other attributes.
	Redefined func()
	// BackOut puts a copy of an entry that consumers have given up on somewhere else, and reports whether it could.
	BackOut func(from *Queue, e Entry, trace *tracing.Delivery) bool
	// Report is told, before the entry leaves, of a report that its sender has asked for.
	Report func(Entry, format.Report)
	// Blocked is told of each further failure of a poison message that others wait behind.
	Blocked func(*Queue)
	// Waited is told how long a message was on its queue, for a sample of deliveries.
	Waited func(time.Duration)
}

// Channels are the consumers of transmission queues.
type Channels interface {
	// Unattended is told that a transmission queue has taken a message while nothing consumes from it.
	Unattended(queue string)
	// InDoubt reports whether an entry may have been sent already.
	InDoubt(queue string, at format.Position) bool
}

// A Set is the queues of one broker.
type Set struct {
	options  Options
	monitor  *monitor.Monitor
	journal  *journal.Journal
	channels Channels // nil without a network

	byName btree.Map[string, *Queue]
	// models are the model queues among them.
	models btree.Map[string, *Queue]
	// provisional queues are neither listed nor stored until they are used.
	provisional map[string]*Queue
	// refs has the stored messages that something in memory refers to.
	refs        map[uint64]*Ref
	blocks      *blocks.Table
	memory      budget.Budget
	groups      order.Budget
	heldBack    heldBack
	spiller     spiller
	counts      Counts
	reservation Reservation
	// storedBytes is the sum of the backlogs'.
	storedBytes   int
	missedRecords missedRecords
	quiescing     bool

	// toDispatch and lastVolatile last until the lock is given up.
	toDispatch   []*Queue
	lastVolatile *state
	// filling has changed during the journal's filling batch, and committing during the one before.
	filling, committing changes
}

type changes struct {
	backlogs []*backlog
	refs     []*Ref
}

// Counts are what the queues have done since the broker opened.
type Counts struct {
	Delivered, Acknowledged, Returned, Expired uint64
}

// NewSet returns a set without queues.
func NewSet(options Options) *Set {
	s := &Set{
		options: options, monitor: options.Monitor, journal: options.Journal, provisional: map[string]*Queue{}, refs: map[uint64]*Ref{},
		memory: budget.New(options.VolatileBytes, options.CachedBytes, options.Spill.Room(0)), groups: order.Budget{Bytes: options.GroupBytes},
	}
	s.heldBack.sessions = map[*Outbox]map[*Queue]struct{}{}
	s.blocks = blocks.NewTable(s.journal)
	s.journal.Join(s)
	s.monitor.BeforeUnlock(s.dispatchScheduled)
	s.monitor.BeforeUnlock(s.startSpilling)
	return s
}

// SetChannels is for a broker in a network.
func (s *Set) SetChannels(channels Channels) { s.channels = channels }

// Get returns the queue of that name, whatever its type.
func (s *Set) Get(name string) (*Queue, bool) { return s.byName.Get(name) }

// Ascend visits the queues in the order of their names, from one on.
func (s *Set) Ascend(from string, visit func(name string, q *Queue) bool) {
	s.byName.Ascend(from, visit)
}

// Models lists the model queues, in the order of their names.
func (s *Set) Models() []*Queue { return s.models.Values() }

func (s *Set) index(q *Queue) {
	s.byName.Set(q.Name, q)
	if q.Type == format.ModelQueue {
		s.models.Set(q.Name, q)
	}
}

// Len counts the queues.
func (s *Set) Len() int { return s.byName.Len() }

// Counts returns what the queues have done.
func (s *Set) Counts() Counts { return s.counts }

// CountExpired notes a message that expired before it reached its queue.
func (s *Set) CountExpired() { s.counts.Expired++ }

// MemoryBytes is what the queues' messages take of the memory budget.
func (s *Set) MemoryBytes() int { return s.memory.InMemory() }

// SpilledBytes is what non-persistent messages take on disk.
func (s *Set) SpilledBytes() int { return s.memory.Spilled.Used }

// SpillRoom is what they may take there.
func (s *Set) SpillRoom() int { return s.memory.Spilled.Limit }

// Tracked counts the stored messages that have an entry in memory, and the other records that those keep there.
func (s *Set) Tracked() int { return len(s.refs) + s.blocks.Pinned() }

// BatchClosing implements [journal.Participant].
func (s *Set) BatchClosing() {
	for _, l := range s.filling.backlogs {
		l.recordSummary()
	}
	for _, ref := range s.filling.refs {
		s.recordCopies(ref)
	}
	s.blocks.BatchClosing()
	s.recordMissedIfDue()
	s.journal.NoteBacklogs(s.storedBytes)
	s.filling, s.committing = s.committing, s.filling
}

// BatchCommitted implements [journal.Participant].
func (s *Set) BatchCommitted() {
	done := &s.committing
	for _, l := range done.backlogs {
		l.queue.scheduleDispatch()
	}
	for _, ref := range done.refs {
		s.unpin(ref)
	}
	s.blocks.BatchCommitted()
	done.backlogs, done.refs = slices.Delete(done.backlogs, 0, len(done.backlogs)), slices.Delete(done.refs, 0, len(done.refs))
}
