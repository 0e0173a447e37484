package main

import (
	"context"
	"fmt"

	"github.com/nats-io/nats.go/jetstream"
)

// jetStream is NATS with a stream in files. The stream keeps what has been acknowledged, which spares it the
// deletions that GraftMQ makes.
type jetStream struct {
	// syncAlways syncs each message before answering. By default JetStream syncs every two minutes.
	syncAlways bool
}

const streamName = "BENCH"

func (j jetStream) String() string {
	if j.syncAlways {
		return "JetStream (sync always)"
	}
	return "JetStream (no sync)"
}

func (j jetStream) start(ctx context.Context, programs *programs, _ workload, dir string) (*process, error) {
	sync := ""
	if j.syncAlways {
		sync = ", sync_interval: always"
	}
	return startNATS(ctx, programs, dir, "jetstream { store_dir: data"+sync+" }\n")
}

func (j jetStream) connect(ctx context.Context, _ *programs, broker *process, w workload) (trial, error) {
	return connectClients(ctx, j, broker.address, w)
}

// withJetStream connects and prepares a task, and closes the connection with the task.
func withJetStream(address string, prepare func(jetstream.JetStream) (func(context.Context) error, error)) (task, error) {
	conn, err := connectNATS(address)
	if err != nil {
		return task{}, err
	}
	var run func(context.Context) error
	js, err := jetstream.New(conn)
	if err == nil {
		run, err = prepare(js)
	}
	if err != nil {
		conn.Close()
		return task{}, err
	}
	return task{run: run, close: conn.Close}, nil
}

// ackEvery is how many messages one cumulative acknowledgement covers. That is JetStream's fastest way to
// acknowledge them all, and the counterpart of the batches in which GraftMQ's client sends its own.
const ackEvery = 64

func (jetStream) subscribe(ctx context.Context, address string, _ workload, n int, check *checker) (task, error) {
	return withJetStream(address, func(js jetstream.JetStream) (func(context.Context) error, error) {
		stream, err := js.CreateOrUpdateStream(ctx,
			jetstream.StreamConfig{Name: streamName, Subjects: []string{topic}, Storage: jetstream.FileStorage})
		if err != nil {
			return nil, err
		}
		consumer, err := stream.CreateConsumer(ctx, jetstream.ConsumerConfig{
			Durable: fmt.Sprint("bench-", n), AckPolicy: jetstream.AckAllPolicy, MaxAckPending: -1, AckWait: 2 * patience,
		})
		if err != nil {
			return nil, err
		}
		ended := newOutcome()
		_, err = consumer.Consume(func(m jetstream.Msg) {
			last, err := check.take(m.Data())
			if err == nil && last {
				err = m.DoubleAck(ctx)
			} else if err == nil && check.received.Load()%ackEvery == 0 {
				err = m.Ack()
			}
			if last || err != nil {
				ended.set(err)
			}
		}, jetstream.PullMaxMessages(4096))
		return ended.wait, err
	})
}

func (jetStream) publisher(_ context.Context, address string, w workload, feed *feed) (task, error) {
	return withJetStream(address, func(js jetstream.JetStream) (func(context.Context) error, error) {
		bodies := feed.bodies(w.inFlight)
		return func(ctx context.Context) error {
			var inFlight []jetstream.PubAckFuture
			waitUntil := func(left int) error {
				for ; len(inFlight) > left; inFlight = inFlight[1:] {
					select {
					case <-inFlight[0].Ok():
					case err := <-inFlight[0].Err():
						return err
					case <-ctx.Done():
						return ctx.Err()
					}
				}
				return nil
			}
			for body := range bodies {
				answer, err := js.PublishAsync(topic, body)
				if err != nil {
					return err
				}
				inFlight = append(inFlight, answer)
				if err := waitUntil(w.inFlight - 1); err != nil {
					return err
				}
			}
			return waitUntil(0)
		}, nil
	})
}
