package queue

import (
	"errors"
	"syscall"

	"github.com/tidwall/btree"

	"github.com/graftmq/graftmq/internal/format"
	"github.com/graftmq/graftmq/internal/monitor"
	"github.com/graftmq/graftmq/internal/retry"
)

// A chunk is a run of one backlog's non-persistent entries that has been spilled to disk. It comes back before it is used, so the
// rest of the package deals only with resident entries. No two chunks of a backlog overlap.
type chunk struct {
	first, last position
	// count and bytes are what the entries add to their backlog.
	count, bytes int
	// No entry expires before firstExpiry, or after lastExpiry.
	firstExpiry, lastExpiry format.Instant

	// unwritten has the entries until they are on disk.
	unwritten []Entry
	// parts are where the entries are after that, in order.
	parts []part
	// loaded is set while the chunk is being read, and closed after that.
	loaded chan struct{}
	gone   bool
}

const (
	maxChunkEntries = 512
	maxChunkBytes   = 256 << 10
	// chunkIndexBytes is about the memory that a chunk on disk takes, with partIndexBytes for each of its parts.
	chunkIndexBytes, partIndexBytes = 160, 32
)

func (c *chunk) indexBytes() int { return chunkIndexBytes + len(c.parts)*partIndexBytes }

// takes reports whether the next entry fits in. A chunk keeps to one lane, or it would cover that lane's later entries.
func (c *chunk) takes(e Entry) bool {
	return c.count < maxChunkEntries && c.bytes < maxChunkBytes && (c.last.Lane == e.Lane || c.last.Delayed())
}

func (c *chunk) append(e Entry) {
	if c.count == 0 {
		c.first, c.firstExpiry = e.position, e.Expires
	}
	c.last, c.count, c.bytes = e.position, c.count+1, c.bytes+e.Bytes()
	c.firstExpiry, c.lastExpiry = min(c.firstExpiry, e.Expires), max(c.lastExpiry, e.Expires)
	if c.unwritten = append(c.unwritten, e); e.Details.Wants(format.ExpiryReport) {
		c.lastExpiry = format.Never // so that it is read, and not dropped whole
	}
}

// chunkFrom returns the first chunk that ends at or after a position, or nil.
func (l *backlog) chunkFrom(at position) (found *chunk) {
	if l.chunks != nil {
		l.chunks.Ascend(&chunk{last: at}, func(c *chunk) bool {
			found = c
			return false
		})
	}
	return found
}

// firstSpilled is the position before which nothing is spilled.
func (l *backlog) firstSpilled() position {
	if l.chunks == nil {
		return endOfQueue
	}
	first, _ := l.chunks.Min()
	return first.first
}

// addChunk takes a new chunk's entries out of consumers' reach. They stay in memory until they have been written.
func (l *backlog) addChunk(c *chunk) {
	if l.chunks == nil {
		l.chunks = btree.NewBTreeGOptions(func(a, b *chunk) bool { return a.last.Before(b.last) }, btree.Options{NoLocks: true})
	}
	l.chunks.Set(c)
	l.set.memory.Index.Used += c.indexBytes()
	for _, e := range c.unwritten {
		l.withdraw(e)
	}
}

// written frees the memory of a chunk's entries, which are now on disk.
func (l *backlog) written(c *chunk, parts []part) {
	s := l.set
	for _, e := range c.unwritten {
		s.countVolatile(e.ref, -1)
	}
	for _, p := range parts {
		s.need(p.file, int(p.needed))
	}
	c.unwritten, c.parts = nil, parts
	s.memory.Index.Used += len(parts) * partIndexBytes
	l.joinToPrevious(c)
}

// joinToPrevious makes one chunk of two small ones. Among thousands of backlogs each is spilled a few entries at a time, and
// a chunk for each of those would take nearly as much memory as the entries did.
func (l *backlog) joinToPrevious(c *chunk) {
	p := c
	l.chunks.Descend(c, func(other *chunk) bool {
		p = other
		return p == c
	})
	most := maxChunkEntries
	if min(p.firstExpiry, c.firstExpiry) != format.Never {
		most = 16 // One entry's expiry has all the others read.
	}
	if p == c || !p.atRest() || p.last.Lane != c.last.Lane || p.count+c.count > most || p.bytes+c.bytes > maxChunkBytes/4 ||
		l.hasResident(p.last, c.first) {
		return
	}
	l.chunks.Delete(p)
	l.set.memory.Index.Used -= chunkIndexBytes
	p.gone, c.first, c.parts = true, p.first, append(p.parts, c.parts...)
	c.count, c.bytes = p.count+c.count, p.bytes+c.bytes
	c.firstExpiry, c.lastExpiry = min(p.firstExpiry, c.firstExpiry), max(p.lastExpiry, c.lastExpiry)
}

