package routing

import (
	"context"
	"slices"

	"github.com/graftmq/graftmq/internal/broker"
	"github.com/graftmq/graftmq/internal/format"
	"github.com/graftmq/graftmq/internal/queue"
	"github.com/graftmq/graftmq/sdk"
)

// A transaction that consumes from other brokers' points commits in two phases, and the consumer's broker coordinates it. This
// file is what the coordinator stores, and prepared.go what a point does. Only a decision to commit is stored, and only until
// every point has it, so a transaction that the coordinator does not know has been backed out.

// A Party is a broker that takes part in a transaction. ID tells it from one of the same name that has another store.
type Party struct {
	Name string `json:"Name"`
	ID   string `json:"ID"`
}

// A Fetcher serves a [RemoteGet].
type Fetcher interface {
	// Coordinate takes all the shares of a transaction, of which one is its own. It is called with the lock held.
	Coordinate(shares []Share) broker.RemoteWork
}

// A Share is the settlements of a transaction that remove messages which one fetcher brought.
type Share struct {
	Fetcher     Fetcher
	Settlements []sdk.Settlement
}

// Removes reports whether an outcome takes a message off its queue. The others put it back, as a crash would too, so they
// need no promise from its point.
func Removes(outcome sdk.Outcome) bool { return outcome == sdk.Ack || outcome == sdk.Reject }

// Enlist implements [broker.Network].
func (t *Table) Enlist(o *queue.Outbox, settlements []sdk.Settlement) broker.RemoteWork {
	var shares []Share
	var seen map[sdk.DeliveryTag]bool
	for _, settlement := range settlements {
		get, fetched := o.FetchedBy(settlement.Tag).(*RemoteGet)
		if !fetched || seen[settlement.Tag] { // A delivery's first outcome is the one that counts.
			continue
		}
		if seen == nil {
			seen = map[sdk.DeliveryTag]bool{}
		}
		if seen[settlement.Tag] = true; !Removes(settlement.Outcome) {
			continue
		}
		i := slices.IndexFunc(shares, func(s Share) bool { return s.Fetcher == get.Fetcher })
		if i < 0 {
			i, shares = len(shares), append(shares, Share{Fetcher: get.Fetcher})
		}
		shares[i].Settlements = append(shares[i].Settlements, settlement)
	}
	if shares == nil {
		return nil
	}
	return shares[0].Fetcher.Coordinate(shares)
}

// A decision says that a transaction has committed.
type decision struct {
	// Points have yet to confirm that they know.
	Points []Party `json:"Points"`
}

// Decide records in the filling batch that a transaction commits. It needs the lock.
func (t *Table) Decide(id string, points []Party) { decisions.put(t, id, decision{points}) }

// Decided returns a transaction's outcome once that is on disk. It is for one that is not being decided any more.
func (t *Table) Decided(ctx context.Context, id string) (committed bool, _ error) {
	err := t.change(ctx, func() error {
		if _, committed = decisions.get(t, id); !committed {
			// The commit fails if another instance has taken over the store, and so may know better.
			decisions.delete(t, id)
		}
		return nil
	})
	return committed, err
}

// Confirmed notes that some points have a decision on disk, and forgets it once all have. It does not wait for the disk,
// since a point can be told twice.
func (t *Table) Confirmed(id string, points ...Party) {
	t.monitor.Lock()
	defer t.monitor.Unlock()
	d, exists := decisions.get(t, id)
	if !exists || len(points) == 0 || t.monitor.Stopping() != nil {
		return
	}
	if d.Points = slices.DeleteFunc(d.Points, func(p Party) bool { return slices.Contains(points, p) }); len(d.Points) > 0 {
		decisions.put(t, id, d)
	} else {
		decisions.delete(t, id)
	}
}

// ForgetDecision is for a transaction whose points will never confirm it. One that does come back will back it out.
func (t *Table) ForgetDecision(ctx context.Context, id string) error {
	return t.change(ctx, func() error {
		decisions.delete(t, id)
		return nil
	})
}

func (d decision) describe(r format.Record) InDoubt {
	return InDoubt{ID: r.Name, Committed: true, Awaits: d.Points, Since: r.Created, Problem: r.Extra[problemField]}
}
