package broker_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/graftmq/graftmq/core"
	"github.com/graftmq/graftmq/internal/format"
	"github.com/graftmq/graftmq/internal/queue"
	"github.com/graftmq/graftmq/sdk"
)

func (r *rig) keepHistory(topic string, window time.Duration, megabytes int) {
	r.Helper()
	def := format.TopicDefinition{Name: strings.ToUpper(topic), Topic: topic}
	def.History, def.HistoryMegabytes = &window, &megabytes
	r.check(r.DefineTopic(r.Context(), def, true))
}

func (r *rig) historySize(topic string) (count, bytes int) {
	synctest.Wait()
	node, _, err := r.Branch(r.Context(), topic)
	r.check(err)
	return node.Node.HistoryCount, node.Node.HistoryBytes
}

func ago(d time.Duration) time.Time { return time.Now().Add(-d) }

func TestASubscriptionStartsInThePast(t *testing.T) {
	runRig(t, func(r *rig) {
		r.keepHistory("a", time.Hour, 10)
		r.keepHistory("a/own", time.Hour, 10)
		r.keepHistory("a/none", 0, 10)
		c := r.connect()
		c.send(with(publish("a/x", "early"), "n", int64(1)))
		r.pass(10 * time.Minute)
		retained, expiring, urgent := publish("a/own/x", "retained"), publish("a/x", "expired"), publish("a/y", "urgent")
		retained.Message.Retain, expiring.Expiry, urgent.Message.Priority, urgent.Message.Persistent = true, time.Second, 9, false
		c.send(publish("a/x", "first"), retained, publish("a/none", "unkept"), publish("b", "elsewhere"), expiring, with(urgent, "n", int64(1)))
		r.pass(time.Minute)

		recent, selecting := r.connect(), r.connect()
		id := must(recent.Subscribe(r.Context(), sdk.Subscription{Topic: "#", Since: ago(5 * time.Minute)}, sdk.ConsumerOptions{})).Consumer
		c.send(publish("a/none", "live"))
		recent.Credit(id, 10)
		recent.want("first", "retained", "urgent", "live")
		selecting.subscribe(sdk.Subscription{Topic: "a/+", Selector: "n = 1", Since: ago(24 * time.Hour)})
		selecting.want("early", "urgent")
		if stored := r.storedKeys(format.KindMessage); stored != 3 {
			r.Errorf("%d messages are stored", stored)
		}
		c.refusedSubscription(sdk.Subscription{Topic: "b", Since: ago(time.Hour)}, sdk.ConsumerOptions{}, sdk.ReasonOptionsError)
		c.refusedSubscription(sdk.Subscription{Topic: "a/none/#", Since: ago(time.Hour)}, sdk.ConsumerOptions{}, sdk.ReasonOptionsError)
		r.grant()
		r.login("ann").refusedSubscription(sdk.Subscription{Topic: "a/x", Since: ago(time.Hour)}, sdk.ConsumerOptions{}, sdk.ReasonNotAuthorized)

		r.pass(50 * time.Minute)
		if count, _ := r.historySize("a"); count != 2 {
			r.Errorf("history has %d publications once the first is too old", count)
		}
		r.check(recent.Close(r.Context(), sdk.CloseOptions{}))
		r.check(selecting.Close(r.Context(), sdk.CloseOptions{}))
		r.keepHistory("a", 0, 10)
		r.check(r.DeleteTopic(r.Context(), "A/OWN"))
		r.wantNothingLeft()
	})
}

func TestHistoryHasOnlyWhatPassedTheInterceptors(t *testing.T) {
	runRig(t, func(r *rig) {
		r.keepHistory("t", time.Hour, 10)
		c, late := r.connect(), r.connect()
		c.subscribe(sdk.Subscription{Topic: "t", Level: new(5)})
		checked := publish("t", "checked")
		checked.Level = new(4)
		c.send(publish("t", "raw"), checked)
		late.subscribe(sdk.Subscription{Topic: "t", Since: ago(time.Hour)})
		late.want("checked")
	})
}

