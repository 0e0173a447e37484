package raft

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"strconv"

	"github.com/gofrs/flock"

	"github.com/graftmq/graftmq/sdk"
	"github.com/graftmq/graftmq/storage/wal"
)

// A table holds a member's copy. Its methods are those of [wal.Table].
type table interface {
	Write(ctx context.Context, b sdk.Batch) error
	Checkpoint(ctx context.Context) error
	Read(ctx context.Context, keys [][]byte, got func([][]byte) error, r sdk.Range, visit func(key, value []byte) error) error
	Close() error
}

// A disk has a member's copy, and perhaps the draft of the next. Tests have one whose power they can cut.
type disk interface {
	// lock fails with [sdk.ErrFenced] while another process has the disk.
	lock() error
	unlock() error
	// open opens the copy, which is empty if there was none.
	open(ctx context.Context) (table, error)
	// openDraft starts an empty draft, in place of any earlier one.
	openDraft(ctx context.Context) (table, error)
	discardDraft() error
	// promote makes the draft the copy, whole or not at all. Both must be closed.
	promote() error
	// setAside keeps a damaged copy from being opened again, and returns where it has gone.
	setAside() (string, error)
}

// The names in a member's folder. One rename moves a copy from each to the next, so that a crash leaves no doubt.
const (
	draftName    = "incoming"
	promotedName = "received"
	copyName     = "copy"
	outdatedName = "outdated"
	damagedName  = "damaged"
)

type folder struct {
	dir      string
	settings sdk.Settings
	log      *slog.Logger
	*flock.Flock
	// memoryBytes is a table's [sdk.Environment.MemoryBytes].
	memoryBytes int
}

func newFolder(dir string, reserveBytes int64, log *slog.Logger) folder {
	return folder{dir: dir, settings: sdk.Settings{"reserve_bytes": strconv.FormatInt(reserveBytes, 10)}, log: log, Flock: flock.New(filepath.Join(dir, "lock"))}
}

func (f folder) path(name string) string { return filepath.Join(f.dir, name) }

func (f folder) lock() error {
	if err := wal.MakeDir(f.dir); err != nil {
		return err
	}
	switch locked, err := f.TryLock(); {
	case err != nil:
		return fmt.Errorf("locking %s: %w", f.Path(), err)
	case !locked:
		return fmt.Errorf("%w: %s is locked", sdk.ErrFenced, f.Path())
	}
	return nil
}

func (f folder) unlock() error { return f.Unlock() }

func (f folder) open(ctx context.Context) (table, error) {
	if err := errors.Join(f.finishPromotion(), f.discardDraft()); err != nil {
		return nil, err
	}
	return f.openTable(ctx, copyName)
}

func (f folder) openDraft(ctx context.Context) (table, error) {
	if err := f.discardDraft(); err != nil {
		return nil, err
	}
	return f.openTable(ctx, draftName)
}

func (f folder) openTable(ctx context.Context, name string) (table, error) {
	t, err := wal.OpenTable(ctx, sdk.Environment{DataDir: f.path(name), Settings: f.settings, Log: f.log, MemoryBytes: f.memoryBytes})
	if err != nil {
		return nil, err
	}
	return t, nil
}

func (f folder) discardDraft() error { return os.RemoveAll(f.path(draftName)) }

func (f folder) promote() error { return f.rename(draftName, promotedName) }

func (f folder) finishPromotion() error {
	if _, err := os.Stat(f.path(promotedName)); err == nil {
		if err := f.rename(copyName, outdatedName); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
		if err := f.rename(promotedName, copyName); err != nil {
			return err
		}
	} else if !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return os.RemoveAll(f.path(outdatedName))
}

func (f folder) setAside() (string, error) {
	if err := errors.Join(os.RemoveAll(f.path(damagedName)), wal.GiveUpReserve(f.path(copyName))); err != nil {
		return "", err
	}
	return f.path(damagedName), f.rename(copyName, damagedName)
}

func (f folder) rename(from, to string) error {
	if err := os.Rename(f.path(from), f.path(to)); err != nil {
		return err
	}
	return wal.SyncDir(f.dir)
}
