package bridge_test

import (
	"strings"
	"testing"

	"github.com/graftmq/graftmq/internal/brokertest"
	"github.com/graftmq/graftmq/internal/pgtest"
)

func TestAStandbyTakesTheRoutesOverAndRepeatsNothing(t *testing.T) {
	t.Parallel()
	store := []string{"storage.plugin=postgres", "storage.postgres.url=" + pgtest.Start(t).NewDatabase(t).URL(), "storage.postgres.lease=2s"}
	far := startFar(t, define("OUT", "IN"))
	out, in := startRelay(t, far.Address("amqp")), startRelay(t, far.Address("amqp"))
	active := start(t, brokertest.Options{Binary: true, MQSC: define("OUT", "IN")}, store,
		section("peers.out", "product=graftmq", "url=amqp://"+out.address), route("out", "peer=out", "direction=out", "queue=OUT"),
		section("peers.in", "product=graftmq", "url=amqp://"+in.address), route("in", "peer=in", "direction=in", "queue=IN"))
	standby := broker{brokertest.New(t, active.Options), t}
	standby.Launch()
	brokertest.Eventually(t, "the second instance stands by", func() bool { return strings.Contains(standby.Log(), "standing by") })
	cross := func(b broker, first, end int) {
		b.put("OUT", numbers(first, end)...)
		far.put("IN", numbers(first, end)...)
		far.awaitDepth("OUT", end)
		b.awaitDepth("IN", end)
	}
	cross(active, 0, 1)
	out.back.losing.Store(true)
	in.toPeer.losing.Store(true)
	cross(active, 1, 50)
	if strings.Contains(standby.Log(), "route is") {
		t.Error("the standby has run a route")
	}

	active.Kill()
	out.mend()
	in.mend()
	brokertest.Eventually(t, "the standby takes over", func() bool { return standby.TakeOvers() > 0 })
	standby.awaitRunning("out", "in")
	standby.put("OUT", "50")
	far.put("IN", "50")
	far.expect("OUT", numbers(0, 51)...)
	standby.expect("IN", numbers(0, 51)...)
}
