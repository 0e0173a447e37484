package telemetry

import (
	"context"
	"math"
	"strings"
	"testing"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"
	"go.opentelemetry.io/otel/trace"
	tracepb "go.opentelemetry.io/proto/otlp/trace/v1"
	"google.golang.org/protobuf/proto"
)

// A decodingClient keeps what a collector would read.
type decodingClient struct{ got tracepb.TracesData }

func (*decodingClient) Start(context.Context) error { return nil }
func (*decodingClient) Stop(context.Context) error  { return nil }

func (c *decodingClient) UploadTraces(_ context.Context, resources []*tracepb.ResourceSpans) error {
	encoded, err := proto.Marshal(&tracepb.TracesData{ResourceSpans: resources})
	if err != nil {
		return err
	}
	return proto.Unmarshal(encoded, &c.got)
}

func TestSpansAreExportedAsOpenTelemetryWould(t *testing.T) {
	var spans tracetest.SpanStubs
	for i, attributes := range [][]attribute.KeyValue{
		{attribute.String("text", "Zürich"), attribute.String("empty", ""), attribute.String("long", strings.Repeat("x", 300))},
		nil,
		{attribute.Bool("yes", true), attribute.Bool("no", false), attribute.String("bad\xff", "bad\xff")},
		{attribute.Int64("least", math.MinInt64), attribute.Int("zero", 0), attribute.Float64("share", -0.25)},
	} {
		id := trace.NewSpanContext(trace.SpanContextConfig{TraceID: trace.TraceID{byte(i/2 + 1)}, SpanID: trace.SpanID{byte(i%2 + 1)}})
		spans = append(spans, tracetest.SpanStub{Name: "step", SpanContext: id, Attributes: attributes})
	}
	var ours, theirs decodingClient
	exporter, err := newSpanExporterOn(t.Context(), &ours)
	if err != nil {
		t.Fatal(err)
	}
	if err := exporter.ExportSpans(t.Context(), spans.Snapshots()); err != nil {
		t.Fatal(err)
	}
	if err := otlptrace.NewUnstarted(&theirs).ExportSpans(t.Context(), spans.Snapshots()); err != nil {
		t.Fatal(err)
	}
	if len(ours.got.ResourceSpans) != 1 || !proto.Equal(&ours.got, &theirs.got) {
		t.Errorf("exported %v\nwant %v", ours.got.String(), theirs.got.String())
	}
}
