package e2e_test

import (
	"bytes"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/graftmq/graftmq/internal/brokertest"
	"github.com/graftmq/graftmq/sdk"
	"github.com/graftmq/graftmq/sdk/client"
)

// store runs a store command that must end with that status, and print something that matches pattern.
func store(t *testing.T, b *brokertest.Broker, status int, pattern string, args ...string) brokertest.Outcome {
	t.Helper()
	got := b.CLI("", append([]string{"GRAFTMQ_PLUGINS_MODE=" + b.Options.Mode, "store"}, args...)...)
	if got.Status != status || !regexp.MustCompile("(?s)"+pattern).MatchString(got.Stdout+got.Stderr) {
		t.Fatalf("store %q gave %+v; want status %d and %s", args, got, status, pattern)
	}
	return got
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

const payments = "the first payment\nthe second payment\nthe third payment\n"

func brokerWithPayments(t *testing.T, options brokertest.Options) *brokertest.Broker {
	options.MQSC = "DEFINE QLOCAL(Q) DEFPSIST(YES)"
	b := brokertest.Start(t, options)
	if got := b.CLI(payments, "put", "Q"); got.Status != 0 {
		t.Fatal(got)
	}
	return b
}

func wantOnQueue(t *testing.T, b *brokertest.Broker, want string) {
	t.Helper()
	if got := b.CLI("", "get", "Q"); got.Stdout != want || got.Status != 0 {
		t.Fatalf("got %+v, want %q", got, want)
	}
}

func wantRefusal(t *testing.T, b *brokertest.Broker, why string) {
	t.Helper()
	if err := b.TryStart(); err == nil || !strings.Contains(err.Error(), why) {
		t.Fatalf("starting gave %v, want %q", err, why)
	}
}

func TestBackupOfABusyBrokerIsOfOneMoment(t *testing.T) {
	brokertest.BothModes(t, func(t *testing.T, mode string) {
		t.Parallel()
		b := brokertest.Start(t, brokertest.Options{Mode: mode, MQSC: "DEFINE SUB(ONE) TOPICSTR('load/#')\nDEFINE SUB(TWO) TOPICSTR('load/#')"})
		// This is larger than any one reply may be.
		large := sdk.Message{Topic: "load/large", Persistent: true, Body: bytes.Repeat([]byte("large"), 300_000)}
		check(t, b.Client().Publish(t.Context(), large))
		p := startPublisher(t, b.ClientWith(client.Options{MaxInFlight: 16}), "load/busy")
		brokertest.Eventually(t, "the publisher is at work", func() bool { return p.accepted.Load() >= 100 })
		file, before := filepath.Join(t.TempDir(), "backup"), int(p.accepted.Load())
		store(t, b, 0, "backed up: broker QM1, .* 2 subscriptions", "backup", file)
		p.finish()
		store(t, b, 0, "the backup is sound", "verify", file)

		restored := brokertest.New(t, b.Options)
		store(t, b, 0, "restored: broker QM1", "restore", file, "--data", restored.DataDir)
		restored.Start()
		check(t, restored.Client().Publish(t.Context(), sdk.Message{Topic: lastTopic, Persistent: true}))
		one, err := collect(t.Context(), restored.Client(), "ONE")
		check(t, err)
		two, err := collect(t.Context(), restored.Client(), "TWO")
		check(t, err)
		if !maps.EqualFunc(one, two, slices.Equal) || len(one[p.topic]) < before || !slices.Equal(one[large.Topic], []string{string(large.Body)}) {
			t.Fatalf("%d messages came before the backup, and the subscriptions have %d and %d", before, len(one[p.topic]), len(two[p.topic]))
		}
		for i, got := range one[p.topic] {
			if got != string(body(i+1)) {
				t.Fatalf("message %d is %.12q", i+1, got)
			}
		}
	})
}

func TestDamagedMessageIsFoundPassedOverAndSalvagedAround(t *testing.T) {
	brokertest.BothModes(t, func(t *testing.T, mode string) {
		t.Parallel()
		b := brokerWithPayments(t, brokertest.Options{Mode: mode})
		b.Stop()
		store(t, b, 0, "compacted the store from", "compact", "--data", b.DataDir)
		store(t, b, 0, "the store is sound: .* 3 messages", "verify", "--data", b.DataDir)
		table := filepath.Join(b.DataDir, "storage", "wal", "table.db")
		check(t, os.WriteFile(table, bytes.Replace(readFolder(t, b.DataDir)[table], []byte("second"), []byte("s3cond"), 1), 0o600))

		files, salvaged := readFolder(t, b.DataDir), brokertest.New(t, b.Options)
		const findings = `table\.db: the checksum does not match.*queue Q has lost the message that was put at`
		store(t, b, 1, findings+".*store salvage", "verify", "--data", b.DataDir)
		store(t, b, 1, "name another folder", "salvage", "--data", b.DataDir, b.DataDir+"/.")
		store(t, b, 3, findings+".* 2 messages", "salvage", "--data", b.DataDir, salvaged.DataDir)
		if !maps.EqualFunc(readFolder(t, b.DataDir), files, bytes.Equal) {
			t.Error("the damaged store has been changed")
		}
		store(t, b, 0, "the store is sound", "verify", "--data", salvaged.DataDir)
		store(t, b, 1, "damaged.*store salvage", "compact", "--data", b.DataDir)

		for _, broker := range []*brokertest.Broker{salvaged, b} {
			broker.Start()
			wantOnQueue(t, broker, "the first payment\nthe third payment\n")
		}
		if !strings.Contains(b.Log(), "a damaged message is passed over") {
			t.Error("the damage is not in the log")
		}
		backups := t.TempDir()
		store(t, b, 1, `\(2101\).*table\.db`, "backup", filepath.Join(backups, "backup"))
		if left := readFolder(t, backups); len(left) > 0 {
			t.Error("the failed backup has left a file")
		}
	})
}

func TestInterruptedRestoreServesNothingAndCanBeRepeated(t *testing.T) {
	t.Parallel()
	b := brokerWithPayments(t, brokertest.Options{Mode: brokertest.Linked, Args: []string{"--name", "SHOP"}})
	small := store(t, b, 0, "backed up", "backup", "-").Stdout
	// Enough for the restore to have made a commit before it is cut off.
	if got := b.CLI(strings.Repeat(strings.Repeat("x", 1<<20)+"\n", 6), "put", "Q"); got.Status != 0 {
		t.Fatal(got)
	}
	b.Stop()
	large := store(t, b, 0, "backed up", "backup", "-", "--data", b.DataDir).Stdout

	restored := brokertest.New(t, b.Options)
	restore := func(backup string) brokertest.Outcome {
		return b.CLI(backup, "GRAFTMQ_PLUGINS_MODE=linked", "store", "restore", "-", "--data", restored.DataDir)
	}
	if got := restore(large[:len(large)-1]); got.Status != 1 || !strings.Contains(got.Stderr, "cut short") {
		t.Fatal(got)
	}
	wantRefusal(t, restored, "run that command again")
	store(t, b, 1, "unfinished", "verify", "--data", restored.DataDir)
	if got := restore(small); got.Status != 0 || !strings.Contains(got.Stdout, "--name SHOP") {
		t.Fatal(got)
	}
	store(t, b, 0, "--name SHOP", "salvage", t.TempDir(), "--data", restored.DataDir)
	restored.Start()
	wantOnQueue(t, restored, payments)
}

func TestStoreCommandsRefuseAndChangeNothing(t *testing.T) {
	t.Parallel()
	b, dir := brokerWithPayments(t, brokertest.Options{Mode: brokertest.Linked}), t.TempDir()
	backup, absent, notes := filepath.Join(dir, "backup"), filepath.Join(dir, "absent"), filepath.Join(dir, "notes")
	check(t, os.WriteFile(notes, []byte("these are my notes, and no backup"), 0o600))
	store(t, b, 0, "3 messages", "backup", backup)
	store(t, b, 1, "notes exists", "backup", notes)
	if got := b.CLI("secret-enough\n", "user", "add", "app"); got.Status != 0 {
		t.Fatal(got)
	}
	b.MQSC("SET AUTHREC OBJTYPE(QMGR) PRINCIPAL('app') AUTHADD(CONNECT)")
	if got := b.CLI("", "GRAFTMQ_USER=app", "GRAFTMQ_PASSWORD=secret-enough", "store", "backup", absent); !strings.Contains(got.Stderr, "back up the store") || got.Status != 1 {
		t.Errorf("a user outside mqm got %+v", got)
	}

	for i, command := range [][]string{{"verify"}, {"compact"}, {"backup", absent}, {"migrate", "--to", "memory"}, {"salvage", t.TempDir()}, {"restore", backup}} {
		store(t, b, 1, "a broker is running", append(command, "--data", b.DataDir)...)
		if i < 5 {
			store(t, b, 1, "there is no wal store in", append(command, "--data", absent)...)
		}
	}
	b.Stop()
	store(t, b, 1, "is not empty", "restore", backup, "--data", b.DataDir)
	unmounted := filepath.Join(dir, "unmounted")
	check(t, os.MkdirAll(filepath.Join(unmounted, "storage", "wal"), 0o700))
	store(t, b, 1, "there is no wal store in", "backup", absent, "--data", unmounted)
	store(t, b, 1, "not a backup", "restore", notes, "--data", absent)
	store(t, b, 2, "is a folder", "verify", b.DataDir)
	store(t, b, 2, "--to must name", "migrate", "--data", b.DataDir)
	store(t, b, 2, "are both wal", "migrate", "--data", b.DataDir, "--to", "wal")
	store(t, b, 1, "keeps nothing", "migrate", "--data", b.DataDir, "--to", "memory")
	store(t, b, 1, "postgress", "migrate", "--data", b.DataDir, "--to", "postgress")
	if left := slices.Sorted(maps.Keys(readFolder(t, dir))); fmt.Sprint(left) != fmt.Sprint([]string{backup, notes}) {
		t.Errorf("these files are left: %q", left)
	}
	b.Start()
	wantOnQueue(t, b, payments)
}
