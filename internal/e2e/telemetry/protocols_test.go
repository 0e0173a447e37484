package telemetry

import (
	"fmt"
	"net"
	"testing"

	"github.com/Azure/go-amqp"
	"github.com/eclipse/paho.golang/paho"

	"github.com/graftmq/graftmq/internal/brokertest"
)

func TestOneTraceFromMQTTToAMQPAcrossProcesses(t *testing.T) {
	t.Parallel()
	ctx, c := t.Context(), startCollector(t, "grpc")
	b := brokertest.Start(t, brokertest.Options{Binary: true, Mode: brokertest.Process, Listeners: []string{"mqtt", "amqp"}, Environment: c.environment, MQSC: `
		DEFINE QLOCAL(BILLING)
		DEFINE SUB(BILLING) TOPICSTR('orders/#') SELECTOR('region = ''EU''') DEST(BILLING)`})

	socket, err := net.Dial("tcp", b.Address("mqtt"))
	check(t, err)
	defer socket.Close()
	publisher := paho.NewClient(paho.ClientConfig{Conn: socket})
	_, err = publisher.Connect(ctx, &paho.Connect{ClientID: "till", CleanStart: true})
	check(t, err)
	_, err = publisher.Publish(ctx, &paho.Publish{Topic: "orders/new", QoS: 1, Payload: []byte("order"), Properties: &paho.PublishProperties{
		User: paho.UserProperties{{Key: "traceparent", Value: sampled}, {Key: "region", Value: "EU"}},
	}})
	check(t, err)

	connection, err := amqp.Dial(ctx, "amqp://"+b.Address("amqp"), nil)
	check(t, err)
	defer connection.Close()
	session, err := connection.NewSession(ctx, nil)
	check(t, err)
	receiver, err := session.NewReceiver(ctx, "BILLING", nil)
	check(t, err)
	message, err := receiver.Receive(ctx, nil)
	check(t, err)
	check(t, receiver.AcceptMessage(ctx, message))

	plugins := b.Plugins()
	for _, want := range []struct {
		name, parent string
		plugin       any
		process      int
	}{
		{"publish orders/new", "", nil, b.PID()},
		{"match", "publish orders/new", nil, b.PID()},
		{"select sql92", "publish orders/new", "sql92", plugins["selector/sql92"].PID},
		{"commit", "publish orders/new", nil, b.PID()},
		{"write wal", "commit", "wal", plugins["storage/wal"].PID},
		{"deliver BILLING", "publish orders/new", nil, b.PID()},
		{"forward amqp", "deliver BILLING", "amqp", plugins["transport/amqp"].PID},
		{"ack BILLING", "deliver BILLING", nil, b.PID()},
	} {
		got, parent := c.await(t, want.name), clientSpan
		if want.parent != "" {
			parent = c.await(t, want.parent).SpanID().String()
		}
		if got.TraceID().String() != clientTrace || got.ParentSpanID().String() != parent {
			t.Errorf("%s is in trace %s under %s, want it under %s", want.name, got.TraceID(), got.ParentSpanID(), parent)
		}
		if got.attribute("graftmq.plugin.name") != want.plugin || got.resource["process.pid"] != int64(want.process) || got.resource["service.name"] != "graftmq" {
			t.Errorf("%s has %v from %v, want plugin %v in process %d", want.name, got.Attributes().AsRaw(), got.resource, want.plugin, want.process)
		}
	}
	if got, want := message.ApplicationProperties["traceparent"], fmt.Sprintf("00-%s-%s-01", clientTrace, c.await(t, "deliver BILLING").SpanID()); got != want {
		t.Errorf("the consumer got traceparent %v, want %s", got, want)
	}
}
