package bridge_test

import (
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/graftmq/graftmq/internal/brokertest"
	"github.com/graftmq/graftmq/sdk"
	"github.com/graftmq/graftmq/sdk/conformance"
	"github.com/graftmq/graftmq/sdk/plugin"
	"github.com/graftmq/graftmq/sdk/transporttest"
	"github.com/graftmq/graftmq/transports/bridge"
	"github.com/graftmq/graftmq/transports/internal/tlstest"
)

func TestMain(m *testing.M) {
	// Started by `graftmq plugin test`, this is the executable that a stranger would build.
	if os.Getenv("GRAFTMQ_PLUGIN") != "" && len(os.Args) == 1 {
		plugin.ServeTransport(bridge.New)
	}
	brokertest.Main(m)
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestTheBridgeConforms(t *testing.T) {
	t.Parallel()
	silent, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	defer silent.Close()
	far := brokertest.Start(t, brokertest.Options{Listeners: []string{"amqp"}, MQSC: "DEFINE QLOCAL(IN)\nDEFINE QLOCAL(OUT)"})
	settings := func(address string) sdk.Settings {
		return sdk.Settings{
			"peers.p.product": "graftmq", "peers.p.url": "amqp://" + address, "peers.p.idle_timeout": "1s",
			"routes.in.direction": "in", "routes.in.queue": "IN", "routes.out.direction": "out", "routes.out.queue": "OUT",
		}
	}
	must(t, far.Client().Put(t.Context(), "IN", sdk.Message{Body: []byte("not the suite's to take"), Persistent: true}))
	conformance.Test(t, transporttest.ConnectorChecks(bridge.New, settings(far.Address("amqp"))))
	if depth := far.MQSC("DISPLAY QLOCAL(IN) CURDEPTH")[0]["CURDEPTH"]; depth != "1" {
		t.Errorf("after the suite, the peer has %s messages", depth)
	}

	arguments := []string{"plugin", "test", os.Args[0]}
	for key, value := range settings(silent.Addr().String()) {
		arguments = append(arguments, "--set", key+"="+value)
	}
	if got := far.CLI("", arguments...); !strings.Contains(got.Stdout, "it listens nowhere") || !strings.Contains(got.Stdout, "9 passed, 0 failed, 0 skipped") {
		t.Errorf("got %+v", got)
	}
}

func TestTLSAndLogins(t *testing.T) {
	t.Parallel()
	const password, wrong = "correct horse", "battery staple"
	server, client, stranger := tlstest.New(t, "far"), tlstest.New(t, "near"), tlstest.New(t, "stranger")
	far := brokertest.Start(t, brokertest.Options{Listeners: []string{"amqp"}, MQSC: "DEFINE QLOCAL(Q)", Settings: []string{
		"name=FAR", "transports.amqp.tls.cert=" + server.CertFile, "transports.amqp.tls.key=" + server.KeyFile, "transports.amqp.tls.client_ca=" + client.CertFile,
	}})
	if got := far.CLI(password+"\n", "user", "add", "near", "--group", "mqm", "--cert-name", "near"); got.Status != 0 {
		t.Fatalf("%+v", got)
	}
	if got := far.CLI(password+"\n", "user", "add", "typed", "--group", "mqm"); got.Status != 0 {
		t.Fatalf("%+v", got)
	}
	passwordFile := filepath.Join(t.TempDir(), "password")
	must(t, os.WriteFile(passwordFile, []byte(wrong), 0o600))

	settings := []string{"log.level=debug"}
	for name, own := range map[string][]string{
		"certificate": nil,
		"password":    {"user=typed", "password=" + password},
		"file":        {"user=typed", "password_file=" + passwordFile},
		"untrusted":   {"tls.ca=" + stranger.CertFile},
		"misnamed":    {"tls.server_name=another"},
	} {
		common := []string{"product=graftmq", "url=amqps://" + far.Address("amqp"), "tls.ca=" + server.CertFile, "tls.cert=" + client.CertFile, "tls.key=" + client.KeyFile}
		for _, pair := range append(common, own...) {
			settings = append(settings, "transports.bridge.peers."+name+"."+pair)
		}
		for _, pair := range []string{"peer=" + name, "direction=out", "topic=" + name, "remote_queue=Q"} {
			settings = append(settings, "transports.bridge.routes."+name+"."+pair)
		}
	}
	b := brokertest.Start(t, brokertest.Options{Mode: brokertest.Process, Settings: settings})
	await := func(name string, state sdk.RouteState, cause string) {
		t.Helper()
		brokertest.Eventually(t, name+" is "+string(state)+" with "+cause, func() bool {
			for _, r := range b.Plugins()["transport/bridge"].Routes {
				if r.Name == name {
					return r.State == state && strings.Contains(r.LastError, cause)
				}
			}
			return false
		})
	}
	await("untrusted", sdk.RouteRetrying, "failed to verify certificate")
	await("misnamed", sdk.RouteRetrying, "another")
	await("file", sdk.RouteRetrying, "auth failed")
	must(t, os.WriteFile(passwordFile, []byte("\ufeff"+password+"\r\n"), 0o600))
	for name, user := range map[string]string{"certificate": "near", "password": "typed", "file": "typed"} {
		await(name, sdk.RouteRunning, "")
		b.CLI("", "pub", name, "hello")
		if got := far.CLI("", "get", "Q", "--count", "1", "--wait", "50s", "--json"); !strings.Contains(got.Stdout, `"user":"`+user+`"`) {
			t.Errorf("by %s: got %+v", name, got)
		}
	}

	arguments := []string{"config"}
	for _, setting := range settings {
		arguments = append(arguments, "--set", setting)
	}
	shown := b.Log() + b.CLI("", "plugin", "routes", "--json").Stdout + b.CLI("", "doctor").Stdout + b.CLI("", arguments...).Stdout
	if strings.Contains(shown, password) || strings.Contains(shown, wrong) || !strings.Contains(shown, "peers.password.user") {
		t.Errorf("want the settings and no password in:\n%s", shown)
	}
}
