package core

import (
	"iter"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
)

// A tree holds topic strings and subscriptions' patterns, a level to a node. It changes only under the
// broker's lock, and is searched without it.
type tree struct {
	root  *node
	nodes int
}

type node struct {
	parent *node
	level  string
	// topic is the node's whole string. It is empty for the root, and below a wildcard.
	topic string

	children atomic.Pointer[sync.Map] // by level; a published "+" or "#" is an ordinary level here
	one, run atomic.Pointer[node]     // the children that the wildcards "+" and "#" lead to
	object   atomic.Pointer[TopicDefinition]
	// audience subscribes to the pattern that ends here. globs have this node as their stem.
	audience atomic.Pointer[audience]
	globs    atomic.Pointer[[]*audience]

	// The rest needs the lock.

	// uses counts children and whatever else keeps the node in the tree.
	uses          int
	publishers    int
	retained      *retained
	retainedBelow int // here included
}

func (n *node) child(level string) *node {
	if children := n.children.Load(); children != nil {
		if child, ok := children.Load(level); ok {
			return child.(*node)
		}
	}
	return nil
}

func (n *node) eachChild(visit func(*node)) {
	if children := n.children.Load(); children != nil {
		for _, child := range children.Range {
			visit(child.(*node))
		}
	}
}

// deepest follows levels as far as the tree goes, and reports whether that is all the way.
func (t *tree) deepest(levels []string) (n *node, complete bool) {
	n = t.root
	for _, level := range levels {
		child := n.child(level)
		if child == nil {
			return n, false
		}
		n = child
	}
	return n, true
}

// find returns the node of a topic string, or nil.
func (t *tree) find(topic string) *node {
	if n, complete := t.deepest(strings.Split(topic, "/")); complete {
		return n
	}
	return nil
}

// objectsAbove yields the topic objects at or above a node, nearest first.
func (t *tree) objectsAbove(levels []string) iter.Seq[*TopicDefinition] {
	return func(yield func(*TopicDefinition) bool) {
		for n, _ := t.deepest(levels); n != nil; n = n.parent {
			if object := n.object.Load(); object != nil && !yield(object) {
				return
			}
		}
	}
}

// hold returns the node at the end of literal levels and then wildcard ones, and keeps it until release.
func (t *tree) hold(literal, wild []string) *node {
	n := t.root
	// Every new node's strings are slices of this one, which pins no sender's buffer.
	topic, end := strings.Clone(strings.Join(literal, "/")), -1
	for _, level := range literal {
		end += 1 + len(level)
		n = t.ensureChild(n, topic[end-len(level):end], topic[:end])
	}
	for _, level := range wild {
		switch level {
		case oneLevel:
			n = t.ensureWildcard(n, &n.one)
		case anyLevels:
			n = t.ensureWildcard(n, &n.run)
		default:
			n = t.ensureChild(n, level, "")
		}
	}
	n.uses++
	return n
}

func (t *tree) holdTopic(topic string) *node { return t.hold(strings.Split(topic, "/"), nil) }

func (t *tree) ensureChild(parent *node, level, topic string) *node {
	if child := parent.child(level); child != nil {
		return child
	}
	if parent.children.Load() == nil {
		parent.children.Store(new(sync.Map))
	}
	child := t.newNode(parent)
	child.level, child.topic = level, topic
	parent.children.Load().Store(level, child)
	return child
}

func (t *tree) ensureWildcard(parent *node, edge *atomic.Pointer[node]) *node {
	if edge.Load() == nil {
		edge.Store(t.newNode(parent))
	}
	return edge.Load()
}

func (t *tree) newNode(parent *node) *node {
	parent.uses++
	t.nodes++
	return &node{parent: parent}
}

// release undoes hold, and frees the nodes that nothing needs any more.
func (t *tree) release(n *node) {
	for n.uses--; n.uses == 0 && n.parent != nil; n.uses-- {
		if !n.parent.one.CompareAndSwap(n, nil) && !n.parent.run.CompareAndSwap(n, nil) {
			n.parent.children.Load().Delete(n.level)
		}
		t.nodes--
		n = n.parent
	}
}

// audiences returns the audience of each pattern that matches a topic, once however many ways it matches.
// It follows all candidate patterns a level at a time, so no arrangement of wildcards makes it backtrack.
func (t *tree) audiences(topic string) []*audience {
	var found []*audience
	var chars []rune
	var storage [2][8]*node
	// Once a "#" is reached it stays in play, since it can take any further level.
	var runs nodeSet
	reached, next := reach(storage[0][:0], &runs, t.root), storage[1][:0]

	literal := t.root
	for level := range strings.SplitSeq(topic, "/") {
		if literal != nil {
			if globs := literal.globs.Load(); globs != nil {
				if chars == nil {
					chars = []rune(topic)
				}
				for _, a := range *globs {
					if matchWildcards(a.glob, chars, oneChar, anyChars) {
						found = append(found, a)
					}
				}
			}
			literal = literal.child(level)
		}
		for _, from := range [...][]*node{reached, runs.list} {
			for _, n := range from {
				next = reach(reach(next, &runs, n.child(level)), &runs, n.one.Load())
			}
		}
		reached, next = next, reached[:0]
	}
	for _, ends := range [...][]*node{reached, runs.list} {
		for _, n := range ends {
			if a := n.audience.Load(); a != nil {
				found = append(found, a)
			}
		}
	}
	return found
}

// reach adds n to reached, and to runs the "#" nodes that follow it, since those may take no level at all.
func reach(reached []*node, runs *nodeSet, n *node) []*node {
	if n == nil {
		return reached
	}
	for run := n.run.Load(); run != nil && runs.add(run); {
		run = run.run.Load()
	}
	return append(reached, n)
}

// A nodeSet is a list without repeats. It is nearly always tiny, so it starts without a map.
type nodeSet struct {
	list  []*node
	index map[*node]bool
}

func (s *nodeSet) add(n *node) (added bool) {
	const searchable = 16
	if slices.Contains(s.list[:min(len(s.list), searchable)], n) || s.index[n] {
		return false
	}
	if len(s.list) >= searchable {
		if s.index == nil {
			s.index = map[*node]bool{}
		}
		s.index[n] = true
	}
	s.list = append(s.list, n)
	return true
}

// matching returns the topic nodes that p matches, in the order of their strings. It leaves out the branches
// that enter rejects.
func (t *tree) matching(p *pattern, enter func(*node) bool) []*node {
	var found []*node
	var descend func(n *node, rest []string)
	descend = func(n *node, rest []string) {
		if n == nil || !enter(n) {
			return
		}
		open := p.glob != nil || len(rest) > 0 && rest[0] == anyLevels
		if (open || len(rest) == 0) && n.topic != "" && p.matches(n.topic) {
			found = append(found, n)
		}
		switch {
		case open:
			n.eachChild(func(child *node) { descend(child, rest) })
		case len(rest) == 0:
		case rest[0] == oneLevel:
			n.eachChild(func(child *node) { descend(child, rest[1:]) })
		default:
			descend(n.child(rest[0]), rest[1:])
		}
	}
	if stem, complete := t.deepest(p.stem); complete {
		descend(stem, p.rest)
	}
	slices.SortFunc(found, func(a, b *node) int { return strings.Compare(a.topic, b.topic) })
	return found
}
