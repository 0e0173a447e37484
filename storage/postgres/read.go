package postgres

import (
	"bytes"
	"context"
	"errors"
	"fmt"

	"github.com/jackc/pgx/v5"

	"github.com/graftmq/graftmq/sdk"
)

// pastLastKey is above every key.
var pastLastKey = bytes.Repeat([]byte{0xff}, sdk.MaxKeyBytes+1)

// errEnough ends a scan at its limit.
var errEnough = errors.New("the limit is reached")

func (s *store) Get(ctx context.Context, keys [][]byte) ([][]byte, error) {
	v, err := s.acquired()
	if err != nil {
		return nil, err
	}
	values := make([][]byte, len(keys))
	var others [][]byte
	places := map[string][]int{}
	for i, key := range keys {
		if c, changed := v.overlay.Get(sdk.Change{Key: key}); !changed {
			others, places[string(key)] = append(others, key), append(places[string(key)], i)
		} else if len(c.Value) > 0 {
			values[i] = c.Value
		}
	}
	if len(others) == 0 {
		return values, nil
	}
	err = v.readTable(ctx, `key = ANY($1)`, []any{others}, func(_ uint64, entry sdk.Change) error {
		for _, i := range places[string(entry.Key)] {
			values[i] = entry.Value
		}
		return nil
	})
	if err != nil {
		return nil, s.explain(err)
	}
	return values, nil
}

func (s *store) Scan(ctx context.Context, r sdk.Range, visit func(key, value []byte) error) (uint64, error) {
	v, err := s.acquired()
	if err != nil {
		return 0, err
	}
	if len(r.End) == 0 {
		r.End = pastLastKey
	}
	ctx, abandon := context.WithCancel(ctx)
	defer abandon()
	m := merge{changes: v.changesIn(r), limit: r.Limit, visit: visit}
	// Each change hides at most one row.
	args := []any{append([]byte{}, r.Start...), r.End, nil}
	if r.Limit > 0 {
		args[2] = r.Limit + len(m.changes)
	}
	sequence := v.lease.Sequence
	err = v.readTable(ctx, `key >= $1 AND key < $2 ORDER BY key LIMIT $3`, args, func(checkpoint uint64, entry sdk.Change) error {
		if checkpoint > sequence {
			// A checkpoint has overtaken the view, so the table by itself is a whole commit.
			sequence, m.changes = checkpoint, nil
		}
		err := m.row(entry)
		if m.failure != nil {
			abandon() // Otherwise the rest of the rows would be read, to keep the connection.
		}
		return err
	})
	if err == nil {
		err = m.changesBefore(pastLastKey)
	}
	switch {
	case m.failure != nil:
		return 0, m.failure
	case err != nil && !errors.Is(err, errEnough):
		return 0, s.explain(err)
	}
	return sequence, nil
}

// changesIn returns as much of the overlay as a scan of r can get to.
func (v *view) changesIn(r sdk.Range) (changes []sdk.Change) {
	puts := 0
	v.overlay.Ascend(sdk.Change{Key: r.Start}, func(c sdk.Change) bool {
		if bytes.Compare(c.Key, r.End) >= 0 {
			return false
		}
		if changes = append(changes, c); len(c.Value) > 0 {
			puts++
		}
		return r.Limit == 0 || puts < r.Limit
	})
	return changes
}

// readTable visits the entries that a condition selects, with the commit that they are as of. If there are none, it
// visits one without a key. Being one statement, it has one snapshot and costs one round trip.
func (v *view) readTable(ctx context.Context, condition string, args []any, visit func(checkpoint uint64, entry sdk.Change) error) error {
	rows, _ := v.readers.Query(ctx, `SELECT epoch, checkpoint, key, value, coalesce(checksum, 0) FROM ownership
		LEFT JOIN (SELECT * FROM entries WHERE `+condition+`) AS selected ON true`, args...)
	var epoch, checkpoint uint64
	var entry sdk.Change
	var sum int32
	read, err := pgx.ForEachRow(rows, []any{&epoch, &checkpoint, &entry.Key, &entry.Value, &sum}, func() error {
		switch {
		case epoch > v.lease.Epoch:
			// The new owner may have removed what this one still expects.
			return fmt.Errorf("%w: its epoch is %d, not %d", sdk.ErrFenced, epoch, v.lease.Epoch)
		case epoch < v.lease.Epoch || checkpoint < v.checkpoint:
			return errors.New("a read has reached a server that is behind the owner's")
		case entry.Key != nil && sum != checksum(entry.Key, entry.Value):
			return damaged(`the row of table entries with key \x%x does not match its checksum`, entry.Key)
		}
		return visit(checkpoint, entry)
	})
	if err == nil && read.RowsAffected() == 0 {
		return errNoOwnership
	}
	return err
}

// A merge lays an overlay's changes over the table's rows as those arrive.
type merge struct {
	changes []sdk.Change
	limit   int
	visit   func(key, value []byte) error

	lastRow []byte
	visited int
	// failure is the visitor's.
	failure error
}

func (m *merge) row(entry sdk.Change) error {
	if entry.Key == nil {
		return nil
	}
	if bytes.Compare(entry.Key, m.lastRow) <= 0 {
		return damaged(`the index of table entries has key \x%x after \x%x`, entry.Key, m.lastRow)
	}
	m.lastRow = entry.Key
	if err := m.changesBefore(entry.Key); err != nil {
		return err
	}
	if len(m.changes) > 0 && bytes.Equal(m.changes[0].Key, entry.Key) {
		entry, m.changes = m.changes[0], m.changes[1:]
	}
	return m.emit(entry)
}

func (m *merge) changesBefore(key []byte) error {
	for ; len(m.changes) > 0 && bytes.Compare(m.changes[0].Key, key) < 0; m.changes = m.changes[1:] {
		if err := m.emit(m.changes[0]); err != nil {
			return err
		}
	}
	return nil
}

func (m *merge) emit(c sdk.Change) error {
	if len(c.Value) == 0 {
		return nil
	}
	m.failure = m.visit(c.Key, c.Value)
	if m.visited++; m.failure == nil && m.visited == m.limit {
		return errEnough
	}
	return m.failure
}
