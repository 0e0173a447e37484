package growth_test

import (
	"flag"
	"fmt"
	"slices"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/graftmq/graftmq/internal/brokertest"
	"github.com/graftmq/graftmq/sdk"
	"github.com/graftmq/graftmq/sdk/client"
)

func TestMain(m *testing.M) { brokertest.Main(m) }

var scale = flag.Float64("scale", 1, "multiplies the numbers of messages and subscriptions")

func scaled(n int) int { return max(int(float64(n)**scale), 1) }

var kibibyte = make([]byte, 1024)

func message(topic string, persistent bool) sdk.Send {
	return sdk.Send{Message: sdk.Message{Topic: topic, Body: kibibyte, Persistent: persistent}}
}

func check(b *testing.B, err error) {
	b.Helper()
	if err != nil {
		b.Fatal(err)
	}
}

func startProcesses(b *testing.B, mqsc string, settings ...string) *brokertest.Broker {
	return brokertest.Start(b, brokertest.Options{Binary: true, Mode: brokertest.Process, MQSC: mqsc, Settings: settings})
}

func subscribe(b *testing.B, c *client.Client, s sdk.Subscription) *client.Consumer {
	b.Helper()
	consumer, err := c.Subscribe(b.Context(), s, client.ConsumerOptions{Prefetch: 1024})
	check(b, err)
	return consumer
}

func durable(name any, topic string) sdk.Subscription {
	return sdk.Subscription{Name: fmt.Sprint(name), Lifetime: sdk.Durable, Topic: topic}
}

// rate is how many times a second send can be published, until every consumer has acknowledged all n.
func rate(b *testing.B, c *client.Client, n int, send sdk.Send, consumers ...*client.Consumer) float64 {
	b.Helper()
	start := time.Now()
	all, ctx := errgroup.WithContext(b.Context())
	for _, consumer := range consumers {
		all.Go(func() error {
			for range n {
				d, err := consumer.Next(ctx)
				if err != nil {
					return err
				}
				d.Ack()
			}
			return nil
		})
	}
	all.Go(func() error {
		for range n {
			if err := c.SendAsync(ctx, send, nil); err != nil {
				return err
			}
		}
		return c.Flush(ctx)
	})
	check(b, all.Wait())
	return float64(n) / time.Since(start).Seconds()
}

// inTurns runs the measurements in alternation, so that a drifting machine treats them alike, and gives their medians.
func inTurns(measurements ...func() float64) []float64 {
	const rounds = 9
	figures := make([][]float64, len(measurements))
	for range rounds {
		for i, measure := range measurements {
			figures[i] = append(figures[i], measure())
		}
	}
	medians := make([]float64, len(figures))
	for i := range figures {
		slices.Sort(figures[i])
		medians[i] = figures[i][rounds/2]
	}
	return medians
}

// percentile sorts times, and gives one of them in milliseconds.
func percentile(times []time.Duration, percent float64) float64 {
	slices.Sort(times)
	return times[int(float64(len(times)-1)*percent/100)].Seconds() * 1000
}
