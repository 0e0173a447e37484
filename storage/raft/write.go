package raft

import (
	"context"
	"errors"
	"slices"
	"time"

	etcdraft "go.etcd.io/raft/v3"
	pb "go.etcd.io/raft/v3/raftpb"

	"github.com/graftmq/graftmq/internal/wake"
	"github.com/graftmq/graftmq/sdk"
)

const (
	// writeBytes is about the most that one write takes of new entries, and the most applied data that waits for one.
	writeBytes = 8 << 20
	// removalsAtOnce bounds the entries that one write removes from the log.
	removalsAtOnce = 4096
)

// writing is the part of a node that waits for its disk. What has been applied needs no sync of its own, since the log
// has it. It goes with later entries, unless a reader wants it sooner, and by then most of it has often been deleted.
type writing struct {
	due wake.Signal
	// appends are raft's requests to write, with the answers that may be sent only afterwards.
	appends []*pb.Message
	// ballot has the hard state of the requests that have been taken.
	ballot ballot
	// unwritten has the payloads of the commits that have been applied since the copy's position.
	unwritten      [][][]byte
	unwrittenBytes int
	// lastChange is the index of the last entry that a reader must see, and awaited the highest that one waits for.
	lastChange, awaited uint64
	// needless is the index up to which the log may be removed.
	needless uint64

	// want is the room that the owner has asked for, and room the last answer of this member's disk.
	want      int
	room      room
	roomTried time.Time
	whyFull   string
	// wasRefused is set while the owner has not got the room that it wants.
	wasRefused bool
}

func (n *node) queueWrite(m *pb.Message) {
	if !etcdraft.IsEmptySnap(m.GetSnapshot()) {
		n.restore()
	}
	if slices.ContainsFunc(m.GetEntries(), func(e *pb.Entry) bool { return len(e.GetData()) > 0 }) {
		n.appended = time.Now()
	}
	n.appends = append(n.appends, m)
	n.due.Raise()
}

func (n *node) queueApplied(payload [][]byte) {
	n.lastChange, n.unwritten = n.machine.Index, append(n.unwritten, payload)
	for _, piece := range payload {
		n.unwrittenBytes += len(piece)
	}
	if purges(payload) {
		n.awaited = n.lastChange
		n.due.Raise()
	}
	if n.unwrittenBytes >= writeBytes {
		n.due.Raise()
	}
}

// flush returns the table, once that has all that has been applied.
func (n *node) flush(ctx context.Context) (t table, err error) {
	var index uint64
	err = n.await(ctx, func() error {
		if t == nil {
			index = n.lastChange
		}
		if t = n.replica.table; n.replica.position.Index >= index {
			return nil
		}
		n.awaited = max(n.awaited, index)
		n.due.Raise()
		return errNotYet
	})
	return t, err
}

// A write is one commit to the table, and so one sync.
type write struct {
	records
	entries   []*pb.Entry
	payloads  [][][]byte
	removals  []sdk.Change
	responses []*pb.Message
	// draft is a snapshot, to which the rest is written before it becomes the copy.
	draft *draft
	// purges is set if one of the payloads asks for a purge.
	purges bool
	// needed is false if nothing has to be on disk before the responses go.
	needed bool
	// want is the room to hold back, if tryRoom is set. Otherwise the disk was full a moment ago.
	want    int
	tryRoom bool
}

// writeAll is the only writer of the copy. It returns a failure, after which the copy must be opened again.
func (n *node) writeAll() error {
	for {
		select {
		case <-n.due:
		case <-n.life.Done():
			return nil
		}
		var w write
		if err := n.do(func() error { w = n.nextWrite(); return nil }); err != nil {
			return err
		}
		if !w.needed {
			continue
		}
		began := time.Now()
		t, err := n.carryOut(w)
		if err != nil {
			return err
		}
		if err := n.do(func() error { n.finishWrite(w, t, began); return nil }); err != nil {
			if w.draft != nil {
				_ = t.Close() // The node ended before it could take the table.
			}
			return err
		}
	}
}

