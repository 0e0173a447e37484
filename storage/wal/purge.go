package wal

import (
	"bytes"
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/graftmq/graftmq/sdk"
)

// This file carries out [sdk.PurgeKey]. A checkpoint removes the log's segments, and then overwrites the table's free
// pages with zeros. bbolt writes every page whole, so one that is in use holds nothing that has been deleted.

const (
	// purgingName is an empty file that exists while a purge is owed, so that a crash does not end it.
	purgingName = "purging"
	tornPrefix  = "torn-commit-"
	// purgeStep is how long one checkpoint erases pages, since commits may be waiting for the next.
	purgeStep = time.Second
	// readerPatience lets a lookup or a short scan end. A long one puts the purge off.
	readerPatience = 200 * time.Millisecond
)

// A purge is the progress of one request.
type purge struct {
	// page is the first that is still to be looked at. It belongs to the checkpoint.
	page uint64
	// nextStep is when a checkpoint is due for the purge's sake. It belongs to whoever commits.
	nextStep time.Time
}

func owesPurge(dir string) bool {
	_, err := os.Stat(filepath.Join(dir, purgingName))
	return !errors.Is(err, fs.ErrNotExist)
}

// commitAndPurge waits for the purge's first step, which on all but a large table is the only one.
func (e *engine) commitAndPurge(ctx context.Context, b sdk.Batch) error {
	// An earlier purge must not end now, and take this one's file with it.
	if err := e.awaitIdle(ctx); err != nil {
		return err
	}
	err := e.reserve.spend(0, func() error { return markFull(e.disk.createFile(e.path(purgingName), nil)) })
	if err != nil {
		return e.failUnlessFull(err)
	}
	e.purging.Store(nil)
	err = e.commitChanges(ctx, b)
	e.purging.Store(new(purge))
	if err != nil {
		return err
	}
	return e.checkpointAll(ctx)
}

// isPurgeDue is for whoever commits.
func (e *engine) isPurgeDue() bool {
	p := e.purging.Load()
	return p != nil && time.Now().After(p.nextStep)
}

// continuePurge follows a checkpoint that has covered the request.
func (e *engine) continuePurge(p *purge) error {
	if !e.table.awaitEarlierReaders() {
		return nil
	}
	if done, err := e.table.eraseFreePages(p); err != nil || !done {
		return markFull(err)
	}
	files, err := os.ReadDir(e.dir)
	for _, file := range files {
		if strings.HasPrefix(file.Name(), tornPrefix) {
			err = errors.Join(err, os.Remove(e.path(file.Name())))
		}
	}
	if err = errors.Join(err, e.disk.syncDir(e.dir)); err != nil {
		return err
	}
	if err := os.Remove(e.path(purgingName)); err != nil {
		return err
	}
	e.purging.CompareAndSwap(p, nil)
	e.log.Info("the store's files have been purged of deleted data")
	return nil
}

// awaitEarlierReaders reports whether every reader is of the latest version, and so needs no page that is free in it.
func (t *table) awaitEarlierReaders() bool {
	var earlier []any
	t.open.Lock() // A reader that is just starting has a version before it is listed.
	for r := range t.readers.Range {
		earlier = append(earlier, r)
	}
	t.open.Unlock()
	isReading := func(r any) bool { _, reading := t.readers.Load(r); return reading }
	for started := time.Now(); slices.ContainsFunc(earlier, isReading); time.Sleep(time.Millisecond) {
		if time.Since(started) > readerPatience {
			return false
		}
	}
	return true
}

// eraseFreePages also covers the pages past the table's end, which a transaction that never counted may have written.
func (t *table) eraseFreePages(p *purge) (done bool, _ error) {
	m := t.head.Meta
	free, err := t.version(m).freePages(m.FreeList)
	if err != nil {
		return false, err
	}
	file, err := t.pages.Stat()
	if err != nil {
		return false, err
	}
	for id := m.End; int64(id*pageSize) < file.Size(); id++ {
		free = append(free, id)
	}
	next, _ := slices.BinarySearch(free, p.page)
	room := make([]byte, pageSize)
	for started := time.Now(); next < len(free) && time.Since(started) < purgeStep; next++ {
		at := int64(free[next] * pageSize)
		found := room[:min(pageSize, file.Size()-at)]
		// Writing to a hole in the file would take up space. A page that cannot be read is overwritten all the same.
		if _, err := t.pages.ReadAt(found, at); err != nil || !bytes.Equal(found, zeros[:len(found)]) {
			if err := t.disk.writeAt(t.pages, zeros[:len(found)], at); err != nil {
				return false, err
			}
		}
	}
	if err := t.disk.sync(t.pages); err != nil || next == len(free) {
		return err == nil, err
	}
	p.page = free[next]
	return false, nil
}
