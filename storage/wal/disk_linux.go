package wal

import (
	"errors"
	"io/fs"
	"math"
	"os"
	"syscall"
)

// syncData skips the file's times, which would cost a write to the file system's journal.
func syncData(f *os.File) error {
	return uninterrupted("sync", f, syscall.Fdatasync)
}

func allocate(f *os.File, from, to int64) error {
	err := uninterrupted("allocate", f, func(fd int) error { return syscall.Fallocate(fd, 0, from, to-from) })
	if errors.Is(err, errors.ErrUnsupported) {
		return writeZeros(f, from, to)
	}
	return err
}

func uninterrupted(op string, f *os.File, call func(fd int) error) error {
	for {
		switch err := call(int(f.Fd())); {
		case err == nil:
			return nil
		case !errors.Is(err, syscall.EINTR):
			return &fs.PathError{Op: op, Path: f.Name(), Err: err}
		}
	}
}

// capacity is the size of the file system that holds dir.
func capacity(dir string) int64 {
	var stat syscall.Statfs_t
	if syscall.Statfs(dir, &stat) != nil || stat.Blocks == 0 {
		return math.MaxInt64
	}
	return int64(stat.Blocks) * int64(stat.Bsize) //nolint:unconvert // Bsize is narrower on some processors.
}
