package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"runtime"
	"time"

	"golang.org/x/sync/errgroup"
)

// patience is how long after the publisher should have stopped a run is taken to have lost messages.
const patience = time.Minute

// A result is one run.
type result struct {
	count   float64
	elapsed time.Duration
	// brokerCPU covers the broker and its children from start to exit, and clientCPU only the timed part.
	brokerCPU, clientCPU time.Duration
}

func (r result) rate() float64 { return r.count / r.elapsed.Seconds() }

// microseconds is a processor time for each message.
func (r result) microseconds(cpu time.Duration) float64 { return float64(cpu.Microseconds()) / r.count }

func (r result) cpu() float64 { return r.microseconds(r.brokerCPU + r.clientCPU) }

func (r result) String() string {
	return fmt.Sprintf("%.0f/s, each taking %.1f µs in the broker and %.1f µs in clients",
		r.rate(), r.microseconds(r.brokerCPU), r.microseconds(r.clientCPU))
}

// measure runs w once on a new broker.
func measure(ctx context.Context, programs *programs, s system, w workload, duration time.Duration) (result, error) {
	dir, err := os.MkdirTemp(programs.dir, "run-")
	if err != nil {
		return result{}, err
	}
	defer os.RemoveAll(dir)
	broker, err := s.start(ctx, programs, dir)
	if err != nil {
		return result{}, err
	}
	r, err := load(ctx, broker.address, s, w, duration)
	broker.stop()
	if err != nil {
		return result{}, fmt.Errorf("%w\n%s", err, broker.log())
	}
	r.brokerCPU = broker.command.ProcessState.UserTime() + broker.command.ProcessState.SystemTime()
	return r, nil
}

func load(ctx context.Context, address string, s system, w workload, duration time.Duration) (result, error) {
	ctx, cancel := context.WithTimeout(ctx, duration+patience)
	defer cancel()
	var tasks []task
	defer func() {
		for _, t := range tasks {
			t.close()
		}
	}()
	checkers := make([]checker, w.subscribers)
	for n := range checkers {
		subscriber, err := s.subscribe(ctx, address, w, n, &checkers[n])
		if err != nil {
			return result{}, fmt.Errorf("subscribing: %w", err)
		}
		tasks = append(tasks, subscriber)
	}
	feed := new(feed)
	publisher, err := s.publisher(ctx, address, w, feed)
	if err != nil {
		return result{}, fmt.Errorf("connecting the publisher: %w", err)
	}
	tasks = append(tasks, publisher)

	runtime.GC()
	cpuBefore, err := ownCPU()
	if err != nil {
		return result{}, err
	}
	group, groupCtx := errgroup.WithContext(ctx)
	started := time.Now()
	defer time.AfterFunc(duration, feed.finish).Stop()
	for _, t := range tasks {
		group.Go(func() error { return t.run(groupCtx) })
	}
	err = group.Wait()
	elapsed := time.Since(started)
	cpuAfter, cpuErr := ownCPU()
	if err = errors.Join(err, cpuErr); err != nil && !errors.Is(err, context.DeadlineExceeded) {
		return result{}, err
	}
	for n := range checkers {
		if received := checkers[n].received.Load(); received != feed.made {
			return result{}, fmt.Errorf("subscriber %d had %d of %d messages", n, received, feed.made)
		}
	}
	count := float64(feed.made)
	if w.countDeliveries {
		count *= float64(w.subscribers)
	}
	return result{count: count, elapsed: elapsed, clientCPU: cpuAfter - cpuBefore}, err
}
