package userlimit

import (
	"context"
	"slices"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"

	"github.com/graftmq/graftmq/sdk"
)

// stepsPerSecond is how often a sender that is over its rate gets some messages through.
const stepsPerSecond = 20

// A pace is the buckets that each of a user's messages is taken from. A bucket holds one second's worth.
type pace struct {
	buckets []*rate.Limiter
	bounds  []bound
	// replaced is closed when the user's limits change.
	replaced chan struct{}
}

func (a *account) setPace() {
	var next pace
	for _, m := range a.meters {
		if m.bucket != nil {
			next.buckets, next.bounds = append(next.buckets, m.bucket), append(next.bounds, m.bounds[Rate])
		}
	}
	old := a.pace.Load()
	switch {
	case old != nil && slices.Equal(old.buckets, next.buckets):
		return
	case next.buckets == nil:
		a.pace.Store(nil)
	default:
		next.replaced = make(chan struct{})
		a.pace.Store(&next)
	}
	if old != nil {
		close(old.replaced)
	}
}

// take waits until some of the wanted messages may be sent, and returns how many.
func (c *Connection) take(ctx context.Context, wanted int) (int, error) {
	a := c.account
	for p := a.pace.Load(); p != nil; p = a.pace.Load() {
		now, n := time.Now(), wanted
		for _, bucket := range p.buckets {
			n = min(n, max(int(bucket.TokensAt(now)), bucket.Burst()/stepsPerSecond, 1))
		}
		var delay time.Duration
		var slowest bound
		reservations := make([]*rate.Reservation, len(p.buckets))
		for i, bucket := range p.buckets {
			if reservations[i] = bucket.ReserveN(now, n); reservations[i].DelayFrom(now) > delay {
				delay, slowest = reservations[i].DelayFrom(now), p.bounds[i]
			}
		}
		if delay == 0 || p.wait(ctx, delay) {
			if a.sent.Add(uint64(n)); delay > 0 {
				a.delayed.Add(uint64(n))
				c.table.note(a, Rate, slowest, n, "a user is slowed to its rate")
			}
			return n, nil
		}
		for _, r := range reservations {
			r.Cancel()
		}
		if ctx.Err() != nil {
			return 0, context.Cause(ctx)
		}
	}
	return wanted, nil
}

// wait reports false if it was cut short.
func (p *pace) wait(ctx context.Context, delay time.Duration) bool {
	select {
	case <-time.After(delay):
		return true
	case <-p.replaced:
	case <-ctx.Done():
	}
	return false
}

// A Sender is the part of a session that sends.
type Sender interface {
	Send(ctx context.Context, batch []sdk.Send, done func([]sdk.Result))
	Commit(ctx context.Context, tx sdk.Transaction, done func([]sdk.Result, error))
}

func (c *Connection) isPaced() bool { return c != nil && c.account.pace.Load() != nil }

// Send is [sdk.Session.Send] at the user's rate. It waits on its caller's goroutine with no lock held, and passes a large
// batch on in pieces, so that the messages flow evenly.
func (c *Connection) Send(ctx context.Context, to Sender, batch []sdk.Send, done func([]sdk.Result)) {
	if c.isPaced() && len(batch) > 0 {
		c.sendInPieces(ctx, to, batch, done)
	} else {
		to.Send(ctx, batch, done)
	}
}

func (c *Connection) sendInPieces(ctx context.Context, to Sender, batch []sdk.Send, done func([]sdk.Result)) {
	results := make([]sdk.Result, len(batch))
	var answered atomic.Int64
	for next := 0; next < len(results); {
		first := next
		n, err := c.take(ctx, len(results)-first)
		piece := batch[first : first+n]
		if next += n; err != nil {
			// The rest fail. Their empty piece puts the answer behind those of earlier sends.
			for ; next < len(results); next++ {
				results[next].Err = err
			}
		}
		count := next - first
		to.Send(ctx, piece, func(some []sdk.Result) {
			copy(results[first:], some)
			if int(answered.Add(int64(count))) == len(results) && done != nil {
				done(results)
			}
		})
	}
}

// Commit is [sdk.Session.Commit] at the user's rate. A transaction waits until the rate allows all its messages.
func (c *Connection) Commit(ctx context.Context, to Sender, tx sdk.Transaction, done func([]sdk.Result, error)) {
	for left := len(tx.Sends); left > 0 && c.isPaced(); {
		n, err := c.take(ctx, left)
		if err != nil {
			// An empty send puts the answer behind those of earlier sends.
			to.Send(ctx, nil, func([]sdk.Result) {
				if done != nil {
					done(nil, err)
				}
			})
			return
		}
		left -= n
	}
	to.Commit(ctx, tx, done)
}
