package broker_test

import (
	"errors"
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/graftmq/graftmq/core"
	"github.com/graftmq/graftmq/internal/format"
	"github.com/graftmq/graftmq/sdk"
)

var modelSeeds = flag.Uint64("seeds", 12, "how many seeds each model test tries")

// A model does the same random things to a broker and to a reference, and compares all that a client can see.
type model struct {
	*rig
	random    *rand.Rand
	reference reference
	caller    caller
	// consumers are by the reference's name for their queue.
	consumers map[string]sdk.ConsumerID
	sent      uint64
}

const (
	modelSteps = 400
	// A tick is a step of the clock. Whatever is timed happens half-way through one.
	tick = 10 * time.Second
)

func TestBrokerAgreesWithAReference(t *testing.T) {
	for seed := range *modelSeeds {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			runRig(t, func(r *rig) {
				for _, name := range []string{core.BuiltInAttributes.DurableModel, core.BuiltInAttributes.NonDurableModel} {
					def := r.queue(name).QueueDefinition
					def.BackoutDelay = new(0)
					r.check(r.DefineQueue(r.Context(), def, true))
				}
				m := newModel(r, seed)
				steps := []func(){
					m.defineTopic, m.defineQueue, m.defineQueue, m.remove, m.subscribe, m.subscribe, m.subscribe,
					m.send, m.send, m.send, m.send, m.transact, m.transact, m.take, m.take, m.take, m.take, m.settle, m.settle,
					m.wait, m.disrupt,
				}
				for range modelSteps {
					pick(m.random, steps...)()
					m.compareDepths()
				}
				m.emptyEverything()
			})
		})
	}
}

func newModel(r *rig, seed uint64) *model {
	m := &model{rig: r, random: rand.New(rand.NewPCG(seed, 1)), reference: reference{
		objects: map[string]format.TopicDefinition{}, definitions: map[string]format.QueueDefinition{},
		queues: map[string][]referenceCopy{}, retained: map[string]referenceCopy{},
	}}
	for _, name := range []string{"DLQ", "LEDGER", core.BuiltInAttributes.DurableModel, core.BuiltInAttributes.NonDurableModel} {
		m.define(roomyQueue(name))
	}
	m.reconnect()
	return m
}

// rarely gives value one time in n, and otherwise the zero value.
func rarely[T any](m *model, n int, value T) (zero T) {
	if m.random.IntN(n) == 0 {
		return value
	}
	return zero
}

func (m *model) path(levels ...string) string {
	path := make([]string, 1+m.random.IntN(3))
	for i := range path {
		path[i] = pick(m.random, levels...)
	}
	return strings.Join(path, "/")
}

func (m *model) soon() time.Duration { return time.Duration(m.random.IntN(3))*tick + tick/2 }

func (m *model) defineTopic() {
	topic := m.path("a", "b")
	policies := []core.DeliveryPolicy{core.DeliverAsParent, core.DeliverAsParent, core.DeliverAll, core.DeliverAllDurable, core.DeliverAllAvailable}
	permission := func() core.Switch { return rarely(m, 4, pick(m.random, core.Yes, core.No)) }
	def := format.TopicDefinition{Name: topic, Topic: topic, Block: rarely(m, 4, true), TopicAttributes: core.TopicAttributes{
		Publish: permission(), Subscribe: permission(), Durable: permission(),
		Persistent: pick(m.random, core.AsParent, core.Yes, core.No), UseDeadLetterQueue: pick(m.random, core.AsParent, core.Yes, core.No), Priority: rarely(m, 3, new(pick(m.random, 0, 5))),
		PersistentDelivery: pick(m.random, policies...), NonPersistentDelivery: pick(m.random, policies...),
	}}
	m.check(m.DefineTopic(m.Context(), def, true))
	m.reference.objects[topic] = def
}

