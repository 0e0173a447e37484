package release_test

import (
	"errors"
	"log/slog"
	"maps"
	"path/filepath"
	"reflect"
	"regexp"
	"slices"
	"strings"

	"github.com/graftmq/graftmq/internal/brokertest"
	"github.com/graftmq/graftmq/sdk"
	"github.com/graftmq/graftmq/storage/postgres"
	"github.com/graftmq/graftmq/storage/wal"
)

// A snapshot has the objects that each command showed.
type snapshot map[string][]object

// unsteady matches the attributes that follow from the time, the release or the state of a connection.
var unsteady = regexp.MustCompile(`^(EXPIRY|VERSION|CMDLEVEL|STATUS|MSGS|LSTMSG..|INSTEP|DETAIL|PROBLEM|ADVICE)$`)

// snapshot runs DISPLAY commands, and command lines that print JSON and change nothing.
func (b *broker) snapshot(commands ...string) snapshot {
	b.t.Helper()
	shown := snapshot{}
	for _, command := range commands {
		if !strings.HasPrefix(command, "DISPLAY") {
			shown[command] = decodeLines(b.t, b.run("", append(strings.Fields(command), "--json")...))
			continue
		}
		for _, attributes := range b.Display(command) {
			o := object{}
			for name, value := range attributes {
				if !unsteady.MatchString(name) {
					o[name] = value
				}
			}
			shown[command] = append(shown[command], o)
		}
	}
	for _, command := range commands {
		if len(shown[command]) == 0 {
			b.t.Fatalf("%s shows nothing at the %s broker", command, b.version)
		}
	}
	return shown
}

// expectSnapshot allows for attributes that have been added since, and for the properties that tell a dead letter's reason.
func (b *broker) expectSnapshot(before snapshot) {
	b.t.Helper()
	for command, now := range b.snapshot(slices.Collect(maps.Keys(before))...) {
		if len(now) != len(before[command]) {
			b.t.Errorf("%s shows %d objects, and showed %d", command, len(now), len(before[command]))
			continue
		}
		for i, o := range before[command] {
			properties, _ := now[i]["props"].(map[string]any)
			maps.DeleteFunc(properties, func(name string, _ any) bool { return strings.HasPrefix(name, "JMS_GraftMQ_DeadLetter") })
			for name, was := range o {
				if is := now[i][name]; !reflect.DeepEqual(is, was) {
					b.t.Errorf("%s: %s of object %d is %.80v, and was %.80v", command, name, i+1, is, was)
				}
			}
		}
	}
}

// records reads every key and value of a stopped broker's store.
func (b *broker) records() map[string]string {
	b.t.Helper()
	open, env := wal.New, sdk.Environment{BrokerName: b.name, DataDir: filepath.Join(b.DataDir, "storage", "wal"), Log: slog.New(slog.DiscardHandler)}
	for _, setting := range b.Options.Settings {
		if url, found := strings.CutPrefix(setting, "storage.postgres.url="); found {
			open, env.Settings = postgres.New, sdk.Settings{"url": url}
		}
	}
	store, err := open(env)
	check(b.t, err)
	records := map[string]string{}
	// The plugin of a broker that was just killed may still have the lock.
	brokertest.Eventually(b.t, "the store is free", func() bool {
		_, err = store.Acquire(b.t.Context())
		return !errors.Is(err, sdk.ErrFenced)
	})
	if err == nil {
		_, err = store.Scan(b.t.Context(), sdk.Range{}, func(key, value []byte) error {
			records[string(key)] = string(value)
			return nil
		})
	}
	check(b.t, errors.Join(err, store.Close()))
	return records
}

// expectRefusalByRelease tries the release on a stopped broker whose store is in a newer format.
func (b *broker) expectRefusalByRelease() {
	b.t.Helper()
	before := b.records()
	b.install(released)
	defer b.install(current)
	refusal := regexp.MustCompile(`the store is in format \d+, and this release reads up to format \d+; use a newer one`)
	if err := b.TryStart(); err == nil || !refusal.MatchString(err.Error()) {
		b.t.Fatalf("starting the release on a newer store gave: %v", err)
	}
	if !maps.Equal(b.records(), before) {
		b.t.Error("the release has changed a store that it refused")
	}
}
