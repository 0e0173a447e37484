package core

import (
	"cmp"
	"context"
	"math"
	"slices"
	"time"

	"github.com/graftmq/graftmq/sdk"
)

// sender is what a session keeps between sends.
type sender struct {
	lastTarget   *target
	targets      map[targetKey]*target
	publications []publication
	// fences holds, for each stream that had a retryable failure, the sequence number to be sent again.
	fences map[stream]uint64
}

// A stream is one publisher's messages to one destination.
type stream struct {
	publisher   string
	destination sdk.Destination
}

// A hindrance is what stopped a round of admission.
type hindrance int

const (
	unhindered hindrance = iota
	// overtaken means that a subscription with a selector appeared after matching, and must be asked.
	overtaken
	// slowed means that there will be room once a consumer, or the journal, has caught up.
	slowed
)

// An awaitedSend is one of a batch whose answer depends on a commit.
type awaitedSend struct {
	index int
	group uint64
}

// Send implements [sdk.Session].
func (s *Session) Send(ctx context.Context, batch []sdk.Send, done func([]sdk.Result)) {
	b := s.broker
	s.sending.Lock()
	defer s.sending.Unlock()
	all := s.prepareAll(batch)
	defer s.recycle(all)

	rest := all
	err := s.admitting(ctx, func() []publication { return rest }, func() hindrance {
		for ; len(rest) > 0; rest = rest[1:] {
			if hindrance := b.admitOne(s, &rest[0]); hindrance != unhindered {
				return hindrance
			}
		}
		return unhindered
	})
	for i := range rest {
		rest[i].err = err
	}

	results, watch := s.results(all), s.watch(all)
	var awaited []awaitedSend
	var last uint64
	for i := range all {
		if all[i].stores || all[i].duplicate {
			awaited = append(awaited, awaitedSend{i, all[i].group})
			last = max(last, cmp.Or(all[i].group, everyGroup))
		}
	}
	s.answerAfter(last, func(err error) {
		for _, send := range awaited {
			if err := b.fateOf(send.group, err); err != nil {
				results[send.index] = sdk.Result{Err: err}
			}
		}
		watch.finish(results, nil)
		if done != nil {
			done(results)
		}
	})
}

func (s *Session) prepareAll(batch []sdk.Send) []publication {
	all := slices.Grow(s.sender.publications, len(batch))[:len(batch)]
	now, ids := time.Now(), s.broker.ids.take(len(batch))
	for i := range batch {
		s.prepare(&all[i], &batch[i], now, ids[i*idBytes:(i+1)*idBytes:(i+1)*idBytes])
		s.checkFence(&all[i])
		if s.broker.options.Tracer != nil {
			s.startTrace(&all[i])
		}
	}
	return all
}

func (s *Session) recycle(all []publication) {
	const worthKeeping = 1024
	if clear(all); cap(all) <= worthKeeping {
		s.sender.publications = all[:0]
	}
}

func (s *Session) results(all []publication) []sdk.Result {
	results := make([]sdk.Result, len(all))
	var audited error
	for i := range all {
		results[i] = all[i].result()
		if err := results[i].Err; err != nil && err != audited { //nolint:errorlint // A target refuses each send with the very same value.
			audited = s.broker.audited(s.principal, err)
		}
	}
	return results
}

// admitting matches what is pending and calls admit under the lock, again and again until nothing hinders it.
func (s *Session) admitting(ctx context.Context, pending func() []publication, admit func() hindrance) error {
	b := s.broker
	for attempts := 0; ; attempts++ {
		const fairAttempts = 3
		gated := attempts >= fairAttempts
		if gated {
			b.filterGate.RLock()
		}
		s.match(ctx, pending())

		b.lock()
		hindrance, err := unhindered, s.failure()
		if err == nil {
			hindrance = admit()
		}
		var room <-chan struct{}
		if hindrance == slowed {
			room, attempts = b.memory.awaitRoom(), 0
		}
		b.unlock()
		if gated {
			b.filterGate.RUnlock()
		}

		switch hindrance {
		case unhindered:
			return err
		case overtaken:
			// All are matched again, since a new subscriber that gets one must not miss those behind it.
			rest := pending()
			for i := range rest {
				rest[i].matched = false
			}
		case slowed:
			select {
			case <-room:
			case <-time.After(stallAfter / 8): // to notice a consumer stalling
			case <-s.done:
			case <-ctx.Done():
				return ctx.Err()
			}
		}
	}
}

// answer takes the lock, and calls done after the session's earlier answers, and after a commit if one is needed.
func (s *Session) answer(needsCommit bool, done func(error)) {
	if needsCommit {
		s.answerAfter(everyGroup, done)
	} else {
		s.answerAfter(0, done)
	}
}

// everyGroup stands for all that has been recorded so far.
const everyGroup = math.MaxUint64

// answerAfter is answer for work that lies in the groups up to last, or in none if that is zero. The group may have
// been sealed since admission, and the answer then does not wait for the next.
func (s *Session) answerAfter(last uint64, done func(error)) {
	b, j := s.broker, &s.broker.journal
	if last == 0 && s.unanswered.Load() == 0 {
		done(nil)
		return
	}
	b.lock()
	err, later := b.stopped, false
	if s.unanswered.Load() > 0 || last > j.committed && !j.idle() {
		g := j.filling
		if j.sealed != nil && max(last, s.answeredIn) <= j.sealed.number {
			g = j.sealed
		}
		g.urgent, s.answeredIn = true, g.number
		s.unanswered.Add(1)
		later = b.whenCommitted(&g.senders, func(err error) {
			done(err)
			s.unanswered.Add(-1)
		})
		if !later {
			s.unanswered.Add(-1)
		}
	} else {
		err = nil // the commit has come and gone
	}
	b.unlock()
	if !later {
		done(err)
	}
}

// keepOrder fences off the sends behind one that is to be sent again. It is not for a duplicate, which succeeds
// whatever the engines said and so never comes again.
func (s *Session) keepOrder(p *publication) {
	if p.err != nil && sdk.ReasonOf(p.err) == sdk.ReasonSelectionUnavailable {
		s.raiseFence(p)
	} else {
		s.checkFence(p)
	}
}

// checkFence fails a send that would overtake an earlier one that is to be sent again.
func (s *Session) checkFence(p *publication) {
	if len(s.sender.fences) == 0 {
		return
	}
	key := p.stream()
	first, fenced := s.sender.fences[key]
	switch {
	case !fenced:
	case p.send.Sequence <= first:
		delete(s.sender.fences, key)
	case p.err == nil:
		p.err = sdk.Errorf(sdk.ReasonSelectionUnavailable, "message %d of this publisher failed for want of a selector engine; send it again first", first)
	}
}

func (s *Session) raiseFence(p *publication) {
	if p.send.Publisher == "" {
		return
	}
	if s.sender.fences == nil {
		s.sender.fences = map[stream]uint64{}
	}
	if _, fenced := s.sender.fences[p.stream()]; !fenced {
		s.sender.fences[p.stream()] = p.send.Sequence
	}
}

func (p *publication) stream() stream { return stream{p.send.Publisher, p.target.Destination} }
