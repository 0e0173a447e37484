// Package wal is the default store. A commit is one checksummed record in a log, and one sync. Recent
// commits are read from an overlay in memory, whose survivors are checkpointed in the background to a
// bbolt table, after which their part of the log is removed. The log is read only in recovery.
package wal

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"log/slog"
	"path/filepath"
	"sync"

	"github.com/gofrs/flock"

	"github.com/graftmq/graftmq/sdk"
	"github.com/graftmq/graftmq/storage/internal/contract"
)

// New returns the store in env.DataDir. It touches no file until Acquire.
func New(env sdk.Environment) (sdk.Store, error) {
	// More memory than this would only make recovery longer.
	const leastMemory, mostMemory = 8 << 20, 64 << 20
	memory := int64(min(max(cmp.Or(env.MemoryBytes, mostMemory), leastMemory), mostMemory))
	c := config{
		dir:             env.DataDir,
		log:             env.Log,
		disk:            realDisk(),
		segmentBytes:    4 << 20,
		checkpointAt:    memory / 4,
		throttleAt:      memory / 4 * 3,
		transactionSize: memory / 8,
	}
	err := env.Settings.Parse(func(f *flag.FlagSet) {
		f.Int64Var(&c.reserveBytes, "reserve_bytes", 0, "the disk space held back for consumers, or 0 for the default")
	})
	switch {
	case err != nil:
		return nil, err
	case c.reserveBytes != 0 && (c.reserveBytes < reserveStep || c.reserveBytes > 1<<40):
		return nil, fmt.Errorf(`setting "reserve_bytes" is %d: it must be from %d (1 MiB) to 1 TiB`, c.reserveBytes, reserveStep)
	case c.dir == "":
		return nil, errors.New("the wal store needs a data folder")
	case c.log == nil:
		c.log = slog.New(slog.DiscardHandler)
	}
	return &store{config: c, lock: flock.New(c.path(lockName))}, nil
}

type config struct {
	dir          string
	log          *slog.Logger
	disk         disk
	reserveBytes int64
	segmentBytes int64
	// A checkpoint starts when the overlay weighs checkpointAt, and commits wait for it while more than
	// throttleAt is unwritten.
	checkpointAt, throttleAt int64
	// transactionSize bounds the pages that a checkpoint dirties at once, and so its memory, the free
	// space it needs, and how long a throttled commit waits.
	transactionSize int64
}

func (c config) path(name string) string { return filepath.Join(c.dir, name) }

// A store owns the folder, and replaces its engine whenever that has failed.
type store struct {
	config
	lock *flock.Flock

	writing sync.Mutex   // Held by all but reads.
	opening sync.RWMutex // Held as well to change the fields below.
	engine  *engine
	closed  bool
}

func (s *store) Acquire(context.Context) (sdk.Lease, error) {
	s.writing.Lock()
	defer s.writing.Unlock()
	s.opening.Lock()
	defer s.opening.Unlock()
	if s.closed {
		return sdk.Lease{}, contract.ErrClosed
	}
	if s.engine != nil {
		switch failure := s.engine.failed(); {
		case errors.Is(failure, sdk.ErrDamaged):
			return sdk.Lease{}, failure
		case failure != nil:
			s.log.Warn("recovering the store", "failure", failure, "closing", s.engine.close())
			s.engine = nil
		}
	}
	if s.engine == nil {
		if err := s.open(); err != nil {
			return sdk.Lease{}, err
		}
	}
	return s.engine.nextEpoch()
}

func (s *store) open() (err error) {
	if err := s.disk.makeDir(s.dir); err != nil {
		return err
	}
	switch locked, err := s.lock.TryLock(); {
	case err != nil:
		return fmt.Errorf("locking %s: %w", s.lock.Path(), err)
	case !locked:
		return fmt.Errorf("%w: %s is locked", sdk.ErrFenced, s.lock.Path())
	}
	if s.engine, err = openEngine(s.config); err != nil {
		return errors.Join(err, s.lock.Unlock())
	}
	return nil
}

func (s *store) Renew(_ context.Context, epoch uint64) error {
	s.writing.Lock()
	defer s.writing.Unlock()
	e, err := s.acquired()
	if err != nil {
		return err
	}
	if err := contract.CheckEpoch(e.lease(), epoch); err != nil {
		return err
	}
	e.checkpointIfDue()
	return e.failed()
}

func (s *store) Commit(ctx context.Context, b sdk.Batch) error {
	s.writing.Lock()
	defer s.writing.Unlock()
	e, err := s.acquired()
	if err != nil {
		return err
	}
	if err := contract.CheckBatch(e.lease(), b); err != nil {
		return err
	}
	return e.commit(ctx, b)
}

func (s *store) Get(_ context.Context, keys [][]byte) ([][]byte, error) {
	snap, err := s.snapshot()
	if err != nil {
		return nil, err
	}
	defer snap.release()
	return snap.get(keys)
}

func (s *store) Lend(_ context.Context, keys [][]byte, use func(values [][]byte) error) error {
	snap, err := s.snapshot()
	if err != nil {
		return err
	}
	defer snap.release()
	return snap.lend(keys, func(values [][]byte, _ []bool) error { return use(values) })
}

func (s *store) Scan(ctx context.Context, r sdk.Range, visit func(key, value []byte) error) (uint64, error) {
	snap, err := s.snapshot()
	if err != nil {
		return 0, err
	}
	defer snap.release()
	return snap.sequence, snap.scan(ctx, r, visit)
}

func (s *store) snapshot() (snapshot, error) {
	s.opening.RLock()
	defer s.opening.RUnlock()
	e, err := s.acquired()
	if err != nil {
		return snapshot{}, err
	}
	return e.snapshot()
}

func (s *store) Close() error {
	s.writing.Lock()
	defer s.writing.Unlock()
	s.opening.Lock()
	defer s.opening.Unlock()
	e := s.engine
	s.engine, s.closed = nil, true
	if e == nil {
		return nil
	}
	return errors.Join(e.close(), s.lock.Unlock())
}

func (s *store) acquired() (*engine, error) {
	switch {
	case s.closed:
		return nil, contract.ErrClosed
	case s.engine == nil:
		return nil, contract.ErrNotAcquired
	}
	return s.engine, nil
}

// damaged reports data that cannot be trusted, and names its file.
func damaged(path, format string, args ...any) error {
	return fmt.Errorf("%w: %s: %s", sdk.ErrDamaged, path, fmt.Sprintf(format, args...))
}
