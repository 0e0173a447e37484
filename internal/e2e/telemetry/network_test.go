package telemetry

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/graftmq/graftmq/internal/brokertest"
	"github.com/graftmq/graftmq/internal/network"
)

func TestOneTraceAcrossBrokers(t *testing.T) {
	t.Parallel()
	c := startCollector(t, "grpc")
	start := func(name, script string) *brokertest.Broker {
		environment := append(slices.Clone(c.environment), "OTEL_SERVICE_NAME="+name)
		return brokertest.Start(t, brokertest.Options{Binary: true, Args: []string{"--name", name}, Environment: environment, MQSC: script})
	}
	brokers := map[string]*brokertest.Broker{
		"A": start("A", "ALTER QMGR PARENT(B)"), "B": start("B", ""), "C": start("C", "ALTER QMGR PARENT(B)\nDEFINE SUB(S) TOPICSTR('orders/#')"),
	}
	for _, channel := range []string{"A.B", "B.A", "B.C", "C.B"} {
		from, to, _ := strings.Cut(channel, ".")
		brokers[to].MQSC("DEFINE CHANNEL(" + channel + ") CHLTYPE(RCVR)")
		brokers[from].MQSC(fmt.Sprintf("DEFINE QLOCAL(%[2]s) USAGE(XMITQ)\nDEFINE CHANNEL(%[1]s) CHLTYPE(SDR) XMITQ(%[2]s) CONNAME('%[3]s')\nSTART CHANNEL(%[1]s)",
			channel, to, network.ConnNameOf(brokers[to].Address("grpc"))))
	}
	brokertest.Eventually(t, "the proxy to reach A", func() bool { return brokers["A"].TryMQSC("DISPLAY SUB(*) SUBTYPE(PROXY)")[0].OK })
	run(t, brokers["A"], "", "pub", "orders/new", "1", "--persistent", "--prop", "traceparent="+sampled)
	traceparent := traceparentOf(t, run(t, brokers["C"], "", "sub", "--durable", "S", "--count", "1", "--json"))

	// The path is followed from the consumer's parent span back to the publisher's.
	var path []string
	brokertest.Eventually(t, "an unbroken chain of spans", func() bool {
		path = nil
		for id, spans := strings.Split(traceparent, "-")[2], c.received(); id != clientSpan; {
			i := slices.IndexFunc(spans, func(s span) bool { return s.SpanID().String() == id && s.TraceID().String() == clientTrace })
			if i < 0 {
				return false
			}
			path, id = append(path, fmt.Sprint(spans[i].resource["service.name"], ": ", spans[i].Name())), spans[i].ParentSpanID().String()
		}
		return true
	})
	slices.Reverse(path)
	want := []string{
		"A: publish orders/new", "A: deliver B",
		"B: receive A.B", "B: deliver SYSTEM.INTER.QMGR.PUBS", "B: publish orders/new", "B: deliver C",
		"C: receive B.C", "C: deliver SYSTEM.INTER.QMGR.PUBS", "C: publish orders/new", "C: deliver orders/new",
	}
	if !slices.Equal(path, want) {
		t.Errorf("the path is %q", path)
	}
	var hops []string
	for _, match := range c.named("match") {
		for _, event := range match.Events().All() {
			hops = append(hops, fmt.Sprint(match.resource["service.name"], " ", event.Name(), " ", event.Attributes().AsRaw()["graftmq.peer"]))
		}
	}
	if !slices.Contains(hops, "A forwarded B") || !slices.Contains(hops, "B forwarded C") {
		t.Errorf("the events are %q", hops)
	}
}
