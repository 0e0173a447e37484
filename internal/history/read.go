package history

import (
	"cmp"
	"slices"
	"time"

	"github.com/graftmq/graftmq/internal/format"
	"github.com/graftmq/graftmq/internal/monitor"
	"github.com/graftmq/graftmq/internal/queue"
)

const minPage, firstPage, maxPage = 16, 256, 1024

// A source is one of the histories that a replay reads.
type source struct {
	*History
	// It has nothing more for the replay before next, which is zero until the start has been sought.
	next uint64
	// limit is how much to read of it at a time. It follows what the last page could use.
	limit int
}

// A page is what a subscriber wants of all its sources before end, in the order of publication.
type page struct {
	entries []queue.Entry
	end     uint64
	open    []*queue.Page
	// backlog has the copies of them that a rewound subscription has already.
	backlog []*queue.Page
}

func (p *page) close() {
	closeAll(p.open)
	closeAll(p.backlog)
}

func closeAll(pages []*queue.Page) {
	for _, open := range pages {
		open.Close()
	}
}

// since leaves out what is too old to be in a history, and is still there only for another replay.
func (r *replay) since(h *History) format.Instant {
	return format.Instant(slices.MaxFunc([]time.Time{r.progress.Since, r.progress.Started.Add(-h.window)}, time.Time.Compare).UnixMilli())
}

func (r *replay) wants(e queue.Entry, since format.Instant) bool {
	m := e.Message()
	return e.Arrived >= since && !e.Expires.Reached(r.set.Monitor.Now()) && r.terms.Pattern.Matches(m.Topic) && r.Accepts(m)
}

// read merges the sources by sequence, which all entries take from one counter. The caller closes the page, whatever the outcome.
func (r *replay) read(y monitor.Yield, room int) (p page, err error) {
	p.end = r.progress.Newest + 1
	for _, s := range r.sources {
		if s.next == 0 {
			if s.next, err = s.seek(y, r.since(s.History), p.end); err != nil {
				return p, err
			}
		}
		s.next = max(s.next, r.progress.From)
	}
	slices.SortFunc(r.sources, func(a, b *source) int { return cmp.Compare(a.next, b.next) })
	for _, s := range r.sources {
		if s.next >= p.end {
			break
		}
		open, err := s.queue.ReadPage(y, at(s.next), at(r.progress.Newest+1), min(s.limit, room), nil)
		if p.open, p.end = append(p.open, open), min(p.end, open.Next.Sequence); err != nil {
			return p, err
		}
	}
	if len(p.open) > 1 {
		p.limitTo(room)
	}
	for i, open := range p.open {
		s, used := r.sources[i], 0
		for since := r.since(s.History); used < len(open.Entries) && open.Entries[used].Sequence < p.end; used++ {
			if e := open.Entries[used]; r.wants(e, since) {
				p.entries = append(p.entries, e)
			}
		}
		// What the page has of this source is read again if the subscriber cannot take it all.
		if s.limit, s.next = max(2*used, minPage/len(r.sources), 1), open.Next.Sequence; len(open.Entries) > 0 {
			s.next = open.Entries[0].Sequence
		}
	}
	if len(p.open) > 1 {
		slices.SortFunc(p.entries, func(a, b queue.Entry) int { return cmp.Compare(a.Sequence, b.Sequence) })
	}
	if r.inHand = p.end; r.filter != nil && !r.ended {
		p.entries, err = queue.Selected(r.set.Monitor.Context(), y, r.filter.Evaluate, p.entries, queue.Entry.Message)
	}
	return p, err
}

// limitTo ends a page after so many entries of all its sources together.
func (p *page) limitTo(most int) {
	var sequences []uint64
	for _, open := range p.open {
		for _, e := range open.Entries {
			sequences = append(sequences, e.Sequence)
		}
	}
	if slices.Sort(sequences); len(sequences) > most {
		p.end = min(p.end, sequences[most])
	}
}

// seek returns a sequence before which all entries arrived before a time, by halving the range up to end.
func (s *source) seek(y monitor.Yield, since format.Instant, end uint64) (uint64, error) {
	low, high := uint64(1), end
	for probe := low; low < high; probe = low + (high-low)/2 {
		e, found, err := s.queue.First(y, at(probe), at(high))
		if err != nil {
			return 0, err
		}
		if found && e.Arrived < since {
			low = e.Sequence + 1
		} else {
			high = probe
		}
	}
	return low, nil
}
