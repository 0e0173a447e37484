package partition

import (
	"cmp"
	"context"
	"crypto/rand"
	"slices"

	"github.com/graftmq/graftmq/internal/broker"
	"github.com/graftmq/graftmq/internal/network/routing"
	"github.com/graftmq/graftmq/sdk"
)

// A transaction is the coordinator's side of a two-phase commit with presumed abort:
//
//  1. Each point stores which messages the transaction settles, and keeps them from other consumers.
//  2. The coordinator stores its decision, in one commit with the transaction's sends and local settlements.
//  3. The points apply it, and the coordinator forgets it.
//
// resolve.go finishes what a crash or a broken link has interrupted. The methods run on the committing client's goroutine.
type transaction struct {
	service  *service
	id       string
	shares   []routing.Share
	branches []*branch
	decided  bool
}

// A branch is the deliveries of a transaction that came by one attachment. Its remote consumer lasts until it is finished.
type branch struct {
	consumer *remoteConsumer
	point    *pointConsumer
	via      *attachment
	holds    []*heldDelivery
	// settlements have the point's tags.
	settlements []sdk.Settlement

	prepared bool
	// failure is set if the point may be left holding them in doubt.
	failure error
}

// idLength gives 100 random bits, in letters and digits that MQSC takes without quotes.
const idLength = 20

// Coordinate implements [routing.Fetcher].
func (rc *remoteConsumer) Coordinate(shares []routing.Share) broker.RemoteWork {
	return &transaction{service: rc.service, id: rand.Text()[:idLength], shares: shares}
}

// Prepare implements [broker.RemoteWork].
func (tx *transaction) Prepare(ctx context.Context) error {
	tx.service.setRunning(tx.id, true)
	for _, share := range tx.shares {
		branches, err := share.Fetcher.(*remoteConsumer).enlist(share.Settlements)
		if err != nil {
			return err
		}
		tx.branches = append(tx.branches, branches...)
	}
	ctx, cancel := context.WithTimeout(ctx, reconnectTimeout)
	defer cancel()
	return cmp.Or(inParallel(tx.branches, func(b *branch) error { return b.prepare(ctx, tx.id) })...)
}

func (b *branch) prepare(ctx context.Context, id string) error {
	answer := make(chan error, 1)
	b.via.session.Commit(ctx, sdk.Transaction{Publisher: id, Settlements: b.settlements}, func(_ []sdk.Result, err error) { answer <- err })
	var err error
	select {
	case err = <-answer:
	case <-ctx.Done():
		err = sdk.Errorf(sdk.ReasonBrokerUnavailable, "it did not answer in time")
	case <-b.consumer.service.life.Done():
		err = b.consumer.service.errStopping()
	}
	switch {
	case err == nil:
		b.prepared = true
		return nil
	case sdk.ReasonOf(err) == sdk.ReasonNotAuthorized: // An earlier release refuses every commit so.
		b.failure = sdk.Errorf(sdk.ReasonNoTransaction, "the point of %s at %s runs an earlier release, which cannot take part in a transaction here, so nothing was committed; upgrade %[2]s, or consume there",
			b.point.queue, b.point.broker)
	default:
		b.failure = b.point.errBackedOut(detailOf(err))
	}
	return b.failure
}

func (pc *pointConsumer) errBackedOut(cause string) error {
	return sdk.Errorf(sdk.ReasonBackedOut, "the point of %s at %s could not take part in the transaction, so nothing was committed: %s", pc.queue, pc.broker, cause)
}

// points lists those that have prepared.
func (tx *transaction) points() (points []routing.Party) {
	for _, b := range tx.branches {
		if b.prepared && !slices.Contains(points, b.via.at) {
			points = append(points, b.via.at)
		}
	}
	return points
}

// Decide implements [broker.RemoteWork].
func (tx *transaction) Decide() {
	tx.decided = true
	tx.service.node.Table().Decide(tx.id, tx.points())
}

