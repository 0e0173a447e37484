package wal

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/graftmq/graftmq/sdk"
)

// A new table is two files, so it is built in one folder and counts once that has the other name.
const (
	compactingName = "compacting"
	compactedName  = "compacted"
)

// Compact rewrites the store in env.DataDir without its free space. It needs room for a copy of the data that is still
// wanted, and may be interrupted at any point. It tells copied of the bytes as they go, and returns what the table and
// the log took before and after. It fails with [sdk.ErrFenced] while a broker has the store.
func Compact(ctx context.Context, env sdk.Environment, copied func(bytes int)) (before, after int64, err error) {
	s, err := New(env)
	if err != nil {
		return 0, 0, err
	}
	before = dataBytes(env.DataDir)
	err = s.(*store).compact(ctx, copied)
	return before, dataBytes(env.DataDir), err
}

// dataBytes leaves out a file that it cannot find.
func dataBytes(dir string) (total int64) {
	paths := []string{filepath.Join(dir, tableName), filepath.Join(dir, sumsName)}
	segments, _ := listSegments(filepath.Join(dir, logName))
	for _, first := range segments {
		paths = append(paths, segmentPath(filepath.Join(dir, logName), first))
	}
	for _, path := range paths {
		if info, err := os.Stat(path); err == nil {
			total += info.Size()
		}
	}
	return total
}

func (s *store) compact(ctx context.Context, copied func(int)) (err error) {
	if err := expectStore(s.dir); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, s.Close()) }()
	if _, err := s.Acquire(ctx); err != nil {
		return err
	}
	e, draft := s.engine, s.config
	draft.dir = s.path(compactingName)
	// The copy has the log's commits too. If they cannot be checkpointed first, replaying them over it does no harm.
	if err := e.checkpointAll(ctx); err != nil {
		return err
	}
	e.reserve.shrink(e.reserve.size, 0)
	if err := e.copyTable(ctx, draft, copied); err != nil {
		return errors.Join(err, os.RemoveAll(draft.dir), e.refillReserve())
	}
	s.engine = nil
	if err = e.close(); err == nil {
		err = os.Rename(draft.dir, s.path(compactedName))
	}
	if err == nil {
		// Opening takes up the new table, as it would after a crash just here.
		_, err = s.Acquire(ctx)
	}
	if err != nil {
		return errors.Join(err, s.lock.Unlock())
	}
	return s.engine.refillReserve()
}

func (e *engine) refillReserve() error {
	if err := e.reserve.grow(e.reserve.target); !errors.Is(err, sdk.ErrFull) {
		return err
	}
	return nil // The first commit will find the store full.
}

// copyTable writes all that the store holds to a new table in another folder.
func (e *engine) copyTable(ctx context.Context, to config, copied func(int)) error {
	if err := to.disk.makeDir(to.dir); err != nil {
		return err
	}
	if err := createTable(to, e.state.seed()); err != nil {
		return err
	}
	h, err := probeTable(to, e.state.seed())
	if err != nil {
		return err
	}
	t, err := openTable(to, h)
	if err != nil {
		return err
	}
	t.db.AllocSize = pageSize // The file is to end where its data does.
	return errors.Join(e.fill(ctx, t, copied), t.close())
}

func (e *engine) fill(ctx context.Context, t *table, copied func(int)) error {
	snap, err := e.snapshot()
	if err != nil {
		return err
	}
	defer snap.release()
	var changes []sdk.Change
	var size int64
	flush := func() error {
		for done := false; !done; done = len(changes) == 0 {
			written, err := t.write(changes, e.transactionSize, e.table.head.Checkpoint)
			if err != nil {
				return err
			}
			changes, size = changes[written:], 0
		}
		return nil
	}
	err = snap.scan(ctx, sdk.Range{}, func(key, value []byte) error {
		copied(len(key) + len(value))
		changes = append(changes, sdk.Change{Key: key, Value: value})
		if size += int64(len(key)+len(value)) + changeWeight; size < e.transactionSize/2 {
			return nil
		}
		return flush()
	})
	if err != nil {
		return err
	}
	return flush()
}

// finishCompaction takes up a new table that is whole, and removes one that is not.
func finishCompaction(c config) error {
	if err := os.RemoveAll(c.path(compactingName)); err != nil {
		return err
	}
	if _, err := os.Stat(c.path(compactedName)); errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err := c.disk.syncDir(c.dir); err != nil {
		return err
	}
	for _, name := range []string{tableName, sumsName} {
		if err := os.Rename(tablePath(c.dir, name), c.path(name)); err != nil {
			return err
		}
	}
	if err := c.disk.syncDir(c.dir); err != nil {
		return err
	}
	return os.Remove(c.path(compactedName))
}

// tablePath finds one of the table's files, which an interrupted compaction may not have moved yet.
func tablePath(dir, name string) string {
	waiting := filepath.Join(dir, compactedName, name)
	if _, err := os.Stat(waiting); err == nil {
		return waiting
	}
	return filepath.Join(dir, name)
}
