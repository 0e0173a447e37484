package telemetry

import (
	"bufio"
	"strings"
	"testing"

	"github.com/graftmq/graftmq/internal/brokertest"
)

func TestTraceCommandNeedsNoCollector(t *testing.T) {
	t.Parallel()
	b := brokertest.Start(t, brokertest.Options{MQSC: `
		DEFINE SUB(LARGE) TOPICSTR('orders/#') SELECTOR('amount > 100')
		DEFINE SUB(OTHER) TOPICSTR('other')`})
	command := brokertest.Command(t.Context(), "trace", "orders/#", "--count", "1", "--server", b.Address("grpc"))
	var tree strings.Builder
	command.Stdout = &tree
	stderr, err := command.StderrPipe()
	check(t, err)
	check(t, command.Start())
	if line, _ := bufio.NewReader(stderr).ReadString('\n'); line != "tracing\n" {
		t.Fatalf("the command began with %q", line)
	}

	run(t, b, "", "pub", "other", "unwatched")
	run(t, b, "", "pub", "orders/\x1b[2J", "watched")
	check(t, command.Wait())
	for _, want := range []string{`"publish orders/\x1b[2J"`, "─ match", "─ filtered", "subscription LARGE"} {
		if !strings.Contains(tree.String(), want) || strings.Contains(tree.String(), "\x1b") {
			t.Errorf("want %s, and no escape code, in\n%s", want, &tree)
		}
	}
	if got := traceparentOf(t, run(t, b, "", "sub", "other", "--durable", "OTHER", "--count", "1", "--json")); got != "" {
		t.Errorf("a message that nobody watched has traceparent %s", got)
	}
}

func TestTracingIsForAdministrators(t *testing.T) {
	t.Parallel()
	b := brokertest.Start(t, brokertest.Options{MQSC: "SET AUTHREC OBJTYPE(QMGR) PRINCIPAL('app') AUTHADD(CONNECT, DSP)"})
	run(t, b, "its password\n", "user", "add", "app")
	if outcome := b.CLI("", "GRAFTMQ_PASSWORD=its password", "trace", "#", "--user", "app"); outcome.Status != 1 || !strings.Contains(outcome.Stderr, "(2035)") {
		t.Errorf("%+v", outcome)
	}
}