// Finish implements [broker.RemoteWork].
func (tx *transaction) Finish() (onDisk bool) {
	s := tx.service
	if tx.decided {
		_, err := s.node.Table().Decided(s.life, tx.id)
		onDisk = err == nil
	}
	var told []routing.Party
	points := tx.points()
	if onDisk || !tx.decided {
		for i, err := range inParallel(points, func(p routing.Party) error { return s.tell(s.life, p, tx.id, tx.decided) }) {
			if err == nil {
				told = append(told, points[i])
			}
		}
	}
	if onDisk {
		s.node.Table().Confirmed(tx.id, told...)
	}
	if s.setRunning(tx.id, false); tx.decided && len(told) < len(points) {
		s.unresolved.Raise()
	}
	for _, b := range tx.branches {
		if b.prepared && !tx.decided && !slices.Contains(told, b.via.at) {
			b.failure = b.point.errBackedOut("it could not be told that the transaction was backed out")
		}
		b.consumer.resume(func() { b.finish(tx.decided) })
	}
	return onDisk
}

// enlist sets deliveries aside for a transaction, all or none. It is called from another goroutine than the remote consumer's.
func (rc *remoteConsumer) enlist(settlements []sdk.Settlement) (branches []*branch, err error) {
	done := make(chan struct{})
	select {
	case rc.inbox <- func() {
		defer close(done)
		if err = rc.checkEnlist(settlements); err == nil {
			branches = rc.branchesOf(settlements)
			rc.awaited += len(branches)
		}
	}:
		<-done
		return branches, err
	case <-rc.finished:
		return nil, errNotHeld(settlements[0].Tag)
	}
}

func errNotHeld(tag sdk.DeliveryTag) error {
	return sdk.Errorf(sdk.ReasonUnknownHandle, "delivery %d is already settled, is in another transaction, or went back when its consumer ended; nothing was committed", tag)
}

func (rc *remoteConsumer) checkEnlist(settlements []sdk.Settlement) error {
	for _, settlement := range settlements {
		switch h := rc.held[settlement.Tag]; {
		case h == nil || h.enlisted || h.committed || rc.ended:
			return errNotHeld(settlement.Tag)
		case h.via != h.point.link:
			return h.point.errBackedOut("it has taken back a message since the link to it broke, and will deliver that again")
		}
	}
	return nil
}

func (rc *remoteConsumer) branchesOf(settlements []sdk.Settlement) (branches []*branch) {
	for _, settlement := range settlements {
		h := rc.held[settlement.Tag]
		i := slices.IndexFunc(branches, func(b *branch) bool { return b.via == h.via })
		if i < 0 {
			i, branches = len(branches), append(branches, &branch{consumer: rc, point: h.point, via: h.via})
		}
		b := branches[i]
		h.enlisted, b.holds = true, append(b.holds, h)
		b.settlements = append(b.settlements, sdk.Settlement{Tag: h.tag, Outcome: settlement.Outcome})
	}
	return branches
}

// finish runs on the remote consumer's goroutine.
func (b *branch) finish(committed bool) {
	rc := b.consumer
	refused := sdk.ReasonOf(b.failure) == sdk.ReasonNoTransaction
	if refused && !rc.ending && !rc.ended {
		rc.end(b.failure) // Otherwise it would get the same messages, and fail to commit, as fast as it can.
	} else if b.failure != nil && !refused {
		// An attachment that goes on has nothing in doubt, so the next transaction can have the same deliveries.
		rc.lose(b.point, b.via, unavailable(b.failure))
	}
	for _, h := range b.holds {
		h.enlisted, h.committed, h.mayBePrepared = false, committed, b.failure != nil && h.via == b.via
		if committed {
			h.forget()
		}
		if postponed := h.postponed; postponed != nil {
			h.postponed = nil
			postponed()
		}
	}
}
