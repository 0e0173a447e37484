package bridge_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/graftmq/graftmq/internal/brokertest"
	"github.com/graftmq/graftmq/sdk"
	"github.com/graftmq/graftmq/sdk/client"
)

func TestMain(m *testing.M) { brokertest.Main(m) }

const (
	duplicateID    = "_AMQ_DUPL_ID"
	deadLetters    = "DEAD"
	useDeadLetters = "DEFINE QLOCAL(DEAD)\nALTER QMGR DEADQ(DEAD)\n"
)

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func patient(t testing.TB) context.Context {
	ctx, cancel := context.WithTimeout(context.Background(), brokertest.Timeout)
	t.Cleanup(cancel)
	return ctx
}

// section turns "key=value" pairs into the settings of one of the bridge's peers or routes.
func section(name string, pairs ...string) (settings []string) {
	for _, pair := range pairs {
		settings = append(settings, "transports.bridge."+name+"."+pair)
	}
	return settings
}

func route(name string, pairs ...string) []string { return section("routes."+name, pairs...) }

func define(queues ...string) (script string) {
	for _, queue := range queues {
		script += "DEFINE QLOCAL(" + queue + ") MAXDEPTH(100000) MSGDLVSQ(FIFO)\n"
	}
	return script
}

// A broker is a GraftMQ with the means to put and get.
type broker struct {
	*brokertest.Broker
	t testing.TB
}

func start(t testing.TB, options brokertest.Options, settings ...[]string) broker {
	t.Helper()
	options.Settings = append(options.Settings, slices.Concat(settings...)...)
	return broker{brokertest.Start(t, options), t}
}

// startFar starts a GraftMQ that serves AMQP.
func startFar(t testing.TB, script string) broker {
	t.Helper()
	return start(t, brokertest.Options{Listeners: []string{"amqp"}, Settings: []string{"name=FAR"}, MQSC: script})
}

// asPeer are the settings that make a broker the peer "far".
func (b broker) asPeer(more ...string) []string { return graftMQAt(b.Address("amqp"), more...) }

func graftMQAt(address string, more ...string) []string {
	return section("peers.far", append([]string{"product=graftmq", "url=amqp://" + address}, more...)...)
}

func (b broker) route(name string) sdk.Route {
	b.t.Helper()
	for _, r := range b.Plugins()["transport/bridge"].Routes {
		if r.Name == name {
			return r
		}
	}
	return sdk.Route{}
}

func (b broker) await(name, what string, holds func(sdk.Route) bool) (r sdk.Route) {
	b.t.Helper()
	defer func() {
		if !holds(r) {
			b.t.Logf("the route was last %+v", r)
		}
	}()
	brokertest.Eventually(b.t, "route "+name+" "+what, func() bool { r = b.route(name); return holds(r) })
	return r
}

func (b broker) awaitRunning(names ...string) {
	b.t.Helper()
	for _, name := range names {
		b.awaitState(name, sdk.RouteRunning, "")
	}
}

func (b broker) awaitState(name string, state sdk.RouteState, cause string) sdk.Route {
	b.t.Helper()
	return b.await(name, fmt.Sprintf("is %s, with %q", state, cause), func(r sdk.Route) bool {
		return r.State == state && strings.Contains(r.LastError, cause)
	})
}

func (b broker) depth(queue string) int {
	b.t.Helper()
	depth, err := strconv.Atoi(b.MQSC("DISPLAY QLOCAL(" + queue + ") CURDEPTH")[0]["CURDEPTH"])
	must(b.t, err)
	return depth
}

func (b broker) awaitDepth(queue string, depth int) {
	b.t.Helper()
	brokertest.Eventually(b.t, fmt.Sprintf("%s holds %d", queue, depth), func() bool { return b.depth(queue) == depth })
}

// numbers are the bodies from first up to, and without, end.
func numbers(first, end int) (bodies []string) {
	for n := first; n < end; n++ {
		bodies = append(bodies, strconv.Itoa(n))
	}
	return bodies
}

// use gives f a client that does not outlive it, and so meets no restart.
func (b broker) use(f func(context.Context, *client.Client)) {
	b.t.Helper()
	ctx, c := patient(b.t), b.Client()
	f(ctx, c)
	must(b.t, c.Close(ctx))
}

func (b broker) send(sends ...sdk.Send) {
	b.t.Helper()
	b.use(func(ctx context.Context, c *client.Client) {
		failures := make([]error, len(sends))
		for i, send := range sends {
			must(b.t, c.SendAsync(ctx, send, func(result sdk.Result) { failures[i] = result.Err }))
		}
		must(b.t, errors.Join(c.Flush(ctx), errors.Join(failures...)))
	})
}

func (b broker) put(queue string, bodies ...string) {
	b.t.Helper()
	var sends []sdk.Send
	for _, body := range bodies {
		sends = append(sends, sdk.Send{Queue: queue, Message: sdk.Message{Body: []byte(body), Persistent: true}})
	}
	b.send(sends...)
}

func (b broker) publish(topic, body string) {
	b.t.Helper()
	b.send(sdk.Send{Message: sdk.Message{Topic: topic, Body: []byte(body), Persistent: true}})
}

// collect has a queue take the publications on a pattern.
func (b broker) collect(queue, pattern string) {
	b.t.Helper()
	b.MQSC(define(queue) + fmt.Sprintf("DEFINE SUB(%s) TOPICSTR('%s') DEST(%[1]s)", queue, pattern))
}

func (b broker) get(queue string, count int) (messages []sdk.Message) {
	b.t.Helper()
	b.use(func(ctx context.Context, c *client.Client) {
		consumer, err := c.Consume(ctx, sdk.Source{Queue: queue}, client.ConsumerOptions{Limit: count})
		must(b.t, err)
		for range count {
			d, err := consumer.Next(ctx)
			if err != nil {
				b.t.Fatalf("after %d messages of %d from %s: %v", len(messages), count, queue, err)
			}
			messages = append(messages, *d.Message)
			d.Ack()
		}
	})
	return messages
}

// expect takes the next messages from a queue. A publication is written as TOPIC=BODY.
func (b broker) expect(queue string, want ...string) []sdk.Message {
	b.t.Helper()
	var got []string
	messages := b.get(queue, len(want))
	for _, m := range messages {
		got = append(got, strings.TrimPrefix(m.Topic+"="+string(m.Body), "="))
	}
	same(b.t, queue, got, want)
	return messages
}

func same(t testing.TB, where string, got, want []string) {
	t.Helper()
	for i := range max(len(got), len(want)) {
		if i >= len(got) || i >= len(want) || got[i] != want[i] {
			t.Fatalf("%s had, from message %d on, %.40q; want %.40q", where, i, got[i:min(i+5, len(got))], want[i:min(i+5, len(want))])
		}
	}
}

func contains(t testing.TB, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("want %q in:\n%s", part, text)
		}
	}
}
