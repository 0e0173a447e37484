package wal

import (
	"bytes"
	"fmt"
	"hash/fnv"
	"slices"

	"github.com/graftmq/graftmq/sdk"
)

// readTable walks the tree, and looks for the leaves under any page that is damaged.
func (in *inspection) readTable() error {
	if in.files.pages == nil {
		return nil
	}
	v := in.files.version(in.head.Meta)
	if in.headless {
		if in.head.Meta = in.files.newestMeta(); in.head.Meta.End == 0 {
			return in.found(damaged(in.files.file, "neither of its meta pages is sound, so all its keys are lost"))
		}
		v = in.trusting()
	} else {
		for _, err := range []error{in.files.probe(in.head), in.files.checkMeta(in.head)} {
			if _, err := in.note(err); err != nil {
				return err
			}
		}
	}
	if _, err := v.bucket(largeBucket); err != nil {
		if _, err := in.note(err); err != nil {
			return err
		}
	}
	entries, err := v.bucket(entriesBucket)
	if err != nil {
		return in.rescue(err, 0, nil, nil)
	}
	return in.walk(v, entries.top, nil, nil, 0)
}

func (in *inspection) trusting() *version {
	v := in.files.version(in.head.Meta)
	v.trusting = true
	return v
}

// newestMeta chooses as bbolt does.
func (f tableFiles) newestMeta() (newest meta) {
	for id := range uint64(metaPages) {
		m, err := f.readMeta(id)
		encoded, sum := m.encode(id), fnv.New64a()
		sum.Write(encoded[pageHeaderBytes : len(encoded)-8])
		if err == nil && m.Checksum == sum.Sum64() && m.Transaction >= newest.Transaction {
			newest = m
		}
	}
	return newest
}

// walk hands on the entries under p, which has the keys from from up to to.
func (in *inspection) walk(v *version, p page, from, to []byte, depth int) error {
	if depth == maxDepth {
		return damaged(v.file, "its pages form a loop")
	}
	for i := range p.count() {
		e := p.element(i)
		if p.kind() == leafPage {
			if err := in.hand(v, e.key, e.value); err != nil {
				return err
			}
			continue
		}
		end := to
		if i+1 < p.count() {
			end = p.element(i + 1).key
		}
		child, err := v.node(e.child)
		if err == nil {
			err = in.walk(v, child, from, end, depth+1)
		} else {
			err = in.rescue(err, e.child, from, end)
		}
		if from = end; err != nil {
			return err
		}
	}
	return nil
}

// A leaf is a page in use that has sound entries.
type leaf struct {
	id          uint64
	first, last []byte
}

// rescue hands on what is sound of the keys from from up to to, which lay under the damaged page id.
func (in *inspection) rescue(cause error, id uint64, from, to []byte) error {
	if _, err := in.note(fmt.Errorf("%w; keys from %.40q up to %.40q may be lost", cause, from, to)); err != nil {
		return err
	}
	if err := in.findLeaves(); err != nil {
		return err
	}
	leaves, v := in.leaves, in.trusting()
	if len(leaves) == 0 {
		leaves = []leaf{{id: id, last: from}}
	}
	within := func(first, last []byte) bool {
		return bytes.Compare(last, from) >= 0 && (to == nil || bytes.Compare(first, to) < 0)
	}
	for _, l := range leaves {
		if !within(l.first, l.last) {
			continue
		}
		for _, e := range in.soundEntries(l.id) {
			if within(e.key, e.key) {
				if err := in.hand(v, e.key, e.value); err != nil {
					return err
				}
			}
		}
	}
	return nil
}

// findLeaves reads every page in use. Free ones hold entries that are sound but out of date, so without the free list
// it finds nothing.
func (in *inspection) findLeaves() error {
	if in.leaves != nil {
		return nil
	}
	in.leaves = []leaf{}
	v := in.files.version(in.head.Meta)
	v.trusting = in.headless
	free, err := v.freePages(in.head.Meta.FreeList)
	for id := uint64(metaPages); err == nil && id < v.end && in.ctx.Err() == nil; id++ {
		if _, isFree := slices.BinarySearch(free, id); isFree {
			continue
		}
		if entries := in.soundEntries(id); len(entries) > 0 {
			in.leaves = append(in.leaves, leaf{id, bytes.Clone(entries[0].key), bytes.Clone(entries[len(entries)-1].key)})
		}
	}
	slices.SortFunc(in.leaves, func(a, b leaf) int { return bytes.Compare(a.first, b.first) })
	return in.ctx.Err()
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
