package plugins

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"strings"
	"testing"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"

	"github.com/graftmq/graftmq/sdk"
	"github.com/graftmq/graftmq/sdk/plugin"
)

const (
	parentID       = "b7ad6b7169203331"
	traceAndParent = "0af7651916cd43dd8448eb211c80319c-" + parentID
)

// marked is a message with a sampled traceparent, and with the broker's mark unless that is empty.
func marked(mark string) *sdk.Message {
	m := &sdk.Message{Type: "apple", Properties: map[string]any{"traceparent": "00-" + traceAndParent + "-01"}}
	if mark != "" {
		m.Properties["tracestate"] = "graftmq=" + mark + ",other=1"
	}
	return m
}

// A curious selector makes a span of its own for every message.
type curious struct{}

var curiousTracer = otel.Tracer("curious")

func (curious) Compile(string) (sdk.Filter, error) { return curious{}, nil }
func (curious) NeedsBody() bool                    { return false }

func (curious) Match(m *sdk.Message) (bool, error) {
	_, span := curiousTracer.Start(plugin.TraceContext(context.Background(), m), "look up")
	defer span.End()
	span.SetAttributes(attribute.String("graftmq.plugin.name", "other"), attribute.Float64("km", 1.5), attribute.Bool("cached", true))
	span.RecordError(errors.New("no map"))
	span.SetStatus(codes.Error, "bad \xff map")
	return true, nil
}

// wantSpans expects exactly the spans described, each a child of marked's span, from the plugin's process.
func wantSpans(t *testing.T, h *Host, name string, want ...string) []sdktrace.ReadOnlySpan {
	t.Helper()
	recorder, pid := h.config.Spans.(*tracetest.SpanRecorder), statusOf(t, h, name).PID
	if pid == 0 {
		pid = os.Getpid()
	}
	eventually(t, "the spans have come", func() bool { return len(recorder.Ended()) >= len(want) })
	var got []string
	for _, span := range recorder.Ended() {
		text := span.Name()
		for _, a := range span.Attributes() {
			text += fmt.Sprintf(" %s=%s", strings.TrimPrefix(string(a.Key), "graftmq."), a.Value)
		}
		got = append(got, text)
		from, _ := span.Resource().Set().Value("process.pid")
		parent := fmt.Sprint(span.SpanContext().TraceID(), "-", span.Parent().SpanID())
		if parent != traceAndParent || int(from.AsInt64()) != pid || !span.SpanContext().IsSampled() {
			t.Errorf("%s is under %s, from process %s", text, parent, from)
		}
	}
	if fmt.Sprintf("%q", got) != fmt.Sprintf("%q", want) {
		t.Fatalf("got  %q\nwant %q", got, want)
	}
	return recorder.Ended()
}

// untracedFirst relies on spans coming in order: one for a message that is not traced would come first.
func untracedFirst() (queries []sdk.Query) {
	for _, m := range []*sdk.Message{{Type: "fig"}, marked(""), marked("send:00f067aa0ba902b7"), marked("send:" + parentID)} {
		queries = append(queries, sdk.Query{Message: m, Sets: []sdk.SetID{1}})
	}
	return queries
}

func TestEveryKindGivesASpanForWhatIsTraced(t *testing.T) {
	inBothModes(t, func(t *testing.T, mode Mode) {
		h := newHost(t, Config{Mode: mode, Spans: tracetest.NewSpanRecorder()})
		e := h.Engine("word")
		e.Add(1, 1, "apple")
		e.Add(1, 2, "pear")
		_, err := e.Match(t.Context(), append([]sdk.Query{{Message: marked("deliver:" + parentID)}}, untracedFirst()...))
		must(t, err)
		wantSpans(t, h, "word", "select word plugin.name=word filters.asked=2 filters.matched=1 filters.failed=0")

		h = newHost(t, Config{Mode: mode, Spans: tracetest.NewSpanRecorder()})
		o := newOwner(t, h, "memory")
		must(t, o.commit(t.Context()))
		must(t, o.commit(plugin.TraceContext(t.Context(), marked("send:"+parentID)), sdk.Change{Key: []byte("k")}))
		wantSpans(t, h, "memory", "write memory plugin.name=memory commit.changes=1")

		h = newHost(t, Config{Mode: mode, Spans: tracetest.NewSpanRecorder()})
		transport, err := h.Listen(t.Context(), "hello")
		must(t, err)
		transport.Serve(make(closeRecorder, 10))
		greet(t, transport.Addresses()[0])
		wantSpans(t, h, "hello", "forward hello plugin.name=hello")
	})
}

func TestCustomPluginsOwnSpansJoinTheTrace(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	install(t, dir, "graftmq-selector-geo", `exec "$TEST" curious`)
	h := newHost(t, Config{Dir: dir, Spans: tracetest.NewSpanRecorder()})
	h.Engine("geo").Add(1, 1, "anything")
	_, err := h.Engine("geo").Match(t.Context(), untracedFirst())
	must(t, err)
	own := wantSpans(t, h, "geo", "look up plugin.name=geo km=1.5 cached=true",
		"select geo plugin.name=geo filters.asked=1 filters.matched=1 filters.failed=0")[0]
	if own.Status().Description != "bad \uFFFD map" || own.Events()[0].Name != "exception" || own.InstrumentationScope().Name != "curious" {
		t.Errorf("got %+v", own)
	}
}

func TestFailureAndRestartAreEvents(t *testing.T) {
	t.Parallel()
	log := &logBuffer{}
	h, err := New(t.Context(), Config{Builtins: builtins, Log: slog.New(slog.NewTextHandler(log, nil))})
	must(t, err)
	defer h.Close()
	must(t, h.Engine("word").Check(t.Context(), "apple"))
	kill(t, h, "word")
	for _, want := range []string{`ERROR msg="plugin is down"`, `WARN msg="plugin restarted"`} {
		eventually(t, "the log has "+want, func() bool { return strings.Contains(log.String(), want+" plugin=selector/word event=plugin") })
	}
}
