package ordered

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/graftmq/graftmq/internal/format"
)

type (
	position = format.Position
	item     = Item[*int]
)

func TestSetAgreesWithASortedList(t *testing.T) {
	for seed := range uint64(60) {
		random := rand.New(rand.NewPCG(seed, 5))
		var s Set[*int]
		var want, taken []position
		shared, lanes := new(0), []uint64{4, 4, 4, 4, 4, 4, 0, 9, 5000}[:1+seed%9]
		add := func(e item) {
			s.Add(e)
			i, _ := slices.BinarySearchFunc(want, e.Position, position.Compare)
			want = slices.Insert(want, i, e.Position)
		}
		for step := range uint64(3000) {
			at, filling := position{Lane: lanes[random.IntN(len(lanes))], Sequence: step + 1}, step/500%2 == 0
			switch roll := random.IntN(10); {
			case roll == 0 && len(taken) > 0:
				add(item{taken[len(taken)-1], new(0)})
				taken = taken[:len(taken)-1]
			case len(want) == 0 || roll < 2 || roll < 8 && filling:
				if roll%2 == 0 {
					add(item{at, shared})
				} else {
					add(item{at, new(0)})
				}
			default:
				i, e := 0, s.First()
				if roll%3 == 0 {
					i = random.IntN(len(want))
					e = s.Get(want[i])
				}
				if e.Value == nil || e.Position != want[i] {
					t.Fatalf("seed %d, step %d: took %+v, want %v", seed, step, e, want[i])
				}
				s.Remove(e.Position)
				taken = append(taken, want[i])
				if s.Get(want[i]).Value != nil {
					t.Fatalf("seed %d, step %d: %v is still there", seed, step, want[i])
				}
				want = slices.Delete(want, i, i+1)
			}

			from := position{Lane: at.Lane, Sequence: random.Uint64N(step + 2)}
			first, _ := slices.BinarySearchFunc(want, from, position.Compare)
			var seen []item
			for e := range s.From(from) {
				if seen = append(seen, e); len(seen) == 40 {
					break
				}
			}
			same := slices.EqualFunc(seen, want[first:min(first+40, len(want))], func(e item, p position) bool { return e.Position == p })
			if !same || s.Len() != len(want) {
				t.Fatalf("seed %d, step %d: the set has %d of %d entries, or the wrong ones from %v", seed, step, s.Len(), len(want), from)
			}
		}
	}
}
