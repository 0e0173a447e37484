package queue

import (
	"time"

	"github.com/graftmq/graftmq/internal/format"
	"github.com/graftmq/graftmq/internal/monitor"
	"github.com/graftmq/graftmq/internal/queue/spans"
)

// timers are the work that a backlog needs as time passes: delayed entries fall due, and others expire.
type timers struct {
	// Nothing falls due before nextDue, or expires before nextExpiry.
	nextDue, nextExpiry format.Instant
	// laterExpiry gathers the next nextExpiry during an expiry scan.
	laterExpiry format.Instant
	// No stored entry that the last scan missed, because a consumer held it, expires before heldExpiry. A crash puts those back.
	heldExpiry format.Instant
	// volatile finds the expired entries that are not stored. It is nil while none of those can expire.
	volatile *spans.Index
	// restUntil spaces out the scans, so that each finds more to do. Consumers skip what has expired in any case.
	restUntil format.Instant
	running   bool
	alarm     monitor.Alarm
}

func (t *timers) nextScan() format.Instant { return max(t.nextExpiry, t.restUntil) }

func (l *backlog) setTimerFor(e Entry) {
	t, due := &l.timers, format.Never
	if e.Delayed() {
		due = format.Instant(e.Lane)
	}
	t.laterExpiry = min(t.laterExpiry, e.Expires)
	if t.volatile == nil && !e.stored && e.Expires != format.Never {
		t.volatile = spans.New(l.occupies)
	}
	if t.volatile != nil && !e.stored {
		t.volatile.Note(e.position, e.Expires)
	}
	if due < t.nextDue || e.Expires < t.nextExpiry {
		t.nextDue, t.nextExpiry = min(t.nextDue, due), min(t.nextExpiry, e.Expires)
		l.setTimer()
	}
}

func (l *backlog) setTimer() {
	t := &l.timers
	switch next := min(t.nextDue, t.nextScan()); {
	case t.running:
	case l.queue == nil:
		t.alarm.Cancel()
		if l.depth > l.held {
			l.startTimedWork()
		}
	case next != format.Never:
		t.alarm.Set(l.set.monitor, next.Time(), l.startTimedWork)
	}
}

func (l *backlog) startTimedWork() {
	t, m := &l.timers, l.set.monitor
	t.running = true
	m.Background(func(y monitor.Yield) {
		var err error
		orphaned := l.queue == nil
		switch {
		case orphaned:
			err = l.empty(y)
		case t.nextDue <= t.nextScan(): // whichever has waited longer, so that neither starves the other
			err = l.releaseDue(y)
		default:
			err = l.scanForExpired(y)
		}
		t.running = false
		switch {
		case m.Stopping() != nil:
		case err != nil:
			l.set.options.Log.Error("a queue cannot be tidied", "backlog", l.id, "cause", err)
			t.alarm.Set(m, m.Now().Add(time.Minute), l.setTimer)
		case !orphaned:
			l.setTimer()
		}
	})
}

// empty removes all that an orphaned backlog's consumers do not hold.
func (l *backlog) empty(y monitor.Yield) error {
	for c := range l.chunksIn(spans.Span{Last: endOfQueue}) {
		if c.atRest() {
			l.drop(c)
		}
		y.Step()
	}
	return l.takeEach(y, read{to: endOfQueue}, l.remove)
}

// releaseDue moves the delayed entries whose time has come to the back of their priority.
func (l *backlog) releaseDue(y monitor.Yield) error {
	s := l.set
	notYetDue := position{Lane: uint64(s.monitor.Now().UnixMilli()) + 1}
	err := l.takeEach(y, read{from: endOfReady, to: notYetDue}, func(e Entry) {
		ready := Entry{position{Lane: l.queue.laneFor(e.Priority), Sequence: s.journal.NextNumber()}, new(*e.state)}
		ready.Arrived, l.queue.statistics.lastPut = format.Instant(s.monitor.Now().UnixMilli()), s.monitor.Stamp()
		l.add(ready, false)
		l.remove(e)
	})
	if err != nil {
		return err
	}
	next := format.Never
	r := &read{backlog: l, from: endOfReady, to: endOfQueue, limit: 1 + len(l.unreadable), wants: func(e Entry) bool {
		next = min(next, format.Instant(e.Lane))
		return false
	}}
	defer r.finish()
	if _, err := r.fetch(y); err != nil {
		return err
	}
	l.timers.nextDue = min(next, format.Instant(r.to.Lane))
	return nil
}

func (l *backlog) scanForExpired(y monitor.Yield) error {
	t := &l.timers
	t.laterExpiry = format.Never
	if err := l.expireVolatile(y); err != nil {
		return err
	}
	nextStored, err := l.expireStored(y)
	if err != nil {
		return err
	}
	t.heldExpiry = min(t.heldExpiry, t.nextExpiry)
	if l.heldStored.Len() == 0 {
		t.heldExpiry = format.Never
	}
	t.nextExpiry = min(nextStored, t.volatile.Next(), t.laterExpiry)
	t.restUntil = format.InstantOf(l.set.monitor.Now().Add(time.Second))
	return nil
}

// expired is false for a stored entry in doubt, which may have been consumed in time.
func (l *backlog) expired(e Entry) bool {
	return e.Expires.Reached(l.set.monitor.Now()) && (!e.stored || l.queue == nil || !l.queue.order.InDoubt(e.Sequence))
}

// expire removes an entry that has been withdrawn or let go. That is no sign of a consumer catching up.
func (l *backlog) expire(e Entry) {
	if e.Details.Wants(format.ExpiryReport) && l.queue != nil {
		l.set.options.Report(e, format.ExpiryReport)
	}
	progress := l.progress
	l.remove(e)
	l.progress = progress
	l.countExpired(1)
}

func (l *backlog) countExpired(n int) {
	l.set.counts.Expired += uint64(n)
	if l.queue != nil {
		l.queue.statistics.expired += uint64(n)
	}
}