func TestAReplayHasNoGapOrRepeat(t *testing.T) {
	for seed := range uint64(6) {
		runRigWithMemory(t, 2<<20, func(r *rig) {
			random := rand.New(rand.NewPCG(seed, 5))
			r.keepHistory("t", time.Hour, 100)
			r.keepHistory("t/1", time.Hour, 100)
			r.defineQueue("Q")
			crashes, sent := seed%2 == 0, 0
			publishSome := func() {
				var batch []sdk.Send
				for range 1 + random.IntN(300) {
					send := with(publish(fmt.Sprint("t/", random.IntN(1+random.IntN(9))), strconv.Itoa(sent)), "n", int64(sent))
					send.Message.Persistent, sent = crashes || random.IntN(2) == 0, sent+1
					batch = append(batch, send)
				}
				r.connect().send(batch...)
			}
			for range 25 {
				publishSome()
			}
			subscription := sdk.Subscription{Name: "S", Topic: "t/#", Since: ago(time.Minute)}
			if crashes || seed == 1 {
				subscription.Lifetime = sdk.Durable
			}
			if seed%3 == 0 {
				subscription.Selector = "n >= 0"
			}
			c := r.connect()
			id := c.subscribe(subscription)
			for next, rounds := 0, 0; next < sent; rounds++ {
				events := c.events()
				if len(events) == 0 {
					r.Fatalf("seed %d: nothing follows publication %d of %d", seed, next, sent)
				}
				for _, body := range bodies(events) {
					if next++; body != strconv.Itoa(next-1) {
						r.Fatalf("seed %d: publication %s comes in the place of %d", seed, body, next-1)
					}
				}
				if c.settle(sdk.Ack, events...); rounds < 6 {
					publishSome()
				}
				if crashes && rounds%2 == 0 {
					r.crash()
					c = r.connect()
					id = c.subscribe(subscription)
				} else {
					c.Credit(id, len(events))
				}
			}
			c.want()
			if count, _ := r.historySize("t"); crashes && r.storedKeys(format.KindMessage) != sent || count == 0 {
				r.Errorf("seed %d: %d messages are stored for %d publications", seed, r.storedKeys(format.KindMessage), sent)
			}
		})
	}
}

func TestASelectorThatComesDuringAMatchMissesNothing(t *testing.T) {
	runRig(t, func(r *rig) {
		r.keepHistory("t", time.Hour, 10)
		r.connect().subscribe(sdk.Subscription{Topic: "t", Selector: "JMSPriority = 0"})
		late := r.connect()
		r.engine.afterNextMatch(func() error {
			late.subscribe(sdk.Subscription{Topic: "t", Selector: "JMSPriority < 5", Since: ago(time.Minute)})
			return nil
		})
		r.connect().send(publish("t", "racing"))
		late.want("racing")
	})
}

func TestHistoryKeepsToItsSizeAndSaysWhatAReplayMissed(t *testing.T) {
	runRig(t, func(r *rig) {
		r.keepHistory("t", time.Minute, 1)
		c, slow := r.connect(), r.connect()
		publishAll := func(from, to int) {
			for n := from; n < to; n++ {
				c.send(with(publish("t", strings.Repeat("x", 10_000)), "n", int64(n)))
			}
		}
		publishAll(0, 50)
		id := must(slow.Subscribe(r.Context(), sdk.Subscription{Topic: "t", Since: ago(time.Hour)}, sdk.ConsumerOptions{})).Consumer
		r.pass(time.Hour)
		if count, _ := r.historySize("t"); count != 50 {
			r.Fatalf("age has left %d of the publications that a replay still needs", count)
		}
		publishAll(50, 120)
		count, bytes := r.historySize("t")
		if bytes > 1<<20 || count < 90 {
			r.Fatalf("history has %d publications in %d bytes", count, bytes)
		}
		slow.Credit(id, 1000)
		events := slow.events()
		if first := events[0].Message.Properties; len(events) != count || first["n"] != int64(120-count) || first[sdk.MissedProperty] != first["n"] {
			r.Errorf("the replay gives %d of %d publications, the first with %v", len(events), count, first)
		}
	})
}

