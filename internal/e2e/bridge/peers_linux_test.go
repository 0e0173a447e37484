package bridge_test

import (
	"maps"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/Azure/go-amqp"

	"github.com/graftmq/graftmq/internal/brokertest"
	"github.com/graftmq/graftmq/sdk"
)

func TestGraftMQ(t *testing.T) { testPeer(t, startGraftMQ) }

func TestArtemis(t *testing.T) {
	p := testPeer(t, startArtemis)
	t.Run("a peer that withholds credit shows as blocked", func(t *testing.T) {
		b := start(t, brokertest.Options{MQSC: define("SLOW")}, p.as("far", p.address, "idle_timeout=2s"), route("slow", "direction=out", "queue=SLOW"))
		b.put("SLOW", numbers(0, 400)...)
		b.awaitState("slow", sdk.RouteBlocked, "no credit")
		dial(t, p.address).receiver(p.queue("SLOW")).expect(numbers(0, 400)...)
		b.awaitRunning("slow")
	})
}

func TestRabbitMQ(t *testing.T) {
	p := testPeer(t, startRabbitMQ)
	t.Run("a wrong password and a missing right are named", func(t *testing.T) {
		b := start(t, brokertest.Options{MQSC: define("Q")},
			p.as("far", p.address, "password=not the password"), route("wrong", "peer=far", "direction=out", "queue=Q"),
			p.as("shop", p.address, "virtual_host=shop"), route("barred", "peer=shop", "direction=out", "topic=t"))
		b.awaitState("wrong", sdk.RouteRetrying, "auth failed")
		b.awaitState("barred", sdk.RouteRetrying, "vhost 'shop'")
		if strings.Contains(b.Log(), "not the password") {
			t.Error("the log has the password")
		}
	})
	t.Run("a sender's user and annotations neither break the route nor lead off it", func(t *testing.T) {
		b := start(t, brokertest.Options{Listeners: []string{"amqp"}, MQSC: define("Q")}, p.as("far", p.address),
			route("q", "direction=out", "queue=Q", "remote_queue=CHOSEN"))
		m := durable("steered")[0]
		m.Annotations, m.Properties.UserID = amqp.Annotations{"x-cc": []any{"OTHER"}, "reserved": 1, "x-opt-colour": "red"}, []byte("somebody")
		dial(t, b.Address("amqp")).send(plainQueue("Q"), m)
		app := dial(t, p.address)
		if got := app.receiver(p.queue("CHOSEN")).expect("steered")[0]; got.Annotations["x-opt-colour"] != "red" {
			t.Errorf("the annotations are %v", got.Annotations)
		}
		app.send(p.queue("OTHER"), durable("first")...)
		app.receiver(p.queue("OTHER")).expect("first")
	})
	t.Run("a message whose headers are refused is set aside whole", func(t *testing.T) {
		b := start(t, brokertest.Options{MQSC: define("Q", "REJECTS")}, p.as("far", p.address),
			route("q", "direction=in", "queue=Q", "remote_queue=CHOSEN", "reject_queue=REJECTS"))
		messages := durable("poison", "poison", "sound")
		messages[1].ApplicationProperties = map[string]any{"JMS_IBM_Report_COA": 0x100} // It has no reply-to.
		messages[0].ApplicationProperties = map[string]any{"padding": strings.Repeat("x", sdk.MaxHeaderBytes)}
		dial(t, p.address).send(p.queue("CHOSEN"), messages...)
		b.expect("Q", "sound")
		for _, rejected := range b.get("REJECTS", 2) {
			var whole amqp.Message
			must(t, whole.UnmarshalBinary(rejected.Body))
			if bodyOf(&whole) != "poison" || rejected.ContentType != "application/x-amqp-message" {
				t.Errorf("the reject queue has %q as %q", bodyOf(&whole), rejected.ContentType)
			}
		}
	})
}

