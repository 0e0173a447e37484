package telemetry

import (
	"io"
	"net/http"
	"net/http/httptest"
	"runtime"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/graftmq/graftmq/internal/brokertest"
	"github.com/graftmq/graftmq/sdk"
	"github.com/graftmq/graftmq/sdk/client"
)

// BenchmarkCost gives the throughput of a broker with tracing off, and of one that exports 1% of its messages, as
// shares of one with no telemetry at all. The three run side by side and take short turns, and each share is the
// median over those, since the differences are smaller than the machine's drift. Try -benchtime 200x.
func BenchmarkCost(b *testing.B) {
	defer runtime.KeepAlive(make([]byte, 32<<20)) // an application's heap, without which the clients mostly collect garbage
	var exported atomic.Int64
	// A collector's own work is not the broker's cost, so this one only reads.
	sink := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		n, _ := io.Copy(io.Discard, r.Body)
		exported.Add(n)
	}))
	defer sink.Close()
	environments := [][]string{
		{"OTEL_SDK_DISABLED=true"},
		nil,
		{"OTEL_EXPORTER_OTLP_TRACES_ENDPOINT=" + sink.URL, "OTEL_TRACES_SAMPLER=parentbased_traceidratio", "OTEL_TRACES_SAMPLER_ARG=0.01"},
	}
	for _, w := range []workload{{"fanout-1", false, 4096, 20_000}, {"durable-1", true, 64, 2_000}} {
		b.Run(w.name, func(b *testing.B) {
			turns := make([]func() time.Duration, len(environments))
			for i, environment := range environments {
				turns[i] = w.prepare(b, environment)
			}
			exported.Store(0)
			var off, sampling []float64
			for round := 0; b.Loop(); round++ {
				var took [3]time.Duration
				for i := range turns {
					next := (round + i) % len(turns)
					took[next] = turns[next]()
				}
				off, sampling = append(off, float64(took[0])/float64(took[1])), append(sampling, float64(took[0])/float64(took[2]))
			}
			b.ReportMetric(median(off), "off/none")
			b.ReportMetric(median(sampling), "1%/none")
			b.ReportMetric(float64(exported.Load())/float64(len(off)*w.perTurn), "exported-B/message")
		})
	}
}

func median(values []float64) float64 { return slices.Sorted(slices.Values(values))[len(values)/2] }

type workload struct {
	name              string
	persistent        bool
	inFlight, perTurn int
}

// prepare starts a broker, and returns a function that times one turn of 1 KiB messages through it.
func (w workload) prepare(b *testing.B, environment []string) func() time.Duration {
	broker := brokertest.Start(b, brokertest.Options{Binary: true, Mode: brokertest.Process, Environment: environment})
	subscription := sdk.Subscription{Topic: "t"}
	if w.persistent {
		subscription.Name, subscription.Lifetime = "s", sdk.Durable
	}
	consumer, err := broker.Client().Subscribe(b.Context(), subscription, client.ConsumerOptions{AutoAck: !w.persistent, Prefetch: 4096})
	check(b, err)
	publisher := broker.ClientWith(client.Options{MaxInFlight: w.inFlight})
	send := sdk.Send{Message: sdk.Message{Topic: "t", Body: make([]byte, 1024), Persistent: w.persistent}}
	return func() time.Duration {
		start, published := time.Now(), make(chan error, 1)
		go func() {
			var err error
			for i := 0; i < w.perTurn && err == nil; i++ {
				err = publisher.SendAsync(b.Context(), send, nil)
			}
			published <- err
		}()
		for range w.perTurn {
			delivery, err := consumer.Next(b.Context())
			check(b, err)
			delivery.Ack()
		}
		check(b, <-published)
		return time.Since(start)
	}
}
