package broker_test

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"
	"weak"

	"github.com/graftmq/graftmq/internal/broker"
	"github.com/graftmq/graftmq/internal/format"
	"github.com/graftmq/graftmq/internal/queue/presented"
	"github.com/graftmq/graftmq/internal/status"
	"github.com/graftmq/graftmq/sdk"
)

func with(send sdk.Send, name string, value any) sdk.Send {
	send.Message.Properties = presented.With(send.Message.Properties, name, value)
	return send
}

// grouped is in the group that its body's first letter names.
func grouped(queue, body string) sdk.Send { return with(put(queue, body), sdk.GroupProperty, body[:1]) }

func (r *rig) queue(name string) status.Queue {
	q, _ := r.Queue(name)
	return q
}

func TestAGroupStaysWithItsConsumer(t *testing.T) {
	runRig(t, func(r *rig) {
		r.defineQueue("Q", func(d *format.QueueDefinition) { d.GroupIdle = time.Minute })
		sender, one, two := r.connect(), r.connect(), r.connect()
		first := one.consume(sdk.Source{Queue: "Q"}, 100)
		two.consume(sdk.Source{Queue: "Q"}, 100)
		sender.send(grouped("Q", "a1"), grouped("Q", "b1"), grouped("Q", "a2"), grouped("Q", "a3"), grouped("Q", "b2"))
		one.settle(sdk.Ack, one.want("a1", "a2", "a3")...)
		two.settle(sdk.Ack, two.want("b1", "b2")...)

		// With no credit, its owner still has it.
		one.Credit(first, -100)
		r.pass(50 * time.Second)
		sender.send(grouped("Q", "a4"), grouped("Q", "b3"), put("Q", "plain"))
		two.settle(sdk.Ack, two.want("b3", "plain")...)
		one.Credit(first, 1)
		one.settle(sdk.Ack, one.want("a4")...)

		sender.send(grouped("Q", "a5"))
		r.pass(55 * time.Second)
		two.want()
		r.pass(70 * time.Second)
		two.settle(sdk.Ack, two.want("a5")...)
		r.pass(3 * time.Minute)
		if groups := r.queue("Q").Groups; groups != 0 {
			r.Errorf("%d idle groups are still remembered", groups)
		}
	})
}

func TestPassingAnIdleGroupOverDoesNotPutOffItsMove(t *testing.T) {
	runRig(t, func(r *rig) {
		r.defineQueue("Q", func(d *format.QueueDefinition) { d.GroupIdle = time.Minute })
		one, two := r.connect(), r.connect()
		one.consume(sdk.Source{Queue: "Q"}, 1)
		one.send(grouped("Q", "a1"))
		one.settle(sdk.Ack, one.want("a1")...)
		two.consume(sdk.Source{Queue: "Q"}, 1)
		r.pass(90 * time.Second)
		one.send(grouped("Q", "a2"))
		r.pass(30 * time.Second)
		two.want("a2")
	})
}

func TestAGroupMovesOnOnceItIsClosed(t *testing.T) {
	for value, name := range map[any]string{
		int64(-1): sdk.GroupSequenceProperty, true: sdk.LastInGroupProperty,
		"-1": sdk.GroupSequenceProperty, "true": sdk.LastInGroupProperty, // as MQTT and STOMP give them
	} {
		runRig(t, func(r *rig) {
			r.defineQueue("Q")
			sender, one, two := r.connect(), r.connect(), r.connect()
			first := one.consume(sdk.Source{Queue: "Q"}, 2)
			sender.send(grouped("Q", "a1"), with(grouped("Q", "a2"), name, value), grouped("Q", "a3"))
			held := one.want("a1", "a2")
			two.consume(sdk.Source{Queue: "Q"}, 10)
			one.settle(sdk.Ack, held[0])
			one.settle(sdk.Release, held[1])
			two.want()
			one.Credit(first, 1)
			one.settle(sdk.Ack, one.want("a2")...)
			two.want("a3")
		})
	}
}

func TestAGroupMovesOnInOrderWhenItsConsumerEnds(t *testing.T) {
	runRig(t, func(r *rig) {
		sender, one, two := r.connect(), r.connect(), r.connect()
		shared := sdk.Subscription{Name: "S", Topic: "t", Shared: true, Lifetime: sdk.Durable}
		one.Credit(one.subscribe(shared), -998)
		for _, body := range []string{"a1", "a2", "a3", "b1", "a4"} {
			sender.send(with(publish("t", body), sdk.GroupProperty, body[:1]))
		}
		one.want("a1", "a2")
		two.subscribe(shared)
		two.want("b1")
		r.check(one.Close(r.Context(), sdk.CloseOptions{Lost: true}))
		two.want("a1", "a2", "a3", "a4")
	})
}

