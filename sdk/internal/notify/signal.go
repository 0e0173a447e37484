// Package notify has a condition variable whose wait ends with a context.
package notify

import (
	"context"
	"sync"
)

// A Signal tells waiters that something guarded by a mutex has changed. Its methods are called with that mutex
// held. The zero Signal is ready to use, and costs nothing while nobody waits.
type Signal struct{ changed chan struct{} }

// Wait unlocks mu until the next Broadcast, or until ctx ends, when it returns ctx's error.
func (s *Signal) Wait(ctx context.Context, mu *sync.Mutex) error {
	if s.changed == nil {
		s.changed = make(chan struct{})
	}
	changed := s.changed
	mu.Unlock()
	defer mu.Lock()
	select {
	case <-changed:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// Broadcast wakes all that wait.
func (s *Signal) Broadcast() {
	if s.changed != nil {
		close(s.changed)
		s.changed = nil
	}
}
