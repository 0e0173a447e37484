package load

import (
	"cmp"
	"context"
	"crypto/rand"
	"math"
	"sync"
	"sync/atomic"
	"time"

	"github.com/graftmq/graftmq/sdk"
	"github.com/graftmq/graftmq/sdk/client"
)

// maxBytesInFlight bounds the memory of a publisher's bodies.
const maxBytesInFlight = 32 << 20

type publisher struct {
	run    *Run
	index  int
	client *client.Client
	// free has the slots whose messages have been answered.
	free     chan *slot
	accepted atomic.Uint64
	refused  atomic.Bool

	// mu is for a run that is given up while answers still come.
	mu      sync.Mutex
	latency Histogram
	refusal error
}

// A slot is the place of one message in flight.
type slot struct {
	body     []byte
	answered func(sdk.Result)
}

func (r *Run) addPublisher(ctx context.Context) error {
	c, err := client.Connect(ctx, r.plan.Client)
	if err != nil {
		return err
	}
	p := &publisher{run: r, index: len(r.publishers), client: c}
	r.publishers = append(r.publishers, p)
	if limit := c.Info().MaxBodyBytes; r.plan.Size > limit {
		return sdk.Errorf(sdk.ReasonTooBigForBroker,
			"the size is %d and the broker's MAXMSGL is %d; raise it with ALTER QMGR MAXMSGL(n)", r.plan.Size, limit)
	}
	p.free = make(chan *slot, min(r.plan.InFlight, maxBytesInFlight/r.plan.Size+1))
	for range cap(p.free) {
		s := &slot{body: make([]byte, r.plan.Size)}
		rand.Read(s.body)
		s.answered = func(result sdk.Result) { p.answered(s, result.Err) }
		p.free <- s
	}
	return nil
}

// publish sends until publishing ends or its share is sent, and then waits for the answers until working ends.
func (p *publisher) publish(publishing, working context.Context) error {
	plan := &p.run.plan
	send := sdk.Send{Message: plan.Message, ExplicitPersistence: true}
	pace := pace{started: p.run.started, rate: plan.Rate}
	// The publishers take turns at the places in one schedule.
	for place, number := p.index, uint64(1); place < cmp.Or(plan.Count, math.MaxInt); place, number = place+plan.Publishers, number+1 {
		if !pace.await(publishing, place) || p.refused.Load() {
			break
		}
		s := p.takeSlot(publishing)
		if s == nil {
			break
		}
		label{p.run.id, uint32(p.index), number, pace.due(place)}.writeTo(s.body)
		send.Message.Body = s.body
		if err := p.client.SendAsync(working, send, s.answered); err != nil {
			return err
		}
	}
	err := p.client.Flush(working)
	p.mu.Lock()
	defer p.mu.Unlock()
	return cmp.Or(p.refusal, err)
}

func (p *publisher) takeSlot(ctx context.Context) *slot {
	if len(p.free) > 0 {
		return <-p.free
	}
	select {
	case s := <-p.free:
		return s
	case <-ctx.Done():
		return nil
	}
}

func (p *publisher) answered(s *slot, err error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if err == nil {
		p.latency.add(time.Since(p.run.started) - labelOf(s.body).due)
		p.accepted.Add(1)
	} else {
		p.refusal = cmp.Or(p.refusal, err)
		p.refused.Store(true)
	}
	p.free <- s
}

// A pace is a schedule of so many messages a second, or none if that is zero.
type pace struct {
	started time.Time
	rate    float64
	woke    time.Duration
}

func (p *pace) scheduled(place int) time.Duration {
	const longest = float64(math.MaxInt64 / 2)
	return time.Duration(min(float64(place)/p.rate*float64(time.Second), longest))
}

// await waits for a place in the schedule, and reports whether ctx allows it.
func (p *pace) await(ctx context.Context, place int) bool {
	if p.rate == 0 {
		return ctx.Err() == nil
	}
	if early := p.scheduled(place) - time.Since(p.started); early > 0 {
		select {
		case <-time.After(early):
		case <-ctx.Done():
		}
		p.woke = time.Since(p.started)
	}
	return ctx.Err() == nil
}

// due is what a message's latency counts from. Time that the broker holds the publisher up counts against every
// message that it makes late. Time that the publisher oversleeps does not.
func (p *pace) due(place int) time.Duration {
	if p.rate == 0 {
		return time.Since(p.started)
	}
	return max(p.scheduled(place), p.woke)
}
