package encryption

import (
	"slices"
	"strings"

	"github.com/graftmq/graftmq/sdk"
)

// An edit says whether a key is in the index after a commit.
type edit struct {
	key    string
	exists bool
}

func compareEdits(a, b edit) int { return strings.Compare(a.key, b.key) }

// editsIn returns the last change to each key of a sorted kind, in the order of the keys.
func editsIn(changes []sdk.Change) (edits []edit) {
	for _, c := range slices.Backward(changes) {
		if layouts[c.Key[0]].Sorted {
			edits = append(edits, edit{string(c.Key), len(c.Value) > 0})
		}
	}
	slices.SortStableFunc(edits, compareEdits)
	return slices.CompactFunc(edits, func(a, b edit) bool { return a.key == b.key })
}

// An update applies one commit's edits to the nodes that they reach. A node is split when it is too full, and removed
// when it is empty. None is merged, since that would take reads of nodes that no edit reaches.
type update struct {
	loaded map[uint64]*node
	// changed has nil for a node that is removed.
	changed    map[uint64]*node
	lastNumber uint64
}

func (u *update) editRoot(edits []edit) {
	root := u.loaded[rootNumber]
	u.lastNumber = root.lastNumber
	entries, height := u.edit(root, edits), root.height
	for ; len(entries) > maxEntries; height++ {
		entries = u.replace(entry{child: u.newNumber()}, height, entries)
	}
	if len(entries) == 0 {
		height = 0
	}
	if u.lastNumber != root.lastNumber || !slices.Equal(entries, root.entries) {
		u.changed[rootNumber] = &node{height, entries, u.lastNumber}
	}
}

func (u *update) newNumber() uint64 {
	u.lastNumber++
	return u.lastNumber
}

// edit returns a node's new entries, which may be none or too many.
func (u *update) edit(n *node, edits []edit) []entry {
	if n.height == 0 {
		return editLeaf(n.entries, edits)
	}
	entries, done := make([]entry, 0, len(n.entries)), 0
	for place, share := range n.share(edits) {
		child := u.loaded[n.entries[place].child]
		if edited := u.edit(child, share); !slices.Equal(edited, child.entries) {
			entries = append(append(entries, n.entries[done:place]...), u.replace(n.entries[place], child.height, edited)...)
			done = place + 1
		}
	}
	return append(entries, n.entries[done:]...)
}

func editLeaf(old []entry, edits []edit) []entry {
	entries := make([]entry, 0, len(old)+len(edits))
	for _, e := range edits {
		for ; len(old) > 0 && old[0].key <= e.key; old = old[1:] {
			if old[0].key != e.key {
				entries = append(entries, old[0])
			}
		}
		if e.exists {
			entries = append(entries, entry{key: e.key})
		}
	}
	return append(entries, old...)
}

// replace puts a child's new entries in as many nodes as they need, and returns what stands for those in its parent.
func (u *update) replace(child entry, height int, entries []entry) (inParent []entry) {
	u.changed[child.child] = nil
	for nodes := (len(entries) + maxEntries - 1) / maxEntries; nodes > 0; nodes-- {
		if len(inParent) > 0 {
			child = entry{entries[0].key, u.newNumber()}
		}
		count := len(entries) / nodes
		u.changed[child.child] = &node{height: height, entries: slices.Clone(entries[:count])}
		inParent, entries = append(inParent, child), entries[count:]
	}
	return inParent
}

func (u *update) changes() []sdk.Change {
	changes := make([]sdk.Change, 0, len(u.changed))
	for number, n := range u.changed {
		change := sdk.Change{Key: nodeKey(number)}
		if n != nil {
			change.Value = n.encode()
		}
		changes = append(changes, change)
	}
	return changes
}
