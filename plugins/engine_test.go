package plugins

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"reflect"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/graftmq/graftmq/sdk"
)

func query(kind string, sets ...sdk.SetID) []sdk.Query {
	return []sdk.Query{{Message: &sdk.Message{Type: kind, Body: []byte(kind)}, Sets: sets}}
}

func wantMatched(t testing.TB, e sdk.Engine, q []sdk.Query, want ...sdk.FilterID) {
	t.Helper()
	verdicts, err := e.Match(t.Context(), q)
	if err != nil {
		t.Errorf("Match: %v", err)
	} else if got := slices.Sorted(slices.Values(verdicts[0].Matched)); !slices.Equal(got, want) {
		t.Errorf("%q matched %v, want %v", q[0].Message.Type, got, want)
	}
}

func TestEngineStartsOnFirstUseAndMatchesBySet(t *testing.T) {
	inBothModes(t, func(t *testing.T, mode Mode) {
		h := newHost(t, Config{Mode: mode})
		e := h.Engine("word")
		if status := statusOf(t, h, "word"); status.State != Idle || !status.Healthy || status.Mode != mode {
			t.Errorf("before any use: %+v", status)
		}
		e.Add(1, 10, "apple")
		e.Add(1, 11, "pear")
		e.Add(2, 12, "body apple")
		wantMatched(t, e, query("apple", 1), 10)
		wantMatched(t, e, query("apple", 1, 2, 3), 10, 12)
		e.Remove(1, 10)
		wantMatched(t, e, query("apple", 1, 2), 12)

		must(t, e.Check(t.Context(), "plum"))
		if syntax, ok := errors.AsType[*sdk.SyntaxError](e.Check(t.Context(), "")); !ok || syntax.Column != 1 {
			t.Errorf("Check of bad text gave %v", syntax)
		}
		if why, err := e.Explain(t.Context(), "pear", &sdk.Message{Type: "fig"}); why != `the type is "fig"` {
			t.Errorf("Explain gave %q, %v", why, err)
		}
		if status := statusOf(t, h, "word"); !status.Healthy || status.Restarts != 0 || (status.PID != 0) != (mode == Process) {
			t.Errorf("after use: %+v", status)
		}
	})
}

func TestOnlyTheFaultyFilterFails(t *testing.T) {
	inBothModes(t, func(t *testing.T, mode Mode) {
		h := newHost(t, Config{Mode: mode, Selectors: map[string]sdk.Settings{"word": {"banned": "stale"}}})
		e := h.Engine("word")
		e.Add(1, 1, "fragile")
		e.Add(1, 2, "panic")
		e.Add(1, 3, "stale")
		verdicts, err := e.Match(t.Context(), query("panic", 1))
		must(t, err)
		want := "{[2] [{1 the selector plugin panicked: broken glass} {3 the selector no longer compiles: column 1: not that word}]}"
		if got := fmt.Sprint(verdicts[0]); got != want {
			t.Errorf("got %s\nwant %s", got, want)
		}
		e.Remove(1, 3)
		if verdicts, err = e.Match(t.Context(), query("fig", 1)); err != nil || len(verdicts[0].Failed) > 0 {
			t.Errorf("after the stale filter went: %v, %v", verdicts, err)
		}
		if status := statusOf(t, h, "word"); status.Restarts != 0 {
			t.Errorf("the plugin was restarted: %+v", status)
		}
	})
}

