package load

import (
	"context"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/graftmq/graftmq/sdk"
	"github.com/graftmq/graftmq/sdk/client"
)

// abandonedAfter is how long the durable subscriptions of a run that is killed outlive its planned end.
const abandonedAfter = 24 * time.Hour

type subscriber struct {
	run      *Run
	client   *client.Client
	consumer *client.Consumer
	// durable is the name of a subscription to delete.
	durable  string
	received atomic.Uint64

	// latest has the highest number from each publisher.
	latest     []uint64
	disordered uint64
	latency    Histogram
}

func (r *Run) subscriptionName() string { return fmt.Sprintf("graftmq-bench-%x", r.id) }

func (r *Run) addSubscriber(ctx context.Context) error {
	plan := &r.plan
	c, err := client.Connect(ctx, plan.Client)
	if err != nil {
		return err
	}
	s := &subscriber{run: r, client: c, latest: make([]uint64, plan.Publishers)}
	r.subscribers = append(r.subscribers, s)

	subscription := sdk.Subscription{Name: r.subscriptionName(), Topic: r.Topic(), Selector: plan.Selector, Shared: plan.Shared, NewOnly: true}
	if !plan.Shared {
		subscription.Name += fmt.Sprint("-", len(r.subscribers))
	}
	if plan.Message.Persistent {
		subscription.Lifetime, subscription.Expiry = sdk.Durable, plan.Duration+abandonedAfter
	}
	s.consumer, err = c.Subscribe(ctx, subscription, client.ConsumerOptions{AutoAck: !plan.Message.Persistent, Prefetch: 4096})
	// One that was interrupted may have been made.
	if plan.Message.Persistent && (err == nil || ctx.Err() != nil) {
		s.durable = subscription.Name
	}
	return err
}

// receive takes deliveries until receiving ends, and then waits until working ends for its acknowledgements.
func (s *subscriber) receive(receiving, working context.Context) error {
	for {
		delivery, err := s.consumer.Next(receiving)
		if err != nil && receiving.Err() != nil {
			return s.consumer.Close(working)
		} else if err != nil {
			return err
		}
		delivery.Ack()
		if len(delivery.Body) >= MinSize {
			s.note(labelOf(delivery.Body))
		}
	}
}

func (s *subscriber) note(l label) {
	switch {
	case l.run != s.run.id || uint64(l.publisher) >= uint64(len(s.latest)):
		// Someone else publishes here too.
	case l.number <= s.latest[l.publisher]:
		s.disordered++
	default:
		s.latest[l.publisher] = l.number
		s.latency.add(time.Since(s.run.started) - l.due)
		s.received.Add(1)
	}
}

// close fails only if it leaves a subscription behind.
func (s *subscriber) close(ctx context.Context, unsubscribe bool) (err error) {
	if s.durable != "" && unsubscribe {
		if err = s.client.Unsubscribe(ctx, s.durable); sdk.ReasonOf(err) == sdk.ReasonNoSubscription {
			err = nil
		}
	}
	_ = s.client.Close(ctx) // Measure has told of any failure.
	return err
}
