package growth_test

import (
	"context"
	"fmt"
	"strconv"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/graftmq/graftmq/internal/brokertest"
	"github.com/graftmq/graftmq/sdk"
	"github.com/graftmq/graftmq/sdk/client"
)

// BenchmarkGroups sends to a queue with four consumers. The messages take turns among the groups.
func BenchmarkGroups(b *testing.B) {
	for _, groups := range []int{1000, 1_000_000} {
		b.Run(strconv.Itoa(groups), func(b *testing.B) {
			besidePlain(b, "JMSXGroupID", func(n int) string { return fmt.Sprint("order-", n%groups) })
		})
	}
}

// BenchmarkDuplicateIDs does the same with a new duplicate id on each message.
func BenchmarkDuplicateIDs(b *testing.B) {
	besidePlain(b, "_AMQ_DUPL_ID", func(n int) string { return fmt.Sprint("payment-", n) })
}

// besidePlain reports the rate with a property, as a share of that on another broker where the same values have a name that
// means nothing. Each broker takes 1.35 million messages.
func besidePlain(b *testing.B, property string, value func(n int) string) {
	for _, persistent := range []bool{true, false} {
		b.Run(fmt.Sprint("persistent=", persistent), func(b *testing.B) {
			with, plain := newQueueLoad(b, property, value, persistent), newQueueLoad(b, "X"+property[1:], value, persistent)
			running := processesOf(b, with.broker)
			rates := inTurns(with.rate, plain.rate)
			b.ReportMetric(rates[0]/rates[1], "of-plain")
			b.ReportMetric(rates[1], "plain/s")
			b.ReportMetric(running.memoryMiB(b)-processesOf(b, plain.broker).memoryMiB(b), "more-MiB")
		})
	}
}

type queueLoad struct {
	*testing.B
	broker    *brokertest.Broker
	sender    *client.Client
	consumers [4]*client.Consumer
	next      func() sdk.Send
}

func newQueueLoad(b *testing.B, property string, value func(n int) string, persistent bool) *queueLoad {
	l, sent := &queueLoad{B: b, broker: startProcesses(b, "DEFINE QLOCAL(Q) MAXDEPTH(999999999)")}, 0
	l.sender, l.next = l.broker.Client(), func() sdk.Send {
		sent++
		return sdk.Send{Queue: "Q", Message: sdk.Message{Body: kibibyte, Persistent: persistent, Properties: map[string]any{property: value(sent)}}}
	}
	for i := range l.consumers {
		var err error
		l.consumers[i], err = l.broker.Client().Consume(b.Context(), sdk.Source{Queue: "Q"}, client.ConsumerOptions{Prefetch: 1024})
		check(b, err)
	}
	return l
}

// rate is how many messages a second are sent and acknowledged.
func (l *queueLoad) rate() float64 {
	n, start := scaled(150_000), time.Now()
	receiving, allReceived := context.WithCancel(l.Context())
	defer allReceived()
	all, ctx := errgroup.WithContext(receiving)
	var received atomic.Int64
	for _, consumer := range l.consumers {
		all.Go(func() error {
			for {
				d, err := consumer.Next(ctx)
				if err != nil {
					return err
				}
				if d.Ack(); received.Add(1) == int64(n) {
					allReceived()
				}
			}
		})
	}
	for range n {
		check(l.B, l.sender.SendAsync(l.Context(), l.next(), nil))
	}
	check(l.B, l.sender.Flush(l.Context()))
	if err := all.Wait(); received.Load() != int64(n) {
		l.Fatalf("%d of %d arrived: %v", received.Load(), n, err)
	}
	return float64(n) / time.Since(start).Seconds()
}