func TestVerdictsStayRightThroughKillsAndReplacements(t *testing.T) {
	t.Parallel()
	h := newHost(t, Config{})
	e := h.Engine("word")
	const workers = 4
	var rounds [workers]atomic.Int64
	var stop atomic.Bool
	var running sync.WaitGroup
	defer running.Wait()
	defer stop.Store(true)
	for worker := range workers {
		running.Go(func() {
			random, set := rand.New(rand.NewPCG(1, uint64(worker))), sdk.SetID(worker)
			var held []sdk.FilterID
			for id := sdk.FilterID(worker << 32); !stop.Load(); id++ {
				if at := random.IntN(100); at < len(held) {
					e.Remove(set, held[at])
					held = slices.Delete(held, at, at+1)
				} else {
					e.Add(set, id, "apple")
					held = append(held, id)
				}
				wantMatched(t, e, query("apple", set), held...)
				rounds[worker].Add(1)
			}
		})
	}
	for life := range 6 {
		eventually(t, "the plugin is back", func() bool { s := statusOf(t, h, "word"); return s.State == Running && s.Restarts == life })
		for worker := range workers {
			enough := rounds[worker].Load() + 20
			eventually(t, "every worker has gone on", func() bool { return rounds[worker].Load() >= enough })
		}
		if life%2 == 0 {
			kill(t, h, "word")
		} else {
			_, err := h.Restart(t.Context(), "word")
			must(t, err)
		}
	}
}

func TestUninstalledEngineFailsAtOnceAndCanBeInstalledLater(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	h := newHost(t, Config{Dir: dir, Mode: Linked})
	h.patience = time.Hour
	e := h.Engine("geo")
	e.Add(1, 1, "apple")
	_, err := e.Match(t.Context(), query("apple", 1))
	wantError(t, err, "(2551)", "graftmq-selector-geo", dir, "delete the subscriptions")
	eventually(t, "it is listed as missing", func() bool { return statusOf(t, h, "geo").State == Missing })
	if h.HasSelector("geo") {
		t.Error("HasSelector is true before the installation")
	}

	install(t, dir, "graftmq-selector-geo", `exec "$TEST" word`)
	wantMatched(t, e, query("apple", 1), 1)
	if status := statusOf(t, h, "geo"); !h.HasSelector("geo") || status.Mode != Process {
		t.Errorf("after the installation: %+v", status)
	}
}

func TestEngineThatHasNeverRunFailsAtItsNextStart(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	install(t, dir, "graftmq-selector-geo", `echo no map found >&2; exit 3`)
	h := newHost(t, Config{Dir: dir, Selectors: map[string]sdk.Settings{"geo": {"unit": "km"}}})
	h.patience = time.Hour
	eventually(t, "it has failed", func() bool { return statusOf(t, h, "geo").LastError != "" })
	wantError(t, h.Engine("geo").Check(t.Context(), "apple"), "(2551)", "exit status 3", "no map found")
	if status := statusOf(t, h, "geo"); status.Healthy || status.State != Restarting {
		t.Errorf("got %+v", status)
	}
}

func TestEngineThatDoesNotComeBackFailsAfterAWait(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	install(t, dir, "graftmq-selector-geo", `exec "$TEST" word`)
	h := newHost(t, Config{Dir: dir})
	must(t, h.Engine("geo").Check(t.Context(), "apple"))
	h.patience = 50 * time.Millisecond
	install(t, dir, "graftmq-selector-geo", `echo no map found >&2; exit 3`)
	kill(t, h, "geo")
	eventually(t, "it has failed", func() bool { return strings.Contains(statusOf(t, h, "geo").LastError, "no map found") })
	wantError(t, h.Engine("geo").Check(t.Context(), "apple"), "(2551)", "no map found")
}

func TestBadReplacementLeavesTheOldOneServing(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	install(t, dir, "graftmq-selector-geo", `exec "$TEST" word`)
	h := newHost(t, Config{Dir: dir})
	e := h.Engine("geo")
	e.Add(1, 1, "apple")
	wantMatched(t, e, query("apple", 1), 1)
	old := statusOf(t, h, "geo")

	for script, want := range map[string]string{
		`exit 1`:             "is no plugin",
		`exec "$TEST" wal`:   "is a storage plugin",
		`exec "$TEST" picky`: `refuses "apple", which is in use`,
	} {
		install(t, dir, "graftmq-selector-geo", script)
		status, err := h.Restart(t.Context(), "selector/geo")
		wantError(t, err, "the old one is still serving", want)
		if !reflect.DeepEqual(status, old) {
			t.Errorf("after %q: %+v, want %+v", script, status, old)
		}
		wantMatched(t, e, query("apple", 1), 1)
	}
}
