// Package storetool does the work of `graftmq store`: it checks, copies and salvages a broker's store. It moves keys
// and values as they are but for their encryption, and leaves their meaning to the broker.
package storetool

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"

	"github.com/graftmq/graftmq/internal/config"
	"github.com/graftmq/graftmq/internal/encryption"
	"github.com/graftmq/graftmq/internal/format"
	"github.com/graftmq/graftmq/internal/storetool/verify"
	"github.com/graftmq/graftmq/plugins"
	"github.com/graftmq/graftmq/sdk"
	"github.com/graftmq/graftmq/storage/wal"
)

// A Tool works on the store that a stopped broker's settings name. Checking a backup needs only Watcher and Keys.
type Tool struct {
	Settings *config.Config
	Keys     encryption.Keys
	Builtins plugins.Builtins
	Log      *slog.Logger
	Watcher
}

// A Watcher is told how the work goes.
type Watcher interface {
	// Found reports something wrong that does not stop the work.
	Found(flaw string)
	// Step starts a part of the work that covers that many bytes, or an unknown number if it is negative.
	Step(name string, bytes int64)
	Advance(bytes int)
}

const (
	walPlugin    = "wal"
	unknownBytes = -1
)

// A place is where a store is.
type place struct{ plugin, dataDir string }

func (t Tool) place(plugin string) place { return place{plugin, t.Settings.DataDir} }

func (p place) dir() string { return filepath.Join(p.dataDir, "storage", p.plugin) }

func (p place) String() string {
	if p.plugin == walPlugin {
		return "the wal store in " + p.dir()
	}
	return "the " + p.plugin + " store"
}

func (p place) is(other place) bool {
	this, thisErr := os.Stat(p.dir())
	that, thatErr := os.Stat(other.dir())
	return thisErr == nil && thatErr == nil && os.SameFile(this, that)
}

// expect keeps a mistyped folder, or the mount point of a missing disk, from being made into a store.
func (p place) expect() error {
	files, err := os.ReadDir(p.dir())
	if p.plugin == walPlugin && (errors.Is(err, fs.ErrNotExist) || err == nil && len(files) == 0) {
		return fmt.Errorf("there is no wal store in %s; give the broker's --data or --config", p.dataDir)
	}
	return nil
}

// explain adds the way out to a store's error.
func (p place) explain(err error) error {
	switch {
	case errors.Is(err, sdk.ErrFenced):
		return fmt.Errorf("a broker is running on %v; stop it first: %w", p, err)
	case errors.Is(err, sdk.ErrDamaged) && p.plugin == walPlugin:
		return fmt.Errorf("%w; graftmq store salvage copies what can be read", err)
	}
	return err
}

// step makes read a step of the work.
func (t Tool) step(name string, size int64, read verify.Reader) verify.Reader {
	return func(visit func(key, value []byte) error) error {
		t.Step(name, size)
		return read(func(key, value []byte) error {
			t.Advance(len(key) + len(value))
			return visit(key, value)
		})
	}
}

// Why a store may be barred to brokers. Each is the start of the value of [format.BarKey].
const (
	barUnfinished = "the store is unfinished"
	barMoved      = "the store has been migrated"
)

// unbarred leaves out a store's bar. A store that has been migrated is whole, and can be copied again.
func (t Tool) unbarred(read verify.Reader) verify.Reader {
	told := false
	return func(visit func(key, value []byte) error) error {
		return read(func(key, value []byte) error {
			switch {
			case string(key) != format.BarKey:
				return visit(key, value)
			case !bytes.HasPrefix(value, []byte(barMoved)):
				return errors.New(string(value))
			case !told:
				told = true
				t.Log.Warn("this is the data as it was then, without what the broker has done since", "state", string(value))
			}
			return nil
		})
	}
}

// inspect reads a wal store's files without changing them, and past any damage.
func (t Tool) inspect(ctx context.Context, p place) verify.Reader {
	stored := func(visit func(key, value []byte) error) error {
		_, err := wal.Inspect(ctx, p.dir(), visit, func(damage error) error {
			t.foundDamage(damage)
			return nil
		})
		return err
	}
	return t.unbarred(t.Keys.Decrypted(stored, t.foundDamage))
}
