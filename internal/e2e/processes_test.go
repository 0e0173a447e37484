//go:build unix

package e2e_test

import (
	"bufio"
	"bytes"
	"fmt"
	"os"
	"strings"
	"syscall"
	"testing"

	"github.com/graftmq/graftmq/internal/brokertest"
	"github.com/graftmq/graftmq/sdk"
)

const selectiveSubscriptions = `
	DEFINE SUB(SQL) TOPICSTR('t') SELECTOR('n > 0')
	DEFINE SUB(CEL) TOPICSTR('t') SELECTOR('cel: props.n > 0')`

var busyPlugins = []string{"storage/wal", "selector/sql92", "selector/cel"}

// alive is false also for a process that has ended and that nobody has reaped, as in a container without an init.
func alive(pid int) bool {
	stat, _ := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	return syscall.Kill(pid, 0) == nil && !bytes.Contains(stat, []byte(") Z "))
}

func signal(t *testing.T, pid int, s syscall.Signal) {
	t.Helper()
	if pid <= 0 {
		t.Fatalf("%d is no process", pid)
	}
	if err := syscall.Kill(pid, s); err != nil {
		t.Fatal(err)
	}
}

func TestChildrenEndWithTheBroker(t *testing.T) {
	t.Parallel()
	b := brokertest.Start(t, brokertest.Options{Binary: true, Mode: brokertest.Process, MQSC: selectiveSubscriptions})
	for i, s := range []syscall.Signal{syscall.SIGKILL, syscall.SIGTERM, syscall.SIGINT} {
		if i > 0 {
			b.Start()
		}
		if got := b.CLI("", "pub", "t", "x", "--prop", "n:int=1"); got.Status != 0 {
			t.Fatal(got)
		}
		children := b.Plugins()
		for _, name := range busyPlugins {
			if pid := children[name].PID; pid == 0 || pid == b.PID() || !alive(pid) {
				t.Fatalf("%s is no child process: %+v", name, children[name])
			}
		}
		signal(t, b.PID(), s)
		if status := b.Wait(); s != syscall.SIGKILL && status != 0 {
			t.Errorf("exit status %d after %v", status, s)
		}
		for _, name := range busyPlugins {
			if s == syscall.SIGKILL {
				brokertest.Eventually(t, name+" has ended", func() bool { return !alive(children[name].PID) })
			} else if alive(children[name].PID) {
				t.Errorf("%s has outlived the broker after %v", name, s)
			}
		}
	}
}

func TestKilledChildrenAreRestartedAndNothingIsLost(t *testing.T) {
	t.Parallel()
	b := brokertest.Start(t, brokertest.Options{Binary: true, Mode: brokertest.Process, MQSC: selectiveSubscriptions})
	c := b.Client()
	session := c.Info().ID
	for _, name := range busyPlugins {
		signal(t, b.Plugins()[name].PID, syscall.SIGKILL)
		for n := range int64(2) {
			message := sdk.Message{Topic: "t", Body: []byte(name), Persistent: true, Properties: map[string]any{"n": n}}
			if err := c.Publish(t.Context(), message); err != nil {
				t.Fatal(err)
			}
		}
		brokertest.Eventually(t, name+" is back", func() bool {
			status := b.Plugins()[name]
			return status.Healthy && status.Restarts == 1
		})
	}
	if c.Info().ID != session {
		t.Error("the client had to reconnect")
	}
	b.Restart()
	for _, subscription := range []string{"SQL", "CEL"} {
		if got := b.CLI("", "sub", "--durable", subscription, "--wait", "0"); got.Stdout != strings.Join(busyPlugins, "\n")+"\n" {
			t.Errorf("%s: got %+v", subscription, got)
		}
	}
}

func TestVolatileStoreIsReloadedWithItsScripts(t *testing.T) {
	t.Parallel()
	script := t.TempDir() + "/start.mqsc"
	if err := os.WriteFile(script, []byte("DEFINE QLOCAL(Q)"), 0o600); err != nil {
		t.Fatal(err)
	}
	b := brokertest.Start(t, brokertest.Options{
		Mode: brokertest.Process, Settings: []string{"storage.plugin=memory"}, Args: []string{"--mqsc", script},
	})
	c := b.Client()
	signal(t, b.Plugins()["storage/memory"].PID, syscall.SIGKILL)
	if err := c.Put(t.Context(), "Q", sdk.Message{Body: []byte("after"), Persistent: true}); err != nil {
		t.Fatal(err)
	}
	if got := b.CLI("", "get", "Q"); got.Stdout != "after\n" || !strings.Contains(b.Log(), "reloading the broker") {
		t.Errorf("got %+v", got)
	}
}

func TestConsumersEndCleanly(t *testing.T) {
	t.Parallel()
	b := brokertest.Start(t, brokertest.Options{MQSC: "DEFINE QLOCAL(Q)"})
	// Far more than a pipe holds, so that the command is stopped while it has messages in hand.
	const total = 1000
	line := strings.Repeat("x", 1000) + "\n"
	for _, how := range []string{"closed pipe", "Ctrl-C"} {
		if got := b.CLI(strings.Repeat(line, total), "put", "Q"); got.Status != 0 {
			t.Fatal(got)
		}
		command := brokertest.Command(t.Context(), "get", "Q", "--server", b.Address("grpc"))
		var stderr bytes.Buffer
		command.Stderr = &stderr
		stdout, err := command.StdoutPipe()
		if err == nil {
			err = command.Start()
		}
		if err == nil {
			_, err = bufio.NewReader(stdout).ReadString('\n')
		}
		if err != nil {
			t.Fatal(err)
		}
		if how == "Ctrl-C" {
			signal(t, command.Process.Pid, syscall.SIGINT)
		} else {
			stdout.Close()
		}
		if err := command.Wait(); err != nil || stderr.Len() > 0 {
			t.Errorf("%s: %v: %s", how, err, &stderr)
		}
		rest := b.CLI("", "get", "Q", "--json").Stdout
		if left := strings.Count(rest, "\n"); left < total*3/4 || strings.Count(rest, `"backout_count":0`) != left {
			t.Errorf("%s: %d messages are left, %d of them unchanged", how, left, strings.Count(rest, `"backout_count":0`))
		}
	}
}
