// Package telemetry tests the real binary's traces and metrics against the OpenTelemetry Collector's own receiver.
package telemetry

import (
	"context"
	"net"
	"slices"
	"sync"
	"testing"

	"go.opentelemetry.io/collector/component"
	"go.opentelemetry.io/collector/confmap"
	"go.opentelemetry.io/collector/consumer"
	"go.opentelemetry.io/collector/pdata/pmetric"
	"go.opentelemetry.io/collector/pdata/ptrace"
	"go.opentelemetry.io/collector/receiver"
	"go.opentelemetry.io/collector/receiver/otlpreceiver"
	metricnoop "go.opentelemetry.io/otel/metric/noop"
	tracenoop "go.opentelemetry.io/otel/trace/noop"
	"go.uber.org/zap"

	"github.com/graftmq/graftmq/internal/brokertest"
)

func TestMain(m *testing.M) { brokertest.Main(m) }

// A span is what the tests need of one that the collector received.
type span struct {
	ptrace.Span
	resource map[string]any
}

func (s span) attribute(key string) any { return s.Attributes().AsRaw()[key] }

type collector struct {
	// environment points a broker at it.
	environment []string

	mu      sync.Mutex
	spans   []span
	metrics []string
}

type noExtensions struct{}

func (noExtensions) GetExtensions() map[component.ID]component.Component { return nil }

// startCollector takes "grpc" or "http/protobuf".
func startCollector(t testing.TB, protocol string) *collector {
	address := freeAddress(t)
	c := &collector{environment: []string{
		"OTEL_EXPORTER_OTLP_ENDPOINT=http://" + address, "OTEL_EXPORTER_OTLP_PROTOCOL=" + protocol,
		"OTEL_BSP_SCHEDULE_DELAY=20", "OTEL_METRIC_EXPORT_INTERVAL=200",
	}}
	factory := otlpreceiver.NewFactory()
	config := factory.CreateDefaultConfig()
	check(t, confmap.NewFromStringMap(map[string]any{"protocols": map[string]any{protocol[:4]: map[string]any{"endpoint": address}}}).Unmarshal(config))
	settings := receiver.Settings{ID: component.NewID(factory.Type()), TelemetrySettings: component.TelemetrySettings{
		Logger: zap.NewNop(), TracerProvider: tracenoop.NewTracerProvider(), MeterProvider: metricnoop.NewMeterProvider(),
	}}
	traces, err := consumer.NewTraces(c.takeTraces)
	check(t, err)
	metrics, err := consumer.NewMetrics(c.takeMetrics)
	check(t, err)
	_, err = factory.CreateMetrics(t.Context(), settings, config, metrics)
	check(t, err)
	both, err := factory.CreateTraces(t.Context(), settings, config, traces)
	check(t, err)
	check(t, both.Start(t.Context(), noExtensions{}))
	t.Cleanup(func() { check(t, both.Shutdown(context.WithoutCancel(t.Context()))) })
	return c
}

func (c *collector) takeTraces(_ context.Context, traces ptrace.Traces) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, resource := range traces.ResourceSpans().All() {
		for _, scope := range resource.ScopeSpans().All() {
			for _, received := range scope.Spans().All() {
				kept := span{ptrace.NewSpan(), resource.Resource().Attributes().AsRaw()}
				received.CopyTo(kept.Span)
				c.spans = append(c.spans, kept)
			}
		}
	}
	return nil
}

func (c *collector) takeMetrics(_ context.Context, metrics pmetric.Metrics) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, resource := range metrics.ResourceMetrics().All() {
		for _, scope := range resource.ScopeMetrics().All() {
			for _, metric := range scope.Metrics().All() {
				c.metrics = append(c.metrics, metric.Name())
			}
		}
	}
	return nil
}

func (c *collector) received() []span {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Clone(c.spans)
}

func (c *collector) named(name string) []span {
	return slices.DeleteFunc(c.received(), func(s span) bool { return s.Name() != name })
}

// await returns the first span of that name.
func (c *collector) await(t *testing.T, name string) span {
	t.Helper()
	brokertest.Eventually(t, "the span "+name, func() bool { return len(c.named(name)) > 0 })
	return c.named(name)[0]
}

func (c *collector) hasMetric(name string) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Contains(c.metrics, name)
}

func freeAddress(t testing.TB) string {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	check(t, err)
	defer listener.Close()
	return listener.Addr().String()
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
