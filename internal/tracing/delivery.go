package tracing

import (
	"context"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/trace"

	"github.com/graftmq/graftmq/sdk"
)

// A Delivery is the trace of a copy while a consumer holds it.
type Delivery struct {
	tracer      Tracer
	ctx         context.Context
	at          time.Time
	destination string
}

// A Handover says how a copy is delivered.
type Handover struct {
	Client Client
	At     time.Time
	Waited time.Duration
	// Destination is the topic if there is a Subscription, and otherwise the queue.
	Destination, Subscription string
}

// StartDelivery returns the message with the delivery's span as its traceparent.
func StartDelivery(tracer Tracer, m *sdk.Message, h Handover) (*sdk.Message, *Delivery) {
	t := &Delivery{tracer: tracer, at: h.At, destination: ShortName(h.Destination)}
	attributes := append(h.Client.attributes("deliver", "receive", t.destination, m),
		attribute.Int("graftmq.backout_count", m.BackoutCount), attribute.Float64("graftmq.waited_seconds", h.Waited.Seconds()))
	if h.Subscription != "" {
		attributes = append(attributes, subscriptionName(h.Subscription))
	}
	if group, _ := m.Properties[sdk.GroupProperty].(string); group != "" {
		attributes = append(attributes, attribute.String("graftmq.message.group", ShortName(group)))
	}
	var span trace.Span
	t.ctx, span = tracer.Start(Extract(context.Background(), m), "deliver "+t.destination, trace.WithSpanKind(trace.SpanKindConsumer), trace.WithTimestamp(h.At))
	span.SetAttributes(attributes...)
	defer span.End()
	traced := *m
	traced.Properties = withContext(span, "deliver", m.Properties)
	return &traced, t
}

// SpanContext lets a line of the log name the trace.
func (t *Delivery) SpanContext() trace.SpanContext {
	if t == nil {
		return trace.SpanContext{}
	}
	return trace.SpanContextFromContext(t.ctx)
}

// Settled spans the time for which the consumer held the message.
func (t *Delivery) Settled(operation string, now time.Time) {
	if t == nil {
		return
	}
	_, span := t.tracer.Start(t.ctx, operation+" "+t.destination, trace.WithSpanKind(trace.SpanKindClient), trace.WithTimestamp(t.at),
		trace.WithAttributes(system, attribute.String("messaging.operation.name", operation), attribute.String("messaging.operation.type", "settle"),
			attribute.String("messaging.destination.name", t.destination)))
	span.End(trace.WithTimestamp(now))
}

// BackedOut says where a message went that its consumer had given up on.
func (t *Delivery) BackedOut(queue string, now time.Time) {
	if t != nil {
		_, span := t.tracer.Start(t.ctx, deadLettered, trace.WithTimestamp(now), trace.WithAttributes(refusedBy(sdk.ReasonBackoutThreshold, queue)...))
		span.End(trace.WithTimestamp(now))
	}
}

// Delayed spans the time for which a message that has failed is to wait.
func (t *Delivery) Delayed(wait time.Duration, now time.Time) {
	if t != nil {
		_, span := t.tracer.Start(t.ctx, "back off", trace.WithTimestamp(now))
		span.End(trace.WithTimestamp(now.Add(wait)))
	}
}
