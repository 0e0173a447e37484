package growth_test

import (
	"context"
	"fmt"
	"runtime"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/graftmq/graftmq/internal/brokertest"
	"github.com/graftmq/graftmq/sdk"
	"github.com/graftmq/graftmq/sdk/client"
)

// populate makes n subscriptions that nobody reads. It uses many sessions, so that they share commits.
func populate(b *testing.B, broker *brokertest.Broker, n int, subscription func(i int) sdk.Subscription) {
	const sessions = 200
	native := broker.Native()
	all, ctx := errgroup.WithContext(b.Context())
	for first := range sessions {
		all.Go(func() error {
			session, err := native.Connect(ctx, sdk.ConnectOptions{})
			for i := first; i < n && err == nil; i += sessions {
				_, err = session.Subscribe(ctx, subscription(i), sdk.ConsumerOptions{})
			}
			return err
		})
	}
	check(b, all.Wait())
}

func deviceTopic(i int) string { return fmt.Sprintf("site/%d/device/%d", i%1000, i) }

// BenchmarkSelectors publishes to a topic on which one selector matches, and gives the rate with many selectors as a
// share of the rate with ten.
func BenchmarkSelectors(b *testing.B) {
	for _, mode := range []string{brokertest.Process, brokertest.Linked} {
		for _, selector := range []struct{ name, format string }{
			{"sql92-equal", "kind = 'k%d'"},
			{"sql92-mixed", "region = 'EU' AND (n BETWEEN %[1]d AND %[1]d.5 OR kind LIKE 'j%[1]d-%%')"},
			{"cel-equal", "props.kind == 'k%d'"},
			{"cel-mixed", "props.region == 'EU' && (props.n >= %[1]d && props.n < %[1]d.5 || props.kind.startsWith('j%[1]d-'))"},
		} {
			b.Run(mode+"/"+selector.name, func(b *testing.B) {
				send := message("t", false)
				send.Message.Properties = map[string]any{"kind": "k0", "n": int64(0), "region": "EU"}
				selecting := func(i int) sdk.Subscription {
					return sdk.Subscription{Topic: "t", Selector: fmt.Sprintf(selector.format, i)}
				}
				load := func(selectors int) func() float64 {
					broker := brokertest.Start(b, brokertest.Options{Binary: true, Mode: mode})
					populate(b, broker, selectors-1, func(i int) sdk.Subscription { return selecting(i + 1) })
					publisher, consumer := broker.Client(), subscribe(b, broker.Client(), selecting(0))
					return func() float64 { return rate(b, publisher, scaled(50_000), send, consumer) }
				}
				rates := inTurns(load(10), load(scaled(10_000)), load(scaled(100_000)))
				b.ReportMetric(rates[0], "10-msgs/s")
				b.ReportMetric(rates[1]/rates[0], "10k-share")
				b.ReportMetric(rates[2]/rates[0], "100k-share")
			})
		}
	}
}

// BenchmarkSubscriptionMemory gives the live heap for each subscription, with its topic, queue and consumer.
func BenchmarkSubscriptionMemory(b *testing.B) {
	liveHeap := func() float64 {
		var stats runtime.MemStats
		runtime.GC()
		runtime.GC() // for what pools held
		runtime.ReadMemStats(&stats)
		return float64(stats.HeapAlloc)
	}
	for _, n := range []int{scaled(100_000), scaled(1_000_000)} {
		for _, kind := range []struct {
			name string
			make func(i int) sdk.Subscription
		}{
			{"non-durable", func(i int) sdk.Subscription { return sdk.Subscription{Topic: deviceTopic(i)} }},
			{"durable", func(i int) sdk.Subscription { return durable(i, deviceTopic(i)) }},
			{"selector", func(i int) sdk.Subscription {
				return sdk.Subscription{Topic: "t", Selector: fmt.Sprintf("kind = 'k%d'", i)}
			}},
		} {
			b.Run(fmt.Sprintf("%s=%d", kind.name, n), func(b *testing.B) {
				// The broker and its engines run in this process, and the store, with its bounded buffers, in another.
				broker := brokertest.Start(b, brokertest.Options{Settings: []string{"storage.wal.mode=process"}})
				before := liveHeap()
				populate(b, broker, n, kind.make)
				b.ReportMetric((liveHeap()-before)/float64(n), "B/subscription")
			})
		}
	}
}

// BenchmarkManySubscriptions publishes to one subscriber among many, each on a topic of its own. It gives the rate as a
// share of that with no others, and how long single publications take while others subscribe and unsubscribe.
func BenchmarkManySubscriptions(b *testing.B) {
	for _, n := range []int{scaled(100_000), scaled(1_000_000)} {
		b.Run(fmt.Sprint("subscriptions=", n), func(b *testing.B) {
			send, crowded := message(deviceTopic(n), false), startProcesses(b, "", "limits.subscriptions=2000000")
			populate(b, crowded, n, func(i int) sdk.Subscription { return sdk.Subscription{Topic: deviceTopic(i)} })
			load := func(broker *brokertest.Broker) func(messages int) float64 {
				publisher, consumer := broker.Client(), subscribe(b, broker.Client(), sdk.Subscription{Topic: send.Message.Topic})
				return func(messages int) float64 { return rate(b, publisher, messages, send, consumer) }
			}
			alone, among := load(startProcesses(b, "")), load(crowded)
			rates := inTurns(func() float64 { return alone(scaled(200_000)) }, func() float64 { return among(scaled(200_000)) })
			b.ReportMetric(rates[1]/rates[0], "share")

			oneByOne := func() float64 {
				times := make([]time.Duration, scaled(20_000))
				for i := range times {
					times[i] = time.Duration(float64(time.Second) / among(1))
				}
				return percentile(times, 99.9)
			}
			b.ReportMetric(oneByOne(), "quiet-p99.9-ms")
			ctx, stop := context.WithCancel(b.Context())
			changes, churner, start := make(chan int), crowded.Client(), time.Now()
			go func() { changes <- churn(ctx, b, churner, n+1) }()
			b.ReportMetric(oneByOne(), "churn-p99.9-ms")
			stop()
			b.ReportMetric(float64(<-changes)/time.Since(start).Seconds(), "changes/s")
		})
	}
}

// churn subscribes to new topics and unsubscribes, as fast as it is answered.
func churn(ctx context.Context, b *testing.B, c *client.Client, firstDevice int) (changes int) {
	for ; ctx.Err() == nil; changes += 2 {
		consumer, err := c.Subscribe(b.Context(), sdk.Subscription{Topic: deviceTopic(firstDevice + changes)}, client.ConsumerOptions{})
		if err == nil {
			err = consumer.Close(b.Context())
		}
		if err != nil {
			b.Error(err)
			break
		}
	}
	return changes
}
