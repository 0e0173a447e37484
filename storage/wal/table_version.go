package wal

import (
	"bytes"
	"encoding/binary"
	"maps"
	"sort"
	"sync"
)

const (
	cachedPages = 64
	// These are far above anything real. They keep a damaged page from asking for all the memory there is.
	maxSpan  = 1 << 30 / pageSize
	maxDepth = 32
)

// A version is the table as of one transaction. It checks each page that it reads.
type version struct {
	tableFiles
	root, end uint64
	// trusting accepts any page that is well formed.
	trusting bool
	cache    map[uint64]page
	// recycles has it note the leaves that it reads, for recycleLeaves.
	recycles bool
	leaves   []*[pageSize]byte
}

var freeLeaves = sync.Pool{New: func() any { return new([pageSize]byte) }}

func (f tableFiles) version(m meta) *version {
	return &version{tableFiles: f, root: m.Root, end: m.End}
}

func (v *version) unsound(id uint64) error {
	return damaged(v.file, "page %d does not match its checksum in %s", id, sumsName)
}

func (v *version) page(id uint64) (page, error) {
	if !v.recycles {
		return v.readInto(make(page, pageSize), id)
	}
	room := freeLeaves.Get().(*[pageSize]byte)
	p, err := v.readInto(room[:], id)
	if err == nil && p.kind() == leafPage {
		v.leaves = append(v.leaves, room)
	}
	return p, err
}

func (v *version) recycleLeaves() {
	maps.DeleteFunc(v.cache, func(_ uint64, p page) bool { return p.kind() == leafPage })
	for _, room := range v.leaves {
		freeLeaves.Put(room)
	}
	v.leaves = v.leaves[:0]
}

// readInto takes room for one page.
func (v *version) readInto(p page, id uint64) (page, error) {
	if id < metaPages || id >= v.end {
		return nil, damaged(v.file, "it refers to page %d, and has %d pages", id, v.end)
	}
	if err := readAt(v.pages, p, id*pageSize); err != nil {
		return nil, err
	}
	if p.id() != id || p.span() > min(v.end-id, maxSpan) {
		return nil, v.unsound(id)
	}
	if p.span() > 1 {
		p = append(p, make(page, (p.span()-1)*pageSize)...)
		if err := readAt(v.pages, p[pageSize:], (id+1)*pageSize); err != nil {
			return nil, err
		}
	}
	if p.kind() != freeListPage && !p.isNode() {
		return nil, v.unsound(id)
	}
	if v.trusting {
		return p, nil
	}
	var sum [sumBytes]byte
	if err := readAt(v.sums, sum[:], sumAt(id)); err != nil {
		return nil, err
	}
	if binary.BigEndian.Uint32(sum[:]) != p.sum(v.seed) {
		return nil, v.unsound(id)
	}
	return p, nil
}

// node returns a branch or a leaf, and keeps it for the searches that follow.
func (v *version) node(id uint64) (page, error) {
	if p, cached := v.cache[id]; cached {
		return p, nil
	}
	p, err := v.page(id)
	switch {
	case err != nil:
		return nil, err
	case p.kind() == freeListPage:
		return nil, v.unsound(id)
	case v.cache == nil || len(v.cache) == cachedPages:
		v.cache = map[uint64]page{}
	}
	if len(p) < 4*largeFrom {
		v.cache[id] = p
	}
	return p, nil
}

func (v *version) freePages(id uint64) ([]uint64, error) {
	p, err := v.page(id)
	if err != nil {
		return nil, err
	}
	if ids, ok := p.freePages(); ok {
		return ids, nil
	}
	return nil, v.unsound(id)
}

