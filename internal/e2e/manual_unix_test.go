//go:build unix

package e2e_test

import (
	"net"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/graftmq/graftmq/internal/brokertest"
)

// shell runs commands from the manual, which must succeed and print each of want.
func shell(t *testing.T, server, script string, want ...string) {
	t.Helper()
	command := exec.CommandContext(t.Context(), "sh", "-e", "-c", script)
	command.Dir, command.Env = t.TempDir(), append(os.Environ(), "GRAFTMQ_SERVER="+server)
	output, err := command.CombinedOutput()
	missing := func(text string) bool { return !strings.Contains(string(output), text) }
	if err != nil || slices.ContainsFunc(want, missing) {
		t.Fatalf("%s\nended with %v, and should have printed %q:\n%s", script, err, want, output)
	}
}

func TestReadmeCommandsWork(t *testing.T) {
	t.Parallel()
	commands := regexp.MustCompile(`(?m)^    (?:graftmq|echo) .*`).FindAllString(readPage(t, repository+"/README.md"), -1)
	server := brokertest.Start(t, brokertest.Options{}).Address("grpc")
	subscribe, others := commands[0], strings.Join(commands[1:], "\n")
	shell(t, server, subscribe+" --wait 1ms")
	shell(t, server, others, "crates > 2", "NUMMSGS(1)")
	shell(t, server, subscribe+" --count 1", "0.40")
}

// The brokers that a walk-through starts get free ports, and its other commands are changed to suit.
func TestWalkThroughsWork(t *testing.T) {
	t.Parallel()
	block := regexp.MustCompile("(?ms)^```sh\n(.*?)^```$")
	serve := regexp.MustCompile(`graftmq serve --name (\w+) --data \S+(?: --port-offset (\d+))? &`)
	for _, walk := range []struct {
		page   string
		blocks int
		want   string
	}{{"channels.md", 2, "12 crates"}, {"clusters.md", 1, "CLUSQMGR(SHOP)"}} {
		t.Run(walk.page, func(t *testing.T) {
			t.Parallel()
			var script string
			for _, match := range block.FindAllStringSubmatch(readPage(t, repository+"/docs/"+walk.page), walk.blocks) {
				script += match[1]
			}
			var changes []string
			for _, match := range serve.FindAllStringSubmatch(script, -1) {
				offset, _ := strconv.Atoi(match[2])
				_, port, _ := net.SplitHostPort(brokertest.Start(t, brokertest.Options{Args: []string{"--name", match[1]}}).Address("grpc"))
				changes = append(changes, match[0], "", strconv.Itoa(1414+offset), port)
			}
			if script = strings.NewReplacer(changes...).Replace(script); strings.Contains(script, "graftmq serve") {
				t.Fatalf("this would start a broker on the default ports:\n%s", script)
			}
			shell(t, "none", script, walk.want)
		})
	}
}
