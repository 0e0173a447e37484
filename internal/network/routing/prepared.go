package routing

import (
	"cmp"
	"context"
	"iter"
	"maps"
	"slices"

	"github.com/graftmq/graftmq/internal/broker"
	"github.com/graftmq/graftmq/internal/format"
	"github.com/graftmq/graftmq/internal/monitor"
	"github.com/graftmq/graftmq/internal/queue"
	"github.com/graftmq/graftmq/sdk"
)

// A prepared transaction is one that another broker decides. Until then its messages are in doubt: they keep their places,
// and go to no other consumer.
type prepared struct {
	Coordinator Party           `json:"Coordinator"`
	Branches    []sessionBranch `json:"Branches"`
}

// A sessionBranch is the deliveries that one session had from one queue.
type sessionBranch struct {
	Queue      string             `json:"Queue"`
	Connection string             `json:"Connection"`
	Deliveries []preparedDelivery `json:"Deliveries"`
	// Missed counts the missed messages that those told of. If the transaction backs out, a later delivery must.
	Missed int `json:"Missed,omitempty"`
}

type preparedDelivery struct {
	// Tag finds it while its session lasts, and Lane and Sequence from then on.
	Tag      sdk.DeliveryTag `json:"Tag"`
	Lane     uint64          `json:"Lane"`
	Sequence uint64          `json:"Sequence"`
	Outcome  sdk.Outcome     `json:"Outcome,omitempty"`
}

func (d preparedDelivery) position() format.Position {
	return format.Position{Lane: d.Lane, Sequence: d.Sequence}
}

// Prepare puts deliveries that a session holds in doubt, as part of a transaction, and calls done once that is on disk.
// It never waits.
func (t *Table) Prepare(s *broker.Session, id string, coordinator Party, settlements []sdk.Settlement, done func(error)) {
	t.monitor.Lock()
	err := t.prepare(s, id, coordinator, settlements)
	if err == nil {
		if t.journal.Hurry(); !t.journal.WhenCommitted(done) {
			err = t.monitor.Stopping()
		}
	}
	t.monitor.Unlock()
	if err != nil {
		done(err)
	}
}

func (t *Table) prepare(s *broker.Session, id string, coordinator Party, settlements []sdk.Settlement) error {
	o, connection := t.in.OutboxOf(s), s.Info().ID
	p, exists := preparations.get(t, id) // as it does if the transaction has two consumers here
	if err := cmp.Or(o.Err(), t.monitor.Stopping(), checkPrepare(o, settlements)); err != nil {
		return err
	}
	if exists && p.Coordinator != coordinator {
		return errNotCoordinator(id, coordinator)
	}
	p.Coordinator = coordinator
	var b *sessionBranch
	for _, settlement := range settlements {
		e, _, _ := o.Held(settlement.Tag)
		q, missed := o.Prepare(settlement.Tag)
		if b == nil || b.Queue != q.Name {
			p.Branches = append(p.Branches, sessionBranch{Queue: q.Name, Connection: connection})
			b = &p.Branches[len(p.Branches)-1]
		}
		b.Deliveries = append(b.Deliveries, preparedDelivery{settlement.Tag, e.Lane, e.Sequence, settlement.Outcome})
		b.Missed += int(missed)
	}
	preparations.put(t, id, p)
	return nil
}

func checkPrepare(o *queue.Outbox, settlements []sdk.Settlement) error {
	if len(settlements) == 0 {
		return sdk.Errorf(sdk.ReasonOptionsError, "there is nothing to prepare")
	}
	for _, settlement := range settlements {
		if _, _, held := o.Held(settlement.Tag); !held {
			return sdk.Errorf(sdk.ReasonUnknownHandle, "delivery %d is already settled, or went back when its consumer ended", settlement.Tag)
		}
		if !Removes(settlement.Outcome) {
			return sdk.Errorf(sdk.ReasonOptionsError, "outcome %d cannot be prepared", settlement.Outcome)
		}
	}
	return nil
}

func errNotCoordinator(id string, who Party) error {
	return sdk.Errorf(sdk.ReasonIdentityMismatch, "broker %s does not coordinate transaction %s", who.ID, id)
}

// loadPrepared puts a stored transaction's messages in doubt again, before anything can consume or expire them.
func (t *Table) loadPrepared(r *format.Record) error {
	if r.Kind != string(preparations) {
		return nil
	}
	for q, b := range t.branchesOf(preparations.decode(*r)) {
		for _, d := range b.Deliveries {
			q.SetInDoubt(d.Sequence, true)
		}
	}
	return nil
}