// removeChunk leaves the caller to make the entries resident or to discount them.
func (l *backlog) removeChunk(c *chunk) {
	c.gone = true
	l.chunks.Delete(c)
	if l.chunks.Len() == 0 {
		l.chunks = nil
	}
	l.set.memory.Index.Used -= c.indexBytes()
	for _, p := range c.parts {
		l.set.need(p.file, -int(p.needed))
	}
	l.queue.scheduleDispatch()
}

// restore undoes addChunk, given the chunk's unwritten entries or those that have been read back.
func (l *backlog) restore(c *chunk, entries []Entry) {
	for _, e := range entries {
		if l.expired(e) {
			l.expire(e)
			continue
		}
		l.makeResident(e)
	}
	l.removeChunk(c)
}

// drop ends the entries of a chunk that is on disk, without reading them.
func (l *backlog) drop(c *chunk) {
	l.depth -= c.count
	l.volatileBytes -= c.bytes
	l.removeChunk(c)
	l.noteRoom()
}

// load makes a chunk's entries resident, unless that fails for a reason that may pass. The caller looks again either way.
func (l *backlog) load(y monitor.Yield, c *chunk) error { return l.loadFirst(y, c, maxChunkEntries) }

// loadFirst is load for as many of the chunk's parts as have the entries that are wanted.
func (l *backlog) loadFirst(y monitor.Yield, c *chunk, wanted int) error {
	s := l.set
	switch ctx := s.monitor.Context(); {
	case s.monitor.Stopping() != nil:
		return s.monitor.Stopping()
	case c.loaded != nil:
		return y.Await(ctx, c.loaded)
	case c.unwritten != nil:
		l.restore(c, c.unwritten)
		return nil
	}
	c.loaded = make(chan struct{})
	var entries []Entry
	var rest []part
	var err error
	y.Unlocked(func() {
		if entries, rest, err = c.read(s.options.Spill, wanted); err != nil && !isLost(err) {
			retry.Brief().Wait(s.monitor.Context())
		}
	})
	close(c.loaded)
	c.loaded = nil
	switch {
	case err == nil:
		for _, e := range entries {
			s.countVolatile(e.ref, 1)
		}
		l.restore(l.splitOff(c, entries, rest), entries)
	case isLost(err):
		l.drop(c)
		if q := l.queue; q != nil {
			q.NoteMissed(c.count, false)
			s.options.Log.Error("non-persistent messages are lost, since their spill file cannot be read", "queue", q.Name, "count", c.count, "cause", err)
		}
	}
	return nil
}

// splitOff returns a chunk for the first entries of c, which keeps the rest of its parts.
func (l *backlog) splitOff(c *chunk, entries []Entry, rest []part) *chunk {
	if len(rest) == 0 {
		return c
	}
	head := &chunk{first: c.first, last: entries[len(entries)-1].position, parts: c.parts[:len(c.parts)-len(rest)]}
	c.first, c.parts, c.count = position{Lane: head.last.Lane, Sequence: head.last.Sequence + 1}, rest, c.count-len(entries)
	for _, e := range entries {
		c.bytes -= e.Bytes()
	}
	l.chunks.Set(head)
	l.set.memory.Index.Used += chunkIndexBytes
	return head
}

// loadWhenThereIsRoom is loadFirst for work that could otherwise read backlogs faster than they can be spilled again. It lets
// memory get fuller than senders do, so that they cannot keep it waiting.
func (l *backlog) loadWhenThereIsRoom(y monitor.Yield, c *chunk, wanted int) error {
	if err := l.set.awaitSpiller(y, 125); err != nil || c.gone {
		return err
	}
	return l.loadFirst(y, c, wanted)
}

// isLost tells a file that is gone or damaged from, say, a lack of descriptors.
func isLost(err error) bool {
	var system syscall.Errno
	return !errors.As(err, &system) || !system.Temporary()
}

// maxLoaders keeps thousands of consumers that come back together from each reading a chunk before any has been counted.
const maxLoaders = 4

// loadHead brings back, in the background, about so many of the entries that consumers are waiting for. Among hundreds of slow
// consumers, most of a whole chunk would be spilled again before its turn came.
func (l *backlog) loadHead(wanted int) {
	if l.wanted = wanted; l.loadingHead {
		return
	}
	p := &l.set.spiller
	l.loadingHead, p.toLoad = true, append(p.toLoad, l)
	if p.loaders < maxLoaders {
		p.loaders++
		l.set.monitor.Background(l.set.loadHeads)
	}
}

func (s *Set) loadHeads(y monitor.Yield) {
	p := &s.spiller
	for ; len(p.toLoad) > 0; y.Step() {
		l := p.toLoad[0]
		p.toLoad[0], p.toLoad = nil, p.toLoad[1:]
		if c := l.chunkFrom(position{}); c != nil {
			_ = l.loadWhenThereIsRoom(y, c, l.wanted) // It fails only when the broker stops.
		}
		l.loadingHead = false
		l.queue.scheduleDispatch()
	}
	p.loaders--
}

func (c *chunk) atRest() bool { return c.unwritten == nil && c.loaded == nil }
