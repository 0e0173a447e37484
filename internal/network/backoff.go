package network

import (
	"cmp"
	"context"
	"math/rand/v2"
	"time"
)

const (
	shortestWait = 50 * time.Millisecond
	longestWait  = 10 * time.Second
)

// A Backoff spaces out attempts. Its zero value is ready for use.
type Backoff struct {
	// Longest bounds a wait. Zero means 10 s.
	Longest time.Duration
	last    time.Duration
}

// Wait waits about twice as long as the last time, and reports false if ctx ends first.
func (b *Backoff) Wait(ctx context.Context) bool {
	b.last = min(max(2*b.last, shortestWait), cmp.Or(b.Longest, longestWait))
	// Those who lost a broker together should not all come back together.
	timer := time.NewTimer(b.last - rand.N(b.last/2))
	defer timer.Stop()
	select {
	case <-timer.C:
		return true
	case <-ctx.Done():
		return false
	}
}

// Reset makes the next wait short again.
func (b *Backoff) Reset() { b.last = 0 }
