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
	"github.com/graftmq/graftmq/internal/rights"
	"github.com/graftmq/graftmq/sdk"
)

var modelSeeds = flag.Uint64("seeds", 12, "how many seeds each model test tries")

// A model does the same random things to a broker and to a reference, and compares all that a client can see.
type model struct {
	*rig
	random    *rand.Rand
	reference reference
	caller    caller
	consumers map[referenceConsumer]sdk.ConsumerID
	sent      uint64
	// identified are the sends that have had an id.
	identified []sdk.Send
}

const (
	modelSteps = 400
	// A tick is a step of the clock. Whatever is timed happens well between two.
	tick = 10 * time.Second

	modelDuplicateWindow = 45 * time.Second
	modelGroupIdle       = 17 * time.Second
	// These two are in milliseconds.
	modelBackoutDelay, modelMaxBackoutDelay = 7000, 26_000
	// With littleMemory, a few dozen messages spill or fill the cache, and a few ids go to their buckets.
	littleMemory = 16 << 10
)

func TestBrokerAgreesWithAReference(t *testing.T) {
	tally, ran := map[string]int{}, 0
	for seed := range *modelSeeds {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			runRigWithMemory(t, []int{0, 0, littleMemory}[seed%3], func(r *rig) {
				m := newModel(r, seed, tally)
				steps := []func(){
					m.defineTopic, m.defineQueue, m.defineQueue, m.remove, m.subscribe, m.subscribe, m.subscribe,
					m.send, m.send, m.send, m.send, m.transact, m.transact, m.take, m.take, m.take, m.take, m.take, m.take, m.settle, m.settle,
					m.fail, m.leave, m.move, m.rewind, m.rewind, m.wait, m.wait, m.disrupt,
				}
				for range modelSteps {
					pick(m.random, steps...)()
					m.compareDepths()
					time.Sleep(time.Millisecond) // so that times tell the steps apart
				}
				m.emptyEverything()
			})
			ran++
		})
	}
	for _, situation := range []string{
		"a group is passed over", "a group is closed", "an idle group moves on", "a failed message holds up its queue", "others pass a failed message",
		"a duplicate is dropped", "a publication is replayed", "a publication leaves history", "a rewind finds its publication waiting",
		"a message is streamed", "MUSTDUP refuses a message", "a message is moved", "messages are spilled",
	} {
		if t.Logf("%s: %d", situation, tally[situation]); tally[situation] == 0 && ran >= 12 {
			t.Errorf("it never happens that %s", situation)
		}
	}
}

