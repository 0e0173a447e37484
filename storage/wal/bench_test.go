package wal

import (
	"context"
	"encoding/binary"
	"flag"
	"fmt"
	"runtime"
	"slices"
	"testing"
	"time"

	"github.com/graftmq/graftmq/sdk"
)

var backlog = flag.Int("backlog", 100_000, "the number of messages that BenchmarkBacklog stores")

// A load commits as the broker does: 1 KiB bodies, a reference on each queue, a counter, and the deletes
// of the messages that are lag behind.
type load struct {
	*fixture
	queues, lag, next int
}

func keyOf(prefix, n int) []byte {
	return binary.BigEndian.AppendUint64([]byte{byte(prefix)}, uint64(n))
}

func (l *load) publish(messages int) time.Duration {
	body := []byte(kibibyte)
	changes := make([]sdk.Change, 0, 1+2*messages*(l.queues+1))
	changes = append(changes, put("counter", fmt.Sprint(l.next)))
	for prefix := range l.queues + 1 {
		for n := l.next; n < l.next+messages; n++ {
			changes = append(changes, sdk.Change{Key: keyOf(prefix, n), Value: body})
			if l.lag > 0 && n >= l.lag {
				changes = append(changes, sdk.Change{Key: keyOf(prefix, n-l.lag)})
			}
		}
		body = body[:24]
	}
	l.next += messages
	l.lease.Sequence++
	start := time.Now()
	must(l.t, l.Commit(context.Background(), sdk.Batch{Epoch: l.lease.Epoch, Sequence: l.lease.Sequence, Changes: changes}))
	return time.Since(start)
}

func BenchmarkCommit(b *testing.B) {
	for _, c := range []struct{ messages, queues, lag int }{
		{1, 1, 2}, {8, 1, 16}, {32, 1, 64}, {32, 10, 64}, {1000, 1, 2000}, {1000, 1, 100_000}, {1000, 1, 0},
	} {
		b.Run(fmt.Sprintf("messages=%d/queues=%d/lag=%d", c.messages, c.queues, c.lag), func(b *testing.B) {
			l := load{fixture: open(b, b.TempDir()), queues: c.queues, lag: c.lag}
			var waits []time.Duration
			for b.Loop() {
				waits = append(waits, l.publish(c.messages))
			}
			slices.Sort(waits)
			b.ReportMetric(float64(l.next)/b.Elapsed().Seconds(), "messages/s")
			b.ReportMetric(float64(waits[len(waits)/2].Microseconds()), "p50-µs")
			b.ReportMetric(float64(waits[len(waits)*999/1000].Microseconds()), "p99.9-µs")
		})
	}
}

// BenchmarkBacklog shows what a deep queue costs: recovery from a crash, memory, and reading its head.
func BenchmarkBacklog(b *testing.B) {
	dir := b.TempDir()
	l := load{fixture: open(b, dir), queues: 1}
	for l.next < *backlog {
		l.publish(1000)
	}
	recoverAfterCrash := func(b *testing.B) {
		for b.Loop() {
			l.crash()
			l.fixture = open(l.t, dir)
		}
		var memory runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&memory)
		b.ReportMetric(float64(memory.HeapAlloc>>20), "heap-MiB")
	}
	b.Run("recover", recoverAfterCrash)
	b.Run("read-256", func(b *testing.B) {
		for head := 0; b.Loop(); head = (head + 256) % *backlog {
			var bodies [][]byte
			_, err := l.Scan(context.Background(), sdk.Range{Start: keyOf(1, head), End: keyOf(2, 0), Limit: 256}, func(key, _ []byte) error {
				bodies = append(bodies, append([]byte{0}, key[1:]...))
				return nil
			})
			must(b, err)
			_, err = l.Get(context.Background(), bodies)
			must(b, err)
		}
	})

	// A drained table is all free list, which is the one part that opening reads.
	for n := 0; n < l.next; n += 1000 {
		var changes []sdk.Change
		for i := range 2000 {
			changes = append(changes, sdk.Change{Key: keyOf(i/1000, n+i%1000)})
		}
		l.commit(changes...)
	}
	b.Run("recover-drained", recoverAfterCrash)
}
