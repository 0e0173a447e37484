package rpc

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/graftmq/graftmq/sdk"
	"github.com/graftmq/graftmq/sdk/internal/pb"
	"github.com/graftmq/graftmq/sdk/internal/wire"
)

var errWindow = sdk.Errorf(sdk.ReasonOptionsError,
	"the client sent past its window of %d unanswered messages or %d bytes", sendWindowCount, sendWindowBytes)

// batches spares allocating half a kilobyte for each message.
var batches = sync.Pool{New: func() any { return new(sdk.Transaction) }}

func (s *servedSession) send(a arrival) error {
	if a.sends.count > sendWindowCount || s.windowIsFull() {
		return errWindow
	}
	tx := batches.Get().(*sdk.Transaction)
	tx.Sends = slices.Grow(tx.Sends, a.sends.count)
	if err := s.stream.reader.decode(a, tx); err != nil {
		return err
	}
	s.queueSends(a.Call, a.sends, func(done func([]sdk.Result, error)) {
		// The broker may answer before it returns, and is done with the batch only after both.
		var users atomic.Int32
		users.Store(2)
		release := func() {
			if users.Add(-1) == 0 {
				clear(tx.Sends)
				*tx = sdk.Transaction{Sends: tx.Sends[:0]}
				batches.Put(tx)
			}
		}
		s.session.Send(s.ctx, tx.Sends, func(results []sdk.Result) {
			done(results, nil)
			release()
		})
		release()
	})
	return nil
}

func (s *servedSession) settle(a arrival) error {
	if a.sends.count > 0 {
		return sdk.Errorf(sdk.ReasonOptionsError, "a settle request has sends; use commit for both")
	}
	tx := sdk.Transaction{Settlements: make([]sdk.Settlement, 0, a.entries)}
	if err := s.stream.reader.decode(a, &tx); err != nil {
		return err
	}
	if a.Call == 0 {
		s.session.Settle(tx.Settlements, nil)
		return nil
	}
	done := s.expectAnswer(a.Call, load{})
	s.session.Settle(tx.Settlements, func(err error) { done(nil, err) })
	return nil
}

// A stagedCommit collects the parts of a transaction.
type stagedCommit struct {
	tx      sdk.Transaction
	sends   load
	entries int
	bytes   int
	refusal error
}

func (s *servedSession) commit(a arrival) error {
	if s.staged == nil {
		s.staged = new(stagedCommit)
	}
	staged := s.staged
	if a.sends.count > 0 && s.windowIsFull() {
		return errWindow
	}
	staged.sends.add(a.sends)
	staged.entries += a.entries
	staged.bytes += len(a.encoded)
	// The broker applies the exact limit on bytes. Twice that allows for the encoding, and still bounds memory.
	if staged.refusal == nil {
		staged.refusal = checkTransaction(s.session.Info(), staged.sends.count, staged.entries, staged.bytes/2)
	}
	if staged.refusal != nil {
		staged.tx = sdk.Transaction{}
	} else {
		staged.tx.Sends = slices.Grow(staged.tx.Sends, a.sends.count)
		if err := s.stream.reader.decode(a, &staged.tx); err != nil {
			return err
		}
	}
	if a.GetCommit().GetMore() {
		return nil
	}
	s.staged = nil
	staged.tx.Publisher, staged.tx.Sequence = a.GetCommit().GetPublisher(), a.GetCommit().GetSequence()
	apply := func(done func([]sdk.Result, error)) {
		if staged.refusal != nil {
			done(nil, staged.refusal)
			return
		}
		s.session.Commit(s.ctx, staged.tx, done)
	}
	if staged.sends.count == 0 {
		apply(s.expectAnswer(a.Call, load{}))
	} else {
		s.queueSends(a.Call, staged.sends, apply)
	}
	return nil
}

func checkTransaction(info sdk.SessionInfo, sends, entries, bytes int) error {
	switch {
	case sends > info.MaxTransactionMessages:
		return sdk.Errorf(sdk.ReasonTransactionTooLarge,
			"the transaction has more than MAXUMSGS(%d) messages; commit sooner", info.MaxTransactionMessages)
	case entries > maxEntries:
		return sdk.Errorf(sdk.ReasonTransactionTooLarge, "the transaction has more than %d parts; commit sooner", maxEntries)
	case bytes > info.MaxTransactionBytes:
		return sdk.Errorf(sdk.ReasonTransactionTooLarge,
			"the transaction has more than %d bytes; commit sooner", info.MaxTransactionBytes)
	}
	return nil
}

func (s *servedSession) windowIsFull() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.sending.fillsWindow()
}

// expectAnswer returns the function that answers a call and takes its sends out of the window.
func (s *servedSession) expectAnswer(call uint64, sends load) func([]sdk.Result, error) {
	s.unanswered.Add(1)
	return func(results []sdk.Result, err error) {
		s.mu.Lock()
		s.sending.remove(sends)
		s.mu.Unlock()
		if s.ctx.Err() != nil {
			results = slices.Clone(results)
			for i := range results {
				results[i].Err = s.explain(results[i].Err)
			}
		}
		s.answer(call, response{head: &pb.Response{Error: wire.ErrorToProto(s.explain(err))}, results: results})
		s.unanswered.Done()
	}
}

// explain replaces the error of a call that the session's end cut short by the reason that it ended.
func (s *servedSession) explain(err error) error {
	if err != nil && s.ctx.Err() != nil && sdk.ReasonOf(err) == sdk.ReasonUnexpected {
		return context.Cause(s.ctx)
	}
	return err
}

func (s *servedSession) queueSends(call uint64, sends load, apply func(done func([]sdk.Result, error))) {
	sends.count = max(sends.count, 1) // An empty request counts too, so that the window bounds the lane.
	done := s.expectAnswer(call, sends)
	s.mu.Lock()
	defer s.mu.Unlock()
	s.sending.add(sends)
	s.lane = append(s.lane, func() {
		// Once one send has been cut short no later one may succeed, or a resend would find a gap.
		if s.ctx.Err() != nil {
			done(nil, context.Cause(s.ctx))
			return
		}
		apply(done)
	})
	if len(s.lane) == 1 {
		go s.runLane(s.lane[0])
	}
}

func (s *servedSession) runLane(work func()) {
	for work != nil {
		work()
		s.mu.Lock()
		s.lane[0], work = nil, nil
		if s.lane = s.lane[1:]; len(s.lane) > 0 {
			work = s.lane[0]
		} else {
			s.lane = nil
		}
		s.mu.Unlock()
	}
}

// afterSends returns a channel that is closed once the broker has taken the sends made so far, or nil if it has.
func (s *servedSession) afterSends() <-chan struct{} {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.lane) == 0 {
		return nil
	}
	reached := make(chan struct{})
	s.lane = append(s.lane, func() { close(reached) })
	return reached
}
