package broker_test

import (
	"fmt"
	"slices"
	"testing"
	"testing/synctest"

	"github.com/graftmq/graftmq/internal/format"
	"github.com/graftmq/graftmq/sdk"
)

// poisonable makes a queue of 200 messages with BOTHRESH(3).
func (r *rig) poisonable() {
	r.defineQueue("BACKOUT")
	r.defineQueue("Q", func(q *format.QueueDefinition) { q.BackoutThreshold, q.BackoutQueue = 3, "BACKOUT" })
	sender := r.connect()
	for i := range 200 {
		sender.send(put("Q", fmt.Sprint(i)))
	}
}

func (r *rig) prefetchAndClose(options sdk.CloseOptions) []sdk.Event {
	c := r.connect()
	c.consume(sdk.Source{Queue: "Q"}, 1000)
	events := c.events()
	r.check(c.Close(r.Context(), options))
	return events
}

func (r *rig) wantRedelivered(events []sdk.Event, want ...bool) {
	r.Helper()
	var got []bool
	for _, event := range events {
		got = append(got, event.Message.Redelivered)
	}
	if !slices.Equal(got, want) {
		r.Fatalf("redelivered is %v, want %v", got, want)
	}
}

func TestLostConnectionBlamesOnlyTheOldest(t *testing.T) {
	runRig(t, func(r *rig) {
		r.poisonable()
		for range 3 {
			r.prefetchAndClose(sdk.CloseOptions{Lost: true})
		}
		r.wantDepth("BACKOUT", 1)
		r.wantDepth("Q", 199)
		r.crash()
		for _, event := range r.prefetchAndClose(sdk.CloseOptions{}) {
			if m := event.Message; !m.Redelivered || m.BackoutCount != 0 {
				r.Fatalf("message %s: redelivered %v, backout count %d", m.Body, m.Redelivered, m.BackoutCount)
			}
		}
	})
}

func TestOrderlyCloseCountsOnlyWhenRepeated(t *testing.T) {
	runRig(t, func(r *rig) {
		r.poisonable()
		for i, want := range []int{0, 0, 1, 2} {
			if got := r.prefetchAndClose(sdk.CloseOptions{})[0].Message.BackoutCount; got != want {
				r.Fatalf("after %d closes the backout count is %d, want %d", i, got, want)
			}
			r.pass(0)
		}
		r.wantDepth("BACKOUT", 1)
		r.wantDepth("Q", 199)
	})
}

func TestConsumersThatMakeProgressBlameNothing(t *testing.T) {
	runRig(t, func(r *rig) {
		r.poisonable()
		for range 10 {
			c := r.connect()
			id := c.consume(sdk.Source{Queue: "Q"}, 1000)
			first := c.events()[0]
			if first.Message.BackoutCount != 0 {
				r.Fatalf("message %s was blamed", first.Message.Body)
			}
			c.settle(sdk.Ack, first)
			r.check(c.Detach(r.Context(), id))
		}
		r.wantDepth("Q", 190)
	})
}

func TestReleaseNeverCountsAndRepeatedAbandonDoes(t *testing.T) {
	runRig(t, func(r *rig) {
		r.poisonable()
		c := r.connect()
		id := c.consume(sdk.Source{Queue: "Q"}, 0)
		giveUp := func(outcome sdk.Outcome) []sdk.Event {
			c.Credit(id, 1)
			events := c.want("0")
			c.settle(outcome, events...)
			r.pass(0)
			return events
		}
		for range 10 {
			r.wantRedelivered(giveUp(sdk.Release), false)
		}
		for _, want := range []bool{false, false, true, true} {
			r.wantRedelivered(giveUp(sdk.Abandon), want)
		}
		r.wantDepth("BACKOUT", 1)
	})
}

func TestCrashMarksWhatMayHaveBeenDelivered(t *testing.T) {
	for name, from := range map[string]sdk.Source{"plain": {Queue: "Q"}, "selective": {Queue: "Q", Selector: "JMSPriority = 0"}} {
		for _, consumerFirst := range []bool{true, false} {
			t.Run(fmt.Sprint(name, " ", consumerFirst), func(t *testing.T) {
				runRig(t, func(r *rig) {
					r.defineQueue("Q")
					r.defineQueue("IDLE")
					c := r.connect()
					if consumerFirst {
						c.consume(from, 10)
					}
					c.send(put("Q", "held"), put("IDLE", "never"))
					if !consumerFirst {
						c.consume(from, 10)
					}
					r.wantRedelivered(c.want("held"), false)
					r.crash()
					r.crash()

					c = r.connect()
					c.send(put("Q", "new"))
					c.consume(from, 10)
					r.wantRedelivered(c.want("held", "new"), true, false)
					c.consume(sdk.Source{Queue: "IDLE"}, 10)
					r.wantRedelivered(c.want("never"), false)
				})
			})
		}
	}
}

func TestNothingIsDeliveredBeforeItsMarkIsOnDisk(t *testing.T) {
	runRig(t, func(r *rig) {
		r.defineQueue("Q")
		c := r.connect()
		c.send(put("Q", "a"))
		resume := r.store.stall()
		c.consume(sdk.Source{Queue: "Q"}, 1)
		c.want()
		resume()
		c.want("a")
	})
}

func TestCleanStopMarksOnlyWhatWasHeld(t *testing.T) {
	runRig(t, func(r *rig) {
		r.defineQueue("Q")
		c := r.connect()
		c.consume(sdk.Source{Queue: "Q"}, 1)
		c.send(put("Q", "a"), put("Q", "b"))
		c.want("a")
		r.check(r.Close(r.Context()))
		r.open()
		c = r.connect()
		c.consume(sdk.Source{Queue: "Q"}, 10)
		r.wantRedelivered(c.want("a", "b"), true, false)
	})
}

func TestTransactionOfDuplicatesStillAcknowledges(t *testing.T) {
	runRig(t, func(r *rig) {
		r.defineQueue("IN")
		r.defineQueue("OUT")
		c, out := r.connect(), put("OUT", "result")
		out.Publisher, out.Sequence = "worker", 1
		c.send(put("IN", "order"), out)
		c.consume(sdk.Source{Queue: "IN"}, 1)
		results, err := c.commit(sdk.Transaction{Sends: []sdk.Send{out}, Settlements: settlements(sdk.Ack, c.want("order")...)})
		r.check(err)
		if !results[0].Duplicate {
			r.Fatal("the send was not taken for a duplicate")
		}
		r.crash()
		r.wantDepth("IN", 0)
		r.wantDepth("OUT", 1)
	})
}

// A sender has its answer before the queues hear that the commit is on disk.
func TestAGetByIDAsSoonAsTheSenderIsAnswered(t *testing.T) {
	runRig(t, func(r *rig) {
		r.defineQueue("Q")
		c, send, answered := r.connect(), put("Q", "reply"), make(chan struct{})
		c.consume(sdk.Source{Queue: "Q"}, 0) // for whom the message is marked as it is stored
		send.Message.CorrelationID = []byte("id")
		resume := r.store.stall()
		c.Send(r.Context(), []sdk.Send{send}, func([]sdk.Result) { <-answered })
		defer close(answered)
		resume()
		synctest.Wait()
		c.consume(sdk.Source{Queue: "Q", CorrelationID: []byte("id")}, 1)
		c.want("reply")
	})
}
