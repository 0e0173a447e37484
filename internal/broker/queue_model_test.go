package broker_test

import (
	"cmp"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/graftmq/graftmq/internal/format"
	"github.com/graftmq/graftmq/sdk"
)

// A modelCopy is what the reference model knows of one message on one queue.
type modelCopy struct {
	body            string
	priority, order int
	kind            int64
	persistent      bool
	expires, due    time.Time
	backouts        int
	held, abandoned bool
}

// A queueModel runs random work against two real queues that share their messages, and against two plain slices.
// The budget is so small that nearly everything is paged out or spilled.
type queueModel struct {
	*rig
	random  *rand.Rand
	caller  caller
	queues  map[string][]*modelCopy
	held    map[sdk.DeliveryTag]heldCopy
	counter int
	// persistentIn20 is the share of messages that are persistent.
	persistentIn20 int
	spilled        bool
}

type heldCopy struct {
	queue    string
	consumer sdk.ConsumerID
	*modelCopy
}

var modelQueues = []string{"A", "B"}

func TestQueuesAgreeWithAModel(t *testing.T) {
	for seed := range *modelSeeds {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			// Every other run has mostly non-persistent messages, and spills them.
			memory, persistentIn20 := []int{2 << 20, 128 << 10}[seed%2], []int{19, 3}[seed%2]
			runRigWithMemory(t, memory, func(r *rig) {
				m := &queueModel{rig: r, persistentIn20: persistentIn20, random: rand.New(rand.NewPCG(seed, 2)), caller: r.connect(), queues: map[string][]*modelCopy{}, held: map[sdk.DeliveryTag]heldCopy{}}
				for _, name := range modelQueues {
					r.defineQueue(name, func(d *format.QueueDefinition) { d.BackoutDelay = new(0) })
					r.check(r.DefineSubscription(r.Context(), format.SubscriptionDefinition{Name: name, Topic: "t", Level: 1, Queue: name}, false))
				}
				steps := []func(){m.send, m.send, m.send, m.take, m.take, m.take, m.settle, m.settle, m.wait, m.disrupt}
				for range 150 {
					steps[m.random.IntN(len(steps))]()
					m.spilled = m.spilled || m.Status().SpilledBytes > 0
				}
				if seed%2 == 1 && !m.spilled {
					m.Error("nothing was spilled, which proves little")
				}
				m.reconnect(true)
				m.pass(time.Minute)
				for _, name := range modelQueues {
					for slices.ContainsFunc(m.current(name), func(c *modelCopy) bool { return !c.held }) {
						m.receive(sdk.Source{Queue: name}, 60, func(*modelCopy) bool { return true })
						for tag := range m.held {
							m.caller.settle(sdk.Ack, sdk.Event{Tag: tag})
						}
						clear(m.held)
					}
				}
				m.wantNothingLeft()
			})
		})
	}
}

func (m *queueModel) send() {
	var batch []sdk.Send
	for range 1 + m.random.IntN(25) {
		m.counter++
		copied := modelCopy{
			body: fmt.Sprint(m.counter, strings.Repeat(" ", m.random.IntN(2000))), order: m.counter,
			priority: m.random.IntN(3) * 4, kind: m.random.Int64N(4), persistent: m.random.IntN(20) < m.persistentIn20,
		}
		send := publish("t", copied.body)
		send.Message.Persistent, send.Message.Priority = copied.persistent, copied.priority
		send.Message.Properties = map[string]any{"kind": copied.kind}
		send.Message.CorrelationID = fmt.Append(nil, copied.kind)
		switch m.random.IntN(10) {
		case 0:
			send.Expiry = time.Duration(1+m.random.IntN(20)) * time.Second
			copied.expires = time.Now().Add(send.Expiry)
		case 1:
			send.Delay = time.Duration(1+m.random.IntN(20)) * time.Second
			copied.due = time.Now().Add(send.Delay)
		}
		to := modelQueues
		if m.random.IntN(3) == 0 {
			to, send.Queue = to[:1], to[0]
		}
		for _, name := range to {
			m.queues[name] = append(m.queues[name], new(copied))
		}
		batch = append(batch, send)
	}
	if m.random.IntN(3) == 0 {
		must(m.caller.commit(sdk.Transaction{Sends: batch}))
	} else {
		m.caller.send(batch...)
	}
}

func (m *queueModel) take() {
	from, kind := sdk.Source{Queue: modelQueues[m.random.IntN(2)]}, m.random.Int64N(4)
	wanted := func(c *modelCopy) bool { return c.kind == kind }
	switch m.random.IntN(4) {
	case 0:
		from.Selector = fmt.Sprint("kind = ", kind)
	case 1:
		from.CorrelationID = fmt.Append(nil, kind)
	default:
		wanted = func(*modelCopy) bool { return true }
	}
	from.Browse = m.random.IntN(5) == 0
	m.receive(from, 1+m.random.IntN(60), wanted)
}

