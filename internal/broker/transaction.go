package broker

import (
	"cmp"
	"context"

	"github.com/graftmq/graftmq/internal/dedup"
	"github.com/graftmq/graftmq/internal/format"
	"github.com/graftmq/graftmq/internal/validate"
	"github.com/graftmq/graftmq/sdk"
)

const maxTransactionBytes = 128 << 20

// Commit implements [sdk.Session].
func (s *Session) Commit(ctx context.Context, tx sdk.Transaction, done func([]sdk.Result, error)) {
	var batch []Publication
	// A transaction that sends nothing does not queue behind sends that are being slowed.
	if len(tx.Sends) > 0 {
		s.sending.Lock()
		defer s.sending.Unlock()
		batch = s.prepareAll(tx.Sends)
		defer s.recycle(batch)
	}
	s.commit(ctx, tx, batch, nil, done)
}

// commit starts again with the transaction's remote work, if it finds some.
func (s *Session) commit(ctx context.Context, tx sdk.Transaction, batch []Publication, enlisted RemoteWork, done func([]sdk.Result, error)) {
	b, remote, stores, storedIn := s.broker, enlisted, false, uint64(0)
	failure := b.checkTransaction(&tx, batch)
	if failure == nil && remote != nil {
		failure = remote.Prepare(ctx)
	}
	if failure == nil {
		_, err := s.admitSteps(ctx, batch, 1, func(int) (cause RetryCause) {
			recorded := b.journal.Recorded()
			cause, stores, failure = s.admitTransaction(&tx, batch, &remote)
			if b.journal.Recorded() != recorded {
				storedIn = b.journal.Filling()
			}
			return cause
		}, dedup.Number{User: s.principal.User, Publisher: tx.Publisher, Sequence: tx.Sequence})
		failure = s.audited(cmp.Or(err, failure))
	}
	switch {
	case remote != enlisted && len(batch) == 0: // Its caller may be a transport's shared read loop.
		go s.commit(ctx, tx, batch, remote, done)
		return
	case remote != enlisted:
		s.commit(ctx, tx, batch, remote, done)
		return
	case remote != nil && remote.Finish():
		stores = false
	}
	var results []sdk.Result
	if failure == nil {
		results = s.results(batch)
	}
	observer := s.observe(batch)
	s.answer(stores, func(err error) {
		if err := b.journal.OutcomeOf(storedIn, err); err != nil && stores {
			results, failure = nil, err
		}
		observer.Finish(results, failure)
		if done != nil {
			done(results, failure)
		}
	})
}

// checkTransaction needs no lock.
func (b *Broker) checkTransaction(tx *sdk.Transaction, batch []Publication) error {
	if n, limit := len(tx.Sends)+len(tx.Settlements), b.definition.Load().MaxTransactionMessages; n > limit {
		return sdk.Errorf(sdk.ReasonTransactionTooLarge, "the transaction has %d messages and MAXUMSGS is %d; commit sooner, or ALTER QMGR MAXUMSGS(n)", n, limit)
	}
	bytes := 0
	for i := range batch {
		bytes += batch[i].Ref.Size - format.MessageOverhead
	}
	if bytes > maxTransactionBytes {
		return sdk.Errorf(sdk.ReasonTransactionTooLarge, "the transaction has %d bytes and the limit is %d; commit sooner", bytes, maxTransactionBytes)
	}
	return validate.Outcomes(tx.Settlements)
}

