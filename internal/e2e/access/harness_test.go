package access

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/graftmq/graftmq/internal/brokertest"
	"github.com/graftmq/graftmq/internal/chlauth"
)

func TestMain(m *testing.M) { brokertest.Main(m) }

const password = "open-sesame"

var protocols = []string{"grpc", "mqtt", "amqp", "stomp", "http"}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// A site is a broker in a process of its own.
type site struct {
	*brokertest.Broker
	t *testing.T
	// flags are what its command line needs.
	flags []string
}

func startSite(t *testing.T, options brokertest.Options, flags ...string) *site {
	options.Binary = true
	return &site{brokertest.Start(t, options), t, flags}
}

// startShop starts a broker with every listener, each transport in a process of its own, and the users ann, bob and boss.
func startShop(t *testing.T, settings []string, flags ...string) *site {
	s := startSite(t, brokertest.Options{Mode: brokertest.Process, Listeners: append([]string{"console"}, protocols[1:]...), Settings: settings}, flags...)
	s.addUser("ann", "--group", "staff")
	s.addUser("bob", "--group", "staff")
	s.addUser("boss", "--group", "mqm")
	s.mqsc("SET AUTHREC OBJTYPE(QMGR) GROUP('staff') AUTHADD(CONNECT)\nSET AUTHREC PROFILE(SYSTEM.BASE.TOPIC) OBJTYPE(TOPIC) GROUP('staff') AUTHADD(PUB,SUB)")
	return s
}

func (s *site) try(stdin string, args ...string) brokertest.Outcome {
	return s.CLI(stdin, slices.Concat(args, s.flags)...)
}

func (s *site) run(stdin string, args ...string) string {
	s.t.Helper()
	outcome := s.try(stdin, args...)
	if outcome.Status != 0 {
		s.t.Fatalf("graftmq %q gave %+v", args, outcome)
	}
	return outcome.Stdout + outcome.Stderr
}

func (s *site) addUser(name string, flags ...string) {
	s.t.Helper()
	s.run(password, append([]string{"user", "add", name}, flags...)...)
}

func (s *site) mqsc(format string, args ...any) string {
	s.t.Helper()
	return s.run(fmt.Sprintf(format, args...), "mqsc")
}

// await repeats a DISPLAY until it shows some words.
func (s *site) await(display, words string) {
	s.t.Helper()
	brokertest.Eventually(s.t, display+" shows "+words, func() bool { return strings.Contains(s.try(display, "mqsc").Stdout, words) })
}

func (s *site) awaitLog(words string) {
	s.t.Helper()
	brokertest.Eventually(s.t, "the log has "+words, func() bool { return strings.Contains(s.Log(), words) })
}

func (s *site) metrics() string {
	s.t.Helper()
	c := newHTTPClient(s.t.Context(), s.Address("console"), as("boss"))
	defer c.close()
	body, err := c.request(http.MethodGet, "/metrics", "")
	must(s.t, err)
	text, err := io.ReadAll(body)
	must(s.t, err)
	return string(text)
}

func (s *site) doctor() string { return s.try("", "doctor", "--json").Stdout }

func (s *site) open(protocol string, who login) client {
	s.t.Helper()
	c, err := open(s.t, s.Broker, protocol, who)
	if err != nil {
		s.t.Fatalf("%s refuses %q: %v", protocol, who.user, err)
	}
	return c
}

// admits checks that a client gets in, and as which user.
func (s *site) admits(protocol string, who login, user string) {
	s.t.Helper()
	c, err := dial(s.t, s.Broker, protocol, who)
	topic := rand.Text()
	if err == nil {
		err = c.subscribe(topic)
	}
	if err != nil {
		s.t.Fatalf("%s refuses %q: %v", protocol, who.user, err)
	}
	defer c.close()
	if user != "" {
		expect(s.t, s.mqsc("DISPLAY SUB(*) WHERE(TOPICSTR EQ '%s') SUBUSER", topic), "SUBUSER("+user+")")
	}
}

// refuses checks that a client is kept out, and why. SASL has no room for words, so for AMQP they may be in the log.
func (s *site) refuses(protocol string, who login, words string) {
	s.t.Helper()
	logged := len(s.Log())
	switch _, err := open(s.t, s.Broker, protocol, who); {
	case err == nil:
		s.t.Fatalf("%s admits %q, want %q", protocol, who.user, words)
	case strings.Contains(err.Error(), words):
	case protocol == "amqp":
		brokertest.Eventually(s.t, "the log has "+words, func() bool { return strings.Contains(s.Log()[logged:], words) })
	default:
		s.t.Fatalf("%s refuses %q with %v, want %q", protocol, who.user, err, words)
	}
}

func eachProtocol(do func(protocol, channel string)) {
	for _, protocol := range protocols {
		do(protocol, chlauth.ListenerChannel(protocol))
	}
}

// awaitEnd fails if it was the test's own time limit that ended the client.
func awaitEnd(t *testing.T, c client) {
	t.Helper()
	ended := make(chan struct{})
	go func() {
		defer close(ended)
		c.awaitEnd()
	}()
	select {
	case <-ended:
	case <-time.After(brokertest.Timeout / 2):
		t.Fatalf("the %T goes on", c)
	}
}

func expect(t *testing.T, text string, phrases ...string) {
	t.Helper()
	for _, phrase := range phrases {
		if !strings.Contains(text, phrase) {
			t.Errorf("no %q in:\n%.3000s", phrase, text)
		}
	}
}

type certificate struct {
	tls.Certificate
	file, keyFile string
}

// issue makes a certificate for 127.0.0.1 or, without an issuer, an authority.
func issue(t *testing.T, name string, issuer *certificate) *certificate {
	public, private, err := ed25519.GenerateKey(nil)
	must(t, err)
	template := &x509.Certificate{
		Subject: pkix.Name{CommonName: name, Organization: []string{"Acme"}}, NotAfter: time.Now().Add(time.Hour),
		IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)}, IsCA: issuer == nil, BasicConstraintsValid: true,
	}
	parent, signer := template, any(private)
	if issuer != nil {
		parent, signer = issuer.Leaf, issuer.PrivateKey
	}
	der, err := x509.CreateCertificate(rand.Reader, template, parent, public, signer)
	must(t, err)
	key, err := x509.MarshalPKCS8PrivateKey(private)
	must(t, err)
	folder := t.TempDir()
	c := &certificate{file: filepath.Join(folder, "cert.pem"), keyFile: filepath.Join(folder, "key.pem")}
	must(t, os.WriteFile(c.file, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der}), 0o600))
	must(t, os.WriteFile(c.keyFile, pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key}), 0o600))
	c.Certificate, err = tls.LoadX509KeyPair(c.file, c.keyFile)
	must(t, err)
	return c
}

// serving gives listeners this certificate.
func (c *certificate) serving(listeners ...string) (settings []string) {
	for _, l := range listeners {
		settings = append(settings, "transports."+l+".tls.cert="+c.file, "transports."+l+".tls.key="+c.keyFile)
	}
	return settings
}

// trustedBy returns a login that trusts this authority, and shows some certificates.
func (c *certificate) trustedBy(who login, shown ...*certificate) login {
	who.tls = &tls.Config{RootCAs: x509.NewCertPool(), ServerName: "127.0.0.1"}
	who.tls.RootCAs.AddCert(c.Leaf)
	for _, one := range shown {
		who.tls.Certificates = append(who.tls.Certificates, one.Certificate)
	}
	return who
}