func TestRewindingRepeatsOnlyWhatWasConsumed(t *testing.T) {
	runRig(t, func(r *rig) {
		r.keepHistory("t", time.Hour, 10)
		c := r.connect()
		id := c.subscribe(sdk.Subscription{Name: "S", Topic: "#", Lifetime: sdk.Durable})
		c.send(publish("t", "old"))
		r.pass(time.Minute)
		c.send(publish("t", "consumed"))
		c.settle(sdk.Ack, c.want("old", "consumed")...)
		r.check(c.Detach(r.Context(), id))
		c.send(publish("t", "waiting"), publish("u", "unkept"), publish("t", "waiting too"))
		r.check(r.RewindSubscription(r.Context(), "S", ago(30*time.Second)))
		c.send(publish("t", "live"))
		r.crash()
		c = r.connect()
		c.subscribe(sdk.Subscription{Name: "S", Lifetime: sdk.Durable})
		c.want("consumed", "waiting", "waiting too", "unkept", "live")
	})
}

func TestAReplayFillsAProvidedQueueAsItHasRoom(t *testing.T) {
	runRig(t, func(r *rig) {
		r.keepHistory("t", time.Hour, 10)
		r.defineQueue("Q", func(d *format.QueueDefinition) { d.MaxDepth = 20 })
		c := r.connect()
		for n := range 100 {
			c.send(publish("t", strconv.Itoa(n)))
		}
		r.check(r.DefineSubscription(r.Context(), format.SubscriptionDefinition{Name: "S", Topic: "t", Level: 1, Queue: "Q"}, false))
		r.check(r.RewindSubscription(r.Context(), "S", ago(time.Hour)))
		r.pass(time.Second)
		r.wantDepth("Q", 10)
		c.Credit(must(c.Consume(r.Context(), sdk.Source{Queue: "Q"}, sdk.ConsumerOptions{AutoAck: true})), 1000)
		if got := bodies(c.events()); len(got) != 100 || got[99] != "99" {
			r.Errorf("the queue gets %q", got)
		}
	})
}

func TestOnlyAPatternThatReachesAHistoryStartsInThePast(t *testing.T) {
	runRig(t, func(r *rig) {
		r.keepHistory("a/b/c", time.Hour, 10)
		for pattern, reaches := range map[string]bool{
			"a/b/c": true, "a/b/c/+": true, "a/+/c": true, "+/+/+/d": true, "#/d": true,
			"a/b": false, "a/+": false, "+/x/#": false, "a/b/cd": false,
		} {
			_, err := r.connect().Subscribe(r.Context(), sdk.Subscription{Topic: pattern, Since: ago(time.Hour)}, sdk.ConsumerOptions{})
			if sdk.ReasonOf(err) != unless(reaches, sdk.ReasonOptionsError) {
				r.Errorf("%s gives %v", pattern, err)
			}
		}
	})
}

func TestAHistoryWithNoRoomFailsAPublicationIfThePolicySaysSo(t *testing.T) {
	runRigWithSpill(t, 1<<20, 0, func(r *rig) {
		def := format.TopicDefinition{Name: "T", Topic: "t"}
		def.History, def.NonPersistentDelivery = new(time.Hour), core.DeliverAllDurable
		r.check(r.DefineTopic(r.Context(), def, false))
		c, send := r.connect(), sdk.Send{Message: sdk.Message{Topic: "t", Body: make([]byte, 100_000)}}
		var err error
		for i := 0; err == nil && i < 100; i++ {
			err = c.try(send).Err
		}
		r.wantReason(err, sdk.ReasonPublicationFailure)
	})
}

func TestHistoryIsTrimmedInSteps(t *testing.T) {
	runRig(t, func(r *rig) {
		r.keepHistory("t", time.Minute, 10)
		r.connect().sendLight(publish("t", ""), manyObjects)
		var history *queue.Queue
		r.internals.Queues.Ascend(format.HistoryPrefix, func(_ string, q *queue.Queue) bool { history = q; return false })
		r.wantInSteps(history.Depth, func() { r.pass(time.Minute + time.Second) })
	})
}

