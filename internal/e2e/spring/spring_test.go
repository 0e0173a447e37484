package spring_test

import (
	"fmt"
	"slices"
	"testing"

	"github.com/graftmq/graftmq/internal/brokertest"
)

func TestMain(m *testing.M) { brokertest.Main(m) }

// The steps share one build and one shop, since each start of Java is slow. Each has accounts of its own.
func TestTheShop(t *testing.T) {
	s := openShop(t)
	brokertest.Eventually(t, "the subscriptions have their consumers", func() bool {
		return s.consumers("AMQP:shop-audit:audit") == "1" && s.consumers("receipts") == "2"
	})
	for _, step := range []struct {
		name string
		run  func(*testing.T, *shop)
	}{
		{"an order reaches every listener", anOrderReachesEveryListener},
		{"a failed transaction sends nothing", aFailedTransactionSendsNothing},
		{"a poison message is backed out", aPoisonMessageIsBackedOut},
		{"a request whose sender has gone is backed out", aRequestWhoseSenderHasGoneIsBackedOut},
		{"the shop is killed between its commits", theShopIsKilledBetweenItsCommits},
		{"the broker is killed before it answers", theBrokerIsKilledBeforeItAnswers},
		{"the shop ends with its input", theShopEndsWithItsInput},
	} {
		if !t.Run(step.name, func(t *testing.T) { step.run(t, s) }) {
			return
		}
	}
}

func anOrderReachesEveryListener(t *testing.T, s *shop) {
	orders := []string{"A1 alice 250", "A2 alice 100"}
	s.enter(t, "order A0 alice lots")
	s.awaitLine(t, "failed: an order is ID ACCOUNT CENTS, not: A0 alice lots")
	for _, order := range []string{orders[0], orders[0], orders[1]} {
		s.enter(t, "order "+order)
	}
	for _, order := range orders {
		s.awaitLine(t, "audited "+order)
		s.awaitLine(t, "receipt for "+order)
	}
	expect(t, "the orders to pick", s.browse(t, "SHOP.PICKING", "alice"), orders...)
	s.expectBalance(t, "alice", 350)
	expect(t, "the receipts", slices.Sorted(slices.Values(s.printed(t, "receipt for "))), orders...)
}

func aFailedTransactionSendsNothing(t *testing.T, s *shop) {
	// One try is enough, and Spring would pause for five seconds between further ones.
	s.broker.MQSC("ALTER QLOCAL(SHOP.PICKING) MAXDEPTH(0)\nALTER QLOCAL(SHOP.ORDERS) BOTHRESH(1)")
	s.enter(t, "order F1 fred 1")
	s.awaitOn(t, "SHOP.BACKOUT", "F1 fred 1")
	s.broker.MQSC("ALTER QLOCAL(SHOP.PICKING) MAXDEPTH(5000)\nALTER QLOCAL(SHOP.ORDERS) BOTHRESH(5)")
	s.enter(t, "order F2 fred 20")
	s.awaitLine(t, "audited F2 fred 20")
	s.expectBalance(t, "fred", 20)
}

func aPoisonMessageIsBackedOut(t *testing.T, s *shop) {
	s.graftmq(t, "", "put", "SHOP.ORDERS", "--content-type", "text/plain", "nonsense", "P1 paul 5")
	s.awaitLine(t, "audited P1 paul 5")
	expect(t, "the backout queue", s.browse(t, "SHOP.BACKOUT", "nonsense"), "nonsense")
	if deliveries := s.east.count(toClient, "nonsense"); deliveries != 5 {
		t.Errorf("it was delivered %d times with BOTHRESH(5)", deliveries)
	}
}

func aRequestWhoseSenderHasGoneIsBackedOut(t *testing.T, s *shop) {
	requester := s.broker.Client()
	replies, err := requester.TemporaryQueue(t.Context())
	check(t, err)
	check(t, requester.DeleteQueue(t.Context(), replies))
	s.graftmq(t, "", "put", "SHOP.BALANCES", "--content-type", "text/plain", "--reply-to", replies, "gone")
	s.awaitOn(t, "SHOP.BACKOUT", "gone")
	s.expectBalance(t, "nobody", 0)
}

