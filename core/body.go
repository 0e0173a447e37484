package core

import (
	"cmp"
	"encoding/binary"

	"github.com/graftmq/graftmq/sdk"
)

// A body accounts for one message on behalf of all its copies, so that it is stored once and counted against
// memory once. The number of its stored copies is kept in the store too, and a body stays in memory only
// while something pins it. That is why memory does not grow with the backlog.
type body struct {
	// number is zero until the message is stored.
	number uint64
	size   int
	// length and hashes let a stored copy move to another queue without its content.
	length int
	hashes [2]idHash

	volatileCopies int
	storedCopies   int
	// cachedCopies are the stored copies that are resident. They share the content that is cached.
	cachedCopies int
	cached       *sdk.Message
	// known is false until storedCopies has been read back from the store.
	known bool
	// counted is set once the store has a count, which it lacks while there has only been one copy.
	counted bool
	pins    int
	// changedIn is the last group to change storedCopies.
	changedIn uint64
}

func newBody(m *sdk.Message, size int) *body {
	return &body{size: size, length: len(m.Body), known: true}
}

// hash works out the hashes, which most messages that are not stored never need.
func (b *body) hash(m *sdk.Message) {
	if b.hashes == [2]idHash{} {
		b.hashes = hashIDs(m)
	}
}

// addStoredCopy stores the message with its first copy.
func (b *Broker) addStoredCopy(body *body, content *sdk.Message) {
	if body.number == 0 {
		body.number = b.nextNumber()
		body.hash(content)
		b.bodies[body.number] = body
		g := b.journal.filling
		if len(g.messages) == 0 {
			g.urgent, g.firstMessage = true, b.now
		}
		g.messages = append(g.messages, numberedMessage{body.number, content})
		g.bytes += body.size
	}
	b.countStoredCopies(body, 1)
}

func (b *Broker) countStoredCopies(body *body, change int) {
	body.storedCopies += change
	// The pin keeps a reader from trusting the store's count before this one has replaced it.
	if g := b.journal.filling; body.changedIn != g.number {
		body.changedIn = g.number
		body.pins++
		g.bodies = append(g.bodies, body)
	}
}

func (b *Broker) recordCopies(body *body) {
	j := &b.journal
	switch {
	case body.storedCopies == 0:
		j.delete(j.bodyKey(keyMessage, body))
		if body.counted {
			j.delete(j.bodyKey(keyCopies, body))
		}
	case body.storedCopies > 1 || body.counted:
		body.counted = true
		j.put(j.bodyKey(keyCopies, body), appendNumber(j.room(binary.MaxVarintLen32), body.storedCopies))
	}
}

func (j *journal) bodyKey(kind byte, body *body) []byte {
	return appendNumberKey(j.room(1+8), kind, body.number)
}

// pinShared returns the one body in memory for a message that an entry read from the store refers to.
func (b *Broker) pinShared(read *body) *body {
	shared := b.bodies[read.number]
	if shared == nil {
		shared = read
		b.bodies[read.number] = shared
	}
	shared.pins++
	return shared
}

func (b *Broker) unpin(body *body) {
	if body.pins--; body.pins == 0 {
		delete(b.bodies, body.number)
	}
}

func (b *Broker) countVolatileCopies(body *body, change int) {
	b.memory.volatile.countCopies(&body.volatileCopies, body.size, change)
}

// cache counts a stored copy that becomes resident, and gives it the content that the others have.
func (b *Broker) cache(e *entry) {
	b.memory.cached.countCopies(&e.body.cachedCopies, e.body.size, 1)
	e.body.cached = cmp.Or(e.body.cached, e.content)
	e.content = e.body.cached
}

func (b *Broker) uncache(e *entry) {
	if b.memory.cached.countCopies(&e.body.cachedCopies, e.body.size, -1); e.body.cachedCopies == 0 {
		e.body.cached = nil
	}
}
