package wal

import (
	"errors"
	"maps"
	"os"
	"testing"

	"github.com/graftmq/graftmq/sdk"
)

func TestCompactionReturnsSpaceAndMayBeInterrupted(t *testing.T) {
	t.Parallel()
	s, dir, after := newSpecimen(t), t.TempDir(), t.TempDir()
	s.files.restore(t, dir)
	var moments []image
	f := newFixture(t, dir, unsynced, func(c *config) {
		c.disk.sync = func(*os.File) error {
			moments = append(moments, imageOf(t, dir))
			return nil
		}
	})
	must(t, f.compact(t.Context(), func(int) {}))
	compacted := imageOf(t, dir)
	if was, is := len(s.files[tableName]), len(compacted[tableName]); is >= was*3/4 {
		t.Errorf("the table went from %d bytes to %d", was, is)
	}

	halfMoved := compacted.with(sumsName, s.files[sumsName]).with(compactedName+"/"+sumsName, compacted[sumsName])
	for i, files := range append(moments, halfMoved, compacted) {
		files.restore(t, after)
		if got, damage := inspect(t, after); damage != nil || !maps.Equal(got, s.want) {
			t.Fatalf("at sync %d: read %d of %d keys, and found: %v", i, len(got), len(s.want), damage)
		}
		must(t, useAll(t, after, s.want))
	}
}

func TestCompactionRefusesDamage(t *testing.T) {
	t.Parallel()
	s, dir := newSpecimen(t), t.TempDir()
	s.patched(tableName, s.find(numbered(150)), []byte("x")).restore(t, dir)
	if err := newFixture(t, dir, unsynced).compact(t.Context(), func(int) {}); !errors.Is(err, sdk.ErrDamaged) {
		t.Fatalf("got %v", err)
	}
	if got, _ := inspect(t, dir); len(got) != len(s.want)-1 {
		t.Fatalf("%d of %d keys are left", len(got), len(s.want))
	}
}