// testPeer runs the same tests against a broker of any make, which it starts once.
func testPeer(t *testing.T, startPeer func(*testing.T) peer) peer {
	t.Parallel()
	p := startPeer(t)
	t.Run("queues cross both ways in order", p.testQueues)
	t.Run("headers are kept and replies find their way", p.testHeaders)
	t.Run("topics cross both ways with no echo", p.testTopics)
	t.Run("a full queue holds the route up and keeps order", p.testFullQueue)
	t.Run("large messages cross or are dead-lettered", p.testSizes)
	t.Run("the broker is killed", func(t *testing.T) {
		p.testKill(t, "broker", func(b broker, meanwhile func()) { b.Kill(); meanwhile(); b.Start() })
	})
	t.Run("the peer is killed", func(t *testing.T) {
		p.testKill(t, "peer", func(_ broker, meanwhile func()) { p.restart(meanwhile) })
	})
	return p
}

func (p peer) as(name, address string, more ...string) []string {
	return section("peers."+name, append([]string{"product=" + p.product, "url=amqp://" + address, "user=guest", "password=guest"}, more...)...)
}

func (p peer) testQueues(t *testing.T) {
	brokertest.BothModes(t, func(t *testing.T, mode string) {
		b := start(t, brokertest.Options{Mode: mode, MQSC: define("ORDERS", "BILLS")}, p.as("far", p.address),
			route("orders", "direction=out", "queue=ORDERS"), route("bills", "direction=in", "queue=BILLS", "remote_queue=INVOICES"))
		app, bodies := dial(t, p.address), numbers(0, 700)
		b.put("ORDERS", bodies...)
		app.send(p.queue("INVOICES"), durable(bodies...)...)
		orders := app.receiver(p.queue("ORDERS"))
		orders.expect(bodies...)
		must(t, orders.link.Close(app.ctx))
		b.expect("BILLS", bodies...)
		b.awaitDepth("ORDERS", 0)
		for _, name := range []string{"orders", "bills"} {
			b.await(name, "has counted them", func(r sdk.Route) bool { return r.Carried == uint64(len(bodies)) })
		}
	})
}

// testHeaders sends a request to an application at the peer, which answers with the request's own headers.
func (p peer) testHeaders(t *testing.T) {
	b := start(t, brokertest.Options{MQSC: define("REQUESTS", "REPLIES")}, p.as("far", p.address),
		route("requests", "direction=out", "queue=REQUESTS", "remote_queue=HEADERS"),
		route("replies", "direction=in", "queue=REPLIES", "remote_queue=INVOICES"))
	sent := sdk.Message{
		Body: []byte(`{"kind":"Gala"}`), ID: []byte("request 1"), CorrelationID: []byte("order 7"), ReplyTo: sdk.Address{Queue: "REPLIES"},
		ContentType: "application/json", Type: "order", Priority: 7, Persistent: true, ExpiresAt: time.Now().Add(time.Hour),
		Properties: map[string]any{
			"kind": "Gala", "crates": int64(12), "serial": int64(1 << 40), "price": 0.4, "rush": true, "key": []byte{0, 255},
			"JMSXGroupID": "orchard", "JMSXGroupSeq": int64(3),
		},
	}
	b.send(sdk.Send{Queue: "REQUESTS", Message: sent})

	app := dial(t, p.address)
	request := app.receiver(p.queue("HEADERS")).next()
	h, f := request.Header, request.Properties
	got := []any{h.Durable, h.Priority, f.MessageID, f.CorrelationID, *f.Subject, *f.ContentType, *f.GroupID, *f.GroupSequence, *f.To, *f.ReplyTo}
	want := []any{true, uint8(7), "request 1", "order 7", "order", "application/json", "orchard", uint32(3), p.queue("HEADERS").address, p.queue("INVOICES").address}
	if !reflect.DeepEqual(got, want) || h.TTL < 50*time.Minute || h.TTL > time.Hour {
		t.Errorf("the peer gave %v and a ttl of %v, want %v", got, h.TTL, want)
	}

	replyTo := plainQueue(*f.ReplyTo)
	f.MessageID, f.To, f.ReplyTo = "reply 1", nil, f.To
	app.send(replyTo, &amqp.Message{Header: h, Properties: f, ApplicationProperties: request.ApplicationProperties, Data: request.Data})
	reply := b.get("REPLIES", 1)[0]
	if left := time.Until(reply.ExpiresAt); left < 50*time.Minute || left > time.Hour {
		t.Errorf("the reply expires in %v", left)
	}
	if reply.User != "plugin:bridge" || reply.Properties[duplicateID] == nil || reply.Properties[duplicateID] == request.ApplicationProperties[duplicateID] {
		t.Errorf("the reply is from %q, with the properties %v", reply.User, reply.Properties)
	}
	sent.ID, sent.ReplyTo.Queue, sent.ExpiresAt = []byte("reply 1"), "REQUESTS", reply.ExpiresAt
	sent.Annotations, sent.Timestamp, sent.Origin, sent.User, sent.Application = reply.Annotations, reply.Timestamp, reply.Origin, reply.User, reply.Application
	reply.Properties = maps.Clone(reply.Properties)
	maps.DeleteFunc(reply.Properties, func(name string, _ any) bool {
		return name == duplicateID || name == "GraftMQ_Path" || sdk.SetByBroker(name)
	})
	if !reflect.DeepEqual(reply, sent) {
		t.Errorf("the reply is\n%+v, want\n%+v", reply, sent)
	}
}

