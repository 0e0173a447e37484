package broker_test

import (
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/graftmq/graftmq/internal/format"
	"github.com/graftmq/graftmq/internal/rights"
	"github.com/graftmq/graftmq/sdk"
)

func numbered(sequence uint64, send sdk.Send) sdk.Send {
	send.Publisher, send.Sequence = "app", sequence
	return send
}

func (c caller) wantDuplicate(send sdk.Send, want bool) {
	c.rig.Helper()
	if result := c.try(send); result.Err != nil || result.Duplicate != want {
		c.rig.Fatalf("message %d: %+v, want duplicate %t", send.Sequence, result, want)
	}
}

func TestRetryIsSafeAcrossACrashAndForAnHour(t *testing.T) {
	runRig(t, func(r *rig) {
		r.defineQueue("Q")
		r.connect().wantDuplicate(numbered(1, put("Q", "1")), false)
		r.crash()
		c := r.connect()
		r.pass(59 * time.Minute)
		c.wantDuplicate(numbered(1, put("Q", "1")), true)
		r.wantDepth("Q", 1)

		r.pass(61 * time.Minute)
		if r.storedKeys(format.KindPublisher) > 0 {
			r.Fatal("the publisher is still in the store")
		}
		c.wantDuplicate(numbered(1, put("Q", "1")), false)
	})
}

func TestRefusedMessageIsNoDuplicate(t *testing.T) {
	runRig(t, func(r *rig) {
		r.defineQueue("Q")
		c := r.connect()
		r.wantReason(c.try(numbered(1, put("LATER", "1"))).Err, sdk.ReasonUnknownObject)
		c.send(numbered(2, put("Q", "2")))
		r.defineQueue("LATER")
		c.wantDuplicate(numbered(1, put("LATER", "1")), false)
		c.wantDuplicate(numbered(1, put("LATER", "1")), true)
	})
}

func TestNumberTooOldToJudgeIsRefused(t *testing.T) {
	runRig(t, func(r *rig) {
		c := r.connect()
		var evens []sdk.Send
		for i := range uint64(maxRuns + 1) {
			evens = append(evens, numbered(2*i+2, publish("t", "")))
		}
		c.send(evens...)
		r.wantReason(c.try(numbered(1, publish("t", ""))).Err, sdk.ReasonOptionsError)
		c.wantDuplicate(numbered(5, publish("t", "")), false)
	})
}

func TestDuplicateIsNotAnsweredBeforeTheOriginalIsOnDisk(t *testing.T) {
	runRig(t, func(r *rig) {
		r.defineQueue("Q")
		first, second := r.connect(), r.connect()
		resume := r.store.stall()
		first.start(numbered(1, put("Q", "x")))
		answer := second.start(numbered(1, put("Q", "x")))
		early := len(answer) > 0
		resume()
		if early || !(<-answer)[0].Duplicate {
			r.Fatal("the retry was answered early, or taken for new")
		}
	})
}

func TestUsersDoNotSharePublisherIDs(t *testing.T) {
	runRig(t, func(r *rig) {
		for _, user := range []string{"one", "two"} {
			s := must(r.Connect(r.Context(), rights.Principal{User: user, Unrestricted: true}, sdk.ConnectOptions{}))
			caller{s, r}.wantDuplicate(numbered(1, publish("t", "")), false)
		}
	})
}

func TestRetryableFailureFailsLaterMessagesOnItsTopic(t *testing.T) {
	runRig(t, func(r *rig) {
		c := r.connect()
		c.subscribe(sdk.Subscription{Topic: "picky", Selector: always})
		c.subscribe(sdk.Subscription{Topic: "other"})
		r.engine.afterNextMatch(func() error { return errors.New("down") })
		r.wantReason(c.try(numbered(1, publish("picky", "1"))).Err, sdk.ReasonSelectionUnavailable)
		r.wantReason(c.try(numbered(2, publish("picky", "2"))).Err, sdk.ReasonSelectionUnavailable)
		c.send(numbered(3, publish("other", "3")))
		c.send(numbered(1, publish("picky", "1")), numbered(2, publish("picky", "2")), numbered(4, publish("picky", "4")))
		c.want("3", "1", "2", "4")
	})
}

