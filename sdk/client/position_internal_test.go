package client

import (
	"testing"
	"time"

	"github.com/graftmq/graftmq/sdk"
)

func TestAPositionMovesOnlyWhenNothingIsWaiting(t *testing.T) {
	start := time.Now().Add(-time.Hour).Round(0)
	p, published := newPosition(start), start
	deliverAndCheck := func(empty bool) {
		for !p.startCheck() {
			published = published.Add(time.Millisecond)
			p.advance(&sdk.Message{Timestamp: published})
		}
		p.drained(empty)
	}
	for range 20 {
		deliverAndCheck(false)
	}
	if since, remembered := p.rewind(), len(p.lanes[laneKey{}].recent); !since.Equal(start) || remembered > 2*laneMemory {
		t.Errorf("behind a backlog it would start again at %v, and remembers %d publications", since, remembered)
	}
	deliverAndCheck(true)
	if since := p.rewind(); !since.Equal(published.Add(-clockSlack)) {
		t.Errorf("it would start again at %v, and has had all up to %v", since, published)
	}
	if !p.advance(&sdk.Message{Timestamp: start, Origin: "LATE"}) {
		t.Error("a publication that was held up at another broker passes for a repeat")
	}
}
