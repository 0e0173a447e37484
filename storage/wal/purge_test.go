package wal

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/graftmq/graftmq/sdk"
)

const secret = "secret"

// fillWithSecrets leaves them in the keys and values of the table, of its free pages and of the log, and in a torn commit.
// It returns the changes that delete them all and ask for a purge.
func (f *fixture) fillWithSecrets(records int) []sdk.Change {
	f.t.Helper()
	changes := []sdk.Change{del(sdk.PurgeKey)}
	for round := range 3 {
		puts := []sdk.Change{put(secret, strings.Repeat(secret, largeFrom/4))}
		for i := range records {
			puts = append(puts, put(numbered(i), "kept"), put(fmt.Sprint(numbered(i), secret, round), strings.Repeat(secret, 30)))
		}
		f.checkpoint()
		f.commit(puts...)
		for _, c := range puts {
			if strings.Contains(string(c.Key), secret) {
				changes = append(changes, del(string(c.Key)))
			}
		}
	}
	must(f.t, os.WriteFile(f.path(tornPrefix+"1-epoch-1"), []byte(secret), fileMode))
	return changes
}

func (f *fixture) filesWithSecrets() (names []string) {
	for name, data := range imageOf(f.t, f.dir) {
		if strings.Contains(data, secret) {
			names = append(names, name)
		}
	}
	return names
}

// expectPurge renews, as an idle broker does, until no purge is owed.
func (f *fixture) expectPurge() {
	f.t.Helper()
	for deadline := time.Now().Add(time.Minute); owesPurge(f.dir); time.Sleep(5 * time.Millisecond) {
		if must(f.t, f.Renew(context.Background(), f.lease.Epoch)); time.Now().After(deadline) {
			f.t.Fatal("the purge does not end")
		}
	}
	if names := f.filesWithSecrets(); len(names) > 0 {
		f.t.Fatalf("%q still have what was deleted", names)
	}
	f.holds(f.want)
}

func TestPurgeErasesWhatWasDeleted(t *testing.T) {
	t.Parallel()
	f := open(t, t.TempDir(), unsynced)
	changes := f.fillWithSecrets(5000)
	f.commit(changes[1:]...)
	if f.checkpoint(); len(f.filesWithSecrets()) < 2 {
		t.Fatal("there is nothing to purge")
	}
	f.commit(changes[0])
	f.expectPurge()
	must(t, f.Close())
	_, err := Inspect(t.Context(), f.dir, func(_, _ []byte) error { return nil }, func(damage error) error { return damage })
	must(t, err)
}

func TestPurgeLeavesAScanItsPages(t *testing.T) {
	t.Parallel()
	f := open(t, t.TempDir(), unsynced)
	changes := f.fillWithSecrets(2000)
	f.checkpoint()
	before, got := maps.Clone(f.want), map[string]string{}
	_, err := f.Scan(t.Context(), sdk.Range{}, func(key, value []byte) error {
		if got[string(key)] = string(value); len(got) == 1 {
			f.commit(changes...)
		}
		return nil
	})
	if err != nil || !maps.Equal(got, before) {
		t.Fatalf("the scan saw %d of %d keys: %v", len(got), len(before), err)
	}
	f.expectPurge()
}

func TestPurgeGoesOnAfterAFailureAtAnySync(t *testing.T) {
	t.Parallel()
	original := open(t, t.TempDir(), unsynced)
	changes := original.fillWithSecrets(100)
	must(t, original.Close())
	files, dir, resumed := imageOf(t, original.dir), t.TempDir(), 0
	for failAt, failed := 1, true; failed; failAt++ {
		files.restore(t, dir)
		left := -1
		f := open(t, dir, unsynced, func(c *config) {
			c.disk.sync = func(*os.File) error {
				if left--; left == 0 {
					return errors.New("the disk has failed")
				}
				return nil
			}
		})
		left = failAt
		request := f.lease.Sequence + 1
		failed = f.try(false, changes...) != nil
		f.crash()

		f = open(t, dir, unsynced)
		f.want = maps.Clone(original.want)
		if f.lease.Sequence < request {
			f.commit(changes...)
		} else if f.expect(changes...); owesPurge(dir) {
			resumed++
		}
		f.expectPurge()
		must(t, f.Close())
	}
	if resumed < 3 {
		t.Errorf("only %d failures fell inside a purge", resumed)
	}
}

func TestPeekSeesWhatCameWithAPurgeAndChangesNothing(t *testing.T) {
	t.Parallel()
	f := open(t, t.TempDir(), unsynced)
	f.commit(del(sdk.PurgeKey), put("key", "value"))
	f.expectPurge()
	must(t, f.Close())
	before := imageOf(t, f.dir)
	for key, want := range map[string]string{"key": "value", "absent": ""} {
		if got, err := Peek(t.Context(), sdk.Environment{DataDir: f.dir}, []byte(key)); err != nil || string(got) != want {
			t.Errorf("%s has %q: %v", key, got, err)
		}
	}
	if !maps.Equal(imageOf(t, f.dir), before) {
		t.Error("the files have changed")
	}
}
