package client

import (
	"hash/maphash"
	"math"
	"slices"
	"time"

	"github.com/graftmq/graftmq/sdk"
)

// A position is how far a non-durable subscription that started in the past has got. The broker forgets that with the connection.
// So the subscription is made again from a time before all that it lacks, and what it has had is dropped as it comes again.
type position struct {
	// since is that time. It moves only when the broker has said that nothing is waiting, since a later publication with a higher
	// priority may have overtaken any number of others.
	since  time.Time
	newest int64
	// unchecked counts the deliveries since the broker was last asked that, and checking is set until it answers.
	unchecked int
	checking  bool
	lanes     map[laneKey]*lane
	seed      maphash.Seed
}

const (
	checkEvery = 4096
	// clockSlack allows for another broker's clock, and for the time that a publication takes to reach one's history.
	clockSlack = 10 * time.Second
	// laneMemory is the least number of publications that a lane remembers one by one.
	laneMemory = 1 << 14
)

// A laneKey is common to publications that come in the order of their times, but for those whose senders raced.
type laneKey struct {
	origin   string
	priority int
	delayed  bool
}

type lane struct {
	// The subscriber has had recent, and every publication from before floor.
	recent []publicationID
	floor  int64
	trimAt int

	// These are the same as they were when the subscription was last made, less what has come again since. had counts, because a sender
	// can give several publications of a batch one id.
	had      map[publicationID]int
	hadUntil int64
	last     publicationID
}

type publicationID struct {
	time int64
	hash uint64
}

func newPosition(since time.Time) *position {
	return &position{since: since, lanes: map[laneKey]*lane{}, seed: maphash.MakeSeed()}
}

// rewind prepares for the subscription to be made again, and returns the time to make it from.
func (p *position) rewind() time.Time {
	for _, l := range p.lanes {
		l.had, l.hadUntil, l.last = make(map[publicationID]int, len(l.recent)), l.floor, l.recent[len(l.recent)-1]
		for _, id := range l.recent {
			l.had[id]++
		}
	}
	p.checking = false
	return p.since
}

// advance reports false for a publication that came on an earlier connection.
func (p *position) advance(m *sdk.Message) bool {
	key := laneKey{m.Origin, m.Priority, m.DeliverAt.After(m.Timestamp)}
	id := publicationID{m.Timestamp.UnixNano(), maphash.Bytes(p.seed, m.ID) ^ maphash.String(p.seed, m.Topic)}
	l := p.lanes[key]
	if l == nil {
		l = &lane{trimAt: 2 * laneMemory}
		p.lanes[key] = l
	}
	if l.repeats(id) {
		return false
	}
	if l.recent = append(l.recent, id); len(l.recent) >= l.trimAt {
		l.trim()
	}
	p.newest = max(p.newest, id.time)
	p.unchecked++
	return true
}

func (l *lane) repeats(id publicationID) bool {
	count := l.had[id]
	if count == 0 {
		return id.time < l.hadUntil
	}
	if l.had[id]--; count == 1 {
		delete(l.had, id)
	}
	if id == l.last {
		l.hadUntil = 0 // The old ones are past, so one that now looks old has only been held up.
	}
	return true
}

func (l *lane) trim() {
	oldest := int64(math.MaxInt64)
	for _, id := range l.recent[len(l.recent)-laneMemory:] {
		oldest = min(oldest, id.time)
	}
	l.recent = slices.DeleteFunc(l.recent, func(id publicationID) bool { return id.time < oldest })
	l.floor, l.trimAt = max(l.floor, oldest), len(l.recent)+laneMemory
}

// startCheck reports whether it is time to ask the broker if anything is waiting. p may be nil.
func (p *position) startCheck() bool {
	if p == nil || p.unchecked < checkEvery {
		return false
	}
	p.unchecked, p.checking = 0, true
	return true
}

// drained takes the broker's answer. p may be nil.
func (p *position) drained(empty bool) {
	if p == nil || !p.checking {
		return
	}
	p.checking = false
	if reached := time.Unix(0, min(p.newest, time.Now().UnixNano())).Add(-clockSlack); empty && reached.After(p.since) {
		p.since = reached
	}
}
