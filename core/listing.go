package core

import (
	"iter"
	"strings"

	"github.com/tidwall/btree"
)

const listingPage = 256

// lookUp takes the lock and returns a view of one object.
func lookUp[T, V any](b *Broker, objects *btree.Map[string, T], key string, view func(T) V) (found V, exists bool) {
	b.lock()
	defer b.unlock()
	object, exists := objects.Get(key)
	if exists {
		found = view(object)
	}
	return found, exists
}

// list yields views of objects in the order of their keys. It takes the lock for a page at a time, so a long
// listing neither holds up messages nor needs much memory, and its reader may call the broker.
func list[T, V any](b *Broker, objects *btree.Map[string, T], prefix string, view func(T) V) iter.Seq[V] {
	return func(yield func(V) bool) {
		var page []V
		for from, more := prefix, true; more; {
			page, more = page[:0], false
			b.lock()
			objects.Ascend(from, func(key string, object T) bool {
				if !strings.HasPrefix(key, prefix) {
					return false
				}
				if from, more = key, len(page) == listingPage; !more {
					page = append(page, view(object))
				}
				return !more
			})
			b.unlock()
			for _, v := range page {
				if !yield(v) {
					return
				}
			}
		}
	}
}
