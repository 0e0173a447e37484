package telemetry

import (
	"context"
	"encoding/json"
	"sync"
	"time"

	"github.com/graftmq/graftmq/sdk"
)

// statisticsLife keeps a forgotten subscription from filling the broker's memory.
const statisticsLife = time.Hour

// An announcer publishes statistics and events under $SYS/MQ, for as long as anyone subscribes to them.
type announcer struct {
	options Options
	events  chan event
}

// An event is a log record that has an attribute "event", which names its kind.
type event struct {
	kind   string
	fields map[string]any
}

func newAnnouncer(options Options) *announcer {
	return &announcer{options: options, events: make(chan event, 256)}
}

func (a *announcer) start() (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() {
		ticker := time.NewTicker(a.options.StatisticsEvery)
		defer ticker.Stop()
		for {
			select {
			case <-ctx.Done():
				return
			case e := <-a.events:
				a.announce(ctx, "EVENT/"+e.kind, e.fields)
			case <-ticker.C:
				a.announce(ctx, "STATISTICS", nil)
			}
		}
	})
	return func() {
		cancel()
		running.Wait()
	}
}

// announce publishes an event's fields or, without any, the statistics.
func (a *announcer) announce(ctx context.Context, topic string, fields map[string]any) {
	broker := a.options.Broker()
	if broker == nil {
		return
	}
	broker.Announce(ctx, topic, func() sdk.Message {
		var content any = fields
		var expires time.Time
		if fields == nil {
			content, expires = gather(broker, a.options), time.Now().Add(statisticsLife)
		}
		body, _ := json.Marshal(content) // Both hold only text, integers and finite numbers.
		return sdk.Message{Body: body, ContentType: "application/json", ExpiresAt: expires}
	})
}