// eachPage visits ascending ids, but for those that an earlier one overflows into. A page is valid during its visit.
func (v *version) eachPage(ids []uint64, visit func(uint64, page) error) error {
	next, room := uint64(0), make(page, pageSize)
	for _, id := range ids {
		if id < next {
			continue
		}
		p, err := v.readInto(room, id)
		if err == nil {
			next, err = id+p.span(), visit(id, p)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// bucket returns a cursor on the bucket that a path of names leads to.
func (v *version) bucket(names ...[]byte) (*cursor, error) {
	root, err := v.node(v.root)
	c := &cursor{version: v, top: root}
	for _, name := range names {
		if err == nil {
			err = c.enter(name)
		}
	}
	return c, err
}

// value checks the sealed payload of a key, and returns the value that it stands for.
func (v *version) value(key, sealed []byte) ([]byte, error) {
	if err := v.check(key, sealed); err != nil {
		return nil, err
	}
	if !isLarge(sealed) {
		return payloadOf(sealed), nil
	}
	own, err := v.bucket(largeBucket, key)
	if err == nil {
		err = own.seek(onlyKey)
	}
	if err != nil {
		return nil, err
	}
	if v.seed.sum(own.value) != binary.BigEndian.Uint32(sealed) {
		return nil, v.mismatch(key)
	}
	return own.value, nil
}

// A cursor is a position in a bucket. Its key is nil at the end.
type cursor struct {
	element
	version *version
	top     page
	path    []step
}

type step struct {
	page  page
	index int
}

// enter moves into a nested bucket. A small one has no page of its own, and lies within its value.
func (c *cursor) enter(name []byte) (err error) {
	if err := c.seek(name); err != nil {
		return err
	}
	if !bytes.Equal(c.key, name) || !c.isBucket || len(c.value) < bucketHeaderBytes {
		return c.version.mismatch(name)
	}
	if id := native.Uint64(c.value); id != 0 {
		c.top, err = c.version.node(id)
	} else if c.top = c.value[bucketHeaderBytes:]; !c.top.isNode() {
		err = c.version.mismatch(name)
	}
	return err
}

// seek moves to the first key that is not below target.
func (c *cursor) seek(target []byte) error {
	c.path = c.path[:0]
	if err := c.descend(c.top, target); err != nil {
		return err
	}
	return c.settle()
}

// stepTo moves on by one within the leaf, if the key there is target.
func (c *cursor) stepTo(target []byte) bool {
	if c.key == nil {
		return false
	}
	at := &c.path[len(c.path)-1]
	if at.index+1 >= at.page.count() || !bytes.Equal(at.page.element(at.index+1).key, target) {
		return false
	}
	at.index++
	c.element = at.page.element(at.index)
	return true
}

func (c *cursor) next() error {
	c.path[len(c.path)-1].index++
	return c.settle()
}

// descend goes down from p to the leaf where target belongs.
func (c *cursor) descend(p page, target []byte) (err error) {
	for p.kind() == branchPage {
		if len(c.path) == maxDepth {
			return damaged(c.version.file, "its pages form a loop")
		}
		above := sort.Search(p.count(), func(i int) bool { return bytes.Compare(p.element(i).key, target) > 0 })
		c.path = append(c.path, step{p, max(above-1, 0)})
		if p, err = c.version.node(p.element(max(above-1, 0)).child); err != nil {
			return err
		}
	}
	c.path = append(c.path, step{p, sort.Search(p.count(), func(i int) bool { return bytes.Compare(p.element(i).key, target) >= 0 })})
	return nil
}

// settle moves on from the end of a leaf.
func (c *cursor) settle() error {
	for c.element = (element{}); ; {
		switch last := c.path[len(c.path)-1]; {
		case last.index >= last.page.count() && len(c.path) == 1:
			return nil
		case last.index >= last.page.count():
			c.path = c.path[:len(c.path)-1]
			c.path[len(c.path)-1].index++
		case last.page.kind() == leafPage:
			c.element = last.page.element(last.index)
			return nil
		default:
			child, err := c.version.node(last.page.element(last.index).child)
			if err == nil {
				err = c.descend(child, nil)
			}
			if err != nil {
				return err
			}
		}
	}
}

// checkSiblings reads the pages that bbolt may merge with those on the path, should its key be deleted.
func (c *cursor) checkSiblings() error {
	for _, s := range c.path[:len(c.path)-1] {
		for _, i := range [...]int{max(s.index-1, 0), min(s.index+1, s.page.count()-1)} {
			if _, err := c.version.node(s.page.element(i).child); err != nil {
				return err
			}
		}
	}
	return nil
}
