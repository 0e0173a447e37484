package queue

import (
	"math/rand/v2"
	"slices"
	"testing"
)

func TestEntrySetAgreesWithASortedList(t *testing.T) {
	for seed := range uint64(60) {
		random := rand.New(rand.NewPCG(seed, 5))
		var s entrySet
		var want, taken []position
		shared, lanes := &state{}, []uint64{4, 4, 4, 4, 4, 4, 0, 9, 5000}[:1+seed%9]
		add := func(e Entry) {
			s.add(e)
			i, _ := slices.BinarySearchFunc(want, e.position, position.Compare)
			want = slices.Insert(want, i, e.position)
		}
		for step := range uint64(3000) {
			at, filling := position{Lane: lanes[random.IntN(len(lanes))], Sequence: step + 1}, step/500%2 == 0
			switch roll := random.IntN(10); {
			case roll == 0 && len(taken) > 0:
				add(Entry{taken[len(taken)-1], &state{}})
				taken = taken[:len(taken)-1]
			case len(want) == 0 || roll < 2 || roll < 8 && filling:
				if roll%2 == 0 {
					add(Entry{at, shared})
				} else {
					add(Entry{at, &state{}})
				}
			default:
				i, e := 0, s.first()
				if roll%3 == 0 {
					i = random.IntN(len(want))
					e = s.get(want[i])
				}
				if e.state == nil || e.position != want[i] {
					t.Fatalf("seed %d, step %d: took %+v, want %v", seed, step, e, want[i])
				}
				s.remove(e.position)
				taken = append(taken, want[i])
				if s.get(want[i]).state != nil {
					t.Fatalf("seed %d, step %d: %v is still there", seed, step, want[i])
				}
				want = slices.Delete(want, i, i+1)
			}

			from := position{Lane: at.Lane, Sequence: random.Uint64N(step + 2)}
			first, _ := slices.BinarySearchFunc(want, from, position.Compare)
			var seen []Entry
			for e := range s.from(from) {
				if seen = append(seen, e); len(seen) == 40 {
					break
				}
			}
			same := slices.EqualFunc(seen, want[first:min(first+40, len(want))], func(e Entry, p position) bool { return e.position == p })
			if !same || s.len() != len(want) {
				t.Fatalf("seed %d, step %d: the set has %d of %d entries, or the wrong ones from %v", seed, step, s.len(), len(want), from)
			}
		}
	}
}
