package broker_test

import (
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/graftmq/graftmq/core"
	"github.com/graftmq/graftmq/internal/format"
	"github.com/graftmq/graftmq/internal/transfer"
	"github.com/graftmq/graftmq/sdk"
)

func once(send sdk.Send, id any) sdk.Send { return with(send, sdk.DuplicateProperty, id) }

func TestADuplicateIDIsOneUsersAtOneDestination(t *testing.T) {
	runRig(t, func(r *rig) {
		r.defineQueue("Q", func(d *format.QueueDefinition) { d.MaxDepth = 3 })
		r.defineQueue("OTHER")
		r.defineQueue("ALIAS", func(d *format.QueueDefinition) { d.Type, d.Target = format.AliasQueue, "Q" })
		r.grant("ann PUT Q", "ann PUT ALIAS", "ann PUT OTHER", "bob PUT Q")
		ann, bob := r.login("ann"), r.login("bob")
		ann.wantDuplicate(once(put("Q", "1"), "7"), false)
		ann.wantDuplicate(once(put("Q", "1"), []byte("7")), true)
		r.login("ann").wantDuplicate(once(put("ALIAS", "1"), int64(7)), true)
		ann.wantDuplicate(once(put("OTHER", "1"), "7"), false)
		bob.wantDuplicate(once(put("Q", "2"), "7"), false)
		r.wantReason(ann.try(once(put("Q", "1"), true)).Err, sdk.ReasonPropertyTypeError)

		// What was refused has not been taken, and a duplicate needs no room.
		ann.send(put("Q", "3"))
		r.wantReason(ann.try(once(put("Q", "4"), "8")).Err, sdk.ReasonQueueFull)
		ann.wantDuplicate(once(put("Q", "1"), "7"), true)
		r.check(r.ClearQueue(r.Context(), "Q"))
		ann.wantDuplicate(once(put("Q", "4"), "8"), false)

		r.pass(59 * time.Minute)
		ann.wantDuplicate(once(put("Q", "1"), "7"), true)
		r.pass(time.Minute)
		ann.wantDuplicate(once(put("Q", "1"), "7"), false)
	})
}

func TestMessageIDsAreCheckedOnlyWhereThatIsAsked(t *testing.T) {
	runRig(t, func(r *rig) {
		r.defineQueue("PLAIN")
		r.defineQueue("CHECKED", func(d *format.QueueDefinition) { d.CheckMessageIDs = true })
		r.check(r.DefineTopic(r.Context(), format.TopicDefinition{Name: "T", Topic: "t", TopicAttributes: core.TopicAttributes{CheckMessageIDs: core.Yes}}, false))
		c := r.connect()
		for _, test := range []struct {
			send    sdk.Send
			checked bool
		}{{put("PLAIN", ""), false}, {put("CHECKED", ""), true}, {publish("t/below", ""), true}, {publish("u", ""), false}} {
			c.wantDuplicate(test.send, false)
			c.wantDuplicate(test.send, false)
			test.send.Message.ID = []byte("ID:1")
			c.wantDuplicate(test.send, false)
			c.wantDuplicate(test.send, test.checked)
		}
	})
}

func TestRepublishingAndMovingAreNoDuplicates(t *testing.T) {
	runRig(t, func(r *rig) {
		r.defineQueue("Q")
		r.defineQueue("PARKED")
		c, last := r.connect(), r.connect()
		c.subscribe(sdk.Subscription{Topic: "t", Level: new(5)})
		last.subscribe(sdk.Subscription{Topic: "t"})
		c.send(with(once(publish("t", "order"), "7"), sdk.RetainProperty, int64(1)))
		intercepted := c.want("order")[0].Message
		if intercepted.Properties[sdk.LevelProperty] != int64(5) {
			r.Errorf("the interceptor's copy has %v", intercepted.Properties)
		}
		c.wantDuplicate(sdk.Send{Message: sdk.Message{Topic: "t", Body: intercepted.Body, Properties: intercepted.Properties}, Level: new(4)}, false)
		if m := last.want("order")[0].Message; len(m.Properties) != 1 || r.Status().Retained != 1 {
			r.Errorf("the last subscriber gets %v, and %d publications are retained", m.Properties, r.Status().Retained)
		}

		c.send(once(put("Q", "order"), "7"))
		must(r.MoveMessages(r.Context(), transfer.Move{From: "Q", To: "PARKED"}, ""))
		must(r.MoveMessages(r.Context(), transfer.Move{From: "PARKED", To: "Q"}, ""))
		r.wantDepth("Q", 1)
	})
}

