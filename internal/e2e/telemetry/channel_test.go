package telemetry

import (
	"strings"
	"testing"

	"github.com/graftmq/graftmq/internal/brokertest"
)

func TestATraceCrossesAChannel(t *testing.T) {
	t.Parallel()
	c := startCollector(t, "grpc")
	b := brokertest.Start(t, brokertest.Options{Binary: true, Environment: c.environment, Args: []string{"--name", "B"},
		MQSC: "DEFINE QLOCAL(Q)\nDEFINE CHANNEL(A.B) CHLTYPE(RCVR)"})
	a := brokertest.Start(t, brokertest.Options{Binary: true, Environment: c.environment, Args: []string{"--name", "A"},
		MQSC: "DEFINE QLOCAL(B) USAGE(XMITQ)\nDEFINE CHANNEL(A.B) CHLTYPE(SDR) XMITQ(B) CONNAME('" + b.Address("grpc") + "')\nSTART CHANNEL(A.B)"})
	run(t, a, "", "put", "Q@B", "order", "--persistent", "--prop", "traceparent="+sampled)
	received := run(t, b, "", "get", "Q", "--count", "1", "--wait", "1m", "--json")

	left, arrived, delivered := c.await(t, "deliver B"), c.await(t, "receive A.B"), c.await(t, "deliver Q")
	if arrived.ParentSpanID() != left.SpanID() || delivered.ParentSpanID() != arrived.SpanID() || !strings.Contains(traceparentOf(t, received), clientTrace) {
		t.Errorf("the spans do not hang from each other in the client's trace: %s", received)
	}
}
