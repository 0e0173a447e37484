package telemetry

import (
	"reflect"
	"testing"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/sdk/resource"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"
	"go.opentelemetry.io/otel/trace"
)

func TestSpanRecordsWhatTheSDKWould(t *testing.T) {
	for _, limit := range []string{"NO", "ATTRIBUTE_VALUE_LENGTH", "SPAN_ATTRIBUTE_COUNT", "SPAN_EVENT_COUNT", "EVENT_ATTRIBUTE_COUNT", "SPAN_LINK_COUNT"} {
		t.Run(limit, func(t *testing.T) {
			t.Setenv("OTEL_"+limit+"_LIMIT", "1")
			compareWithTheSDK(t)
		})
	}
}

func compareWithTheSDK(t *testing.T) {
	state, err := trace.ParseTraceState("shop=till")
	if err != nil {
		t.Fatal(err)
	}
	parent := trace.NewSpanContext(trace.SpanContextConfig{TraceID: trace.TraceID{1}, SpanID: trace.SpanID{2}, TraceState: state, Remote: true})
	record := func(with trace.Tracer, into *tracetest.SpanRecorder) tracetest.SpanStub {
		ctx, span := with.Start(trace.ContextWithSpanContext(t.Context(), parent), "publish t", trace.WithSpanKind(trace.SpanKindProducer),
			trace.WithTimestamp(time.Unix(1, 0)), trace.WithAttributes(attribute.Int("a", 1)),
			trace.WithLinks(trace.Link{SpanContext: parent}, trace.Link{SpanContext: parent.WithRemote(false)}))
		span.SetAttributes(attribute.String("b", "€20"))
		span.AddEvent("filtered", trace.WithTimestamp(time.Unix(2, 0)), trace.WithAttributes(attribute.Bool("c", true), attribute.Int("d", 4)))
		span.AddEvent("skipped", trace.WithTimestamp(time.Unix(2, 1)))
		span.SetStatus(codes.Error, "no room")
		span.End(trace.WithTimestamp(time.Unix(3, 0)))

		stub := tracetest.SpanStubFromReadOnlySpan(into.Ended()[0])
		if !stub.SpanContext.IsValid() || !stub.SpanContext.Equal(trace.SpanContextFromContext(ctx)) {
			t.Errorf("the span is %v, and its context has %v", stub.SpanContext, trace.SpanContextFromContext(ctx))
		}
		stub.SpanContext = stub.SpanContext.WithSpanID(trace.SpanID{})
		return stub
	}
	ours, theirs := tracetest.NewSpanRecorder(), tracetest.NewSpanRecorder()
	provider := sdktrace.NewTracerProvider(sdktrace.WithSampler(sdktrace.AlwaysSample()), sdktrace.WithSpanProcessor(theirs))
	want := record(provider.Tracer(scope), theirs)
	spans := &processor{live: newLive(), identity: resource.Default(), export: ours}
	got := record(&tracer{spans: spans, limits: spanLimits(sdktrace.NewSpanLimits())}, ours)
	if !reflect.DeepEqual(got, want) {
		t.Errorf("recorded %+v\nwant     %+v", got, want)
	}
}
