package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	"golang.org/x/sync/errgroup"
)

// A library is a client library that runs in this process.
type library interface {
	// subscribe returns once subscriber number n is in force. The task gives each body to check until the last,
	// and returns once its acknowledgements are confirmed.
	subscribe(ctx context.Context, address string, w workload, n int, check *checker) (task, error)
	// publisher connects. The task publishes each body of the feed, and returns once the broker has them all.
	publisher(ctx context.Context, address string, w workload, feed *feed) (task, error)
}

// A task is a connected client: run is timed, and close is not.
type task struct {
	run   func(ctx context.Context) error
	close func()
}

// clients are a trial that runs in this process.
type clients struct {
	feed     *feed
	checkers []checker
	tasks    []task
}

func connectClients(ctx context.Context, with library, address string, w workload) (trial, error) {
	c := &clients{feed: newFeed(w), checkers: make([]checker, w.subscribers)}
	for n := range c.checkers {
		subscriber, err := with.subscribe(ctx, address, w, n, &c.checkers[n])
		if err != nil {
			c.close()
			return nil, fmt.Errorf("subscribing: %w", err)
		}
		c.tasks = append(c.tasks, subscriber)
	}
	publisher, err := with.publisher(ctx, address, w, c.feed)
	if err != nil {
		c.close()
		return nil, fmt.Errorf("connecting the publisher: %w", err)
	}
	c.tasks = append(c.tasks, publisher)
	return c, nil
}

func (c *clients) run(ctx context.Context, duration time.Duration) (tally, error) {
	group, ctx := errgroup.WithContext(ctx)
	defer time.AfterFunc(duration, c.feed.finish).Stop()
	for _, t := range c.tasks {
		group.Go(func() error { return t.run(ctx) })
	}
	err := group.Wait()
	if err != nil && !errors.Is(err, context.DeadlineExceeded) {
		return tally{}, err
	}
	seen := tally{published: c.feed.made}
	for n := range c.checkers {
		if received := c.checkers[n].received.Load(); received != seen.published {
			return tally{}, fmt.Errorf("subscriber %d had %d of %d messages", n, received, seen.published)
		}
		seen.latencies = append(seen.latencies, c.checkers[n].latencies...)
	}
	return seen, err
}

func (c *clients) close() {
	for _, t := range c.tasks {
		t.close()
	}
}