func TestABusyGroupHoldsUpNoOther(t *testing.T) {
	for _, persistent := range []bool{true, false} {
		const memory, depth = 2 << 20, 20_000
		runRigWithMemory(t, memory, func(r *rig) {
			r.defineQueue("Q")
			sender, stalled, other := r.connect(), r.connect(), r.connect()
			first := stalled.consume(sdk.Source{Queue: "Q"}, 1)
			batch := make([]sdk.Send, 500)
			for n := range depth {
				batch[n%500] = grouped("Q", fmt.Sprint("a", n))
				if batch[n%500].Message.Persistent = persistent; n%500 == 499 {
					sender.send(batch...)
				}
			}
			stalled.want("a0")
			sender.send(grouped("Q", "b1"), put("Q", "plain"))
			other.consume(sdk.Source{Queue: "Q"}, 10)
			other.want("b1", "plain")
			sender.send(grouped("Q", "b2"))
			other.want("b2")
			if bytes, _ := r.QueueMemory(); bytes > memory {
				r.Errorf("the messages that were passed over take %d bytes", bytes)
			}
			stalled.Credit(first, depth)
			for n := 1; n < depth; {
				events := stalled.events()
				if len(events) == 0 {
					r.Fatalf("the busy group stops at message %d", n)
				}
				for _, body := range bodies(events) {
					if n++; body != fmt.Sprint("a", n-1) {
						r.Fatalf("message %d of the busy group is %s", n-1, body)
					}
				}
				stalled.settle(sdk.Ack, events...)
			}
		})
	}
}

func TestNewGroupsAreSharedOutBehindABusyOne(t *testing.T) {
	runRig(t, func(r *rig) {
		r.defineQueue("Q")
		sender, stalled, one, two := r.connect(), r.connect(), r.connect(), r.connect()
		stalled.consume(sdk.Source{Queue: "Q"}, 1)
		sender.send(grouped("Q", "a0"), grouped("Q", "a1"))
		stalled.want("a0")
		one.consume(sdk.Source{Queue: "Q"}, 10)
		two.consume(sdk.Source{Queue: "Q"}, 10)
		sender.send(grouped("Q", "b0"), grouped("Q", "c0"), grouped("Q", "d0"), grouped("Q", "e0"))
		if first, second := bodies(one.events()), bodies(two.events()); len(first) != 2 || len(second) != 2 {
			r.Errorf("one consumer has %v, and the other %v", first, second)
		}
	})
}

func TestManyGroupsTakeBoundedMemory(t *testing.T) {
	const memory, groups = 4 << 20, 40_000
	runRigWithMemory(t, memory, func(r *rig) {
		r.defineQueue("Q")
		c := r.connect()
		id := must(c.Consume(r.Context(), sdk.Source{Queue: "Q"}, sdk.ConsumerOptions{AutoAck: true}))
		c.Credit(id, groups)
		batch := make([]sdk.Send, 500)
		for n := range groups {
			if batch[n%500] = with(sdk.Send{Queue: "Q"}, sdk.GroupProperty, strconv.Itoa(n)); n%500 == 499 {
				c.send(batch...)
				c.events()
			}
		}
		if q := r.queue("Q"); q.Depth != 0 || q.Groups < 2000 || q.Groups > memory/32/32+2 {
			r.Errorf("%d messages are left, and %d groups remembered", q.Depth, q.Groups)
		}
	})
}

func TestAGroupDoesNotKeepItsEndedConsumerInMemory(t *testing.T) {
	runRig(t, func(r *rig) {
		r.defineQueue("Q")
		sender := r.connect()
		takeAndLeave := func(body string) weak.Pointer[broker.Session] {
			c := r.connect()
			c.consume(sdk.Source{Queue: "Q"}, 1)
			sender.send(grouped("Q", body))
			c.settle(sdk.Ack, c.want(body)...)
			r.check(c.Close(r.Context(), sdk.CloseOptions{}))
			return weak.Make(c.Session)
		}
		takeAndLeave("a1")
		if groups := r.queue("Q").Groups; groups != 0 {
			r.Errorf("%d groups are remembered though none has a consumer", groups)
		}
		sender.consume(sdk.Source{Queue: "Q"}, 1)
		sender.send(grouped("Q", "b1"))
		sender.want("b1")
		left := takeAndLeave("c1")
		takeAndLeave("d1")
		if runtime.GC(); left.Value() != nil {
			r.Error("the session of a consumer that has ended is still in memory")
		}
	})
}

