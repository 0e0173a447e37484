package postgres

import (
	"bytes"
	"context"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/tidwall/btree"

	"github.com/graftmq/graftmq/sdk"
)

// These stand for what a change and a commit cost beyond their bytes, in memory, in a checkpoint and in a replay.
const (
	changeWeight = 64
	commitWeight = 1024
)

// A view is the store as of one commit: the table of entries, and over it what the log has changed. Once readers can
// see it, it does not change.
type view struct {
	lease   sdk.Lease
	readers *pgxpool.Pool
	// checkpoint is the commit that the table was as of when the view was made.
	checkpoint uint64
	// overlay has the last change to each key since the checkpoint. A delete takes the place of its put.
	overlay *btree.BTreeG[sdk.Change]
	// weight counts superseded changes too, as the log still holds them.
	weight int
}

func compareKeys(a, b sdk.Change) int { return bytes.Compare(a.Key, b.Key) }

func newOverlay() *btree.BTreeG[sdk.Change] {
	byKey := func(a, b sdk.Change) bool { return compareKeys(a, b) < 0 }
	// Small nodes, since each commit copies those that it touches.
	return btree.NewBTreeGOptions(byKey, btree.Options{NoLocks: true, Degree: 12})
}

func weigh(changes []sdk.Change) int {
	weight := commitWeight
	for _, c := range changes {
		weight += changeWeight + len(c.Key) + len(c.Value)
	}
	return weight
}

// after returns the view of the next commit. It keeps the slices of changes.
func (v view) after(changes []sdk.Change) *view {
	v.lease.Sequence++
	v.weight += weigh(changes)
	v.overlay = v.overlay.Copy()
	var hint btree.PathHint
	for _, c := range changes {
		v.overlay.SetHint(c, &hint)
	}
	return &v
}

// checkpointed returns the same commit's view once the table has all of it.
func (v view) checkpointed() *view {
	v.checkpoint, v.overlay, v.weight = v.lease.Sequence, newOverlay(), 0
	return &v
}

// replay reads the log into v, which starts out as of the checkpoint.
func replay(ctx context.Context, conn *pgx.Conn, v *view) (*view, error) {
	rows, _ := conn.Query(ctx, `SELECT sequence, changes, checksum FROM commits WHERE sequence >= $1 ORDER BY sequence`, v.checkpoint)
	var sequence uint64
	var row []byte
	var sum int32
	expected := v.checkpoint
	_, err := pgx.ForEachRow(rows, []any{&sequence, &row, &sum}, func() error {
		changes, ok := record(row).changes()
		switch {
		case sequence != expected:
			return damaged("table commits lacks commit %d", expected)
		case !ok || sum != recordChecksum(sequence, row):
			return damaged("commit %d in table commits does not match its checksum", sequence)
		case sequence > v.checkpoint:
			v = v.after(changes)
		}
		expected++
		return nil
	})
	if err == nil && expected == v.checkpoint {
		err = damaged("table commits lacks commit %d", expected)
	}
	return v, err
}
