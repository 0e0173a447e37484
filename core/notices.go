package core

import (
	"context"
	"log/slog"

	"go.opentelemetry.io/otel/trace"

	"github.com/graftmq/graftmq/sdk"
)

// A noticeKind is something that an operator should hear of, though no single occurrence is the broker's failure.
type noticeKind struct{ event, message string }

var (
	noticeRefused    = noticeKind{"refused", "a queue made the broker refuse messages"}
	noticeSkipped    = noticeKind{"skipped", "a subscription lost copies that its queue would not take"}
	noticeUnretained = noticeKind{"unretained", "publications from other brokers were delivered, but there is no room to retain them"}
	noticeDeadLetter = noticeKind{"dead-letter", "messages were dead-lettered"}
)

type noticeKey struct {
	noticeKind
	reason              sdk.Reason
	queue, subscription string
}

type notice struct {
	count int
	// span is that of a traced occurrence, if there was one.
	span trace.SpanContext
}

// notices are counted under the lock and logged outside it: at once if all was quiet, and then no more often than
// every ten seconds, so that a flood of messages is no flood of lines.
type notices struct {
	pending map[noticeKey]notice
	rest    int // seconds
}

func (b *Broker) notice(kind noticeKind, reason sdk.Reason, queue, subscription string, span trace.SpanContext) {
	const mostAtOnce = 20
	key := noticeKey{kind, reason, queue, subscription}
	n, known := b.notices.pending[key]
	if !known && len(b.notices.pending) >= mostAtOnce {
		return
	}
	if b.notices.pending == nil {
		b.notices.pending = map[noticeKey]notice{}
	}
	if n.count++; span.IsValid() {
		n.span = span
	}
	b.notices.pending[key] = n
}

// noticeOf passes over an event that could not be delivered, since the notice would be one more, without end.
func (b *Broker) noticeOf(p *publication, kind noticeKind, reason sdk.Reason, queue, subscription string) {
	if !atOrBelow(p.content.Topic, reservedTopic+"/EVENT") {
		b.notice(kind, reason, queue, subscription, p.spanContext())
	}
}

// take is called once a second.
func (n *notices) take() (due map[noticeKey]notice) {
	if n.rest = max(n.rest-1, 0); n.rest == 0 && n.pending != nil {
		due, n.pending, n.rest = n.pending, nil, 10
	}
	return due
}

// logNotices runs without the lock.
func (b *Broker) logNotices(due map[noticeKey]notice) {
	for key, n := range due {
		attributes := []slog.Attr{slog.String("event", key.event), slog.Int("count", n.count), slog.Int("reason", int(key.reason)), slog.String("queue", key.queue)}
		if key.subscription != "" {
			attributes = append(attributes, slog.String("subscription", shortName(key.subscription)))
		}
		b.options.Log.LogAttrs(trace.ContextWithSpanContext(context.Background(), n.span), slog.LevelWarn, key.message, attributes...)
	}
}
