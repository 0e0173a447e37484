package order

import (
	"cmp"
	"hash/maphash"
	"math"
	"time"

	"github.com/graftmq/graftmq/internal/format"
	"github.com/graftmq/graftmq/internal/validate"
	"github.com/graftmq/graftmq/sdk"
)

// DefaultGroupIdle is what GRPIDLE(DEFAULT) stands for.
const DefaultGroupIdle = 10 * time.Minute

// A GroupID is the hash of a message's group, with its lowest bit set if the message closes the group. Zero is no group. Two
// groups with one hash merely share a consumer.
type GroupID uint64

const closes GroupID = 1

var seed = maphash.MakeSeed()

// GroupOf needs no lock.
func GroupOf(m *sdk.Message) GroupID {
	name, _ := m.Properties[sdk.GroupProperty].(string)
	if name == "" {
		return 0
	}
	id := GroupID(maphash.String(seed, name)|2) &^ closes
	// AMQP has no negative group sequence, so -1 comes from there as the highest.
	sequence, _ := validate.Number(m.Properties[sdk.GroupSequenceProperty])
	if last := m.Properties[sdk.LastInGroupProperty]; sequence == -1 || sequence == math.MaxUint32 || last == true || last == "true" {
		id |= closes
	}
	return id
}

func (id GroupID) key() GroupID { return id &^ closes }

// A Budget is the memory that the queues of one broker share for their groups.
type Budget struct {
	Bytes  int
	queues int
}

// The budget is counted in units of what a group takes while it rests. An active one takes more.
const unitBytes, activeUnits = 32, 4

// share is how many units one queue may add between two agings.
func (b *Budget) share() int { return max(b.Bytes/unitBytes/2/b.queues, 256) }

// An owner stands for a consumer in its groups, so that they do not keep it and its session in memory once it has left.
type owner[C Consumer] struct{ consumer C }

// get returns the zero C if o is nil, or its consumer has left.
func (o *owner[C]) get() (c C) {
	if o != nil {
		c = o.consumer
	}
	return c
}

// Leave follows the end of a consumer, once it holds nothing. It reports whether that may have freed a group. k may be nil.
func (k *Keeper[C]) Leave(c C) bool {
	if k == nil || k.owners[c] == nil {
		return false
	}
	*k.owners[c] = owner[C]{}
	if delete(k.owners, c); k.counted && len(k.owners)+len(k.active) == 0 {
		k.recent = nil
		k.age() // which stops the aging, so that a deleted queue leaves nothing behind
	}
	return true
}

// A Group is one that is active.
type Group[C Consumer] struct {
	id    GroupID
	owner *owner[C]
	// held counts its messages that the owner holds, and waits those that have failed and are waiting.
	held, waits int32
	// closing is set if the last message that was delivered closes it. stale is set from an aging until its next delivery.
	closing, stale bool
	// The messages that consumers have passed over have no sequence below passedFrom, and no position after passedTo.
	passedFrom uint64
	passedTo   format.Position
}

func (k *Keeper[C]) restingOwner(id GroupID) *owner[C] {
	if owner, known := k.recent[id]; known {
		return owner
	}
	return k.older[id]
}

func (k *Keeper[C]) activate(id GroupID) *Group[C] {
	g := k.active[id]
	if g != nil {
		return g
	}
	owner, wasRecent := k.recent[id]
	if wasRecent {
		delete(k.recent, id)
		k.added--
	} else {
		owner = k.older[id]
		delete(k.older, id)
	}
	g = &Group[C]{id: id, owner: owner, stale: !wasRecent, passedFrom: NonePassed}
	k.active[id] = g
	if !k.counted {
		k.counted = true
		k.options.Budget.queues++
		k.ageLater()
	}
	return g
}

// Take makes c the owner of the group of a message that it is given, which must then be settled. takesAll is false for a
// consumer with a selector, which may have left earlier messages of the group behind.
func (k *Keeper[C]) Take(id GroupID, at format.Position, c C, takesAll bool) *Group[C] {
	g := k.activate(id.key())
	if g.owner.get() != c {
		if k.owners[c] == nil {
			k.owners[c] = &owner[C]{c}
		}
		g.owner = k.owners[c]
	}
	g.held, g.closing, g.stale = g.held+1, id&closes != 0, false
	if takesAll && g.passedFrom != NonePassed && !at.Before(g.passedTo) {
		g.passedFrom, g.passedTo, k.added = NonePassed, format.Position{}, k.added-activeUnits
	}
	return g
}

// Pass notes that a consumer has gone past a message that it may not have. id is zero if that is in no group.
func (k *Keeper[C]) Pass(id GroupID, at format.Position) {
	if id == 0 {
		return
	}
	g := k.activate(id.key())
	if g.passedFrom == NonePassed {
		k.added += activeUnits
	}
	if g.passedFrom = min(g.passedFrom, at.Sequence); g.passedTo.Before(at) {
		g.passedTo = at
	}
}

// Settle follows the end of a delivery. consumed is false if the message has gone back on the queue. g may be nil.
func (k *Keeper[C]) Settle(g *Group[C], consumed bool) {
	if g == nil {
		return
	}
	g.held, g.closing = g.held-1, g.closing && consumed
	k.tidy(g)
	if k.added > k.options.Budget.share() {
		k.age() // early, so that the groups that have been idle longest make room
	}
}

// tidy keeps no more of a group than it needs to.
func (k *Keeper[C]) tidy(g *Group[C]) {
	switch {
	case g.held > 0 || g.waits > 0:
	case g.closing:
		delete(k.active, g.id)
		k.options.Freed(g.passedFrom)
	case g.passedFrom == NonePassed:
		if delete(k.active, g.id); k.recent == nil {
			k.recent = map[GroupID]*owner[C]{}
		}
		k.recent[g.id] = g.owner
		k.added++
	}
}

// age frees the groups that have had no delivery since it last ran.
func (k *Keeper[C]) age() {
	from := NonePassed
	for id, g := range k.active {
		if g.stale && g.held == 0 && g.waits == 0 {
			delete(k.active, id)
			from = min(from, g.passedFrom)
		}
		g.stale = g.held == 0
	}
	k.older, k.recent, k.added = k.recent, nil, 0
	k.options.Freed(from)
	if k.counted = len(k.active)+len(k.older) > 0; k.counted {
		k.ageLater()
	} else {
		k.options.Budget.queues--
		k.aging.Cancel()
	}
}

func (k *Keeper[C]) ageLater() {
	m := k.options.Monitor
	k.aging.Set(m, m.Now().Add(cmp.Or(k.options.Definition().GroupIdle, DefaultGroupIdle)), k.age)
}

// Groups counts those that are remembered. k may be nil.
func (k *Keeper[C]) Groups() int {
	if k == nil {
		return 0
	}
	return len(k.active) + len(k.recent) + len(k.older)
}
