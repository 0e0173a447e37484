package queue

// maxFedAhead is how many messages a feed keeps waiting on a queue that only the broker fills.
const maxFedAhead = 1024

// A Feed is a long run of messages that is put on a queue only as the queue's consumers make room for it.
type Feed struct {
	queue *Queue
	next  *Feed
	// before, unless zero, is a sequence. The feed's copies have lower ones, and consumers get nothing else until it is closed.
	before uint64
	wanted func()
	// LastPage, unless zero, is the first sequence of the last copies that such a feed has put. There is room for more as soon
	// as consumers have begun on those.
	LastPage uint64
}

// AddFeed has wanted called whenever the queue is dispatched while the feed has room. With before set, the queue's other
// messages wait until the feed is closed. Its copies then take sequences below before, which no other entry may have.
func (q *Queue) AddFeed(before uint64, wanted func()) *Feed {
	q.feeds = &Feed{queue: q, next: q.feeds, before: before, wanted: wanted}
	return q.feeds
}

// Queue is where the feed's messages go. f may be nil.
func (f *Feed) Queue() *Queue {
	if f == nil {
		return nil
	}
	return f.queue
}

// Close ends the feed. f may be nil.
func (f *Feed) Close() {
	if f == nil {
		return
	}
	link := &f.queue.feeds
	for *link != f {
		link = &(*link).next
	}
	*link = f.next
	f.queue.scheduleDispatch()
}

// Room is how many messages the queue should be given now.
func (f *Feed) Room() int {
	q := f.queue
	if f.before == 0 {
		// Waiting for a fair amount of room keeps the pages from shrinking to one message.
		if room := q.RoomForFeeds(); room >= min(maxFedAhead/2, max(q.MaxDepth/4, 1)) {
			return room
		}
		return 0
	}
	if f.LastPage != 0 && q.hasConsumers() && (position{Sequence: f.LastPage}).Before(q.backlog.head()) {
		return maxFedAhead
	}
	c := q.nextConsumer()
	if c == nil || q.backlog.head().Before(q.endOfReach()) {
		return 0
	}
	// The messages that wait behind the feed may have filled the queue, and must not stop it.
	const worthReading = 64
	return min(max(c.credit, worthReading), max((q.MaxDepth-q.Depth())/2, 1))
}

// Idle reports that the feed will have no room before a consumer comes.
func (f *Feed) Idle() bool { return f.queue.managed && !f.queue.hasConsumers() && f.Room() == 0 }

// RoomForFeeds leaves half of MAXDEPTH and of MAXFSIZE to other senders, whose messages cannot wait.
func (q *Queue) RoomForFeeds() int {
	if stored, volatile := q.Bytes(); q.atMaxSize(stored + volatile) {
		return 0
	}
	room := (q.MaxDepth+1)/2 - q.Depth()
	if q.managed || q.Transmission {
		room = min(room, maxFedAhead-(q.Depth()-q.Held()))
	}
	return max(room, 0)
}

// callFeeds reports whether any feed has room.
func (q *Queue) callFeeds() (called bool) {
	for f := q.feeds; f != nil; f = f.next {
		if f.Room() > 0 {
			called = true
			f.wanted()
		}
	}
	return called
}

// heldBackFrom is the first sequence that waits behind a feed, or zero. A queue has at most one such feed.
func (q *Queue) heldBackFrom() (before uint64) {
	for f := q.feeds; f != nil; f = f.next {
		before = max(before, f.before)
	}
	return before
}

// endOfReach is the position before which consumers may have entries.
func (q *Queue) endOfReach() position {
	if before := q.heldBackFrom(); before != 0 {
		return position{Sequence: before}
	}
	return endOfReady
}

// laneOf puts the copies of a feed that others wait behind in the first lane, so that no priority passes them.
func (q *Queue) laneOf(c *Copy) uint64 {
	if c.Sequence != 0 && c.Sequence < q.heldBackFrom() {
		return 0
	}
	return q.laneFor(c.Priority)
}

// head is a position that no waiting entry is before.
func (l *backlog) head() position {
	at := l.firstSpilled()
	if l.paged > 0 {
		at = earlier(at, l.firstPaged)
	}
	if e := l.resident.first(); e.exists() {
		at = earlier(at, e.position)
	}
	return at
}
