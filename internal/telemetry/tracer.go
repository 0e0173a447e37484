package telemetry

import (
	"context"
	"encoding/binary"
	"fmt"
	"math/rand/v2"
	"strings"
	"sync"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/sdk/resource"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/trace"

	"github.com/graftmq/graftmq/core"
	"github.com/graftmq/graftmq/sdk"
)

// maxRecordedBytes bounds a body or a property in a span, and a name in a label.
const maxRecordedBytes = 1024

type tracer struct {
	trace.Tracer
	// sampler is nil if traces are not exported.
	sampler            *sampler
	live               *Live
	bodies, properties bool
}

// Sample decides before any span exists, because even a span that is not recorded costs about as much as
// routing a message does.
func (t *tracer) Sample(m *sdk.Message, queue string) (context.Context, []attribute.KeyValue) {
	if t.sampler == nil && !t.live.watched() {
		return nil, nil
	}
	ctx, id := context.Background(), randomTraceID()
	sampled := t.sampler != nil && t.sampler.takes(id)
	if _, carried := m.Properties["traceparent"]; carried {
		ctx = core.TraceContext(ctx, m)
		if parent := trace.SpanContextFromContext(ctx); parent.IsValid() {
			id, sampled = parent.TraceID(), t.sampler != nil && t.sampler.takesChildOf(parent)
		}
	}
	if watched := t.live.claim(id, m.Topic, queue); !watched && !sampled {
		return nil, nil
	}
	return context.WithValue(ctx, chosenIDs{}, id), t.contents(m)
}

func clipped(text string) string {
	return strings.Clone(strings.ToValidUTF8(text[:min(len(text), maxRecordedBytes)], "\uFFFD"))
}

func (t *tracer) contents(m *sdk.Message) (attributes []attribute.KeyValue) {
	if t.bodies {
		attributes = append(attributes, attribute.String("graftmq.message.body", clipped(string(m.Body[:min(len(m.Body), maxRecordedBytes)]))))
	}
	if t.properties {
		for name, value := range m.Properties {
			attributes = append(attributes, attribute.String("graftmq.message.property."+clipped(name), clipped(fmt.Sprint(value))))
		}
	}
	return attributes
}

// chosenIDs gives a new trace the id that it was sampled by.
type chosenIDs struct{}

func (c chosenIDs) NewIDs(ctx context.Context) (trace.TraceID, trace.SpanID) {
	id, chosen := ctx.Value(c).(trace.TraceID)
	if !chosen {
		id = randomTraceID()
	}
	return id, c.NewSpanID(ctx, id)
}

func (chosenIDs) NewSpanID(context.Context, trace.TraceID) (id trace.SpanID) {
	binary.BigEndian.PutUint64(id[:], rand.Uint64()|1)
	return id
}

func randomTraceID() (id trace.TraceID) {
	binary.BigEndian.PutUint64(id[:8], rand.Uint64()|1)
	binary.BigEndian.PutUint64(id[8:], rand.Uint64())
	return id
}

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

func (p *processor) OnEnd(span sdktrace.ReadOnlySpan) {
	own := span.Resource().Equal(p.identity)
	if !own && !p.fromPlugins.admits(span.Parent().SpanID()) {
		return
	}
	p.live.record(span)
	if p.export == nil {
		return
	}
	if !own {
		span = pluginSpan{span, p.identity}
	}
	p.export.OnEnd(span)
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
