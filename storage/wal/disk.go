package wal

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	tidwall "github.com/tidwall/wal"
	bolt "go.etcd.io/bbolt"

	"github.com/graftmq/graftmq/sdk"
)

const (
	dirMode  = 0o700
	fileMode = 0o600
)

// A disk is the operations that durability rests on, gathered so that tests can watch them and fail them.
type disk struct {
	append   func(log *tidwall.Log, sequence uint64, data []byte) error
	writeAt  func(f *os.File, data []byte, at int64) error
	sync     func(*os.File) error
	commit   func(*bolt.Tx) error
	allocate func(f *os.File, from, to int64) error
}

func realDisk() disk {
	return disk{append: (*tidwall.Log).Write, writeAt: writeAt, sync: syncData, commit: (*bolt.Tx).Commit, allocate: allocate}
}

func writeAt(f *os.File, data []byte, at int64) error {
	_, err := f.WriteAt(data, at)
	return err
}

// update opens a file, changes it and syncs it.
func (d disk) update(path string, flags int, change func(*os.File) error) error {
	f, err := os.OpenFile(path, os.O_RDWR|flags, fileMode)
	if err != nil {
		return err
	}
	if err = change(f); err == nil {
		err = d.sync(f)
	}
	return errors.Join(err, f.Close())
}

// createFile makes a file appear whole or not at all.
func (d disk) createFile(path string, data []byte) error {
	draft := path + ".new"
	err := d.update(draft, os.O_CREATE|os.O_TRUNC, func(f *os.File) error { return d.writeAt(f, data, 0) })
	if err != nil {
		return err
	}
	if err := os.Rename(draft, path); err != nil {
		return err
	}
	return d.syncDir(filepath.Dir(path))
}

// rewrite makes durable the bytes that a file appears to hold. A sync alone would not: after one has
// failed, Linux keeps the unwritten pages in its cache, marked as written.
func (d disk) rewrite(path string, from, to int64) error {
	return d.update(path, 0, func(f *os.File) error {
		data := make([]byte, to-from)
		if _, err := f.ReadAt(data, from); err != nil {
			return err
		}
		return d.writeAt(f, data, from)
	})
}

// makeDir durably creates a folder and any that are missing above it.
func (d disk) makeDir(path string) error {
	path = filepath.Clean(path)
	parent := filepath.Dir(path)
	if _, err := os.Stat(path); !errors.Is(err, fs.ErrNotExist) || parent == path {
		return err
	}
	if err := d.makeDir(parent); err != nil {
		return err
	}
	if err := os.MkdirAll(path, dirMode); err != nil {
		return err
	}
	return d.syncDir(parent)
}

func (d disk) syncDir(path string) error {
	if runtime.GOOS == "windows" {
		return nil // A folder cannot be synced there; NTFS journals its changes.
	}
	dir, err := os.Open(path)
	if err != nil {
		return err
	}
	defer dir.Close()
	return d.sync(dir)
}

var zeros [64 << 10]byte

func writeZeros(f *os.File, from, to int64) error {
	for ; from < to; from += int64(len(zeros)) {
		if _, err := f.WriteAt(zeros[:min(int64(len(zeros)), to-from)], from); err != nil {
			return err
		}
	}
	return nil
}

// noSpace compares texts because bbolt flattens the errors of growing its file.
func noSpace(err error) bool {
	return err != nil && slices.ContainsFunc(noSpaceErrors, func(e error) bool { return strings.Contains(err.Error(), e.Error()) })
}

// markFull turns a lack of space into sdk.ErrFull. It is only for a write that has left no trace.
func markFull(err error) error {
	if noSpace(err) {
		return fmt.Errorf("%w: %w", sdk.ErrFull, err)
	}
	return err
}
