package core

import (
	"iter"

	"github.com/tidwall/btree"
)

// A shelf is a set of entries in the order of their positions. Those that come in order, in one lane, stand in a line,
// where they may be shared. The others go in a tree.
type shelf struct {
	line   line[uint64, *entry]
	lane   uint64
	others *btree.BTreeG[*entry] // nil while there are none
}

func (s *shelf) len() int {
	if s.others == nil {
		return s.line.len()
	}
	return s.line.len() + s.others.Len()
}

func (s *shelf) add(e *entry) {
	if s.line.len() == 0 && !e.delayed() {
		s.lane = e.lane
	}
	if e.lane == s.lane && s.line.follows(e.sequence) {
		s.line.push(e.sequence, e)
		return
	}
	if s.others == nil {
		s.others = btree.NewBTreeGOptions(func(a, b *entry) bool { return a.before(b.position) }, btree.Options{NoLocks: true})
	}
	s.others.Load(e.own())
}

// first returns nil if the shelf is empty. It is the one way to an entry that is still shared.
func (s *shelf) first() (first *entry) {
	if s.line.len() > 0 {
		head := s.line.first()
		if first = head.value; first.shared {
			first.sequence = head.number
		}
	}
	if s.others != nil {
		if other, _ := s.others.Min(); first == nil || other.before(first.position) {
			return other
		}
	}
	return first
}

// get returns nil if no entry is at p.
func (s *shelf) get(p position) *entry {
	if p.lane == s.lane {
		if e, found := s.line.get(p.sequence); found {
			return e.ownAt(p.sequence)
		}
	}
	if s.others == nil {
		return nil
	}
	e, _ := s.others.Get(&entry{position: p})
	return e
}

// remove is for an entry that is on the shelf.
func (s *shelf) remove(e *entry) {
	if e.lane == s.lane && s.line.remove(e.sequence) {
		return
	}
	if s.others.Delete(e); s.others.Len() == 0 {
		s.others = nil
	}
}

// from yields the entries from a position on. The shelf must not change meanwhile.
func (s *shelf) from(start position) iter.Seq[*entry] {
	return func(yield func(*entry) bool) {
		next, going := start, true
		// lineUpTo yields the line's entries that come before end, and reports whether more are wanted.
		lineUpTo := func(end position) bool {
			if next.lane < s.lane {
				next = position{lane: s.lane}
			}
			if next.lane > s.lane {
				return true
			}
			for sequence, e := range s.line.from(next.sequence) {
				if next.sequence = sequence; !next.before(end) {
					return true
				}
				if !yield(e.ownAt(sequence)) {
					return false
				}
			}
			next.lane++
			return true
		}
		if s.others != nil {
			s.others.Ascend(&entry{position: start}, func(e *entry) bool {
				going = lineUpTo(e.position) && yield(e)
				return going
			})
		}
		if going {
			lineUpTo(endOfQueue)
		}
	}
}
