package bridge_test

import (
	"context"
	"fmt"
	"strings"
	"testing"

	"github.com/Azure/go-amqp"

	"github.com/graftmq/graftmq/internal/brokertest"
	"github.com/graftmq/graftmq/sdk"
	"github.com/graftmq/graftmq/sdk/client"
)

func TestAWindowOfMessagesGoesAheadAndStaysHereUntilThePeerHasAnswered(t *testing.T) {
	t.Parallel()
	far := startFar(t, define("Q"))
	relay := startRelay(t, far.Address("amqp"))
	b := start(t, brokertest.Options{MQSC: define("Q")}, graftMQAt(relay.address), route("q", "direction=out", "queue=Q", "window=100"))
	b.put("Q", "first") // It shows that the peer has given credit.
	b.awaitDepth("Q", 0)

	relay.back.losing.Store(true)
	b.put("Q", numbers(0, 150)...)
	far.awaitDepth("Q", 100)
	if depth := b.depth("Q"); depth != 150 {
		t.Errorf("%d messages are left here, and the peer's answer has come for none of 150", depth)
	}
	relay.mend()
	far.expect("Q", append([]string{"first"}, numbers(0, 150)...)...)
	b.awaitDepth("Q", 0)
}

func TestAFullQueueHereLeavesMessagesAtThePeerInOrder(t *testing.T) {
	t.Parallel()
	far := startFar(t, define("Q"))
	far.put("Q", numbers(0, 100)...)
	b := start(t, brokertest.Options{MQSC: "DEFINE QLOCAL(Q) MAXDEPTH(30)"}, far.asPeer(), route("q", "direction=in", "queue=Q"))
	b.awaitState("q", sdk.RouteBlocked, "MQRC_Q_FULL")
	far.awaitDepth("Q", 70)
	// The consumer makes room in the middle of the bridge's batches.
	b.expect("Q", numbers(0, 100)...)
	far.awaitDepth("Q", 0)
}

func TestAPeerThatRefusesForAWhileCostsNoBackoutAndNoOrder(t *testing.T) {
	t.Parallel()
	far := startFar(t, define("Q"))
	relay := startRelay(t, far.Address("amqp"))
	b := start(t, brokertest.Options{MQSC: "DEFINE QLOCAL(Q) BOTHRESH(1)"}, graftMQAt(relay.address), route("q", "direction=out", "queue=Q"))
	b.awaitRunning("q")
	far.MQSC("ALTER QLOCAL(Q) PUT(DISABLED)")
	b.put("Q", numbers(0, 300)...)
	for range 2 {
		before := b.await("q", "is refused", func(r sdk.Route) bool { return strings.Contains(r.LastError, "MQRC_PUT_INHIBITED") })
		relay.mend()
		b.await("q", "fails again", func(r sdk.Route) bool { return r.Failures > before.Failures })
	}
	far.MQSC("ALTER QLOCAL(Q) PUT(ENABLED)")
	far.expect("Q", numbers(0, 300)...)
}

func TestOvertakingAtAPeerIsLoggedAndAWindowOfOnePreventsIt(t *testing.T) {
	t.Parallel()
	for window, want := range map[string][]string{"1": {"t/closed=2", "t/open=3"}, "256": {"t/open=3", "t/closed=2"}} {
		far := startFar(t, "DEFINE TOPIC(CLOSED) TOPICSTR('t/closed') PUB(DISABLED)")
		far.collect("T", "t/#")
		relay := startRelay(t, far.Address("amqp"))
		b := start(t, brokertest.Options{}, graftMQAt(relay.address), route("t", "direction=out", "topic=t/#", "window="+window))
		b.awaitRunning("t")
		b.publish("t/open", "1")
		far.expect("T", "t/open=1")

		relay.back.gate.Lock()
		b.publish("t/closed", "2")
		b.publish("t/open", "3")
		if window != "1" {
			far.awaitDepth("T", 1)
		}
		relay.back.gate.Unlock()
		b.awaitState("t", sdk.RouteBlocked, "MQRC_PUT_INHIBITED")
		far.MQSC("ALTER TOPIC(CLOSED) PUB(ENABLED)")
		b.await("t", "has carried all", func(r sdk.Route) bool { return r.Carried == 3 })
		far.expect("T", want...)
		if logged := strings.Contains(b.Log(), "overtook=1"); logged != (window != "1") {
			t.Errorf("with a window of %s, the log is:\n%s", window, b.Log())
		}
	}
}

