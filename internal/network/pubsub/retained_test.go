package pubsub_test

import (
	"testing"

	"github.com/graftmq/graftmq/sdk"
)

func TestRetainedReachesEachNewSubscriberOnce(t *testing.T) {
	run(t, func(w world) {
		a, b, c := w.chain()
		a.retain("price/tea", "1")
		c.subscribe("FIRST", "price/tea")
		c.wantGot("FIRST", "1@A*")
		a.retain("price/tea", "2")
		c.subscribe("SAME", "price/tea")
		c.subscribe("WIDER", "price/#")
		a.subscribe("HOME", "price/#")
		for _, restarted := range []broker{a, b, c} {
			restarted.Restart()
		}
		settle()
		c.wantGot("FIRST", "2@A")
		c.wantGot("SAME", "2@A*")
		c.wantGot("WIDER", "2@A*")
		a.wantGot("HOME", "2@A*")
	})
}

func TestRetainedOfAnotherBrokerNeverGoesStale(t *testing.T) {
	run(t, func(w world) {
		a, _, c := w.chain()
		a.retain("price/tea", "old")
		a.retain("price/ale", "old")
		c.subscribe("S", "price/#")
		c.wantGot("S", "old@A*", "old@A*")
		c.unsubscribe("S")
		a.retain("price/tea", "new")
		a.MQSC("CLEAR TOPICSTR('price/ale') CLRTYPE(RETAINED)")
		c.subscribe("S", "price/#")
		c.wantGot("S", "new@A*")

		// The proxy may never have gone, but the subscriber's broker has forgotten.
		for range 5 {
			c.MQSC("DELETE SUB(S)\nDEFINE SUB(S) DEST(S) TOPICSTR('price/#')")
			flow()
			c.wantGot("S", "new@A*")
		}
	})
}

func TestPublisherClearsRetainedEverywhere(t *testing.T) {
	run(t, func(w world) {
		a, _, c := w.chain()
		c.subscribe("S", "t")
		a.retain("t", "1")
		a.Send(sdk.Send{Message: sdk.Message{Topic: "t", Persistent: true}, ClearRetained: true})
		flow()
		c.subscribe("LATER", "t")
		c.wantGot("S", "1@A", "@A")
		c.wantGot("LATER")
	})
}

func TestRetainedThatCrossAgreeOnTheLater(t *testing.T) {
	run(t, func(w world) {
		a, b, c := w.chain()
		a.subscribe("S", "t")
		c.subscribe("S", "t")
		w.Cut(b.Broker, c.Broker)
		a.retain("t", "earlier")
		c.retain("t", "later")
		w.Mend(b.Broker, c.Broker)
		settle()
		for _, each := range []broker{a, b, c} {
			each.subscribe("NEW", "t")
			each.wantGot("NEW", "later@C*")
		}
	})
}

func TestNewOnlySubscriberGetsNoRetained(t *testing.T) {
	run(t, func(w world) {
		a, _, c := w.chain()
		a.retain("t", "old")
		c.MQSC("DEFINE QLOCAL(S)")
		if _, err := c.Session().Subscribe(w.Context(), sdk.Subscription{Topic: "t", Queue: "S", NewOnly: true}, sdk.ConsumerOptions{}); err != nil {
			w.Fatal(err)
		}
		flow()
		a.retain("t", "new")
		c.wantGot("S", "new@A")
	})
}
