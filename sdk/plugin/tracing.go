package plugin

import (
	"context"

	"go.opentelemetry.io/otel"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"

	"github.com/graftmq/graftmq/sdk"
	"github.com/graftmq/graftmq/sdk/internal/pb"
	"github.com/graftmq/graftmq/sdk/internal/spans"
)

// spanBacklog is how many finished spans may wait for the broker. More are dropped.
const spanBacklog = 2048

// TraceContext returns ctx with the trace that m belongs to, if the broker is tracing m. A span that otel.Tracer
// starts from it then joins that trace. The context that a store's Commit is given needs no such help.
func TraceContext(ctx context.Context, m *sdk.Message) context.Context {
	ctx, traced := spans.Sent.Context(ctx, m)
	if !traced {
		ctx, _ = spans.Delivered.Context(ctx, m)
	}
	return ctx
}

// startTracing returns nil if the broker wants no spans.
func (l *lifecycle) startTracing(request *pb.StartRequest) *spans.Tracer {
	if !request.Traced {
		return nil
	}
	l.spans = make(chan sdktrace.ReadOnlySpan, spanBacklog)
	tracer := spans.NewTracer(request.PluginName, func(span sdktrace.ReadOnlySpan) {
		select {
		case l.spans <- span:
		default:
		}
	})
	otel.SetTracerProvider(tracer.Provider)
	return tracer
}

func (l *lifecycle) Spans(_ *pb.SpansRequest, stream pb.Plugin_SpansServer) error {
	for {
		response := &pb.SpansResponse{}
		select {
		case span := <-l.spans:
			response.Spans = append(response.Spans, spans.ToProto(span))
		case <-stream.Context().Done():
			return nil
		}
		for range len(l.spans) {
			response.Spans = append(response.Spans, spans.ToProto(<-l.spans))
		}
		if err := stream.Send(response); err != nil {
			return err
		}
	}
}
