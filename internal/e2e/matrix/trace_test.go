package matrix_test

import (
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/graftmq/graftmq/internal/brokertest"
)

// TestTraceContextCrosses also catches a transport that gives a consumer of its own protocol the sender's bytes,
// although the broker has changed the properties.
func TestTraceContextCrosses(t *testing.T) {
	t.Parallel()
	collector := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))
	t.Cleanup(collector.Close)
	w := start(t, brokertest.Options{Binary: true, Environment: []string{"OTEL_EXPORTER_OTLP_TRACES_ENDPOINT=" + collector.URL}})
	subscribers := w.subscribers(source{topic: "traced"})
	for i, from := range w.everyone(login{}) {
		const span = "00f067aa0ba902b7"
		trace := fmt.Sprintf("00-%032x-", i+1)
		m := samples()[0]
		m.Topic, m.Properties["traceparent"], m.Properties["tracestate"] = "traced", trace+span+"-01", "shop=till"
		w.accepted(from, from.send("", m))
		for _, to := range subscribers {
			got := to.next()
			parent, _ := got.Properties["traceparent"].(string)
			state, _ := got.Properties["tracestate"].(string)
			if !strings.HasPrefix(parent, trace) || strings.Contains(parent, span) || !strings.Contains(state, "shop=till") || !strings.Contains(state, "graftmq=") {
				t.Errorf("%s to %s: got %q and %q, want a span of the broker's in trace %s", from.listener, to.listener, parent, state, trace)
			}
			want := m
			want.Properties = maps.Clone(m.Properties)
			want.Properties["traceparent"], want.Properties["tracestate"] = parent, state
			compare(t, from, to, want, got)
		}
	}
}
