package raft

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"

	pb "go.etcd.io/raft/v3/raftpb"

	"github.com/graftmq/graftmq/sdk"
)

// recover makes a stopped member's copy the start of a new group, or only says what that would mean. The copy takes
// every commit in its log: one that it has not seen confirmed may well have been acknowledged.
func (s *store) recover(ctx context.Context, change bool) (report string, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.opened {
		return "", errors.New("only a stopped member can be recovered")
	}
	if err := s.lock(); err != nil {
		return "", err
	}
	defer func() { err = errors.Join(err, s.disk.unlock()) }()
	t, err := s.disk.open(ctx)
	if err != nil {
		return "", err
	}
	defer func() { err = errors.Join(err, t.Close()) }()
	r, err := load(ctx, t)
	if err != nil {
		return "", err
	}
	if r.roster.Group == 0 {
		return "", errors.New("this member has no copy of the store; recover another")
	}
	m := machine{position: r.position, roster: r.roster, mayWrite: s.mayWrite}
	var changes []sdk.Change
	err = r.readEntries(r.position.Index+1, r.last()+1, func(e *pb.Entry) error {
		done, err := m.apply(e)
		if purges(done.payload) {
			changes = slices.Concat(purgeRequest, changes)
		}
		if err == nil {
			changes, err = decodeChanges(changes, bytes.Join(done.payload, nil))
		}
		return err
	})
	if err != nil {
		return "", err
	}
	last, term := r.last(), r.ballot.BaseTerm
	if len(r.slots) > 0 {
		term = r.slot(last).term
	}
	report = fmt.Sprintf("This copy ends at commit %d, in term %d at entry %d of the group of %s.\n", m.Sequence, term, last, m.roster.describe())
	if !change {
		return report + "Recovering from it loses every later commit, which only the other members can have: messages that were " +
			"acknowledged since would be gone, and those consumed since would be delivered again.\n" +
			"Of the members that are left, recover only the one with the highest term, and among those the highest entry.", nil
	}
	for index := r.ballot.BaseIndex + 1; index <= last; index++ {
		changes = append(changes, sdk.Change{Key: logKey(index)})
	}
	next := records{
		ballot:   ballot{ID: newID(), Term: r.ballot.Term, Commit: last, BaseIndex: last, BaseTerm: term},
		position: position{Index: last, Term: term, Epoch: m.Epoch, Sequence: m.Sequence},
	}
	next.roster = founded(next.ballot.ID)
	if err := next.save(ctx, t, changes...); err != nil {
		return "", err
	}
	return report + "It is now the start of a new group, and any later commit is lost.\n" +
		"Empty the other members' folders before you start them: with their old copies, a majority of them would be a second broker.\n" +
		"Then start every member that the setting peers names.", nil
}