func roomyQueue(name string) format.QueueDefinition {
	def := format.QueueDefinition{Name: name, MaxDepth: format.UnlimitedDepth, MaxBodyBytes: format.DefaultMaxBodyBytes}
	if name == core.BuiltInAttributes.DurableModel || name == core.BuiltInAttributes.NonDurableModel {
		def.Type = format.ModelQueue
	}
	return def
}

func (m *model) defineQueue() {
	def := roomyQueue(pick(m.random, "Q1", "Q2", "Q3", "DLQ", core.BuiltInAttributes.DurableModel, core.BuiltInAttributes.NonDurableModel))
	def.PutDisabled = rarely(m, 8, def.Type == format.LocalQueue)
	if def.Name == "DLQ" { // It has no MAXDEPTH, since no rule says which dead letter gets the last place.
		m.reference.deadQueue = pick(m.random, "DLQ", "DLQ", "", "MISSING")
		m.setDeadLetterQueue(m.reference.deadQueue)
	} else {
		def.MaxDepth, def.MaxBodyBytes, def.BackoutThreshold = pick(m.random, 2, 8, 30, 200), pick(m.random, 20, 1000, 1000), m.random.IntN(3)
	}
	m.define(def)
}

func (m *model) define(def format.QueueDefinition) {
	def.BackoutDelay = new(0)
	m.check(m.DefineQueue(m.Context(), def, true))
	m.reference.definitions[def.Name] = def
}

func (m *model) remove() {
	switch r, topic, queue := &m.reference, m.path("a", "b"), pick(m.random, "Q1", "Q2", "Q3"); m.random.IntN(4) {
	case 0:
		_, exists := r.objects[topic]
		m.wantReason(m.DeleteTopic(m.Context(), topic), unless(exists, sdk.ReasonUnknownObject))
		delete(r.objects, topic)
	case 1:
		must(m.ClearRetained(m.Context(), topic))
		delete(r.retained, topic)
	case 2:
		_, exists := r.definitions[queue]
		m.detach(queue)
		m.wantReason(m.DeleteQueue(m.Context(), queue, true), unless(exists, sdk.ReasonUnknownObject))
		delete(r.definitions, queue)
		delete(r.queues, queue)
	default:
		name := m.subscriptionName()
		named := func(s referenceSubscription) bool { return s.name == name }
		m.wantReason(m.caller.Unsubscribe(m.Context(), name), unless(slices.ContainsFunc(r.subscriptions, named), sdk.ReasonNoSubscription))
		r.unsubscribe(named)
	}
}

func unless(fine bool, reason sdk.Reason) sdk.Reason {
	if fine {
		return sdk.ReasonNone
	}
	return reason
}

func (m *model) detach(queue string) {
	if id := m.consumers[queue]; id != 0 {
		m.check(m.caller.Detach(m.Context(), id))
		delete(m.consumers, queue)
	}
}

func (m *model) subscriptionName() string { return fmt.Sprint("S", m.random.IntN(12)) }

func (m *model) subscribe() {
	want := sdk.Subscription{
		Name: m.subscriptionName(), Mode: sdk.CreateOnly, Lifetime: pick(m.random, sdk.Durable, sdk.NonDurable),
		Topic: m.path("a", "b", "+", "#"), Level: new(pick(m.random, 0, 1, 1, 1, 1, 1, 5)), Queue: rarely(m, 2, pick(m.random, "Q1", "Q2", "Q3")),
		NewOnly: rarely(m, 4, true), Expiry: rarely(m, 2, tick+m.soon()),
	}
	kind := rarely(m, 3, 1+m.random.Int64N(2))
	if kind != 0 {
		want.Selector = fmt.Sprint("kind = ", kind)
	}
	subscribed, err := m.caller.Subscribe(m.Context(), want, sdk.ConsumerOptions{})
	m.wantReason(err, m.reference.subscribe(referenceSubscription{
		name: want.Name, pattern: want.Topic, queue: want.Queue, level: *want.Level, kind: kind,
		durable: want.Lifetime == sdk.Durable, expires: after(want.Expiry),
	}, !want.NewOnly))
	if err == nil {
		m.consumers[want.Name] = subscribed.Consumer
	}
}