// nextWrite sends at once the responses that wait for no write, since all earlier ones are done.
func (n *node) nextWrite() (w write) {
	r, size := n.replica, int64(0)
	for len(n.appends) > 0 && (size < writeBytes || n.restored != nil) {
		m := n.appends[0]
		n.appends[0], n.appends = nil, n.appends[1:]
		if m.Term != nil {
			n.ballot.Term, n.ballot.Vote, n.ballot.Commit = m.GetTerm(), m.GetVote(), m.GetCommit()
		}
		if !etcdraft.IsEmptySnap(m.GetSnapshot()) {
			w.draft, n.restored, w.entries = n.restored, nil, nil
		}
		for _, e := range m.GetEntries() {
			for len(w.entries) > 0 && w.entries[len(w.entries)-1].GetIndex() >= e.GetIndex() {
				w.entries = w.entries[:len(w.entries)-1]
			}
			w.entries, size = append(w.entries, e), size+weigh(e)
		}
		w.responses = append(w.responses, m.GetResponses()...)
	}
	if len(n.appends) > 0 {
		n.due.Raise()
	}
	w.want, w.tryRoom = n.want, n.room.Held || n.isRoomDue()
	w.needed = len(w.entries) > 0 || w.draft != nil || n.ballot.Term != r.ballot.Term || n.ballot.Vote != r.ballot.Vote ||
		n.awaited > r.position.Index || n.unwrittenBytes >= writeBytes || n.isRoomDue()
	if !w.needed {
		n.deliver(w.responses)
		return w
	}

	w.records = records{n.ballot, r.position, r.roster}
	if w.draft != nil || n.awaited > r.position.Index || !n.room.Held || r.weightAt(n.machine.Index)-r.weightAt(r.position.Index) >= n.deferBytes {
		w.position, w.roster = n.machine.position, n.machine.roster
		w.payloads, n.unwritten, n.unwrittenBytes = n.unwritten, nil, 0
		w.purges = slices.ContainsFunc(w.payloads, purges)
	}
	w.ballot.Commit = max(w.ballot.Commit, n.machine.Index)
	if w.draft != nil {
		w.ballot.BaseIndex, w.ballot.BaseTerm = w.position.Index, w.position.Term
	} else {
		w.removals = n.trimLog(w.position.Index, w.entries, w.purges)
		w.ballot.BaseIndex, w.ballot.BaseTerm = r.ballot.BaseIndex, r.ballot.BaseTerm
	}
	return w
}

// trimLog removes the entries that nobody needs, and those that a new leader's entries cut off. A purge takes all that
// have been applied, since they hold what was deleted, and a member that lacks any of them gets a snapshot.
func (n *node) trimLog(applied uint64, entries []*pb.Entry, purge bool) (removals []sdk.Change) {
	r, upTo := n.replica, n.needless
	if !n.room.Held {
		upTo = max(upTo, r.followedBy(inFlightBytes))
	}
	base := r.ballot.BaseIndex
	if upTo = min(upTo, applied, base+removalsAtOnce); purge {
		upTo = applied
	}
	if upTo > base {
		r.compact(upTo)
	}
	for index := base + 1; index <= upTo; index++ {
		removals = append(removals, sdk.Change{Key: logKey(index)})
	}
	if len(entries) > 0 {
		for index := entries[len(entries)-1].GetIndex() + 1; index <= r.last(); index++ {
			removals = append(removals, sdk.Change{Key: logKey(index)})
		}
	}
	return removals
}

// carryOut returns the table that is the copy from now on. It is called without the lock.
func (n *node) carryOut(w write) (t table, err error) {
	changes, err := lastChanges(w.payloads)
	if err != nil {
		return nil, err
	}
	if w.purges {
		changes = slices.Concat(purgeRequest, changes)
	}
	changes = append(append(changes, w.removals...), w.encode()...)
	for _, e := range w.entries {
		changes = append(changes, encodeEntry(e))
	}
	if w.draft != nil {
		return n.install(w.draft, changes)
	}
	t = n.replica.table // Only this goroutine changes it.
	if w.tryRoom {
		// A commit may be written twice, to the log and later as data.
		err := t.Write(n.life, sdk.Batch{Changes: changes, Headroom: 2*w.want + int(n.deferBytes)})
		if err != nil && !errors.Is(err, sdk.ErrFull) {
			return nil, err
		}
		if failure := n.do(func() error { n.noteRoom(w.want, err); return nil }); failure != nil || err == nil {
			return t, failure
		}
	}
	// What the group has accepted must be written. A member that cannot confirms nothing, and the others go on.
	for {
		if err := t.Write(n.life, sdk.Batch{Changes: changes, UseReserve: true}); !errors.Is(err, sdk.ErrFull) {
			return t, err
		}
		if !pause(n.life, askEvery) {
			return nil, context.Cause(n.life)
		}
	}
}

func (n *node) finishWrite(w write, t table, began time.Time) {
	r := n.replica
	if w.draft != nil {
		*r = replica{table: t, cachedFrom: w.position.Index + 1}
		close(w.draft.installed)
	}
	r.records = w.records
	before := r.weightAt(r.last())
	r.append(w.entries)
	r.evict(2*(r.weightAt(r.last())-before), n.cacheBytes)
	n.deliver(w.responses)
	// A long write has kept this member from hearing the owner, or the owner from speaking. The silence before it still counts.
	switch {
	case w.draft != nil:
		n.ownerHeard = time.Now()
	case w.purges, slices.ContainsFunc(w.payloads, func(pieces [][]byte) bool { return len(pieces) > 1 }):
		n.ownerHeard = time.Now().Add(-max(began.Sub(n.ownerHeard), 0))
	}
	if n.awaited > 0 {
		if n.awaited <= r.position.Index {
			n.awaited = 0
		}
		n.changed.Raise()
	}
}

// pause reports whether d has passed before ctx has ended.
func pause(ctx context.Context, d time.Duration) bool {
	timer := time.NewTimer(d)
	defer timer.Stop()
	select {
	case <-timer.C:
		return true
	case <-ctx.Done():
		return false
	}
}
