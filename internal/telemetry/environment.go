package telemetry

import (
	"cmp"
	"context"
	"fmt"
	"net/url"
	"os"
	"strings"

	"go.opentelemetry.io/otel/exporters/otlp/otlpmetric/otlpmetricgrpc"
	"go.opentelemetry.io/otel/exporters/otlp/otlpmetric/otlpmetrichttp"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracegrpc"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracehttp"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
)

// The exporters and processors read their own variables. These are the ones that choose between them.

const (
	overGRPC = "grpc"
	overHTTP = "http/protobuf"
)

func choice(variable string) string { return strings.ToLower(strings.TrimSpace(os.Getenv(variable))) }

func sdkDisabled() bool { return choice("OTEL_SDK_DISABLED") == "true" }

// protocolFor returns how a signal, TRACES or METRICS, is exported, or "" if it is not. Unlike an SDK left to itself,
// a broker does not look for a collector on localhost until it is asked to.
func protocolFor(signal string) (string, error) {
	variable := "OTEL_" + signal + "_EXPORTER"
	endpoint := os.Getenv("OTEL_EXPORTER_OTLP_"+signal+"_ENDPOINT") + os.Getenv("OTEL_EXPORTER_OTLP_ENDPOINT")
	switch exporter := choice(variable); {
	case sdkDisabled(), exporter == "none", exporter == "" && endpoint == "":
		return "", nil
	case exporter == "prometheus" && signal == "METRICS":
		return "", nil // /metrics is there in any case
	case exporter != "" && exporter != "otlp":
		return "", fmt.Errorf("%s is %q; use otlp or none", variable, exporter)
	}
	if err := cmp.Or(checkEndpoint("OTEL_EXPORTER_OTLP_"+signal+"_ENDPOINT"), checkEndpoint("OTEL_EXPORTER_OTLP_ENDPOINT")); err != nil {
		return "", err
	}
	variable = "OTEL_EXPORTER_OTLP_" + signal + "_PROTOCOL"
	if choice(variable) == "" {
		variable = "OTEL_EXPORTER_OTLP_PROTOCOL"
	}
	protocol := cmp.Or(choice(variable), overHTTP)
	if protocol != overGRPC && protocol != overHTTP {
		return "", fmt.Errorf("%s is %q; use %s or %s", variable, protocol, overGRPC, overHTTP)
	}
	return protocol, nil
}

// checkEndpoint refuses a bare host and port, which the exporters take without a word and then never reach.
func checkEndpoint(variable string) error {
	endpoint := choice(variable)
	if _, err := url.Parse(endpoint); endpoint != "" && (err != nil || !strings.Contains(endpoint, "://")) {
		return fmt.Errorf("%s is not a URL; write it like http://localhost:4318", variable)
	}
	return nil
}

func newSpanExporter(ctx context.Context) (sdktrace.SpanExporter, error) {
	switch protocol, err := protocolFor("TRACES"); protocol {
	case overGRPC:
		return newSpanExporterOn(ctx, otlptracegrpc.NewClient())
	case overHTTP:
		return newSpanExporterOn(ctx, otlptracehttp.NewClient())
	default:
		return nil, err
	}
}

func newMetricExporter(ctx context.Context) (sdkmetric.Exporter, error) {
	switch protocol, err := protocolFor("METRICS"); protocol {
	case overGRPC:
		return otlpmetricgrpc.New(ctx)
	case overHTTP:
		return otlpmetrichttp.New(ctx)
	default:
		return nil, err
	}
}
