package core

import (
	"context"
	"math"
	"time"
)

// An instant is a time in Unix milliseconds, which is what queues keep for each message.
type instant int64

const never = instant(math.MaxInt64)

// instantOf rounds up, so that nothing happens early. The zero time is never.
func instantOf(t time.Time) instant {
	if t.IsZero() {
		return never
	}
	return instant(t.Add(time.Millisecond - 1).UnixMilli())
}

func (i instant) time() time.Time { return time.UnixMilli(int64(i)) }

func (i instant) reached(now time.Time) bool { return i != never && int64(i) <= now.UnixMilli() }

// A stamp is when something last happened, in a third of the room of a time.Time. Zero is not yet.
type stamp int64

func stampOf(t time.Time) stamp { return stamp(t.UnixNano()) }

func (s stamp) time() time.Time {
	if s == 0 {
		return time.Time{}
	}
	return time.Unix(0, int64(s))
}

// An alarm runs a function under the broker's lock at a set time. The zero alarm is off.
type alarm struct{ timer *time.Timer }

func (a *alarm) set(b *Broker, at time.Time, ring func()) {
	a.cancel()
	var timer *time.Timer
	timer = time.AfterFunc(at.Sub(b.now), func() {
		b.lock()
		defer b.unlock()
		// A timer that was replaced while it waited for the lock stays silent.
		if a.timer == timer && b.stopped == nil {
			a.timer = nil
			ring()
		}
	})
	a.timer = timer
}

func (a *alarm) cancel() {
	if a.timer != nil {
		a.timer.Stop()
		a.timer = nil
	}
}

// A backoff spaces out attempts: 5 ms at first, doubling up to half a second.
type backoff time.Duration

// wait reports false if ctx ended first.
func (d *backoff) wait(ctx context.Context) bool {
	*d = min(max(2**d, backoff(5*time.Millisecond)), backoff(500*time.Millisecond))
	select {
	case <-time.After(time.Duration(*d)):
		return true
	case <-ctx.Done():
		return false
	}
}

// keepHouse forgets idle topics and publishers, and logs notices. It runs without the lock.
func (b *Broker) keepHouse() {
	ticker := time.NewTicker(time.Second)
	defer ticker.Stop()
	for seconds := 1; ; seconds++ {
		select {
		case <-b.ctx.Done():
			return
		case <-ticker.C:
		}
		b.lock()
		b.forgetIdleTopics()
		if seconds%60 == 0 {
			b.forgetIdlePublishers()
		}
		notices := b.notices.take()
		b.unlock()
		b.logNotices(notices)
	}
}
