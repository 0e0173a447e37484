package wal

import (
	"errors"
	"io/fs"
	"math"
	"os"
	"runtime"
	"runtime/debug"
	"sync"
	"syscall"
	"time"

	bolt "go.etcd.io/bbolt"
	bolterrors "go.etcd.io/bbolt/errors"
)

const (
	tableName = "table.db"
	pageSize  = 16 << 10
)

// A table is the bbolt file that checkpoints write to.
type table struct {
	codec
	db   *bolt.DB
	disk disk

	open    sync.RWMutex // Readers hold it while they touch pages.
	closed  bool
	readers sync.Map // The set of unreleased readers.
}

func createTable(c config, s seed) error {
	path := c.path(tableName)
	if err := os.Remove(path); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	db, err := bolt.Open(path, fileMode, &bolt.Options{PageSize: pageSize})
	if err != nil {
		return err
	}
	err = db.Update(func(tx *bolt.Tx) error {
		for _, name := range [][]byte{entriesBucket, largeBucket, summaryBucket} {
			if _, err := tx.CreateBucket(name); err != nil {
				return err
			}
		}
		return codec{path, s}.putSummary(tx, summary{})
	})
	return errors.Join(err, db.Close(), c.disk.syncDir(c.dir))
}

// probeTable returns the last checkpoint's sequence number, without writing. Its cost follows the free
// pages, not the data.
func probeTable(path string, s seed) (checkpoint uint64, err error) {
	info, err := os.Stat(path)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return 0, damaged(path, "the file is missing")
	case err != nil:
		return 0, err
	case info.Size() < 4*pageSize:
		return 0, damaged(path, "the file is cut short")
	}
	err = guard(path, func() error {
		db, err := bolt.Open(path, fileMode, &bolt.Options{ReadOnly: true, PreLoadFreelist: true, Timeout: time.Second})
		if errno := syscall.Errno(0); errors.As(err, &errno) || errors.Is(err, bolterrors.ErrTimeout) {
			return &fs.PathError{Op: "open", Path: path, Err: err}
		} else if err != nil {
			return damaged(path, "%v", err)
		}
		defer db.Close()
		return db.View(func(tx *bolt.Tx) error {
			if tx.Size() > info.Size() {
				return damaged(path, "the file is cut short")
			}
			sum, err := codec{path, s}.summary(tx)
			checkpoint = sum.checkpoint
			return err
		})
	})
	return checkpoint, err
}

func openTable(c config, s seed) (*table, error) {
	path := c.path(tableName)
	// The first two pages say which transaction counts, and the last one's sync may not have finished.
	if err := c.disk.rewrite(path, 0, 2*pageSize); err != nil {
		return nil, err
	}
	// The free list stays in the file: without it, opening would walk every page.
	options := bolt.Options{FreelistType: bolt.FreelistMapType, Timeout: time.Second}
	// To enlarge its mapping bbolt waits for every reader, so a long scan would stop checkpoints. Address
	// space is free, except on Windows, where the file would be as large as its mapping.
	if runtime.GOOS != "windows" && math.MaxInt > math.MaxInt32 {
		options.InitialMmapSize = min(256<<30, math.MaxInt)
	}
	db, err := bolt.Open(path, fileMode, &options)
	if errors.Is(err, syscall.ENOMEM) {
		c.log.Warn("address space is limited, so a long scan may delay checkpoints", "file", path)
		options.InitialMmapSize = 0
		db, err = bolt.Open(path, fileMode, &options)
	}
	if err != nil {
		return nil, &fs.PathError{Op: "open", Path: path, Err: err}
	}
	readAhead(db.Info().Data, options.InitialMmapSize)
	return &table{codec: codec{path, s}, db: db, disk: c.disk}, nil
}

// freeBytes is the space in the file that later checkpoints reuse.
func (t *table) freeBytes() int64 {
	stats := t.db.Stats()
	return int64(stats.FreePageN+stats.PendingPageN) * pageSize
}

// close ends the scans that are still visiting, rather than wait for them.
func (t *table) close() error {
	t.open.Lock()
	defer t.open.Unlock()
	t.closed = true
	for r := range t.readers.Range {
		r.(*reader).release()
	}
	return t.db.Close()
}

// guard runs f, which touches bbolt's pages. bbolt trusts them, so on a damaged one it panics or faults.
func guard(path string, f func() error) (err error) {
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		if cause := recover(); cause != nil {
			err = damaged(path, "a page is unreadable: %v", cause)
		}
	}()
	return f()
}
