package core

import (
	"errors"
	"fmt"

	"github.com/graftmq/graftmq/sdk"
)

// maxUnreadable is how many of a queue's messages may be passed over. With more, the damage is wide, and stopping
// keeps the order of those that a salvage can still read.
const maxUnreadable = 100

// readContents gives each entry its content, or else the reason in damage. Each has two keys and values: its
// message, and that message's count of copies. It runs without the lock.
func (b *Broker) readContents(page []*entry, keys, values [][]byte, damage []error) error {
	got, err := b.getStored(keys)
	switch half := len(page) / 2; {
	case errors.Is(err, sdk.ErrDamaged) && half == 0:
		damage[0] = err
		return nil
	case errors.Is(err, sdk.ErrDamaged):
		// A store does not say which of the keys it could not read.
		return errors.Join(
			b.readContents(page[:half], keys[:2*half], values[:2*half], damage[:half]),
			b.readContents(page[half:], keys[2*half:], values[2*half:], damage[half:]))
	case err != nil:
		return err
	}
	copy(values, got)
	for i, e := range page {
		e.content, damage[i] = decodeMessage(keys[2*i], values[2*i])
	}
	return nil
}

// passOver lets a queue go on without a paged-out entry whose message is damaged. The store is left as it is, so the
// next start tries again, and a salvage has all that there is to work on.
func (b *Broker) passOver(l *backlog, e *entry, cause error) error {
	name := ""
	if l.queue != nil {
		name = l.queue.Name
	}
	switch {
	case len(l.unreadable) == maxUnreadable:
		return fmt.Errorf("more than %d of its messages are damaged: %w", maxUnreadable, cause)
	case b.transit.outbound[name].doubts(e):
		return cause // Its doubt would be settled without it, and it could later be sent again.
	case l.unreadable == nil:
		l.unreadable = map[uint64]struct{}{}
	}
	l.unreadable[e.sequence] = struct{}{}
	l.paged--
	l.tellReads(e)
	b.options.Log.Error("a damaged message is passed over; "+salvageAdvice, "event", "store", "queue", name, "put", e.arrived.time(), "cause", cause)
	return nil
}

const salvageAdvice = "stop the broker and run graftmq store salvage"

func cannotRead(q *queue, cause error) error {
	return sdk.Errorf(sdk.ReasonObjectDamaged, "queue %s cannot be read: %v; %s", q.Name, cause, salvageAdvice)
}