// Consumers come, go, stall and fail at random, on a queue that pages and spills.
func TestGroupsKeepTheirOrderWhateverConsumersDo(t *testing.T) {
	type worker struct {
		caller
		id   sdk.ConsumerID
		held []sdk.Event
	}
	for seed := range *modelSeeds / 2 {
		runRigWithMemory(t, 1<<20, func(r *rig) {
			random := rand.New(rand.NewPCG(seed, 19))
			r.defineQueue("Q", func(d *format.QueueDefinition) { d.GroupIdle, d.OthersPass = 5*time.Second, seed%2 == 0 })
			sender, workers := r.connect(), make([]*worker, 4)
			attach := func(i int) {
				c, from := r.connect(), sdk.Source{Queue: "Q"}
				if seed%3 == 0 && i == 0 {
					from.Selector = "JMSXGroupID <> 'g0'"
				}
				workers[i] = &worker{caller: c, id: c.consume(from, 0)}
			}
			for i := range workers {
				attach(i)
			}
			// left has each group's numbers that are not yet consumed, in order, and holder who has any of them.
			left, holder, sent := map[string][]int{}, map[int]*worker{}, 0
			identify := func(e sdk.Event) (string, int) {
				return e.Message.Properties[sdk.GroupProperty].(string), int(e.Message.Properties["n"].(int64))
			}
			receive := func() {
				for _, w := range workers {
					for _, e := range w.events() {
						group, n := identify(e)
						for _, other := range left[group] {
							if h := holder[other]; h != w && (other < n || h != nil) {
								r.Fatalf("seed %d: message %d of %s is delivered while %d is waiting, or with another consumer", seed, n, group, other)
							}
						}
						holder[n], w.held = w, append(w.held, e)
					}
				}
			}
			settle := func(w *worker, outcome sdk.Outcome, events []sdk.Event) {
				for _, e := range events {
					group, n := identify(e)
					if delete(holder, n); outcome == sdk.Ack {
						left[group] = slices.DeleteFunc(left[group], func(other int) bool { return other == n })
					}
				}
				w.settle(outcome, events...)
			}
			spilled := false
			for range 250 {
				i := random.IntN(len(workers))
				switch w, roll := workers[i], random.IntN(20); {
				case roll < 4:
					var batch []sdk.Send
					for range 1 + random.IntN(40) {
						sent++
						group := fmt.Sprint("g", random.IntN(1+random.IntN(12)))
						send := with(with(put("Q", strings.Repeat("x", 1500)), sdk.GroupProperty, group), "n", int64(sent))
						if send.Message.Persistent = random.IntN(2) == 0; random.IntN(10) == 0 {
							send = with(send, sdk.GroupSequenceProperty, int64(-1))
						}
						batch, left[group] = append(batch, send), append(left[group], sent)
					}
					sender.send(batch...)
				case roll < 10:
					w.Credit(w.id, 1+random.IntN(12))
				case roll < 16:
					n := random.IntN(len(w.held) + 1)
					settle(w, sdk.Ack, w.held[:n])
					w.held = w.held[n:]
				case roll < 18:
					settle(w, sdk.Return, w.held)
					w.held = nil
				case roll == 18:
					maps.DeleteFunc(holder, func(_ int, h *worker) bool { return h == w })
					r.check(w.Close(r.Context(), sdk.CloseOptions{Lost: random.IntN(2) == 0}))
					attach(i)
				default:
					time.Sleep(time.Duration(random.IntN(4000)) * time.Millisecond)
				}
				receive()
				spilled = spilled || r.Status().SpilledBytes > 0
			}
			if !spilled {
				r.Errorf("seed %d: nothing has been spilled", seed)
			}
			time.Sleep(time.Minute)
			for before := -1; r.depth("Q") > 0; receive() {
				if r.depth("Q") == before && len(holder) == 0 {
					r.Fatalf("seed %d: %d messages are never delivered", seed, before)
				}
				before = r.depth("Q")
				for _, w := range workers {
					settle(w, sdk.Ack, w.held)
					w.held = nil
					w.Credit(w.id, 100)
				}
			}
			r.wantNothingLeft()
		})
	}
}
