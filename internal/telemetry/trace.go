package telemetry

import (
	"slices"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/trace"
)

// A Trace is this broker's part of a trace.
type Trace struct {
	ID string `json:"trace_id"`
	// Spans have no parent in this broker. They are in the order that they started, as every span's children are.
	Spans []*Span `json:"spans"`
}

// A Span is one step on a message's path.
type Span struct {
	ID         string         `json:"span_id"`
	Name       string         `json:"name"`
	Start      time.Time      `json:"start"`
	Duration   time.Duration  `json:"duration_ns"`
	Error      string         `json:"error,omitempty"`
	Attributes map[string]any `json:"attributes,omitempty"`
	Events     []Event        `json:"events,omitempty"`
	Children   []*Span        `json:"children,omitempty"`
}

// An Event is something that a span noted, such as why a subscription got no copy.
type Event struct {
	Name       string         `json:"name"`
	Attributes map[string]any `json:"attributes,omitempty"`
}

func newTrace(id trace.TraceID, recorded []sdktrace.ReadOnlySpan) Trace {
	recorded = slices.Clone(recorded)
	slices.SortStableFunc(recorded, func(a, b sdktrace.ReadOnlySpan) int { return a.StartTime().Compare(b.StartTime()) })
	spans, byID := make([]*Span, len(recorded)), map[trace.SpanID]*Span{}
	for i, r := range recorded {
		spans[i] = newSpan(r)
		byID[r.SpanContext().SpanID()] = spans[i]
	}
	// Each span has one parent, so ids that a faulty plugin has made go round in a circle are never reached from a root.
	t := Trace{ID: id.String()}
	for i, r := range recorded {
		if parent := byID[r.Parent().SpanID()]; parent != nil {
			parent.Children = append(parent.Children, spans[i])
		} else {
			t.Spans = append(t.Spans, spans[i])
		}
	}
	return t
}

func newSpan(r sdktrace.ReadOnlySpan) *Span {
	span := &Span{
		ID: r.SpanContext().SpanID().String(), Name: r.Name(), Start: r.StartTime(), Duration: r.EndTime().Sub(r.StartTime()),
		Attributes: attributeMap(slices.Concat(r.Attributes(), processOf(r))),
	}
	if r.Status().Code == codes.Error {
		span.Error = r.Status().Description
	}
	for _, event := range r.Events() {
		span.Events = append(span.Events, Event{event.Name, attributeMap(event.Attributes)})
	}
	return span
}

func attributeMap(attributes []attribute.KeyValue) map[string]any {
	byKey := make(map[string]any, len(attributes))
	for _, a := range attributes {
		switch a.Value.Type() {
		case attribute.STRING, attribute.INT64, attribute.BOOL:
			byKey[string(a.Key)] = a.Value.AsInterface()
		default: // JSON has no NaN
			byKey[string(a.Key)] = a.Value.String()
		}
	}
	return byKey
}
