package encryption

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"sync/atomic"

	"golang.org/x/sync/semaphore"

	"github.com/graftmq/graftmq/sdk"
)

// An index has, in order, the keys of the kinds that must be both hidden and sorted, such as the topics of retained
// publications. It is a B+tree whose nodes are encrypted records like any other, and change in the same commits as the keys.
// So stored keys show neither their order nor what they have in common. Looking up one key needs no index.
type index struct {
	get   func(ctx context.Context, keys [][]byte) ([][]byte, error)
	cache nodeCache
	// turns is a readers-writer lock whose waits can end. A scan takes several reads, between which no commit may change
	// a sorted kind.
	turns *semaphore.Weighted
	// outdated is set once the store may have nodes that the cache does not know of.
	outdated atomic.Bool
}

const (
	allTurns = math.MaxInt32
	// fetchAtOnce keeps each read well within a lease.
	fetchAtOnce = 1024
)

var errIndexDamaged = fmt.Errorf("%w: the index of its encrypted keys does not agree with them", sdk.ErrDamaged)

func newIndex(get func(context.Context, [][]byte) ([][]byte, error)) *index {
	return &index{get: get, turns: semaphore.NewWeighted(allTurns)}
}

// read does work while no commit changes the index or its keys' values.
func (x *index) read(ctx context.Context, work func() error) error {
	if err := x.turns.Acquire(ctx, 1); err != nil {
		return err
	}
	defer x.turns.Release(1)
	err := work()
	if x.outdated.Load() {
		return errNotAcquired
	}
	return err
}

// change works out the nodes that follow from some edits, and has commit write them. It waits for scans until waiting
// ends, and calls keepLease between its reads.
func (x *index) change(ctx, waiting context.Context, edits []edit, keepLease func() error, commit func(nodes []sdk.Change) error) error {
	if err := x.turns.Acquire(waiting, allTurns); err != nil {
		return fmt.Errorf("waiting for a read of the store: %w", err)
	}
	defer x.turns.Release(allTurns)
	if x.outdated.Load() {
		return errNotAcquired
	}
	u, err := x.loadPaths(ctx, edits, keepLease)
	if err != nil {
		return err
	}
	u.editRoot(edits)
	switch err = commit(u.changes()); {
	case err == nil:
		for number, n := range u.changed {
			x.cache.set(number, n)
		}
	case !errors.Is(err, sdk.ErrFull):
		x.outdated.Store(true)
	}
	return err
}

// loadPaths reads the nodes on the way to each edit, a level of the tree at a time.
func (x *index) loadPaths(ctx context.Context, edits []edit, keepLease func() error) (*update, error) {
	u := &update{loaded: map[uint64]*node{}, changed: map[uint64]*node{}}
	for numbers, shares := []uint64{rootNumber}, [][]edit{edits}; len(numbers) > 0; {
		nodes, err := x.load(ctx, numbers, keepLease)
		if err != nil {
			return nil, err
		}
		var children []uint64
		var childShares [][]edit
		for i, n := range nodes {
			u.loaded[numbers[i]] = n
			for place, share := range n.share(shares[i]) {
				children, childShares = append(children, n.entries[place].child), append(childShares, share)
			}
		}
		numbers, shares = children, childShares
	}
	return u, nil
}

// load returns some nodes, from the cache or else from the store.
func (x *index) load(ctx context.Context, numbers []uint64, keepLease func() error) ([]*node, error) {
	nodes := make([]*node, len(numbers))
	var keys [][]byte
	for i, number := range numbers {
		if nodes[i] = x.cache.get(number); nodes[i] == nil {
			keys = append(keys, nodeKey(number))
		}
	}
	values, err := x.fetch(ctx, keys, keepLease)
	for i := 0; i < len(nodes) && err == nil; i++ {
		if nodes[i] != nil {
			continue
		}
		if nodes[i] = new(node); values[0] != nil || numbers[i] != rootNumber {
			nodes[i], err = decodeNode(values[0])
		}
		x.cache.set(numbers[i], nodes[i])
		values = values[1:]
	}
	return nodes, err
}

// fetch gets any number of keys. keepLease may be nil.
func (x *index) fetch(ctx context.Context, keys [][]byte, keepLease func() error) (values [][]byte, _ error) {
	for some := range slices.Chunk(keys, fetchAtOnce) {
		found, err := x.get(ctx, some)
		if err == nil && keepLease != nil {
			err = keepLease()
		}
		if err != nil {
			return nil, err
		}
		values = append(values, found...)
	}
	return values, nil
}

// list returns the keys in a range.
func (x *index) list(ctx context.Context, r sdk.Range) ([][]byte, error) {
	l := listing{index: x, start: string(r.Start), end: string(r.End), wanted: r.Limit}
	if r.Limit == 0 {
		l.wanted = math.MaxInt
	}
	err := l.addBelow(ctx, []uint64{rootNumber})
	return l.keys, err
}

// A listing is the keys of a range so far, and how many more are wanted.
type listing struct {
	index      *index
	start, end string
	keys       [][]byte
	wanted     int
}

func (l *listing) addBelow(ctx context.Context, numbers []uint64) error {
	nodes, err := l.index.load(ctx, numbers, nil)
	for i := 0; i < len(nodes) && err == nil; i++ {
		if nodes[i].height > 0 {
			err = l.addBranch(ctx, nodes[i])
			continue
		}
		for _, e := range nodes[i].entries {
			if e.key >= l.start && e.key < l.end && l.wanted > 0 {
				l.keys, l.wanted = append(l.keys, []byte(e.key)), l.wanted-1
			}
		}
	}
	return err
}

func (l *listing) addBranch(ctx context.Context, n *node) error {
	for place, last := n.childFor(l.start), n.childFor(l.end); place <= last && l.wanted > 0; {
		// One read takes as many leaves as would be enough if they were half full.
		count := 1
		if n.height == 1 {
			count += min(l.wanted/(maxEntries/2), last-place)
		}
		children := make([]uint64, count)
		for i := range children {
			children[i] = n.entries[place+i].child
		}
		if err := l.addBelow(ctx, children); err != nil {
			return err
		}
		place += count
	}
	return nil
}
