package encryption

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/graftmq/graftmq/internal/format"
	"github.com/graftmq/graftmq/sdk"
)

// TestRandomCommitsAgreeWithAMap grows the index to three levels, empties it and grows it again, while commits are
// refused, lost, or applied with no answer.
func TestRandomCommitsAgreeWithAMap(t *testing.T) {
	t.Parallel()
	r, random := newRig(t, NewKey()), rand.New(rand.NewPCG(1, 2))
	step := func(changes []sdk.Change) {
		fault := random.IntN(12)
		r.inner.onCommit = func(_ sdk.Batch, apply func() error) error {
			switch fault {
			case 0:
				return sdk.ErrFull
			case 1:
				return errCrash
			case 2:
				return errors.Join(apply(), errCrash)
			}
			return apply()
		}
		err := r.try(changes...)
		if r.inner.onCommit = nil; errors.Is(err, errCrash) {
			r.lease = must(r.store.Acquire(t.Context()))
		}
		if fault == 2 {
			r.expect(changes)
		} else if err != nil && fault > 2 {
			t.Fatal(err)
		}
		span := format.KindRetained.Range()
		span.Limit = random.IntN(3) * random.IntN(200)
		for _, bound := range []*[]byte{&span.Start, &span.End} {
			if key := randomKey(random, 8000); format.Kind(key[0]) == format.KindRetained {
				*bound = key[:1+random.IntN(len(key))]
			}
		}
		if got, want := r.scan(span), r.wanted(span); !slices.Equal(got, want) {
			t.Fatalf("%q up to %q has %d keys of %d, or they are out of order", span.Start, span.End, len(got), len(want))
		}
	}
	for range 2 {
		for range 60 {
			step(randomChanges(random, 1+random.IntN(2)*random.IntN(800), 8000, 20))
		}
		if root := r.store.(*Store).session.Load().index.cache.get(rootNumber); root.height < 2 {
			t.Fatalf("the index has a height of only %d", root.height)
		}
		r.expectWhole()
		r.expectNoSecret()
		for len(r.want) > 0 {
			keys := slices.Sorted(maps.Keys(r.want))
			changes := randomChanges(random, min(len(keys)/100, 5), 8000, 0)
			for _, key := range keys[random.IntN(2)*random.IntN(len(keys)):] {
				if changes = append(changes, put(key, "")); len(changes) == 300 {
					break
				}
			}
			step(changes)
		}
		if r.expectWhole(); len(r.stored()) != 3 {
			t.Fatalf("%d records are left, beside the notice, the header and the root", len(r.stored())-3)
		}
	}
}

func TestAScanWithinOneHiddenPartIsInOrder(t *testing.T) {
	r := newRig(t, NewKey())
	key := func(id string, sequence uint64) []byte {
		return format.AppendIndexKey(nil, 7, format.HashCorrelationID([]byte(id)), format.Position{Sequence: sequence})
	}
	for sequence := range uint64(300) {
		r.commit(sdk.Change{Key: key(fmt.Sprint(sequence%3), sequence), Value: []byte{1}})
	}
	span := sdk.Range{Start: key("1", 50), End: key("1", 280), Limit: 60}
	if got := r.scan(span); len(got) != 60 || !slices.Equal(got, r.wanted(span)) {
		t.Errorf("got %x", got)
	}
	if got := r.scan(format.KindIndex.RangeOf(7)); len(got) != 300 {
		t.Errorf("the backlog has %d keys", len(got))
	}
	if _, err := r.store.Scan(t.Context(), sdk.Range{Start: []byte("a"), End: []byte("z")}, nil); !errors.Is(err, errors.ErrUnsupported) {
		t.Errorf("a scan of many kinds gave %v", err)
	}
}

