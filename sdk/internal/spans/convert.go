package spans

import (
	"strings"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/sdk/instrumentation"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"
	"go.opentelemetry.io/otel/trace"

	"github.com/graftmq/graftmq/sdk/internal/pb"
)

// The broker keeps recent spans in memory, so it takes no more than this of a plugin's.
const (
	maxItems     = 128
	maxTextBytes = 4096
)

// ToProto converts a finished span. An attribute that is a list becomes text.
func ToProto(span sdktrace.ReadOnlySpan) *pb.Span {
	p := &pb.Span{
		Id: idToProto(span.SpanContext()), Parent: idToProto(span.Parent()), Name: span.Name(), Kind: uint32(span.SpanKind()),
		StartTime: span.StartTime().UnixNano(), EndTime: span.EndTime().UnixNano(), Attributes: attributesToProto(span.Attributes()),
		Failed: span.Status().Code == codes.Error, Failure: span.Status().Description, Scope: span.InstrumentationScope().Name,
	}
	for _, event := range span.Events() {
		p.Events = append(p.Events, &pb.SpanEvent{Name: event.Name, Time: event.Time.UnixNano(), Attributes: attributesToProto(event.Attributes)})
	}
	for _, link := range span.Links() {
		p.Links = append(p.Links, idToProto(link.SpanContext))
	}
	return p
}

// FromProto undoes [ToProto], and reports whether the span has valid ids. A SpanStub is the one way that
// OpenTelemetry offers to make a span with given ids.
func FromProto(p *pb.Span) (tracetest.SpanStub, bool) {
	span := tracetest.SpanStub{
		SpanContext: idFromProto(p.Id), Parent: idFromProto(p.Parent), Name: text(p.Name),
		SpanKind:  trace.ValidateSpanKind(trace.SpanKind(p.Kind)),
		StartTime: time.Unix(0, p.StartTime), EndTime: time.Unix(0, max(p.EndTime, p.StartTime)),
		Attributes: attributesFromProto(p.Attributes), InstrumentationScope: instrumentation.Scope{Name: text(p.Scope)},
	}
	if p.Failed {
		span.Status = sdktrace.Status{Code: codes.Error, Description: text(p.Failure)}
	}
	for _, event := range first(p.Events) {
		span.Events = append(span.Events, sdktrace.Event{
			Name: text(event.Name), Time: time.Unix(0, event.Time), Attributes: attributesFromProto(event.Attributes),
		})
	}
	for _, link := range first(p.Links) {
		span.Links = append(span.Links, sdktrace.Link{SpanContext: idFromProto(link)})
	}
	return span, span.SpanContext.IsValid() && span.Parent.IsValid() && span.Parent.TraceID() == span.SpanContext.TraceID()
}

func idToProto(c trace.SpanContext) *pb.SpanID {
	traceID, spanID := c.TraceID(), c.SpanID()
	return &pb.SpanID{Trace: traceID[:], Span: spanID[:]}
}

func idFromProto(p *pb.SpanID) trace.SpanContext {
	if len(p.GetTrace()) != len(trace.TraceID{}) || len(p.GetSpan()) != len(trace.SpanID{}) {
		return trace.SpanContext{}
	}
	return trace.NewSpanContext(trace.SpanContextConfig{TraceID: trace.TraceID(p.Trace), SpanID: trace.SpanID(p.Span), TraceFlags: trace.FlagsSampled})
}

func attributesToProto(attributes []attribute.KeyValue) (converted []*pb.Property) {
	for _, a := range attributes {
		p := &pb.Property{Name: string(a.Key)}
		switch a.Value.Type() {
		case attribute.BOOL:
			p.Value = &pb.Property_BoolValue{BoolValue: a.Value.AsBool()}
		case attribute.INT64:
			p.Value = &pb.Property_IntValue{IntValue: a.Value.AsInt64()}
		case attribute.FLOAT64:
			p.Value = &pb.Property_FloatValue{FloatValue: a.Value.AsFloat64()}
		default:
			p.Value = &pb.Property_StringValue{StringValue: text(a.Value.String())}
		}
		converted = append(converted, p)
	}
	return converted
}

func attributesFromProto(attributes []*pb.Property) (converted []attribute.KeyValue) {
	for _, p := range first(attributes) {
		switch key := attribute.Key(text(p.Name)); value := p.Value.(type) {
		case *pb.Property_BoolValue:
			converted = append(converted, key.Bool(value.BoolValue))
		case *pb.Property_IntValue:
			converted = append(converted, key.Int64(value.IntValue))
		case *pb.Property_FloatValue:
			converted = append(converted, key.Float64(value.FloatValue))
		case *pb.Property_StringValue:
			converted = append(converted, key.String(text(value.StringValue)))
		}
	}
	return converted
}

func first[T any](items []T) []T { return items[:min(len(items), maxItems)] }

// text is valid UTF-8, since an exporter drops a whole batch for one string that is not.
func text(s string) string {
	return strings.Clone(strings.ToValidUTF8(s[:min(len(s), maxTextBytes)], "\uFFFD"))
}
