package growth_test

import (
	"fmt"
	"slices"
	"testing"
	"time"
)

// BenchmarkBacklog fills a subscription that nobody reads, kills the broker, and drains it after a restart. The restart
// lasts from starting the process until the first message has arrived.
func BenchmarkBacklog(b *testing.B) {
	for _, n := range []int{scaled(1_000_000), scaled(10_000_000)} {
		b.Run(fmt.Sprint("messages=", n), func(b *testing.B) {
			broker := startProcesses(b, "DEFINE SUB(AWAY) TOPICSTR('t')")
			peakMemory := func(during func()) float64 {
				running := processesOf(b, broker)
				readings := watch(func() float64 { return running.memoryMiB(b) })
				during()
				return slices.Max(readings())
			}
			b.ReportMetric(peakMemory(func() {
				b.ReportMetric(rate(b, broker.Client(), n, message("t", true)), "in/s")
			}), "filling-MiB")
			b.ReportMetric(diskMiB(broker)*mebibyte/float64(n), "disk-B/msg")

			broker.Kill()
			start := time.Now()
			broker.Start()
			consumer := subscribe(b, broker.Client(), durable("AWAY", "t"))
			check(b, takeInStep(b.Context(), 1, consumer))
			b.ReportMetric(time.Since(start).Seconds(), "restart-s")

			b.ReportMetric(peakMemory(func() {
				check(b, takeInStep(b.Context(), n-1, consumer))
				check(b, consumer.Close(b.Context()))
				b.ReportMetric(float64(n)/time.Since(start).Seconds(), "out/s")
			}), "draining-MiB")
		})
	}
}
