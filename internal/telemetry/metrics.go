package telemetry

import (
	"context"
	"errors"
	"slices"
	"strconv"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"

	"github.com/graftmq/graftmq/plugins"
	"github.com/graftmq/graftmq/sdk"
)

// A report passes on one value of a metric, with its labels.
type report func(value float64, labels ...attribute.KeyValue)

// A measurement is a metric that is read from the broker's statistics when somebody asks for it.
type measurement struct {
	name, unit, help string
	counter          bool
	read             func(s *Statistics, report report)
}

func count(name, unit, help string, read func(*Statistics) uint64) measurement {
	return measurement{name, unit, help, true, func(s *Statistics, report report) { report(float64(read(s))) }}
}

func gauge(name, unit, help string, read func(*Statistics) int) measurement {
	return measurement{name, unit, help, false, func(s *Statistics, report report) { report(float64(read(s))) }}
}

// These reasons have a series from the start, since Prometheus sees no increase in one that begins at 1.
var (
	sendRefusals = []sdk.Reason{sdk.ReasonQueueFull, sdk.ReasonStoreFull, sdk.ReasonPublicationFailure, sdk.ReasonSelectionUnavailable}
	copyRefusals = []sdk.Reason{
		sdk.ReasonQueueFull, sdk.ReasonPutInhibited, sdk.ReasonTooBigForQueue, sdk.ReasonQueueDeleted, sdk.ReasonUnknownObject,
		sdk.ReasonInvalidDestination, sdk.ReasonUnknownRemoteBroker, sdk.ReasonContentError,
		sdk.ReasonQueueTypeError, sdk.ReasonUnknownAliasTarget, sdk.ReasonAliasTargetType,
	}
	deadLetterCauses = append([]sdk.Reason{sdk.ReasonBackoutThreshold}, copyRefusals...)
)

func byReason(name, help string, usual []sdk.Reason, read func(*Statistics) map[sdk.Reason]uint64) measurement {
	return measurement{name, "{message}", help, true, func(s *Statistics, report report) {
		counts := read(s)
		for _, reason := range usual {
			if counts[reason] == 0 {
				report(0, reasonLabel(reason))
			}
		}
		for reason, n := range counts {
			report(float64(n), reasonLabel(reason))
		}
	}}
}

func reasonLabel(reason sdk.Reason) attribute.KeyValue {
	return attribute.String("reason", strconv.Itoa(int(reason)))
}

func byQueue(name, unit, help string, read func(*QueueStatistics) float64) measurement {
	return measurement{name, unit, help, false, func(s *Statistics, report report) {
		for i := range s.Queues {
			q := &s.Queues[i]
			report(read(q), attribute.String("queue", q.Name), attribute.String("subscription", q.Subscription))
		}
	}}
}

func byPlugin(name, help string, counter bool, read func(plugins.Status) int) measurement {
	return measurement{name, "", help, counter, func(s *Statistics, report report) {
		for _, p := range s.Plugins {
			report(float64(read(p)), attribute.String("kind", string(p.Kind)), attribute.String("plugin", p.Name))
		}
	}}
}

func oneIf(condition bool) int {
	if condition {
		return 1
	}
	return 0
}

