package main

import (
	"crypto/rand"
	"encoding/binary"
	"fmt"
	"iter"
	"sync/atomic"
)

// A body starts with its number, from 0, and a byte that marks the last. The rest is random.
const (
	bodyBytes = 1024
	lastMark  = 8
)

// A feed makes the bodies of one run.
type feed struct {
	made      uint64
	finishing atomic.Bool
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
type checker struct{ received atomic.Uint64 }

func (c *checker) take(body []byte) (last bool, err error) {
	due := c.received.Load()
	if len(body) != bodyBytes {
		return false, fmt.Errorf("message %d has %d bytes", due, len(body))
	}
	if number := binary.BigEndian.Uint64(body); number != due {
		return false, fmt.Errorf("message %d came when %d was due", number, due)
	}
	c.received.Add(1)
	return body[lastMark] == 1, nil
}
