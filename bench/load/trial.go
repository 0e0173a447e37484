package load

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

// Clients is a Connector whose clients run in this process.
type Clients struct {
	Driver Driver
	// Churn makes and ends one subscription and one temporary queue for each name. Only shapes with Churn need it.
	Churn func(ctx context.Context, names iter.Seq[string]) error
}

// A trial holds what every pattern needs. The first failure ends its context, and so interrupts all its clients.
type trial struct {
	Clients
	shape Shape
	ctx   context.Context
	fail  context.CancelCauseFunc
	run   func(duration time.Duration) (Tally, error)

	feeds      []*feed
	publishers []Publisher

	mutex   sync.Mutex
	closers []func()
}

// Connect implements Connector.
func (c Clients) Connect(ctx context.Context, s Shape) (Trial, error) {
	t := &trial{Clients: c, shape: s.WithDefaults()}
	t.ctx, t.fail = context.WithCancelCause(ctx)
	prepare := map[Pattern]func() error{Stream: t.stream, RequestReply: t.requestReply, Drain: t.drain, Replay: t.drain, Reconnect: t.reconnect}
	if err := prepare[s.Pattern](); err != nil {
		t.Close()
		return nil, err
	}
	return t, nil
}

func (t *trial) Run(duration time.Duration) (Tally, error) { return t.run(duration) }

func (t *trial) Close() {
	t.closeAll()
	t.fail(nil)
}

func (t *trial) closeLater(closer func()) {
	t.mutex.Lock()
	defer t.mutex.Unlock()
	t.closers = append(t.closers, closer)
}

func (t *trial) closeAll() {
	var closing sync.WaitGroup
	for _, closer := range t.closers {
		closing.Go(closer)
	}
	closing.Wait()
}

// together runs the tasks at once, and returns the first failure when all have ended.
func (t *trial) together(tasks ...func() error) error {
	var running sync.WaitGroup
	for _, task := range tasks {
		running.Go(func() {
			if err := task(); err != nil {
				t.fail(err)
			}
		})
	}
	running.Wait()
	return context.Cause(t.ctx)
}

// connectEach calls connect with 0 to n-1. Only so many connect at once as fit in a listener's usual backlog, since
// beyond that the kernel makes a client wait for a second.
func (t *trial) connectEach(n int, connect func(i int) error) error {
	var next atomic.Int64
	return t.together(slices.Repeat([]func() error{func() error {
		for i := int(next.Add(1)) - 1; i < n; i = int(next.Add(1)) - 1 {
			if err := connect(i); err != nil {
				return fmt.Errorf("connecting: %w", err)
			}
		}
		return nil
	}}, min(n, 64))...)
}

func (t *trial) connectPublishers(to Destination) error {
	topics := topicNames(to.Name, t.shape.Topics)
	t.feeds, t.publishers = make([]*feed, t.shape.Publishers), make([]Publisher, t.shape.Publishers)
	return t.connectEach(t.shape.Publishers, func(i int) error {
		p, err := t.Driver.Publisher(t.ctx, t.shape, to)
		if err != nil {
			return err
		}
		t.closeLater(p.Close)
		held := 0
		if holder, ok := p.(Holder); ok {
			held = holder.Holds()
		}
		t.feeds[i], t.publishers[i] = newFeed(t.shape, i, topics, held), p
		return nil
	})
}

// subscribe returns the task that receives.
func (t *trial) subscribe(from Destination, take Take) (func() error, error) {
	if t.shape.Topics > 1 {
		from.Name += "/#"
	}
	s, err := t.Driver.Subscriber(t.ctx, t.shape, from, uniqueName(), take)
	if err != nil {
		return nil, err
	}
	t.closeLater(s.Close)
	return func() error { return s.Receive(t.ctx) }, nil
}

// publishing returns a task for each publisher, which sends until isLast says so.
func (t *trial) publishing(isLast func(*feed) bool) (tasks []func() error) {
	for i, f := range t.feeds {
		tasks = append(tasks, func() error { return f.publish(t.ctx, t.publishers[i], func() bool { return isLast(f) }) })
	}
	return tasks
}

// tally fails unless each checker has had all that was published. It adds that to the reason for a failure.
func (t *trial) tally(checkers []*checker, failure error) (seen Tally, _ error) {
	for _, f := range t.feeds {
		seen.Count += f.made
	}
	for n, c := range checkers {
		if received := c.received.Load(); received != seen.Count {
			return Tally{}, errors.Join(failure, fmt.Errorf("subscriber %d had %d of %d messages", n, received, seen.Count))
		}
		seen.Latencies = append(seen.Latencies, c.latencies...)
	}
	if t.shape.CountDeliveries {
		seen.Count *= uint64(len(checkers))
	}
	return seen, failure
}
