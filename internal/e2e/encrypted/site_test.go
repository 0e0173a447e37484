//go:build linux

package encrypted_test

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/graftmq/graftmq/internal/brokertest"
	"github.com/graftmq/graftmq/internal/pgtest"
	"github.com/graftmq/graftmq/internal/server"
)

func TestMain(m *testing.M) {
	serveIfKiller()
	brokertest.Main(m)
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// A key is a file from graftmq store key new.
type key struct{ path, id string }

func newKey(t *testing.T) key {
	t.Helper()
	path := filepath.Join(t.TempDir(), "store.key")
	return key{path, strings.Fields(run(t, "store", "key", "new", path))[2]}
}

func (k key) current() string  { return "storage.encryption.key_file=" + k.path }
func (k key) previous() string { return "storage.encryption.previous_key_file=" + k.path }

func try(t *testing.T, args ...string) brokertest.Outcome {
	return brokertest.New(t, brokertest.Options{}).CLI("", args...)
}

// run returns the output of a command that must succeed.
func run(t *testing.T, args ...string) string {
	t.Helper()
	outcome := try(t, args...)
	if outcome.Status != 0 {
		t.Fatalf("graftmq %q gave %+v", args, outcome)
	}
	return outcome.Stdout
}

func expectFailure(t *testing.T, words string, args ...string) {
	t.Helper()
	if outcome := try(t, args...); outcome.Status != 1 || !strings.Contains(outcome.Stderr, words) {
		t.Errorf("graftmq %q gave %+v, want a failure with %q", args, outcome, words)
	}
}

// A site is the instances of one broker.
type site struct {
	t         *testing.T
	store     string
	instances []*instance
	// database is nil unless the store is postgres.
	database *pgtest.Database
}

type instance struct {
	*brokertest.Broker
	// settings are all but those of keys.
	settings []string
	up       bool
}

var ports atomic.Int32

// reserveAddress returns a loopback address that stays free while nothing listens on it, as a standby's must.
func reserveAddress() string {
	pid := os.Getpid()
	return fmt.Sprintf("127.%d.%d.%d:%d", 64+pid>>16, byte(pid>>8), byte(pid), 21000+ports.Add(1))
}

// onEachStore runs a test on one instance with wal, a group with raft, and a pair with postgres.
func onEachStore(t *testing.T, test func(t *testing.T, s *site)) {
	t.Parallel()
	for store, instances := range map[string]int{"wal": 1, "raft": 3, "postgres": 2} {
		t.Run(store, func(t *testing.T) {
			t.Parallel()
			test(t, newSite(t, store, instances))
		})
	}
}

// newSite starts no instance.
func newSite(t *testing.T, store string, instances int) *site {
	// With little memory, wal checkpoints early and holds little space back.
	s, shared := &site{t: t, store: store}, []string{"storage.plugin=" + store, "limits.memory=32MiB"}
	var peers []string
	for range instances {
		peers = append(peers, reserveAddress())
	}
	switch store {
	case "postgres":
		s.database = pgtest.Start(t).NewDatabase(t)
		shared = append(shared, "storage.postgres.url="+s.database.URL())
	case "raft":
		shared = append(shared, "storage.raft.peers="+strings.Join(peers, ","), "storage.raft.reserve_bytes=1048576")
	case "wal":
		shared = append(shared, "storage.wal.reserve_bytes=1048576")
	}
	for _, peer := range peers {
		i := &instance{settings: append(slices.Clone(shared), server.ListenKey("grpc")+"="+reserveAddress(), server.ListenKey("mqtt")+"="+reserveAddress())}
		if store == "raft" {
			i.settings = append(i.settings, "storage.raft.listen="+peer)
		}
		i.Broker = brokertest.New(t, brokertest.Options{Binary: true, Listeners: []string{"mqtt"}})
		s.instances = append(s.instances, i)
	}
	t.Cleanup(s.kill)
	return s
}

func (i *instance) launch(keys ...string) {
	i.Options.Settings, i.up = slices.Concat(i.settings, keys), true
	i.Launch()
}

func (i *instance) stop() { i.Stop(); i.up = false }

// expectRefusal launches the instance, and waits for it to give up.
func (i *instance) expectRefusal(t *testing.T, words string, keys ...string) {
	t.Helper()
	logged := len(i.Log())
	i.launch(keys...)
	status := i.Wait()
	if i.up = false; status != 1 || !strings.Contains(i.Log()[logged:], words) {
		t.Fatalf("with %q it ended with status %d, and without saying %q", keys, status, words)
	}
}

// command is the arguments of a store command for the stopped instance.
func (i *instance) command(keys []string, args ...string) []string {
	return withSettings(slices.Concat(i.settings, keys), slices.Concat([]string{"store"}, args, []string{"--data", i.DataDir})...)
}

func withSettings(settings []string, args ...string) []string {
	for _, setting := range append(settings, "plugins.mode=linked") {
		args = append(args, "--set", setting)
	}
	return args
}

// start launches the instances that are down, and returns the one that serves.
func (s *site) start(keys ...string) *instance {
	s.t.Helper()
	for _, i := range s.instances {
		if !i.up {
			i.launch(keys...)
		}
	}
	return s.active()
}

func (s *site) active() (found *instance) {
	s.t.Helper()
	brokertest.Eventually(s.t, "an instance serves", func() bool {
		for _, i := range s.instances {
			// One that has been deposed has closed its listeners.
			if i.up && i.TakeOvers() > 0 && i.CLI("DISPLAY QMGR", "mqsc").Status == 0 {
				found = i
			}
		}
		return found != nil
	})
	return found
}

func (s *site) kill() {
	for _, i := range s.instances {
		if i.up {
			i.Kill()
			i.up = false
		}
	}
}

// awaitFree waits for the plugin of a killed broker to end, and verifies the store.
func (i *instance) awaitFree(t *testing.T, keys ...string) {
	t.Helper()
	var outcome brokertest.Outcome
	brokertest.Eventually(t, "the store is free", func() bool {
		outcome = try(t, i.command(keys, "verify")...)
		return !strings.Contains(outcome.Stderr, "a broker is running")
	})
	if outcome.Status != 0 {
		t.Fatalf("store verify gave %+v", outcome)
	}
}

// roll restarts one instance at a time with other keys, the active one last, as the manual says.
func (s *site) roll(keys ...string) *instance {
	s.t.Helper()
	active := s.active()
	for _, i := range s.instances {
		if i != active {
			logged := len(i.Log())
			i.stop()
			i.launch(keys...)
			brokertest.Eventually(s.t, "it stands by", func() bool { return strings.Contains(i.Log()[logged:], "standing by") })
		}
	}
	active.stop()
	return s.start(keys...)
}
