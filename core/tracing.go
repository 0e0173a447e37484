package core

import (
	"cmp"
	"context"
	"strconv"
	"strings"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/trace"

	"github.com/graftmq/graftmq/sdk"
)

// A Tracer chooses the messages to trace, and makes their spans. It must not wait or call the broker.
// Its spans may keep the slices that they are given.
type Tracer interface {
	trace.Tracer
	// Sample is asked about every send. For one to trace it returns the context for its span, and any attributes to
	// add; otherwise nil.
	Sample(m *sdk.Message, queue string) (context.Context, []attribute.KeyValue)
}

// maxTracedCopies bounds the spans and events of one publication, however wide its fan-out.
const maxTracedCopies = 32

var system = attribute.String("messaging.system", "graftmq")

type sendTrace struct {
	ctx      context.Context
	span     trace.Span
	admitted time.Time
	copies   int
}

// startTrace makes the send's span the message's traceparent, which then goes wherever the message does.
func (s *Session) startTrace(p *publication) {
	if s.system {
		return
	}
	m := p.content
	ctx, extra := s.broker.options.Tracer.Sample(m, p.send.Queue)
	if headers := p.body.size - messageBytes - len(m.Body); ctx == nil || headers > sdk.MaxHeaderBytes-traceContextBytes {
		m.Properties = withoutMark(m.Properties)
		return
	}
	operation, destination := "publish", shortName(m.Topic)
	if p.send.Queue != "" {
		operation, destination = "put", shortName(p.target.Queue)
	}
	p.trace = &sendTrace{}
	p.trace.ctx, p.trace.span = s.broker.options.Tracer.Start(ctx, operation+" "+destination,
		trace.WithSpanKind(trace.SpanKindProducer), trace.WithTimestamp(p.began()))
	p.trace.span.SetAttributes(append(s.spanAttributes(operation, "send", destination, m), extra...)...)
	m.Properties = withTraceContext(p.trace.span, "send", m.Properties)
	p.body.size = sizeOf(m)
}

func (s *Session) spanAttributes(operation, operationType, destination string, m *sdk.Message) []attribute.KeyValue {
	const withWhatCallersAdd = 12
	return append(make([]attribute.KeyValue, 0, withWhatCallersAdd),
		system,
		attribute.String("messaging.operation.name", operation),
		attribute.String("messaging.operation.type", operationType),
		attribute.String("messaging.destination.name", destination),
		attribute.String("messaging.message.id", printable(m.ID)),
		attribute.Int("messaging.message.body.size", len(m.Body)),
		attribute.String("messaging.client.id", shortName(cmp.Or(s.clientID, s.info.ID))),
		attribute.String("network.protocol.name", s.protocol),
		attribute.Bool("graftmq.message.persistent", m.Persistent),
	)
}

// shorten makes a client's text fit to be exported. One string that is huge, or is not UTF-8, would cost a whole
// batch of spans.
func shorten(text string, limit int) string {
	if len(text) > limit {
		text = text[:limit] + "…"
	}
	return strings.ToValidUTF8(text, "\uFFFD")
}

func shortName(name string) string { return shorten(name, 256) }

func printable(id []byte) string {
	quoted := strconv.Quote(string(id[:min(len(id), 256)]))
	return quoted[1 : len(quoted)-1]
}

// began is when this broker set to work on p.
func (p *publication) began() time.Time {
	if p.arrival != nil {
		return p.arrival.began
	}
	return p.content.Timestamp
}

func (p *publication) spanContext() trace.SpanContext {
	if p.trace == nil {
		return trace.SpanContext{}
	}
	return p.trace.span.SpanContext()
}

// takesCopy reports whether one more copy of a publication is to be traced. t may be nil.
func (t *sendTrace) takesCopy() bool {
	if t == nil {
		return false
	}
	t.copies++
	return t.copies <= maxTracedCopies
}

// traceAdmission records how a send was matched, and what its plan is.
func (b *Broker) traceAdmission(s *Session, p *publication, awaitsCommit bool) {
	t := p.trace
	if t.admitted = b.now; awaitsCommit {
		b.journal.filling.traces = append(b.journal.filling.traces, t)
	}
	if p.target.queue != nil {
		return
	}
	_, span := b.options.Tracer.Start(t.ctx, "match", trace.WithTimestamp(p.began()))
	events, copies := 0, 0
	event := func(sub *subscription, verdict Verdict, more ...attribute.KeyValue) bool {
		if events++; events <= maxTracedCopies {
			more = append(more, attribute.String("messaging.destination.subscription.name", shortName(sub.label())))
			span.AddEvent(string(verdict), trace.WithTimestamp(b.now), trace.WithAttributes(more...))
		}
		return events < maxTracedCopies
	}
	for i := range p.offers {
		switch o := &p.offers[i]; {
		case p.err != nil && p.verdictOn(o) != FailsPublish: // The rest of the plan is not carried out.
		case o.refusal == sdk.ReasonNone:
			if copies++; o.subscription.Proxy {
				event(o.subscription, Forwarded, attribute.String("graftmq.peer", o.subscription.QueueBroker), attribute.String("graftmq.queue", o.to.Name))
			}
		default:
			event(o.subscription, p.verdictOn(o), attribute.Int("graftmq.reason", int(o.refusal)), attribute.String("graftmq.queue", o.subscription.queueName()))
		}
	}
	for sub, verdict := range b.passedOver(s, p) {
		if !event(sub, verdict) {
			break
		}
	}
	matching := 0
	for _, a := range p.target.audiences {
		matching += len(a.plain) + len(a.selecting)
	}
	span.SetAttributes(attribute.Int("graftmq.subscriptions", matching), attribute.Int("graftmq.copies", copies), attribute.Int("graftmq.level", p.level))
	span.End(trace.WithTimestamp(b.now))
}

