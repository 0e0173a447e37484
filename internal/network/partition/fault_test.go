package partition_test

import (
	"bytes"
	"context"
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/graftmq/graftmq/internal/broker"
	"github.com/graftmq/graftmq/internal/network/networktest"
	"github.com/graftmq/graftmq/internal/rights"
	"github.com/graftmq/graftmq/sdk"
)

var histories = flag.Int("histories", 4, "how many seeds the test of random faults tries")

// A disk is a broker's store, on whose commits a test can act.
type disk struct {
	sdk.Store
	broker *networktest.Broker
	failed atomic.Bool
	hook   atomic.Pointer[hook]
}

type hook struct {
	picks func(sdk.Batch) bool
	after bool
	act   func()
}

// tap restarts a broker on a disk.
func (w *world) tap(b *networktest.Broker) *disk {
	b.Stop()
	d := &disk{Store: b.Store, broker: b}
	b.Store = d
	b.Start()
	return d
}

// at acts once, just before or after the first commit that picks chooses.
func (d *disk) at(picks func(sdk.Batch) bool, after bool, act func()) {
	d.hook.Store(&hook{picks, after, act})
}

func writes(text string) func(sdk.Batch) bool {
	return func(b sdk.Batch) bool {
		return slices.ContainsFunc(b.Changes, func(c sdk.Change) bool { return bytes.Contains(c.Value, []byte(text)) })
	}
}

// nth picks one of the commits that change something, counting from 0.
func nth(n int) func(sdk.Batch) bool {
	return func(b sdk.Batch) bool {
		if len(b.Changes) > 0 {
			n--
		}
		return n < 0
	}
}

// stallAt holds up a commit until resume is called or ctx ends.
func (d *disk) stallAt(ctx context.Context, picks func(sdk.Batch) bool) (resume func()) {
	stalled, resume := context.WithCancel(ctx)
	d.at(picks, false, func() { <-stalled.Done() })
	return resume
}

// fail is a crash, as far as the store is concerned: nothing more is written or confirmed.
func (d *disk) fail() { d.failed.Store(true) }

func (d *disk) restart() {
	d.broker.Stop()
	d.failed.Store(false)
	d.broker.Start()
}

func (d *disk) Commit(ctx context.Context, b sdk.Batch) error {
	h := d.hook.Load()
	picked := h != nil && h.picks(b) && d.hook.CompareAndSwap(h, nil)
	if picked && !h.after {
		h.act()
	}
	if d.failed.Load() {
		return sdk.ErrFenced
	}
	err := d.Store.Commit(ctx, b)
	if picked && h.after {
		h.act()
	}
	if d.failed.Load() {
		return sdk.ErrFenced
	}
	return err
}

// A trial has workers at A move the inputs from Q to OUT in transactions, while brokers crash and links break.
type trial struct {
	*world
	disks  map[string]*disk
	inputs []string
	// front is A's broker, which the workers connect to.
	front   atomic.Pointer[broker.Broker]
	workers sync.WaitGroup
	stop    context.CancelFunc

	mu sync.Mutex
	// confirmed has the inputs whose commit has succeeded.
	confirmed map[string]bool
}

func newTrial(w *world) *trial {
	t := &trial{world: w, disks: map[string]*disk{"A": w.tap(w.a), "B": w.tap(w.b), "C": w.tap(w.c)}, confirmed: map[string]bool{}}
	t.front.Store(w.a.QueueManager)
	return t
}

func (t *trial) put(perPoint int) {
	for _, point := range []*networktest.Broker{t.b, t.c} {
		var bodies []string
		for range perPoint {
			bodies = append(bodies, fmt.Sprintf("%05d", len(t.inputs)+len(bodies)))
		}
		point.Put("Q", bodies...)
		t.inputs = append(t.inputs, bodies...)
	}
}

// work starts a worker for each source. beforeCommit is called from them all.
func (t *trial) work(beforeCommit func(), sources ...sdk.Source) {
	var ctx context.Context
	ctx, t.stop = context.WithCancel(t.Context())
	for _, from := range sources {
		t.workers.Go(func() {
			for ctx.Err() == nil {
				if s, err := t.front.Load().Connect(ctx, rights.Principal{Unrestricted: true}, sdk.ConnectOptions{}); err == nil {
					t.serve(ctx, s, from, beforeCommit)
					_ = s.Close(context.Background(), sdk.CloseOptions{}) // It fails if the broker has crashed.
				}
				time.Sleep(100 * time.Millisecond)
			}
		})
	}
}

