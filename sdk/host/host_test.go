package host

import (
	"bytes"
	"context"
	"errors"
	"log/slog"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/status"

	"github.com/graftmq/graftmq/sdk"
	"github.com/graftmq/graftmq/sdk/internal/pb"
)

func TestFailedStartsSayWhy(t *testing.T) {
	t.Parallel()
	for name, want := range map[string]string{
		"foreign selector old":       "version 0 of the plugin protocol, and this broker version 1: build it again",
		"foreign selector garbled":   "the handshake with",
		"foreign selector certified": "must serve without TLS",
		"foreign toaster":            `its kind is "toaster"`,
	} {
		_, err := Start(t.Context(), role(name), sdk.Environment{})
		wantError(t, err, want)
	}
	impatient := defaultLimits
	impatient.handshake = 100 * time.Millisecond
	_, err := start(t.Context(), role("foreign selector silent"), sdk.Environment{}, impatient)
	wantError(t, err, "did not complete the handshake")

	ended, cancel := context.WithCancel(t.Context())
	cancel()
	if _, err := Start(ended, role("go selector"), sdk.Environment{}); !errors.Is(err, context.Canceled) {
		t.Errorf("with an ended context: %v", err)
	}
}

func TestRunByHandItSaysWhatItIs(t *testing.T) {
	t.Parallel()
	command := exec.Command(os.Args[0])
	command.Env = role("go storage").Env
	output, err := command.CombinedOutput()
	if err == nil || !strings.Contains(string(output), "name it graftmq-storage-NAME") {
		t.Errorf("got %v:\n%s", err, output)
	}
}

func TestPluginClosesItsStoreAndExitsWithTheBroker(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	p := run(t, "go storage", sdk.Environment{DataDir: dir}, defaultLimits)
	if runtime.GOOS != "windows" {
		must(t, p.child.cmd.Process.Signal(os.Interrupt))
	}
	must(t, p.Store().Commit(t.Context(), sdk.Batch{Epoch: 50, Sequence: 1}))
	p.Abandon()
	<-p.Done()
	_, err := os.Stat(filepath.Join(dir, "closed"))
	must(t, err)
	if _, err := os.Stat(p.child.socketDir); err == nil {
		t.Error("the folder of sockets is left")
	}
}

func TestOnlyItsBrokerMayCallAPlugin(t *testing.T) {
	t.Parallel()
	p := run(t, "go storage", sdk.Environment{}, defaultLimits)
	sockets, _ := filepath.Glob(filepath.Join(p.child.socketDir, "plugin*"))
	if len(sockets) == 0 {
		t.Skip("the plugin listens on no Unix socket")
	}
	conn, err := grpc.NewClient("unix:"+sockets[0], grpc.WithTransportCredentials(insecure.NewCredentials()))
	must(t, err)
	defer conn.Close()
	_, unary := pb.NewPluginClient(conn).Ping(t.Context(), &pb.PingRequest{})
	stream, streamed := pb.NewStoreClient(conn).Commit(t.Context())
	if streamed == nil {
		_, streamed = stream.Recv()
	}
	if status.Code(unary) != codes.Unauthenticated || status.Code(streamed) != codes.Unauthenticated {
		t.Errorf("without the token: %v and %v", unary, streamed)
	}
}

func TestDeafPluginIsKilled(t *testing.T) {
	t.Parallel()
	impatient := defaultLimits
	impatient.ping = 500 * time.Millisecond
	p, err := start(t.Context(), role("foreign selector deaf"), sdk.Environment{}, impatient)
	if err == nil {
		<-p.Done()
		err = p.Err()
	}
	wantError(t, err, "did not answer a ping")
}

type lockedBuffer struct {
	mu   sync.Mutex
	text bytes.Buffer
}

func (b *lockedBuffer) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.Write(p)
}

func (b *lockedBuffer) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.String()
}

func TestLogsJoinWithLevelsAndAttributes(t *testing.T) {
	t.Parallel()
	log := &lockedBuffer{}
	run(t, "go selector", sdk.Environment{Settings: sdk.Settings{"chatty": "yes"}, Log: slog.New(slog.NewTextHandler(log, nil))}, defaultLimits)
	for _, want := range []string{
		`level=WARN msg=outdated map.tiles=9007199254740993 map.age=1h0m0s map.ratio=0.5 map.name="a b"` + "\n",
		"level=INFO msg=printed\n",
	} {
		for deadline := time.Now().Add(time.Minute); !strings.Contains(log.String(), want); time.Sleep(time.Millisecond) {
			if time.Now().After(deadline) {
				t.Fatalf("the log lacks %s%s", want, log)
			}
		}
	}
	if strings.Contains(log.String(), "too fine") {
		t.Errorf("the log has a debug line:\n%s", log)
	}
}

func TestAnyOutputIsLogged(t *testing.T) {
	for line, want := range map[string]string{
		`{"code":7,"msg":"m","level":"error"}`: `level=ERROR msg=m code=7`,
		`{"level":"LOUD","msg":"m","x":[1]}`:   `level=INFO msg=m x=[1]`,
		`{"@message":5,"@level":{}}`:           `level=WARN msg="{\"@message\":5,\"@level\":{}}"`,
		`{"msg":"cut`:                          `level=WARN msg="{\"msg\":\"cut"`,
	} {
		var log strings.Builder
		w := newLineWriter((&output{log: slog.New(slog.NewTextHandler(&log, nil))}).logStderr)
		_, _ = w.Write([]byte("\n" + line[:3]))
		_, _ = w.Write([]byte(line[3:] + "\r\n"))
		if _, got, _ := strings.Cut(log.String(), " "); got != want+"\n" {
			t.Errorf("%s was logged as %s, want %s", line, got, want)
		}
	}
}

func TestFileThatCannotBeRunSaysWhatToDo(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("the test runs scripts")
	}
	for _, c := range []struct {
		text string
		mode os.FileMode
		want string
	}{
		{"#!/bin/sh\n", 0o644, "chmod +x"},
		{"#!/bin/sh\r\n", 0o755, "must not end in CRLF"},
		{"\ufeff#!/bin/sh\n", 0o755, "no byte order mark"},
	} {
		path := filepath.Join(t.TempDir(), "script")
		must(t, os.WriteFile(path, []byte(c.text), c.mode))
		_, err := Start(t.Context(), Command{Path: path}, sdk.Environment{})
		wantError(t, err, c.want)
	}
}