// A watch is what is left to time and trace of a batch until it is answered.
type watch struct {
	timer  Timer
	start  time.Time
	traces map[int]*sendTrace
}

func (s *Session) watch(all []publication) watch {
	if len(all) == 0 {
		return watch{}
	}
	w := watch{timer: s.broker.options.Timer, start: all[0].content.Timestamp}
	for i := range all {
		if all[i].trace != nil {
			if w.traces == nil {
				w.traces = map[int]*sendTrace{}
			}
			w.traces[i] = all[i].trace
		}
	}
	return w
}

// finish takes a result for each send, or one failure for all.
func (w watch) finish(results []sdk.Result, failure error) {
	if w.timer != nil {
		w.timer.Sent(time.Since(w.start))
	}
	for i, t := range w.traces {
		result := sdk.Result{Err: failure}
		if failure == nil {
			result = results[i]
		}
		if result.Duplicate {
			t.span.AddEvent("duplicate")
		}
		endSpan(t.span, result.Err)
	}
}

func endSpan(span trace.Span, err error) {
	if err != nil {
		span.SetAttributes(attribute.String("error.type", sdk.ReasonOf(err).Name()))
		span.SetStatus(codes.Error, shorten(err.Error(), 1024))
	}
	span.End()
}

// writeObserved times and traces the commit of a group. One commit serves many sends, so its span is a child of
// the first that is traced, and is linked with the others. It runs without the lock.
func (b *Broker) writeObserved(g *group, changes []sdk.Change) error {
	start := time.Now()
	defer func() { b.options.Timer.Committed(time.Since(start)) }()
	if len(g.traces) == 0 {
		return b.write(b.ctx, changes)
	}
	tracer, others := b.options.Tracer, g.traces[1:]
	links := make([]trace.Link, min(len(others), 128))
	for i := range links {
		links[i].SpanContext = others[i].span.SpanContext()
	}
	ctx, span := tracer.Start(trace.ContextWithSpan(b.ctx, g.traces[0].span), "commit", trace.WithLinks(links...),
		trace.WithAttributes(attribute.Int("messaging.batch.message_count", len(g.messages)), attribute.Int("graftmq.commit.bytes", g.bytes)))
	err := b.write(ctx, changes)
	endSpan(span, err)
	for _, t := range others {
		_, wait := tracer.Start(t.ctx, "await commit", trace.WithTimestamp(t.admitted), trace.WithLinks(trace.Link{SpanContext: span.SpanContext()}))
		endSpan(wait, err)
	}
	return err
}

type deliveryTrace struct {
	ctx         context.Context
	at          time.Time
	destination string
}

func (t *deliveryTrace) spanContext() trace.SpanContext {
	if t == nil {
		return trace.SpanContext{}
	}
	return trace.SpanContextFromContext(t.ctx)
}

// traceDelivery returns the message with the delivery's span as its traceparent.
func (b *Broker) traceDelivery(c *consumer, m *sdk.Message, e *entry) (*sdk.Message, *deliveryTrace) {
	t := &deliveryTrace{at: b.now, destination: c.queue.Name}
	if c.subscription != nil {
		t.destination = shortName(e.content.Topic)
	}
	attributes := append(c.session.spanAttributes("deliver", "receive", t.destination, m),
		attribute.Int("graftmq.backout_count", e.backouts), attribute.Float64("graftmq.waited_seconds", b.waited(e).Seconds()))
	if sub := c.subscription; sub != nil {
		attributes = append(attributes, attribute.String("messaging.destination.subscription.name", shortName(sub.label())))
	}
	var span trace.Span
	t.ctx, span = b.options.Tracer.Start(TraceContext(context.Background(), m), "deliver "+t.destination,
		trace.WithSpanKind(trace.SpanKindConsumer), trace.WithTimestamp(b.now))
	span.SetAttributes(attributes...)
	defer span.End()
	traced := *m
	traced.Properties = withTraceContext(span, "deliver", m.Properties)
	return &traced, t
}

// traceBackout says where a message went that its consumer had given up on.
func (b *Broker) traceBackout(d delivery, to *queue) {
	if t := d.trace; t != nil {
		_, span := b.options.Tracer.Start(t.ctx, string(DeadLettered), trace.WithTimestamp(b.now),
			trace.WithAttributes(attribute.Int("graftmq.reason", int(sdk.ReasonBackoutThreshold)), attribute.String("graftmq.queue", to.Name)))
		span.End(trace.WithTimestamp(b.now))
	}
}

// traceSettlement spans the time for which a consumer held a message.
func (b *Broker) traceSettlement(d delivery, operation string) {
	if t := d.trace; t != nil {
		_, span := b.options.Tracer.Start(t.ctx, operation+" "+t.destination, trace.WithSpanKind(trace.SpanKindClient), trace.WithTimestamp(t.at),
			trace.WithAttributes(system, attribute.String("messaging.operation.name", operation), attribute.String("messaging.operation.type", "settle"),
				attribute.String("messaging.destination.name", t.destination)))
		span.End(trace.WithTimestamp(b.now))
	}
}
