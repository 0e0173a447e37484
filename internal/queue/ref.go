package queue

import (
	"cmp"

	"github.com/graftmq/graftmq/internal/format"
	"github.com/graftmq/graftmq/internal/queue/blocks"
	"github.com/graftmq/graftmq/internal/queue/order"
	"github.com/graftmq/graftmq/sdk"
)

// A Ref stands for one message on behalf of all its copies, so that it is stored once and counted against memory once.
// The number of its stored copies is kept in the store too, and a Ref stays in memory only while something pins it. That
// is why memory does not grow with the backlog.
type Ref struct {
	format.MessageRef
	// bodyBytes and hashes let a stored copy move to another queue without its message being read.
	bodyBytes int
	hashes    format.IDHashes
	groupID   order.GroupID

	// spilled is where a non-persistent copy last had the message on disk. That file may have gone.
	spilled *extent
	// group keeps storedCopies in the store. It is nil until the message is stored.
	group              *blocks.Group
	storedCopies, pins int32
	// volatileCopies are the copies in memory that are not stored. Consumers hold heldCopies of them.
	volatileCopies, heldCopies int32
	// cached is the message that the stored copies in memory share, and cachedCopies counts those.
	cached       *sdk.Message
	cachedCopies int32
	// known is false until storedCopies has been read back from the store.
	known bool
	// changedIn is the last batch to change storedCopies.
	changedIn uint64
}

// NewRef is for a message that is on no queue yet. size is [format.SizeOf] it. It needs no lock.
func NewRef(m *sdk.Message, size int) *Ref {
	return &Ref{MessageRef: format.MessageRef{Size: size}, bodyBytes: len(m.Body), groupID: order.GroupOf(m), known: true}
}

// hash works out the hashes, which most messages that are not stored never need.
func (ref *Ref) hash(m *sdk.Message) {
	if m != nil && ref.hashes == (format.IDHashes{}) {
		ref.hashes = format.HashIDs(m)
	}
}

// addStoredCopy stores the message with its first copy, and pins it for the new one.
func (s *Set) addStoredCopy(ref *Ref, m *sdk.Message) {
	if ref.Number == 0 {
		ref.Number = s.journal.NextNumber()
		ref.group = s.blocks.GroupFor(ref.Number)
		ref.hash(m)
		s.refs[ref.Number] = ref
		s.journal.PutMessage(ref.MessageRef, m)
	}
	ref.pins++
	s.countStoredCopies(ref, 1)
}

func (s *Set) countStoredCopies(ref *Ref, change int32) {
	ref.storedCopies += change
	if ref.changedIn != s.journal.Filling() {
		// The pin keeps a reader from trusting the store's count before this one has replaced it.
		ref.pins++
		ref.changedIn, s.filling.refs = s.journal.Touch(), append(s.filling.refs, ref)
	}
}

func (s *Set) recordCopies(ref *Ref) {
	if j := s.journal; ref.storedCopies == 0 {
		j.Delete(format.KindMessage.AppendNumbered(j.Buffer(format.NumberKeyBytes), ref.Number))
	}
	ref.group.SetCopies(ref.Number, int(ref.storedCopies))
}

// pin returns the one Ref in memory for a message that an entry read from the store refers to.
func (s *Set) pin(read *Ref, group uint64) *Ref {
	ref := s.refs[read.Number]
	if ref == nil {
		ref, read.group = read, s.blocks.PinGroup(group)
		s.refs[read.Number] = ref
	}
	ref.pins++
	return ref
}

func (s *Set) unpin(ref *Ref) {
	ref.pins--
	if ref.pins == 0 {
		delete(s.refs, ref.Number)
		ref.group.Unpin()
	}
}

// restore completes a Ref from the store, unless the one in memory is already ahead of it. counts are its group's.
func (ref *Ref) restore(m *sdk.Message, counts []byte) error {
	if ref.known {
		return nil
	}
	if err := ref.group.Restore(counts); err != nil {
		return err
	}
	ref.storedCopies = int32(ref.group.Copies(ref.Number))
	ref.known, ref.bodyBytes, ref.hashes, ref.groupID = true, len(m.Body), format.HashIDs(m), order.GroupOf(m)
	return nil
}

// cache counts a stored copy that comes into memory, and gives it the message that the others have.
func (s *Set) cache(e Entry) {
	s.memory.Cached.CountCopies(&e.ref.cachedCopies, e.ref.Size, 1)
	e.ref.cached = cmp.Or(e.ref.cached, e.message)
	e.message = e.ref.cached
}

func (s *Set) uncache(e Entry) {
	s.memory.Cached.CountCopies(&e.ref.cachedCopies, e.ref.Size, -1)
	if e.ref.cachedCopies == 0 {
		e.ref.cached = nil
	}
}

// countVolatile counts a copy that is not in the store as it comes into memory, or leaves it.
func (s *Set) countVolatile(ref *Ref, change int) {
	s.memory.Volatile.CountCopies(&ref.volatileCopies, ref.Size, change)
}
