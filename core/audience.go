package core

import (
	"slices"
	"sync/atomic"

	"github.com/graftmq/graftmq/sdk"
)

// An audience is the subscriptions that have one pattern. Admission goes through those without a selector, and
// hears of the others only when their engine picks them, so a publication's cost follows its matches.
type audience struct {
	node *node
	glob []rune
	// sets is read by matching, without the lock.
	sets atomic.Pointer[[]*filterSet]

	plain, selecting []*subscription
	// offered counts the publications that its selectors were asked about.
	offered uint64
	// lastFilter and highestFilterLevel tell admission whether a newer selector could change its plan.
	lastFilter         sdk.FilterID
	highestFilterLevel int
}

// A filterSet is an audience's filters in one engine.
type filterSet struct {
	engineName string
	engine     sdk.Engine
	id         [1]sdk.SetID // an array, so that a query can use it without a copy
	filters    int
}

func (a *audience) filterSets() []*filterSet {
	if sets := a.sets.Load(); sets != nil {
		return *sets
	}
	return nil
}

func (a *audience) members() []*subscription { return slices.Concat(a.plain, a.selecting) }

// join makes publications reach a subscription.
func (b *Broker) join(sub *subscription) {
	a := b.audienceOf(sub.pattern())
	sub.audience = a
	if !sub.selectsLive() {
		sub.place, a.plain = int32(len(a.plain)), append(a.plain, sub)
		return
	}
	sub.place, a.selecting = int32(len(a.selecting)), append(a.selecting, sub)
	sub.offeredBefore = a.offered

	sets := a.filterSets()
	i := slices.IndexFunc(sets, func(set *filterSet) bool { return set.engineName == sub.Selection.Engine })
	if i < 0 {
		name := sub.Selection.Engine
		i, sets = len(sets), append(slices.Clone(sets), &filterSet{engineName: name, engine: b.options.Engines.Engine(name), id: [1]sdk.SetID{sdk.SetID(b.nextNumber())}})
	}
	// In this order: whoever sees the filter's number also finds its set, and the engine has the filter by then.
	sub.filter, sub.set = sdk.FilterID(b.nextNumber()), sets[i]
	sub.set.filters++
	sub.set.engine.Add(sub.set.id[0], sub.filter, sub.Selection.Text)
	a.sets.Store(&sets)
	b.lastFilter.Store(uint64(sub.filter))

	b.filters[sub.filter] = sub
	a.lastFilter, a.highestFilterLevel = sub.filter, max(a.highestFilterLevel, sub.Level)
}

// leave undoes join.
func (b *Broker) leave(sub *subscription) {
	a := sub.audience
	members := &a.plain
	if set := sub.set; set != nil {
		members = &a.selecting
		sub.filtered = sub.filteredOut()
		delete(b.filters, sub.filter)
		set.engine.Remove(set.id[0], sub.filter)
		if set.filters--; set.filters == 0 {
			a.sets.Store(new(slices.DeleteFunc(slices.Clone(a.filterSets()), func(other *filterSet) bool { return other == set })))
		}
	}
	last := len(*members) - 1
	moved := (*members)[last]
	(*members)[sub.place], moved.place = moved, sub.place
	(*members)[last] = nil
	*members = (*members)[:last]
	sub.audience, sub.set, sub.picked = nil, nil, 0

	if len(a.plain)+len(a.selecting) == 0 {
		b.disband(a)
	}
}

func (b *Broker) audienceOf(p *pattern) *audience {
	n := b.tree.hold(p.stem, p.rest)
	var globs []*audience
	if loaded := n.globs.Load(); loaded != nil {
		globs = *loaded
	}
	existing := n.audience.Load()
	if p.glob != nil {
		existing = nil
		if i := slices.IndexFunc(globs, func(a *audience) bool { return slices.Equal(a.glob, p.glob) }); i >= 0 {
			existing = globs[i]
		}
	}
	if existing != nil {
		b.tree.release(n) // it holds the node already
		return existing
	}
	a := &audience{node: n, glob: p.glob}
	if p.glob != nil {
		n.globs.Store(new(append(slices.Clone(globs), a)))
	} else {
		n.audience.Store(a)
	}
	b.generation.Add(1)
	return a
}

func (b *Broker) disband(a *audience) {
	if n := a.node; a.glob == nil {
		n.audience.Store(nil)
	} else if globs := slices.DeleteFunc(slices.Clone(*n.globs.Load()), func(other *audience) bool { return other == a }); len(globs) > 0 {
		n.globs.Store(&globs)
	} else {
		n.globs.Store(nil)
	}
	b.tree.release(a.node)
	b.generation.Add(1)
}
