package main

import (
	"crypto/rand"
	"encoding/binary"
	"fmt"
	"iter"
	"sync/atomic"
	"time"
)

// A body starts with its number, from 0, a byte that marks the last, and when it was made or else 0. The rest
// is random.
const (
	bodyBytes = 1024
	lastMark  = 8
	stampAt   = 9
)

var epoch = time.Now()

// A feed makes the bodies of one run.
type feed struct {
	made       uint64
	finishing  atomic.Bool
	stampEvery uint64
}

func newFeed(w workload) *feed {
	if w.persistent {
		return &feed{stampEvery: 1}
	}
	// Reading the clock is a measurable share of a fast message's cost. A prime never falls in step with a batch.
	return &feed{stampEvery: 17}
}

// finish makes the next body the last.
func (f *feed) finish() { f.finishing.Store(true) }

// bodies yields each body, which stays unchanged until held more have followed it.
func (f *feed) bodies(held int) iter.Seq[[]byte] {
	ring := make([]byte, (held+1)*bodyBytes)
	rand.Read(ring)
	return func(yield func([]byte) bool) {
		for at, last := 0, false; !last; at = (at + bodyBytes) % len(ring) {
			body := ring[at : at+bodyBytes]
			binary.BigEndian.PutUint64(body, f.made)
			var stamp time.Duration
			if f.made%f.stampEvery == 0 {
				stamp = time.Since(epoch)
			}
			binary.BigEndian.PutUint64(body[stampAt:], uint64(stamp))
			body[lastMark] = 0
			if last = f.finishing.Load(); last {
				body[lastMark] = 1
			}
			if f.made++; !yield(body) {
				return
			}
		}
	}
}

// A checker sees that one subscriber gets every body once and in order.
type checker struct {
	received  atomic.Uint64
	latencies []time.Duration
}

func (c *checker) take(body []byte) (last bool, err error) {
	due := c.received.Load()
	if len(body) != bodyBytes {
		return false, fmt.Errorf("message %d has %d bytes", due, len(body))
	}
	if number := binary.BigEndian.Uint64(body); number != due {
		return false, fmt.Errorf("message %d came when %d was due", number, due)
	}
	if stamp := binary.BigEndian.Uint64(body[stampAt:]); stamp != 0 {
		c.latencies = append(c.latencies, time.Since(epoch)-time.Duration(stamp))
	}
	c.received.Add(1)
	return body[lastMark] == 1, nil
}
