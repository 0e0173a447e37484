package broker_test

import (
	"context"
	"errors"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/goleak"

	"github.com/graftmq/graftmq/internal/broker"
	"github.com/graftmq/graftmq/internal/format"
	"github.com/graftmq/graftmq/internal/network/routing"
	"github.com/graftmq/graftmq/internal/rights"
	"github.com/graftmq/graftmq/internal/spill"
	"github.com/graftmq/graftmq/sdk"
	"github.com/graftmq/graftmq/selectors/sql92"
	"github.com/graftmq/graftmq/storage/memory"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// Limits that the broker's parts keep to themselves.
const (
	copyBytes      = 128
	maxBatchBytes  = 8 << 20
	maxCommitDelay = time.Millisecond
	maxCredit      = 1 << 30
	maxUnreadable  = 100
	maxRuns        = 4096
	renewEvery     = time.Second
)

// A rig is a broker in a synctest bubble, on a store and an engine that a test can interfere with.
type rig struct {
	*testing.T
	*broker.Broker
	store     *faultyStore
	engine    *hookedEngine
	internals broker.Internals
	table     *routing.Table
	// spillFolder is the parent of the spill folder, which may hold spillBytes.
	spillFolder string
	spillBytes  int
	memory      int
	// These two take effect when the broker is next opened.
	duplicateWindow time.Duration
	ready           chan struct{}
	// tampered excuses the store from the survey that ends every test.
	tampered bool
}

func runRig(t *testing.T, test func(r *rig)) { runRigWithMemory(t, 0, test) }

func runRigWithMemory(t *testing.T, memoryBytes int, test func(r *rig)) {
	runRigWithSpill(t, memoryBytes, 1<<30, test)
}

func runRigWithSpill(t *testing.T, memoryBytes, spillBytes int, test func(r *rig)) {
	synctest.Test(t, func(t *testing.T) {
		r := &rig{T: t, memory: memoryBytes, spillFolder: t.TempDir(), spillBytes: spillBytes}
		r.store = &faultyStore{Store: must(memory.New(sdk.Environment{}))}
		r.open()
		defer func() { r.check(r.Close(t.Context())) }()
		test(r)
		if !r.tampered {
			for _, flaw := range flawsOf(r.records()) {
				r.Errorf("the store is left with a flaw: %s", flaw)
			}
		}
	})
}

func (r *rig) open() {
	r.engine = &hookedEngine{selector: must(sql92.New(sdk.Environment{})), sets: map[sdk.SetID]map[sdk.FilterID]sdk.Filter{}}
	network := func(in broker.Internals) broker.Network {
		r.internals = in
		return routing.New(in)
	}
	folder := spill.New(r.spillFolder, r.spillBytes)
	r.check(folder.DiscardEarlier())
	var err error
	r.Broker, err = broker.Open(r.Context(), broker.Options{
		Name: "QM1", Store: r.store, Engines: r.engine, MemoryBytes: r.memory, Spill: folder, Network: network, DuplicateWindow: r.duplicateWindow,
		Ready: r.ready,
	})
	r.check(err)
	r.table = routing.Of(r.Broker)
}

// crash stops the broker with nothing more written, and opens another on the same store.
func (r *rig) crash() {
	r.store.interfere(func(sdk.Batch, func() error) error { return sdk.ErrFenced })
	r.Stop(errors.New("crash"))
	r.check(r.Close(r.Context()))
	r.store.interfere(nil)
	r.open()
}

// crashAfter lets so many more commits succeed, whatever start sets going, and then crashes.
func (r *rig) crashAfter(commits int32, start func()) {
	var tried atomic.Int32
	r.store.interfere(func(_ sdk.Batch, commit func() error) error {
		if tried.Add(1) > commits {
			return sdk.ErrFenced
		}
		return commit()
	})
	start()
	r.pass(0)
	r.crash()
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func (r *rig) check(err error) {
	r.Helper()
	if err != nil {
		r.Fatal(err)
	}
}

func (r *rig) wantReason(err error, want sdk.Reason) {
	r.Helper()
	if sdk.ReasonOf(err) != want {
		r.Fatalf("got %v, want %v", err, want)
	}
}

func (r *rig) defineQueue(name string, change ...func(*format.QueueDefinition)) {
	r.Helper()
	def := format.QueueDefinition{Name: name, MaxDepth: format.UnlimitedDepth, MaxBodyBytes: format.DefaultMaxBodyBytes}
	for _, apply := range change {
		apply(&def)
	}
	r.check(r.DefineQueue(r.Context(), def, true))
}

func (r *rig) setDeadLetterQueue(name string) {
	def := r.Definition()
	def.DeadLetterQueue = name
	r.check(r.Alter(r.Context(), def))
}

func (r *rig) depth(name string) int {
	r.Helper()
	status, exists := r.Queue(name)
	if !exists {
		r.Fatalf("there is no queue %s", name)
	}
	return status.Depth
}

func (r *rig) wantDepth(name string, want int) {
	r.Helper()
	if got := r.depth(name); got != want {
		r.Fatalf("queue %s has depth %d, want %d", name, got, want)
	}
}

// storedKeys counts the keys of the given kinds, once the broker is at rest.
func (r *rig) storedKeys(kinds ...format.Kind) (n int) {
	synctest.Wait()
	must(r.store.Scan(r.Context(), sdk.Range{}, func(key, _ []byte) error {
		if slices.Contains(kinds, format.Kind(key[0])) {
			n++
		}
		return nil
	}))
	return n
}

// wantNothingLeft checks that no message has left a trace in the store or in memory.
func (r *rig) wantNothingLeft() {
	r.Helper()
	if n := r.storedKeys(format.KindCopies, format.KindExpiry, format.KindIndex, format.KindMessage, format.KindEntry, format.KindSummary); n > 0 {
		r.Fatalf("%d keys of messages are left in the store", n)
	}
	if bytes, messages := r.QueueMemory(); bytes != 0 || messages > 0 {
		r.Fatalf("left in memory: %d bytes, and %d stored messages", bytes, messages)
	}
	if bytes, files := r.Status().SpilledBytes, r.spillFiles(); bytes != 0 || len(files) > 0 {
		r.Fatalf("left on disk: %d bytes, and %d files", bytes, len(files))
	}
}

func (r *rig) spillFiles() []string {
	synctest.Wait()
	return must(filepath.Glob(filepath.Join(r.spillFolder, "spill", "*", "*")))
}

// A caller is a session whose calls wait for their answers.
type caller struct {
	*broker.Session
	rig *rig
}

func (r *rig) connect(options ...sdk.ConnectOptions) caller {
	r.Helper()
	s, err := r.Connect(r.Context(), rights.Principal{Unrestricted: true}, append(options, sdk.ConnectOptions{})[0])
	r.check(err)
	return caller{s, r}
}

func publish(topic, body string) sdk.Send {
	return sdk.Send{Message: sdk.Message{Topic: topic, Body: []byte(body), Persistent: true}}
}

func put(queue, body string) sdk.Send {
	return sdk.Send{Queue: queue, Message: sdk.Message{Body: []byte(body), Persistent: true}}
}

// start sends in the background.
func (c caller) start(batch ...sdk.Send) <-chan []sdk.Result {
	answer := make(chan []sdk.Result, 1)
	go c.Send(c.rig.Context(), batch, func(results []sdk.Result) { answer <- results })
	synctest.Wait()
	return answer
}

func (c caller) try(send sdk.Send) sdk.Result { return (<-c.start(send))[0] }

func (c caller) send(batch ...sdk.Send) {
	c.rig.Helper()
	for _, result := range <-c.start(batch...) {
		c.rig.check(result.Err)
	}
}

func (c caller) commit(tx sdk.Transaction) ([]sdk.Result, error) {
	var results []sdk.Result
	answer := make(chan error, 1)
	c.Commit(c.rig.Context(), tx, func(r []sdk.Result, err error) { results = r; answer <- err })
	err := <-answer
	return results, err
}

func (c caller) subscribe(s sdk.Subscription) sdk.ConsumerID {
	c.rig.Helper()
	subscribed, err := c.Subscribe(c.rig.Context(), s, sdk.ConsumerOptions{})
	c.rig.check(err)
	c.Credit(subscribed.Consumer, 1000)
	return subscribed.Consumer
}

func (c caller) consume(from sdk.Source, credit int) sdk.ConsumerID {
	c.rig.Helper()
	id, err := c.Consume(c.rig.Context(), from, sdk.ConsumerOptions{})
	c.rig.check(err)
	c.Credit(id, credit)
	return id
}

// events returns all that arrives without time passing.
func (c caller) events() (all []sdk.Event) {
	for {
		synctest.Wait()
		events, _ := c.Collect()
		if len(events) == 0 {
			return all
		}
		all = append(all, events...)
	}
}

func (c caller) settle(outcome sdk.Outcome, events ...sdk.Event) {
	c.rig.Helper()
	answer := make(chan error, 1)
	c.Settle(settlements(outcome, events...), func(err error) { answer <- err })
	c.rig.check(<-answer)
}

func settlements(outcome sdk.Outcome, events ...sdk.Event) (all []sdk.Settlement) {
	for _, event := range events {
		all = append(all, sdk.Settlement{Tag: event.Tag, Outcome: outcome})
	}
	return all
}

func bodies(events []sdk.Event) (all []string) {
	for _, event := range events {
		if event.Kind == sdk.Delivered {
			all = append(all, string(event.Message.Body))
		}
	}
	return all
}

func (c caller) want(want ...string) []sdk.Event {
	c.rig.Helper()
	events := c.events()
	if got := bodies(events); !slices.Equal(got, want) {
		c.rig.Fatalf("received %q, want %q", got, want)
	}
	return events
}

// A faultyStore is the memory store, posing as a durable one, with a hook around each commit.
type faultyStore struct {
	sdk.Store
	mu   sync.Mutex
	hook func(b sdk.Batch, commit func() error) error
	lost format.Kind
}

// lose has Get fail for the records of a kind, or with 0 for none.
func (s *faultyStore) lose(kind format.Kind) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.lost = kind
}

func (s *faultyStore) Get(ctx context.Context, keys [][]byte) ([][]byte, error) {
	s.mu.Lock()
	lost := s.lost
	s.mu.Unlock()
	if len(keys) > 0 && format.Kind(keys[0][0]) == lost {
		return nil, sdk.ErrDamaged
	}
	return s.Store.Get(ctx, keys)
}

func (s *faultyStore) interfere(hook func(b sdk.Batch, commit func() error) error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.hook = hook
}

// stall holds up commits until the function that it returns is called.
func (s *faultyStore) stall() (resume func()) {
	gate := make(chan struct{})
	s.interfere(func(_ sdk.Batch, commit func() error) error { <-gate; return commit() })
	return func() { close(gate) }
}

func (s *faultyStore) Acquire(ctx context.Context) (sdk.Lease, error) {
	lease, err := s.Store.Acquire(ctx)
	lease.Volatile = false
	return lease, err
}

func (s *faultyStore) Commit(ctx context.Context, b sdk.Batch) error {
	s.mu.Lock()
	hook := s.hook
	s.mu.Unlock()
	if hook == nil {
		return s.Store.Commit(ctx, b)
	}
	return hook(b, func() error { return s.Store.Commit(ctx, b) })
}

// A hookedEngine runs the standard selector under every name, with a hook after the next match.
type hookedEngine struct {
	selector sdk.Selector
	mu       sync.Mutex
	sets     map[sdk.SetID]map[sdk.FilterID]sdk.Filter
	after    func() error
	calls    int
}

func (e *hookedEngine) HasSelector(string) bool  { return true }
func (e *hookedEngine) Engine(string) sdk.Engine { return e }

func (e *hookedEngine) afterNextMatch(hook func() error) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.after = hook
}