func (p peer) testTopics(t *testing.T) {
	b := start(t, brokertest.Options{}, p.as("far", p.address),
		route("up", "direction=out", "topic=prices/#", p.pricesRoute[0]), route("unheard", "direction=out", "topic=weather"),
		route("down", append([]string{"direction=in", "topic=prices/#"}, p.pricesRoute...)...))
	b.collect("PRICES", "prices/#")
	b.awaitRunning("up", "down", "unheard")
	app := dial(t, p.address)
	there := app.receiver(p.prices)

	b.publish("prices/fruit/v1.2", "from here")
	there.expect("from here")
	b.await("down", "drops the echo", func(r sdk.Route) bool { return r.Looped == 1 })
	app.send(p.topic("market", "nuts", "pecan"), durable("from there")...)
	b.await("up", "drops the echo", func(r sdk.Route) bool { return r.Looped == 1 })

	// Any echo would be ahead of these.
	b.publish("prices", "last from here")
	there.expect("from there", "last from here")
	b.await("down", "drops the echo", func(r sdk.Route) bool { return r.Looped == 2 })
	b.expect("PRICES", "prices/fruit/v1.2=from here", "prices/nuts/pecan=from there", "prices=last from here")

	// The peer keeps what is published while the bridge is away.
	b.Stop()
	app.send(p.topic("market", "late"), durable("meanwhile")...)
	b.Start()
	b.expect("PRICES", "prices/late=meanwhile")

	b.publish("weather", "for nobody")
	b.await("unheard", "is not held up by a topic with no subscriber", func(r sdk.Route) bool { return r.Carried == 1 })
}

func (p peer) testFullQueue(t *testing.T) {
	b := start(t, brokertest.Options{MQSC: "DEFINE QLOCAL(FULL) BOTHRESH(2)"}, p.as("far", p.address), route("full", "direction=out", "queue=FULL"))
	bodies := numbers(0, 4*fullDepth)
	b.put("FULL", bodies...)
	b.await("full", "has been refused several times", func(r sdk.Route) bool { return r.State == sdk.RouteBlocked && r.Failures > 3 })
	dial(t, p.address).receiver(p.queue("FULL")).expect(bodies...)
	b.awaitRunning("full")
}

