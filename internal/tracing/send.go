package tracing

import (
	"cmp"
	"context"
	"slices"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/trace"

	"github.com/graftmq/graftmq/sdk"
)

// maxCopies bounds the spans and events of one publication, however wide its fan-out.
const maxCopies = 32

const deadLettered = "dead-lettered"

// A Send is the trace of a message from when the broker takes it until its sender is answered.
type Send struct {
	tracer          Tracer
	ctx             context.Context
	span            trace.Span
	began, admitted time.Time
	copies          int
}

// An Intake says how a message came to the broker.
type Intake struct {
	Client Client
	Began  time.Time
	// Queue is empty for a publication.
	Queue string
	// Channel and Peer are set if another broker sent it.
	Channel, Peer string
}

// StartSend returns nil unless m is sampled. Its span then becomes m's traceparent, which goes wherever the message does.
func StartSend(tracer Tracer, m *sdk.Message, headerBytes int, from Intake) *Send {
	ctx, extra := tracer.Sample(m, from.Queue)
	if ctx == nil || headerBytes > sdk.MaxHeaderBytes-ContextBytes {
		m.Properties = withoutMark(m.Properties)
		return nil
	}
	destination := ShortName(cmp.Or(from.Queue, m.Topic))
	operation, operationType, subject := "publish", "send", destination
	switch {
	case from.Channel != "":
		operation, operationType, subject = "receive", "receive", from.Channel
		extra = append(slices.Clip(extra), attribute.String("graftmq.channel", from.Channel), attribute.String("graftmq.peer", from.Peer))
	case from.Queue != "":
		operation = "put"
	}
	t := &Send{tracer: tracer, began: from.Began}
	t.ctx, t.span = tracer.Start(ctx, operation+" "+subject, trace.WithSpanKind(trace.SpanKindProducer), trace.WithTimestamp(from.Began))
	t.span.SetAttributes(append(from.Client.attributes(operation, operationType, destination, m), extra...)...)
	m.Properties = withContext(t.span, "send", m.Properties)
	return t
}

// SpanContext lets a line of the log name the trace.
func (t *Send) SpanContext() trace.SpanContext {
	if t == nil {
		return trace.SpanContext{}
	}
	return t.span.SpanContext()
}

// TakesCopy reports whether one more copy of the message is to be traced.
func (t *Send) TakesCopy() bool {
	if t == nil {
		return false
	}
	t.copies++
	return t.copies <= maxCopies
}

// Admitted notes when the send began to wait for a commit. t is not nil.
func (t *Send) Admitted(now time.Time) { t.admitted = now }

// DeadLettered notes that the message went to a dead-letter queue in place of its own.
func (t *Send) DeadLettered(reason sdk.Reason, queue string) {
	if t != nil {
		t.span.AddEvent(deadLettered, trace.WithAttributes(refusedBy(reason, queue)...))
	}
}

// Copied notes a copy that is for no subscriber, such as that for "history", and the queue that took it or why it did not.
func (t *Send) Copied(purpose, queue string, refusal sdk.Reason) {
	if t != nil {
		t.span.AddEvent(purpose, trace.WithAttributes(refusedBy(refusal, queue)...))
	}
}

// End ends the span with what the sender is told.
func (t *Send) End(result sdk.Result) {
	if t == nil {
		return
	}
	if result.Duplicate {
		t.span.AddEvent("duplicate")
	}
	end(t.span, result.Err)
}

// A Match is the span that tells what became of a publication's subscriptions.
type Match struct {
	span   trace.Span
	now    time.Time
	events int
}

// StartMatch covers the time from when the send began until now. t is not nil.
func (t *Send) StartMatch(now time.Time) *Match {
	_, span := t.tracer.Start(t.ctx, "match", trace.WithTimestamp(t.began))
	return &Match{span: span, now: now}
}

// PassedOver notes why a subscription got no copy, and reports whether there is room for more such notes.
func (m *Match) PassedOver(subscription, verdict string) bool { return m.event(subscription, verdict) }

// Refused notes a copy that its queue would not take.
func (m *Match) Refused(subscription, verdict string, reason sdk.Reason, queue string) {
	m.event(subscription, verdict, refusedBy(reason, queue)...)
}

// Forwarded notes a copy for another broker.
func (m *Match) Forwarded(subscription, verdict, peer, queue string) {
	m.event(subscription, verdict, attribute.String("graftmq.peer", peer), attribute.String("graftmq.queue", queue))
}

func (m *Match) event(subscription, verdict string, more ...attribute.KeyValue) bool {
	m.events++
	if m.events <= maxCopies {
		m.span.AddEvent(verdict, trace.WithTimestamp(m.now), trace.WithAttributes(append(more, subscriptionName(subscription))...))
	}
	return m.events < maxCopies
}

// End takes how many subscriptions matched by their pattern, how many got a copy, and at which level.
func (m *Match) End(subscriptions, copies, level int) {
	m.span.SetAttributes(attribute.Int("graftmq.subscriptions", subscriptions), attribute.Int("graftmq.copies", copies), attribute.Int("graftmq.level", level))
	m.span.End(trace.WithTimestamp(m.now))
}

// Commit runs the commit that some sends wait for. One commit serves many, so its span is a child of the first, and is
// linked with the others.
func Commit(ctx context.Context, sends []*Send, messages, bytes int, commit func(context.Context) error) error {
	if len(sends) == 0 {
		return commit(ctx)
	}
	first, others := sends[0], sends[1:]
	links := make([]trace.Link, min(len(others), 128))
	for i := range links {
		links[i].SpanContext = others[i].span.SpanContext()
	}
	ctx, span := first.tracer.Start(trace.ContextWithSpan(ctx, first.span), "commit", trace.WithLinks(links...),
		trace.WithAttributes(attribute.Int("messaging.batch.message_count", messages), attribute.Int("graftmq.commit.bytes", bytes)))
	err := commit(ctx)
	end(span, err)
	for _, t := range others {
		_, wait := t.tracer.Start(t.ctx, "await commit", trace.WithTimestamp(t.admitted), trace.WithLinks(trace.Link{SpanContext: span.SpanContext()}))
		end(wait, err)
	}
	return err
}
