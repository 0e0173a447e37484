package bridge_test

import (
	"encoding/json"
	"io"
	"net/http"
	"os"
	"strings"
	"testing"

	"github.com/graftmq/graftmq/internal/brokertest"
	"github.com/graftmq/graftmq/sdk"
)

func (b broker) addUser(name string, flags ...string) brokertest.Outcome {
	return b.CLI("correct horse\n", append([]string{"user", "add", name}, flags...)...)
}

func TestTheBridgeHasAnIdentityAndOnlyTheRightsGivenToIt(t *testing.T) {
	t.Parallel()
	brokertest.BothModes(t, func(t *testing.T, mode string) {
		far := startFar(t, define("OUT", "IN"))
		b := start(t, brokertest.Options{Mode: mode, Listeners: []string{"amqp"}, MQSC: define("OUT", "IN")}, far.asPeer(),
			route("out", "direction=out", "queue=OUT"), route("in", "direction=in", "queue=IN"), route("news", "direction=out", "topic=news"))
		b.awaitRunning("out", "in", "news")

		// The first user ends the time in which anyone could do anything.
		if outcome := b.addUser("admin", "--group", "mqm"); outcome.Status != 0 {
			t.Fatalf("%+v", outcome)
		}
		grant := func(object, rights string) {
			b.MQSC("SET AUTHREC " + object + " PRINCIPAL('plugin:bridge') AUTHADD(" + rights + ")")
		}
		b.awaitState("in", sdk.RouteRetrying, `user "plugin:bridge" lacks CONNECT`)
		grant("OBJTYPE(QMGR)", "CONNECT")
		grant("PROFILE(OUT) OBJTYPE(QUEUE)", "GET")
		grant("PROFILE(SYSTEM.BASE.TOPIC) OBJTYPE(TOPIC)", "SUB")
		b.awaitState("in", sdk.RouteRetrying, "lacks PUT")
		grant("PROFILE(IN) OBJTYPE(QUEUE)", "PUT")
		b.put("OUT", "there")
		far.put("IN", "here")
		far.expect("OUT", "there")
		if m := b.expect("IN", "here")[0]; m.User != "plugin:bridge" {
			t.Errorf("the message is from %q", m.User)
		}
		b.awaitRunning("news")
		b.MQSC("DELETE AUTHREC PROFILE(OUT) OBJTYPE(QUEUE) PRINCIPAL('plugin:bridge')")
		b.awaitState("out", sdk.RouteRetrying, "lacks GET")

		contains(t, b.addUser("plugin:bridge").Stderr, "are for plugins")
		for _, options := range []sdk.ConnectOptions{{User: "plugin:bridge"}, {User: "plugin:bridge", Password: "any"}, {Protocol: "bridge"}} {
			if _, err := b.Outsider().Connect(t.Context(), options); sdk.ReasonOf(err) != sdk.ReasonNotAuthorized {
				t.Errorf("a client that connected with %+v got %v", options, err)
			}
		}
	})
}

func TestStateShowsInTheCommandLineDoctorMetricsLogAndEvents(t *testing.T) {
	t.Parallel()
	brokertest.BothModes(t, func(t *testing.T, mode string) {
		far := startFar(t, "DEFINE QLOCAL(Q) MAXDEPTH(2)")
		b := start(t, brokertest.Options{Mode: mode, Listeners: []string{"console"}, MQSC: define("Q")}, far.asPeer(), route("orders", "direction=out", "queue=Q"))
		b.collect("EVENTS", "$SYS/MQ/EVENT/route")
		metrics := func() string {
			response, err := http.Get("http://" + b.Address("console") + "/metrics")
			must(t, err)
			defer response.Body.Close()
			text, err := io.ReadAll(response.Body)
			must(t, err)
			return string(text)
		}
		const labels = `{plugin="bridge",route="orders"} `
		b.awaitRunning("orders")
		contains(t, metrics(), "graftmq_route_running"+labels+"1")
		if text := b.CLI("", "doctor").Stdout; strings.Contains(text, "[route-") {
			t.Errorf("doctor finds fault with a running route:\n%s", text)
		}

		b.put("Q", "1", "2", "3")
		b.awaitState("orders", sdk.RouteBlocked, "MQRC_Q_FULL")
		contains(t, strings.Join(strings.Fields(b.CLI("", "plugin", "routes").Stdout), " "),
			"bridge orders queue Q queue Q at far amqp://"+far.Address("amqp")+" blocked 2 0 0 ", "amqp:resource-limit-exceeded")
		var line map[string]any
		must(t, json.Unmarshal([]byte(b.CLI("", "plugin", "routes", "--json").Stdout), &line))
		if line["plugin"] != "bridge" || line["name"] != "orders" || line["state"] != "blocked" || line["carried"] != 2.0 {
			t.Errorf("got %v", line)
		}
		contains(t, b.CLI("", "doctor").Stdout, "[route-blocked]", "MQRC_Q_FULL")
		contains(t, metrics(), "graftmq_route_running"+labels+"0", "graftmq_route_blocked"+labels+"1", "graftmq_route_carried_total"+labels+"2",
			"graftmq_route_rejected_total"+labels+"0", "graftmq_route_looped_total"+labels+"0", "graftmq_route_failures_total"+labels)
		for event := ""; !strings.Contains(event, "route is blocked"); {
			event = string(b.get("EVENTS", 1)[0].Body)
		}
		contains(t, b.Log(), `msg="route is running"`, `msg="route is blocked"`, "route=orders")

		far.Stop()
		b.awaitState("orders", sdk.RouteRetrying, "cannot connect")
		contains(t, b.CLI("", "doctor").Stdout, "[route-down]", far.Address("amqp"))
	})
}