// receive drains a new consumer, and leaves it attached without credit so that the queue caches.
func (m *queueModel) receive(from sdk.Source, credit int, wanted func(*modelCopy) bool) {
	// A session may be sure of holding 256 KiB of non-persistent messages, and none here takes 3 KiB.
	mayHold := 256 / 3
	for _, c := range m.held {
		if !c.persistent {
			mayHold--
		}
	}
	credit = min(credit, mayHold)
	want := slices.DeleteFunc(slices.Clone(m.current(from.Queue)), func(c *modelCopy) bool { return c.held || !c.due.IsZero() || !wanted(c) })
	slices.SortFunc(want, func(a, b *modelCopy) int { return cmp.Or(b.priority-a.priority, a.order-b.order) })
	want = want[:min(len(want), credit)]

	m.caller.Drain(m.caller.consume(from, credit))
	events := m.caller.events()
	if len(events) != len(want)+1 || events[len(want)].Kind != sdk.Drained {
		m.Fatalf("%+v with credit %d got %d events, want %d messages and then Drained", from, credit, len(events), len(want))
	}
	for i, c := range want {
		got := events[i].Message
		if string(got.Body) != c.body || got.BackoutCount != c.backouts || got.Priority != c.priority || got.Persistent != c.persistent {
			m.Fatalf("%+v: message %d is %.6q with backout count %d, want %.6q with %d", from, i, got.Body, got.BackoutCount, c.body, c.backouts)
		}
		if !from.Browse {
			c.held, m.held[events[i].Tag] = true, heldCopy{from.Queue, events[i].Consumer, c}
		}
	}
}

// current applies the passing of time to a queue.
func (m *queueModel) current(name string) []*modelCopy {
	now := time.Now()
	queue := slices.DeleteFunc(m.queues[name], func(c *modelCopy) bool { return !c.held && !c.expires.IsZero() && !c.expires.After(now) })
	due := slices.DeleteFunc(slices.Clone(queue), func(c *modelCopy) bool { return c.due.IsZero() || c.due.After(now) })
	slices.SortStableFunc(due, func(a, b *modelCopy) int { return a.due.Compare(b.due) })
	for _, c := range due {
		m.counter++
		c.due, c.order = time.Time{}, m.counter
	}
	m.queues[name] = queue
	return queue
}

func (m *queueModel) settle() {
	var tags []sdk.DeliveryTag
	for tag := range m.held {
		tags = append(tags, tag)
	}
	slices.Sort(tags)
	var batch []sdk.Settlement
	for _, tag := range tags {
		outcome := []sdk.Outcome{sdk.Ack, sdk.Ack, sdk.Return, sdk.Release, -1}[m.random.IntN(5)]
		if outcome < 0 {
			continue
		}
		c := m.held[tag]
		delete(m.held, tag)
		switch c.held = false; outcome {
		case sdk.Ack:
			m.queues[c.queue] = slices.DeleteFunc(m.queues[c.queue], func(other *modelCopy) bool { return other == c.modelCopy })
		case sdk.Return:
			c.backouts++
		}
		batch = append(batch, sdk.Settlement{Tag: tag, Outcome: outcome})
	}
	must(m.caller.commit(sdk.Transaction{Settlements: batch}))
}

func (m *queueModel) wait() {
	m.pass(time.Duration(2+m.random.IntN(3)) * time.Second)
	for _, name := range modelQueues {
		// The depth may lag behind expiry by the rest between two sweeps, and no more.
		most := len(m.queues[name])
		if least, got := len(m.current(name)), m.depth(name); got < least || got > most {
			m.Fatalf("queue %s has depth %d, want from %d to %d", name, got, least, most)
		}
	}
}

func (m *queueModel) disrupt() {
	switch m.random.IntN(4) {
	case 0:
		synctest.Wait()
		m.crash()
		m.forgetHeld()
		m.caller = m.connect()
		for name, queue := range m.queues {
			m.queues[name] = slices.DeleteFunc(queue, func(c *modelCopy) bool { return !c.persistent })
		}
	case 1:
		m.check(m.ClearQueue(m.Context(), "B"))
		m.queues["B"] = nil
	default:
		m.reconnect(m.random.IntN(2) == 0)
	}
}

func (m *queueModel) reconnect(lost bool) {
	m.check(m.caller.Close(m.Context(), sdk.CloseOptions{Lost: lost}))
	blamed := map[sdk.ConsumerID]bool{}
	for _, tag := range slices.Sorted(maps.Keys(m.held)) {
		if c := m.held[tag]; !blamed[c.consumer] {
			if lost || c.abandoned {
				c.backouts++
			}
			blamed[c.consumer], c.abandoned = true, c.abandoned || !lost
		}
	}
	m.forgetHeld()
	m.caller = m.connect()
}

func (m *queueModel) forgetHeld() {
	for _, c := range m.held {
		c.held = false
	}
	clear(m.held)
}
