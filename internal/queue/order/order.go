// Package order decides which of a queue's consumers may have a message now. It keeps each message group with one consumer,
// and has a message that has failed wait before it is delivered again. It holds no message, and its methods need the
// monitor's lock.
package order

import (
	"time"

	"github.com/graftmq/graftmq/internal/format"
	"github.com/graftmq/graftmq/internal/monitor"
)

// A Consumer takes messages from the queue. Once it has ended, its groups are free.
type Consumer interface {
	comparable
	Ended() bool
}

// Options configure a [Keeper]. All are required.
type Options struct {
	Monitor *monitor.Monitor
	Budget  *Budget
	// Definition returns the queue's attributes as they are now.
	Definition func() *format.QueueDefinition
	// Freed is told that messages may be delivered that could not be before. None that was passed over for it has a
	// sequence below from.
	Freed func(from uint64)
}

// NonePassed, given to [Options.Freed], says that no message was passed over.
const NonePassed = ^uint64(0)

// A Keeper keeps the order of one queue. A queue has none until it needs one.
type Keeper[C Consumer] struct {
	options Options

	// active has the groups with a message that is held, waiting or passed over. Of the others only the owner is kept, and
	// aging moves that from recent to older, and then forgets it.
	active        map[GroupID]*Group[C]
	recent, older map[GroupID]*owner[C]
	// owners has the consumers that have had a group, until they leave.
	owners map[C]*owner[C]
	// added is about how many of the budget's units recent and active have gained since the last aging.
	added int
	aging monitor.Alarm
	// counted is set while the budget has this queue among those with groups.
	counted bool

	// waits are by the sequences of the messages that have failed.
	waits     map[uint64]wait[C]
	retry     monitor.Alarm
	nextRetry format.Instant
	blocker   Blocker

	inDoubt map[uint64]struct{}
}

// New returns a keeper that holds nothing back yet.
func New[C Consumer](options Options) *Keeper[C] {
	return &Keeper[C]{
		options: options, owners: map[C]*owner[C]{}, active: map[GroupID]*Group[C]{}, waits: map[uint64]wait[C]{},
		inDoubt: map[uint64]struct{}{}, nextRetry: format.Never,
	}
}

// A Verdict says who may have a message now.
type Verdict int

// The verdicts.
const (
	// Anyone may have it.
	Anyone Verdict = iota
	// Owned means that only its group's owner may.
	Owned
	// Passed means that nobody may, but that other groups' messages can go first.
	Passed
	// Blocking means that nobody may, and that the messages behind it wait too.
	Blocking
)

// Check judges the message with that sequence. group is zero if it is in none.
func (k *Keeper[C]) Check(sequence uint64, group GroupID) (_ Verdict, owner C) {
	if k.InDoubt(sequence) {
		if group == 0 {
			return Passed, owner
		}
		k.Wait(sequence, k.activate(group.key()), time.Second)
	}
	if k.holdsUpQueue(sequence) {
		return Blocking, owner
	}
	if group == 0 {
		return Anyone, owner
	}
	var none C
	if g := k.active[group.key()]; g == nil {
		owner = k.restingOwner(group.key()).get()
	} else if owner = g.owner.get(); g.waits > 0 {
		return Passed, none
	}
	if owner == none || owner.Ended() {
		return Anyone, none
	}
	return Owned, owner
}

// SetInDoubt keeps a message from all consumers while another broker decides whether it has been consumed, or lets it go.
func (k *Keeper[C]) SetInDoubt(sequence uint64, inDoubt bool) {
	if inDoubt {
		k.inDoubt[sequence] = struct{}{}
		return
	}
	delete(k.inDoubt, sequence)
	k.options.Freed(sequence)
}

// InDoubt reports what [Keeper.SetInDoubt] has said. k may be nil.
func (k *Keeper[C]) InDoubt(sequence uint64) bool {
	if k == nil {
		return false
	}
	_, inDoubt := k.inDoubt[sequence]
	return inDoubt
}

// Left is told of each message that leaves the queue.
func (k *Keeper[C]) Left(sequence uint64) {
	delete(k.inDoubt, sequence)
	if k.blocker.Sequence == sequence {
		k.blocker = Blocker{}
	}
	if _, waits := k.waits[sequence]; waits {
		k.options.Freed(k.endWait(sequence))
	}
}
