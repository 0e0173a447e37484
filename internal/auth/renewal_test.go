package auth_test

import (
	"crypto/tls"
	"crypto/x509"
	"io"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/graftmq/graftmq/internal/brokertest"
	"github.com/graftmq/graftmq/sdk"
	"github.com/graftmq/graftmq/sdk/client"
)

func replaceFile(t *testing.T, path, from string) {
	t.Helper()
	if err := os.Rename(from, path); err != nil {
		t.Fatal(err)
	}
}

func (c *certificate) trusted() *tls.Config {
	config := &tls.Config{RootCAs: x509.NewCertPool()}
	parsed, _ := x509.ParseCertificate(c.Raw)
	config.RootCAs.AddCert(parsed)
	return config
}

func TestEveryListenerTakesARenewedCertificate(t *testing.T) {
	t.Parallel()
	authority := issue(t, "ca", nil)
	installed := issue(t, "first", authority)
	options := brokertest.Options{Listeners: []string{"mqtt", "amqp", "stomp", "http", "console"}}
	listeners := append([]string{"grpc"}, options.Listeners...)
	for _, name := range listeners {
		section := strings.Replace("transports."+name, "transports.console", "console", 1)
		options.Settings = append(options.Settings, section+".tls.cert="+installed.file, section+".tls.key="+installed.keyFile)
	}
	b := brokertest.Start(t, options)
	connected := b.ClientWith(client.Options{TLS: authority.trusted(), RetryFor: -1})
	allShow := func(want, when string) {
		t.Helper()
		for _, name := range listeners {
			config := authority.trusted()
			config.NextProtos = []string{"h2"}
			conn, err := tls.Dial("tcp", b.Address(name), config)
			if err != nil {
				t.Fatalf("%s, %s: %v", when, name, err)
			}
			if got := conn.ConnectionState().PeerCertificates[0].Subject.CommonName; got != want {
				t.Errorf("%s, %s shows %q", when, name, got)
			}
			conn.Close()
		}
	}

	renewed := issue(t, "second", authority)
	replaceFile(t, installed.file, renewed.file)
	allShow("first", "with half of a renewal")
	allShow("first", "again")
	if got := strings.Count(b.Log(), "private key does not match"); got != len(listeners) {
		t.Errorf("%d listeners should each complain once; there are %d complaints", len(listeners), got)
	}
	replaceFile(t, installed.keyFile, renewed.keyFile)
	allShow("second", "after a renewal")

	expired := issueUntil(t, "expired", authority, time.Now().Add(-time.Hour))
	replaceFile(t, installed.file, expired.file)
	replaceFile(t, installed.keyFile, expired.keyFile)
	allShow("second", "with an expired certificate")
	replaceFile(t, expired.file, installed.file)
	allShow("second", "with a missing file")
	if err := connected.Publish(t.Context(), sdk.Message{Topic: "t"}); err != nil {
		t.Errorf("the first connection has not lasted: %v", err)
	}
}

func TestAWithdrawnAuthorityCannotResumeItsSessions(t *testing.T) {
	t.Parallel()
	authority, old, next := issue(t, "ca", nil), issue(t, "old", nil), issue(t, "next", nil)
	broker := issue(t, "broker", authority)
	b := brokertest.Start(t, brokertest.Options{Listeners: []string{"http"}, Settings: []string{
		"transports.http.tls.cert=" + broker.file, "transports.http.tls.key=" + broker.keyFile, "transports.http.tls.client_ca=" + old.file,
	}})
	clientOf := func(issuer *certificate) *tls.Config {
		c, config := issue(t, "client", issuer), authority.trusted()
		config.Certificates = []tls.Certificate{{Certificate: [][]byte{c.Raw}, PrivateKey: c.private}}
		config.ClientSessionCache = tls.NewLRUClientSessionCache(1)
		return config
	}
	visit := func(config *tls.Config) (served, resumed bool) {
		conn, err := tls.Dial("tcp", b.Address("http"), config)
		if err != nil {
			t.Fatal(err)
		}
		defer conn.Close()
		_, _ = io.WriteString(conn, "GET / HTTP/1.0\r\n\r\n") // A refusal shows in the answer.
		answer, _ := io.ReadAll(conn)
		return strings.HasPrefix(string(answer), "HTTP/"), conn.ConnectionState().DidResume
	}
	before, after := clientOf(old), clientOf(next)
	visit(before)
	if served, resumed := visit(before); !served || !resumed {
		t.Fatalf("served: %v; resumed: %v", served, resumed)
	}
	replaceFile(t, old.file, next.file)
	if served, _ := visit(before); served {
		t.Error("the old authority's client is still served")
	}
	if served, _ := visit(after); !served {
		t.Error("the new authority's client is not served")
	}
}
