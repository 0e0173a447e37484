package wal

import (
	"context"
	"encoding/binary"
	"errors"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/graftmq/graftmq/sdk"
)

// checkpointedStore has everything in its table, which is cut to the pages in use.
func checkpointedStore(t *testing.T) (image, map[string]string) {
	dir := t.TempDir()
	f := open(t, dir)
	changes := []sdk.Change{put("large", strings.Repeat("L", largeFrom))}
	for i := range 600 {
		changes = append(changes, put(numbered(i), strings.Repeat(numbered(i), 6)))
	}
	f.commit(changes...)
	f.checkpoint()
	tx, err := f.engine.table.db.Begin(false)
	must(t, err)
	size := tx.Size()
	must(t, errors.Join(tx.Rollback(), f.Close(), os.Truncate(filepath.Join(dir, tableName), size)))
	return imageOf(t, dir), f.want
}

// readsRightOrFails reports whether damage was noticed. Either way no wrong value may be handed out.
func readsRightOrFails(t *testing.T, dir string, want map[string]string) (noticed bool) {
	t.Helper()
	isDamage := func(err error) bool {
		if err != nil && (!errors.Is(err, sdk.ErrDamaged) || !strings.Contains(err.Error(), tableName)) {
			t.Fatalf("want damage that names the table, got %v", err)
		}
		return err != nil
	}
	f := newFixture(t, dir, unsynced)
	defer f.Close()
	if _, err := f.Acquire(context.Background()); isDamage(err) {
		return true
	}
	got, err := f.contents()
	for key, value := range got {
		if want[key] != value {
			t.Fatalf("a scan gave %q = %.40q", key, value)
		}
	}
	noticed = isDamage(err)
	if !noticed && !maps.Equal(got, want) {
		t.Fatalf("a scan silently gave %d of %d keys", len(got), len(want))
	}
	for key, value := range want {
		values, err := f.Get(context.Background(), [][]byte{[]byte(key)})
		if isDamage(err) {
			return true
		}
		// Only a whole scan can miss the entries that a page's lowered count has dropped.
		if string(values[0]) != value && (values[0] != nil || !noticed) {
			t.Fatalf("a get gave %q = %.40q", key, values[0])
		}
	}
	return noticed
}

// pointsAtItself reports the one kind of damage that bbolt does not survive: it descends for ever.
func pointsAtItself(file string, at int) bool {
	const branch = 1
	page := at / pageSize
	return file[page*pageSize+8] == branch && binary.NativeEndian.Uint64([]byte(file[at&^7:][:8])) == uint64(page)
}

func TestDamagedTableNeverGivesWrongData(t *testing.T) {
	files, want := checkpointedStore(t)
	dir, table, random, noticed := t.TempDir(), files[tableName], rand.New(rand.NewPCG(1, 1)), 0
	for page := 0; page < len(table); page += pageSize {
		variants := []string{table[:page] + strings.Repeat("\x00", pageSize) + table[page+pageSize:], table[:page]}
		// The page's header, its first elements, and anywhere.
		for _, span := range []int{16, 16, 16, 16, 80, 80, 80, 80, pageSize, pageSize} {
			at := page + random.IntN(span)
			if flipped := flip(table, at, random.IntN(8)); !pointsAtItself(flipped, at) {
				variants = append(variants, flipped)
			}
		}
		for _, variant := range variants {
			files.with(tableName, variant).restore(t, dir)
			if readsRightOrFails(t, dir, want) {
				noticed++
			}
		}
	}
	if noticed < 100 {
		t.Fatalf("only %d variants were noticed, so the test misses the live pages", noticed)
	}
}

func TestDamagedKeyIsNotTakenForAbsent(t *testing.T) {
	files, _ := checkpointedStore(t)
	dir, key := t.TempDir(), numbered(300)
	at := strings.Index(files[tableName], strings.Repeat(key, 7))
	for i := range len(key) * 8 {
		files.with(tableName, flip(files[tableName], at+i/8, i%8)).restore(t, dir)
		f := open(t, dir, unsynced)
		if values, err := f.Get(context.Background(), [][]byte{[]byte(key)}); !errors.Is(err, sdk.ErrDamaged) {
			t.Fatalf("bit %d: got %q, %v", i, values, err)
		}
		must(t, f.Close())
	}
}

func TestCheckpointIntoDamageStopsTheStore(t *testing.T) {
	files, _ := checkpointedStore(t)
	dir, table := t.TempDir(), files[tableName]
	page := strings.Index(table, strings.Repeat(numbered(300), 7)) / pageSize * pageSize
	files.with(tableName, flip(table, page, 6)).restore(t, dir)
	f := open(t, dir)
	f.commit(del(numbered(300)))
	_ = f.engine.checkpointAll(context.Background())
	_, acquireErr := f.Acquire(context.Background())
	for _, err := range []error{f.try(false), acquireErr} {
		if !errors.Is(err, sdk.ErrDamaged) {
			t.Errorf("got %v, want damage", err)
		}
	}
}
