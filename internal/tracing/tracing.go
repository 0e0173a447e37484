// Package tracing makes the spans that show a message's way through the broker. A message that is not sampled has a nil
// [*Send] and a nil [*Delivery], whose methods do nothing unless their comments say otherwise. Package telemetry samples
// and exports.
package tracing

import (
	"context"
	"strconv"
	"strings"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/trace"

	"github.com/graftmq/graftmq/sdk"
)

// A Tracer chooses the messages to trace, and makes their spans. It must not wait or call the broker. Its spans may keep
// the slices that they are given.
type Tracer interface {
	trace.Tracer
	// Sample is asked about every send. For one to trace it returns the context for its span, and any attributes to
	// add; otherwise nil.
	Sample(m *sdk.Message, queue string) (context.Context, []attribute.KeyValue)
}

// A Client is the session that sends or receives.
type Client struct{ ID, Protocol string }

var system = attribute.String("messaging.system", "graftmq")

func (c Client) attributes(operation, operationType, destination string, m *sdk.Message) []attribute.KeyValue {
	const withWhatCallersAdd = 12
	return append(make([]attribute.KeyValue, 0, withWhatCallersAdd),
		system,
		attribute.String("messaging.operation.name", operation),
		attribute.String("messaging.operation.type", operationType),
		attribute.String("messaging.destination.name", destination),
		attribute.String("messaging.message.id", Printable(m.ID)),
		attribute.Int("messaging.message.body.size", len(m.Body)),
		attribute.String("messaging.client.id", ShortName(c.ID)),
		attribute.String("network.protocol.name", c.Protocol),
		attribute.Bool("graftmq.message.persistent", m.Persistent),
	)
}

func subscriptionName(name string) attribute.KeyValue {
	return attribute.String("messaging.destination.subscription.name", ShortName(name))
}

func refusedBy(reason sdk.Reason, queue string) []attribute.KeyValue {
	return []attribute.KeyValue{attribute.Int("graftmq.reason", int(reason)), attribute.String("graftmq.queue", queue)}
}

// shorten makes a client's text fit to be exported. One string that is huge, or is not UTF-8, would cost a whole batch
// of spans.
func shorten(text string, limit int) string {
	if len(text) > limit {
		text = text[:limit] + "…"
	}
	return strings.ToValidUTF8(text, "\uFFFD")
}

// ShortName makes a name that a client chose fit for a span or a line of the log.
func ShortName(name string) string { return shorten(name, 256) }

// Printable makes an id fit for a span or a line of the log.
func Printable(id []byte) string {
	quoted := strconv.Quote(string(id[:min(len(id), 256)]))
	return quoted[1 : len(quoted)-1]
}

func end(span trace.Span, err error) {
	if err != nil {
		span.SetAttributes(attribute.String("error.type", sdk.ReasonOf(err).Name()))
		span.SetStatus(codes.Error, shorten(err.Error(), 1024))
	}
	span.End()
}
