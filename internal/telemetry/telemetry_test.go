package telemetry

import (
	"encoding/binary"
	"math/rand/v2"
	"os"
	"regexp"
	"strings"
	"testing"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/sdk/resource"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"
	"go.opentelemetry.io/otel/trace"
	"golang.org/x/time/rate"
)

func spanIn(id trace.TraceID, parent byte) tracetest.SpanStub {
	return tracetest.SpanStub{
		SpanContext: trace.NewSpanContext(trace.SpanContextConfig{TraceID: id, SpanID: trace.SpanID(binary.BigEndian.AppendUint64(nil, rand.Uint64()))}),
		Parent:      trace.NewSpanContext(trace.SpanContextConfig{TraceID: id, SpanID: trace.SpanID{parent}}),
	}
}

func TestPluginsAddFewSpansUnderOneParent(t *testing.T) {
	p := &processor{live: newLive(), identity: resource.NewSchemaless(attribute.String("service.name", "graftmq"))}
	id := traceIDEnding(1)
	for range 10_000 {
		p.OnEnd(spanIn(id, 1).Snapshot())
	}
	p.OnEnd(spanIn(id, 2).Snapshot())
	p.take(spanIn(id, 1).Snapshot())
	if n := len(p.live.Recent()[0].Spans); n != spansPerParent+2 {
		t.Errorf("%d spans were kept, want %d of the flood and the two others", n, spansPerParent)
	}
}

func TestWatcherGoesOnSeeingALongTrace(t *testing.T) {
	l, id := newLive(), traceIDEnding(1)
	w := &watcher{wants: func(_, _ string) bool { return true }, allowed: rate.NewLimiter(1000, 1000)}
	l.changeWatchers(func([]*watcher) []*watcher { return []*watcher{w} })
	for round := range 3 {
		l.claim(id, "t", "")
		for range spansPerTrace + 1 {
			l.record(spanIn(id, 1).Snapshot())
		}
		if c := w.traces.byID[id]; !c.changed.IsZero() {
			c.changed = time.Now().Add(-settled)
		}
		if len(l.snapshot(&w.traces, (*collected).takeIfSettled)) != 1 {
			t.Fatalf("round %d was not shown", round)
		}
	}
}

// An alert on increase() misses the first event of a series that did not exist before it.
func TestAlertedReasonsStartAtZero(t *testing.T) {
	rules, err := os.ReadFile("../../configs/alerts.yaml")
	if err != nil {
		t.Fatal(err)
	}
	served := map[string]bool{}
	for _, m := range measurements {
		m.read(&Statistics{}, func(_ float64, labels ...attribute.KeyValue) {
			for _, label := range labels {
				served[m.name+" "+label.Value.AsString()] = true
			}
		})
	}
	wanted := []string{"graftmq.messages.dead_lettered 2362", "graftmq.messages.skipped 2051"}
	for reason := range strings.SplitSeq(string(regexp.MustCompile(`reason=~"(.*?)"`).FindSubmatch(rules)[1]), "|") {
		wanted = append(wanted, "graftmq.messages.refused "+reason)
	}
	for _, series := range wanted {
		if !served[series] {
			t.Errorf("a new broker has no series %s", series)
		}
	}
}
