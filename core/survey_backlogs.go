package core

import (
	"cmp"
	"fmt"
	"hash/maphash"
	"maps"
	"math"
	"slices"
	"time"
)

// A backlogSurvey gathers what the records of messages say of each other.
type backlogSurvey struct {
	backlogs map[uint64]*backlogTally
	// counts await their messages. Both are in order of number.
	counts   []copyCount
	messages []messageTally
	seed     maphash.Seed
}

func newBacklogSurvey() backlogSurvey {
	return backlogSurvey{backlogs: map[uint64]*backlogTally{}, seed: maphash.MakeSeed()}
}

type backlogTally struct {
	id           uint64
	queue        *queueRecord
	subscription string
	// These two are from the summary.
	claimed int
	indexed bool
	// entries counts those that have their message, and hollow the others.
	entries, hollow     int
	nextDue, nextExpiry instant
	// index adds the hash of each key that the index has, and takes away that of each it should have.
	index uint64
}

// ownerless reports that a broker would discard the backlog, as it does after CLEAR or DELETE.
func (t *backlogTally) ownerless() bool {
	return t.queue == nil || t.queue.Managed && t.subscription == ""
}

func (t *backlogTally) String() string {
	switch {
	case t.subscription != "":
		return fmt.Sprintf("subscription %q", t.subscription)
	case t.queue != nil:
		return "queue " + t.queue.Name
	}
	return "a queue that is cleared, deleted or missing"
}

type copyCount struct {
	message uint64
	copies  int32
}

// A messageTally is kept small, since there may be many millions.
type messageTally struct {
	number uint64
	hashes [2]idHash
	// claimed is the stored count of copies, and copies the entries found.
	claimed, copies int32
	size, priority  int32
}

func (s *survey) backlog(id uint64) *backlogTally {
	if s.backlogs[id] == nil {
		s.backlogs[id] = &backlogTally{id: id, nextDue: never, nextExpiry: never}
		s.highest = max(s.highest, id)
	}
	return s.backlogs[id]
}

func (s *survey) backlogsInOrder() []*backlogTally {
	return slices.SortedFunc(maps.Values(s.backlogs), func(a, b *backlogTally) int { return cmp.Compare(a.id, b.id) })
}

func (s *survey) checkSummary(key, value []byte) error {
	l, err := decodeSummary(key, value, 0)
	if err == nil {
		t := s.backlog(l.id)
		t.claimed, t.indexed = l.stored, l.indexed
	}
	return err
}

func (s *survey) checkCopies(key, value []byte) error {
	number, err := numberIn(key)
	d := decoder{rest: value}
	copies := d.atMost(math.MaxInt32)
	if err = cmp.Or(err, d.finish(key)); err == nil {
		s.counts = append(s.counts, copyCount{number, int32(copies)})
	}
	return err
}

func (s *survey) checkIndex(key, _ []byte) error {
	id, err := numberIn(key)
	if err == nil {
		s.backlog(id).index += maphash.Bytes(s.seed, key)
	}
	return err
}

func (s *survey) checkMessage(key, value []byte) error {
	number, keyErr := numberIn(key)
	m, err := decodeMessage(key, value)
	if err = cmp.Or(keyErr, err); err != nil {
		return err
	}
	tally := messageTally{number: number, hashes: hashIDs(m), claimed: 1, size: int32(sizeOf(m)), priority: int32(m.Priority)}
	// A count that is passed over has lost its message, which its entries will show.
	for ; len(s.counts) > 0 && s.counts[0].message <= number; s.counts = s.counts[1:] {
		if s.counts[0].message == number {
			tally.claimed = s.counts[0].copies
		}
	}
	s.messages, s.highest = append(s.messages, tally), max(s.highest, number)
	return nil
}

func (s *survey) checkEntry(key, value []byte) error {
	id, keyErr := numberIn(key)
	e, err := decodeEntry(key, value)
	if err = cmp.Or(keyErr, err); err != nil {
		return err
	}
	t := s.backlog(id)
	s.highest = max(s.highest, e.sequence)
	i, exists := slices.BinarySearchFunc(s.messages, e.body.number, func(m messageTally, number uint64) int { return cmp.Compare(m.number, number) })
	if !exists {
		t.hollow++
		s.flawf("%v has lost the message that was put at %s", t, e.arrived.time().UTC().Format(time.RFC3339Nano))
		return errUseless
	}
	s.messages[i].copies++
	e.body.hashes = s.messages[i].hashes
	s.count(t, e)
	return nil
}

func (s *survey) count(t *backlogTally, e *entry) {
	if t.entries++; !t.ownerless() {
		s.Messages++
	}
	if t.nextExpiry = min(t.nextExpiry, e.expires); e.delayed() {
		t.nextDue = min(t.nextDue, instant(e.lane))
	}
	if t.indexed {
		for _, hash := range e.hashes() {
			t.index -= maphash.Bytes(s.seed, indexKey(t.id, hash, e.position))
		}
	}
	s.soundEntry(t, e)
}

func (s *survey) compareBacklogs() {
	for _, t := range s.backlogsInOrder() {
		switch has := t.entries + t.hollow; {
		case has != t.claimed:
			s.flawf("%v has %d entries, and its summary says %d", t, has, t.claimed)
		case t.hollow == 0 && t.index != 0:
			s.flawf("the index of %v does not match its messages", t)
		}
	}
}

func (s *survey) compareCopies() {
	fewer, more := 0, 0
	for _, m := range s.messages {
		if m.copies < m.claimed {
			fewer++
		} else if m.copies > m.claimed {
			more++
		}
	}
	if fewer > 0 {
		s.flawf("messages that have lost their place on a queue: %d", fewer)
	}
	if more > 0 {
		s.flawf("messages that are on more queues than their count says: %d", more)
	}
}
