//go:build linux

package pair_test

import (
	"context"
	"flag"
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/graftmq/graftmq/internal/brokertest"
	"github.com/graftmq/graftmq/internal/pgtest"
	"github.com/graftmq/graftmq/sdk"
	"github.com/graftmq/graftmq/sdk/client"
)

var backlog = flag.Int("backlog", 100_000, "the number of 1 KiB messages that wait in BenchmarkFailOver's second half")

const defaultLease = 5 * time.Second

// kibibyte is a body that PostgreSQL cannot compress.
var kibibyte = func() []byte {
	body := make([]byte, 1024)
	_, _ = rand.NewChaCha8([32]byte{}).Read(body) // It never fails.
	return body
}()

// BenchmarkFailOver measures, with the default lease and client, the time from a fault until the standby is ready, and
// until a client that was connected to the owner has had a persistent message accepted.
func BenchmarkFailOver(b *testing.B) {
	for _, depth := range []int{0, *backlog} {
		for _, f := range []struct {
			name  string
			cause func(owner *instance) (undo func())
		}{
			{"kill", func(owner *instance) func() { owner.Kill(); return owner.Launch }},
			{"freeze", (*instance).freeze},
			{"cut", func(owner *instance) func() { owner.link.Cut(); return owner.link.Heal }},
		} {
			b.Run(fmt.Sprintf("backlog=%d/%s", depth, f.name), func(b *testing.B) { measureFailOver(b, depth, f.cause) })
		}
	}
}

func measureFailOver(b *testing.B, depth int, cause func(*instance) func()) {
	p := newPair(b, pgtest.Start(b).NewDatabase(b), defaultLease)
	p.start("DEFINE QLOCAL(Q) MAXDEPTH(999999999)")
	c, message := p.client(client.Options{}), sdk.Message{Body: kibibyte, Persistent: true}
	for range depth {
		must(b, c.SendAsync(b.Context(), sdk.Send{Queue: "Q", Message: message}, nil))
	}
	must(b, c.Flush(b.Context()))

	var ready, served, slowest time.Duration
	for b.Loop() {
		owner, standby := p.settle()
		must(b, c.Put(b.Context(), "Q", message))
		takeOvers, start := standby.TakeOvers(), time.Now()
		undo := cause(owner)
		var put errgroup.Group
		put.Go(func() error {
			err := c.Put(b.Context(), "Q", message)
			served, slowest = served+time.Since(start), max(slowest, time.Since(start))
			return err
		})
		brokertest.Eventually(b, "the standby is ready", func() bool { return standby.TakeOvers() > takeOvers })
		ready += time.Since(start)
		must(b, put.Wait())
		undo()
	}
	p.settle()
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(ready.Seconds()/float64(b.N), "s-to-ready")
	b.ReportMetric(served.Seconds()/float64(b.N), "s-to-served")
	b.ReportMetric(slowest.Seconds(), "s-to-served-at-worst")
}

// BenchmarkDurable1 is the workload durable-1 on both stores, in turns: persistent messages of 1 KiB, 64 in flight, to
// one durable subscriber that acknowledges them.
func BenchmarkDurable1(b *testing.B) {
	const turn = 20_000
	for _, mode := range []string{brokertest.Process, brokertest.Linked} {
		b.Run(mode, func(b *testing.B) {
			onWAL := durable1(b, mode, nil)
			onPostgres := durable1(b, mode, storeSettings(pgtest.Start(b).NewDatabase(b).URL(), defaultLease))
			var wal, postgres time.Duration
			for b.Loop() {
				wal, postgres = wal+onWAL(turn), postgres+onPostgres(turn)
			}
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(float64(b.N*turn)/wal.Seconds(), "wal-messages/s")
			b.ReportMetric(float64(b.N*turn)/postgres.Seconds(), "postgres-messages/s")
			b.ReportMetric(wal.Seconds()/postgres.Seconds(), "postgres/wal")
		})
	}
}

// durable1 starts a broker. What it returns times messages until their acknowledgements are on disk.
func durable1(b *testing.B, mode string, settings []string) func(messages int) time.Duration {
	broker := brokertest.Start(b, brokertest.Options{Binary: true, Mode: mode, Settings: settings, MQSC: "DEFINE SUB(S) TOPICSTR('bench')"})
	publisher, subscriber := broker.ClientWith(client.Options{MaxInFlight: 64}), broker.Client()
	return func(messages int) time.Duration {
		both, ctx := errgroup.WithContext(b.Context())
		consumer, err := subscriber.Subscribe(ctx, sdk.Subscription{Name: "S", Lifetime: sdk.Durable, Mode: sdk.ResumeOnly}, client.ConsumerOptions{Prefetch: 4096})
		must(b, err)
		start := time.Now()
		both.Go(func() error { return acknowledge(ctx, consumer, messages) })
		both.Go(func() error {
			for range messages {
				if err := publisher.SendAsync(ctx, sdk.Send{Message: sdk.Message{Topic: "bench", Body: kibibyte, Persistent: true}}, nil); err != nil {
					return err
				}
			}
			return publisher.Flush(ctx)
		})
		must(b, both.Wait())
		return time.Since(start)
	}
}

func acknowledge(ctx context.Context, consumer *client.Consumer, messages int) error {
	for range messages {
		delivery, err := consumer.Next(ctx)
		if err != nil {
			return err
		}
		delivery.Ack()
	}
	return consumer.Close(ctx)
}
