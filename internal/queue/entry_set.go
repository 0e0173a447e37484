package queue

import (
	"iter"

	"github.com/graftmq/graftmq/internal/queue/ordered"
)

// An entrySet is an [ordered.Set] of entries.
type entrySet struct{ ordered.Set[*state] }

func entryOf(i ordered.Item[*state]) Entry { return Entry{i.Position, i.Value} }

func (s *entrySet) add(e Entry)           { s.Add(ordered.Item[*state]{Position: e.position, Value: e.state}) }
func (s *entrySet) first() Entry          { return entryOf(s.First()) }
func (s *entrySet) get(at position) Entry { return entryOf(s.Get(at)) }

func (s *entrySet) from(start position) iter.Seq[Entry] {
	return func(yield func(Entry) bool) {
		s.From(start)(func(i ordered.Item[*state]) bool { return yield(entryOf(i)) })
	}
}
