package queue

import (
	"bytes"
	"cmp"
	"context"
	"slices"

	"github.com/graftmq/graftmq/internal/format"
	"github.com/graftmq/graftmq/internal/monitor"
	"github.com/graftmq/graftmq/internal/queue/order"
	"github.com/graftmq/graftmq/internal/retry"
	"github.com/graftmq/graftmq/sdk"
)

// A Selector answers, for each of some messages, whether a consumer wants it. It is called without the lock.
type Selector func(ctx context.Context, messages []*sdk.Message) ([]sdk.Verdict, error)

// A cursor is the progress through a queue of a consumer that selects, looks up an id, or browses. It looks at each entry
// once, a page at a time, so what it does not want costs it nothing more and need not stay in memory.
type cursor struct {
	browse                   bool
	messageID, correlationID []byte
	hash                     format.IDHash
	selector                 Selector // nil if there is none
	// next is, for each lane, the first sequence that has not been looked at.
	next    [format.ReadyLanes]uint64
	running bool
	// blockedAt, unless zero, is a failed message that it waits behind.
	blockedAt position
	// overtakes marks a plain consumer's.
	overtakes bool
}

// takesAll reports whether the consumer wants every message. k may be nil.
func (k *cursor) takesAll() bool { return k == nil || k.overtakes }

// Select limits a consumer that has opened its queue, and is not yet attached, to the messages that a source asks for.
// selector may be nil.
func (c *Consumer) Select(from sdk.Source, selector Selector) {
	if !from.Browse && selector == nil && len(from.MessageID)+len(from.CorrelationID) == 0 {
		return
	}
	c.cursor = &cursor{browse: from.Browse, messageID: bytes.Clone(from.MessageID), correlationID: bytes.Clone(from.CorrelationID), selector: selector}
	if c.queue.backlog.byID != nil {
		c.cursor.hash = cmp.Or(format.HashMessageID(from.MessageID), format.HashCorrelationID(from.CorrelationID))
	}
}

// revisit makes the consumer look at an entry that has appeared behind its cursor. A browser has moved on.
func (k *cursor) revisit(at position) {
	if !k.browse {
		k.rewind(at)
	}
	if at.Before(k.blockedAt) {
		k.blockedAt = position{}
	}
}

func (k *cursor) rewind(at position) { k.next[at.Lane] = min(k.next[at.Lane], at.Sequence) }

// resumeAt returns where to go on from, in the highest priority that has entries not yet looked at.
func (k *cursor) resumeAt(l *backlog) (_ position, more bool) {
	for lane, newest := range l.newest {
		if newest > 0 && k.next[lane] <= newest {
			return position{Lane: uint64(lane), Sequence: k.next[lane]}, k.blockedAt == position{}
		}
	}
	return position{}, false
}

func (k *cursor) hasIDs(m *sdk.Message) bool {
	return (len(k.messageID) == 0 || bytes.Equal(k.messageID, m.ID)) &&
		(len(k.correlationID) == 0 || bytes.Equal(k.correlationID, m.CorrelationID))
}

func (c *Consumer) startSelecting() {
	k := c.cursor
	if k.running {
		return
	}
	if from, more := k.resumeAt(c.queue.backlog); !more || !c.willing() {
		c.finishDrain(nil)
	} else if c.ready() && !c.sharesPage(from) {
		k.running = true
		c.queue.set.monitor.Background(c.selectWhileReady)
	}
}

// sharesPage has the next page read once for all the consumers that overtake, while there is memory to keep what they pass over.
func (c *Consumer) sharesPage(from position) bool {
	l := c.queue.backlog
	shares := c.cursor.overtakes && l.paged > 0 && !from.Before(l.firstPaged) && l.cachedBytes <= 2*l.set.memory.CacheShare()
	if shares {
		l.pageIn(c.credit * len(c.queue.plain))
	}
	return shares
}