func TestARouteRunsAgainOnceItsBlockingMessageHasGone(t *testing.T) {
	t.Parallel()
	far := startFar(t, "DEFINE QLOCAL(Q) MAXDEPTH(1)")
	b := start(t, brokertest.Options{MQSC: define("Q")}, far.asPeer(), route("q", "direction=out", "queue=Q"))
	b.put("Q", "fits", "does not")
	b.awaitState("q", sdk.RouteBlocked, "MQRC_Q_FULL")
	b.expect("Q", "does not")
	b.awaitRunning("q")
}

func TestAMessageThatCannotComeInWaitsOrGoesToTheRejectQueue(t *testing.T) {
	t.Parallel()
	far := startFar(t, define("Q"))
	far.put("Q", "small", "much too large", "tiny")
	b := start(t, brokertest.Options{MQSC: "DEFINE QLOCAL(Q) MAXMSGL(5)\n" + define("REJECTS")}, far.asPeer(), route("q", "direction=in", "queue=Q"))
	contains(t, b.awaitState("q", sdk.RouteBlocked, "MQRC_MSG_TOO_BIG_FOR_Q").LastError, "reject_queue")
	far.awaitDepth("Q", 2)

	b.Options.Settings = append(b.Options.Settings, route("q", "reject_queue=REJECTS")...)
	b.Restart()
	b.expect("Q", "small", "tiny")
	contains(t, fmt.Sprint(b.expect("REJECTS", "much too large")[0].Properties["GraftMQ_Rejected"]), "MQRC_MSG_TOO_BIG_FOR_Q")
	far.awaitDepth("Q", 0)
	if r := b.route("q"); r.Rejected != 1 || r.Carried != 1 {
		t.Errorf("got %+v", r)
	}
}

func TestWithNoDeadLetterQueueARejectedMessageStaysAndOthersPass(t *testing.T) {
	t.Parallel()
	far := startFar(t, "DEFINE QLOCAL(Q) MAXMSGL(5)")
	b := start(t, brokertest.Options{MQSC: define("Q")}, far.asPeer(), route("q", "direction=out", "queue=Q"))
	b.put("Q", "much too large", "small")
	far.expect("Q", "small")
	far.MQSC("ALTER QLOCAL(Q) MAXMSGL(100)")
	b.Restart()
	far.expect("Q", "much too large")
}

func TestOnlyRepeatsOfOneMessageAreDropped(t *testing.T) {
	t.Parallel()
	far := startFar(t, define("IN", "OUT"))
	b := start(t, brokertest.Options{MQSC: define("IN", "A", "B")}, far.asPeer(), route("in", "direction=in", "queue=IN"),
		route("a", "direction=out", "queue=A", "remote_queue=OUT"), route("b", "direction=out", "queue=B", "remote_queue=OUT"))
	withID := func(body string) *amqp.Message {
		return &amqp.Message{Properties: &amqp.MessageProperties{MessageID: "always the same"}, Value: body}
	}
	dial(t, far.Address("amqp")).send(plainQueue("IN"),
		&amqp.Message{Value: "no id"}, &amqp.Message{Value: "no id"}, withID("one"), withID("two"), withID("two"), withID("three"))
	b.expect("IN", "no id", "no id", "one", "two", "three")

	// Senders that choose the same id for two queues are not one sender at the peer.
	m := sdk.Message{Body: []byte("same"), ID: []byte("1"), Properties: map[string]any{duplicateID: "1"}}
	b.send(sdk.Send{Queue: "A", Message: m}, sdk.Send{Queue: "B", Message: m})
	far.expect("OUT", "same", "same")
}

