package wal

import (
	"bytes"
	"fmt"
	"slices"

	"github.com/graftmq/graftmq/sdk"
)

const outdatedWarning = "its list of free pages is lost too, so some of what is read may be out of date: " +
	"consumed messages and deleted or older definitions, users and rights may be back"

// A leaf is a page that has sound entries.
type leaf struct {
	id          uint64
	first, last []byte
}

// rescue hands on what is sound of the keys from from up to to, which lay under the damaged page id.
func (in *inspection) rescue(cause error, id uint64, from, to []byte) error {
	lost := fmt.Sprintf("keys from %.40q up to %.40q", from, to)
	if from == nil && to == nil {
		lost = "any key"
	}
	if _, err := in.note(fmt.Errorf("%w; %s may be lost", cause, lost)); err != nil {
		return err
	}
	leaves, err := in.leavesUnder(id, from)
	if err != nil {
		return err
	}
	within := func(first, last []byte) bool {
		return bytes.Compare(last, from) >= 0 && (to == nil || bytes.Compare(first, to) < 0)
	}
	// Free pages overlap others, so an entry waits until no later leaf can come before it.
	var waiting []element
	v := in.trusting()
	handBefore := func(key []byte) error {
		for ; len(waiting) > 0 && (key == nil || bytes.Compare(waiting[0].key, key) < 0); waiting = waiting[1:] {
			if err := in.hand(v, waiting[0].key, waiting[0].value); err != nil {
				return err
			}
		}
		return nil
	}
	for _, l := range leaves {
		if !within(l.first, l.last) {
			continue
		}
		if err := handBefore(l.first); err != nil {
			return err
		}
		for _, e := range in.soundEntries(l.id) {
			at, has := slices.BinarySearchFunc(waiting, e.key, func(w element, key []byte) int { return bytes.Compare(w.key, key) })
			if !has && within(e.key, e.key) {
				waiting = slices.Insert(waiting, at, e)
			}
		}
	}
	return handBefore(nil)
}

// leavesUnder returns, in order of their first keys, the pages that may hold what lay under the damaged page id. Free
// pages have entries that are sound but out of date. If the list of them is lost, as it is from a file that has been
// cut short, they are the last resort: a message that comes again is better than one that never does.
func (in *inspection) leavesUnder(id uint64, from []byte) ([]leaf, error) {
	if in.leaves != nil && !in.freeListLost {
		return in.leaves, nil
	}
	v := in.files.version(in.head.Meta)
	v.trusting = in.headless
	free, err := v.freePages(in.head.Meta.FreeList)
	in.freeListLost = err != nil
	if in.freeListLost && len(in.soundEntries(id)) > 0 {
		return []leaf{{id: id, first: []byte{}, last: from}}, nil
	} else if in.leaves != nil {
		return in.leaves, nil
	}
	in.leaves = []leaf{}
	for id := uint64(metaPages); id < v.end && in.ctx.Err() == nil; id++ {
		if _, isFree := slices.BinarySearch(free, id); isFree {
			continue
		}
		if entries := in.soundEntries(id); len(entries) > 0 {
			in.leaves = append(in.leaves, leaf{id, bytes.Clone(entries[0].key), bytes.Clone(entries[len(entries)-1].key)})
		}
	}
	slices.SortFunc(in.leaves, func(a, b leaf) int { return bytes.Compare(a.first, b.first) })
	if in.freeListLost && len(in.leaves) > 0 {
		if err := in.found(damaged(v.file, outdatedWarning)); err != nil {
			return nil, err
		}
	}
	return in.leaves, in.ctx.Err()
}

// soundEntries takes a page for a leaf whatever its header says, and returns the elements whose checksums match.
func (in *inspection) soundEntries(id uint64) (sound []element) {
	const reach = 16 * largeFrom // A leaf splits long before this.
	p := make(page, pageSize)
	if readAt(in.files.pages, p, id*pageSize) != nil {
		return nil
	}
	for i := range (pageSize - pageHeaderBytes) / elementBytes {
		key, value, end := p.leafBounds(i)
		if value == key || value-key > sdk.MaxKeyBytes || end-value > largeFrom+trailerBytes || end > reach {
			continue
		}
		if have := uint64(len(p)); end > have {
			more := make(page, end-have)
			if readAt(in.files.pages, more, id*pageSize+have) != nil {
				continue
			}
			p = append(p, more...)
		}
		if in.files.check(p[key:value], p[value:end]) == nil {
			sound = append(sound, element{key: p[key:value], value: p[value:end]})
		}
	}
	return sound
}
