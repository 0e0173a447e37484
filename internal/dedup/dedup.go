// Package dedup remembers what has been accepted, so that a send can be repeated safely. [IDs] are the ids that senders
// gave their messages, and a [Table] has the sequence numbers of each publisher. It keeps ranges, and not a highest number:
// a message that failed must not pass for a duplicate because a later one got through. Methods need the monitor's lock.
package dedup

import (
	"container/list"
	"slices"
	"strings"
	"time"

	"github.com/graftmq/graftmq/internal/format"
	"github.com/graftmq/graftmq/internal/journal"
	"github.com/graftmq/graftmq/internal/monitor"
	"github.com/graftmq/graftmq/internal/validate"
	"github.com/graftmq/graftmq/sdk"
)

// maxRuns bounds what is remembered of a publisher whose messages keep failing, since each failure splits a run. It
// covers all that a client can have unanswered, even if every other message failed.
const maxRuns = 4096

// A Number identifies a send or a transaction. Without a Publisher it identifies nothing. Publishers' ids are each
// user's own, so that nobody can have another's messages dropped.
type Number struct {
	User, Publisher string
	Sequence        uint64
}

// Check refuses a number that cannot be remembered.
func (n Number) Check() error {
	if n.Publisher != "" && (n.Sequence == 0 || len(n.Publisher) > validate.MaxLabelBytes) {
		return sdk.Errorf(sdk.ReasonOptionsError, "a publisher's id takes at most %d bytes, and its sequence numbers start at 1", validate.MaxLabelBytes)
	}
	return nil
}

func (n Number) key() key { return key{n.User, n.Publisher} }

// A Table has the publishers that have been heard from lately.
type Table struct {
	monitor    *monitor.Monitor
	journal    *journal.Journal
	publishers map[key]*publisher
	// latest saves looking up each send of a batch.
	latest  *publisher
	changed []*publisher

	// byUse has each *publisher that is not leaving, the longest idle first. They take so many bytes.
	byUse        list.List
	bytes, limit int
	leaving      []*publisher
	// pagedOut is at least the number of publishers that are only in the store.
	pagedOut int
	// unread counts the publishers that are so marked.
	unread         int
	started, swept time.Time
	sweeping       bool
}

type key struct{ user, id string }

type publisher struct {
	format.Publisher
	lastUsed time.Time
	// changedIn is the last batch to write the publisher. It is zero if none has.
	changedIn uint64
	// listed is its place in byUse, where it counts for so many bytes.
	listed *list.Element
	bytes  int
	// unread is set until the store has been asked for it. It stays in memory while it has readers.
	unread  bool
	readers int32
}

// beforeStart is the batch that stands for all that was in the store already.
const beforeStart = 1

func (p *publisher) key() key { return key{p.User, p.ID} }

// New returns an empty table, which keeps about so many bytes in memory.
func New(m *monitor.Monitor, j *journal.Journal, limit int) *Table {
	t := &Table{monitor: m, journal: j, publishers: map[key]*publisher{}, limit: limit}
	j.Join(t)
	return t
}

// Load takes a stored publisher. It could not retry while the broker was down, so its time starts again.
func (t *Table) Load(storeKey, value []byte) error {
	stored, err := format.DecodePublisher(storeKey, value)
	if t.started = t.monitor.Now(); t.bytes >= t.limit {
		t.pagedOut++
		return err
	}
	p := &publisher{Publisher: stored, changedIn: beforeStart}
	t.publishers[p.key()] = p
	t.use(p)
	return err
}

func (t *Table) find(n Number) *publisher {
	if t.latest == nil || t.latest.ID != n.Publisher || t.latest.User != n.User {
		t.latest = t.publishers[n.key()]
	}
	return t.latest
}

func (t *Table) add(n Number) *publisher {
	p := &publisher{Publisher: format.Publisher{User: n.User, ID: strings.Clone(n.Publisher)}}
	t.publishers[p.key()] = p
	t.use(p)
	return p
}

// use makes p the last to be paged out or forgotten, and counts its bytes afresh.
func (t *Table) use(p *publisher) {
	const fixedBytes, runBytes = 320, 16
	if p.listed == nil {
		p.listed = t.byUse.PushBack(p)
	} else {
		t.byUse.MoveToBack(p.listed)
	}
	bytes := fixedBytes + len(p.ID) + runBytes*cap(p.Runs)
	t.bytes, p.bytes, p.lastUsed = t.bytes+bytes-p.bytes, bytes, t.monitor.Now()
}

