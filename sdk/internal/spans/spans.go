// Package spans makes the spans that every plugin gives with no code of its own, linked or as a process, and
// converts finished spans for the way from a process to its broker.
package spans

import (
	"context"
	"os"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/sdk/resource"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/trace"

	"github.com/graftmq/graftmq/sdk"
)

const traceparent = "traceparent"

// A Tracer makes one plugin's spans. A nil Tracer makes none.
type Tracer struct {
	// Provider records a span only under a sampled parent, so the broker alone decides what is traced.
	Provider trace.TracerProvider
	tracer   trace.Tracer
	plugin   string
}

// NewTracer returns a tracer that calls ended, which must not wait, with each finished span.
func NewTracer(plugin string, ended func(sdktrace.ReadOnlySpan)) *Tracer {
	provider := sdktrace.NewTracerProvider(
		sdktrace.WithSampler(sdktrace.ParentBased(sdktrace.NeverSample())),
		sdktrace.WithResource(Process(os.Getpid())),
		sdktrace.WithSpanProcessor(onEnd(ended)))
	return &Tracer{provider, provider.Tracer("github.com/graftmq/graftmq/sdk"), plugin}
}

// Process is the resource of a plugin's spans.
func Process(pid int) *resource.Resource {
	return resource.NewSchemaless(attribute.Int("process.pid", pid))
}

type onEnd func(sdktrace.ReadOnlySpan)

func (f onEnd) OnEnd(span sdktrace.ReadOnlySpan)              { f(span) }
func (onEnd) OnStart(context.Context, sdktrace.ReadWriteSpan) {}
func (onEnd) ForceFlush(context.Context) error                { return nil }
func (onEnd) Shutdown(context.Context) error                  { return nil }

// Context returns ctx with the trace context that m carries, if any.
func Context(ctx context.Context, m *sdk.Message) context.Context {
	parent, _ := m.Properties[traceparent].(string)
	state, _ := m.Properties["tracestate"].(string)
	return WithParent(ctx, parent, state)
}

// WithParent returns ctx with a W3C trace context, unless that is empty or malformed.
func WithParent(ctx context.Context, parent, state string) context.Context {
	if parent == "" {
		return ctx
	}
	return propagation.TraceContext{}.Extract(ctx, propagation.MapCarrier{traceparent: parent, "tracestate": state})
}

// Parent returns the traceparent for the span in ctx, or "" unless it is sampled.
func Parent(ctx context.Context) string {
	if !trace.SpanContextFromContext(ctx).IsSampled() {
		return ""
	}
	carrier := propagation.MapCarrier{}
	propagation.TraceContext{}.Inject(ctx, carrier)
	return carrier[traceparent]
}

// Start starts a span for an operation on m. It returns nil, at the cost of one look-up, unless m is traced.
func (t *Tracer) Start(operation string, m *sdk.Message) trace.Span {
	if t == nil || m.Properties[traceparent] == nil {
		return nil
	}
	ctx := Context(context.Background(), m)
	if !trace.SpanContextFromContext(ctx).IsSampled() {
		return nil
	}
	_, span := t.tracer.Start(ctx, operation+" "+t.plugin)
	return span
}

// Store adds a span to each traced commit.
func (t *Tracer) Store(store sdk.Store) sdk.Store {
	if t == nil {
		return store
	}
	return tracedStore{store, t}
}

type tracedStore struct {
	sdk.Store
	*Tracer
}

func (s tracedStore) Commit(ctx context.Context, b sdk.Batch) error {
	if !trace.SpanContextFromContext(ctx).IsSampled() {
		return s.Store.Commit(ctx, b)
	}
	ctx, span := s.tracer.Start(ctx, "write "+s.plugin, trace.WithAttributes(attribute.Int("graftmq.commit.changes", len(b.Changes))))
	defer span.End()
	err := s.Store.Commit(ctx, b)
	if err != nil {
		span.SetStatus(codes.Error, err.Error())
	}
	return err
}

// Transport adds a span to each traced delivery, at the moment that it reaches the transport.
func (t *Tracer) Transport(transport sdk.Transport) sdk.Transport {
	if t == nil {
		return transport
	}
	return tracedTransport{transport, t}
}

type (
	tracedTransport struct {
		sdk.Transport
		tracer *Tracer
	}
	tracedBroker struct {
		sdk.Broker
		tracer *Tracer
	}
	tracedSession struct {
		sdk.Session
		tracer *Tracer
	}
)

func (t tracedTransport) Serve(ctx context.Context, broker sdk.Broker) error {
	return t.Transport.Serve(ctx, tracedBroker{broker, t.tracer})
}

func (b tracedBroker) Connect(ctx context.Context, options sdk.ConnectOptions) (sdk.Session, error) {
	session, err := b.Broker.Connect(ctx, options)
	if err != nil {
		return nil, err
	}
	return &tracedSession{session, b.tracer}, nil
}

func (s *tracedSession) Receive(ctx context.Context) ([]sdk.Event, error) {
	events, err := s.Session.Receive(ctx)
	for i := range events {
		if m := events[i].Message; m != nil {
			if span := s.tracer.Start("forward", m); span != nil {
				span.End()
			}
		}
	}
	return events, err
}
