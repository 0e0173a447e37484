package telemetry

import (
	"context"
	"log/slog"
	"slices"

	"go.opentelemetry.io/otel/trace"
)

// A logHandler adds the ids of the trace that a record belongs to, and passes events on to be published.
type logHandler struct {
	slog.Handler
	attributes []slog.Attr
	events     chan<- event
}

// Enabled lets warnings through whatever the log's level, since they may be events.
func (h *logHandler) Enabled(ctx context.Context, level slog.Level) bool {
	return level >= slog.LevelWarn || h.Handler.Enabled(ctx, level)
}

func (h *logHandler) Handle(ctx context.Context, record slog.Record) error {
	if span := trace.SpanContextFromContext(ctx); span.IsValid() {
		record = record.Clone()
		record.AddAttrs(slog.String("trace_id", span.TraceID().String()), slog.String("span_id", span.SpanID().String()))
	}
	if record.Level >= slog.LevelWarn {
		h.offer(record)
	}
	if !h.Handler.Enabled(ctx, record.Level) {
		return nil
	}
	return h.Handler.Handle(ctx, record)
}

func (h *logHandler) offer(record slog.Record) {
	fields := map[string]any{}
	for _, a := range slices.AppendSeq(slices.Clone(h.attributes), record.Attrs) {
		if value := a.Value.Resolve(); value.Kind() == slog.KindInt64 {
			fields[a.Key] = value.Int64()
		} else {
			fields[a.Key] = value.String()
		}
	}
	fields["time"], fields["level"], fields["message"] = record.Time, record.Level.String(), record.Message
	if kind, isEvent := fields["event"].(string); isEvent {
		select {
		case h.events <- event{kind, fields}:
		default: // It is in the log all the same.
		}
	}
}

func (h *logHandler) WithAttrs(attributes []slog.Attr) slog.Handler {
	return &logHandler{h.Handler.WithAttrs(attributes), slices.Concat(h.attributes, attributes), h.events}
}

func (h *logHandler) WithGroup(name string) slog.Handler {
	return &logHandler{h.Handler.WithGroup(name), h.attributes, h.events}
}
