package storetest_test

import (
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/graftmq/graftmq/sdk"
	"github.com/graftmq/graftmq/sdk/conformance"
	"github.com/graftmq/graftmq/sdk/host"
	"github.com/graftmq/graftmq/sdk/plugin"
	"github.com/graftmq/graftmq/sdk/storetest"
	"github.com/graftmq/graftmq/storage/memory"
	"github.com/graftmq/graftmq/storage/wal"
)

type factory = func(sdk.Environment) (sdk.Store, error)

var plugins = map[string]factory{
	"wal":                wal.New,
	"memory":             memory.New,
	"acknowledges-early": wrap(wal.New, func(s sdk.Store) sdk.Store { return &acknowledgesEarly{writeBehind{Store: s}} }),
	"applies-half":       wrap(wal.New, func(s sdk.Store) sdk.Store { return appliesHalf{s} }),
	"keeps-slices":       wrap(memory.New, func(s sdk.Store) sdk.Store { return &keepsSlices{writeBehind{Store: s}} }),
	"reuses-buffer":      wrap(memory.New, func(s sdk.Store) sdk.Store { return reusesBuffer{s} }),
	"ignores-epoch":      wrap(memory.New, func(s sdk.Store) sdk.Store { return &ignoresEpoch{Store: s} }),
	"lends-nothing":      wrap(memory.New, func(s sdk.Store) sdk.Store { return lendsNothing{s} }),
	"no-snapshot":        wrap(memory.New, func(s sdk.Store) sdk.Store { return noSnapshot{s} }),
}

func wrap(sound factory, spoil func(sdk.Store) sdk.Store) factory {
	return func(env sdk.Environment) (sdk.Store, error) {
		s, err := sound(env)
		return spoil(s), err
	}
}

// TestMain makes the test's executable a plugin when its argument names one.
func TestMain(m *testing.M) {
	if newStore, ok := plugins[os.Args[len(os.Args)-1]]; ok && len(os.Args) == 2 {
		plugin.ServeStore(newStore)
		return
	}
	os.Exit(m.Run())
}

func command(t *testing.T, name string) host.Command {
	path, err := os.Executable()
	if err != nil {
		t.Fatal(err)
	}
	// The race detector otherwise waits a second at each exit.
	return host.Command{Path: path, Args: []string{name}, Env: []string{"GORACE=atexit_sleep_ms=0"}}
}

func TestBuiltInsAsProcesses(t *testing.T) {
	for _, name := range []string{"wal", "memory"} {
		t.Run(name, func(t *testing.T) { storetest.RunProcess(t, command(t, name), nil) })
	}
}

func TestBrokenPluginsFail(t *testing.T) {
	for _, c := range []struct {
		plugin      string
		process     bool
		check, says string
	}{
		{"acknowledges-early", true, "an acknowledged commit survives a kill", "sequence number 0, want 1"},
		{"applies-half", true, "a commit cut off by a kill is all or nothing", "after a kill during commit"},
		{"keeps-slices", false, "the caller may reuse its slices", "kept a slice"},
		{"reuses-buffer", false, "slices handed out never change", "changed from"},
		{"ignores-epoch", false, "any epoch but the owner's is fenced", "want ErrFenced"},
		{"lends-nothing", false, "the last change to a key wins", "in Lend"},
		{"no-snapshot", false, "a slow scan sees one commit and holds up none", "commits made after it began"},
	} {
		t.Run(c.plugin, func(t *testing.T) {
			checks := storetest.Checks(plugins[c.plugin], nil)
			if c.process {
				checks = storetest.ProcessChecks(command(t, c.plugin), nil)
			}
			run := func(name string) error {
				i := slices.IndexFunc(checks, func(c conformance.Check) bool { return c.Name == name })
				return checks[i].Run(t.Context()).Err
			}
			if err := run("the last change to a key wins"); err != nil && c.check != "the last change to a key wins" {
				t.Fatalf("the plugin should have only one fault: %v", err)
			}
			if err := run(c.check); err == nil || !strings.Contains(err.Error(), c.says) {
				t.Fatalf("got %v, want a failure that says %q", err, c.says)
			}
		})
	}
}
