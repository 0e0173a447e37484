package login_test

import (
	"os/exec"
	"path/filepath"
	"sync"
	"syscall"
	"testing"

	"github.com/graftmq/graftmq/internal/brokertest"
	"github.com/graftmq/graftmq/sdk"
)

func TestAStuckPluginLetsNobodyInAndHoldsUpNoClient(t *testing.T) {
	b, issuer := withIssuer(t, brokertest.Process, "auth.timeout=2s")
	succeeds(t, b.CLI("a password", "user", "add", "own", "--group", "apps"))
	token, outsider := issuer.Token("ann", inGroups("apps")), b.Outsider()
	established, err := outsider.Connect(t.Context(), sdk.ConnectOptions{Password: token})
	must(t, err)
	pid := b.Plugins()["auth/oidc"].PID
	must(t, syscall.Kill(pid, syscall.SIGSTOP))
	brokertest.AwaitFrozen(t, pid)

	// They share the established session's stream.
	var waiting sync.WaitGroup
	for range 50 {
		waiting.Go(func() {
			if _, err := outsider.Connect(t.Context(), sdk.ConnectOptions{Password: token}); sdk.ReasonOf(err) != sdk.ReasonBrokerUnavailable {
				t.Errorf("a login got %v", err)
			}
		})
	}
	must(t, put(t, established, "Q"))
	must(t, try(t, b, "own", "a password"))
	if status := b.Plugins()["auth/oidc"]; status.Restarts > 0 {
		t.Error("those were answered only once the plugin had been replaced")
	}
	waiting.Wait()

	brokertest.Eventually(t, "the plugin has been replaced", func() bool { return try(t, b, "", token) == nil })
	must(t, syscall.Kill(b.Plugins()["auth/oidc"].PID, syscall.SIGKILL))
	must(t, try(t, b, "", token))
	succeeds(t, b.CLI("", "plugin", "restart", "oidc"))
	must(t, try(t, b, "", token))
	must(t, put(t, established, "Q"))
}

func TestANewAuthPluginPassesItsSuiteAndLetsClientsIn(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	keys := filepath.Join(dir, "keys.txt")
	b := brokertest.New(t, brokertest.Options{Settings: []string{"plugins.dir=" + dir, "auth.plugins=mine", "auth.mine.file=" + keys, "auth.admin_groups=mine:operators"}})
	succeeds(t, b.CLI("", "plugin", "new", "auth", "mine", "--dir", dir, "--sdk", "../../.."))
	for _, verb := range []string{"test", "build"} {
		command := exec.CommandContext(t.Context(), "go", verb)
		command.Dir = dir
		if output, err := command.CombinedOutput(); err != nil {
			t.Fatalf("go %s: %v\n%s", verb, err, output)
		}
	}
	test := []string{"plugin", "test", filepath.Join(dir, "graftmq-auth-mine"), "--samples", filepath.Join(dir, "samples.jsonl"), "--set"}
	succeeds(t, b.CLI("", append(test, "file="+keys)...))
	fails(t, b.CLI("", append(test, "file="+write(t, "none", ""))...), "FAIL  each sample gets its answer")
	b.Start()
	succeeds(t, b.CLI("", "GRAFTMQ_TOKEN=example-key-for-the-tests", "pub", "fruit/apples", "0.40"))
	fails(t, b.CLI("", "GRAFTMQ_TOKEN=another", "pub", "fruit/apples", "0.40"), "(2035)")
}
