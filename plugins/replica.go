package plugins

import (
	"context"
	"maps"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/graftmq/graftmq/sdk"
	"github.com/graftmq/graftmq/sdk/host"
)

// A replica is one instance's copy of an engine's filters, with the changes that have yet to reach it.
type replica struct {
	*host.Matcher

	// The replica is up to date when applied has reached noted.
	noted, applied atomic.Uint64

	// updating is held across calls of the plugin; mu never is.
	updating sync.Mutex

	mu       sync.Mutex
	toAdd    map[sdk.FilterID]host.Filter
	toRemove []host.Filter
	// broken is set once the replica has missed a change, and so can never be up to date again.
	broken error
}

func newReplica(matcher *host.Matcher) *replica {
	return &replica{Matcher: matcher, toAdd: map[sdk.FilterID]host.Filter{}}
}

func (r *replica) add(filter host.Filter) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.toAdd[filter.ID] = filter
	r.noted.Add(1)
}

func (r *replica) remove(filter host.Filter) {
	r.mu.Lock()
	defer r.mu.Unlock()
	// Cancelling an addition bounds the backlog while subscribers come and go and nobody publishes.
	if _, waiting := r.toAdd[filter.ID]; waiting {
		delete(r.toAdd, filter.ID)
	} else {
		r.toRemove = append(r.toRemove, filter)
	}
	r.noted.Add(1)
}

func (r *replica) abandon() { r.fail(errRetired) }

func (r *replica) fail(cause error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.broken = cause
	r.noted.Add(1)
}

// catchUp returns once the plugin has every change that was noted before the call.
func (r *replica) catchUp(ctx context.Context) (refused []sdk.FilterFailure, err error) {
	wanted := r.noted.Load()
	if r.applied.Load() >= wanted {
		return nil, nil
	}
	r.updating.Lock()
	defer r.updating.Unlock()
	if r.applied.Load() >= wanted {
		return nil, nil
	}

	r.mu.Lock()
	add, remove, noted, broken := r.toAdd, r.toRemove, r.noted.Load(), r.broken
	r.toAdd, r.toRemove = map[sdk.FilterID]host.Filter{}, nil
	r.mu.Unlock()
	if broken != nil {
		return nil, broken
	}
	if refused, err = r.Update(ctx, slices.Collect(maps.Values(add)), remove); err != nil {
		r.fail(err)
		return nil, err
	}
	r.applied.Store(noted)
	return refused, nil
}
