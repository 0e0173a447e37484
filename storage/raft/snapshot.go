package raft

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	etcdraft "go.etcd.io/raft/v3"
	pb "go.etcd.io/raft/v3/raftpb"

	"github.com/graftmq/graftmq/sdk"
)

// A snapshot is a scan of the leader's table, which the other member writes to a draft as it arrives. Neither holds more
// than a few frames of it in memory.

// snapshotPatience allows for a disk that is busy with the last frames.
const snapshotPatience = 30 * time.Second

// A snapshotHeader starts a snapshot.
type snapshotHeader struct {
	To   uint64 `json:"to,string"`
	Term uint64 `json:"term"`
	// Position is as a copy has it.
	Position []byte `json:"position"`
	Roster   roster `json:"roster"`
}

func (n *node) startSending(l *link, m *pb.Message) {
	if l.sending {
		n.raft.ReportSnapshot(m.GetTo(), etcdraft.SnapshotFailure)
		return
	}
	l.sending = true
	address, own := n.addressOf(m.GetTo()), n.greeting(forSnapshot)
	n.running.Go(func() {
		status := etcdraft.SnapshotFinish
		if err := n.sendSnapshot(address, own, m); err != nil {
			status = etcdraft.SnapshotFailure
			n.complain(fmt.Errorf("sending a copy to %s: %w", address, err))
			pause(n.life, askEvery)
		}
		_ = n.do(func() error { // A node that has ended needs no report.
			l.sending = false
			n.raft.ReportSnapshot(m.GetTo(), status)
			return nil
		})
	})
}

func (n *node) sendSnapshot(address string, own greeting, m *pb.Message) error {
	t, err := n.flush(n.life)
	if err != nil {
		return err
	}
	to, _, err := n.call(n.life, address, own)
	if err != nil {
		return err
	}
	defer to.close()
	to.patience = snapshotPatience

	// What a leader has applied is committed as of its term, and so fit to be sent in that term.
	checkLead := func() error {
		return n.do(func() error {
			if !n.leads() || n.raft.BasicStatus().GetTerm() != m.GetTerm() {
				return errors.New("this member no longer leads")
			}
			if !n.isReachable(m.GetTo()) {
				return errors.New("nothing is heard from it")
			}
			return nil
		})
	}
	start := func(values [][]byte) error {
		var r records
		if err := errors.Join(r.decode(values), checkLead()); err != nil {
			return err
		}
		return to.send(snapshotFrame, encodeJSON(snapshotHeader{m.GetTo(), m.GetTerm(), encodeFixed(r.position), r.roster}))
	}
	var frame []byte
	err = t.Read(n.life, recordKeys, start, dataRange(sdk.Range{}), func(key, value []byte) (err error) {
		if frame = appendChange(frame, key[1:], value); len(frame) < 4*n.pieceBytes {
			return nil
		}
		if err = checkLead(); err == nil {
			err, frame = to.send(dataFrame, frame), frame[:0]
		}
		return err
	})
	if err == nil && len(frame) > 0 {
		err = to.send(dataFrame, frame)
	}
	if err == nil {
		err = to.send(dataFrame, nil)
	}
	if err == nil {
		_, _, err = to.next(maxGreetingBytes)
	}
	return n.leaveIfDamaged(err)
}

// receiving is the part of a node that takes snapshots, one at a time.
type receiving struct {
	turn chan struct{}
	// interrupt ends the latest transfer, which a newer one replaces.
	interrupt func()
	// offered is the draft that raft is being shown, and restored the one that it has taken, until the writer has that.
	offered, restored *draft
}

// A draft is a snapshot that has arrived whole.
type draft struct {
	table    table
	position position
	roster   roster
	// installed is closed once the draft has become the copy.
	installed chan struct{}
	// close closes the table once, whoever comes first.
	close func() error
}

func (n *node) receiveSnapshot(from *conn, caller greeting) error {
	err := n.do(func() error {
		if n.interrupt != nil {
			n.interrupt()
		}
		n.interrupt = from.close
		n.running.Add(1) // The next node must not open the folder while this one has a draft in it.
		return nil
	})
	if err != nil {
		return err
	}
	defer n.running.Done()
	n.turn <- struct{}{}
	defer func() { <-n.turn }()

	from.patience = snapshotPatience
	var header snapshotHeader
	d := &draft{installed: make(chan struct{})}
	if err := from.expectJSON(snapshotFrame, &header); err != nil {
		return err
	}
	if header.To != n.id {
		return errors.New("it is meant for a former self of this member")
	}
	if err := decodeFixed(header.Position, &d.position); err != nil {
		return err
	}
	if d.table, err = n.disk.openDraft(n.life); err != nil {
		return err
	}
	d.roster, d.close = header.Roster, sync.OnceValue(d.table.Close)
	n.log.Info("receiving a copy of the store", "from", caller.Address, "commit", d.position.Sequence)
	var taken bool
	if err = d.fill(n.life, from); err == nil {
		err = n.do(func() error {
			if err := n.checkGroup(caller); err != nil {
				return err
			}
			n.offered = d
			return n.raft.Step(&pb.Message{
				Type: pb.MsgSnap.Enum(), From: &caller.Member, To: &n.id, Term: &header.Term, Snapshot: snapshotAt(d.position, d.roster),
			})
		})
		n.mu.Lock()
		taken, n.offered = err == nil && n.offered == nil, nil
		n.mu.Unlock()
	}
	if !taken {
		if err = errors.Join(err, d.close(), n.disk.discardDraft()); err != nil {
			return err
		}
		return from.send(receiptFrame, nil)
	}
	select {
	case <-d.installed:
		n.log.Info("this member has a new copy of the store", "commit", d.position.Sequence)
		return from.send(receiptFrame, nil)
	case <-n.life.Done():
		return d.close()
	}
}

func (d *draft) fill(ctx context.Context, from *conn) error {
	var changes []sdk.Change
	for {
		kind, body, err := from.next(maxFrameBytes)
		switch {
		case err != nil:
			return err
		case kind != dataFrame:
			continue
		case len(body) == 0:
			return nil
		}
		if changes, err = decodeChanges(changes[:0], body); err != nil {
			return err
		}
		if err := d.table.Write(ctx, sdk.Batch{Changes: changes}); err != nil {
			return err
		}
	}
}

// restore follows raft to the snapshot that it has just taken.
func (n *node) restore() {
	d := n.offered
	n.offered, n.restored = nil, d
	n.machine = machine{position: d.position, roster: d.roster, mayWrite: n.mayWrite}
	n.unwritten, n.unwrittenBytes, n.lastChange = nil, 0, d.position.Index
	for _, o := range n.outcomes {
		if !o.settled {
			*o = outcome{settled: true, refusal: fmt.Errorf("%w: this member fell too far behind to learn the outcome", sdk.ErrNoQuorum)}
		}
	}
	n.dropStrangers()
}

// install makes a draft the copy. Its records are written first, so a copy is never without them.
func (n *node) install(d *draft, changes []sdk.Change) (table, error) {
	err := d.table.Write(n.life, sdk.Batch{Changes: changes, UseReserve: true})
	if err == nil {
		err = d.table.Checkpoint(n.life) // so that Peek sees the snapshot
	}
	if err := errors.Join(err, d.close()); err != nil {
		return nil, err
	}
	_ = n.replica.table.Close() // Nothing more is wanted of it.
	if err := n.disk.promote(); err != nil {
		return nil, err
	}
	return n.disk.open(n.life)
}