func (p peer) testSizes(t *testing.T) {
	b := start(t, brokertest.Options{MQSC: useDeadLetters + define("OUT", "BACK")}, p.as("far", p.address), p.as("again", p.address),
		route("out", "peer=far", "direction=out", "queue=OUT", "remote_queue=SIZES"),
		route("back", "peer=again", "direction=in", "queue=BACK", "remote_queue=SIZES"))
	large, excessive := strings.Repeat("large ", 300_000), strings.Repeat("x", tooLarge)
	b.put("OUT", "", large, excessive, large, "last")
	if !p.limitsSize {
		b.expect("BACK", "", large, excessive, large, "last")
		return
	}
	b.expect("BACK", "", large, large, "last")
	b.expect(deadLetters, excessive)
	if r := b.route("out"); r.Rejected != 1 {
		t.Errorf("got %+v, want one message rejected", r)
	}
}

// testKill kills one side when messages have crossed each way and their acknowledgements have not, and while a third route
// works through a backlog.
func (p peer) testKill(t *testing.T, victim string, restart func(b broker, meanwhile func())) {
	const half, backlog = 50, 1500
	out, in := startRelay(t, p.address), startRelay(t, p.address)
	b := start(t, brokertest.Options{Binary: true, Mode: brokertest.Process, MQSC: define("OUT", "IN", "STREAM")},
		p.as("out", out.address), route("out", "peer=out", "direction=out", "queue=OUT", "remote_queue=SENT."+victim),
		p.as("in", in.address), route("in", "peer=in", "direction=in", "queue=IN", "remote_queue=TAKEN."+victim),
		p.as("direct", p.address), route("stream", "peer=direct", "direction=out", "queue=STREAM", "remote_queue=STREAM."+victim, "window=16"))
	// The first message each way shows that credit has been given.
	app := dial(t, p.address)
	b.put("OUT", "0")
	app.send(p.queue("TAKEN."+victim), durable("0")...)
	b.awaitDepth("OUT", 0)
	b.awaitDepth("IN", 1)

	out.back.losing.Store(true)
	in.toPeer.losing.Store(true)
	b.put("OUT", numbers(1, half)...)
	app.send(p.queue("TAKEN."+victim), durable(numbers(1, half)...)...)
	b.awaitDepth("IN", half)
	brokertest.Eventually(t, "the peer has answered", func() bool { return out.back.lost.Load() > 0 })
	b.put("STREAM", numbers(0, backlog)...)
	b.await("stream", "has begun", func(r sdk.Route) bool { return r.Carried > 0 })
	restart(b, func() { out.mend(); in.mend() })

	app = dial(t, p.address)
	b.put("OUT", numbers(half, 2*half)...)
	app.send(p.queue("TAKEN."+victim), durable(numbers(half, 2*half)...)...)
	b.put("STREAM", "last")
	b.expect("IN", numbers(0, 2*half)...)
	b.awaitDepth("OUT", 0)
	repeats := p.expectOnce(app.receiver(p.queue("SENT."+victim)), numbers(0, 2*half))
	p.expectOnce(app.receiver(p.queue("STREAM."+victim)), append(numbers(0, backlog), "last"))
	if !p.dropsDuplicates && repeats == 0 {
		t.Error("nothing came twice, so the kill tested nothing, or the manual is wrong about this peer")
	}
}

// expectOnce lets a message come again only from a peer that keeps duplicates, and only with the same duplicate id.
func (p peer) expectOnce(r receiver, want []string) (repeats int) {
	r.t.Helper()
	var got []string
	seen := map[any]bool{}
	for len(got) < len(want) {
		m := r.next()
		if id := m.ApplicationProperties[duplicateID]; seen[id] && !p.dropsDuplicates {
			repeats++
		} else {
			seen[id], got = true, append(got, bodyOf(m))
		}
	}
	same(r.t, r.link.Address(), got, want)
	return repeats
}
