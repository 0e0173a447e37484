package queue

import (
	"github.com/graftmq/graftmq/internal/format"
	"github.com/graftmq/graftmq/internal/monitor"
)

// A Page is some of the entries that no consumer holds, with their messages. Its reader may give up the lock while it is open.
type Page struct {
	Entries []Entry
	// Next is where the next page starts.
	Next format.Position
	read *read
}

// ReadPage opens a page of about so many entries, from one position up to another. wants, if set, picks them before their
// messages are there. The caller closes the page, whatever the outcome.
func (q *Queue) ReadPage(y monitor.Yield, from, to format.Position, limit int, wants func(Entry) bool) (*Page, error) {
	r := &read{backlog: q.backlog, from: from, to: to, limit: limit, newest: q.set.journal.LastNumber(), wants: wants, forConsumer: true}
	entries, err := r.fetch(y)
	if err == nil {
		err = q.set.monitor.Stopping()
	}
	return &Page{entries, r.to, r}, err
}

// Has reports whether one of the page's entries is still on the queue, for the reader to take.
func (p *Page) Has(e Entry) bool {
	_, gone := p.read.gone[e.Sequence]
	q := p.read.backlog.queue
	return !gone && q != nil && !q.order.InDoubt(e.Sequence) && !p.read.backlog.expired(e)
}

// Remove takes an entry that the page has off the queue.
func (p *Page) Remove(e Entry) {
	e = p.read.claim(e)
	p.read.backlog.withdraw(e)
	p.read.backlog.remove(e)
}

// Close frees what the page keeps in memory.
func (p *Page) Close() {
	p.read.finish()
	p.read.backlog.queue.scheduleDispatch()
}

// First returns the first entry from one position up to another that no consumer holds, without its message.
func (q *Queue) First(y monitor.Yield, from, to format.Position) (first Entry, found bool, _ error) {
	for ; from.Before(to) && !found; found = first.exists() && first.Before(from) {
		first = Entry{}
		page, err := q.ReadPage(y, from, to, 1, func(e Entry) bool {
			if !first.exists() || e.Before(first.position) {
				first = e
			}
			return false
		})
		page.read.finish()
		if err != nil {
			return Entry{}, false, err
		}
		from = page.Next
	}
	return first, found, nil
}