func newModel(r *rig, seed uint64, tally map[string]int) *model {
	r.duplicateWindow = modelDuplicateWindow
	r.crash()
	m := &model{rig: r, random: rand.New(rand.NewPCG(seed, 1)), reference: reference{
		objects: map[string]format.TopicDefinition{}, definitions: map[string]format.QueueDefinition{},
		queues: map[string][]referenceCopy{}, retained: map[string]referenceCopy{}, histories: map[string][]referenceCopy{},
		groups: map[groupKey]referenceGroup{}, ids: map[duplicateID]takenID{}, tally: tally,
	}}
	for _, name := range []string{"DLQ", "LEDGER", "AUDIT", core.BuiltInAttributes.DurableModel, core.BuiltInAttributes.NonDurableModel} {
		m.define(roomyQueue(name))
	}
	m.reconnect("ann")
	m.defineTopicAt("a")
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

func (m *model) defineTopic() { m.defineTopicAt(m.path("a", "b")) }

func (m *model) defineTopicAt(topic string) {
	policies := []core.DeliveryPolicy{core.DeliverAsParent, core.DeliverAsParent, core.DeliverAll, core.DeliverAllDurable, core.DeliverAllAvailable}
	permission := func() core.Switch { return rarely(m, 4, pick(m.random, core.Yes, core.No)) }
	def := format.TopicDefinition{Name: topic, Topic: topic, Block: rarely(m, 4, true), TopicAttributes: core.TopicAttributes{
		Publish: permission(), Subscribe: permission(), Durable: permission(),
		Persistent: pick(m.random, core.AsParent, core.Yes, core.No), UseDeadLetterQueue: pick(m.random, core.AsParent, core.Yes, core.No), Priority: rarely(m, 3, new(pick(m.random, 0, 5))),
		PersistentDelivery: pick(m.random, policies...), NonPersistentDelivery: pick(m.random, policies...),
		CheckMessageIDs: pick(m.random, core.AsParent, core.Yes, core.No), History: m.historyFor(topic),
	}}
	m.check(m.DefineTopic(m.Context(), def, true))
	m.reference.setObject(topic, def)
}

func roomyQueue(name string) format.QueueDefinition {
	def := format.QueueDefinition{
		Name: name, MaxDepth: format.UnlimitedDepth, MaxBodyBytes: format.DefaultMaxBodyBytes,
		GroupIdle: modelGroupIdle, BackoutDelay: new(modelBackoutDelay), MaxBackoutDelay: new(modelMaxBackoutDelay),
	}
	if name == core.BuiltInAttributes.DurableModel || name == core.BuiltInAttributes.NonDurableModel {
		def.Type = format.ModelQueue
	}
	return def
}

func (m *model) defineQueue() {
	def := roomyQueue(pick(m.random, "Q1", "Q2", "Q3", "AUDIT", "DLQ", core.BuiltInAttributes.DurableModel, core.BuiltInAttributes.NonDurableModel))
	def.PutDisabled = rarely(m, 8, def.Type == format.LocalQueue)
	if def.Name == "DLQ" { // It has no MAXDEPTH, since no rule says which dead letter gets the last place.
		m.reference.deadQueue = pick(m.random, "DLQ", "DLQ", "", "MISSING")
		m.setDeadLetterQueue(m.reference.deadQueue)
	} else {
		def.MaxDepth, def.MaxBodyBytes = pick(m.random, 2, 8, 30, 200, format.UnlimitedDepth, format.UnlimitedDepth), pick(m.random, 20, 1000, 1000)
		def.BackoutThreshold = pick(m.random, 0, 0, 1, 2, 4)
	}
	def.BackoutDelay, def.OthersPass = pick(m.random, def.BackoutDelay, def.BackoutDelay, new(0)), rarely(m, 3, true)
	def.CheckMessageIDs = rarely(m, 2, def.Type == format.LocalQueue)
	// Only these two stream, since no rule says which of several queues' copies gets the last place.
	def.StreamQueue, def.MustStream = map[string]string{"Q1": "AUDIT", "AUDIT": "Q1"}[def.Name], rarely(m, 2, true)
	m.define(def)
}

func (m *model) define(def format.QueueDefinition) {
	m.check(m.DefineQueue(m.Context(), def, true))
	m.reference.definitions[def.Name] = def
	m.reference.endWaits(def.Name)
}

func (m *model) remove() {
	switch r, topic, queue := &m.reference, m.path("a", "b"), pick(m.random, "Q1", "Q2", "Q3", "AUDIT"); m.random.IntN(4) {
	case 0:
		object, exists := r.objects[topic]
		if keepsHistory(object) && m.anyReplay() {
			return
		}
		m.wantReason(m.DeleteTopic(m.Context(), topic), unless(exists, sdk.ReasonUnknownObject))
		r.setObject(topic, format.TopicDefinition{})
	case 1:
		must(m.ClearRetained(m.Context(), topic))
		delete(r.retained, topic)
	case 2:
		_, exists := r.definitions[queue]
		for number := range selective + 1 {
			m.detach(referenceConsumer{queue, number})
		}
		m.wantReason(m.DeleteQueue(m.Context(), queue, true), unless(exists, sdk.ReasonUnknownObject))
		r.deleteQueue(queue)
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

func (m *model) detach(c referenceConsumer) {
	if id := m.consumers[c]; id != 0 {
		m.check(m.caller.Detach(m.Context(), id))
		m.reference.end(func(other referenceConsumer) bool { return other == c }, sdk.Abandon)
		delete(m.consumers, c)
	}
}

func selectorFor(kind int64) string {
	if kind == 0 {
		return ""
	}
	return fmt.Sprint("kind = ", kind)
}

func (m *model) subscriptionName() string { return fmt.Sprint("S", m.random.IntN(12)) }

func (m *model) subscribe() {
	want := sdk.Subscription{
		Name: m.subscriptionName(), Mode: sdk.CreateOnly, Lifetime: pick(m.random, sdk.Durable, sdk.NonDurable),
		Topic: m.path("a", "b", "+", "#"), Level: new(pick(m.random, 0, 1, 1, 1, 1, 1, 5)), Queue: rarely(m, 2, pick(m.random, "Q1", "Q2", "Q3")),
		NewOnly: rarely(m, 4, true), Expiry: rarely(m, 2, tick+m.soon()),
	}
	kind := rarely(m, 3, 1+m.random.Int64N(2))
	if want.Selector, want.Shared = selectorFor(kind), want.Queue == ""; want.Shared && m.random.IntN(3) == 0 {
		want.Since = m.since(want.Topic)
	}
	subscribed, err := m.caller.Subscribe(m.Context(), want, sdk.ConsumerOptions{})
	m.wantReason(err, m.reference.subscribe(referenceSubscription{
		name: want.Name, pattern: want.Topic, queue: want.Queue, level: *want.Level, kind: kind,
		durable: want.Lifetime == sdk.Durable, expires: after(want.Expiry),
	}, !want.NewOnly, want.Since))
	if err != nil {
		return
	}
	first := referenceConsumer{want.Name, 0}
	m.consumers[first], m.consumers[referenceConsumer{want.Name, 1}] = subscribed.Consumer, 0
	if !want.Since.IsZero() && m.dependsOnPace(want.Name, m.reference.queues[want.Name]) {
		m.receive(first, 1<<20)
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
		m.label(&send)
		batch = append(batch, send)
	}
	return m.avoidUnsureIDs(batch)
}

func (m *model) send() {
	batch := m.sends(8)
	for i, result := range <-m.caller.start(batch...) {
		m.wantAnswer(batch[i], result, m.reference.send(batch[i]))
	}
}

func (m *model) wantAnswer(send sdk.Send, result sdk.Result, want answer) {
	if got := (answer{sdk.ReasonOf(result.Err), result.Warning, result.Duplicate}); got != want {
		m.Fatalf("%+v got %+v, want %+v", send, result, want)
	}
}

func (m *model) settlements() (some []sdk.Settlement) {
	for _, c := range m.reference.held() {
		if m.random.IntN(4) > 0 {
			some = append(some, sdk.Settlement{Tag: c.tag, Outcome: pick(m.random, sdk.Ack, sdk.Ack, sdk.Return, sdk.Release, sdk.Abandon)})
		}
	}
	return some
}

func (m *model) settle() { m.commit(sdk.Transaction{Settlements: m.settlements()}) }

func (m *model) transact() {
	m.commit(sdk.Transaction{Sends: m.sends(3), Settlements: m.settlements()})
}

func (m *model) commit(tx sdk.Transaction) {
	results, err := m.caller.commit(tx)
	answers, failure := m.reference.commit(tx)
	m.wantReason(err, failure)
	for i, want := range answers {
		m.wantAnswer(tx.Sends[i], results[i], want)
	}
}

func (m *model) localQueues() []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(m.reference.definitions)), func(name string) bool { return strings.HasPrefix(name, "SYSTEM.") })
}

