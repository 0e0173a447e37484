package telemetry

import (
	"context"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"

	"github.com/graftmq/graftmq/internal/userlimit"
)

// ChannelRuleCounter returns the function that counts what channel rules do. Its labels are bounded by the channels.
func (t *Telemetry) ChannelRuleCounter() func(channel string, refused bool) {
	refusals := t.counter("graftmq.chlauth.refused", "{connection}", "Connections that a channel's rules or attributes have refused or ended.")
	warnings := t.counter("graftmq.chlauth.warned", "{connection}", "Connections that a rule with WARN(YES) would have refused.")
	return func(channel string, refused bool) {
		counter := warnings
		if refused {
			counter = refusals
		}
		counter.Add(context.Background(), 1, metric.WithAttributes(attribute.String("channel", channel)))
	}
}

// UserLimitCounter returns the function that counts what users' limits do. It labels by definition, since users may be
// without number.
func (t *Telemetry) UserLimitCounter() func(r userlimit.Resource, by userlimit.Holder, n int) {
	refusals := t.counter("graftmq.userlimit.refused", "{refusal}", "Connections and subscriptions that a user's or a group's limit has refused.")
	delays := t.counter("graftmq.userlimit.delayed", "{message}", "Messages that have waited for a user's or a group's rate.")
	return func(r userlimit.Resource, by userlimit.Holder, n int) {
		counter := refusals
		if r == userlimit.Rate {
			counter = delays
		}
		counter.Add(context.Background(), int64(n), metric.WithAttributes(attribute.String("definition", by.String()), attribute.String("limit", r.String())))
	}
}

func (t *Telemetry) counter(name, unit, help string) metric.Int64Counter {
	counter, err := t.meters.Meter(scope).Int64Counter(name, metric.WithUnit(unit), metric.WithDescription(help))
	if err != nil {
		otel.Handle(err) // The counter works all the same.
	}
	return counter
}
