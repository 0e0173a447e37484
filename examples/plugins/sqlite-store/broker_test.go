package main

import (
	"context"
	"fmt"
	"os/exec"
	"path/filepath"
	"runtime"
	"testing"

	"github.com/graftmq/graftmq/internal/brokertest"
	"github.com/graftmq/graftmq/sdk"
	"github.com/graftmq/graftmq/sdk/client"
	"github.com/graftmq/graftmq/sdk/host"
	"github.com/graftmq/graftmq/sdk/storetest"
)

func TestMain(m *testing.M) { brokertest.Main(m) }

func TestExecutable(t *testing.T) {
	executable := filepath.Join(t.TempDir(), "graftmq-storage-sqlite")
	if runtime.GOOS == "windows" {
		executable += ".exe"
	}
	if output, err := exec.CommandContext(t.Context(), "go", "build", "-o", executable, ".").CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, output)
	}
	t.Run("conformance", func(t *testing.T) { storetest.RunProcess(t, host.Command{Path: executable}, nil) })
	t.Run("under a broker", func(t *testing.T) { keepsMessagesAcrossAKill(t, filepath.Dir(executable)) })
}

func keepsMessagesAcrossAKill(t *testing.T, pluginsDir string) {
	check := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	ctx, cancel := context.WithTimeout(t.Context(), brokertest.Timeout)
	defer cancel()
	b := brokertest.Start(t, brokertest.Options{
		Binary:   true,
		Mode:     brokertest.Process,
		Settings: []string{"plugins.dir=" + pluginsDir, "storage.plugin=sqlite"},
		MQSC:     "DEFINE QLOCAL(ORDERS)",
	})
	if _, running := b.Plugins()["storage/sqlite"]; !running {
		t.Fatalf("the broker's plugins are %v", b.Plugins())
	}
	const orders = 50
	producer := b.Client()
	for i := range orders {
		check(producer.Put(ctx, "ORDERS", sdk.Message{Persistent: true, Body: fmt.Append(nil, "order ", i)}))
	}

	b.Kill()
	b.Start()
	consumer, err := b.Client().Consume(ctx, sdk.Source{Queue: "ORDERS"}, client.ConsumerOptions{})
	check(err)
	for i := range orders {
		delivery, err := consumer.Next(ctx)
		check(err)
		if want := fmt.Sprint("order ", i); string(delivery.Body) != want {
			t.Fatalf("got %q, want %q", delivery.Body, want)
		}
		delivery.Ack()
	}
	check(consumer.Close(ctx))

	b.Restart()
	if depth := b.MQSC("DISPLAY QLOCAL(ORDERS) CURDEPTH")[0]["CURDEPTH"]; depth != "0" {
		t.Fatalf("after a restart the drained queue's depth is %s", depth)
	}
}
