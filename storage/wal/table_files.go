package wal

import (
	"encoding/binary"
	"errors"
	"io"
	"io/fs"
	"os"
)

const (
	tableName = "table.db"
	// The sums file has a head, in a sector of its own, and then a checksum for each page of the table.
	sumsName  = "table.sums"
	headBytes = 512
	sumBytes  = 4
)

// A head says which of the table's transactions counts: the last whose checksums are on disk. It is big-endian,
// before its CRC32C, and is overwritten in place.
type head struct {
	Seed uint32
	// The table has every commit up to Checkpoint, and perhaps changes from later ones.
	Checkpoint uint64
	Meta       meta
}

// tableFiles are a table and its checksums.
type tableFiles struct {
	codec
	pages, sums *os.File
}

func openTableFiles(pagesPath, sumsPath string, flags int, s seed) (f tableFiles, err error) {
	f.codec = codec{pagesPath, s}
	if f.pages, err = openPart(pagesPath, flags); err != nil {
		return f, err
	}
	if f.sums, err = openPart(sumsPath, flags); err != nil {
		return f, errors.Join(err, f.pages.Close())
	}
	return f, nil
}

func openPart(path string, flags int) (*os.File, error) {
	f, err := os.OpenFile(path, flags, fileMode)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, damaged(path, "the file is missing")
	}
	return f, err
}

func (f tableFiles) close() error { return errors.Join(f.pages.Close(), f.sums.Close()) }

// readAt takes a file that ends too soon for a damaged one.
func readAt(f *os.File, data []byte, at uint64) error {
	_, err := f.ReadAt(data, int64(at))
	if errors.Is(err, io.EOF) {
		return damaged(f.Name(), "the file is cut short")
	}
	return err
}

func (f tableFiles) readHead() (h head, err error) {
	size := binary.Size(h)
	data := make([]byte, size+sumBytes)
	if err := readAt(f.sums, data, 0); err != nil {
		return h, err
	}
	if binary.BigEndian.Uint32(data[size:]) != seed(0).sum(data[:size]) {
		return h, damaged(f.sums.Name(), "the checksum of its head does not match")
	}
	_, err = binary.Decode(data, binary.BigEndian, &h)
	return h, err
}

// saveHead makes a transaction count. Its checksums must be on disk before that.
func (f tableFiles) saveHead(d disk, h head) error {
	if err := d.sync(f.sums); err != nil {
		return err
	}
	data, _ := binary.Append(nil, binary.BigEndian, h) // A struct of fixed size always encodes.
	if err := d.writeAt(f.sums, binary.BigEndian.AppendUint32(data, seed(0).sum(data)), 0); err != nil {
		return err
	}
	return d.sync(f.sums)
}

// readMeta returns what stands in the meta page of a transaction, sound or not.
func (f tableFiles) readMeta(transaction uint64) (m meta, err error) {
	data := make([]byte, binary.Size(m))
	if err := readAt(f.pages, data, transaction%metaPages*pageSize+pageHeaderBytes); err != nil {
		return m, err
	}
	_, err = binary.Decode(data, native, &m)
	return m, err
}

// checkMeta finds damage that loses nothing, since the head has a copy.
func (f tableFiles) checkMeta(h head) error {
	m, err := f.readMeta(h.Meta.Transaction)
	if err == nil && m != h.Meta {
		return damaged(f.file, "its meta page differs from the copy in %s, from which starting the broker rewrites it", sumsName)
	}
	return err
}

// rewind leaves bbolt no transaction to choose but the head's. A later one never counted, and the log still has its changes.
func (f tableFiles) rewind(d disk, h head) error {
	// The head's own sync may have failed, and left it only in the system's cache.
	if err := f.saveHead(d, h); err != nil {
		return err
	}
	for id := range uint64(metaPages) {
		if err := d.writeAt(f.pages, h.Meta.encode(id), int64(id*pageSize)); err != nil {
			return err
		}
	}
	return d.sync(f.pages)
}

func sumAt(id uint64) uint64 { return headBytes + id*sumBytes }

// makeRoomForSums spares a transaction that fitted on a full disk from failing for its checksums.
func (f tableFiles) makeRoomForSums(d disk, pages uint64) error {
	const step = 4 << 10
	info, err := f.sums.Stat()
	if size := int64(sumAt(pages)/step+1) * step; err == nil && size > info.Size() {
		return markFull(d.allocate(f.sums, info.Size(), size))
	}
	return err
}

// sumNewPages writes the checksums of the pages that are in use in after, and were free in before or past its end.
// It first checks those that have gone the other way: bbolt has copied from them, and new checksums would hide their damage.
func (f tableFiles) sumNewPages(d disk, before meta, wasFree []uint64, after meta) error {
	old, fresh := f.version(before), f.version(after)
	fresh.trusting = true
	nowFree, err := fresh.freePages(after.FreeList)
	if err != nil {
		return err
	}
	for id := before.End; id < after.End; id++ {
		wasFree = append(wasFree, id)
	}
	if err := old.eachPage(without(nowFree, wasFree), func(uint64, page) error { return nil }); err != nil {
		return err
	}
	return fresh.eachPage(without(wasFree, nowFree), func(id uint64, p page) error {
		return d.writeAt(f.sums, binary.BigEndian.AppendUint32(nil, p.sum(f.seed)), int64(sumAt(id)))
	})
}

// without is the difference of two ascending lists.
func without(all, some []uint64) (rest []uint64) {
	for _, id := range all {
		for len(some) > 0 && some[0] < id {
			some = some[1:]
		}
		if len(some) == 0 || some[0] != id {
			rest = append(rest, id)
		}
	}
	return rest
}