func (m *model) sends(most int) (batch []sdk.Send) {
	for range 1 + m.random.IntN(most) {
		m.sent++
		send := sdk.Send{Level: new(pick(m.random, 9, 9, 4, 0)), WarnNoSubscribers: true, Message: sdk.Message{
			Body:       fmt.Append(nil, m.sent, rarely(m, 8, " and too long for some")),
			Properties: map[string]any{"kind": 1 + m.random.Int64N(2)},
			Persistent: pick(m.random, true, true, false), Priority: pick(m.random, 0, 0, 7),
		}}
		if send.Queue = rarely(m, 5, pick(m.random, "Q1", "Q2", "Q3")); send.Queue == "" {
			send.Message.Topic, send.Message.Retain = m.path("a", "b"), rarely(m, 5, true)
		}
		if send.Expiry = rarely(m, 5, m.soon()); send.Expiry == 0 && !send.Message.Retain {
			send.Delay = rarely(m, 6, m.soon())
		}
		batch = append(batch, send)
	}
	return batch
}

func (m *model) send() {
	batch := m.sends(8)
	answer := m.caller.start(batch...)
	for i, result := range <-answer {
		failure, warning := m.reference.send(batch[i])
		m.wantReason(result.Err, failure)
		if result.Warning != warning {
			m.Fatalf("%+v got the warning %v, want %v", batch[i], result.Warning, warning)
		}
	}
}

func (m *model) settlements() (some []sdk.Settlement) {
	for _, tag := range m.reference.held() {
		if m.random.IntN(4) > 0 {
			some = append(some, sdk.Settlement{Tag: tag, Outcome: pick(m.random, sdk.Ack, sdk.Ack, sdk.Return, sdk.Release, sdk.Abandon)})
		}
	}
	return some
}

func (m *model) settle() { m.commit(sdk.Transaction{Settlements: m.settlements()}) }

func (m *model) transact() {
	m.commit(sdk.Transaction{Sends: m.sends(3), Settlements: m.settlements()})
}

func (m *model) commit(tx sdk.Transaction) {
	_, err := m.caller.commit(tx)
	m.wantReason(err, m.reference.commit(tx))
}

func (m *model) localQueues() []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(m.reference.definitions)), func(name string) bool { return strings.HasPrefix(name, "SYSTEM.") })
}

func (m *model) take() { m.receive(pick(m.random, m.localQueues()...), 1+m.random.IntN(12)) }

func (m *model) receive(queue string, credit int) {
	switch {
	case m.consumers[queue] != 0:
	case queue[0] == 'S':
		m.consumers[queue] = must(m.caller.Subscribe(m.Context(), sdk.Subscription{Name: queue}, sdk.ConsumerOptions{})).Consumer
	default:
		m.consumers[queue] = m.caller.consume(sdk.Source{Queue: queue}, 0)
	}
	m.caller.Credit(m.consumers[queue], credit)
	m.caller.Drain(m.consumers[queue])
	for _, event := range m.caller.events() {
		if event.Kind != sdk.Delivered {
			continue
		}
		got, next := sightOf(event.Message), m.reference.next(queue)
		i := slices.IndexFunc(next, func(c *referenceCopy) bool { return c.sight == got })
		if credit--; i < 0 || credit < 0 {
			m.Fatalf("%s gave %+v with %d credit left; it has %+v", queue, got, credit, m.reference.queues[queue])
		}
		next[i].tag = event.Tag
	}
	if next := m.reference.next(queue); credit > 0 && len(next) > 0 {
		m.Fatalf("%s did not give %+v", queue, *next[0])
	}
}

