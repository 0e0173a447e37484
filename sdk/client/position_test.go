package client_test

import (
	"strconv"
	"testing"
	"time"

	"github.com/graftmq/graftmq/core"
	"github.com/graftmq/graftmq/internal/format"
	"github.com/graftmq/graftmq/sdk"
	"github.com/graftmq/graftmq/sdk/client"
)

func (w *world) keepHistory(window time.Duration) {
	must(w, w.broker.DefineTopic(w.ctx, format.TopicDefinition{Name: "T", Topic: "t", TopicAttributes: core.TopicAttributes{History: &window}}, true))
}

func (w *world) subscribeInThePast(options client.ConsumerOptions) *client.Consumer {
	consumer, err := w.client().Subscribe(w.ctx, sdk.Subscription{Topic: "t", Since: time.Now().Add(-time.Hour)}, options)
	must(w, err)
	return consumer
}

// There are more publications than the client remembers one by one, and all have one id. Some of a low priority are overtaken by all
// the others.
func TestASubscriptionFromThePastGetsEachPublicationOnceThroughFailures(t *testing.T) {
	const count, perOutage, lowEvery = 50_000, 12_000, 1000
	w := newWorld(t)
	w.keepHistory(time.Hour)
	consumer, publisher := w.subscribeInThePast(client.ConsumerOptions{}), w.direct()
	for i := range count {
		m := numbered(i)
		m.ID, m.Priority = []byte("same"), min(i%lowEvery, 1)
		must(t, publisher.SendAsync(w.ctx, sdk.Send{Message: m}, nil))
	}
	must(t, publisher.Flush(w.ctx))

	seen := make([]bool, count)
	for taken := 1; taken <= count; taken++ {
		d, err := consumer.Next(w.ctx)
		must(t, err)
		i, err := strconv.Atoi(string(d.Body))
		must(t, err)
		if seen[i] {
			t.Fatalf("publication %d came again", i)
		}
		seen[i] = true
		d.Ack()
		switch taken {
		case perOutage, 3 * perOutage:
			w.network.cut()
		case 4 * perOutage:
			w.restart()
		}
	}
	w.network.down()
	must(t, w.direct().Publish(w.ctx, numbered(count)))
	w.network.leadTo(w.address)
	w.next(consumer, count).Return()
	w.next(consumer, count).Ack()
	w.empty(consumer)
}

func TestASubscriptionFromThePastOutlivesItsHistory(t *testing.T) {
	w := newWorld(t)
	w.keepHistory(time.Hour)
	consumer := w.subscribeInThePast(client.ConsumerOptions{AutoAck: true})
	w.keepHistory(0)
	w.network.cut()
	w.empty(consumer)
	must(t, w.direct().Publish(w.ctx, numbered(0)))
	w.next(consumer, 0)
}