var measurements = slices.Concat([]measurement{
	count("graftmq.messages.sent", "{message}", "Publications and puts accepted.", func(s *Statistics) uint64 { return s.Sent }),
	count("graftmq.messages.persistent", "{message}", "Those of them that were persistent.", func(s *Statistics) uint64 { return s.Persistent }),
	count("graftmq.sent", "By", "Bytes in their bodies.", func(s *Statistics) uint64 { return s.SentBytes }),
	count("graftmq.messages.duplicate", "{message}", "Retries that had been accepted before.", func(s *Statistics) uint64 { return s.Duplicates }),
	count("graftmq.messages.delivered", "{message}", "Copies handed to consumers.", func(s *Statistics) uint64 { return s.Delivered }),
	count("graftmq.messages.acknowledged", "{message}", "Deliveries that consumers acknowledged.", func(s *Statistics) uint64 { return s.Acknowledged }),
	count("graftmq.messages.returned", "{message}", "Deliveries that consumers returned or lost.", func(s *Statistics) uint64 { return s.Returned }),
	count("graftmq.messages.filtered", "{message}", "Times that a subscription's selector said no.", func(s *Statistics) uint64 { return s.Filtered }),
	count("graftmq.messages.expired", "{message}", "Copies that expired on their queue.", func(s *Statistics) uint64 { return s.Expired }),
	byReason("graftmq.messages.refused", "Publications and puts refused.", sendRefusals, func(s *Statistics) map[sdk.Reason]uint64 { return s.Refused }),
	byReason("graftmq.messages.skipped", "Copies dropped, as the delivery policy allows.", copyRefusals, func(s *Statistics) map[sdk.Reason]uint64 { return s.Skipped }),
	{"graftmq.subscription.skipped", "{message}", "Copies that one subscription has missed.", true, func(s *Statistics, report report) {
		for _, skip := range s.Skips {
			report(float64(skip.Count), attribute.String("subscription", skip.Subscription), reasonLabel(skip.Reason), attribute.String("limit", skip.Limit))
		}
	}},
	byReason("graftmq.messages.dead_lettered", "Copies sent to the dead-letter queue or a backout queue.", deadLetterCauses, func(s *Statistics) map[sdk.Reason]uint64 { return s.DeadLettered }),

	gauge("graftmq.connections", "{connection}", "Open sessions.", func(s *Statistics) int { return s.Connections }),
	gauge("graftmq.subscriptions", "{subscription}", "Subscriptions.", func(s *Statistics) int { return s.Subscriptions }),
	gauge("graftmq.topics", "{topic}", "Nodes in the topic tree.", func(s *Statistics) int { return s.Topics }),
	gauge("graftmq.retained", "{message}", "Retained publications.", func(s *Statistics) int { return s.Retained }),
	gauge("graftmq.memory.used", "By", "What messages take of the memory budget.", func(s *Statistics) int { return s.MemoryBytes }),
	gauge("graftmq.spill.used", "By", "What non-persistent messages take on disk.", func(s *Statistics) int { return s.SpilledBytes }),
	gauge("graftmq.store.full", "", "1 while the store has no room for new messages.", func(s *Statistics) int { return oneIf(s.StoreFull) }),

	byQueue("graftmq.queue.depth", "{message}", "Messages on a queue.", func(q *QueueStatistics) float64 { return float64(q.Depth) }),
	byQueue("graftmq.queue.max_depth", "{message}", "Its MAXDEPTH.", func(q *QueueStatistics) float64 { return float64(q.MaxDepth) }),
	byQueue("graftmq.queue.consumers", "{consumer}", "Its consumers.", func(q *QueueStatistics) float64 { return float64(q.Consumers) }),
	byQueue("graftmq.queue.oldest_age", "s", "How long its oldest message has waited.", func(q *QueueStatistics) float64 { return q.OldestSeconds }),

	byPlugin("graftmq.plugin.restarts", "Times that a plugin has been started again.", true, func(p plugins.Status) int { return p.Restarts }),
	byPlugin("graftmq.plugin.down", "1 while a plugin is needed and not running.", false, func(p plugins.Status) int {
		return oneIf(p.State == plugins.Restarting || p.State == plugins.Missing)
	}),
}, channelMeasurements, memberMeasurements, routeMeasurements)

// observe registers the measurements, to be read from one set of statistics at each collection.
func observe(meter metric.Meter, options Options) error {
	instruments, registered := make([]metric.Float64Observable, len(measurements)), make([]metric.Observable, len(measurements))
	for i, m := range measurements {
		var err error
		if m.counter {
			instruments[i], err = meter.Float64ObservableCounter(m.name, metric.WithUnit(m.unit), metric.WithDescription(m.help))
		} else {
			instruments[i], err = meter.Float64ObservableGauge(m.name, metric.WithUnit(m.unit), metric.WithDescription(m.help))
		}
		registered[i] = instruments[i]
		if err != nil {
			return err
		}
	}
	_, err := meter.RegisterCallback(func(_ context.Context, observer metric.Observer) error {
		broker := options.Broker()
		if broker == nil {
			return nil
		}
		statistics := gather(broker, options)
		for i, m := range measurements {
			m.read(&statistics, func(value float64, labels ...attribute.KeyValue) {
				observer.ObserveFloat64(instruments[i], value, metric.WithAttributes(labels...))
			})
		}
		return nil
	}, registered...)
	return err
}

// A timer keeps the histograms. The broker calls it once a batch, not once a message.
type timer struct {
	sent, selected, committed, waited metric.Float64Histogram
}

func newTimer(meter metric.Meter) (*timer, error) {
	var failures []error
	histogram := func(name, help string, bounds ...float64) metric.Float64Histogram {
		h, err := meter.Float64Histogram(name, metric.WithUnit("s"), metric.WithDescription(help), metric.WithExplicitBucketBoundaries(bounds...))
		failures = append(failures, err)
		return h
	}
	quick := []float64{0.00005, 0.0001, 0.00025, 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1, 10}
	return &timer{
		sent:      histogram("graftmq.send.duration", "From the arrival of a batch of sends to its answer.", quick...),
		selected:  histogram("graftmq.selector.duration", "One call of a selector engine, for a batch.", quick...),
		committed: histogram("graftmq.commit.duration", "One commit to the store, sync included.", quick...),
		waited:    histogram("graftmq.delivery.wait", "Time on a queue, for a sample of deliveries.", 0.0001, 0.001, 0.005, 0.025, 0.1, 0.5, 2, 10, 60, 600, 3600),
	}, errors.Join(failures...)
}

func (t *timer) Sent(took time.Duration) { t.sent.Record(context.Background(), took.Seconds()) }
func (t *timer) Committed(took time.Duration) {
	t.committed.Record(context.Background(), took.Seconds())
}
func (t *timer) Waited(took time.Duration) { t.waited.Record(context.Background(), took.Seconds()) }

func (t *timer) Selected(engine string, took time.Duration) {
	t.selected.Record(context.Background(), took.Seconds(), metric.WithAttributes(attribute.String("engine", engine)))
}
