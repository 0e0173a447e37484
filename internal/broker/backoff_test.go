package broker_test

import (
	"slices"
	"testing"
	"time"

	"github.com/graftmq/graftmq/internal/format"
	"github.com/graftmq/graftmq/internal/transfer"
	"github.com/graftmq/graftmq/sdk"
)

// nextAfter returns the next deliveries, and how long they took to come.
func (c caller) nextAfter() ([]sdk.Event, time.Duration) {
	start := time.Now()
	events := must(c.Receive(c.rig.Context()))
	return slices.Clone(events), time.Since(start)
}

func TestRedeliveryWaitsLongerEachTime(t *testing.T) {
	for _, test := range []struct {
		change func(*format.QueueDefinition)
		waits  []time.Duration
	}{
		{func(*format.QueueDefinition) {}, []time.Duration{0, 100, 200, 400, 800, 1600, 3200, 6400, 12800, 25600, 30000, 30000}},
		{func(d *format.QueueDefinition) { d.BackoutDelay, d.MaxBackoutDelay = new(500), new(1200) }, []time.Duration{0, 500, 1000, 1200, 1200}},
		{func(d *format.QueueDefinition) { d.BackoutDelay = new(0) }, []time.Duration{0, 0, 0, 0}},
		{func(d *format.QueueDefinition) { d.OthersPass = true }, []time.Duration{0, 100, 200, 400}},
	} {
		for _, selector := range []string{"", "JMSPriority = 0"} {
			runRig(t, func(r *rig) {
				r.defineQueue("Q", test.change)
				c := r.connect()
				c.consume(sdk.Source{Queue: "Q", Selector: selector}, 100)
				c.send(put("Q", "poison"))
				held := c.want("poison")
				for failures, want := range test.waits {
					c.Settle(settlements(sdk.Return, held...), nil)
					var waited time.Duration
					if held, waited = c.nextAfter(); waited < want*time.Millisecond || waited > (want+10)*time.Millisecond || held[0].Message.BackoutCount != failures+1 {
						r.Fatalf("failure %d is followed by %v, and not %d ms", held[0].Message.BackoutCount, waited, want)
					}
				}
			})
		}
	}
}

// fail returns the head of a queue so many times, and leaves it waiting.
func (c caller) fail(id sdk.ConsumerID, times int) {
	for range times {
		c.Credit(id, 1)
		held, _ := c.nextAfter()
		c.settle(sdk.Return, held...)
	}
}

func TestAFailingMessageKeepsItsPlace(t *testing.T) {
	runRig(t, func(r *rig) {
		r.defineQueue("Q")
		c := r.connect()
		poison := put("Q", "poison")
		poison.Message.ID = []byte("order-1")
		c.send(poison, put("Q", "next"), with(put("Q", "chosen"), "kind", "other"))
		id := c.consume(sdk.Source{Queue: "Q"}, 0)
		c.fail(id, 6)
		// Coming back as a new consumer, as a container without a cache does, is no way round the wait.
		r.check(c.Detach(r.Context(), id))
		id = c.consume(sdk.Source{Queue: "Q"}, 10)
		c.want()
		if b := r.queue("Q").Blocker; string(b.MessageID) != "order-1" || b.Backouts != 6 || b.Group != "" {
			r.Errorf("the blocker is %+v", b)
		}
		c.Drain(id)
		if events := c.events(); len(events) != 1 || events[0].Kind != sdk.Drained {
			r.Fatalf("a drain gives %+v", events)
		}
		other := r.connect()
		other.consume(sdk.Source{Queue: "Q", Selector: "kind = 'other'"}, 10)
		other.want("chosen")

		c.Credit(id, 10)
		r.pass(time.Second)
		c.settle(sdk.Ack, c.want("poison", "next")...)
		if b := r.queue("Q").Blocker; b.Sequence != 0 {
			r.Errorf("%+v is still named", b)
		}
	})
}

func TestOthersPassAFailingMessageIfTheQueueSaysSo(t *testing.T) {
	runRig(t, func(r *rig) {
		r.defineQueue("Q", func(d *format.QueueDefinition) { d.OthersPass, d.BackoutDelay = true, new(20_000) })
		c := r.connect()
		c.send(put("Q", "poison"), put("Q", "next"))
		id := c.consume(sdk.Source{Queue: "Q"}, 0)
		c.fail(id, 2)
		c.Credit(id, 10)
		c.settle(sdk.Ack, c.want("next")...)
		r.crash()
		c = r.connect()
		c.consume(sdk.Source{Queue: "Q"}, 10)
		c.want()
		r.pass(20 * time.Second)
		held := c.want("poison")
		if c.settle(sdk.Ack, held...); held[0].Message.BackoutCount != 2 {
			r.Errorf("its backout count is %d", held[0].Message.BackoutCount)
		}
		r.wantNothingLeft()
	})
}

func TestAFailingMessageHoldsUpOnlyItsGroup(t *testing.T) {
	runRig(t, func(r *rig) {
		r.defineQueue("Q")
		c := r.connect()
		c.send(grouped("Q", "a1"), grouped("Q", "a2"), grouped("Q", "b1"))
		id := c.consume(sdk.Source{Queue: "Q"}, 0)
		c.fail(id, 2)
		c.Credit(id, 10)
		c.want("b1")
		if b := r.queue("Q").Blocker; b.Group != "a" {
			r.Errorf("the blocker is %+v", b)
		}
		r.pass(0)
		c.want("a1", "a2")
	})
}

func TestMovingAFailingMessageAwayEndsTheWait(t *testing.T) {
	runRig(t, func(r *rig) {
		r.defineQueue("Q", func(d *format.QueueDefinition) { d.BackoutDelay = new(3_600_000) })
		r.defineQueue("PARKED")
		c := r.connect()
		c.send(put("Q", "poison"), put("Q", "next"))
		id := c.consume(sdk.Source{Queue: "Q", Selector: "JMSPriority = 0"}, 0)
		c.fail(id, 2)
		c.Credit(id, 10)
		c.want()
		must(r.MoveMessages(r.Context(), transfer.Move{From: "Q", To: "PARKED", Count: 1}, ""))
		c.want("next")
	})
}

func TestAGroupWaitsJustAsLongAsItHasAFailedMessage(t *testing.T) {
	runRig(t, func(r *rig) {
		r.defineQueue("Q", func(d *format.QueueDefinition) { d.BackoutDelay = new(3_600_000) })
		r.defineQueue("PARKED")
		c := r.connect()
		for _, body := range []string{"a1", "a2", "b1", "a3", "b2"} {
			c.send(with(grouped("Q", body), "name", body))
		}
		id := c.consume(sdk.Source{Queue: "Q"}, 0)
		for range 2 {
			c.Credit(id, 3)
			c.settle(sdk.Return, c.want("a1", "a2", "b1")...)
		}
		c.Credit(id, 10)
		c.want()
		park := func(name string) {
			must(r.MoveMessages(r.Context(), transfer.Move{From: "Q", To: "PARKED"}, "name = '"+name+"'"))
		}
		park("b1")
		c.want("b2")
		park("a1")
		c.want()
		park("a2")
		c.want("a3")
	})
}
