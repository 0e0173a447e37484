package load

import (
	"fmt"
	"sync/atomic"
	"time"
)

func (t *trial) stream() error {
	topic := t.shape.Destination()
	if err := t.connectPublishers(topic); err != nil {
		return err
	}
	checkers, receiving := make([]*checker, t.shape.Subscribers), make([]func() error, t.shape.Subscribers)
	t.run = func(duration time.Duration) (Tally, error) { return t.publishFor(duration, checkers, receiving) }
	return t.connectEach(t.shape.Subscribers, func(i int) (err error) {
		checkers[i] = newChecker(t.feeds)
		receiving[i], err = t.subscribe(topic, checkers[i].take)
		return err
	})
}

// publishFor runs the publishers for a time, beside the tasks that receive.
func (t *trial) publishFor(duration time.Duration, checkers []*checker, tasks []func() error) (Tally, error) {
	var finishing atomic.Bool
	defer time.AfterFunc(duration, func() { finishing.Store(true) }).Stop()
	tasks = append(tasks, t.publishing(func(*feed) bool { return finishing.Load() })...)
	if t.shape.Churn {
		tasks = append(tasks, func() error { return t.churn(&finishing) })
	}
	return t.tally(checkers, t.together(tasks...))
}

// churnEvery makes 200 subscriptions and 200 temporary queues a second.
const churnEvery = 5 * time.Millisecond

func (t *trial) churn(finishing *atomic.Bool) error {
	ticker := time.NewTicker(churnEvery)
	defer ticker.Stop()
	return t.Churn(t.ctx, func(yield func(string) bool) {
		for !finishing.Load() && yield(uniqueName()) {
			<-ticker.C
		}
	})
}

func (t *trial) requestReply() error {
	requests, replies := t.shape.Destination(), Destination{Name: uniqueName()}
	if t.shape.Queue {
		replies = Destination{Name: ReplyQueue, Queue: true}
	}
	if err := t.connectPublishers(requests); err != nil {
		return err
	}
	responder, err := t.Driver.Publisher(t.ctx, t.shape, replies)
	if err != nil {
		return err
	}
	t.closeLater(responder.Close)
	// One buffer is enough, since the next request comes only when this reply has arrived.
	var reply []byte
	responding, err := t.subscribe(requests, func(body []byte) (bool, error) {
		reply = append(reply[:0], body...)
		if err := responder.Publish(t.ctx, Message{Topic: replies.Name, Body: reply}); err != nil {
			return false, err
		}
		return isLast(body), responder.Flush(t.ctx)
	})
	if err != nil {
		return err
	}
	check := newChecker(t.feeds)
	receiving, err := t.subscribe(replies, check.take)
	t.run = func(duration time.Duration) (Tally, error) {
		return t.publishFor(duration, []*checker{check}, []func() error{responding, receiving})
	}
	return err
}

func (t *trial) drain() error {
	backlog := t.shape.Destination()
	if err := t.connectPublishers(backlog); err != nil {
		return err
	}
	t.run = func(time.Duration) (Tally, error) {
		check := newChecker(t.feeds)
		receiving, err := t.subscribe(backlog, check.take)
		if err != nil {
			return Tally{}, err
		}
		return t.tally([]*checker{check}, t.together(receiving))
	}
	each := uint64(t.shape.Backlog / t.shape.Publishers)
	return t.together(t.publishing(func(f *feed) bool { return f.made+1 >= each })...)
}

func (t *trial) reconnect() error {
	topic := t.shape.Destination()
	t.run = func(duration time.Duration) (seen Tally, _ error) {
		for started := time.Now(); seen.Count == 0 || time.Since(started) < duration; {
			latencies, err := t.storm(topic)
			if err != nil {
				return Tally{}, fmt.Errorf("after %d connections: %w", seen.Count, err)
			}
			seen.Count, seen.Latencies = seen.Count+uint64(t.shape.Subscribers), append(seen.Latencies, latencies...)
		}
		return seen, nil
	}
	return t.connectPublishers(topic)
}

// storm connects every subscriber, proves its subscription with a message, and disconnects it. It returns how long
// each took to connect and subscribe.
func (t *trial) storm(topic Destination) ([]time.Duration, error) {
	wave := &trial{Clients: t.Clients, shape: t.shape, ctx: t.ctx, fail: t.fail, feeds: t.feeds, publishers: t.publishers}
	defer wave.closeAll()
	for _, f := range t.feeds {
		f.made = 0
	}
	n := t.shape.Subscribers
	checkers, receiving, latencies := make([]*checker, n), make([]func() error, n), make([]time.Duration, n)
	err := wave.connectEach(n, func(i int) (err error) {
		started := time.Now()
		checkers[i] = newChecker(t.feeds)
		receiving[i], err = wave.subscribe(topic, checkers[i].take)
		latencies[i] = time.Since(started)
		return err
	})
	if err != nil {
		return nil, err
	}
	_, err = wave.tally(checkers, wave.together(append(receiving, wave.publishing(func(*feed) bool { return true })...)...))
	return latencies, err
}
