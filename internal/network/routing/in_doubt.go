package routing

import (
	"encoding/json"
	"iter"
	"maps"
	"time"

	"github.com/graftmq/graftmq/internal/format"
)

// A transactionKind is a kind of the broker's records, each of which has a T under a transaction's id.
type transactionKind[T any] string

const (
	preparations transactionKind[prepared] = "PREPARED TRANSACTION"
	decisions    transactionKind[decision] = "COMMITTED TRANSACTION"

	stateField, problemField = "state", "problem"
)

func (transactionKind[T]) decode(r format.Record) (state T) {
	_ = json.Unmarshal([]byte(r.Extra[stateField]), &state) // Only put writes it, and the store has checked it.
	return state
}

// get, put and delete need the lock.
func (k transactionKind[T]) get(t *Table, id string) (state T, exists bool) {
	r, exists := t.broker.Table.Get(string(k), id)
	if exists {
		state = k.decode(r)
	}
	return state, exists
}

func (k transactionKind[T]) put(t *Table, id string, state T) {
	t.broker.Table.Put(format.Record{Kind: string(k), Name: id, Metadata: format.Metadata{Extra: map[string]string{stateField: string(format.JSON(state))}}})
}

func (k transactionKind[T]) delete(t *Table, id string) {
	t.broker.Table.Delete(format.Record{Kind: string(k), Name: id})
}

// all takes the lock.
func (k transactionKind[T]) all(t *Table) iter.Seq2[format.Record, T] {
	return func(yield func(format.Record, T) bool) {
		t.broker.Records(string(k), "")(func(r format.Record) bool { return yield(r, k.decode(r)) })
	}
}

// InDoubt is a transaction that waits for another broker. Each is so for a moment as it commits.
type InDoubt struct {
	ID string
	// Committed is set at the coordinator, which awaits the points that have not confirmed. Otherwise the transaction is
	// prepared here, and awaits its coordinator.
	Committed bool
	Awaits    []Party
	// Queues and Messages are what a prepared one holds.
	Queues   []string
	Messages int
	Since    time.Time
	// Problem is why the last attempt to resolve it failed.
	Problem string
}

// TransactionsInDoubt lists the prepared transactions, and then the committed ones. One that gathers may be both.
func (t *Table) TransactionsInDoubt() (all []InDoubt) {
	for r, p := range preparations.all(t) {
		all = append(all, p.describe(r))
	}
	for r, d := range decisions.all(t) {
		all = append(all, d.describe(r))
	}
	return all
}

// NoteProblem sets a transaction's Problem, unless it has been resolved.
func (t *Table) NoteProblem(tx InDoubt, problem string) {
	kind := string(preparations)
	if tx.Committed {
		kind = string(decisions)
	}
	t.monitor.Lock()
	defer t.monitor.Unlock()
	if r, exists := t.broker.Table.Get(kind, tx.ID); exists && r.Extra[problemField] != problem && t.monitor.Stopping() == nil {
		r.Extra = maps.Clone(r.Extra) // Others read it without the lock.
		r.Extra[problemField] = problem
		t.broker.Table.Put(r)
	}
}
