package history

import (
	"math"
	"time"

	"go.opentelemetry.io/otel/trace"

	"github.com/graftmq/graftmq/internal/monitor"
	"github.com/graftmq/graftmq/internal/notice"
	"github.com/graftmq/graftmq/internal/queue"
)

// Tend is called once a second, and has each history keep to its limits.
func (s *Set) Tend(step monitor.Step) {
	for _, h := range s.byTopic {
		h.readLimits()
		if count, bytes := h.Size(); bytes > h.limit || count > 0 && s.Monitor.Now().Sub(h.oldest) > h.window {
			h.startTrimming()
		}
		step()
	}
}

func (h *History) startTrimming() {
	m := h.set.Monitor
	if h.trimming || m.Now().Before(h.restUntil) {
		return
	}
	h.trimming = true
	m.Background(func(y monitor.Yield) {
		more, err := true, error(nil)
		for more && err == nil && !h.queue.Deleted() {
			more, err = h.trimPage(y)
			m.NoteProgress()
			y.Pause()
		}
		if h.trimming = false; err != nil && m.Stopping() == nil {
			h.restUntil = m.Now().Add(time.Minute)
			h.set.Log.Error("a history cannot be read, so it outgrows its limits", "event", "store", "topic_object", h.Object, "queue", h.queue.Name, "cause", err)
		}
		m.NoteProgress()
	})
}

// trimPage removes the oldest publications. Age removes none that a replay has yet to come to, but size does.
func (h *History) trimPage(y monitor.Yield) (more bool, _ error) {
	const pageSize = 4096
	// Going a little below the limit saves starting again for each publication.
	target := h.limit - h.limit/64
	oversize, cutoff := h.bytes() > target, h.set.Monitor.Now().Add(-h.window)
	first, found, err := h.queue.First(y, at(0), at(math.MaxUint64))
	if err != nil || !found {
		return false, err
	}
	tooOld := func(e queue.Entry) bool { return e.Arrived.Time().Before(cutoff) && e.Sequence < h.neededFrom() }
	if h.oldest = first.Arrived.Time(); !oversize && !tooOld(first) {
		return false, nil
	}
	limit, wants := pageSize, tooOld
	if oversize {
		limit, wants = min((h.bytes()-target)/first.Ref().Size+1, pageSize), nil
	}
	page, err := h.queue.ReadPage(y, first.Position(), at(math.MaxUint64), max(limit, 1), wants)
	defer page.Close() //nolint:staticcheck // A page is closed whatever the outcome.
	for _, e := range page.Entries {
		if !tooOld(e) && h.bytes() <= target {
			break
		}
		if more = true; page.Has(e) {
			h.tellReaders(e)
			page.Remove(e)
		} else {
			more = false // It has expired, and its queue removes it.
		}
		for range 1 + len(h.readers) {
			y.Step()
		}
	}
	return more, err
}

func (h *History) neededFrom() uint64 {
	from := uint64(math.MaxUint64)
	for r := range h.readers {
		from = min(from, r.progress.From)
	}
	return from
}

// tellReaders counts a publication as missed by each replay that could have wanted it. No selector is asked.
func (h *History) tellReaders(e queue.Entry) {
	for r := range h.readers {
		if e.Sequence < max(r.progress.From, r.inHand) || e.Sequence > r.progress.Newest || !r.wants(e, r.since(h)) {
			continue
		}
		n := notice.Notice{Kind: notice.Overtaken, Limit: "HISTSIZE", Subscription: r.terms.Name}
		if q := r.Queue(); q != nil {
			n.Queue = q.Name
			q.NoteMissed(1, e.Stored())
		}
		h.set.Notices.Post(n, trace.SpanContext{})
	}
}
