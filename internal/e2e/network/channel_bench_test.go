package network_test

import (
	"testing"
	"time"

	"github.com/graftmq/graftmq/internal/brokertest"
	"github.com/graftmq/graftmq/sdk"
	"github.com/graftmq/graftmq/sdk/client"
)

// BenchmarkChannel sends persistent messages of 1 KiB, with 64 in flight, to a consumer on the same broker and to one
// across a channel. The two take turns, so that both meet the same disk and the same noise.
func BenchmarkChannel(b *testing.B) {
	for _, mode := range []string{brokertest.Linked, brokertest.Process} {
		b.Run(mode, func(b *testing.B) {
			const queue, round = "DEFINE QLOCAL(Q) MAXDEPTH(999999999)", 20_000
			near, far := startBroker(b, "A", queue, "plugins.mode="+mode), startBroker(b, "B", queue, "plugins.mode="+mode)
			near.connect(far)
			near.MQSC("ALTER CHANNEL(A.B) CHLTYPE(SDR) CONNAME('" + far.connName() + "')")
			sender, here, there := near.ClientWith(client.Options{MaxInFlight: 64}), near.consume("Q"), far.consume("Q")
			var local, channel time.Duration
			for b.Loop() {
				local += carry(b, sender, "Q", here, round)
				channel += carry(b, sender, "Q@B", there, round)
			}
			messages := float64(b.N * round)
			b.ReportMetric(messages/local.Seconds(), "local/s")
			b.ReportMetric(messages/channel.Seconds(), "channel/s")
			b.ReportMetric(local.Seconds()/channel.Seconds(), "channel/local")
			b.ReportMetric(0, "ns/op")
		})
	}
}

// carry returns how long it takes until the consumer has all the messages.
func carry(b *testing.B, sender *client.Client, queue string, consumer *client.Consumer, messages int) time.Duration {
	ctx, began, sent := b.Context(), time.Now(), make(chan error, 1)
	go func() {
		send := sdk.Send{Queue: queue, Message: sdk.Message{Body: make([]byte, 1024), Persistent: true}}
		for range messages {
			if err := sender.SendAsync(ctx, send, nil); err != nil {
				b.Error(err)
			}
		}
		sent <- sender.Flush(ctx)
	}()
	for range messages {
		delivery, err := consumer.Next(ctx)
		if err != nil {
			b.Fatal(err)
		}
		delivery.Ack()
	}
	if err := <-sent; err != nil {
		b.Fatal(err)
	}
	return time.Since(began)
}
