package wal

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/gofrs/flock"

	"github.com/graftmq/graftmq/sdk"
)

// Inspect checks every file of the store in dir and changes none. It visits, in ascending order, each key that it can
// read, and returns the number of the last commit. It tells found of each piece of damage, and reads on past it unless
// found returns an error. It fails with [sdk.ErrFenced] while a broker has the store.
func Inspect(ctx context.Context, dir string, visit func(key, value []byte) error, found func(damage error) error) (sequence uint64, err error) {
	if err := expectStore(dir); err != nil {
		return 0, err
	}
	lock := flock.New(filepath.Join(dir, lockName), flock.SetFlag(os.O_RDONLY))
	switch locked, err := lock.TryRLock(); {
	case errors.Is(err, fs.ErrNotExist): // No broker has run on this copy.
	case err != nil:
		return 0, err
	case !locked:
		return 0, fmt.Errorf("%w: %s is locked", sdk.ErrFenced, lock.Path())
	}
	defer lock.Close()

	in := &inspection{ctx: ctx, dir: dir, visit: visit, found: found}
	defer func() { _ = in.files.close() }() // Nothing was written.
	if err := in.open(); err != nil {
		return 0, err
	}
	log := newOverlay()
	if sequence, err = in.readLog(&log); err != nil {
		return 0, err
	}
	in.log = log.sorted().seek(nil)
	if err := in.readTable(); err != nil {
		return 0, err
	}
	return sequence, in.catchUp(nil)
}

// expectStore keeps a mistyped folder from passing for an empty store.
func expectStore(dir string) error {
	for _, name := range []string{stateName, tableName, logName} {
		if _, err := os.Stat(filepath.Join(dir, name)); !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	return fmt.Errorf("there is no wal store in %s: %w", dir, fs.ErrNotExist)
}

type inspection struct {
	ctx   context.Context
	dir   string
	visit func(key, value []byte) error
	found func(error) error

	state state
	files tableFiles
	head  head
	// headless is set if head is made up, and so has no checkpoint.
	headless bool
	log      *overlayCursor
	// last is the table's last key to have been handed on.
	last []byte
	// leaves is found when a page is first damaged.
	leaves       []leaf
	freeListLost bool
	// lastNoted keeps one fault that several checks stumble on from being told again and again.
	lastNoted string
}

// note reports whether err is damage, or a read that the disk has refused, and returns what stops the inspection.
func (in *inspection) note(err error) (isDamage bool, stop error) {
	if failed, ok := errors.AsType[*fs.PathError](err); ok && failed.Op == "read" {
		err = damaged(failed.Path, "%v", failed.Err)
	}
	switch {
	case !errors.Is(err, sdk.ErrDamaged):
		return false, err
	case err.Error() == in.lastNoted:
		return true, nil
	}
	in.lastNoted = err.Error()
	return true, in.found(err)
}

// open reads the state and the table's head. Each has the seed, so either is enough.
func (in *inspection) open() (err error) {
	path := filepath.Join(in.dir, stateName)
	if in.state, err = loadState(path); errors.Is(err, fs.ErrNotExist) {
		err = damaged(path, "the file is missing")
	}
	stateless, err := in.note(err)
	if err != nil {
		return err
	}
	for name, file := range map[string]**os.File{tableName: &in.files.pages, sumsName: &in.files.sums} {
		if *file, err = openPart(tablePath(in.dir, name), os.O_RDONLY); err != nil {
			if _, err := in.note(err); err != nil {
				return err
			}
		}
	}
	if in.headless = in.files.sums == nil; !in.headless {
		in.head, err = in.files.readHead()
		if err == nil && !stateless && in.head.Seed != in.state.Seed {
			err = damaged(in.files.sums.Name(), "the file is another store's")
		}
		if in.headless, err = in.note(err); err != nil {
			return err
		}
	}
	if stateless && in.headless {
		return damaged(path, "nothing can be checked without this file or %s", sumsName)
	} else if stateless {
		in.state = state{Seed: in.head.Seed}
	}
	in.files.codec = codec{tablePath(in.dir, tableName), in.state.seed()}
	return nil
}

// hand passes on one of the table's entries, unless the log has changed it.
func (in *inspection) hand(v *version, key, sealed []byte) error {
	if in.last != nil && bytes.Compare(key, in.last) <= 0 {
		return nil
	}
	in.last = key
	if err := in.catchUp(key); err != nil || bytes.Equal(in.log.Key, key) {
		return err
	}
	value, err := v.value(key, sealed)
	if err != nil && v.check(key, sealed) == nil {
		// A large value has a checksum of its own, so it may be sound though the way to it is not.
		if _, err := in.note(err); err != nil {
			return err
		}
		if value, err = in.trusting().value(key, sealed); err != nil {
			return nil
		}
	}
	if err != nil {
		_, err = in.note(err)
		return err
	}
	return in.visit(bytes.Clone(key), bytes.Clone(value))
}

// catchUp visits the log's keys below key, or all that are left if that is nil.
func (in *inspection) catchUp(key []byte) error {
	for ; in.log.Key != nil && (key == nil || bytes.Compare(in.log.Key, key) < 0); in.log.next() {
		if len(in.log.Value) > 0 {
			if err := in.visit(bytes.Clone(in.log.Key), bytes.Clone(in.log.Value)); err != nil {
				return err
			}
		}
	}
	return in.ctx.Err()
}
