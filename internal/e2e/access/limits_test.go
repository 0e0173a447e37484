package access

import (
	"bytes"
	"fmt"
	"strconv"
	"testing"

	"github.com/eclipse/paho.golang/paho"

	"github.com/graftmq/graftmq/internal/brokertest"
	"github.com/graftmq/graftmq/sdk"
)

func (s *site) status(user, attribute string) int {
	for _, found := range s.Display("DISPLAY USERSTATUS('" + user + "')") {
		n, _ := strconv.Atoi(found[attribute])
		return n
	}
	return 0
}

func (s *site) awaitStatus(user, attribute string, want int) {
	s.t.Helper()
	brokertest.Eventually(s.t, fmt.Sprintf("%s has %s(%d)", user, attribute, want), func() bool { return s.status(user, attribute) == want })
}

func TestConnectionsAreLimitedOverAllProtocols(t *testing.T) {
	t.Parallel()
	s := startShop(t, nil)
	var open []client
	eachProtocol(func(protocol, _ string) { open = append(open, s.open(protocol, as("ann"))) })
	s.mqsc("DEFINE USERLIMIT('ann') MAXCONNS(5)")
	expect(t, s.mqsc("DISPLAY USERLIMIT('ann')"), "MAXCONNS(5)", "CURCONNS(5)", "CURSUBS(5)")
	for i, protocol := range protocols {
		s.refuses(protocol, as("ann"), "MAXCONNS(5) in USERLIMIT('ann')")
		s.admits(protocol, as("bob"), "bob")
		open[i].close()
		s.awaitStatus("ann", "CURCONNS", 4)
		s.open(protocol, as("ann"))
	}
	s.awaitLog("a user is refused more connections")
	expect(t, s.metrics(), `graftmq_userlimit_refused_total{definition="USERLIMIT('ann')",limit="MAXCONNS"}`)

	s.awaitStatus("bob", "CURCONNS", 0)
	s.mqsc("DELETE USERLIMIT('ann')\nDEFINE GROUPLIMIT('staff') MAXCONNS(6) SHARED(YES)")
	device := paho.Connect{ClientID: "till", CleanStart: true}
	stale, err := connectMQTT(t.Context(), s.Address("mqtt"), as("bob"), device)
	must(t, err)
	eachProtocol(func(protocol, _ string) { s.refuses(protocol, as("bob"), "GROUPLIMIT('staff')") })
	// A device takes over from its own dead connection.
	_, err = connectMQTT(t.Context(), s.Address("mqtt"), as("bob"), device)
	must(t, err)
	awaitEnd(t, stale)
	s.await("DISPLAY GROUPLIMIT('staff')", "CURCONNS(6)")
	s.mqsc("ALTER GROUPLIMIT('staff') SHARED(NO)")
	s.admits("grpc", as("bob"), "bob")
}

func TestSubscriptionsAreLimitedOverAllProtocols(t *testing.T) {
	t.Parallel()
	s := startShop(t, nil)
	s.mqsc("DEFINE GROUPLIMIT('staff') MAXSUBS(1)")
	eachProtocol(func(protocol, _ string) {
		ann := s.open(protocol, as("ann"))
		s.admits(protocol, as("bob"), "bob")
		expect(t, fmt.Sprint(ann.subscribe("more")), "MAXSUBS(1) in GROUPLIMIT('staff')")
		ann.close()
		s.awaitStatus("ann", "CURSUBS", 0)
		s.awaitStatus("bob", "CURSUBS", 0)
	})
	s.awaitLog("a user is refused more subscriptions")
	expect(t, s.metrics(), `graftmq_userlimit_refused_total{definition="GROUPLIMIT('staff')",limit="MAXSUBS"} 5`)
}

func TestDurableSubscriptionsCountWhileAwayAndAcrossACrash(t *testing.T) {
	t.Parallel()
	s := startSite(t, brokertest.Options{Listeners: []string{"mqtt"}})
	subscribe := func(who login, name string) error {
		c, err := dial(t, s.Broker, "grpc", who)
		must(t, err)
		defer c.close()
		_, err = c.(*nativeClient).Subscribe(t.Context(), sdk.Subscription{Name: name, Topic: "orders", Lifetime: sdk.Durable}, sdk.ConsumerOptions{})
		return err
	}
	must(t, subscribe(login{}, "adopted"))
	s.addUser("ann", "--group", "mqm")
	s.mqsc("DEFINE USERLIMIT('ann') MAXSUBS(3)")
	must(t, subscribe(as("ann"), "adopted"))
	must(t, subscribe(as("ann"), "own"))
	device, err := connectMQTT(t.Context(), s.Address("mqtt"), as("ann"), paho.Connect{ClientID: "till", Properties: &paho.ConnectProperties{SessionExpiryInterval: new(uint32(3600))}})
	must(t, err)
	must(t, device.subscribe("prices"))
	device.close()

	for range 2 {
		s.awaitStatus("ann", "CURCONNS", 0)
		if err := subscribe(as("ann"), "fourth"); sdk.ReasonOf(err) != sdk.ReasonTooManyConsumers {
			t.Fatalf("the fourth subscription: %v", err)
		}
		must(t, subscribe(as("ann"), "own"))
		s.Kill()
		s.Start()
	}
	s.mqsc("ALTER SUB('own') SUBUSER('bob')")
	must(t, subscribe(as("ann"), "fourth"))
	s.mqsc("DELETE SUB('fourth')")
	if ann, bob := s.status("ann", "CURSUBS"), s.status("bob", "CURSUBS"); ann != 2 || bob != 1 {
		t.Errorf("ann has %d subscriptions, and bob %d", ann, bob)
	}
}

// At one message a second, ann's flood would outlast the test's time limit.
func TestAUserOverItsRateIsSlowedAndHoldsUpNobody(t *testing.T) {
	t.Parallel()
	const flood, others = 100, 50
	s := startShop(t, nil)
	s.mqsc("DEFINE QLOCAL(ANN)\nDEFINE SUB(ANN) TOPICSTR('ann') DEST(ANN)")
	for i, protocol := range protocols {
		s.mqsc("DEFINE USERLIMIT('ann') MAXRATE(1) REPLACE")
		ann, bob := s.open(protocol, as("ann")), s.open(protocol, as("bob"))
		delayed, flooded := s.status("ann", "DELAYED"), make(chan error, 1)
		go func() { flooded <- ann.publish("ann", flood, bytes.Repeat([]byte("x"), 32<<10)) }()
		brokertest.Eventually(t, "ann is slowed on "+protocol, func() bool { return s.status("ann", "DELAYED") > delayed })
		for range others {
			must(t, bob.publish("bob", 1, []byte("hello")))
		}
		s.admits(protocol, as("bob"), "bob")
		if len(flooded) > 0 {
			t.Fatalf("%s: the flood has ended: %v", protocol, <-flooded)
		}
		s.mqsc("ALTER USERLIMIT('ann') MAXRATE(NOLIMIT)")
		must(t, <-flooded)
		expect(t, s.mqsc("DISPLAY QLOCAL(ANN) CURDEPTH"), fmt.Sprintf("CURDEPTH(%d)", (i+1)*flood))
	}
	s.awaitLog("a user is slowed to its rate")
	expect(t, s.metrics(), `graftmq_userlimit_delayed_total{definition="USERLIMIT('ann')",limit="MAXRATE"}`)
}