// These are the two moments that XA would cover. The database has booked a payment whose message is not acknowledged,
// and the broker has a publication whose row is still in the outbox.
func theShopIsKilledBetweenItsCommits(t *testing.T, s *shop) {
	s.east.loseAnswersTo(toClient, "unacknowledged")
	s.east.loseAnswersTo(toBroker, "booked-C1")
	s.graftmq(t, "", "put", "SHOP.PAYMENTS", "--content-type", "text/plain", "--msg-id", "unacknowledged", "C1 carol 7")
	s.awaitOn(t, "BOOKED", "C1 carol 7")
	check(t, s.Process.Kill())
	_ = s.Wait() // It reports the kill.
	s.east.heal()
	expect(t, "the depth of SHOP.PAYMENTS", []string{s.depth("SHOP.PAYMENTS")}, "1")
	published := s.east.count(toBroker, "booked-C1")
	s.graftmq(t, "", "pub", "payments/booked", "--content-type", "text/plain", "while away")

	s.start(t)
	s.awaitLine(t, "audited while away")
	s.awaitLine(t, "receipt for while away")
	brokertest.Eventually(t, "the payment is acknowledged", func() bool { return s.depth("SHOP.PAYMENTS") == "0" })
	s.enter(t, "order C2 carol 30")
	s.awaitLine(t, "audited C2 carol 30")
	if s.east.count(toBroker, "booked-C1") == published {
		t.Error("the outbox did not publish its row again")
	}
	expect(t, "the publications", s.browse(t, "BOOKED", "carol"), "C1 carol 7", "C2 carol 30")
	s.expectBalance(t, "carol", 37)
}

// The broker has stored the plain program's commit, the template's send and the listener's commit, and none of them has
// been told. It comes back at the URL's other address.
func theBrokerIsKilledBeforeItAnswers(t *testing.T, s *shop) {
	var orders []string
	for n := 1; n <= 40; n++ {
		orders = append(orders, fmt.Sprintf("B%02d bob %d", n, n))
	}
	batched, typed, inDoubt := orders[:3], orders[3:], orders[20]
	const commit = "\x00\x53\x32" // the descriptor of AMQP's discharge
	s.east.loseAnswersTo(toBroker, "order-B03", commit)
	s.east.loseAnswersTo(toBroker, "order-B21")
	s.east.loseAnswersTo(toBroker, inDoubt, commit)
	batch := s.java(append([]string{"-cp", "target/shop.jar", "com.example.shop.OrderBatch"}, batched...)...)
	s.awaitOn(t, "SHOP.PICKING", batched[2])
	for _, order := range typed {
		s.enter(t, "order "+order)
	}
	s.awaitOn(t, "SHOP.PICKING", inDoubt)
	s.east.down.Store(true)
	s.broker.Kill()
	s.broker.Start()
	s.west.down.Store(false)

	batch.awaitLine(t, "placed 3 orders")
	check(t, batch.Wait())
	for _, order := range orders {
		s.awaitLine(t, "audited "+order)
		s.awaitLine(t, "receipt for "+order)
	}
	expect(t, "the commands that failed", s.printed(t, "failed: "))
	for _, resent := range []string{"order-B03", "order-B21"} {
		if s.west.count(toBroker, resent) == 0 {
			t.Errorf("%s was not sent again", resent)
		}
	}
	expect(t, "the orders to pick", s.browse(t, "SHOP.PICKING", "bob"), orders...)
	// Four threads book them, so only their group keeps them in order.
	expect(t, "the publications", s.browse(t, "BOOKED", "bob"), orders...)
	s.expectBalance(t, "bob", 40*41/2)
}

func theShopEndsWithItsInput(t *testing.T, s *shop) {
	check(t, s.input.Close())
	brokertest.Eventually(t, "the subscriptions are left with no consumers", func() bool {
		return s.consumers("AMQP:shop-audit:audit") == "0" && s.consumers("receipts") == "0"
	})
	check(t, s.Wait())
}
