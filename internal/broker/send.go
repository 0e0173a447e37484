package broker

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/graftmq/graftmq/core"
	"github.com/graftmq/graftmq/internal/dedup"
	"github.com/graftmq/graftmq/internal/journal"
	"github.com/graftmq/graftmq/internal/monitor"
	"github.com/graftmq/graftmq/internal/queue"
	"github.com/graftmq/graftmq/sdk"
)

// sender is what a session keeps between sends.
type sender struct {
	lastTarget   *Target
	targets      map[targetKey]*Target
	misses       int
	publications []Publication
	fences       dedup.Fences
}

// A RetryCause is why a step of admission is to be taken again.
type RetryCause int

// The causes.
const (
	NoRetry RetryCause = iota
	// NewSelector means that a subscription with a selector appeared after matching, and must be asked.
	NewSelector
	// NoRoomYet means that there will be room once the disk, or the consumer of another broker's messages, has caught up.
	NoRoomYet
	// GiveUp leaves this step, and those after it, untaken.
	GiveUp
)

// Send implements [sdk.Session].
func (s *Session) Send(ctx context.Context, sends []sdk.Send, done func([]sdk.Result)) {
	s.sending.Lock()
	defer s.sending.Unlock()
	batch := s.prepareAll(sends)
	defer s.recycle(batch)
	admitted, err := s.admitSteps(ctx, batch, len(batch), func(i int) RetryCause { return s.admitOne(&batch[i]) })
	for i := admitted; i < len(batch); i++ {
		batch[i].Err = err
	}

	// These are the sends whose answers depend on a commit. A duplicate's was some earlier one.
	type awaited struct {
		index int
		batch uint64
	}
	var waiting []awaited
	var last uint64
	for i := range batch {
		if p := &batch[i]; p.batch != 0 || p.duplicate {
			waiting, last = append(waiting, awaited{i, p.batch}), max(last, cmp.Or(p.batch, journal.Everything))
		}
	}
	j, results, observer := s.broker.journal, s.results(batch), s.observe(batch)
	j.Answer(&s.answers, last, func(err error) {
		for _, send := range waiting {
			if err := j.OutcomeOf(send.batch, err); err != nil {
				results[send.index] = sdk.Result{Err: err}
			}
		}
		observer.Finish(results, nil)
		if done != nil {
			done(results)
		}
	})
}

// answer calls done after the session's earlier answers and, if stored is set, once all that is recorded is on disk. It
// runs without the lock.
func (s *Session) answer(stored bool, done func(error)) {
	var batch uint64
	if stored {
		batch = journal.Everything
	}
	s.broker.journal.Answer(&s.answers, batch, done)
}

func (s *Session) recycle(batch []Publication) {
	const worthKeeping = 1024
	clear(batch)
	if cap(batch) <= worthKeeping {
		s.sender.publications = batch[:0]
	}
}

func (s *Session) results(batch []Publication) []sdk.Result {
	results := make([]sdk.Result, len(batch))
	var audited error
	for i := range batch {
		results[i] = batch[i].result()
		if err := results[i].Err; err != nil && err != audited { //nolint:errorlint // A target refuses each send with the very same value.
			audited = s.audited(err)
		}
	}
	return results
}