func (e *hookedEngine) Check(_ context.Context, text string) error {
	_, err := e.selector.Compile(text)
	return err
}

func (e *hookedEngine) Add(set sdk.SetID, id sdk.FilterID, text string) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.sets[set] == nil {
		e.sets[set] = map[sdk.FilterID]sdk.Filter{}
	}
	e.sets[set][id] = must(e.selector.Compile(text))
}

func (e *hookedEngine) Remove(set sdk.SetID, id sdk.FilterID) {
	e.mu.Lock()
	defer e.mu.Unlock()
	delete(e.sets[set], id)
}

func (e *hookedEngine) Match(_ context.Context, queries []sdk.Query) ([]sdk.Verdict, error) {
	e.mu.Lock()
	verdicts := make([]sdk.Verdict, len(queries))
	for i, query := range queries {
		for _, set := range query.Sets {
			for id, filter := range e.sets[set] {
				if must(filter.Match(query.Message)) {
					verdicts[i].Matched = append(verdicts[i].Matched, id)
				}
			}
		}
	}
	after := e.after
	e.after = nil
	e.calls++
	e.mu.Unlock()
	if after != nil {
		return verdicts, after()
	}
	return verdicts, nil
}

func (e *hookedEngine) Explain(context.Context, string, *sdk.Message) (string, error) { return "", nil }

// pass lets time go by, with a second more for housekeeping to notice.
func (r *rig) pass(d time.Duration) {
	time.Sleep(d + time.Second)
	synctest.Wait()
}
