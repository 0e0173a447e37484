package auth_test

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/graftmq/graftmq/internal/brokertest"
	"github.com/graftmq/graftmq/sdk"
)

type certificate struct {
	*x509.Certificate
	private       ed25519.PrivateKey
	file, keyFile string
}

// issue makes a certificate for 127.0.0.1 or, without an issuer, an authority.
func issue(t *testing.T, name string, issuer *certificate) *certificate {
	return issueUntil(t, name, issuer, time.Now().Add(time.Hour))
}

func issueUntil(t *testing.T, name string, issuer *certificate, expiry time.Time) *certificate {
	public, private, _ := ed25519.GenerateKey(nil)
	folder := t.TempDir()
	c := &certificate{private: private, file: filepath.Join(folder, "cert.pem"), keyFile: filepath.Join(folder, "key.pem")}
	c.Certificate = &x509.Certificate{
		Subject: pkix.Name{CommonName: name}, NotAfter: expiry, IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)},
		DNSNames: []string{name}, IsCA: issuer == nil, BasicConstraintsValid: true,
	}
	if issuer == nil {
		issuer = c
	}
	der, signErr := x509.CreateCertificate(rand.Reader, c.Certificate, issuer.Certificate, public, issuer.private)
	key, keyErr := x509.MarshalPKCS8PrivateKey(private)
	c.Raw = der
	err := errors.Join(signErr, keyErr,
		os.WriteFile(c.file, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der}), 0o600),
		os.WriteFile(c.keyFile, pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key}), 0o600))
	if err != nil {
		t.Fatal(err)
	}
	return c
}

func (c *certificate) settings() []string {
	return []string{"transports.grpc.tls.cert=" + c.file, "transports.grpc.tls.key=" + c.keyFile}
}

func TestTLSWithPasswords(t *testing.T) {
	authority := issue(t, "ca", nil)
	b := brokertest.New(t, brokertest.Options{Settings: append(issue(t, "broker.test", authority).settings(), "auth.required=true")})
	addUser(t, b, "admin", "--group", "mqm", "--data", b.DataDir)
	b.Start()
	// One command opens a session, and the other makes a control call.
	for _, command := range [][]string{{"pub", "a", "1"}, {"user", "list"}} {
		with := func(flags ...string) brokertest.Outcome { return as(b, "admin", "", slices.Concat(command, flags)...) }
		succeeds(t, with("--tls-ca", authority.file))
		succeeds(t, with("--tls-ca", authority.file, "--tls-server-name", "broker.test"))
		fails(t, with("--tls-ca", authority.file, "--tls-server-name", "other.test"), "not other.test")
		fails(t, with("--tls-ca", issue(t, "stranger", nil).file), "unknown authority")
		fails(t, with(), "(2059)", "TLS")
		fails(t, with("--tls-ca", authority.keyFile), "no PEM certificate")
		fails(t, with("--tls-cert", authority.file), "go together")
	}

	saved, err := os.ReadFile(authority.file)
	asOnWindows := "\ufeff" + strings.ReplaceAll(string(saved), "\n", "\r\n")
	if err := errors.Join(err, os.WriteFile(authority.file, []byte(asOnWindows), 0o600)); err != nil {
		t.Fatal(err)
	}
	succeeds(t, as(b, "admin", "", "GRAFTMQ_TLS_CA="+authority.file, "pub", "a", "1"))
}

func TestClientCertificatesLogIn(t *testing.T) {
	authority := issue(t, "ca", nil)
	sensor := issue(t, "sensor-1", authority)
	b := startShop(t)
	addUser(t, b, "sensor", "--no-password", "--cert-name", "sensor-1", "--group", "staff")
	addUser(t, b, "admin", "--group", "mqm")
	b.MQSC("SET AUTHREC PROFILE(ORDERS) OBJTYPE(QUEUE) PRINCIPAL('sensor') AUTHADD(PUT)")

	// A certificate that a client merely claims counts for nothing.
	claimed, err := b.Native().Connect(t.Context(), sdk.ConnectOptions{Certificate: sensor.Raw})
	if err != nil || claimed.Info().User != "" {
		t.Fatalf("a claimed certificate: %v, %v", claimed, err)
	}

	b.Options.Settings = append(issue(t, "broker", authority).settings(), "transports.grpc.tls.client_ca="+authority.file)
	b.Restart()
	showing := func(c *certificate, command string) brokertest.Outcome {
		return b.CLI("", append(strings.Fields(command), "--tls-ca", authority.file, "--tls-cert", c.file, "--tls-key", c.keyFile)...)
	}
	succeeds(t, showing(sensor, "put ORDERS 1"))
	succeeds(t, showing(sensor, "put ORDERS 1 --user sensor"))
	fails(t, showing(sensor, "get ORDERS"), `user "sensor" lacks GET`)
	fails(t, showing(sensor, "user list"), `user "sensor" may not`)
	fails(t, showing(sensor, "get ORDERS --user admin"), `does not log in as user "admin"`)
	fails(t, showing(issue(t, "admin", authority), "get ORDERS"), `no user has the certificate name "admin"`)
	fails(t, showing(issue(t, "sensor-1", issue(t, "ca", nil)), "put ORDERS 1"), "MQRC_")
	fails(t, as(b, "admin", "", "get", "ORDERS", "--tls-ca", authority.file), "MQRC_")

	got := succeeds(t, as(b, "admin", "", "get", "ORDERS", "--json", "--tls-ca", authority.file, "--tls-cert", sensor.file, "--tls-key", sensor.keyFile))
	if strings.Count(got, `"user":"sensor"`) != 2 || strings.Count(got, "\n") != 2 {
		t.Errorf("the queue had:\n%s", got)
	}
}

func TestBadTLSSettingsStopTheStart(t *testing.T) {
	c := issue(t, "broker", nil)
	for want, settings := range map[string][]string{
		"needs both":         {"transports.grpc.tls.client_ca=" + c.file},
		"does not match":     {"transports.grpc.tls.cert=" + c.file, "transports.grpc.tls.key=" + issue(t, "other", nil).keyFile},
		"no PEM certificate": append(c.settings(), "transports.grpc.tls.client_ca="+c.keyFile),
	} {
		if err := brokertest.New(t, brokertest.Options{Settings: settings}).TryStart(); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("expected %q, and got %v", want, err)
		}
	}
}
