package repository

import (
	"context"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/graftmq/graftmq/internal/network/cluster"
)

const (
	meetingInterval = time.Second
	meetingTimeout  = 3 * time.Second
)

// A question with nothing set asks only for the other's standing, which is the answer to them all.
type question struct {
	// Join asks for a seat, for the peer port at this URL.
	Join string `json:",omitempty"`
	// TakeOver asks a learner to promote itself, since the voter is retiring.
	TakeOver bool `json:",omitempty"`
}

// A meeting is one peer's standing, or why it is not known.
type meeting struct {
	standing
	peer cluster.Peer
	err  error
}

func meetPeers(ctx context.Context, registry *cluster.Registry) []meeting {
	ctx, cancel := context.WithTimeout(ctx, meetingTimeout)
	defer cancel()
	peers := registry.Peers()
	meetings := make([]meeting, len(peers))
	var all sync.WaitGroup
	for i, peer := range peers {
		all.Go(func() {
			m := &meetings[i]
			m.peer = peer
			m.Broker, m.err = registry.Ask(ctx, peer, question{}, &m.standing)
		})
	}
	all.Wait()
	return meetings
}

func standingsOf(meetings []meeting) (standings []standing) {
	for _, m := range meetings {
		if m.err == nil {
			standings = append(standings, m.standing)
		}
	}
	return standings
}

// every runs work until ctx ends: about once a second, and sooner on news. Its waits vary, so that two repositories
// that get in each other's way do not go on doing so.
func every(ctx context.Context, news <-chan struct{}, work func()) {
	const rest = meetingInterval / 20
	for ctx.Err() == nil {
		work()
		select {
		case <-time.After(rest + rand.N(rest)):
		case <-ctx.Done():
		}
		select {
		case <-time.After(meetingInterval):
		case <-news:
		case <-ctx.Done():
		}
	}
}
