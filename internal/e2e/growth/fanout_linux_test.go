package growth_test

import (
	"fmt"
	"testing"

	"github.com/graftmq/graftmq/internal/brokertest"
	"github.com/graftmq/graftmq/sdk"
	"github.com/graftmq/graftmq/sdk/client"
)

// BenchmarkDurableFanOut gives the CPU time and the disk writes, of the broker and its store, for each delivery of a
// persistent 1 KiB message.
func BenchmarkDurableFanOut(b *testing.B) {
	for _, subscribers := range []int{1, 10, 100, 1000} {
		b.Run(fmt.Sprint("subscribers=", subscribers), func(b *testing.B) {
			broker := startProcesses(b, "")
			var clients []*client.Client
			var consumers []*client.Consumer
			for i := range subscribers {
				if i < 10 {
					clients = append(clients, broker.Client())
				}
				consumers = append(consumers, subscribe(b, clients[i%10], durable(i, "t")))
			}
			running, n := processesOf(b, broker), scaled(1_000_000/max(subscribers, 5))
			cpu, written := running.cpuSeconds(b), running.bytesWritten(b)
			b.ReportMetric(rate(b, broker.Client(), n, message("t", true), consumers...)*float64(subscribers), "deliveries/s")
			for _, c := range clients {
				check(b, c.Close(b.Context()))
			}
			deliveries := float64(n * subscribers)
			b.ReportMetric((running.cpuSeconds(b)-cpu)*1e6/deliveries, "cpu-µs/delivery")
			b.ReportMetric((running.bytesWritten(b)-written)/deliveries, "written-B/delivery")
		})
	}
}

// BenchmarkStalledSubscriber gives the rate of some subscribers beside one that has stopped reading, as a share of
// their rate on a broker without it. The median leaves out the one wait in which the broker finds that it has stalled,
// so the longest round's extra time is given too.
func BenchmarkStalledSubscriber(b *testing.B) {
	for _, persistent := range []bool{false, true} {
		for _, others := range []int{10, 100} {
			b.Run(fmt.Sprintf("persistent=%t/others=%d", persistent, others), func(b *testing.B) {
				lifetime, n := sdk.NonDurable, scaled(400_000/others)
				if persistent {
					lifetime, n = sdk.Durable, n/2
				}
				var longestAlone, longestBeside float64
				load := func(broker *brokertest.Broker, subscribers int, longest *float64) func() float64 {
					var consumers []*client.Consumer
					for i := range subscribers {
						consumers = append(consumers, subscribe(b, broker.Client(), sdk.Subscription{Name: fmt.Sprint(i), Lifetime: lifetime, Topic: "t"}))
					}
					publisher := broker.Client()
					return func() float64 {
						perSecond := rate(b, publisher, n, message("t", persistent), consumers[:others]...)
						*longest = max(*longest, float64(n)/perSecond)
						return perSecond
					}
				}
				rates := inTurns(load(startProcesses(b, ""), others, &longestAlone), load(startProcesses(b, ""), others+1, &longestBeside))
				b.ReportMetric(rates[1]/rates[0], "share")
				b.ReportMetric(longestBeside-longestAlone, "held-up-s")
			})
		}
	}
}
