//go:build linux

package encrypted_test

import (
	"bytes"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/graftmq/graftmq/internal/brokertest"
)

func TestKeyNew(t *testing.T) {
	t.Parallel()
	k := newKey(t)
	text, err := os.ReadFile(k.path)
	check(t, err)
	if info, _ := os.Stat(k.path); info.Mode() != 0o600 || !strings.HasPrefix(string(text), "graftmq-store-key-1:"+k.id+":") {
		t.Errorf("the file has mode %v and %q", info.Mode(), text)
	}
	expectFailure(t, "exists, and is left as it is", "store", "key", "new", k.path)
	if after, _ := os.ReadFile(k.path); !bytes.Equal(after, text) {
		t.Error("the key has been overwritten")
	}
	if printed := run(t, "store", "key", "new", "-"); len(printed) != len(text) || printed == string(text) {
		t.Errorf("it printed %q", printed)
	}
}

func TestABadKeyFileStopsTheStartAndAnExposedOneIsLogged(t *testing.T) {
	t.Parallel()
	b, k := brokertest.New(t, brokertest.Options{}), newKey(t)
	for setting, words := range map[string]string{
		"storage.encryption.key_file=" + t.TempDir(): "is a directory",
		"storage.encryption.key_file=/dev/zero":      "this is not a key made by graftmq store key new",
		"storage.encryption.key_file=" + os.DevNull:  "it is empty",
		"storage.encryption.keyfile=" + k.path:       `did you mean "storage.encryption.key_file"`,
	} {
		b.Options.Settings = []string{setting}
		if err := b.TryStart(); err == nil || !strings.Contains(err.Error(), words) {
			t.Fatalf("%s gave %v", setting, err)
		}
		if _, err := os.Stat(b.DataDir); err == nil {
			t.Fatalf("%s has made the data folder", setting)
		}
	}
	exposed := key{path: filepath.Join(b.DataDir, "store.key")}
	check(t, os.Mkdir(b.DataDir, 0o700))
	check(t, os.Rename(k.path, exposed.path))
	check(t, os.Chmod(exposed.path, 0o644))
	b.Options.Settings, b.Options.Environment = nil, []string{"GRAFTMQ_STORAGE_ENCRYPTION_KEY_FILE=" + exposed.path}
	b.Start()
	for _, words := range []string{"key=" + k.id, "may read the store's key", "key is in the data folder"} {
		if !strings.Contains(b.Log(), words) {
			t.Errorf("the log lacks %q", words)
		}
	}
}

func TestBackupsAreEncryptedAndRestoreUnderAnyKey(t *testing.T) {
	t.Parallel()
	s, old, next := newSite(t, "wal", 1), newKey(t), newKey(t)
	i := s.start()
	i.plant(t)
	unencrypted := i.backUp(t)
	expectAll(t, filesIn(t, unencrypted), []string{body, branch, passwordHash})
	i.stop()
	// The store has not been encrypted yet, and the setting is enough.
	offline := filepath.Join(t.TempDir(), "backup")
	run(t, i.command([]string{old.current()}, "backup", offline)...)
	online := s.start(old.current()).backUp(t)
	i.stop()
	expectNone(t, filesIn(t, offline, online), markers)

	run(t, "store", "verify", offline, "--set", old.current())
	run(t, "GRAFTMQ_STORAGE_ENCRYPTION_KEY_FILE="+old.path, "store", "verify", online)
	i.DataDir = filepath.Join(t.TempDir(), "restored")
	for _, keys := range [][]string{nil, {next.current()}} {
		expectFailure(t, "the backup is encrypted with key "+old.id, withSettings(keys, "store", "verify", online)...)
		expectFailure(t, "the backup is encrypted with key "+old.id, i.command(keys, "restore", online)...)
	}
	if _, err := os.Stat(i.DataDir); err == nil {
		t.Error("a refused restore has made the data folder")
	}

	for _, c := range []struct {
		backup         string
		restore, serve []string
	}{
		{online, []string{old.current()}, []string{old.current()}},
		{offline, []string{next.current(), old.previous()}, []string{next.current()}},
		{unencrypted, []string{next.current()}, []string{next.current()}},
		{online, []string{old.previous()}, nil},
	} {
		i.DataDir = filepath.Join(t.TempDir(), "restored")
		if run(t, i.command(c.restore, "restore", c.backup)...); c.serve != nil {
			expectNone(t, s.files(), markers)
		}
		s.start(c.serve...).expectPlanted(t)
		i.stop()
	}
}

func TestMigrateCompactAndSalvageKeepAStoreEncrypted(t *testing.T) {
	t.Parallel()
	k, s := newKey(t), newSite(t, "wal", 1)
	keys := []string{k.current()}
	i := s.start(keys...)
	i.plant(t)
	i.putFiller(t, 3<<20)
	i.stop()
	run(t, i.command(nil, "compact")...)
	run(t, i.command(keys, "verify")...)

	// Most of the table is that one message.
	table := filepath.Join(i.DataDir, "storage", "wal", "table.db")
	data, err := os.ReadFile(table)
	check(t, err)
	data[len(data)/2] ^= 1
	check(t, os.WriteFile(table, data, 0o600))
	expectFailure(t, "the store is damaged", i.command(keys, "verify")...)
	i.expectRefusal(t, "the store is damaged", newKey(t).current(), k.previous())
	salvaged := filepath.Join(t.TempDir(), "salvaged")
	if outcome := try(t, i.command(keys, "salvage", salvaged)...); outcome.Status != 3 || !strings.Contains(outcome.Stdout, "queue FILLER has lost the message") {
		t.Fatalf("%+v", outcome)
	}
	i.DataDir = salvaged

	for _, store := range []string{"raft", "postgres"} {
		target := newSite(t, store, 1)
		moved := target.instances[0]
		moved.DataDir = i.DataDir
		run(t, moved.command(keys, "migrate", "--from", s.store, "--to", store)...)
		target.start(keys...).expectPlanted(t)
		moved.stop()
		expectNone(t, target.files(), markers)
		s = target
	}
}
