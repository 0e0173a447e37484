package ordered

import (
	"iter"
	"math"

	"github.com/tidwall/btree"

	"github.com/graftmq/graftmq/internal/format"
)

// An Item is a value at a position on a queue.
type Item[V any] struct {
	format.Position
	Value V
}

// A Set holds values in the order of their positions. Those that come in order, in one lane, stand in a list. Only the
// others go in a tree.
type Set[V comparable] struct {
	list   List[uint64, V]
	lane   uint64
	others *btree.BTreeG[Item[V]] // nil while there are none
}

// Len counts the values.
func (s *Set[V]) Len() int {
	if s.others == nil {
		return s.list.Len()
	}
	return s.list.Len() + s.others.Len()
}

// Add is for a position that is not in the set.
func (s *Set[V]) Add(e Item[V]) {
	if s.list.Len() == 0 && !e.Delayed() {
		s.lane = e.Lane
	}
	if e.Lane == s.lane && s.list.Follows(e.Sequence) {
		s.list.Push(e.Sequence, e.Value)
		return
	}
	if s.others == nil {
		s.others = btree.NewBTreeGOptions(func(a, b Item[V]) bool { return a.Before(b.Position) }, btree.Options{NoLocks: true})
	}
	s.others.Load(e)
}

// First is the zero Item if the set is empty.
func (s *Set[V]) First() (first Item[V]) {
	if s.list.Len() > 0 {
		sequence, head := s.list.First()
		first = Item[V]{format.Position{Lane: s.lane, Sequence: sequence}, head}
	}
	if s.others != nil {
		if other, _ := s.others.Min(); s.list.Len() == 0 || other.Before(first.Position) {
			return other
		}
	}
	return first
}

// Get returns the zero Item for a position that is not in the set.
func (s *Set[V]) Get(at format.Position) (e Item[V]) {
	if at.Lane == s.lane {
		if found, listed := s.list.Get(at.Sequence); listed {
			return Item[V]{at, found}
		}
	}
	if s.others != nil {
		e, _ = s.others.Get(Item[V]{Position: at})
	}
	return e
}

// Remove is for a position that is in the set.
func (s *Set[V]) Remove(at format.Position) {
	if at.Lane == s.lane && s.list.Remove(at.Sequence) {
		return
	}
	s.others.Delete(Item[V]{Position: at})
	if s.others.Len() == 0 {
		s.others = nil
	}
}

// From yields the items from a position on. The set must not change meanwhile.
func (s *Set[V]) From(start format.Position) iter.Seq[Item[V]] {
	return func(yield func(Item[V]) bool) {
		next, going := start, true
		// listUpTo yields the list's items that come before end, and reports whether more are wanted.
		listUpTo := func(end format.Position) bool {
			if next.Lane < s.lane {
				next = format.Position{Lane: s.lane}
			}
			if next.Lane > s.lane {
				return true
			}
			for sequence, listed := range s.list.From(next.Sequence) {
				next.Sequence = sequence
				if !next.Before(end) {
					return true
				}
				if !yield(Item[V]{next, listed}) {
					return false
				}
			}
			next.Lane++
			return true
		}
		if s.others != nil {
			s.others.Ascend(Item[V]{Position: start}, func(e Item[V]) bool {
				going = listUpTo(e.Position) && yield(e)
				return going
			})
		}
		if going {
			listUpTo(format.Position{Lane: math.MaxUint64})
		}
	}
}
