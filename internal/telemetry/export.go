package telemetry

import (
	"context"
	"math"
	"strings"
	"unicode/utf8"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/trace"
	tracepb "go.opentelemetry.io/proto/otlp/trace/v1"
	"google.golang.org/protobuf/encoding/protowire"
)

// A spanExporter is OpenTelemetry's, but for spans' attributes. That one makes three objects of each and encodes them
// by reflection, which was a third of all that tracing cost. Here they go round it, and are added ready encoded.
type spanExporter struct{ *otlptrace.Exporter }

func newSpanExporterOn(ctx context.Context, client otlptrace.Client) (sdktrace.SpanExporter, error) {
	exporter, err := otlptrace.New(ctx, attributingClient{client})
	return spanExporter{exporter}, err
}

type (
	bareSpan          struct{ sdktrace.ReadOnlySpan }
	attributingClient struct{ otlptrace.Client }
	attributesBySpan  map[spanKey][]attribute.KeyValue
	attributesKey     struct{}
)

type spanKey struct {
	trace trace.TraceID
	span  trace.SpanID
}

func (bareSpan) Attributes() []attribute.KeyValue { return nil }

func (e spanExporter) ExportSpans(ctx context.Context, spans []sdktrace.ReadOnlySpan) error {
	bare, attributes := make([]sdktrace.ReadOnlySpan, len(spans)), make(attributesBySpan, len(spans))
	for i, span := range spans {
		id := span.SpanContext()
		bare[i], attributes[spanKey{id.TraceID(), id.SpanID()}] = bareSpan{span}, span.Attributes()
	}
	return e.Exporter.ExportSpans(context.WithValue(ctx, attributesKey{}, attributes), bare)
}

func (c attributingClient) UploadTraces(ctx context.Context, resources []*tracepb.ResourceSpans) error {
	const typicalBytes = 400
	attributes := ctx.Value(attributesKey{}).(attributesBySpan)
	encoded := make([]byte, 0, typicalBytes*len(attributes))
	for _, resource := range resources {
		for _, scope := range resource.ScopeSpans {
			for _, span := range scope.Spans {
				start := len(encoded)
				encoded = appendAttributes(encoded, attributes[spanKey{trace.TraceID(span.TraceId), trace.SpanID(span.SpanId)}])
				span.ProtoReflect().SetUnknown(encoded[start:]) // Unknown fields are sent as they are.
			}
		}
	}
	return c.Client.UploadTraces(ctx, resources)
}

// The fields of Span, KeyValue and AnyValue in OTLP.
const (
	attributesField      = 9
	keyField, valueField = 1, 2

	stringField, boolField, intField, doubleField, bytesField = 1, 2, 3, 4, 7
)

func appendAttributes(encoded []byte, attributes []attribute.KeyValue) []byte {
	pair, value := make([]byte, 0, 256), make([]byte, 0, 256)
	for _, a := range attributes {
		value = appendValue(value[:0], a.Value)
		pair = appendText(pair[:0], keyField, strings.ToValidUTF8(string(a.Key), "\uFFFD"))
		pair = protowire.AppendBytes(protowire.AppendTag(pair, valueField, protowire.BytesType), value)
		encoded = protowire.AppendBytes(protowire.AppendTag(encoded, attributesField, protowire.BytesType), pair)
	}
	return encoded
}

// appendValue makes text of a list, as the way from a plugin's process does.
func appendValue(encoded []byte, v attribute.Value) []byte {
	switch v.Type() {
	case attribute.BOOL:
		return protowire.AppendVarint(protowire.AppendTag(encoded, boolField, protowire.VarintType), protowire.EncodeBool(v.AsBool()))
	case attribute.INT64:
		return protowire.AppendVarint(protowire.AppendTag(encoded, intField, protowire.VarintType), uint64(v.AsInt64()))
	case attribute.FLOAT64:
		return protowire.AppendFixed64(protowire.AppendTag(encoded, doubleField, protowire.Fixed64Type), math.Float64bits(v.AsFloat64()))
	default:
		text := v.String()
		if !utf8.ValidString(text) {
			return appendText(encoded, bytesField, text)
		}
		return appendText(encoded, stringField, text)
	}
}

func appendText(encoded []byte, field protowire.Number, text string) []byte {
	return protowire.AppendString(protowire.AppendTag(encoded, field, protowire.BytesType), text)
}