// serve commits up to four messages at a time, and rolls back if that fails, until the session or its consumer ends.
func (t *trial) serve(ctx context.Context, s *broker.Session, from sdk.Source, beforeCommit func()) {
	id, err := s.Consume(ctx, from, sdk.ConsumerOptions{})
	for credit := 4; err == nil; {
		s.Credit(id, credit)
		time.Sleep(10 * time.Millisecond) // Each point has delivered by then.
		var held []sdk.Event
		if held, err = s.Receive(ctx); err != nil || held[len(held)-1].Kind == sdk.Ended {
			return
		}
		credit = len(held)
		beforeCommit()
		answer := make(chan error, 1)
		s.Commit(ctx, forward(held...), func(_ []sdk.Result, err error) { answer <- err })
		if <-answer == nil {
			t.confirm(held)
		} else {
			s.Settle(settlements(sdk.Return, held...), nil)
		}
	}
}

func (t *trial) confirm(held []sdk.Event) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, body := range bodies(held) {
		if t.confirmed[body] {
			t.Errorf("input %s has been consumed twice", body)
		}
		t.confirmed[body] = true
	}
}

// faults are named by the brokers that crash, or else by the link that breaks.
var faults = []string{"A", "B", "AB", "ABC", "A-B", "A-C"}

func (t *trial) strike(fault string) {
	if len(fault) == 3 && fault[1] == '-' {
		t.Cut(t.a, t.disks[fault[2:]].broker)
		return
	}
	for _, name := range each(fault) {
		d := t.disks[name]
		d.fail()
		for _, other := range t.disks {
			t.Cut(d.broker, other.broker) // It says no goodbye.
		}
	}
}

func (t *trial) repair() {
	for _, d := range t.disks {
		d.hook.Store(nil)
	}
	for _, name := range each("ABC") {
		if d := t.disks[name]; d.failed.Load() {
			d.restart()
		}
	}
	t.front.Store(t.a.QueueManager)
	for _, d := range t.disks {
		for _, other := range t.disks {
			t.Mend(d.broker, other.broker)
		}
	}
}

// finish checks the ledger: every input has been consumed, and has exactly one output.
func (t *trial) finish() {
	t.Helper()
	defer t.workers.Wait()
	defer t.stop()
	networktest.Eventually(t.T, "the inputs are consumed", func() bool {
		t.pass(100 * time.Millisecond)
		return t.b.Depth("Q")+t.c.Depth("Q") == 0
	})
	t.awaitResolved()
	if outputs := t.contents(t.a, "OUT"); !slices.Equal(outputs, t.inputs) {
		t.Fatalf("the %d inputs have these %d outputs: %v", len(t.inputs), len(outputs), outputs)
	}
}

func TestAFaultAtEachStepOfACommitLosesAndRepeatsNothing(t *testing.T) {
	transacting(t, "", func(w *world) {
		trial := newTrial(w)
		// A writes its decision and deletes it. B writes that it is prepared, and then the outcome.
		for _, at := range each("AB") {
			for step := range 4 {
				for _, fault := range faults {
					struck := make(chan struct{})
					trial.put(1)
					trial.work(sync.OnceFunc(func() {
						trial.disks[at].at(nth(step/2), step%2 == 1, func() { trial.strike(fault); close(struck) })
					}), gathered)
					<-struck
					w.pass(5 * time.Second)
					trial.repair()
					w.Logf("%s failed at step %d of %s", fault, step, at)
					trial.finish()
				}
			}
		}
	})
}

func TestRandomFaultsLoseAndRepeatNothing(t *testing.T) {
	for seed := range *histories {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			transacting(t, "BODELAY(10) BOMAXDLY(100)", func(w *world) {
				trial, random := newTrial(w), rand.New(rand.NewPCG(uint64(seed), 0))
				trial.work(func() {}, gathered, queue, atB)
				for range 25 {
					trial.put(10)
					fault := faults[random.IntN(len(faults))]
					trial.disks[each("ABC")[random.IntN(3)]].at(nth(random.IntN(4)), random.IntN(2) == 0, func() { trial.strike(fault) })
					w.pass(time.Duration(random.IntN(3000)) * time.Millisecond)
					trial.repair()
				}
				trial.finish()
			})
		})
	}
}
