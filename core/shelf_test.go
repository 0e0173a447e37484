package core

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/graftmq/graftmq/sdk"
)

func comparePositions(a, b position) int {
	switch {
	case a.before(b):
		return -1
	case b.before(a):
		return 1
	}
	return 0
}

func TestShelfAgreesWithASortedList(t *testing.T) {
	for seed := range uint64(60) {
		random := rand.New(rand.NewPCG(seed, 5))
		var s shelf
		var want, taken []position
		shared, lanes := &entry{shared: true}, []uint64{4, 4, 4, 4, 4, 4, 0, 9, 5000}[:1+seed%9]
		add := func(e *entry) {
			s.add(e)
			i, _ := slices.BinarySearchFunc(want, e.position, comparePositions)
			want = slices.Insert(want, i, e.position)
		}
		for step := range uint64(3000) {
			at, filling := position{lanes[random.IntN(len(lanes))], step + 1}, step/500%2 == 0
			switch roll := random.IntN(10); {
			case roll == 0 && len(taken) > 0:
				add(&entry{position: taken[len(taken)-1]})
				taken = taken[:len(taken)-1]
			case len(want) == 0 || roll < 2 || roll < 8 && filling:
				if shared.position = at; roll%2 == 0 && at.lane == 4 {
					add(shared)
				} else {
					add(&entry{position: at})
				}
				shared.lane = 4
			default:
				i, e := 0, s.first()
				if roll%3 == 0 {
					i = random.IntN(len(want))
					e = s.get(want[i])
				}
				if e == nil || e.position != want[i] {
					t.Fatalf("seed %d, step %d: took %+v, want %v", seed, step, e, want[i])
				}
				s.remove(e)
				if taken = append(taken, want[i]); s.get(want[i]) != nil {
					t.Fatalf("seed %d, step %d: %v is still there", seed, step, want[i])
				}
				want = slices.Delete(want, i, i+1)
			}

			from := position{at.lane, random.Uint64N(step + 2)}
			first, _ := slices.BinarySearchFunc(want, from, comparePositions)
			var seen []*entry
			for e := range s.from(from) {
				if seen = append(seen, e); len(seen) == 40 {
					break
				}
			}
			same := slices.EqualFunc(seen, want[first:min(first+40, len(want))], func(e *entry, p position) bool { return e.position == p })
			if !same || s.len() != len(want) {
				t.Fatalf("seed %d, step %d: the shelf has %d of %d entries, or the wrong ones from %v", seed, step, s.len(), len(want), from)
			}
		}
	}
}

func TestLineTakesMemoryForWhatIsInIt(t *testing.T) {
	var l line[uint64, bool]
	for n := range uint64(100_000) {
		l.push(n, true)
	}
	// The first stays, as a message does that no consumer selects.
	for n := uint64(1); n < 1_000_000; n++ {
		if l.remove(n); n >= 99_999 {
			l.push(n+1, true)
		}
	}
	if l.len() != 2 || cap(l.slots) > 32 {
		t.Errorf("a line of %d has room for %d", l.len(), cap(l.slots))
	}
	for l.len() > 0 {
		l.remove(l.first().number)
	}
	if cap(l.slots) > fewSlots {
		t.Errorf("an empty line has room for %d", cap(l.slots))
	}
}

func TestCopiesThatShareAnEntryGoTheirOwnWays(t *testing.T) {
	runRig(t, func(r *rig) {
		subscribers := []caller{r.connect(), r.connect(), r.connect()}
		var ids []sdk.ConsumerID
		for _, c := range subscribers {
			ids = append(ids, must(c.Subscribe(r.Context(), sdk.Subscription{Topic: "t"}, sdk.ConsumerOptions{})).Consumer)
		}
		subscribers[0].Credit(ids[0], 100) // The others' copies wait on their queues.
		r.connect().send(publish("t", "a"), publish("t", "b"))

		sequences := map[uint64]bool{}
		for i, c := range subscribers {
			c.Credit(ids[i], 100)
			first := c.want("a", "b")
			c.settle(sdk.Return, first...)
			for j, again := range c.want("a", "b") {
				if first[j].Message.BackoutCount != 0 || again.Message.BackoutCount != 1 || again.Sequence != first[j].Sequence {
					r.Errorf("subscriber %d got %+v, and then %+v", i, first[j], again)
				}
				sequences[again.Sequence] = true
			}
		}
		if len(sequences) != 6 {
			r.Errorf("six copies have the sequences %v", sequences)
		}
	})
}
