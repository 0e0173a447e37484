package server_test

import (
	"errors"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/graftmq/graftmq/internal/brokertest"
	"github.com/graftmq/graftmq/internal/config"
	"github.com/graftmq/graftmq/internal/server"
	"github.com/graftmq/graftmq/sdk"
	"github.com/graftmq/graftmq/sdk/client"
)

func TestMain(m *testing.M) { brokertest.Main(m) }

func wantError(t *testing.T, err error, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if err == nil || !strings.Contains(err.Error(), part) {
			t.Errorf("got %v\nwant %q in it", err, part)
		}
	}
}

func TestReadyLine(t *testing.T) {
	const line = "ready name=QM1 grpc=127.0.0.1:1 http=127.0.0.1:2 mqtt=[::1]:3 amqp=127.0.0.1:4 mqtt.2=127.0.0.1:5"
	if ready, err := server.ParseReady(line + "\n"); err != nil || ready.String() != line || ready.Addresses["mqtt"] != "[::1]:3" {
		t.Errorf("got %v, %v", ready, err)
	}
}

func TestSettingsForAMissingPluginAreRefused(t *testing.T) {
	folder := t.TempDir()
	for _, name := range []string{"graftmq-transport-feed", "graftmq-transport-feed.exe"} {
		if err := os.WriteFile(filepath.Join(folder, name), nil, 0o700); err != nil {
			t.Fatal(err)
		}
	}
	load := func(key, value string) error {
		_, err := server.LoadConfig(t.Context(), config.Sources{Flags: []config.Entry{
			{Key: "plugins.dir", Value: folder, Source: "--set"}, {Key: key, Value: value, Source: "--set"},
		}})
		return err
	}
	if err := load("transports.feed.anything", "x"); err != nil {
		t.Error(err)
	}
	wantError(t, load("transports.grcp.listen", "x"), `--set: transports.grcp.listen: there is no transport plugin "grcp"; did you mean "transports.grpc.listen"?`)
	wantError(t, load("storage.feed.x", "x"), "graftmq-storage-feed")
	wantError(t, load("selectors.cle.x", "x"), `did you mean "selectors.cel.x"?`)
	if err := load("selectors.geo.x", "x"); err != nil {
		t.Errorf("an uninstalled selector stops the broker: %v", err)
	}
	wantError(t, load("storage.plugin", "memroy"), `did you mean "memory"?`)
	wantError(t, load("plugins.dir", filepath.Join(folder, "missing")), "--set: plugins.dir:", "missing")
}

func TestPortAndLockAreWaitedFor(t *testing.T) {
	t.Parallel()
	first := brokertest.Start(t, brokertest.Options{Binary: true})
	holder, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	process, err := os.FindProcess(first.PID())
	if err != nil {
		t.Fatal(err)
	}
	second := brokertest.New(t, brokertest.Options{Settings: []string{"transports.grpc.listen=" + holder.Addr().String()}})
	second.DataDir = first.DataDir
	// Nothing shows that a broker is waiting, so these go by the clock. Too early, they only prove less.
	time.AfterFunc(200*time.Millisecond, func() { holder.Close() })
	time.AfterFunc(400*time.Millisecond, func() { _ = process.Kill() })
	second.Start()
	first.Wait()
}

func TestPortOrLockThatStaysTaken(t *testing.T) {
	t.Parallel()
	first := brokertest.Start(t, brokertest.Options{})
	t.Run("port", func(t *testing.T) {
		t.Parallel()
		second := brokertest.New(t, brokertest.Options{Settings: []string{"transports.grpc.listen=" + first.Address("grpc")}})
		wantError(t, second.TryStart(), "exit status 1", "transports.grpc.listen", first.Address("grpc"), "--port-offset")
	})
	t.Run("lock", func(t *testing.T) {
		t.Parallel()
		second := brokertest.New(t, brokertest.Options{})
		second.DataDir = first.DataDir
		wantError(t, second.TryStart(), "exit status 1", "another broker owns the store", first.DataDir, "--data")
	})
}

