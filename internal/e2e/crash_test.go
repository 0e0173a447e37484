package e2e_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/graftmq/graftmq/internal/brokertest"
	"github.com/graftmq/graftmq/sdk"
	"github.com/graftmq/graftmq/sdk/client"
)

const lastTopic = "load/end"

// A publisher sends numbered persistent messages on a topic of its own, until it is stopped or one fails.
type publisher struct {
	topic string
	// accepted counts the messages from the first that were acknowledged.
	accepted atomic.Int64
	sent     int
	stop     context.CancelFunc
	done     chan struct{}
}

func startPublisher(t *testing.T, c *client.Client, topic string) *publisher {
	ctx, stop := context.WithCancel(t.Context())
	p := &publisher{topic: topic, stop: stop, done: make(chan struct{})}
	go func() {
		defer close(p.done)
		for ctx.Err() == nil {
			n := p.sent + 1
			message := sdk.Message{Topic: topic, Persistent: true, Body: body(n)}
			err := c.SendAsync(ctx, sdk.Send{Message: message}, func(r sdk.Result) {
				if r.Err != nil {
					stop()
				} else if !p.accepted.CompareAndSwap(int64(n-1), int64(n)) {
					t.Errorf("%s: message %d was acknowledged and the one before it was not", topic, n)
				}
			})
			if err != nil {
				break
			}
			p.sent = n
		}
		_ = c.Flush(t.Context()) // The callbacks have the results.
	}()
	t.Cleanup(p.finish)
	return p
}

func (p *publisher) finish() {
	p.stop()
	<-p.done
}

func body(n int) []byte { return fmt.Appendf(nil, "%d%s", n, strings.Repeat(".", n%500)) }

// collect takes a subscription's messages up to the one on lastTopic, and returns their bodies by topic.
func collect(ctx context.Context, c *client.Client, name string) (map[string][]string, error) {
	consumer, err := c.Subscribe(ctx, sdk.Subscription{Name: name, Lifetime: sdk.Durable, Mode: sdk.ResumeOnly}, client.ConsumerOptions{})
	if err != nil {
		return nil, err
	}
	received := map[string][]string{}
	for {
		delivery, err := consumer.Next(ctx)
		if err != nil {
			return nil, err
		}
		delivery.Ack()
		if delivery.Topic == lastTopic {
			return received, consumer.Close(ctx)
		}
		received[delivery.Topic] = append(received[delivery.Topic], string(delivery.Body))
	}
}

// One subscriber reads throughout, and the other only at the end. One publisher resends after each crash, and so must
// have all its messages arrive. In each life of the broker another does not, which leaves messages whose fate only
// the store decides: they may be missing, but not from just one subscriber.
func TestKillUnderPersistentLoad(t *testing.T) {
	brokertest.BothModes(t, func(t *testing.T, mode string) {
		t.Parallel()
		const kills = 6
		b := brokertest.Start(t, brokertest.Options{Binary: true, Mode: mode, MQSC: `
			DEFINE SUB(LIVE) TOPICSTR('load/#')
			DEFINE SUB(AWAY) TOPICSTR('load/#') SELECTOR('JMSDeliveryMode = ''PERSISTENT''')`})
		ctx, cancel := context.WithTimeout(t.Context(), 3*brokertest.Timeout)
		var reading sync.WaitGroup
		defer reading.Wait()
		defer cancel()
		var live map[string][]string
		var liveErr error
		subscriber := b.Client()
		reading.Go(func() { live, liveErr = collect(ctx, subscriber, "LIVE") })

		random := rand.New(rand.NewPCG(1, 2))
		resending := startPublisher(t, b.ClientWith(client.Options{MaxInFlight: 64}), "load/resending")
		publishers := []*publisher{resending}
		for life := range kills {
			once := startPublisher(t, b.ClientWith(client.Options{MaxInFlight: 64, RetryFor: -1}), fmt.Sprint("load/once/", life))
			publishers = append(publishers, once)
			enough, before := 1+random.Int64N(300), resending.accepted.Load()
			brokertest.Eventually(t, "both publishers are at work", func() bool {
				return once.accepted.Load() >= enough && resending.accepted.Load() > before
			})
			b.Kill()
			<-once.done
			b.Start()
		}
		resending.finish()
		if accepted := int(resending.accepted.Load()); accepted != resending.sent {
			t.Errorf("%d of the %d messages that could be resent were acknowledged", accepted, resending.sent)
		}
		if err := b.Client().Publish(ctx, sdk.Message{Topic: lastTopic, Persistent: true}); err != nil {
			t.Fatal(err)
		}
		away, err := collect(ctx, b.Client(), "AWAY")
		reading.Wait()
		if err != nil || liveErr != nil {
			t.Fatalf("AWAY: %v; LIVE: %v", err, liveErr)
		}

		for _, p := range publishers {
			got, accepted := away[p.topic], int(p.accepted.Load())
			t.Logf("%s: %d sent, %d acknowledged, %d received", p.topic, p.sent, accepted, len(got))
			if len(got) < accepted || len(got) > p.sent {
				t.Errorf("%s: %d messages arrived, of %d sent and %d acknowledged", p.topic, len(got), p.sent, accepted)
			}
			for i := range got {
				if got[i] != string(body(i+1)) {
					t.Fatalf("%s: message %d is %.12q", p.topic, i+1, got[i])
				}
			}
			if !slices.Equal(live[p.topic], got) {
				t.Errorf("%s: the subscribers got different messages, %d and %d of them", p.topic, len(live[p.topic]), len(got))
			}
		}
	})
}