// admitTransaction applies everything in tx, or nothing, in the filling batch. stores reports that its answer must wait for that.
func (s *Session) admitTransaction(tx *sdk.Transaction, batch []Publication, remote *RemoteWork) (_ RetryCause, stores bool, _ error) {
	b, number := s.broker, dedup.Number{User: s.principal.User, Publisher: tx.Publisher, Sequence: tx.Sequence}
	repeated, tooOld := b.duplicates.Accepted(number)
	var fresh []*Publication
	var ids map[format.DuplicateID]bool
	for i := range batch {
		p := &batch[i]
		if repeated {
			p.duplicate = true
			continue
		}
		if s.screenRepeats(p); p.id.Wanted() {
			if ids == nil {
				ids = map[format.DuplicateID]bool{}
			}
			p.duplicate, ids[p.id.ID] = p.duplicate || ids[p.id.ID], true
		}
		if !p.duplicate {
			fresh = append(fresh, p)
		}
	}
	holdsAny, holdsStored, notHeld := s.checkHeld(tx.Settlements)
	// Sends that were accepted before say nothing of the rest: their sender may have consumed the same message again.
	if repeated || len(batch) > 0 && len(fresh) == 0 && len(tx.State) == 0 && !holdsAny && ids == nil {
		return NoRetry, true, nil // It committed before, and the answer was lost.
	}
	if err := cmp.Or(tooOld, number.Check(), notHeld, s.client.CheckState(tx.State), checkNumbering(batch)); err != nil {
		return NoRetry, false, err
	}
	if *remote == nil {
		if *remote = b.network.Enlist(s.outbox, tx.Settlements); *remote != nil {
			return GiveUp, false, nil // It must be prepared first.
		}
	}

	stores = holdsStored || *remote != nil || len(tx.State) > 0 && s.client.Kept()
	if cause, refused := b.beginAdmission(s, true).admit(stores, fresh...); cause != NoRetry || refused != nil {
		return cause, false, backedOut(batch, refused)
	}
	stores = stores || len(fresh) > 0 && fresh[0].batch != 0
	b.duplicates.Accept(number, stores)
	b.counts.Duplicates += uint64(len(batch) - len(fresh))
	if *remote != nil {
		(*remote).Decide()
	}
	s.outbox.SettleRemote(tx.Settlements, nil)
	// Settling can make dead letters, and so begin an admission of its own. That is why it comes last.
	recorded := b.journal.Recorded()
	for _, settlement := range tx.Settlements {
		s.outbox.Settle(settlement)
	}
	b.clients.ChangeState(s.client, tx.State)
	return NoRetry, stores || len(fresh) < len(batch) || b.journal.Recorded() != recorded, nil
}

// backedOut words the failure of a transaction, if one of its publications was refused.
func backedOut(batch []Publication, refused *Publication) error {
	for i := range batch {
		if &batch[i] != refused {
			continue
		}
		if failure, ok := refused.Err.(*sdk.Error); ok && len(batch) > 1 { //nolint:errorlint // Only a bare one can be reworded.
			return sdk.Errorf(failure.Reason, "message %d of %d failed, so none was sent: %s", i+1, len(batch), failure.Detail)
		}
		return refused.Err
	}
	return nil
}

// checkHeld fails unless a transaction can settle all those deliveries. It reports whether the session holds any of
// them, and any that is stored.
func (s *Session) checkHeld(settlements []sdk.Settlement) (holdsAny, holdsStored bool, err error) {
	for _, settlement := range settlements {
		e, _, held := s.outbox.Held(settlement.Tag)
		holdsStored = holdsStored || held && e.Stored()
		if held || s.outbox.FetchedBy(settlement.Tag) != nil {
			holdsAny = true
		} else if err == nil {
			err = sdk.Errorf(sdk.ReasonUnknownHandle, "delivery %d is already settled, or went back when its consumer ended; nothing was committed", settlement.Tag)
		}
	}
	return holdsAny, holdsStored, err
}

// checkNumbering keeps a transaction from slipping the same sequence number past duplicate detection twice.
func checkNumbering(batch []Publication) error {
	last := map[string]uint64{}
	for i := range batch {
		if send := batch[i].send; send.Publisher != "" && batch[i].Err == nil {
			if send.Sequence <= last[send.Publisher] {
				return sdk.Errorf(sdk.ReasonOptionsError, "the sequence numbers of publisher %.60q do not rise through the transaction", send.Publisher)
			}
			last[send.Publisher] = send.Sequence
		}
	}
	return nil
}
