package plugins

import (
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/graftmq/graftmq/sdk"
)

func TestMessageThatCrashesThePluginIsKeptFromIt(t *testing.T) {
	t.Parallel()
	h := newHost(t, Config{})
	e := h.Engine("word")
	e.Add(1, 1, "apple")
	var stop atomic.Bool
	var bystanders sync.WaitGroup
	defer bystanders.Wait()
	defer stop.Store(true)
	for range 4 {
		bystanders.Go(func() {
			for !stop.Load() && !t.Failed() {
				verdicts, err := e.Match(t.Context(), slices.Concat(query("fig", 1), query("apple", 1)))
				if err != nil || len(verdicts[0].Matched) != 0 || len(verdicts[1].Matched) != 1 {
					t.Errorf("a bystander got %v, %v", verdicts, err)
				}
			}
		})
	}

	_, err := e.Match(t.Context(), slices.Concat(query("apple", 1), query("exit", 1), query("fig", 1)))
	wantError(t, err, "(2551)", "failed 3 times on this request", "exit status 7")
	retry := query("exit", 1)
	retry[0].Message.Timestamp, retry[0].Message.ID = time.Now(), []byte("another")
	_, err = e.Match(t.Context(), retry)
	wantError(t, err, "(2551)", "is spared it", "exit status 7")
	wantMatched(t, e, query("apple", 1), 1)
	if status := statusOf(t, h, "word"); status.Restarts != maxCasualties {
		t.Errorf("got %+v", status)
	}

	_, err = h.Restart(t.Context(), "word")
	must(t, err)
	_, err = e.Match(t.Context(), retry)
	wantError(t, err, "failed 3 times on this request")
}

func TestBansExpireAndGrow(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var q quarantine
		about := func(kind string) request {
			m := &sdk.Message{Properties: map[string]any{"kind": kind, "crates": int64(5), "traceparent": time.Now().String()}}
			return request{items: 1, identify: func(int) fingerprint { return fingerprintOf("", m) }}
		}
		for _, seconds := range []time.Duration{5, 20, 80, 320, 600, 600} {
			q.add(about("Gala").identify(0), errors.New("a worm"))
			time.Sleep(seconds*time.Second - 1)
			wantError(t, q.check(about("Gala")), "a worm")
			must(t, q.check(about("Fuji")))
			time.Sleep(2 * time.Nanosecond)
			must(t, q.check(about("Gala")))
		}
	})
}