func (c *Consumer) selectWhileReady(y monitor.Yield) {
	m, pause := c.queue.set.monitor, retry.Brief()
	for limit := max(c.credit, minPageEntries); c.ready(); limit *= 2 {
		from, more := c.cursor.resumeAt(c.queue.backlog)
		if !more || c.sharesPage(from) {
			break
		}
		limit = min(limit, maxPageEntries)
		switch err := c.selectPage(y, from, limit); {
		case sdk.ReasonOf(err) == sdk.ReasonSelectionUnavailable:
			y.Unlocked(func() { pause.Wait(m.Context()) })
		case err != nil && m.Stopping() == nil:
			c.Owner.Dismiss(c.queue.cannotRead(err))
		}
	}
	c.cursor.running = false
	c.queue.scheduleDispatch()
}

// selectPage delivers what the consumer wants of one page of one lane.
func (c *Consumer) selectPage(y monitor.Yield, from position, limit int) error {
	k, l, s := c.cursor, c.queue.backlog, c.queue.set
	r := &read{backlog: l, from: from, to: position{Lane: from.Lane, Sequence: l.newest[from.Lane] + 1}, hash: k.hash, limit: limit, forConsumer: true}
	if from.Before(l.firstPaged) {
		r.to = earlier(r.to, l.firstPaged) // which needs nothing from the store
	}
	// The cursor moves first, so that whatever comes back while the lock is given up can rewind it.
	k.next[from.Lane] = r.to.Sequence
	defer r.finish()
	page, err := r.fetch(y)
	if err != nil {
		return err
	}
	k.rewind(r.to)
	wanted, err := c.wantedOf(y, l, page)
	if err != nil {
		k.rewind(from)
		return err
	}
	for i, e := range wanted {
		overtaken := k.next[e.Lane] < e.Sequence
		if overtaken || !c.ready() || l.queue == nil {
			k.rewind(e.position)
			return nil
		}
		if _, gone := r.gone[e.Sequence]; gone || l.expired(e) {
			continue
		}
		verdict, owner := c.check(e)
		if verdict == order.Blocking {
			k.rewind(e.position)
			k.blockedAt = e.position
			return nil
		} else if verdict != order.Anyone && owner != c {
			c.queue.order.Pass(e.ref.groupID, e.position)
			continue
		}
		unmarked := !k.browse && !l.marked(e)
		if unmarked {
			l.raiseMark(wanted[min(i+c.credit, len(wanted))-1])
			l.raiseMark(e)
		}
		if unmarked || !s.journal.OnDisk(e.batch) {
			k.rewind(e.position)
			return s.journal.AwaitDurable(s.monitor.Context(), y)
		}
		if k.overtakes && verdict == order.Anyone {
			c.queue.leastBusy(e, c).deliverFetched(r, e)
		} else {
			c.deliverFetched(r, e)
		}
	}
	return nil
}

func (c *Consumer) wantedOf(y monitor.Yield, l *backlog, page []Entry) ([]Entry, error) {
	shown := func(e Entry) *sdk.Message { return e.shownOn(c.queue) }
	if len(c.cursor.messageID)+len(c.cursor.correlationID) > 0 {
		page = slices.DeleteFunc(page, func(e Entry) bool { return !c.cursor.hasIDs(shown(e)) })
	}
	return Selected(l.set.monitor.Context(), y, c.cursor.selector, page, shown)
}

// Selected returns the entries whose messages, as they are shown, a selector wants. That is all of them if it is nil.
func Selected(ctx context.Context, y monitor.Yield, selector Selector, entries []Entry, shown func(Entry) *sdk.Message) (wanted []Entry, err error) {
	if selector == nil || len(entries) == 0 {
		return entries, nil
	}
	messages := make([]*sdk.Message, len(entries))
	for i, e := range entries {
		messages[i] = shown(e)
	}
	var verdicts []sdk.Verdict
	y.Unlocked(func() { verdicts, err = selector(ctx, messages) })
	for i, verdict := range verdicts {
		if len(verdict.Matched) > 0 && len(verdict.Failed) == 0 {
			wanted = append(wanted, entries[i])
		}
	}
	return wanted, err
}

func (c *Consumer) deliverFetched(r *read, e Entry) {
	if !c.Browsing() {
		e = r.claim(e)
		r.backlog.withdraw(e)
	}
	c.deliver(e)
}
