// Package ordered keeps values in order, for the entries of a queue and the deliveries of a session.
package ordered

import (
	"cmp"
	"iter"
	"slices"
)

// A List holds values under ascending numbers. Those of a queue mostly leave in the order that they came, which a
// slice follows without the cache misses of a map or a tree. No value is the zero value.
type List[N ~uint64, V comparable] struct {
	// The slots before head have left. So have those among the rest with a zero value, but never the one at head.
	slots      []slot[N, V]
	head, live int32
}

// fewSlots is what a list starts with, and the most that an empty one keeps.
const fewSlots = 4

type slot[N, V any] struct {
	number N
	value  V
}

// Len counts the values.
func (l *List[N, V]) Len() int { return int(l.live) }

// Follows reports whether number is high enough for Push.
func (l *List[N, V]) Follows(number N) bool {
	return l.live == 0 || l.slots[len(l.slots)-1].number < number
}

// Push adds a value after all the others.
func (l *List[N, V]) Push(number N, value V) {
	if len(l.slots) == cap(l.slots) {
		l.compact(max(fewSlots, 2*l.Len()))
	}
	l.slots = append(l.slots, slot[N, V]{number, value})
	l.live++
}

// First is for a list that is not empty.
func (l *List[N, V]) First() (N, V) { return l.slots[l.head].number, l.slots[l.head].value }

// search returns the index of the first slot whose number is no lower.
func (l *List[N, V]) search(number N) int {
	if l.live == 0 || number <= l.slots[l.head].number {
		return int(l.head)
	}
	i, _ := slices.BinarySearchFunc(l.slots[l.head:], number, func(s slot[N, V], n N) int { return cmp.Compare(s.number, n) })
	return int(l.head) + i
}

func (l *List[N, V]) index(number N) (i int, found bool) {
	var left V
	i = l.search(number)
	return i, i < len(l.slots) && l.slots[i].number == number && l.slots[i].value != left
}

// Get returns the value under a number.
func (l *List[N, V]) Get(number N) (value V, found bool) {
	i, found := l.index(number)
	if found {
		value = l.slots[i].value
	}
	return value, found
}

// Replace changes the value under a number, if there is one.
func (l *List[N, V]) Replace(number N, value V) {
	if i, found := l.index(number); found {
		l.slots[i].value = value
	}
}

// Remove reports whether the number was there.
func (l *List[N, V]) Remove(number N) bool {
	i, found := l.index(number)
	if !found {
		return false
	}
	var left V
	l.slots[i].value = left
	l.live--
	switch {
	case cap(l.slots) > max(fewSlots, 16*l.Len()): // Most queues are idle, and should not keep the memory of a burst.
		l.compact(2 * l.Len())
		return true
	case l.live == 0:
		l.slots, l.head = l.slots[:0], 0
		return true
	}
	for l.slots[l.head].value == left {
		l.head++
	}
	return true
}

// compact drops the slots that have left, and leaves room for so many in all.
func (l *List[N, V]) compact(room int) {
	var left V
	kept := l.slots[:0]
	if cap(kept) < room || cap(kept) > 4*room {
		kept = make([]slot[N, V], 0, room)
	}
	for _, s := range l.slots[l.head:] {
		if s.value != left {
			kept = append(kept, s)
		}
	}
	clear(l.slots[len(kept):])
	l.slots, l.head = kept, 0
}

// From yields the values from a number on. The list must not change meanwhile.
func (l *List[N, V]) From(number N) iter.Seq2[N, V] {
	return func(yield func(N, V) bool) {
		var left V
		for _, s := range l.slots[l.search(number):] {
			if s.value != left && !yield(s.number, s.value) {
				return
			}
		}
	}
}

// Next returns the first value from a number on, for a walk during which the list may change.
func (l *List[N, V]) Next(from N) (number N, value V, found bool) {
	for number, value := range l.From(from) {
		return number, value, true
	}
	return number, value, false
}
