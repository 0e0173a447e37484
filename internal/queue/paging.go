package queue

import (
	"github.com/graftmq/graftmq/internal/format"
	"github.com/graftmq/graftmq/internal/monitor"
	"github.com/graftmq/graftmq/internal/validate"
	"github.com/graftmq/graftmq/sdk"
)

// readAhead has the next page fetched while consumers take the last. It starts when they have used up a page and want
// another, so a consumer that takes one message and leaves costs no second read.
type readAhead struct {
	// lastPage is where the last page began, and entries the most that it could have.
	lastPage position
	entries  int32
	on       bool
	// late is set if consumers have had to wait for the page that is being read. The next is then twice as long.
	late bool
}

// pageIn reads, in the background, about as many entries as waiting consumers have credit for.
func (l *backlog) pageIn(credit int) {
	a := &l.readAhead
	if l.pagingIn {
		a.late = a.on
		return
	}
	a.on, a.entries = a.entries > 0, max(a.entries, int32(min(max(2*credit, minPageEntries), maxPageEntries)))
	l.readPage(false)
}

// pageAhead reads the next page once consumers have begun on the last.
func (l *backlog) pageAhead() {
	if !l.readAhead.on || !l.firstPaged.Before(l.queue.endOfReach()) || len(l.queue.plain) == 0 || l.cachedBytes > 2*l.set.memory.CacheShare() {
		return
	}
	if next := l.resident.first(); !next.exists() || !next.Before(l.readAhead.lastPage) {
		l.readPage(true)
	}
}

func (l *backlog) readPage(ahead bool) {
	if l.pagingIn {
		return
	}
	l.pagingIn = true
	to := l.queue.endOfReach()
	if a := &l.readAhead; a.late {
		a.late, a.entries = false, min(2*a.entries, maxPageEntries)
	}
	limit := int(l.readAhead.entries)
	l.set.monitor.Background(func(y monitor.Yield) {
		r := &read{backlog: l, from: l.firstPaged, to: to, limit: limit, skipsSpilled: true, forConsumer: true}
		page, err := r.fetch(y)
		l.readAhead.lastPage = r.from
		switch {
		case l.queue == nil || l.set.monitor.Stopping() != nil:
		case err != nil && ahead:
			l.readAhead = readAhead{} // Consumers get what they have first, and then meet the damage.
		case err != nil:
			// Other queues carry on.
			l.set.options.Log.Error("a queue cannot be read", "queue", l.queue.Name, "cause", err)
			l.queue.dismissAll(l.queue.cannotRead(err))
		case l.queue.hasConsumers():
			for _, e := range page {
				r.claim(e)
				l.raiseMark(e)
			}
			if l.firstPaged == r.from { // Otherwise something has gone back before it.
				l.firstPaged = r.to
			}
		}
		r.finish()
		l.pagingIn = false
		l.queue.scheduleDispatch()
	})
}

// Sweep shows take each entry that is ready, not held by a consumer, and picked by wants. It removes those for which take
// returns true. wants sees an entry before its message is there. Entries that arrive meanwhile may be passed over.
func (q *Queue) Sweep(y monitor.Yield, wants, take func(Entry) bool) error {
	l := q.backlog
	return l.takeEach(y, read{to: endOfReady, wants: wants}, func(e Entry) {
		if !q.order.InDoubt(e.Sequence) && take(e) {
			l.remove(e)
		} else {
			l.place(e)
		}
	})
}

// RemoveAt removes the entries at some positions. Meanwhile it keeps consumers from taking what they might put back too late.
func (q *Queue) RemoveAt(y monitor.Yield, positions map[format.Position]bool) error {
	l, last := q.backlog, [format.ReadyLanes]uint64{}
	for at := range positions {
		if l.heldStored.get(at).exists() {
			return sdk.Errorf(sdk.ReasonInUse, "a consumer of %s holds a message that has been sent already; DISPLAY QSTATUS(%s) TYPE(HANDLE) shows whose", q.Name, validate.Quote(q.Name))
		}
		last[at.Lane] = max(last[at.Lane], at.Sequence)
	}
	q.resolving = true
	defer func() {
		q.resolving = false
		q.scheduleDispatch()
	}()
	for lane, sequence := range last {
		if sequence == 0 {
			continue
		}
		from, to := position{Lane: uint64(lane)}, position{Lane: uint64(lane), Sequence: sequence + 1}
		if err := l.takeEach(y, read{from: from, to: to, wants: func(e Entry) bool { return positions[e.position] }}, l.remove); err != nil {
			return err
		}
	}
	return nil
}

// takeEach withdraws every entry that a read of a span would fetch, and gives it to take, which must remove or place it. It gives
// up the lock between pages, and stops early if the backlog is orphaned meanwhile. It may pass over the entries that
// arrive meanwhile, or a steady sender would keep it from ever ending.
func (l *backlog) takeEach(y monitor.Yield, span read, take func(Entry)) error {
	from, to := span.from, span.to
	for owner, newest := l.queue, l.set.journal.LastNumber(); from.Before(to) && l.queue == owner; {
		if err := l.set.monitor.Stopping(); err != nil {
			return err
		}
		r := &read{backlog: l, from: from, to: to, limit: maxPageEntries, newest: newest, wants: span.wants}
		page, err := r.fetch(y)
		if from = r.to; from.Sequence > newest {
			from = position{Lane: from.Lane + 1}
		}
		for _, e := range page {
			if l.queue == owner {
				e = r.claim(e)
				l.withdraw(e)
				take(e)
			}
		}
		r.finish()
		if err != nil {
			return err
		}
		l.queue.scheduleDispatch()
		y.Pause()
	}
	return nil
}
