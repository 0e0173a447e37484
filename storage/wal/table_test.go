package wal

import (
	"context"
	"errors"
	"maps"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/graftmq/graftmq/sdk"
)

// A specimen is a cleanly closed store with branches, a large value, free pages that hold older values, and commits
// in its log.
type specimen struct {
	files image
	want  map[string]string
}

func newSpecimen(t testing.TB) specimen {
	dir := t.TempDir()
	f := open(t, dir, unsynced, midSegments)
	for _, text := range []string{"stale-", "value-"} {
		changes := []sdk.Change{put("large", strings.Repeat(text[:1], largeFrom))}
		for i := range 300 {
			changes = append(changes, put(numbered(i), strings.Repeat(text+numbered(i), 10)))
		}
		f.commit(changes...)
		f.checkpoint()
	}
	for i := range 12 {
		f.commit(put(numbered(1000+i), plainValue(0)), del(numbered(i)))
	}
	must(t, f.Close())
	return specimen{imageOf(t, dir), f.want}
}

// find returns where a key's value is in the table.
func (s specimen) find(key string) int { return strings.Index(s.files[tableName], "value-"+key) }

func (s specimen) pageOf(key string) int { return s.find(key) / pageSize * pageSize }

// pointerTo returns where a branch in use refers to the page that starts at offset.
func (s specimen) pointerTo(t testing.TB, offset int) int {
	for table, at := s.files[tableName], 0; at < len(table); at += pageSize {
		p := page(table[at : at+pageSize])
		for i := 0; p.kind() == branchPage && i < p.count(); i++ {
			if p.element(i).child == uint64(offset/pageSize) {
				return at + pageHeaderBytes + i*elementBytes + 8
			}
		}
	}
	t.Fatal("no branch refers to the page")
	return 0
}

func (s specimen) patched(name string, at int, patch []byte) image {
	data := []byte(s.files[name])
	copy(data[at:], patch)
	return s.files.with(name, string(data))
}

// inspect returns what Inspect reads, and the damage that it finds.
func inspect(t testing.TB, dir string) (got map[string]string, damage error) {
	t.Helper()
	got, last := map[string]string{}, ""
	_, err := Inspect(context.Background(), dir, func(key, value []byte) error {
		if string(key) <= last {
			t.Fatalf("%q came after %q", key, last)
		}
		last, got[string(key)] = string(key), string(value)
		return nil
	}, func(err error) error {
		damage = errors.Join(damage, err)
		return nil
	})
	must(t, err)
	return got, damage
}

func TestDamagedStructureIsFoundAndReadAround(t *testing.T) {
	t.Parallel()
	s, key := newSpecimen(t), numbered(150)
	table, leaf := s.files[tableName], s.pageOf(key)
	pointer, stale := s.pointerTo(t, leaf), strings.Index(table, "stale-"+key)/pageSize*pageSize
	pageNumber := func(offset int) []byte { return native.AppendUint64(nil, uint64(offset/pageSize)) }
	for name, test := range map[string]struct {
		files image
		lost  int
	}{
		"a lowered count":              {files: s.patched(tableName, leaf+10, []byte{1, 0})},
		"a pointer to an older page":   {files: s.patched(tableName, pointer, pageNumber(stale))},
		"a page that points to itself": {files: s.patched(tableName, pointer, pageNumber(pointer))},
		"a zeroed branch":              {files: s.patched(tableName, pointer/pageSize*pageSize, make([]byte, pageSize))},
		"an endless overflow":          {files: s.patched(tableName, leaf+12, []byte{0xff, 0xff, 0xff, 0x7f})},
		"a damaged checksum":           {files: s.patched(sumsName, int(sumAt(uint64(leaf/pageSize))), []byte("oops"))},
		"a changed key":                {files: s.patched(tableName, s.find(key)-1, []byte("x")), lost: 1},
	} {
		t.Run(name, func(t *testing.T) {
			dir := t.TempDir()
			test.files.restore(t, dir)
			got, damage := inspect(t, dir)
			if damage == nil || len(s.want)-len(got) != test.lost || !isPartOf(got, s.want) {
				t.Errorf("read %d of %d keys, and found: %v", len(got), len(s.want), damage)
			}

			f := open(t, dir, unsynced)
			values, err := f.Get(t.Context(), [][]byte{[]byte(key)})
			if !errors.Is(err, sdk.ErrDamaged) || !strings.Contains(err.Error(), tableName) {
				t.Errorf("got %.40q, %v", values, err)
			}
			f.commit(del(key))
			_ = f.engine.checkpointAll(t.Context())
			_, acquireErr := f.Acquire(t.Context())
			for _, err := range []error{f.try(false), acquireErr} {
				if !errors.Is(err, sdk.ErrDamaged) {
					t.Errorf("after a checkpoint into the damage: got %v", err)
				}
			}
		})
	}
}

func isPartOf(part, whole map[string]string) bool {
	return !slices.ContainsFunc(slices.Collect(maps.Keys(part)), func(key string) bool { return whole[key] != part[key] })
}