func TestAHashInAKeyCannotBeGuessed(t *testing.T) {
	keys := [][]byte{
		format.ClientID{Protocol: "mqtt", ID: "till"}.Key(), format.ClientState{Name: "state"}.Key(), (&format.Publisher{User: "app"}).Key(),
		(&format.Record{Kind: "user", Name: "admin"}).Key(), format.InDoubtBatch{Queue: "HQ"}.Key(), format.Kind(unknownKind).Digest("order 1"),
	}
	one, other := newRig(t, NewKey()), newRig(t, NewKey())
	for _, key := range keys {
		stored := one.storedKey(string(key))
		if strings.Contains(stored, string(key[1:9])) || strings.Contains(stored, string(key[25:33])) || stored == other.storedKey(string(key)) {
			t.Errorf("%x is stored as %x", key, stored)
		}
	}
}

func TestAValueIsBoundToItsKeyAndAnyChangeIsFound(t *testing.T) {
	for _, keys := range [][2]string{{"m1", "m2"}, {"Qone", "Qtwo"}, {"rone", "rtwo"}} {
		r := newRig(t, NewKey())
		r.commit(put(keys[0], "first"), put(keys[1], "other"))
		stored, at := r.stored(), r.storedKey(keys[0])
		wrong := []string{stored[r.storedKey(keys[1])], "unencrypted", stored[at] + "\x00"}
		for i := range stored[at] {
			flipped := []byte(stored[at])
			flipped[i] ^= 1 << (i % 8)
			wrong = append(wrong, string(flipped), stored[at][:max(i, 1)])
		}
		for _, value := range wrong {
			r.tamper(put(at, value))
			_, getErr := r.store.Get(t.Context(), [][]byte{[]byte(keys[0])})
			_, scanErr := r.store.Scan(t.Context(), format.Kind(keys[0][0]).Range(), func(_, _ []byte) error { return nil })
			if !errors.Is(getErr, sdk.ErrDamaged) || !errors.Is(scanErr, sdk.ErrDamaged) {
				t.Fatalf("%x under %s gave %v and %v", value, keys[0], getErr, scanErr)
			}
		}
	}
}

func TestNoKeyAndNonceAreUsedTwice(t *testing.T) {
	key, heads, values := NewKey(), map[string]bool{}, 0
	// The second store is the first one's clone: it has the same key, and makes the same commits.
	for range 2 {
		r := newRig(t, key)
		r.inner.onCommit = func(b sdk.Batch, apply func() error) error {
			for _, c := range b.Changes {
				if generationOf(c.Key) > 0 {
					heads[string(c.Value[:headBytes])], values = true, values+1
				}
			}
			if values%4 == 0 {
				return sdk.ErrFull
			}
			return apply()
		}
		for range 50 {
			_ = r.try(put("m1", "same"), put("m1", "same"), put("m2", "same")) // A refused one counts too.
		}
	}
	if len(heads) != values || values != 300 {
		t.Errorf("%d values have %d salts and counts", values, len(heads))
	}
}

func TestSortedScansSeeWholeCommits(t *testing.T) {
	t.Parallel()
	r := newRig(t, NewKey())
	const keys, commits = 200, 60
	// Each commit replaces every key with a new one, so leaves come and go.
	replaceAll := func(commit uint64) {
		var changes []sdk.Change
		for i := range keys {
			changes = append(changes, put(fmt.Sprint("r", commit-1, "/", i), ""), put(fmt.Sprint("r", commit, "/", i), fmt.Sprint(commit)))
		}
		r.commit(changes...)
	}
	replaceAll(1)
	var readers sync.WaitGroup
	var done atomic.Bool
	for range 3 {
		readers.Go(func() {
			for last := false; !last; {
				last = done.Load()
				seen := map[string]int{}
				sequence, err := r.store.Scan(t.Context(), format.KindRetained.Range(), func(_, value []byte) error { seen[string(value)]++; return nil })
				if err != nil || len(seen) != 1 || seen[fmt.Sprint(sequence)] != keys {
					t.Errorf("as of commit %d it saw %v: %v", sequence, seen, err)
					return
				}
			}
		})
	}
	for commit := uint64(2); commit < commits; commit++ {
		replaceAll(commit)
	}
	done.Store(true)
	readers.Wait()
	_, err := r.store.Scan(t.Context(), sdk.Range{Start: []byte("r"), End: []byte("s"), Limit: 1}, func(_, _ []byte) error { return r.try(put("rnew", "during a visit")) })
	r.check(err)
}

