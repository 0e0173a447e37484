package verify

import (
	"cmp"
	"fmt"
	"hash/maphash"
	"iter"
	"maps"
	"slices"
	"time"

	"github.com/graftmq/graftmq/internal/format"
	"github.com/graftmq/graftmq/sdk"
)

// A backlogVerifier gathers what the records of messages say of each other.
type backlogVerifier struct {
	backlogs map[uint64]*backlogTally
	// counts await their messages. Both are in order of number.
	counts   []copyCount
	messages []messageTally
	seed     maphash.Seed
	// block awaits its amendment, if it has one.
	block block
}

func newBacklogVerifier() backlogVerifier {
	return backlogVerifier{backlogs: map[uint64]*backlogTally{}, seed: maphash.MakeSeed()}
}

type backlogTally struct {
	id           uint64
	queue        *format.QueueRecord
	subscription string
	// These three are from the summary.
	claimed, claimedBytes int
	indexed               bool
	// entries counts those that have their message, and hollow the others.
	entries, hollow     int
	bytes               int
	nextDue, nextExpiry format.Instant
	// index adds the hash of each record that the indexes have, and takes away that of each they should have.
	index uint64
}

// ownerless reports that a broker would discard the backlog, as it does after CLEAR or DELETE.
func (t *backlogTally) ownerless() bool {
	return t.queue == nil || t.queue.Managed && t.subscription == "" && !format.IsBrokersOwn(t.queue.Name)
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

// A block has no key once it has been checked.
type block struct {
	key       []byte
	backlog   *backlogTally
	last      format.Position
	entries   []format.BlockEntry
	amendment format.Amendment
}

type copyCount struct {
	message uint64
	copies  int32
}

// A messageTally is kept small, since there may be many millions.
type messageTally struct {
	number uint64
	// group is the one that its entries name, or zero.
	group  uint64
	hashes format.IDHashes
	// claimed is the stored count of copies, and copies the entries found.
	claimed, copies int32
	size, priority  int32
}

func (s *verifier) backlog(id uint64) *backlogTally {
	if s.backlogs[id] == nil {
		s.backlogs[id] = &backlogTally{id: id, nextDue: format.Never, nextExpiry: format.Never}
		s.highest = max(s.highest, id)
	}
	return s.backlogs[id]
}

func (s *verifier) backlogsInOrder() []*backlogTally {
	return slices.SortedFunc(maps.Values(s.backlogs), func(a, b *backlogTally) int { return cmp.Compare(a.id, b.id) })
}

func (s *verifier) checkSummary(key, value []byte) error {
	summary, err := format.DecodeSummary(key, value)
	if err == nil {
		t := s.backlog(summary.Backlog)
		t.claimed, t.claimedBytes, t.indexed = summary.Entries, summary.Bytes, summary.Indexed
	}
	return err
}

func (s *verifier) checkCopies(key, value []byte) error {
	group, err := format.DecodeCopies(key, value)
	for message, copies := range group.Shared() {
		s.counts = append(s.counts, copyCount{message, int32(copies)})
	}
	return err
}

func (s *verifier) checkIndex(key, value []byte) error {
	id, err := format.NumberIn(key)
	if err == nil {
		s.backlog(id).index += s.hashOf(sdk.Change{Key: key, Value: value})
	}
	return err
}

// checkExpiry passes over what an unfinished upgrade has indexed so far.
func (s *verifier) checkExpiry(key, value []byte) error {
	if !s.identity.Current() {
		return nil
	}
	return s.checkIndex(key, value)
}

func (s *verifier) hashOf(record sdk.Change) uint64 {
	return maphash.Bytes(s.seed, slices.Concat(record.Key, record.Value))
}

// indexOf yields the records that index an entry of the block that ends at last.
func (s *verifier) indexOf(t *backlogTally, last format.Position, e *format.BlockEntry) iter.Seq[sdk.Change] {
	return func(yield func(sdk.Change) bool) {
		for hash := range s.message(e.Message.Number).hashes.Of(&e.Entry) {
			key := format.AppendIndexKey(nil, t.id, hash, format.Position{Lane: last.Lane, Sequence: e.Sequence})
			if !yield(sdk.Change{Key: key, Value: format.AppendIndexValue(nil, e.Sequence, last)}) {
				return
			}
		}
	}
}

// message returns nil if there is none with that number.
func (s *verifier) message(number uint64) *messageTally {
	i, exists := slices.BinarySearchFunc(s.messages, number, func(m messageTally, number uint64) int { return cmp.Compare(m.number, number) })
	if !exists {
		return nil
	}
	return &s.messages[i]
}

func (s *verifier) checkMessage(key, value []byte) error {
	number, keyErr := format.NumberIn(key)
	m, err := format.DecodeMessage(key, value)
	if err = cmp.Or(keyErr, err); err != nil {
		return err
	}
	tally := messageTally{number: number, hashes: format.HashIDs(m), claimed: 1, size: int32(format.SizeOf(m)), priority: int32(m.Priority)}
	// A count that is passed over has lost its message, which its entries will show.
	for ; len(s.counts) > 0 && s.counts[0].message <= number; s.counts = s.counts[1:] {
		if s.counts[0].message == number {
			tally.claimed = s.counts[0].copies
		}
	}
	s.messages, s.highest = append(s.messages, tally), max(s.highest, number)
	return nil
}

func (s *verifier) checkEntry(key, value []byte) (err error) {
	b := &s.block
	if format.Amends(key, b.key) {
		b.amendment, err = format.DecodeAmendment(key, value, len(b.entries))
		return err
	}
	s.finishBlock()
	id, err := format.NumberIn(key)
	if err != nil {
		return err
	}
	if format.IsAmendment(key) {
		s.flawf("%v has lost a block of entries, whose amendment has key %x", s.backlog(id), key)
		return errUseless
	}
	last, entries, err := format.DecodeBlock(key, value, b.entries)
	if err == nil {
		*b = block{key: slices.Clone(key), backlog: s.backlog(id), last: last, entries: entries}
		s.highest = max(s.highest, last.Sequence)
	}
	return err
}

// finishBlock counts the entries that are left of the last block.
func (s *verifier) finishBlock() {
	b := &s.block
	if b.key == nil {
		return
	}
	t, sound, expiry := b.backlog, b.entries[:0], format.ExpiryOf(b.entries, &b.amendment)
	for slot, e := range b.entries {
		switch m := s.message(e.Message.Number); {
		case !b.amendment.Apply(format.Slot(slot), &e.Entry):
		case m == nil:
			t.hollow++
			s.flawf("%v has lost the message that was put at %s", t, e.Arrived.Time().UTC().Format(time.RFC3339Nano))
		default:
			m.group, sound = e.Group, append(sound, e)
		}
	}
	b.key = nil
	if expiry != format.Never && s.identity.Current() {
		t.index -= s.hashOf(sdk.Change{Key: format.AppendExpiryKey(nil, t.id, expiry, b.last), Value: format.ExpiryValue})
	}
	s.count(t, b.last, sound)
}

// count takes the entries of one block, all of which have their messages.
func (s *verifier) count(t *backlogTally, last format.Position, entries []format.BlockEntry) {
	if len(entries) == 0 {
		return
	}
	t.entries += len(entries)
	if !t.ownerless() {
		s.Messages += len(entries)
	}
	if last.Delayed() {
		t.nextDue = min(t.nextDue, format.Instant(last.Lane))
	}
	for i := range entries {
		e := &entries[i]
		s.message(e.Message.Number).copies++
		t.bytes, t.nextExpiry = t.bytes+e.Message.Size, min(t.nextExpiry, e.Expires)
		if t.indexed {
			for record := range s.indexOf(t, last, e) {
				t.index -= s.hashOf(record)
			}
		}
	}
	s.soundBlock(t, last.Lane, entries)
}

func (s *verifier) compareBacklogs() {
	for _, t := range s.backlogsInOrder() {
		switch has := t.entries + t.hollow; {
		case has != t.claimed:
			s.flawf("%v has %d entries, and its summary says %d", t, has, t.claimed)
		case t.hollow == 0 && t.bytes != t.claimedBytes && s.identity.Current():
			s.flawf("%v has %d bytes, and its summary says %d", t, t.bytes, t.claimedBytes)
		case t.hollow == 0 && t.index != 0:
			s.flawf("the index of %v does not match its messages", t)
		}
	}
}

func (s *verifier) compareCopies() {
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
