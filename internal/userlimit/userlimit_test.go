package userlimit

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/graftmq/graftmq/sdk"
)

func newTable(groups map[string][]string, definitions map[Holder]Definition) *Table {
	t := New(Options{GroupsOf: func(user string) []string { return groups[user] }})
	t.Define(definitions)
	return t
}

func connections(n int) Definition { return Definition{Limits: Amounts{n, Unset, Unset}} }
func perSecond(n int) Definition   { return Definition{Limits: Amounts{Unset, Unset, n}} }

// fill connects until it is refused, or has a hundred.
func fill(t *Table, user string) (open []*Connection) {
	for len(open) < 100 {
		c, err := t.Connect(user, sdk.ConnectOptions{})
		if err != nil {
			break
		}
		open = append(open, c)
	}
	return open
}

func TestWhichLimitApplies(t *testing.T) {
	table := newTable(map[string][]string{"own": {"small"}, "free": {"small"}, "both": {"large", "small"}, "large": {"large", "rated"}, "unset": {"small"}}, map[Holder]Definition{
		{Name: Everyone}: connections(1), {"small", true}: connections(2), {"large", true}: connections(5), {"rated", true}: perSecond(1),
		{Name: "own"}: connections(7), {Name: "free"}: connections(NoLimit), {Name: "unset"}: perSecond(1), {Name: "barred"}: connections(0),
	})
	for user, want := range map[string]int{"own": 7, "free": 100, "both": 2, "large": 5, "unset": 2, "barred": 0, "small": 1, "": 100} {
		if got := len(fill(table, user)); got != want {
			t.Errorf("%q has %d connections, want %d", user, got, want)
		}
	}
}

func TestASharedLimitFollowsItsMembers(t *testing.T) {
	groups := map[string][]string{"ann": {"shop"}, "bob": {"shop"}}
	table := newTable(groups, nil)
	first, _ := table.Connect("ann", sdk.ConnectOptions{})
	table.Subscribed("ann", 2)
	table.Define(map[Holder]Definition{{"shop", true}: {Limits: Amounts{3, 2, Unset}, Shared: true}, {Name: "bob"}: connections(NoLimit)})
	if got := len(fill(table, "bob")); got != 2 || !errors.Is(table.MaySubscribe("bob"), sdk.ReasonTooManyConsumers) {
		t.Errorf("bob has %d connections, and may subscribe: %v", got, table.MaySubscribe("bob"))
	}
	first.Close()
	first.Close()
	delete(groups, "ann")
	table.Regroup("ann")
	if got := len(fill(table, "bob")); got != 1 || table.MaySubscribe("bob") != nil {
		t.Errorf("bob has %d more connections, and may subscribe: %v", got, table.MaySubscribe("bob"))
	}
}

// A sink answers each message with its topic as its id.
type sink struct {
	mu            sync.Mutex
	sent, largest int
}

func (s *sink) Send(_ context.Context, batch []sdk.Send, done func([]sdk.Result)) {
	s.mu.Lock()
	s.sent, s.largest = s.sent+len(batch), max(s.largest, len(batch))
	s.mu.Unlock()
	if done != nil {
		results := make([]sdk.Result, len(batch))
		for i := range batch {
			results[i].Err = errors.New(batch[i].Message.Topic)
		}
		done(results)
	}
}

func (s *sink) Commit(ctx context.Context, tx sdk.Transaction, done func([]sdk.Result, error)) {
	s.Send(ctx, tx.Sends, func(results []sdk.Result) { done(results, nil) })
}

func numbered(n int) []sdk.Send {
	batch := make([]sdk.Send, n)
	for i := range batch {
		batch[i].Message.Topic = fmt.Sprint(i)
	}
	return batch
}

func expectElapsed(t *testing.T, since time.Time, want time.Duration) {
	t.Helper()
	if got := time.Since(since).Round(10 * time.Millisecond); got != want {
		t.Errorf("the simulated clock has moved %v, want %v", got, want)
	}
}