func TestAReplayOfManyHistoriesGoesAPageAtATime(t *testing.T) {
	runRig(t, func(r *rig) {
		const histories, each = 60, 50
		var round []sdk.Send
		for n := range histories {
			r.keepHistory(fmt.Sprint("t", n), time.Hour, 10)
			round = append(round, sdk.Send{Message: sdk.Message{Topic: fmt.Sprint("t", n)}})
		}
		c := r.connect()
		c.send(slices.Repeat(round, each)...)
		id := must(c.Subscribe(r.Context(), sdk.Subscription{Name: "S", Topic: "#", Since: ago(time.Hour)}, sdk.ConsumerOptions{AutoAck: true})).Consumer
		c.Credit(id, 1)
		events := c.events()
		if sub, _ := r.Subscription("S"); r.depth(sub.ManagedQueue) > 1200 {
			r.Errorf("a credit of one has brought %d publications", r.depth(sub.ManagedQueue))
		}
		c.Credit(id, histories*each)
		if events = append(events, c.events()...); len(events) != histories*each {
			r.Fatalf("%d publications are replayed", len(events))
		}
		for n, event := range events {
			if want := round[n%histories].Message.Topic; event.Message.Topic != want {
				r.Fatalf("publication %d is on %s, and not on %s", n, event.Message.Topic, want)
			}
		}
	})
}

func TestACrashDuringARewindRepeatsNothing(t *testing.T) {
	// The backlog has the history's publications together, or thinly spread among many others.
	for _, test := range []struct{ kept, between int }{{300, 0}, {20, 1030}} {
		for lastCommit := range int32(3) {
			runRig(t, func(r *rig) {
				r.keepHistory("t", time.Hour, 10)
				r.check(r.DefineSubscription(r.Context(), format.SubscriptionDefinition{Name: "S", Topic: "#", Level: 1}, false))
				c, others := r.connect(), slices.Repeat([]sdk.Send{{Message: sdk.Message{Topic: "u"}}}, test.between)
				var want []string
				for n := range test.kept {
					want = append(want, strconv.Itoa(n))
					c.send(append(others, publish("t", want[n]))...)
				}
				r.check(r.RewindSubscription(r.Context(), "S", ago(time.Hour)))
				id := must(c.Subscribe(r.Context(), sdk.Subscription{Name: "S"}, sdk.ConsumerOptions{})).Consumer
				r.crashAfter(lastCommit, func() { c.Credit(id, 1) })
				c = r.connect()
				c.subscribe(sdk.Subscription{Name: "S"})
				c.want(want...)
			})
		}
	}
}

func TestAReplayLeavesRoomOnATransmissionQueue(t *testing.T) {
	runRig(t, func(r *rig) {
		r.keepHistory("t", time.Hour, 10)
		r.defineQueue("QM2", func(d *format.QueueDefinition) { d.Transmission, d.MaxDepth = true, 20 })
		c := r.connect()
		c.sendLight(publish("t", ""), 100)
		r.check(r.DefineSubscription(r.Context(), format.SubscriptionDefinition{Name: "S", Topic: "t", Level: 1, Queue: "Q", QueueBroker: "QM2"}, false))
		r.check(r.RewindSubscription(r.Context(), "S", ago(time.Hour)))
		r.pass(time.Second)
		r.wantDepth("QM2", 10)
		c.Credit(must(c.Consume(r.Context(), sdk.Source{Queue: "QM2"}, sdk.ConsumerOptions{AutoAck: true})), 1000)
		if got := len(c.events()); got != 100 {
			r.Errorf("the transmission queue gets %d publications without a pause", got)
		}
	})
}

func TestBrowsingAHistorysQueueTakesSUB(t *testing.T) {
	runRig(t, func(r *rig) {
		r.keepHistory("a", time.Hour, 10)
		r.connect().send(publish("a", "secret"))
		var from sdk.Source
		for q := range r.Queues(format.HistoryPrefix) {
			from = sdk.Source{Queue: q.Name, Browse: true}
		}
		r.grant("ann BROWSE "+from.Queue, "bob BROWSE "+from.Queue, "bob SUB A")
		_, err := r.login("ann").Consume(r.Context(), from, sdk.ConsumerOptions{})
		r.wantReason(err, sdk.ReasonNotAuthorized)
		bob := r.login("bob")
		bob.consume(from, 1)
		bob.want("secret")
	})
}
