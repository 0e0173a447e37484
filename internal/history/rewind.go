package history

import (
	"slices"

	"github.com/graftmq/graftmq/internal/format"
	"github.com/graftmq/graftmq/internal/monitor"
	"github.com/graftmq/graftmq/internal/queue"
)

// A rewound subscription may have copies of some publications waiting already. Each leaves its queue in the commit in which
// the replay gives it again, so that a crash neither loses nor repeats it.

// mostOpen bounds the pages of a backlog that are in memory at once.
const mostOpen = 16

type identity struct {
	id, topic string
	time      int64
}

func identify(e queue.Entry) identity {
	m := e.Message()
	return identity{string(m.ID), m.Topic, m.Timestamp.UnixNano()}
}

// findInBacklog opens the backlog at the copies of a page's publications. Each was made just before its entry in history.
// It shortens the page if they lie far apart.
func (r *replay) findInBacklog(y monitor.Yield, p *page) error {
	if len(p.entries) == 0 {
		return nil
	}
	replayed, last := map[identity]bool{}, p.entries[len(p.entries)-1].Sequence
	for _, e := range p.entries {
		replayed[identify(e)] = true
	}
	for lane := range uint64(format.ReadyLanes) {
		for next, end := (format.Position{Lane: lane, Sequence: r.swept}), (format.Position{Lane: lane, Sequence: last}); next.Before(end) && !r.ended; {
			if len(p.backlog) == mostOpen && len(p.entries) > mostOpen {
				closeAll(p.backlog)
				p.backlog, p.entries, p.end = nil, p.entries[:mostOpen], p.entries[mostOpen].Sequence
				r.inHand = p.end
				return r.findInBacklog(y, p)
			}
			open, err := r.terms.Managed.ReadPage(y, next, end, maxPage, nil)
			open.Entries = slices.DeleteFunc(open.Entries, func(e queue.Entry) bool { return !replayed[identify(e)] || !open.Has(e) })
			if next = open.Next; len(open.Entries) > 0 {
				p.backlog = append(p.backlog, open)
			} else {
				open.Close()
			}
			if err != nil {
				return err
			}
		}
	}
	return nil
}

// removeFromBacklog removes all the copies that have been found, or reports false if they must be looked for again.
func (r *replay) removeFromBacklog(p *page) bool {
	for _, open := range p.backlog {
		if slices.ContainsFunc(open.Entries, func(e queue.Entry) bool { return !open.Has(e) }) {
			return false
		}
	}
	for _, open := range p.backlog {
		for _, e := range open.Entries {
			open.Remove(e)
		}
	}
	if len(p.entries) > 0 {
		r.swept = p.entries[len(p.entries)-1].Sequence
	}
	return true
}