func TestHealthRoutes(t *testing.T) {
	b := brokertest.Start(t, brokertest.Options{Listeners: []string{"console"}})
	for route, want := range map[string]string{"/healthz": "ok\n", "/readyz": "ready\n"} {
		response, err := http.Get("http://" + b.Address("console") + route)
		if err != nil {
			t.Fatal(err)
		}
		body, err := io.ReadAll(response.Body)
		response.Body.Close()
		if err != nil || response.StatusCode != http.StatusOK || string(body) != want {
			t.Errorf("%s: got %s %q, %v", route, response.Status, body, err)
		}
	}
}

func TestNativeClientsCannotChooseTheirAddress(t *testing.T) {
	b := brokertest.Start(t, brokertest.Options{})
	session, err := b.Native().Connect(t.Context(), sdk.ConnectOptions{Protocol: "mqtt", RemoteAddress: "elsewhere:1"})
	if err != nil {
		t.Fatal(err)
	}
	got := b.MQSC("DISPLAY CONN(" + session.Info().ID + ") ALL")[0]
	if !strings.HasPrefix(got["CONNAME"], "127.0.0.1") || got["CHANNEL"] != "grpc" {
		t.Errorf("got %v", got)
	}
}

func TestConnectionLimit(t *testing.T) {
	b := brokertest.Start(t, brokertest.Options{Settings: []string{"limits.connections=1"}})
	b.Client()
	if got := b.CLI("", "pub", "t", "x"); got.Status != 1 || !strings.HasPrefix(got.Stderr, "MQRC_MAX_CONNS_LIMIT_REACHED (2025)") {
		t.Errorf("got %+v", got)
	}
}

func TestShutdownTellsClientsAndRaisesNoBackoutCount(t *testing.T) {
	b := brokertest.Start(t, brokertest.Options{MQSC: "DEFINE QLOCAL(Q) DEFPSIST(YES)"})
	b.CLI("", "put", "Q", "held")
	consumer, err := b.ClientWith(client.Options{RetryFor: -1}).Consume(t.Context(), sdk.Source{Queue: "Q"}, client.ConsumerOptions{})
	if err == nil {
		_, err = consumer.Next(t.Context())
	}
	if err != nil {
		t.Fatal(err)
	}
	b.Restart()
	if _, err := consumer.Next(t.Context()); !errors.Is(err, sdk.ReasonBrokerStopping) {
		t.Errorf("the consumer ended with %v", err)
	}
	if got := b.CLI("", "get", "Q", "--json"); !strings.Contains(got.Stdout, `"backout_count":0`) {
		t.Errorf("got %+v", got)
	}
}

func TestStartupScriptsRunAtEveryStartAndGoOnPastFailures(t *testing.T) {
	script := filepath.Join(t.TempDir(), "start.mqsc")
	if err := os.WriteFile(script, []byte("DEFINE QLOCAL(A) MAXDEPHT(1)\nDEFINE QLOCAL(B)\nALTER QLOCAL(B) MAXDEPTH(7)"), 0o600); err != nil {
		t.Fatal(err)
	}
	b := brokertest.Start(t, brokertest.Options{Args: []string{"--mqsc", script}, MQSC: "ALTER QLOCAL(B) MAXDEPTH(9)"})
	b.Restart()
	if got := b.MQSC("DISPLAY QLOCAL(B) MAXDEPTH")[0]; got["MAXDEPTH"] != "7" {
		t.Errorf("got %v", got)
	}
	if log := b.Log(); strings.Count(log, "level=ERROR") != 2 || !strings.Contains(log, "start.mqsc:1") {
		t.Error("want one error for line 1 at each start")
	}
}

func TestSampleScript(t *testing.T) {
	b := brokertest.Start(t, brokertest.Options{Args: []string{"--mqsc", "../../configs/prices.mqsc"}})
	b.CLI("", "pub", "Price/Fruit/Apples", `{"price":0.4}`, "--prop", "crates:int=80")
	b.CLI("", "pub", "Price/Fish", "herring")
	b.Restart()
	if log := b.Log(); strings.Contains(log, "level=ERROR") || strings.Contains(log, "level=WARN") {
		t.Error("the sample does not run cleanly")
	}
	for queue, want := range map[string]string{"FRUIT": `{"price":0.4}`, "BULK": `{"price":0.4}`, "BARGAINS": `{"price":0.4}`, "UNCLAIMED": "herring"} {
		if got := b.CLI("", "get", queue); got.Stdout != want+"\n" {
			t.Errorf("%s: got %+v", queue, got)
		}
	}
}