// The root and the free list are written last, so they are the first to go.
func TestTableThatIsCutShortGivesWhatIsLeft(t *testing.T) {
	t.Parallel()
	s, dir := newSpecimen(t), t.TempDir()
	s.files.with(tableName, s.files[tableName][:s.pageOf(numbered(150))+pageSize]).restore(t, dir)
	got, damage := inspect(t, dir)
	if damage == nil || strings.Count(damage.Error(), outdatedWarning) != 1 {
		t.Errorf("found: %v", damage)
	}
	for i := range 300 {
		if key := numbered(i); strings.ReplaceAll(got[key], "stale-", "value-") != s.want[key] {
			t.Fatalf("%s is %.40q", key, got[key])
		}
	}
}

func TestLostWriteIsFound(t *testing.T) {
	t.Parallel()
	s, key, dir := newSpecimen(t), numbered(150), t.TempDir()
	table, leaf := s.files[tableName], s.pageOf(key)
	stale := strings.Index(table, "stale-"+key) / pageSize * pageSize
	// The page has its own number and sound entries, from an earlier time.
	s.patched(tableName, leaf+8, []byte(table[stale+8:stale+pageSize])).restore(t, dir)
	if values, err := open(t, dir, unsynced).Get(t.Context(), [][]byte{[]byte(key)}); !errors.Is(err, sdk.ErrDamaged) {
		t.Fatalf("got %.40q, %v", values, err)
	}
}

func TestTableOfAnotherStoreGivesNoData(t *testing.T) {
	t.Parallel()
	s, dir := newSpecimen(t), t.TempDir()
	s.files.with(tableName, newSpecimen(t).files[tableName]).restore(t, dir)
	if err := useAll(t, dir, s.want); !errors.Is(err, sdk.ErrDamaged) {
		t.Fatalf("got %v", err)
	}
}

func TestDamagedValueSparesItsNeighboursAndCanBeDeleted(t *testing.T) {
	t.Parallel()
	s, dir := newSpecimen(t), t.TempDir()
	for key, at := range map[string]int{numbered(150): s.find(numbered(150)), "large": strings.Index(s.files[tableName], "vvvvvvvv")} {
		s.patched(tableName, at, []byte("x")).restore(t, dir)
		f := open(t, dir, unsynced)
		f.want = maps.Clone(s.want)
		if _, err := f.Get(t.Context(), [][]byte{[]byte(key)}); !errors.Is(err, sdk.ErrDamaged) {
			t.Fatalf("%s: got %v", key, err)
		}
		f.checkGet(numbered(149), numbered(151))
		f.commit(del(key))
		f.checkpoint()
		f.holds(f.want)
		must(t, f.Close())
	}
}

func TestDamagedMetaPagesLoseNothing(t *testing.T) {
	t.Parallel()
	s, dir := newSpecimen(t), t.TempDir()
	s.patched(tableName, 0, make([]byte, metaPages*pageSize)).restore(t, dir)
	if got, damage := inspect(t, dir); damage == nil || !maps.Equal(got, s.want) {
		t.Fatalf("read %d of %d keys, and found: %v", len(got), len(s.want), damage)
	}
	f := open(t, dir, unsynced)
	f.holds(s.want)

	// While it is open, bbolt would turn to the transaction before.
	f.checkpoint()
	file, err := os.OpenFile(f.path(tableName), os.O_WRONLY, 0)
	must(t, err)
	must(t, errors.Join(writeAt(file, []byte("oops"), int64(f.engine.table.head.Meta.Transaction%metaPages*pageSize+pageHeaderBytes)), file.Close()))
	if got, err := f.contents(); !errors.Is(err, sdk.ErrDamaged) {
		t.Fatalf("got %d keys and %v", len(got), err)
	}
	must(t, f.Close())
	open(t, dir, unsynced).holds(s.want)
}

func TestInspectionOutlivesALostFileOrCommit(t *testing.T) {
	t.Parallel()
	s, dir := newSpecimen(t), t.TempDir()
	for _, name := range []string{stateName, sumsName} {
		s.files.without(name).restore(t, dir)
		if got, damage := inspect(t, dir); damage == nil || !maps.Equal(got, s.want) {
			t.Errorf("without %s: read %d of %d keys, and found: %v", name, len(got), len(s.want), damage)
		}
	}

	name, want := segmentPath(logName, 3), maps.Clone(s.want)
	s.patched(name, strings.Index(s.files[name], numbered(1001)), []byte("x")).restore(t, dir)
	delete(want, numbered(1001))
	want[numbered(1)] = strings.Repeat("value-"+numbered(1), 10)
	if got, damage := inspect(t, dir); damage == nil || !strings.Contains(damage.Error(), "commits 4 to 4 are lost") || !maps.Equal(got, want) {
		t.Errorf("read %d of %d keys, and found: %v", len(got), len(want), damage)
	}
}