func TestPublicationsCollectBeforeThePeerHasEverAnsweredAndAStandbyIsFound(t *testing.T) {
	t.Parallel()
	gone, far := startFar(t, ""), startFar(t, "")
	far.collect("NEWS", "news")
	gone.Stop()
	far.Stop()
	b := start(t, brokertest.Options{}, graftMQAt(gone.Address("amqp")+",amqp://"+far.Address("amqp")), route("news", "direction=out", "topic=news"))
	b.awaitState("news", sdk.RouteRetrying, "cannot connect")
	b.publish("news", "early")
	far.Start()
	far.expect("NEWS", "news=early")
	if r := b.route("news"); r.Address != "amqp://"+far.Address("amqp") {
		t.Errorf("got %+v", r)
	}
}

func TestASilentPeerIsGivenUpOn(t *testing.T) {
	t.Parallel()
	far := startFar(t, define("Q"))
	relay := startRelay(t, far.Address("amqp"))
	b := start(t, brokertest.Options{MQSC: define("Q")}, graftMQAt(relay.address, "idle_timeout=500ms"), route("q", "direction=in", "queue=Q"))
	b.awaitRunning("q")
	relay.back.losing.Store(true)
	b.awaitState("q", sdk.RouteRetrying, "timeout")
	relay.mend()
	far.put("Q", "afterwards")
	b.expect("Q", "afterwards")
}

func TestTheBridgesProcessIsKilled(t *testing.T) {
	t.Parallel()
	far := startFar(t, define("OUT", "IN"))
	b := start(t, brokertest.Options{Mode: brokertest.Process, MQSC: define("OUT", "IN")}, far.asPeer(),
		route("out", "direction=out", "queue=OUT", "window=16"), route("in", "direction=in", "queue=IN", "window=16"))
	b.awaitRunning("out", "in")
	process, err := os.FindProcess(b.Plugins()["transport/bridge"].PID)
	must(t, err)
	bodies := numbers(0, 1500)
	far.put("IN", bodies...)
	b.put("OUT", bodies...)
	must(t, process.Kill())
	far.put("IN", "last")
	b.put("OUT", "last")
	far.expect("OUT", append(bodies, "last")...)
	b.expect("IN", append(bodies, "last")...)
}

func TestAChangedRouteLeavesItsSubscriptionsBacklogAlone(t *testing.T) {
	t.Parallel()
	far := startFar(t, "")
	far.Stop()
	b := start(t, brokertest.Options{}, far.asPeer(), route("news", "direction=out", "topic=news"))
	b.awaitState("news", sdk.RouteRetrying, "cannot connect")
	b.publish("news", "waiting")
	b.Options.Settings = append(b.Options.Settings, route("news", "topic=sport")...)
	b.Restart()
	b.awaitState("news", sdk.RouteRetrying, "MQRC_TOPIC_NOT_ALTERABLE")

	b.Options.Settings = append(b.Options.Settings, route("news", "topic=news")...)
	far.Start()
	far.collect("NEWS", "news")
	b.Restart()
	far.expect("NEWS", "news=waiting")
}
