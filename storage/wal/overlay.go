package wal

import (
	"bytes"
	"hash/crc32"

	"github.com/tidwall/btree"

	"github.com/graftmq/graftmq/sdk"
)

// changeWeight stands for what a change costs beyond its bytes: a slot in memory, and time in recovery.
const changeWeight = 64

// An overlay is the last change to each key in a run of commits. A delete takes its put's place, so a
// message that is consumed in time never reaches the table. Once readers can see it, it does not change.
type overlay struct {
	changes *btree.BTreeG[sdk.Change]
	// weight counts superseded changes too, as the log still holds them and recovery would replay them.
	weight int64
}

// A view is the commits that the table may lack, as of one sequence number.
type view struct {
	top, frozen overlay // Commits go to top while frozen is checkpointed.
	sequence    uint64
	freezes     uint64
}

func newOverlay() overlay {
	byKey := func(a, b sdk.Change) bool { return bytes.Compare(a.Key, b.Key) < 0 }
	// Small nodes, since each commit copies those that it touches.
	return overlay{changes: btree.NewBTreeGOptions(byKey, btree.Options{NoLocks: true, Degree: 12})}
}

func weigh(r record, changes int) int64 { return int64(len(r)) + int64(changes)*changeWeight }

// fork returns a copy to change, in constant time.
func (o overlay) fork() overlay { return overlay{o.changes.Copy(), o.weight} }

// apply keeps slices of r.
func (o *overlay) apply(r record) {
	// A commit tends to interleave runs of ascending keys, which differ in their first halves.
	var hints [64]btree.PathHint
	count := 0
	for c := range r.changes() {
		o.changes.SetHint(c, &hints[crc32.Checksum(c.Key[:len(c.Key)/2], castagnoli)%uint32(len(hints))])
		count++
	}
	o.weight += weigh(r, count)
}

// over returns the changes of older followed by those of o.
func (o overlay) over(older overlay) overlay {
	if older.weight == 0 {
		return o
	}
	both := older.fork()
	both.weight += o.weight
	o.changes.Scan(func(c sdk.Change) bool {
		both.changes.Set(c)
		return true
	})
	return both
}

// deletesThenPuts lists the changes so that space is freed before it is needed, each kind in key order.
func (o overlay) deletesThenPuts() []sdk.Change {
	changes := make([]sdk.Change, 0, o.changes.Len())
	for _, deletes := range []bool{true, false} {
		o.changes.Scan(func(c sdk.Change) bool {
			if (len(c.Value) == 0) == deletes {
				changes = append(changes, c)
			}
			return true
		})
	}
	return changes
}

// find returns the last change to key, if the view has one.
func (v view) find(key []byte) (sdk.Change, bool) {
	if c, ok := v.top.changes.Get(sdk.Change{Key: key}); ok {
		return c, true
	}
	return v.frozen.changes.Get(sdk.Change{Key: key})
}

// An overlayCursor is a position in an overlay. Its key is nil at the end.
type overlayCursor struct {
	sdk.Change
	iter btree.IterG[sdk.Change]
}

func (o overlay) seek(key []byte) *overlayCursor {
	c := &overlayCursor{iter: o.changes.Iter()}
	c.load(c.iter.Seek(sdk.Change{Key: key}))
	return c
}

func (c *overlayCursor) next() { c.load(c.iter.Next()) }

func (c *overlayCursor) load(found bool) {
	c.Change = sdk.Change{}
	if found {
		c.Change = c.iter.Item()
	}
}