func TestATransactionLeavesOutItsDuplicateIDs(t *testing.T) {
	runRig(t, func(r *rig) {
		r.defineQueue("IN")
		r.defineQueue("OUT")
		c := r.connect()
		c.send(put("IN", "request"), once(put("OUT", "old"), "1"))
		id := c.consume(sdk.Source{Queue: "IN"}, 1)
		acknowledge := settlements(sdk.Ack, c.want("request")...)
		sends := []sdk.Send{once(put("OUT", "old"), "1"), once(put("OUT", "new"), "2"), once(put("OUT", "new"), "2")}
		_, err := c.commit(sdk.Transaction{Sends: append(slices.Clone(sends), put("MISSING", "")), Settlements: acknowledge})
		r.wantReason(err, sdk.ReasonUnknownObject)
		results := must(c.commit(sdk.Transaction{Sends: sends, Settlements: acknowledge}))
		if !results[0].Duplicate || results[1].Duplicate || !results[2].Duplicate {
			r.Errorf("the results are %+v", results)
		}
		r.wantDepth("IN", 0)
		r.wantDepth("OUT", 2)

		// Duplicates are no sign that an acknowledgement has been applied.
		c.send(put("IN", "request"))
		c.Credit(id, 1)
		acknowledge = settlements(sdk.Ack, c.want("request")...)
		r.check(c.Detach(r.Context(), id))
		_, err = c.commit(sdk.Transaction{Sends: sends[:1], Settlements: acknowledge})
		r.wantReason(err, sdk.ReasonUnknownHandle)
	})
}

func TestDuplicateIDsOutlastCrashesAndMemory(t *testing.T) {
	runRigWithMemory(t, 1<<20, func(r *rig) {
		r.defineQueue("Q")
		const perRound = 1500
		sendAll := func(from, to int, duplicates bool) {
			c := r.connect()
			for ; from < to; from += 250 {
				var batch []sdk.Send
				for n := range 250 {
					batch = append(batch, once(put("Q", ""), strconv.Itoa(from+n)))
				}
				for n, result := range <-c.start(batch...) {
					if result.Err != nil || result.Duplicate != duplicates {
						r.Fatalf("id %d has the result %+v", from+n, result)
					}
				}
			}
		}
		for round := range 4 {
			sendAll(round*perRound, (round+1)*perRound, false)
			if r.crash(); round%2 == 0 {
				r.pass(time.Second) // which has the filters rebuilt
			}
			sendAll(0, (round+1)*perRound, true)
		}
		r.wantDepth("Q", 4*perRound)
		if r.storedKeys(format.KindIDBucket) == 0 {
			r.Fatal("no id has left the memory")
		}
		r.pass(2 * time.Hour)
		if n := r.storedKeys(format.KindIDBucket, format.KindRecentIDs); n > 0 {
			r.Errorf("%d records of old ids are left", n)
		}
		sendAll(0, 250, false)
	})
}

func TestACrashForgetsTheIDOfAMessageThatItLoses(t *testing.T) {
	runRig(t, func(r *rig) {
		r.defineQueue("Q")
		volatile := once(sdk.Send{Queue: "Q"}, "1")
		r.connect().send(volatile, put("Q", "something to commit"))
		r.crash()
		r.connect().wantDuplicate(volatile, false)
	})
}