func sightOf(m *sdk.Message) sight {
	seen := sight{body: string(m.Body), topic: m.Topic, priority: m.Priority, backouts: m.BackoutCount, persistent: m.Persistent, retained: m.Retained}
	if m.DeadLetter != nil {
		seen.deadReason = m.DeadLetter.Reason
	}
	return seen
}

func (m *model) wait() {
	time.Sleep(tick)
	m.reference.catchUp()
}

func (m *model) disrupt() {
	switch m.random.IntN(6) {
	case 0:
		m.check(m.caller.Close(m.Context(), sdk.CloseOptions{}))
		m.reference.disconnect(sdk.Abandon)
	case 1:
		m.check(m.caller.Close(m.Context(), sdk.CloseOptions{Lost: true}))
		m.reference.disconnect(sdk.Return)
	case 2:
		m.check(m.Close(m.Context()))
		m.open()
		m.reference.restart()
	case 3:
		m.crash()
		m.reference.restart()
	case 4:
		m.crashInCommit()
		return
	case 5: // The store fails once, and the broker rides that out unseen.
		m.failNextCommit(pick(m.random, true, false), errors.New("the store went away"))
		m.transact()
		time.Sleep(10 * time.Millisecond)
		m.store.interfere(nil)
		return
	}
	m.reconnect()
}

func (m *model) failNextCommit(applied bool, failure error) {
	var once sync.Once
	m.store.interfere(func(_ sdk.Batch, commit func() error) (err error) {
		once.Do(func() { err = failure })
		if err == nil || applied {
			return errors.Join(commit(), err)
		}
		return err
	})
}

// crashInCommit leaves a client not knowing whether its transaction counted, so that it sends it again.
func (m *model) crashInCommit() {
	entry := sdk.Send{Queue: "LEDGER", Level: new(9), Message: sdk.Message{Persistent: true, Properties: map[string]any{"kind": int64(1)}}}
	tx := sdk.Transaction{Sends: append(m.sends(2), entry), Settlements: m.settlements(), Publisher: "model", Sequence: m.sent}
	applied := pick(m.random, true, false)
	m.failNextCommit(applied, sdk.ErrFenced)
	if _, err := m.caller.commit(tx); err == nil {
		m.Fatal("a transaction was acknowledged though its commit failed")
	}
	m.crash()
	applied = applied && m.reference.commit(tx) == sdk.ReasonNone
	m.reference.restart()
	m.reconnect()
	m.compareDepths()

	tx.Settlements = nil
	if !applied {
		m.commit(tx)
	} else if results := must(m.caller.commit(tx)); !results[0].Duplicate {
		m.Fatal("a transaction was applied twice")
	}
}

func (m *model) reconnect() { m.caller, m.consumers = m.connect(), map[string]sdk.ConsumerID{} }

func (m *model) compareDepths() {
	m.Helper()
	synctest.Wait()
	for _, name := range m.localQueues() {
		queue := name
		if sub, exists := m.Subscription(name); exists {
			queue = sub.ManagedQueue
		}
		if got, want := m.depth(queue), m.reference.queues[name]; got != len(want) {
			m.Fatalf("%s has a depth of %d, want %d: %+v", name, got, len(want), want)
		}
	}
	if s, r := m.Status(), m.reference; s.Subscriptions != len(r.subscriptions) || s.Retained != len(r.retained) {
		m.Fatalf("%d subscriptions and %d retained, want %d and %d", s.Subscriptions, s.Retained, len(r.subscriptions), len(r.retained))
	}
}

// emptyEverything checks the messages that no step took, and that they leave nothing behind.
func (m *model) emptyEverything() {
	for range 3 {
		m.wait()
		m.compareDepths()
	}
	for _, name := range m.localQueues() {
		m.receive(name, 1<<20)
	}
	var all sdk.Transaction
	for _, tag := range m.reference.held() {
		all.Settlements = append(all.Settlements, sdk.Settlement{Tag: tag})
	}
	m.commit(all)
	m.wantNothingLeft()
}
