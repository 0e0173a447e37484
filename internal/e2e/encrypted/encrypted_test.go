//go:build linux

package encrypted_test

import (
	"bytes"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"

	"github.com/graftmq/graftmq/internal/brokertest"
	"github.com/graftmq/graftmq/internal/pgtest"
)

func TestNothingIsReadableInANewStoreAndAStandbyTakesOver(t *testing.T) {
	onEachStore(t, func(t *testing.T, s *site) {
		k := newKey(t)
		s.instances[0].Options.Mode = brokertest.Process
		first := s.start(k.current())
		first.plant(t)
		if s.store == "raft" && !strings.Contains(first.CLI("", "store", "group", "list").Stdout, "standby") {
			t.Error("the group has no standby")
		}
		first.Kill()
		if first.up = false; len(s.instances) == 1 {
			first.launch(k.current())
		}
		next := s.active()
		next.expectPlanted(t)
		expectNone(t, filesIn(t, next.backUp(t)), markers)
		s.kill()
		expectNone(t, s.files(), markers)
		if s.database != nil {
			expectNone(t, s.databaseFiles(""), markers)
		}
	})
}

// awaitPurge waits until no instance has any of the words in its files. Each member of a group purges by itself.
func (s *site) awaitPurge(words []string) {
	s.t.Helper()
	for _, i := range s.instances {
		brokertest.Eventually(s.t, "the old records are gone", func() bool {
			files := filesIn(s.t, i.DataDir)
			isPurging := slices.ContainsFunc(slices.Collect(maps.Keys(files)), func(path string) bool { return filepath.Base(path) == "purging" })
			return !isPurging && len(find(files, words)) == 0
		})
	}
	if s.database != nil {
		expectNone(s.t, s.files(), words)
	}
}

// The stored keys of the first generation's messages start with this, and then have a number with many zeros.
const firstGeneration = "\x3f\xff\xff\xffm\x00\x00"

func TestAnExistingStoreIsEncryptedAndItsKeyRotated(t *testing.T) {
	onEachStore(t, func(t *testing.T, s *site) {
		old, next := newKey(t), newKey(t)
		active := s.start()
		active.plant(t)
		// This brings a checkpoint about, and leaves the table with free pages that the conversion does not use again.
		active.putFiller(t, 3<<20)
		expectAll(t, s.files(), markers)
		brokertest.Eventually(t, "the table has the plain text", func() bool { return s.database != nil || active.tableHas(consumedBody) })
		active.MQSC("CLEAR QLOCAL(FILLER)")

		s.roll(old.current()).expectPlanted(t)
		s.awaitPurge(markers)
		expectAll(t, s.files(), []string{firstGeneration})
		if s.database != nil {
			// These are the manual's steps for what is in the database's hands.
			s.database.Exec("VACUUM (FULL, ANALYZE) graftmq.entries, graftmq.commits")
			s.database.Exec("VACUUM FULL pg_statistic")
			expectNone(t, s.databaseFiles("base"), markers)
		}

		s.roll(next.current(), old.previous())
		s.awaitPurge([]string{firstGeneration})
		s.active().expectPlanted(t)
		s.kill()
		for _, i := range s.instances {
			i.awaitFree(t, next.current())
			i.expectRefusal(t, "is encrypted with key "+next.id, old.current())
		}
	})
}

func TestAMemberThatWasDownLosesItsUnencryptedCopy(t *testing.T) {
	t.Parallel()
	s, k := newSite(t, "raft", 3), newKey(t)
	s.start().plant(t)
	absent := s.instances[2]
	brokertest.Eventually(t, "it has the messages", func() bool { return len(find(filesIn(t, absent.DataDir), []string{largeBody})) > 0 })
	s.kill()
	s.instances[0].launch(k.current())
	s.instances[1].launch(k.current())
	s.active().expectPlanted(t)
	absent.launch(k.current())
	s.awaitPurge(markers)
}

func TestAWrongOrMissingKeyChangesNothing(t *testing.T) {
	onEachStore(t, func(t *testing.T, s *site) {
		right, wrong := newKey(t), newKey(t)
		s.start(right.current()).MQSC("DEFINE QLOCAL(KEPT)")
		refusals := map[string][]string{
			fmt.Sprintf("the store is encrypted with key %s; set storage.encryption.key_file", right.id):                      nil,
			fmt.Sprintf("the store is encrypted with key %s, but storage.encryption.key_file has key %s", right.id, wrong.id): {wrong.current(), newKey(t).previous()},
			"storage.encryption.key_file is not": {right.previous()},
			"no such file":                       {right.current() + ".absent"},
		}
		// A standby is refused at once, and not when it is needed.
		active := s.active()
		for _, i := range s.instances {
			if i != active {
				brokertest.Eventually(t, "it has the store", func() bool { return s.database != nil || i.tableHas(right.id) })
				i.stop()
				i.expectRefusal(t, "is encrypted with key "+right.id, wrong.current())
			}
		}
		s.kill()
		active.awaitFree(t, right.current())

		snapshot := func() map[string][]byte {
			files := filesIn(t, active.DataDir)
			if s.database != nil {
				files = s.files()
				files["ownership"] = pgtest.Query(s.database, pgx.RowTo[[]byte], `SELECT convert_to(ownership::text, 'UTF8') FROM graftmq.ownership`)[0]
			}
			return files
		}
		before, elsewhere := snapshot(), t.TempDir()
		for words, keys := range refusals {
			active.expectRefusal(t, words, keys...)
			expectFailure(t, words, active.command(keys, "verify")...)
			expectFailure(t, words, active.command(keys, "backup", elsewhere+"/backup")...)
			expectFailure(t, words, active.command(keys, "migrate", "--to", "memory")...)
			expectFailure(t, words, append([]string{"user", "list"}, active.command(keys)[1:]...)...)
			if s.store == "wal" {
				expectFailure(t, words, active.command(keys, "salvage", elsewhere)...)
			}
		}
		if !maps.EqualFunc(snapshot(), before, bytes.Equal) || len(filesIn(t, elsewhere)) > 0 {
			t.Error("a refusal has changed or made a file")
		}
		s.start(right.current()).MQSC("DISPLAY QLOCAL(KEPT)")
	})
}

// A member with an empty folder has nothing to check its key against when it starts.
func TestANewMemberWithAWrongKeyWarnsAndLeavesTheStoreToTheOthers(t *testing.T) {
	t.Parallel()
	s, right := newSite(t, "raft", 3), newKey(t)
	s.start(right.current()).MQSC("DEFINE QLOCAL(KEPT)")
	active := s.active()
	stranger := s.instances[1]
	if stranger == active {
		stranger = s.instances[2]
	}
	stranger.stop()
	stranger.DataDir = t.TempDir()
	logged := len(stranger.Log())
	stranger.launch(newKey(t).current())
	brokertest.Eventually(t, "it stands by, and warns", func() bool {
		log := stranger.Log()[logged:]
		return strings.Contains(log, "standing by") && strings.Contains(log, "this standby cannot take over")
	})
	_, address, _ := strings.Cut(stranger.settings[len(stranger.settings)-1], "=")
	brokertest.Eventually(t, "it is handed the store", func() bool { return active.CLI("", "store", "group", "hand-over", address).Status == 0 })
	status := stranger.Wait()
	if stranger.up = false; status != 1 || !strings.Contains(stranger.Log(), "graftmq: cannot open the raft store: wrong or missing key") {
		t.Fatalf("it ended with status %d", status)
	}
	s.active().MQSC("DISPLAY QLOCAL(KEPT)")
}
