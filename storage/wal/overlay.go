package wal

import (
	"bytes"
	"iter"

	"github.com/tidwall/btree"

	"github.com/graftmq/graftmq/sdk"
)

// changeWeight stands for what a change costs beyond its bytes: a slot in memory, and time in recovery.
const changeWeight = 64

// An overlay is the last change to each key in a run of commits. A delete takes its put's place, so a
// message that is consumed in time never reaches the table. What readers can see of it does not change.
type overlay struct {
	changes *btree.BTreeG[sdk.Change]
	// unsorted are the commits that changes still lacks. Sorting takes longer than a sync, and a broker whose
	// consumers keep up never reads, so it is left to whoever does.
	unsorted []record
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
	byKey := func(a, b sdk.Change) bool { return compareKeys(a, b) < 0 }
	// Small nodes, since each sorting copies those that it touches.
	return overlay{changes: btree.NewBTreeGOptions(byKey, btree.Options{NoLocks: true, Degree: 12})}
}

func weigh(bytes int64, changes int) int64 { return bytes + int64(changes)*changeWeight }

// add keeps r, which has so many changes.
func (o *overlay) add(r record, changes int) {
	o.unsorted, o.weight = append(o.unsorted, r), o.weight+weigh(int64(len(r)), changes)
}

// addLogged is add for a record read from the log, which does not say how many changes it has.
func (o *overlay) addLogged(r record) {
	count := 0
	for range r.changes() {
		count++
	}
	o.add(r, count)
}

// sorted returns a copy of o that has nothing unsorted.
func (o overlay) sorted() overlay {
	if len(o.unsorted) == 0 {
		return o
	}
	changes := o.changes.Copy()
	var hint btree.PathHint
	all, _ := lastChanges(o.unsorted)
	for c := range all {
		if o.changes.Len() == 0 {
			changes.Load(c) // which is quickest for a key above all others
		} else {
			changes.SetHint(c, &hint)
		}
	}
	return overlay{changes: changes, weight: o.weight}
}

// with returns a sorted copy of o that also has changes, whose keys and values it keeps.
func (o overlay) with(changes []sdk.Change, weight int64) overlay {
	both := overlay{changes: o.sorted().changes.Copy(), weight: o.weight + weight}
	for _, c := range changes {
		both.changes.Set(c)
	}
	return both
}

// over returns the changes of older followed by those of o. It sorts both, unless older is empty.
func (o overlay) over(older overlay) overlay {
	if older.weight == 0 {
		return o
	}
	both := overlay{changes: older.sorted().changes.Copy(), weight: older.weight + o.weight}
	o.sorted().changes.Scan(func(c sdk.Change) bool {
		both.changes.Set(c)
		return true
	})
	return both
}

// deletesThenPuts lists the changes so that space is freed before it is needed, each kind in about the order of its
// keys. It builds no tree unless a reader has begun one.
func (o overlay) deletesThenPuts() []sdk.Change {
	var all iter.Seq[sdk.Change]
	var count int
	if o.changes.Len() == 0 {
		all, count = lastChanges(o.unsorted)
	} else {
		tree := o.sorted().changes
		all, count = tree.Scan, tree.Len()
	}
	changes := make([]sdk.Change, 0, count)
	for _, deletes := range []bool{true, false} {
		for c := range all {
			if (len(c.Value) == 0) == deletes {
				changes = append(changes, c)
			}
		}
	}
	return changes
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

// A finder looks keys up in an overlay. Those that ascend, as a queue's messages do, seldom take a search.
type finder struct {
	overlayCursor
	// last is the key that was asked for before. The cursor is at the first that is not below it.
	last []byte
}

func (o overlay) finder() *finder {
	return &finder{overlayCursor: overlayCursor{iter: o.changes.Iter()}}
}

// find returns the value of the last change to key, if there is one.
func (f *finder) find(key []byte) (value []byte, found bool) {
	ascends := f.last != nil && bytes.Compare(f.last, key) <= 0
	if ascends && f.below(key) {
		f.next()
	}
	if f.last = key; !ascends || f.below(key) {
		f.load(f.iter.Seek(sdk.Change{Key: key}))
	}
	if f.Key == nil || !bytes.Equal(f.Key, key) {
		return nil, false
	}
	return f.Value, true
}

func (c *overlayCursor) below(key []byte) bool { return c.Key != nil && bytes.Compare(c.Key, key) < 0 }