// admitSteps matches a batch, and then takes the lock and calls step for 0, 1 and so on. A step that must be retried is
// called again, once the publications from that index on are matched afresh or there may be room. It returns how many
// steps are done. others are numbers that the steps look up, besides those of the batch.
func (s *Session) admitSteps(ctx context.Context, batch []Publication, steps int, step func(i int) RetryCause, others ...dedup.Number) (done int, _ error) {
	const fairAttempts = 3
	b, overtaken := s.broker, 0
	for {
		s.match(ctx, batch[done:])
		y := b.monitor.Lock()
		unread := s.pageIn(ctx, y, batch[done:], others)
		if overtaken >= fairAttempts {
			b.selectorsHeldOff--
			b.monitor.NoteProgress()
		}
		cause, err := NoRetry, cmp.Or(s.failure(), unread)
		for err == nil && done < steps {
			if cause = step(done); cause != NoRetry {
				break
			}
			done++
		}
		var progress <-chan struct{}
		switch cause {
		case NoRoomYet:
			progress, overtaken = b.monitor.NextProgress(), 0
		case NewSelector:
			overtaken++
			if overtaken >= fairAttempts {
				b.selectorsHeldOff++
			}
		}
		b.monitor.Unlock()

		switch cause {
		case NewSelector:
			// All are matched again, since a new subscriber that gets one must not miss those behind it.
			for i := done; i < len(batch); i++ {
				batch[i].Rematch()
			}
		case NoRoomYet:
			select {
			case <-progress:
			case <-time.After(queue.StallAfter / 8): // to notice a consumer stalling
			case <-s.outbox.Done():
			case <-ctx.Done():
				return done, ctx.Err()
			}
		default:
			return done, err
		}
	}
}

// pageIn has the retained publications, sequence numbers and duplicate ids that a batch needs in memory, all at once.
func (s *Session) pageIn(ctx context.Context, y monitor.Yield, batch []Publication, others []dedup.Number) (err error) {
	var ids []*dedup.Lookup
	for i := range batch {
		if batch[i].id.Wanted() {
			ids = append(ids, &batch[i].id)
		}
	}
	for b, again := s.broker, true; again && err == nil; {
		b.loadRetained(y, batch)
		if again = b.duplicates.Paged(); again {
			again, err = b.duplicates.PageIn(ctx, y, s.numbers(batch, others))
		}
		if !again && err == nil && ids != nil {
			again, err = b.takenIDs.PageIn(ctx, y, ids)
		}
	}
	return err
}

func (s *Session) numbers(batch []Publication, others []dedup.Number) []dedup.Number {
	numbers := slices.Clone(others)
	for i := range batch {
		if send := batch[i].send; send != nil && send.Publisher != "" {
			numbers = append(numbers, s.numberOf(send))
		}
	}
	return numbers
}

func (s *Session) match(ctx context.Context, batch []Publication) {
	publications := make([]*core.Publication, 0, len(batch))
	for i := range batch {
		if p := &batch[i].Publication; p.Topic != nil {
			publications = append(publications, p)
		}
	}
	s.broker.router.Match(ctx, publications)
}

// awaitSenders comes before a selector is added. It waits for the senders that new selectors have kept overtaking.
func (b *Broker) awaitSenders(ctx context.Context, y monitor.Yield, selection core.Selection) error {
	for selection.Engine != "" && b.selectorsHeldOff > 0 {
		if err := y.Await(ctx, b.monitor.NextProgress()); err != nil {
			return err
		}
	}
	return nil
}

// screenRepeats marks a send that has been accepted before, and fences off one that would overtake an earlier failure.
func (s *Session) screenRepeats(p *Publication) {
	if p.duplicate = p.id.Wanted() && s.broker.takenIDs.Taken(&p.id); p.duplicate || p.send.Publisher == "" {
		return
	}
	var err error
	if p.duplicate, err = s.broker.duplicates.Accepted(s.numberOf(p.send)); err != nil {
		p.Err = err
	}
	switch {
	case p.duplicate: // It succeeds whatever the engines said, and so never comes again.
	case p.Err != nil && sdk.ReasonOf(p.Err) == sdk.ReasonSelectionUnavailable:
		s.sender.fences.Raise(p.Target.key.Destination, s.numberOf(p.send))
	default:
		s.checkFence(p)
	}
}

// checkFence needs no lock.
func (s *Session) checkFence(p *Publication) {
	if len(s.sender.fences) > 0 {
		p.Err = cmp.Or(p.Err, s.sender.fences.Check(p.Target.key.Destination, s.numberOf(p.send)))
	}
}