// consumer picks one, mostly of a queue that has messages. A subscription's queue has none with a selector.
func (m *model) consumer() referenceConsumer {
	queue := pick(m.random, m.localQueues()...)
	if len(m.reference.queues[queue]) == 0 {
		queue = pick(m.random, m.localQueues()...)
	}
	if queue[0] == 'S' {
		return referenceConsumer{queue, m.random.IntN(selective)}
	}
	return referenceConsumer{queue, pick(m.random, 0, 0, 1, 1, selective)}
}

func (m *model) take() { m.receive(m.consumer(), 1+m.random.IntN(8)) }

func (m *model) receive(c referenceConsumer, credit int) {
	switch {
	case m.consumers[c] != 0:
	case c.queue[0] == 'S':
		m.consumers[c] = must(m.caller.Subscribe(m.Context(), sdk.Subscription{Name: c.queue}, sdk.ConsumerOptions{})).Consumer
	default:
		m.consumers[c] = m.caller.consume(sdk.Source{Queue: c.queue, Selector: selectorFor(int64(c.number / selective))}, 0)
	}
	replaying, drained := m.replaying(c.queue), false
	m.caller.Credit(m.consumers[c], credit)
	m.caller.Drain(m.consumers[c])
	for _, event := range m.caller.events() {
		if drained = drained || event.Kind == sdk.Drained; event.Kind != sdk.Delivered {
			continue
		}
		got := sightOf(event.Message)
		next, _ := m.reference.next(c, replaying)
		i := slices.IndexFunc(next, func(c *referenceCopy) bool { return c.sight == got })
		if credit--; i < 0 || credit < 0 {
			m.Fatalf("%v got %+v with %d credit left; its queue has %+v", c, got, credit, m.reference.queues[c.queue])
		}
		m.reference.deliver(next[i], c, event.Tag)
	}
	if next, must := m.reference.next(c, replaying); credit > 0 && must {
		m.Fatalf("%v did not get %+v", c, *next[len(next)-1])
	}
	if !drained {
		m.Fatalf("the drain of %v does not end", c)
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
	replaying := m.anyReplay() // which keeps old publications in history
	time.Sleep(time.Until(time.Now().Truncate(tick).Add(tick)))
	if m.reference.catchUp(); !replaying {
		m.compareHistories()
	}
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
	m.reconnect(pick(m.random, "ann", "ann", "bob"))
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
	if applied {
		_, failure := m.reference.commit(tx)
		applied = failure == sdk.ReasonNone
	}
	m.reference.restart()
	m.reconnect(m.reference.user)
	m.compareDepths()

	tx.Sends, tx.Settlements = m.avoidUnsureIDs(tx.Sends), nil
	if !applied {
		m.commit(tx)
	} else if results := must(m.caller.commit(tx)); !results[0].Duplicate {
		m.Fatal("a transaction was applied twice")
	}
}

func (m *model) reconnect(user string) {
	session := must(m.Connect(m.Context(), rights.Principal{User: user, Unrestricted: true}, sdk.ConnectOptions{}))
	m.caller, m.consumers, m.reference.user = caller{session, m.rig}, map[referenceConsumer]sdk.ConsumerID{}, user
}

func (m *model) compareDepths() {
	m.Helper()
	synctest.Wait()
	for _, name := range m.localQueues() {
		queue := name
		if sub, exists := m.Subscription(name); sub.Replay != nil {
			continue // It fills at its consumers' pace.
		} else if exists {
			queue = sub.ManagedQueue
		}
		if got, want := m.depth(queue), m.reference.queues[name]; got != len(want) {
			m.Fatalf("%s has a depth of %d, want %d: %+v", name, got, len(want), want)
		}
	}
	s, r := m.Status(), m.reference
	if r.tally["messages are spilled"] += min(s.SpilledBytes, 1); s.Subscriptions != len(r.subscriptions) || s.Retained != len(r.retained) {
		m.Fatalf("%d subscriptions and %d retained, want %d and %d", s.Subscriptions, s.Retained, len(r.subscriptions), len(r.retained))
	}
}

// emptyEverything checks the messages that no step took, and that they leave nothing behind.
func (m *model) emptyEverything() {
	m.acknowledgeAll()
	for range 7 { // Every delay and wait ends meanwhile, and then every group moves on.
		m.wait()
		m.compareDepths()
	}
	for _, name := range m.localQueues() {
		m.receive(referenceConsumer{name, 0}, 1<<20)
	}
	m.acknowledgeAll()
	if m.anyReplay() {
		m.Fatal("a replay does not end")
	}
	for topic := range m.reference.objects {
		m.check(m.DeleteTopic(m.Context(), topic))
	}
	m.wantNothingLeft()
}

func (m *model) acknowledgeAll() {
	var all sdk.Transaction
	for _, c := range m.reference.held() {
		all.Settlements = append(all.Settlements, sdk.Settlement{Tag: c.tag})
	}
	m.commit(all)
}
