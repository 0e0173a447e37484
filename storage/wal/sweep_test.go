package wal

import (
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/graftmq/graftmq/sdk"
)

// harm changes data in one of the ways that disks do, and says how. Half the time it aims at a page's structure, which
// is a small part of a table.
func harm(random *rand.Rand, data string) (harmed, how string) {
	at := random.IntN(len(data))
	if random.IntN(2) == 0 {
		at = min(at/pageSize*pageSize+random.IntN(16<<random.IntN(7)), len(data)-1)
	}
	changed, sector := []byte(data), at/sectorBytes*sectorBytes
	switch random.IntN(10) {
	case 0:
		changed, how = changed[:at], "a cut"
	case 1:
		clear(changed[sector:min(sector+sectorBytes<<random.IntN(6), len(data))])
		how = "zeroed sectors"
	case 2:
		from := random.IntN(len(data)) / sectorBytes * sectorBytes
		copy(changed[sector:], data[from:min(from+sectorBytes, len(data))])
		how = "a misdirected sector"
	case 3, 4:
		changed[at], how = 0, "a zeroed byte"
	default:
		changed[at] ^= 1 << random.IntN(8)
		how = "a flipped bit"
	}
	return string(changed), fmt.Sprint(how, " at byte ", at)
}

// TestDamageSweep harms each file of a store in turn. Whatever is read must be right or fail as damage, and whatever
// the store could stumble on, Inspect must find.
func TestDamageSweep(t *testing.T) {
	t.Parallel()
	cases := 160
	if *long {
		cases = 5000
	}
	s, dir, random := newSpecimen(t), t.TempDir(), rand.New(rand.NewPCG(1, 1))
	names := slices.DeleteFunc(slices.Sorted(maps.Keys(s.files)), func(name string) bool { return s.files[name] == "" })
	found, foundIn := 0, map[string]bool{}
	for i := range cases {
		name := tableName
		if i%2 == 0 {
			name = names[i/2%len(names)]
		}
		files, how := s.files, ""
		for files[name] == s.files[name] {
			var data string
			data, how = harm(random, s.files[name])
			files = s.files.with(name, data)
		}
		files.restore(t, dir)
		got, damage := inspect(t, dir)
		if damage == nil && !maps.Equal(got, s.want) || !maps.Equal(imageOf(t, dir), files) {
			t.Fatalf("%s, %s: Inspect changed the files, or silently gave %d of %d keys", name, how, len(got), len(s.want))
		}
		for key, value := range got {
			if damage != nil && strings.Contains(damage.Error(), outdatedWarning) {
				value = strings.ReplaceAll(value, "stale-", "value-")
			}
			// A key that is not wanted is one whose delete was in a lost commit.
			if want, wanted := s.want[key]; value != want && (wanted || key >= numbered(12)) {
				t.Fatalf("%s, %s: Inspect gave %q = %.40q", name, how, key, value)
			}
		}
		if err := useAll(t, dir, s.want); err != nil && (damage == nil || !errors.Is(err, sdk.ErrDamaged)) {
			t.Fatalf("%s, %s: %v; Inspect found: %v", name, how, err, damage)
		}
		if damage != nil {
			found, foundIn[name] = found+1, true
		}
	}
	if len(foundIn) != len(names) {
		t.Errorf("damage was found only in %v, of %v", foundIn, names)
	}
	t.Logf("tried %d cases in %d files: %d were found, and %d fell on bytes that are not in use", cases, len(names), found, cases-found)
}

// useAll reads the store, deletes most of it through a checkpoint, and reads it again. It returns the first failure.
func useAll(t *testing.T, dir string, want map[string]string) (err error) {
	f := newFixture(t, dir, unsynced)
	defer f.Close()
	if f.lease, err = f.Acquire(t.Context()); err != nil {
		return err
	}
	f.want = maps.Clone(want)
	read := func() error {
		got, err := f.contents()
		if !isPartOf(got, f.want) || err == nil && len(got) != len(f.want) {
			return fmt.Errorf("a scan gave a wrong value, or silently gave %d of %d keys", len(got), len(f.want))
		}
		return err
	}
	// Writing goes on after a damaged read, and must not make the damage pass for data.
	if err = read(); err != nil && !errors.Is(err, sdk.ErrDamaged) {
		return err
	}
	changes := []sdk.Change{put("large", "small")}
	for i := 100; i < 220; i++ {
		changes = append(changes, del(numbered(i)))
	}
	f.commit(changes...)
	for _, later := range []error{f.engine.checkpointAll(t.Context()), read()} {
		if later != nil && !errors.Is(later, sdk.ErrDamaged) {
			return later
		}
		err = errors.Join(err, later)
	}
	return err
}
