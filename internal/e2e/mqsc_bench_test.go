package e2e_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/graftmq/graftmq/internal/brokertest"
)

func defineQueues(count int) string {
	var script strings.Builder
	for i := range count {
		fmt.Fprintf(&script, "DEFINE QLOCAL(Q%06d) MAXDEPTH(100)\n", i)
	}
	return script.String()
}

// BenchmarkMQSCDefine10000 loads a script into a broker process on the wal store.
func BenchmarkMQSCDefine10000(b *testing.B) {
	script := defineQueues(10_000)
	for b.Loop() {
		b.StopTimer()
		broker := brokertest.Start(b, brokertest.Options{Binary: true})
		b.StartTimer()
		if got := broker.CLI(script, "mqsc"); got.Status != 0 {
			b.Fatalf("exit status %d: %s", got.Status, got.Stderr)
		}
	}
}

// BenchmarkMQSCDisplay100000 prints every attribute of that many queues from a broker process.
func BenchmarkMQSCDisplay100000(b *testing.B) {
	const count = 100_000
	path := filepath.Join(b.TempDir(), "queues.mqsc")
	if err := os.WriteFile(path, []byte(defineQueues(count)), 0o600); err != nil {
		b.Fatal(err)
	}
	broker := brokertest.Start(b, brokertest.Options{Binary: true, Settings: []string{"storage.plugin=memory"}, Args: []string{"--mqsc", path}})
	for b.Loop() {
		if shown := strings.Count(broker.CLI("DISPLAY QLOCAL(Q*) ALL", "mqsc").Stdout, "AMQ8409I"); shown != count {
			b.Fatalf("got %d queues", shown)
		}
	}
}
