package cli_test

import (
	"bufio"
	"context"
	"io"
	"regexp"
	"strings"
	"testing"

	"github.com/graftmq/graftmq/internal/brokertest"
	"github.com/graftmq/graftmq/internal/cli"
)

const benchProgress = `publishing on \S+\n( *\d+s  published .*\n)*`

func TestBench(t *testing.T) {
	t.Parallel()
	table := func(published, delivered string) string {
		return `in .* s +MESSAGES +PER SECOND +MB/s +p50 ms .*\npublished +` + published + ` .*\ndelivered +` + delivered + ` .*\n`
	}
	runSteps(t, "DEFINE TOPIC(SHUT) TOPICSTR('shut') PUB(DISABLED)\nDEFINE TOPIC(BRIEF) TOPICSTR('brief') DURSUB(NO)",
		step{command: "bench --count 1001 --publishers 2 --subscribers 3", stdout: table("1,001", "3,003"), stderr: benchProgress},
		step{command: "bench --count 100 --subscribers 3 --shared --persistent", stdout: table("100", "100"), stderr: benchProgress},
		step{command: "bench --count 5 --subscribers 0 --rate 1000", stdout: table("5", "0"), stderr: benchProgress},
		step{command: "bench --duration 1ms --rate 0.001", stdout: table("[01]", "[01]"), stderr: benchProgress},
		step{
			command: "bench --count 7 --subscribers 2 --persistent --in-flight 1 --size 24 --prop n:int=1 --selector n=1 --json", stderr: benchProgress,
			stdout: `\{"seconds":.*,"published":\{"messages":7,.*"latency_ms":\{"p50":.*\}\},"delivered":\{"messages":14,.*,"missing":0,"disordered":0\}\n`,
		},
		step{command: "bench shut", status: 1, stderr: benchProgress + `MQRC_PUT_INHIBITED .*\n`},
		step{command: "bench brief --persistent", status: 1, stderr: `MQRC_DURABILITY_NOT_ALLOWED .*\n`},
		step{command: "bench --size 100000000", status: 1, stderr: `MQRC_MSG_TOO_BIG_FOR_Q_MGR .*\n`},
		step{command: "bench --size 23", status: 2, stderr: `graftmq: --size is 23, and must be from 24 to 104857600\n.*\n`},
		step{command: "bench --rate NaN", status: 2, stderr: `graftmq: --rate is NaN, .*\n.*\n`},
		step{command: "bench --count 0", status: 2, stderr: `graftmq: --count is 0, .*\n.*\n`},
	)
}

func TestBenchFailsIfDeliveriesAreMissing(t *testing.T) {
	t.Parallel()
	runSteps(t, "", step{
		command: "bench --count 3 --selector n=1 --wait 1s --json", status: 1,
		stdout: `.*"missing":3,.*\n`, stderr: benchProgress + `graftmq: 3 of 3 deliveries did not come; .*\n`,
	})
}

func TestBenchShowsProgressAndTidiesUpWhenInterrupted(t *testing.T) {
	t.Parallel()
	b := brokertest.Start(t, brokertest.Options{Settings: []string{"storage.plugin=memory"}})
	subscriptions := func() int { return len(b.MQSC("DISPLAY SUB(*)")) }
	b.MQSC("DEFINE SUB(OTHER) TOPICSTR('other')")
	before := subscriptions()

	ctx, interrupt := context.WithCancel(t.Context())
	defer interrupt()
	progress, stderr := io.Pipe()
	var stdout strings.Builder
	status := make(chan int, 1)
	go func() {
		defer stderr.Close()
		args := []string{"bench", "--server", b.Address("grpc"), "--persistent", "--subscribers", "2", "--rate", "50", "--duration", "1h"}
		status <- cli.Run(ctx, args, cli.Process{Stdout: &stdout, Stderr: stderr})
	}()
	flowing := regexp.MustCompile(`published [1-9]\d*/s  delivered [1-9]`)
	for lines := bufio.NewScanner(progress); lines.Scan(); {
		if ctx.Err() == nil && flowing.MatchString(lines.Text()) {
			if got := subscriptions() - before; got != 2 {
				t.Errorf("the run has %d subscriptions, want 2", got)
			}
			interrupt()
		}
	}
	if got := <-status; got != 0 || !regexp.MustCompile(`delivered +[1-9]`).MatchString(stdout.String()) {
		t.Errorf("it ended with %d, having printed %q", got, stdout.String())
	}
	if left := subscriptions() - before; left != 0 {
		t.Errorf("%d subscriptions are left", left)
	}
}
