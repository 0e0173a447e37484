package encryption

import (
	"encoding/binary"
	"iter"
	"slices"
	"sort"
	"sync"

	"github.com/graftmq/graftmq/internal/row"
)

const (
	// nodeKind and a number make a node's key. It is none of the broker's kinds.
	nodeKind = 0
	// rootNumber never changes, so the root is found without a read.
	rootNumber = 0
	// maxEntries is small because adding one key writes its whole leaf again.
	maxEntries = 48
)

// A node is a leaf or a branch of the index. It is replaced, and never changed.
type node struct {
	// height is zero for a leaf.
	height  int
	entries []entry
	// lastNumber is the highest that any node has had. Only the root has it.
	lastNumber uint64
}

// An entry is one of a leaf's keys, or one of a branch's children with a key that none below it is before. The first
// child takes all that is before the second, whatever its own key says.
type entry struct {
	key   string
	child uint64
}

func nodeKey(number uint64) []byte { return binary.BigEndian.AppendUint64([]byte{nodeKind}, number) }

// encode writes each key whole. Leaving out what neighbours share would let a node's length tell of their text.
func (n *node) encode() []byte {
	value := row.AppendNumber(row.AppendNumber(row.AppendNumber(nil, n.height), n.lastNumber), len(n.entries))
	for _, e := range n.entries {
		if value = row.AppendText(value, e.key); n.height > 0 {
			value = row.AppendNumber(value, e.child)
		}
	}
	return value
}

func decodeNode(value []byte) (*node, error) {
	r := row.Read(value)
	n := &node{height: int(r.Number()), lastNumber: r.Number()}
	n.entries = make([]entry, r.AtMost(maxEntries))
	for i := range n.entries {
		if n.entries[i].key = r.Text(); n.height > 0 {
			n.entries[i].child = r.Number()
		}
	}
	if !r.Done() {
		return nil, errIndexDamaged
	}
	return n, nil
}

// childFor returns the place of the branch's entry under which a key belongs.
func (n *node) childFor(key string) int {
	return sort.Search(len(n.entries)-1, func(i int) bool { return n.entries[i+1].key > key })
}

// share yields the place of each of a branch's entries that some sorted edits belong under, with those edits.
func (n *node) share(edits []edit) iter.Seq2[int, []edit] {
	return func(yield func(int, []edit) bool) {
		for len(edits) > 0 && n.height > 0 {
			place, count := n.childFor(edits[0].key), len(edits)
			if place+1 < len(n.entries) {
				count, _ = slices.BinarySearchFunc(edits, edit{key: n.entries[place+1].key}, compareEdits)
			}
			if !yield(place, edits[:count]) {
				return
			}
			edits = edits[count:]
		}
	}
}

// A nodeCache has the nodes that were lately used. When recent is full it becomes older, and what was older is dropped.
type nodeCache struct {
	mu            sync.Mutex
	recent, older map[uint64]*node
	recentBytes   int
}

const recentNodeBytes = 2 << 20

func (c *nodeCache) get(number uint64) *node {
	c.mu.Lock()
	defer c.mu.Unlock()
	n := c.recent[number]
	if n == nil {
		if n = c.older[number]; n != nil {
			c.add(number, n)
		}
	}
	return n
}

// set takes nil for a node that has been deleted.
func (c *nodeCache) set(number uint64, n *node) {
	c.mu.Lock()
	defer c.mu.Unlock()
	delete(c.older, number)
	if old := c.recent[number]; old != nil {
		delete(c.recent, number)
		c.recentBytes -= old.memoryBytes()
	}
	if n != nil {
		c.add(number, n)
	}
}

func (c *nodeCache) add(number uint64, n *node) {
	if c.recent == nil || c.recentBytes >= recentNodeBytes {
		c.older, c.recent, c.recentBytes = c.recent, map[uint64]*node{}, 0
	}
	c.recent[number] = n
	c.recentBytes += n.memoryBytes()
}

func (n *node) memoryBytes() int {
	const nodeBytes, entryBytes = 96, 32
	total := nodeBytes
	for _, e := range n.entries {
		total += entryBytes + len(e.key)
	}
	return total
}
