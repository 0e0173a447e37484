package telemetry

import (
	"context"
	"sync"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/sdk/resource"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/trace"
)

// A processor takes every finished span, the broker's and its plugins'.
type processor struct {
	live     *Live
	identity *resource.Resource
	// export is nil if traces are not exported.
	export      sdktrace.SpanProcessor
	fromPlugins quota
}

// A quota bounds the plugins' spans under one parent. A plugin cannot tell how many copies of a publication it is
// shown, as when each of a wide fan-out's consumers has a selector.
type quota struct {
	mu       sync.Mutex
	byParent map[trace.SpanID]int
}

const spansPerParent = 64

func (q *quota) admits(parent trace.SpanID) bool {
	const mostParents = 4096
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.byParent == nil || len(q.byParent) == mostParents {
		q.byParent = map[trace.SpanID]int{}
	}
	q.byParent[parent]++
	return q.byParent[parent] <= spansPerParent
}

func (p *processor) OnStart(context.Context, sdktrace.ReadWriteSpan) {}

// OnEnd is for a plugin's span.
func (p *processor) OnEnd(span sdktrace.ReadOnlySpan) {
	if p.fromPlugins.admits(span.Parent().SpanID()) {
		p.take(pluginSpan{span, p.identity})
	}
}

func (p *processor) take(span sdktrace.ReadOnlySpan) {
	p.live.record(span)
	if p.export != nil {
		p.export.OnEnd(span)
	}
}

func (p *processor) Shutdown(ctx context.Context) error {
	if p.export == nil {
		return nil
	}
	return p.export.Shutdown(ctx)
}

func (p *processor) ForceFlush(ctx context.Context) error {
	if p.export == nil {
		return nil
	}
	return p.export.ForceFlush(ctx)
}

// A pluginSpan belongs to the broker's service, and keeps what its own resource says, such as its process id.
type pluginSpan struct {
	sdktrace.ReadOnlySpan
	broker *resource.Resource
}

func (s pluginSpan) Resource() *resource.Resource {
	return resource.NewSchemaless(append(s.broker.Attributes(), processOf(s.ReadOnlySpan)...)...)
}

func processOf(span sdktrace.ReadOnlySpan) []attribute.KeyValue {
	if pid, known := span.Resource().Set().Value("process.pid"); known {
		return []attribute.KeyValue{{Key: "process.pid", Value: pid}}
	}
	return nil
}
