package queue

import (
	"cmp"
	"time"

	"github.com/graftmq/graftmq/internal/format"
	"github.com/graftmq/graftmq/internal/monitor"
)

// statistics are all that a put or a get pays for them. What has been removed follows from them and the depth.
type statistics struct {
	lastPut, lastGet monitor.Stamp
	expired          uint64
	// These three are since the last reset.
	puts      uint64
	highDepth int
	reset     *statisticsReset // nil if they started from an empty queue
}

type statisticsReset struct {
	at      time.Time
	depth   int
	expired uint64
}

func (s *statistics) notePut(depth int, now monitor.Stamp) {
	s.puts++
	s.highDepth, s.lastPut = max(s.highDepth, depth), now
}

// Activity returns when a message last came and last went to a consumer, and how many have expired.
func (q *Queue) Activity() (lastPut, lastGet time.Time, expired uint64) {
	return q.statistics.lastPut.Time(), q.statistics.lastGet.Time(), q.statistics.expired
}

// Statistics are what a queue has done since they were last reset.
type Statistics struct {
	Interval time.Duration
	// Removed counts the messages that have left in any way but expiry.
	Put, Removed uint64
	HighDepth    int
}

// ResetStatistics returns the queue's statistics, and starts them again. They began no earlier than start.
func (q *Queue) ResetStatistics(start time.Time) Statistics {
	s, now, depth := &q.statistics, q.set.monitor.Now(), q.backlog.depth
	since := cmp.Or(s.reset, &statisticsReset{})
	ended := Statistics{
		Interval: min(now.Sub(start), now.Sub(since.at)), Put: s.puts, HighDepth: max(s.highDepth, since.depth),
		Removed: uint64(max(int64(since.depth-depth)+int64(s.puts)-int64(s.expired-since.expired), 0)),
	}
	s.puts, s.highDepth, s.reset = 0, 0, &statisticsReset{now, depth, s.expired}
	return ended
}

// Oldest returns when the longest waiting message was put, counting those that consumers hold but not those that are
// delayed. It is zero if there is none.
func (q *Queue) Oldest(y monitor.Yield) (time.Time, error) {
	l, oldest := q.backlog, q.oldestHeld()
	for from := (position{}); l.depth > l.held && from.Before(endOfReady); {
		first, found, err := q.First(y, from, endOfReady)
		if err != nil {
			return time.Time{}, err
		}
		if !found {
			break
		}
		// The head of each lane is its oldest.
		oldest, from = min(oldest, first.Arrived), position{Lane: first.Lane + 1}
	}
	if oldest == format.Never {
		return time.Time{}, nil
	}
	return oldest.Time(), nil
}

// oldestHeld looks through each session's deliveries once at most, since messages wait for the lock meanwhile.
func (q *Queue) oldestHeld() format.Instant {
	oldest, unseen, searched := format.Never, q.backlog.held, map[*Outbox]bool{}
	for _, c := range q.Consumers() {
		if unseen == 0 || searched[c.outbox] {
			continue
		}
		searched[c.outbox] = true
		for _, d := range c.outbox.unsettled.From(0) {
			if d.backlog == q.backlog {
				oldest, unseen = min(oldest, d.entry.Arrived), unseen-1
			}
		}
	}
	return oldest
}

func (s *Set) countDelivery(e Entry) {
	const oneIn = 61 // a prime, so that no fan-out keeps picking the same subscriber
	if s.counts.Delivered%oneIn == 0 {
		s.options.Waited(s.waited(e))
	}
	s.counts.Delivered++
}

func (s *Set) waited(e Entry) time.Duration {
	// A copy that came straight from its sender has a finer clock than its queue's.
	now := s.monitor.Now()
	return max(min(now.Sub(e.message.Timestamp), now.Sub(e.Arrived.Time())), 0)
}