// The library can read neither a character nor a decimal, and would turn the symbol into a string.
func TestEveryAMQPTypeCrossesAsItIs(t *testing.T) {
	t.Parallel()
	const list = "\x00\x53\x77\xc0\x0e\x03" + "\x73\x00\x00\x00\x41" + "\x74\x22\x50\x00\x07" + "\xa3\x01s"
	far := startFar(t, define("Q"))
	b := start(t, brokertest.Options{MQSC: define("OUT", "BACK")}, far.asPeer(), section("peers.again", "product=artemis", "url=amqp://"+far.Address("amqp")),
		route("out", "peer=far", "direction=out", "queue=OUT", "remote_queue=Q"), route("back", "peer=again", "direction=in", "queue=BACK", "remote_queue=Q"))
	// This is how the AMQP transport stores a body that is neither text nor bytes.
	original := "\x43\xa0\x02\x00" + string(rune(len(list)))
	b.send(sdk.Send{Queue: "OUT", Message: sdk.Message{Body: []byte(list), Annotations: map[string][]byte{"amqp.original": []byte(original)}}})
	if m := b.expect("BACK", list)[0]; m.ContentType != "application/x-amqp-sections" {
		t.Errorf("the list came back as %q", m.ContentType)
	}
}

func TestAStopRepeatsNothing(t *testing.T) {
	t.Parallel()
	const count = 1000
	far := startFar(t, define("IN"))
	var unnamed []*amqp.Message
	for _, body := range numbers(0, count) {
		unnamed = append(unnamed, &amqp.Message{Header: &amqp.MessageHeader{Durable: true}, Value: body})
	}
	dial(t, far.Address("amqp")).send(plainQueue("IN"), unnamed...)
	b := start(t, brokertest.Options{Mode: brokertest.Process, MQSC: define("IN")}, far.asPeer(), route("in", "direction=in", "queue=IN", "window=8"))
	b.await("in", "has begun", func(r sdk.Route) bool { return r.Carried > 0 })
	if outcome := b.CLI("", "plugin", "restart", "bridge"); outcome.Status != 0 {
		t.Fatalf("%+v", outcome)
	}
	b.Restart()
	b.expect("IN", numbers(0, count)...)
}

func TestASelectorChoosesWhatGoesOut(t *testing.T) {
	t.Parallel()
	far := startFar(t, define("Q", "NEWS"))
	b := start(t, brokertest.Options{MQSC: define("Q")}, far.asPeer(), route("q", "direction=out", "queue=Q", "selector=region = 'EU'"),
		route("news", "direction=out", "topic=news/+", "remote_queue=NEWS", "selector=region = 'EU'"))
	b.awaitRunning("news")
	for _, region := range []string{"US", "EU"} {
		m := sdk.Message{Topic: "news/sport", Body: []byte(region), Properties: map[string]any{"region": region}}
		b.send(sdk.Send{Message: m}, sdk.Send{Queue: "Q", Message: sdk.Message{Body: m.Body, Properties: m.Properties}})
	}
	far.expect("Q", "EU")
	far.expect("NEWS", "EU")
	b.expect("Q", "US")
}

func TestATopicCannotLeadOffItsRoute(t *testing.T) {
	t.Parallel()
	far := startFar(t, define("SECRET"))
	far.collect("ALL", "#")
	b := start(t, brokertest.Options{}, far.asPeer(), route("all", "direction=out", "topic=out/#", "remote_topic=#"))
	b.awaitRunning("all")
	b.publish("out/queue://SECRET", "text")
	far.expect("ALL", "queue://SECRET=text")
}

// BenchmarkBridge carries a backlog of persistent messages of 1 KiB to or from a second GraftMQ.
func BenchmarkBridge(b *testing.B) {
	for _, direction := range []string{"out", "in"} {
		b.Run(direction, func(b *testing.B) {
			const script = "DEFINE QLOCAL(Q) MAXDEPTH(999999999) GET(DISABLED)"
			far := startFar(b, script)
			from, to := start(b, brokertest.Options{MQSC: script}, far.asPeer(), route("q", "direction="+direction, "queue=Q")), far
			if direction == "in" {
				from, to = to, from
			}
			from.use(func(ctx context.Context, c *client.Client) {
				for range b.N {
					must(b, c.SendAsync(ctx, sdk.Send{Queue: "Q", Message: sdk.Message{Body: make([]byte, 1024), Persistent: true}}, func(sdk.Result) {}))
				}
				must(b, c.Flush(ctx))
			})
			from.MQSC("ALTER QLOCAL(Q) GET(ENABLED)")
			brokertest.Eventually(b, "the first has crossed", func() bool { return to.depth("Q") > 0 })
			left := b.N - to.depth("Q")
			b.ResetTimer()
			to.awaitDepth("Q", b.N)
			b.ReportMetric(float64(left)/b.Elapsed().Seconds(), "messages/s")
		})
	}
}