func TestRepeatedTransactionIsNotAppliedAgain(t *testing.T) {
	runRig(t, func(r *rig) {
		r.defineQueue("IN")
		r.defineQueue("OUT")
		c := r.connect()
		c.send(put("IN", "1"), put("IN", "2"))
		c.consume(sdk.Source{Queue: "IN"}, 2)
		held := c.want("1", "2")
		moved := sdk.Transaction{Settlements: settlements(sdk.Ack, held[0]), Sends: []sdk.Send{numbered(1, put("OUT", "1"))}}
		dropped := sdk.Transaction{Settlements: settlements(sdk.Ack, held[1]), Publisher: "app", Sequence: 2}
		must(c.commit(moved))
		must(c.commit(dropped))

		r.crash()
		c = r.connect()
		must(c.commit(dropped))
		if !must(c.commit(moved))[0].Duplicate {
			r.Fatal("the transaction was not recognised")
		}
		r.wantDepth("IN", 0)
		r.wantDepth("OUT", 1)
		dropped.Sequence = 3
		_, err := c.commit(dropped)
		r.wantReason(err, sdk.ReasonUnknownHandle)
	})
}

func TestDuplicateDoesNotHoldUpLaterMessagesWhenTheEngineIsDown(t *testing.T) {
	runRig(t, func(r *rig) {
		c := r.connect()
		c.subscribe(sdk.Subscription{Topic: "picky", Selector: always})
		first, second, third := numbered(1, publish("picky", "1")), numbered(2, publish("picky", "2")), numbered(3, publish("picky", "3"))
		c.send(first)
		r.engine.afterNextMatch(func() error { return errors.New("down") })
		results := <-c.start(first, second)
		r.check(results[0].Err)
		r.wantReason(results[1].Err, sdk.ReasonSelectionUnavailable)
		r.wantReason(c.try(third).Err, sdk.ReasonSelectionUnavailable)
		c.send(second, third)
		c.want("1", "2", "3")
	})
}

func TestAClientsWholeWindowIsRecognisedHoweverMuchOfItFailed(t *testing.T) {
	runRig(t, func(r *rig) {
		r.defineQueue("Q")
		window := make([]sdk.Send, 4096)
		for i := range window {
			window[i] = numbered(uint64(i+1), put([]string{"Q", "MISSING"}[i%2], "payment"))
		}
		<-r.connect().start(window...)
		if result := r.connect().try(window[0]); !result.Duplicate {
			r.Fatalf("sending the first again gave %v", result.Err)
		}
	})
}

func TestPublishersThatDoNotFitInMemoryAreRememberedInTheStore(t *testing.T) {
	const publishers = 1000 // About 200 fit.
	runRigWithMemory(t, 2<<20, func(r *rig) {
		round := func(sequence uint64, duplicate bool) {
			r.Helper()
			c := r.connect()
			for i := range publishers {
				send := publish("t", "")
				send.Message.Persistent, send.Publisher, send.Sequence = false, fmt.Sprint("app", i), sequence
				c.wantDuplicate(send, duplicate)
			}
			r.pass(time.Second)
		}
		commit := func() bool {
			results, err := r.connect().commit(sdk.Transaction{Sends: []sdk.Send{publish("t", "")}, Publisher: "tx", Sequence: 1})
			r.check(err)
			return results[0].Duplicate
		}
		commit()
		round(1, false)
		if stored := r.storedKeys(format.KindPublisher); stored < publishers*3/4 || stored > publishers*7/8 {
			r.Fatalf("%d publishers were paged out", stored)
		}
		r.pass(59 * time.Minute)
		r.store.lose(format.KindPublisher)
		unjudged := publish("t", "")
		unjudged.Publisher, unjudged.Sequence = "app0", 1
		r.wantReason(r.connect().try(unjudged).Err, sdk.ReasonObjectDamaged)
		r.store.lose(0)
		round(1, true)
		round(2, false)
		round(2, true)
		if !commit() {
			r.Fatal("a transaction was committed twice")
		}
		r.crash()
		r.pass(59 * time.Minute)
		round(1, true)

		r.pass(77 * time.Minute)
		if stored := r.storedKeys(format.KindPublisher); stored > 0 {
			r.Fatalf("%d idle publishers are still in the store", stored)
		}
		round(1, false)
	})
}