func TestAReadThatHangsHoldsUpACommitOnlyForTheLease(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const term = 3 * time.Second
		r := newRig(t, NewKey())
		r.commit(put("rone", "1"))
		r.inner.lease = func(l *sdk.Lease) { l.Term = term }
		r.check(r.open(r.keys))
		r.inner.onGet = func(ctx context.Context) error { <-ctx.Done(); return ctx.Err() }
		go r.store.Scan(t.Context(), format.KindRetained.Range(), nil) //nolint:errcheck // It only has to hang.
		synctest.Wait()
		started := time.Now()
		if r.commit(put("m1", "needs no index")); time.Since(started) > 0 {
			t.Error("a commit waited for a scan of another kind")
		}
		if err := r.try(put("rtwo", "2")); !errors.Is(err, context.DeadlineExceeded) || time.Since(started) > 2*term {
			t.Errorf("after %v it gave %v", time.Since(started), err)
		}
	})
}

func TestHeadroomCoversWhatEncryptionAdds(t *testing.T) {
	r := newRig(t, NewKey())
	weigh := func(changes []sdk.Change) (bytes int) {
		for _, c := range changes {
			bytes += len(c.Key) + len(c.Value) + 128
		}
		return bytes
	}
	r.commit(randomChanges(rand.New(rand.NewPCG(1, 1)), 5000, 100_000, 0)...)
	for name, changes := range map[string][]sdk.Change{
		"the smallest": slices.Repeat([]sdk.Change{put("Qa", "1")}, 100),
		"scattered":    randomChanges(rand.New(rand.NewPCG(2, 2)), 50, 100_000, 0),
	} {
		r.inner.onCommit = func(b sdk.Batch, _ func() error) error {
			if b.Headroom < weigh(b.Changes) {
				t.Errorf("%s changes weigh %d, and the headroom for them is %d", name, weigh(b.Changes), b.Headroom)
			}
			return sdk.ErrFull
		}
		if err := r.store.Commit(t.Context(), sdk.Batch{Changes: changes, Headroom: weigh(changes)}); !errors.Is(err, sdk.ErrFull) {
			t.Errorf("a full store gave %v", err)
		}
	}
}

func TestAStoreWithoutAGroupStillSaysSo(t *testing.T) {
	store := newRig(t, NewKey()).store
	_, redundancyErr := sdk.RedundancyOf(t.Context(), store)
	_, startErr := sdk.StartStore(t.Context(), store)
	_, administerErr := sdk.AdministerStore(t.Context(), store, sdk.GroupChange{})
	for _, err := range []error{redundancyErr, startErr, administerErr} {
		if !errors.Is(err, errors.ErrUnsupported) {
			t.Errorf("got %v", err)
		}
	}
}

// commitOfMessages returns a function that encrypts what a commit of so many messages has, and stores nothing.
func commitOfMessages(t testing.TB, count int) func() {
	r := newRig(t, NewKey())
	r.inner.onCommit = func(sdk.Batch, func() error) error { return nil }
	var b sdk.Batch
	for i := range uint64(count) {
		b.Changes = append(b.Changes, sdk.Change{Key: format.KindMessage.Numbered(i), Value: make([]byte, 1100)}, sdk.Change{Key: format.KindMessage.Numbered(i + 1000)})
	}
	return func() { r.check(r.store.Commit(t.Context(), b)) }
}

func TestAMessageCostsACommitNoAllocation(t *testing.T) {
	if one, many := testing.AllocsPerRun(10, commitOfMessages(t, 1)), testing.AllocsPerRun(10, commitOfMessages(t, 1000)); many > one+10 {
		t.Errorf("one message takes %v allocations, and a thousand %v", one, many)
	}
}

func BenchmarkCommitOf64Messages(b *testing.B) {
	commit := commitOfMessages(b, 64)
	for b.ReportAllocs(); b.Loop(); {
		commit()
	}
}
