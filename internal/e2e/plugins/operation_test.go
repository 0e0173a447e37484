package plugins_test

import (
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/graftmq/graftmq/internal/brokertest"
	"github.com/graftmq/graftmq/plugins"
)

func awaitLog(t *testing.T, b *brokertest.Broker, text string) {
	t.Helper()
	brokertest.Eventually(t, "the log has "+text, func() bool { return strings.Contains(b.Log(), text) })
}

func TestBrokerStartsWithoutADurableSubscriptionsEngine(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	executable := installScript(t, dir, "graftmq-selector-geo", builtin("selector", "sql92"))
	b := brokertest.Start(t, brokertest.Options{Binary: true, Settings: []string{"plugins.dir=" + dir}})
	resume := []string{"sub", "vans", "--durable", "NEAR", "--selector", "geo: km < 5", "--wait", "200ms"}
	want(t, b.CLI("", resume...), 0)
	want(t, b.CLI("", "pub", "vans", "before", "--persistent", "--prop", "km:int=1"), 0)

	must(t, os.Remove(executable))
	b.Restart()
	advice := "put the executable graftmq-selector-geo in " + dir + ", or delete the subscriptions that use it"
	awaitLog(t, b, advice)
	want(t, b.CLI("", "plugin", "list"), 0, "missing", advice)
	want(t, b.CLI("", "pub", "vans", "refused", "--retry-for", "0"), 1, "(2551)", advice)
	for _, flags := range [][]string{nil, {"--txn"}} {
		want(t, b.CLI("", append([]string{"pub", "vans", "refused", "--retry-for", "1ms"}, flags...)...), 1, "trying again")
	}
	want(t, b.CLI("", "pub", "lorries", "unaffected", "--persistent"), 0)

	installScript(t, dir, "graftmq-selector-geo", builtin("selector", "sql92"))
	want(t, b.CLI("", "pub", "vans", "after", "--persistent", "--prop", "km:int=2"), 0)
	want(t, b.CLI("", "sub", "vans", "--durable", "NEAR", "--selector", "geo: km < 5", "--count", "2"), 0, "before\nafter\n")
}

func TestDryRunCompilesWithTheBrokersEngines(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	installScript(t, dir, "graftmq-selector-geo", builtin("selector", "sql92"))
	b := brokertest.Start(t, brokertest.Options{Binary: true, Settings: []string{"plugins.dir=" + dir}})
	want(t, b.CLI("DEFINE SUB(NEAR) TOPICSTR('vans') SELECTOR('geo: km < 5')", "mqsc", "--dry-run"), 0, "Would create")
	want(t, b.CLI("DEFINE SUB(NEAR) TOPICSTR('vans') SELECTOR('geo: km <')", "mqsc", "--dry-run"), 10, "(2459)", "column 10")
}

func TestSubscriberIsToldAtOnceOfABrokenEngine(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	must(t, os.Chmod(installScript(t, dir, "graftmq-selector-geo", "true"), 0o600))
	b := brokertest.Start(t, brokertest.Options{Settings: []string{"plugins.dir=" + dir}})
	want(t, b.CLI("", "sub", "vans", "--selector", "geo: near", "--retry-for", "1ms"), 1, "trying again", "(2551)", "chmod +x")
}

func TestPinnedChecksum(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	script, err := os.ReadFile(installScript(t, dir, "graftmq-storage-pinned", builtin("storage", "wal")))
	must(t, err)
	sum := fmt.Sprintf("%x", sha256.Sum256(script))
	b := brokertest.Start(t, brokertest.Options{Settings: []string{"plugins.dir=" + dir, "storage.plugin=pinned", "storage.pinned.sha256=" + sum}})

	installScript(t, dir, "graftmq-storage-pinned", `touch "$0.ran"; `+builtin("storage", "wal"))
	want(t, b.CLI("", "plugin", "restart", "pinned"), 1, "still serving", "pins "+sum)
	b.Stop()
	if err := b.TryStart(); !strings.Contains(fmt.Sprint(err), "was not run: its SHA-256 checksum is") {
		t.Errorf("the broker's start gave %v", err)
	}
	if _, err := os.Stat(filepath.Join(dir, "graftmq-storage-pinned.ran")); err == nil {
		t.Error("the changed executable was run")
	}
}

func TestList(t *testing.T) {
	t.Parallel()
	b := brokertest.Start(t, brokertest.Options{Settings: []string{"storage.wal.mode=process"}})
	wal := b.Plugins()["storage/wal"]
	if wal.PID == 0 || wal.Mode != plugins.Process {
		t.Errorf("got %+v", wal)
	}
	want(t, b.CLI("", "plugin", "list", "--json"), 0,
		`{"kind":"selector","name":"cel","mode":"linked","pid":0,"restarts":0,"healthy":true,"state":"idle"}`,
		fmt.Sprintf(`{"kind":"storage","name":"wal","mode":"process","pid":%d,"restarts":0,"healthy":true,"state":"running"}`, wal.PID))
	want(t, b.CLI("", "plugin", "restart", "wall"), 1, `there is no plugin "wall"`)
}

func TestPluginTestSaysWhatIsWrong(t *testing.T) {
	t.Parallel()
	dir, b := t.TempDir(), brokertest.New(t, brokertest.Options{})
	test := func(name, script string, args ...string) brokertest.Outcome {
		return b.CLI("", append([]string{"plugin", "test", installScript(t, dir, name, script)}, args...)...)
	}
	want(t, b.CLI("", "plugin", "test", filepath.Join(dir, "absent")), 1, "cannot be run", "absent")
	want(t, test("hello", "echo hello"), 1, "is no plugin")
	want(t, test("future", "echo '1|2|unix|socket|grpc'; cat"), 1, "version 2 of the plugin protocol, and this broker version 1")
	want(t, test("graftmq-storage-x", builtin("selector", "sql92")), 1, "is a selector plugin", "rename it")
	want(t, test("sql", builtin("selector", "sql92"), "--set", "colour=red"), 1, `unknown setting "colour"`)

	samples := filepath.Join(dir, "samples.jsonl")
	must(t, os.WriteFile(samples, []byte(`{"selector":"a = 1","props":{"a":2},"want":"match"}`), 0o600))
	want(t, test("sql", builtin("selector", "sql92"), "--samples", samples), 1, "FAIL  each sample gets its answer", "1 failed, 0 skipped")
}
