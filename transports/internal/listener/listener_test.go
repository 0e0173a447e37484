package listener_test

import (
	"context"
	"crypto/tls"
	"fmt"
	"io"
	"log/slog"
	"net"
	"os"
	"strings"
	"sync"
	"testing"

	"github.com/graftmq/graftmq/sdk"
	"github.com/graftmq/graftmq/transports/internal/listener"
	"github.com/graftmq/graftmq/transports/internal/tlstest"
)

func start(t *testing.T, settings sdk.Settings, handle listener.Handler) (address string, stop func()) {
	t.Helper()
	settings["listen"] = "127.0.0.1:0"
	l, err := listener.New(sdk.Environment{Settings: settings, Log: slog.New(slog.DiscardHandler)}, nil)
	if err != nil {
		t.Fatal(err)
	}
	addresses, err := l.Listen(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	ctx, cancel := context.WithCancel(t.Context())
	var accepting sync.WaitGroup
	accepting.Go(func() {
		if err := l.Accept(ctx, handle); err != nil {
			t.Error(err)
		}
	})
	stop = func() { cancel(); accepting.Wait() }
	t.Cleanup(stop)
	return addresses[0], stop
}

func TestStoppingEndsReadsAndAllowsAGoodbye(t *testing.T) {
	accepted := make(chan struct{})
	address, stop := start(t, sdk.Settings{}, func(_ context.Context, conn net.Conn, peer sdk.ConnectOptions) {
		close(accepted)
		_, _ = io.Copy(io.Discard, conn)
		fmt.Fprint(conn, "goodbye ", peer.RemoteAddress)
	})
	conn, err := net.Dial("tcp", address)
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close()
	<-accepted
	stop()
	if got, err := io.ReadAll(conn); string(got) != "goodbye "+conn.LocalAddr().String() || err != nil {
		t.Errorf("got %q, %v", got, err)
	}
}

func TestOnlyATrustedCertificateReachesTheHandler(t *testing.T) {
	broker, alice, stranger := tlstest.New(t, "broker"), tlstest.New(t, "alice"), tlstest.New(t, "alice")
	address, _ := start(t, sdk.Settings{"tls.cert": broker.CertFile, "tls.key": broker.KeyFile, "tls.client_ca": alice.CertFile},
		func(_ context.Context, conn net.Conn, peer sdk.ConnectOptions) {
			fmt.Fprintf(conn, "saw %s", peer.Certificate)
		})
	for name, c := range map[string]struct {
		config *tls.Config
		want   string
	}{
		"trusted":   {broker.Client(alice), "saw " + string(alice.Certificate.Leaf.Raw)},
		"untrusted": {broker.Client(stranger), ""},
		"none":      {broker.Client(), ""},
	} {
		conn, err := tls.Dial("tcp", address, c.config)
		if err != nil {
			t.Fatal(err)
		}
		if got, _ := io.ReadAll(conn); string(got) != c.want {
			t.Errorf("%s: got %q", name, got)
		}
		conn.Close()
	}
}

func TestPEMFilesAsWindowsSavesThem(t *testing.T) {
	broker := tlstest.New(t, "broker")
	for _, path := range []string{broker.CertFile, broker.KeyFile} {
		content, err := os.ReadFile(path)
		if err == nil {
			err = os.WriteFile(path, []byte("\ufeff"+strings.TrimSpace(strings.ReplaceAll(string(content), "\n", "\r\n"))), 0o600)
		}
		if err != nil {
			t.Fatal(err)
		}
	}
	settings := sdk.Settings{"listen": "127.0.0.1:0", "tls.cert": broker.CertFile, "tls.key": broker.KeyFile, "tls.client_ca": broker.CertFile}
	if _, err := listener.New(sdk.Environment{Settings: settings}, nil); err != nil {
		t.Error(err)
	}
}

func TestBadSettingsAreNamed(t *testing.T) {
	broker := tlstest.New(t, "broker")
	for want, settings := range map[string]sdk.Settings{
		`"listen" is missing`:      {},
		`unknown setting "port"`:   {"port": "1"},
		"needs both":               {"listen": "127.0.0.1:0", "tls.client_ca": broker.CertFile},
		"open " + t.Name():         {"listen": "127.0.0.1:0", "tls.cert": broker.CertFile, "tls.key": t.Name()},
		"holds no PEM certificate": {"listen": "127.0.0.1:0", "tls.cert": broker.CertFile, "tls.key": broker.KeyFile, "tls.client_ca": broker.KeyFile},
	} {
		if _, err := listener.New(sdk.Environment{Settings: settings}, nil); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}
