package wal

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"sync"

	"github.com/graftmq/graftmq/sdk"
)

const (
	reserveName    = "reserve"
	reserveStep    = 1 << 20
	defaultReserve = 64 << 20
)

// A reserve is a file that only takes up space, so that neither publishers nor other programs can. It is
// given up a step at a time, to the writes that let consumers drain a full disk.
type reserve struct {
	path   string
	disk   disk
	target int64 // What is held when nothing waits for a checkpoint.

	mu   sync.Mutex
	size int64
}

func openReserve(c config) (*reserve, error) {
	r := &reserve{path: c.path(reserveName), disk: c.disk, target: c.reserveBytes}
	if r.target == 0 {
		r.target = max(reserveStep, min(defaultReserve, capacity(c.dir)/8))
	}
	info, err := os.Stat(r.path)
	if errors.Is(err, fs.ErrNotExist) {
		return r, nil
	} else if err != nil {
		return nil, err
	}
	r.size = info.Size()
	// What a burst or an earlier setting added goes back to the disk.
	if keep := r.target + 2*c.throttleAt; r.size > keep {
		r.size = keep
		return r, os.Truncate(r.path, keep)
	}
	return r, nil
}

// grow makes the reserve at least size bytes, or leaves it as it is.
func (r *reserve) grow(size int64) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	if size <= r.size {
		return nil
	}
	size = roundUpToStep(size)
	f, err := os.OpenFile(r.path, os.O_WRONLY|os.O_CREATE, fileMode)
	if err != nil {
		return markFull(err)
	}
	defer f.Close()
	if err := r.disk.allocate(f, r.size, size); err != nil {
		err = fmt.Errorf("holding back %d MiB in %s: %w", size>>20, r.path, err)
		return errors.Join(markFull(err), f.Truncate(r.size))
	}
	r.size = size
	return nil
}

// spend calls write until it finds room, giving up more of the reserve each time but never the last keep
// bytes. A write that reports sdk.ErrFull must have had no effect.
func (r *reserve) spend(keep int64, write func() error) error {
	for step := int64(reserveStep); ; step *= 2 {
		err := write()
		if !errors.Is(err, sdk.ErrFull) || !r.shrink(step, roundUpToStep(keep)) {
			return err
		}
	}
}

func (r *reserve) shrink(by, keep int64) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	size := max(keep, r.size-by)
	if size >= r.size || os.Truncate(r.path, size) != nil {
		return false
	}
	r.size = size
	return true
}

func roundUpToStep(size int64) int64 { return (size + reserveStep - 1) / reserveStep * reserveStep }