func (t *Table) unlist(p *publisher) {
	t.byUse.Remove(p.listed)
	t.bytes, p.bytes, p.listed = t.bytes-p.bytes, 0, nil
}

func (t *Table) drop(p *publisher) {
	delete(t.publishers, p.key())
	if t.latest = nil; p.unread {
		t.unread--
	}
}

// Accepted reports whether a number has been accepted before. It fails if that can no longer be told. While the table is
// [Table.Paged], it follows [Table.PageIn].
func (t *Table) Accepted(n Number) (bool, error) {
	if n.Publisher == "" {
		return false, nil
	}
	p := t.find(n)
	if p == nil {
		return false, nil
	}
	t.use(p)
	if n.Sequence < p.Forgotten {
		return false, sdk.Errorf(sdk.ReasonOptionsError, "sequence number %d of publisher %.60q is too old to tell whether it is a duplicate", n.Sequence, p.ID)
	}
	_, found := p.search(n.Sequence)
	return found, nil
}

// Accept remembers a number. With store set it does so on disk too, in the same commit as what it numbers.
func (t *Table) Accept(n Number, store bool) {
	if n.Publisher == "" {
		return
	}
	p := t.find(n)
	if p == nil {
		p = t.add(n)
	}
	room := cap(p.Runs)
	if p.add(n.Sequence); cap(p.Runs) != room || p.listed == nil {
		t.use(p)
		t.pageOut()
	}
	if store {
		t.write(p)
	}
}

func (t *Table) write(p *publisher) {
	if p.changedIn != t.journal.Filling() {
		p.changedIn, t.changed = t.journal.Touch(), append(t.changed, p)
	}
}

// ForgetIdle drops the publishers that have not been heard from for that long.
func (t *Table) ForgetIdle(y monitor.Yield, window time.Duration) {
	for ; t.byUse.Len() > 0; y.Step() {
		p := t.byUse.Front().Value.(*publisher)
		if t.monitor.Now().Sub(p.lastUsed) < window || !t.journal.OnDisk(p.changedIn) || p.readers > 0 {
			break
		}
		t.unlist(p)
		if t.drop(p); p.changedIn > 0 {
			t.journal.Delete(p.Key())
		} else if p.unread {
			t.pagedOut++
		}
	}
	if t.Paged() && t.monitor.Now().Sub(t.swept) >= window/4 {
		t.swept = t.monitor.Now()
		t.sweep(y, window)
	}
}

// BatchClosing implements [journal.Participant].
func (t *Table) BatchClosing() {
	for _, p := range t.changed {
		t.journal.Put(p.Key(), p.Encode())
	}
	t.changed = slices.Delete(t.changed, 0, len(t.changed))
}

// BatchCommitted implements [journal.Participant].
func (t *Table) BatchCommitted() { t.dropWritten() }

// search returns the index of the run that has n or, failing that, of the first after it.
func (p *publisher) search(n uint64) (int, bool) {
	return slices.BinarySearchFunc(p.Runs, n, func(r format.Run, n uint64) int {
		switch {
		case r.Last < n:
			return -1
		case r.First > n:
			return 1
		}
		return 0
	})
}

func (p *publisher) add(n uint64) {
	i, found := p.search(n)
	if found {
		return
	}
	extendsEarlier := i > 0 && p.Runs[i-1].Last == n-1
	extendsLater := i < len(p.Runs) && p.Runs[i].First == n+1
	switch {
	case extendsEarlier && extendsLater:
		p.Runs[i-1].Last = p.Runs[i].Last
		p.Runs = slices.Delete(p.Runs, i, i+1)
	case extendsEarlier:
		p.Runs[i-1].Last = n
	case extendsLater:
		p.Runs[i].First = n
	default:
		p.Runs = slices.Insert(p.Runs, i, format.Run{First: n, Last: n})
	}
	if len(p.Runs) > maxRuns {
		p.Forgotten, p.Runs = p.Runs[0].Last+1, p.Runs[1:]
	}
}