func TestTheRateHoldsOverBatchesTransactionsAndReconnecting(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		table, to, began := newTable(nil, map[Holder]Definition{{Name: "ann"}: perSecond(100)}), &sink{}, time.Now()
		c, _ := table.Connect("ann", sdk.ConnectOptions{})
		answers := 0
		c.Send(t.Context(), to, numbered(500), func(results []sdk.Result) {
			answers += len(results)
			for i, r := range results {
				if r.Err.Error() != fmt.Sprint(i) {
					t.Fatalf("message %d has the result of %v", i, r.Err)
				}
			}
		})
		expectElapsed(t, began, 4*time.Second)
		if answers != 500 || to.largest != 100 {
			t.Errorf("%d answers, and a piece of %d", answers, to.largest)
		}
		c.Close()
		for i := range 3000 {
			other, _ := table.Connect(fmt.Sprint(i), sdk.ConnectOptions{})
			other.Close()
		}
		if len(table.accounts) > 1100 {
			t.Errorf("%d accounts are kept", len(table.accounts))
		}
		c, _ = table.Connect("ann", sdk.ConnectOptions{})
		c.Commit(t.Context(), to, sdk.Transaction{Sends: numbered(300)}, func([]sdk.Result, error) {})
		expectElapsed(t, began, 7*time.Second)
		if to.largest != 300 {
			t.Errorf("the transaction was split")
		}
	})
}

func TestAGroupSharesOneRate(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		table := newTable(map[string][]string{"ann": {"shop"}, "bob": {"shop"}}, map[Holder]Definition{{"shop", true}: {Limits: Amounts{Unset, Unset, 100}, Shared: true}})
		var senders sync.WaitGroup
		began := time.Now()
		for _, user := range []string{"ann", "bob"} {
			c, _ := table.Connect(user, sdk.ConnectOptions{})
			senders.Go(func() { c.Send(t.Context(), &sink{}, numbered(300), nil) })
		}
		senders.Wait()
		expectElapsed(t, began, 5*time.Second)
	})
}

func TestAWaitEndsWithItsLimitOrItsContext(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		table, to, began := newTable(nil, map[Holder]Definition{{Name: "ann"}: perSecond(1)}), &sink{}, time.Now()
		c, _ := table.Connect("ann", sdk.ConnectOptions{})
		ctx, cancel := context.WithCancel(t.Context())
		var results []sdk.Result
		var failure error
		go c.Send(ctx, to, numbered(3), func(r []sdk.Result) { results = r })
		synctest.Wait()
		cancel()
		synctest.Wait()
		c.Commit(ctx, to, sdk.Transaction{Sends: numbered(3)}, func(_ []sdk.Result, err error) { failure = err })
		if to.sent != 1 || len(results) != 3 || results[0].Err.Error() != "0" || !errors.Is(results[2].Err, context.Canceled) || failure == nil {
			t.Errorf("%d were sent, with %v and %v", to.sent, results, failure)
		}
		go c.Send(t.Context(), to, numbered(50), nil)
		synctest.Wait()
		table.Define(nil)
		if synctest.Wait(); to.sent != 51 {
			t.Errorf("%d were sent", to.sent)
		}
		expectElapsed(t, began, 0)
	})
}

type discard struct{ Sender }

func (discard) Send(context.Context, []sdk.Send, func([]sdk.Result)) {}

func TestAUserWithoutARateTakesNoLockAndNoMemory(t *testing.T) {
	table, batch := newTable(nil, map[Holder]Definition{{Name: "ann"}: perSecond(1)}), numbered(64)
	c, _ := table.Connect("bob", sdk.ConnectOptions{})
	table.mu.Lock()
	defer table.mu.Unlock()
	var to Sender = discard{}
	if allocations := testing.AllocsPerRun(100, func() { c.Send(t.Context(), to, batch, nil) }); allocations != 0 {
		t.Errorf("a send allocates %v times", allocations)
	}
}

func BenchmarkSend(b *testing.B) {
	table, batch := newTable(nil, map[Holder]Definition{{Name: "limited"}: perSecond(1 << 30)}), numbered(1)
	for _, user := range []string{"unlimited", "limited"} {
		b.Run(user, func(b *testing.B) {
			c, _ := table.Connect(user, sdk.ConnectOptions{})
			var to Sender = discard{}
			for b.Loop() {
				c.Send(b.Context(), to, batch, nil)
			}
		})
	}
}
