package wal

import "encoding/binary"

// bbolt has no checksums for its pages, and follows a damaged one anywhere. So the store reads the file itself, and
// bbolt only writes it. This is its layout, version 2, in the byte order of the machine.
var native = binary.NativeEndian

const (
	pageSize          = 16 << 10
	pageHeaderBytes   = 16
	elementBytes      = 16
	bucketHeaderBytes = 16
	// Pages 0 and 1 take turns to hold the meta.
	metaPages = 2
)

// The kinds of page.
const (
	branchPage   = 0x01
	leafPage     = 0x02
	metaPage     = 0x04
	freeListPage = 0x10
)

// A meta says where one transaction's pages are.
type meta struct {
	Magic, Version, PageSize, Flags uint32

	Root, RootSequence uint64
	FreeList           uint64
	// End is the number of pages that are in use or free.
	End         uint64
	Transaction uint64
	Checksum    uint64
}

// encode returns the start of meta page id.
func (m meta) encode(id uint64) []byte {
	header := make([]byte, pageHeaderBytes)
	native.PutUint64(header, id)
	native.PutUint16(header[8:], metaPage)
	data, _ := binary.Append(header, native, m) // A struct of fixed size always encodes.
	return data
}

// A page is a node of the tree, or the free list, with the pages that it overflows into.
type page []byte

func (p page) id() uint64   { return native.Uint64(p) }
func (p page) kind() uint16 { return native.Uint16(p[8:]) }
func (p page) count() int   { return int(native.Uint16(p[10:])) }
func (p page) span() uint64 { return uint64(native.Uint32(p[12:])) + 1 }

// An element is a leaf's key and value, or a branch's key and child.
type element struct {
	key, value []byte
	child      uint64
	isBucket   bool
}

// leafBounds says where a leaf's element claims to be.
func (p page) leafBounds(i int) (key, value, end uint64) {
	at := pageHeaderBytes + i*elementBytes
	key = uint64(at) + uint64(native.Uint32(p[at+4:]))
	value = key + uint64(native.Uint32(p[at+8:]))
	return key, value, value + uint64(native.Uint32(p[at+12:]))
}

func (p page) branchBounds(i int) (key, end uint64) {
	at := pageHeaderBytes + i*elementBytes
	key = uint64(at) + uint64(native.Uint32(p[at:]))
	return key, key + uint64(native.Uint32(p[at+4:]))
}

// element needs a page that is well formed.
func (p page) element(i int) element {
	at := pageHeaderBytes + i*elementBytes
	if p.kind() == branchPage {
		key, end := p.branchBounds(i)
		return element{key: p[key:end], child: native.Uint64(p[at+8:])}
	}
	key, value, end := p.leafBounds(i)
	return element{key: p[key:value], value: p[value:end], isBucket: native.Uint32(p[at:])&1 != 0}
}

// isNode reports whether p is a branch or a leaf whose elements all lie within it.
func (p page) isNode() bool {
	if len(p) < pageHeaderBytes || pageHeaderBytes+p.count()*elementBytes > len(p) {
		return false
	}
	for i := range p.count() {
		_, _, end := p.leafBounds(i)
		if p.kind() == branchPage {
			_, end = p.branchBounds(i)
		}
		if end > uint64(len(p)) {
			return false
		}
	}
	return p.kind() == leafPage || p.kind() == branchPage && p.count() > 0
}

// sum covers all of a well-formed page but a leaf's payloads. Those have checksums of their own, which it does cover,
// so that a damaged message leaves its neighbours readable and can still be deleted.
func (p page) sum(s seed) uint32 {
	if p.kind() != leafPage {
		return s.sum(p)
	}
	sum := s.sum(p[:pageHeaderBytes+p.count()*elementBytes])
	for i := range p.count() {
		e := p.element(i)
		if !e.isBucket {
			e.value = e.value[max(0, len(e.value)-trailerBytes):]
		}
		sum = seed(seed(sum).sum(e.key)).sum(e.value)
	}
	return sum
}

// freePages returns what a free list holds, which is in ascending order.
func (p page) freePages() (ids []uint64, ok bool) {
	count, rest := uint64(p.count()), p[pageHeaderBytes:]
	if count == 0xFFFF {
		count, rest = native.Uint64(rest), rest[8:]
	}
	if p.kind() != freeListPage || count > uint64(len(rest)/8) {
		return nil, false
	}
	ids = make([]uint64, count)
	for i := range ids {
		ids[i] = native.Uint64(rest[8*i:])
	}
	return ids, true
}
