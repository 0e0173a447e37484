package amqp_test

import (
	"fmt"
	"testing"

	"github.com/Azure/go-amqp"
	"golang.org/x/sync/errgroup"

	"github.com/graftmq/graftmq/internal/brokertest"
)

// BenchmarkQueue sends through a queue and back on one connection, as fast as credit allows. The client's share of the
// time is included.
func BenchmarkQueue(b *testing.B) {
	for _, size := range []int{1 << 10, 256 << 10} {
		for _, persistent := range []bool{false, true} {
			for _, mode := range []string{brokertest.Linked, brokertest.Process} {
				b.Run(fmt.Sprintf("%dKiB/persistent=%t/%s", size>>10, persistent, mode), func(b *testing.B) {
					broker := brokertest.Start(b, brokertest.Options{Mode: mode, Listeners: []string{"amqp"}, MQSC: "DEFINE QLOCAL(Q) MAXDEPTH(999999999)"})
					m := &amqp.Message{Header: &amqp.MessageHeader{Durable: persistent}, Data: [][]byte{make([]byte, size)}}
					if err := roundTrips(b, broker.Address("amqp"), m); err != nil {
						b.Fatal(err)
					}
					b.ReportMetric(float64(b.N)/b.Elapsed().Seconds(), "msgs/s")
				})
			}
		}
	}
}

func roundTrips(b *testing.B, address string, m *amqp.Message) error {
	both, ctx := errgroup.WithContext(b.Context())
	conn, err := amqp.Dial(ctx, "amqp://"+address, nil)
	if err != nil {
		return err
	}
	defer conn.Close()
	b.ResetTimer()
	defer b.StopTimer()
	both.Go(func() error {
		session, err := conn.NewSession(ctx, nil)
		if err != nil {
			return err
		}
		sender, err := session.NewSender(ctx, "Q", &amqp.SenderOptions{SettlementMode: amqp.SenderSettleModeSettled.Ptr()})
		for i := 0; i < b.N && err == nil; i++ {
			err = sender.Send(ctx, m, nil)
		}
		return err
	})
	both.Go(func() error {
		session, err := conn.NewSession(ctx, nil)
		if err != nil {
			return err
		}
		receiver, err := session.NewReceiver(ctx, "Q", &amqp.ReceiverOptions{Credit: 1000})
		for i := 0; i < b.N && err == nil; i++ {
			var got *amqp.Message
			if got, err = receiver.Receive(ctx, nil); err == nil {
				err = receiver.AcceptMessage(ctx, got)
			}
		}
		return err
	})
	return both.Wait()
}
