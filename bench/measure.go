package main

import (
	"context"
	"fmt"
	"os"
	"runtime"
	"time"
)

// patience is how long after the publisher should have stopped a run is taken to have lost messages.
const patience = 2 * time.Minute

// A result is one run.
type result struct {
	count     float64
	elapsed   time.Duration
	latencies []time.Duration
	used      usage
}

func (r result) rate() float64 { return r.count / r.elapsed.Seconds() }

// microseconds is a processor time for each message.
func (r result) microseconds(cpu time.Duration) float64 { return float64(cpu.Microseconds()) / r.count }

func (r result) cpu() float64 { return r.microseconds(r.used.broker + r.used.clients) }

func (r result) String() string {
	return fmt.Sprintf("%.0f/s, each taking %.2f µs in the broker and %.2f µs in clients",
		r.rate(), r.microseconds(r.used.broker), r.microseconds(r.used.clients))
}

// measure runs w once on a new broker.
func measure(ctx context.Context, programs *programs, s system, w workload, duration time.Duration) (result, error) {
	dir, err := os.MkdirTemp(programs.dir, "run-")
	if err != nil {
		return result{}, err
	}
	defer os.RemoveAll(dir)
	broker, err := s.start(ctx, programs, w, dir)
	if err != nil {
		return result{}, err
	}
	defer broker.stop()
	ctx, cancel := context.WithTimeout(ctx, duration+patience)
	defer cancel()
	clients, err := s.connect(ctx, programs, broker, w)
	if err != nil {
		return result{}, fmt.Errorf("%w\n%s", err, broker.log())
	}
	defer clients.close()

	meter, err := newMeter(ctx, broker)
	if err != nil {
		return result{}, err
	}
	runtime.GC()
	before, err := meter.read(ctx)
	if err != nil {
		return result{}, err
	}
	started := time.Now()
	seen, err := clients.run(ctx, duration)
	if err != nil {
		return result{}, fmt.Errorf("%w\n%s", err, broker.log())
	}
	r := result{count: float64(seen.published), elapsed: time.Since(started), latencies: seen.latencies}
	if w.countDeliveries {
		r.count *= float64(w.subscribers)
	}
	after, err := meter.read(ctx)
	r.used = usage{after.broker - before.broker, after.clients - before.clients}
	return r, err
}