// branchesOf leaves out those whose queue has been deleted, with its messages.
func (t *Table) branchesOf(p prepared) iter.Seq2[*queue.Queue, sessionBranch] {
	return func(yield func(*queue.Queue, sessionBranch) bool) {
		for _, b := range p.Branches {
			if q, exists := t.queues.Get(b.Queue); exists && q.Type == format.LocalQueue && !yield(q, b) {
				return
			}
		}
	}
}

// ResolvePrepared commits a coordinator's transaction or backs it out, and returns once that is on disk. It succeeds if the
// transaction is resolved already.
func (t *Table) ResolvePrepared(ctx context.Context, id string, coordinator Party, commit bool) error {
	return t.in.Change(ctx, func(y monitor.Yield) error {
		p, exists := preparations.get(t, id)
		if exists && p.Coordinator != coordinator {
			return errNotCoordinator(id, coordinator)
		}
		acknowledged := map[uint64]bool{}
		if commit {
			// This may take several commits. Each can be repeated after a crash, since the record goes last.
			for q, b := range t.branchesOf(p) {
				if err := b.commit(y, q, acknowledged); err != nil {
					return err
				}
			}
			p, _ = preparations.get(t, id) // Another call may have finished it meanwhile.
		}
		for q, b := range t.branchesOf(p) {
			b.endDoubt(q, acknowledged)
			if !commit && b.Missed > 0 {
				q.NoteMissed(b.Missed, true)
			}
		}
		// Even with nothing to delete, the commit proves that no other instance has taken over the store, and prepared it there.
		preparations.delete(t, id)
		return nil
	})
}

// commit applies the branch's outcomes. It adds to acknowledged the sequences that have certainly left the queue.
func (b sessionBranch) commit(y monitor.Yield, q *queue.Queue, acknowledged map[uint64]bool) error {
	type run struct {
		lane    uint64
		outcome sdk.Outcome
	}
	holder, returned := b.holder(q), map[run]map[uint64]bool{}
	for _, d := range b.Deliveries {
		if holder != nil {
			if _, cleared, held := holder.Held(d.Tag); held {
				holder.Settle(sdk.Settlement{Tag: d.Tag, Outcome: d.Outcome})
				acknowledged[d.Sequence] = d.Outcome == sdk.Ack && !cleared
				continue
			}
		}
		r := run{d.Lane, d.Outcome}
		if returned[r] == nil {
			returned[r] = map[uint64]bool{}
		}
		returned[r][d.Sequence] = true
	}
	for r, sequences := range returned {
		sorted := slices.Sorted(maps.Keys(sequences))
		from, to := format.Position{Lane: r.lane, Sequence: sorted[0]}, format.Position{Lane: r.lane, Sequence: sorted[len(sorted)-1] + 1}
		if err := q.SettleAt(y, from, to, func(e queue.Entry) bool { return sequences[e.Sequence] }, r.outcome); err != nil {
			return err
		}
	}
	return nil
}

// holder returns the outbox of the branch's session, or nil if that consumes no more.
func (b sessionBranch) holder(q *queue.Queue) *queue.Outbox {
	for _, c := range q.Consumers() {
		if c.Owner.Connection() == b.Connection {
			return c.Outbox()
		}
	}
	return nil
}

// endDoubt passes over what has been acknowledged, since letting a message go has selective consumers look through the queue again.
func (b sessionBranch) endDoubt(q *queue.Queue, acknowledged map[uint64]bool) {
	for _, d := range b.Deliveries {
		if !acknowledged[d.Sequence] {
			q.SetInDoubt(d.Sequence, false)
		}
	}
}

func (p prepared) describe(r format.Record) InDoubt {
	tx := InDoubt{ID: r.Name, Awaits: []Party{p.Coordinator}, Since: r.Created, Problem: r.Extra[problemField]}
	for _, b := range p.Branches {
		if tx.Messages += len(b.Deliveries); !slices.Contains(tx.Queues, b.Queue) {
			tx.Queues = append(tx.Queues, b.Queue)
		}
	}
	return tx
}

// PreparedMessage returns one of a prepared transaction's messages, by which an operator can find out how it ended. It
// returns nil if none can be read, as while their session still holds them.
func (t *Table) PreparedMessage(id string) *sdk.Message {
	y := t.monitor.Lock()
	defer t.monitor.Unlock()
	p, _ := preparations.get(t, id)
	for q, b := range t.branchesOf(p) {
		at := b.Deliveries[0].position()
		page, err := q.ReadPage(y, at, format.Position{Lane: at.Lane, Sequence: at.Sequence + 1}, 1, nil)
		var m *sdk.Message
		if err == nil && len(page.Entries) > 0 {
			m = page.Entries[0].Shown()
		}
		if page.Close(); m != nil {
			return m
		}
	}
	return nil
}
