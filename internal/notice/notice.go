// Package notice logs what an operator should hear of, though no single occurrence is the broker's failure. It logs at
// once if all was quiet, and then no more often than every ten seconds, so that a flood of messages is no flood of lines.
package notice

import (
	"context"
	"log/slog"

	"go.opentelemetry.io/otel/trace"

	"github.com/graftmq/graftmq/core"
	"github.com/graftmq/graftmq/internal/format"
	"github.com/graftmq/graftmq/internal/tracing"
	"github.com/graftmq/graftmq/sdk"
)

// A Kind is an event's name and its words.
type Kind struct{ event, message string }

// The kinds of notice.
var (
	Refused    = Kind{"refused", "a queue made the broker refuse messages"}
	Skipped    = Kind{"skipped", "a subscription lost copies that its queue would not take"}
	Ownerless  = Kind{"skipped", "messages from other brokers were dropped, since their temporary queue or topic has gone"}
	Unretained = Kind{"unretained", "publications were delivered, but neither memory nor the store has room to retain them"}
	Blocked    = Kind{"blocked", "a message keeps failing, and others wait behind it; set BOTHRESH to move it away, or BOORDER(PASS)"}
	Unstreamed = Kind{"unstreamed", "a STREAMQ did not take its copies"}
	Unreported = Kind{"unreported", "report messages were dropped, since neither their reply queue nor the DEADQ takes them"}
	Unrecorded = Kind{"skipped", "a topic's history had no room for publications"}
	Overtaken  = Kind{"skipped", "a subscription missed publications, which HISTSIZE removed from history before its replay came to them"}
	DeadLetter = Kind{"dead-letter", "messages were dead-lettered"}

	SessionExpired      = Kind{"abandoned", "a session was deleted with its messages, since its client has been away for SESSLIFE"}
	SubscriptionExpired = Kind{"abandoned", "a subscription was deleted with its messages, since it has had no consumer for SUBLIFE"}
)

// A Notice is what like occurrences have in common.
type Notice struct {
	Kind   Kind
	Reason sdk.Reason
	// Limit is what a full queue has reached.
	Limit, Queue, Subscription, Session string
	// MessageID is set if one message is the cause.
	MessageID string
}

type tally struct {
	count int
	// span is that of a traced occurrence, if there was one.
	span trace.SpanContext
}

// A Board counts notices until they are due. Its caller guards it.
type Board struct {
	pending map[Notice]tally
	// quietFor is the number of seconds until more may be logged.
	quietFor int
}

// Post counts one occurrence.
func (b *Board) Post(n Notice, span trace.SpanContext) {
	const mostAtOnce = 20
	t, known := b.pending[n]
	if !known && len(b.pending) >= mostAtOnce {
		n = Notice{Kind: n.Kind, Reason: n.Reason, Limit: n.Limit, Queue: "(other)"}
		t = b.pending[n]
	}
	if b.pending == nil {
		b.pending = map[Notice]tally{}
	}
	t.count++
	if span.IsValid() {
		t.span = span
	}
	b.pending[n] = t
}

// Tick is called once a second. It returns a function that logs what is due, and that needs no guard.
func (b *Board) Tick() func(*slog.Logger) {
	var due map[Notice]tally
	b.quietFor = max(b.quietFor-1, 0)
	if b.quietFor == 0 && b.pending != nil {
		due, b.pending, b.quietFor = b.pending, nil, 10
	}
	return func(log *slog.Logger) {
		for n, t := range due {
			attributes := []slog.Attr{slog.String("event", n.Kind.event), slog.Int("count", t.count), slog.Int("reason", int(n.Reason)), slog.String("queue", n.Queue)}
			for _, optional := range [...][2]string{{"subscription", n.Subscription}, {"session", n.Session}, {"limit", n.Limit}, {"message_id", n.MessageID}} {
				if optional[1] != "" {
					attributes = append(attributes, slog.String(optional[0], tracing.ShortName(optional[1])))
				}
			}
			log.LogAttrs(trace.ContextWithSpanContext(context.Background(), t.span), slog.LevelWarn, n.Kind.message, attributes...)
		}
	}
}

// IsEvent picks out the messages whose trouble gets no notice, since that would be one more event, without end. m may be nil.
func IsEvent(m *sdk.Message) bool {
	return m != nil && core.InBranch(m.Topic, format.ReservedTopic+"/EVENT")
}
