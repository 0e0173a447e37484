package auth_test

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/graftmq/graftmq/internal/brokertest"
)

// A site is a broker with the flags that its administrator needs.
type site struct {
	*brokertest.Broker
	t     *testing.T
	flags []string
}

// startSite starts a broker that requires logins. Its peers have certificates from peers, and so has it from its issuer.
func startSite(t *testing.T, name string, issuer, peers *certificate) site {
	s := site{brokertest.New(t, brokertest.Options{Args: []string{"--name", name}, Settings: []string{"auth.required=true"}}), t, nil}
	if issuer != nil {
		s.Options.Settings = slices.Concat(s.Options.Settings, issue(t, name, issuer).settings(), []string{"network.tls.ca=" + peers.file})
		s.flags = []string{"--tls-ca", issuer.file}
	}
	addUser(t, s.Broker, "admin", "--group", "mqm", "--data", s.DataDir)
	s.Start()
	return s
}

func (s site) run(stdin string, args ...string) brokertest.Outcome {
	return as(s.Broker, "admin", stdin, append(args, s.flags...)...)
}

// sendTo starts the channel IN with one message for the queue Q of B, and waits until its status shows some words.
func (s site) sendTo(b site, words string) {
	s.t.Helper()
	succeeds(s.t, s.run("DEFINE QLOCAL(B) USAGE(XMITQ)\nDEFINE CHANNEL(IN) CHLTYPE(SDR) XMITQ(B) CONNAME('"+b.Address("grpc")+"')\nSTART CHANNEL(IN)", "mqsc"))
	succeeds(s.t, s.run("", "put", "Q@B", "hello", "--persistent"))
	brokertest.Eventually(s.t, "the channel shows "+words, func() bool {
		return strings.Contains(s.run("DISPLAY CHSTATUS(IN)", "mqsc", "--json").Stdout, words)
	})
}

func TestBrokersProveThemselvesByMutualTLS(t *testing.T) {
	t.Parallel()
	authority, stranger := issue(t, "ca", nil), issue(t, "ca", nil)
	b := startSite(t, "B", authority, authority)
	succeeds(t, b.run("DEFINE QLOCAL(Q)\nDEFINE CHANNEL(IN) CHLTYPE(RCVR) SSLPEER('CN=SHOP*')", "mqsc"))

	startSite(t, "SHOP2", nil, nil).sendTo(b, "this broker needs network.tls.ca")
	startSite(t, "SHOP3", stranger, authority).sendTo(b, "both brokers need certificates")
	startSite(t, "SHOP4", authority, stranger).sendTo(b, "unknown authority")
	startSite(t, "DEPOT", authority, authority).sendTo(b, "does not match the channel's SSLPEER")
	startSite(t, "SHOP1", authority, authority).sendTo(b, `"MSGS":"1"`)

	if got := succeeds(t, b.run("", "get", "Q", "--json")); strings.Count(got, "\n") != 1 || !strings.Contains(got, `"origin":"SHOP1"`) {
		t.Errorf("the queue had:\n%s", got)
	}
	if shown := succeeds(t, b.run("DISPLAY CHSTATUS(IN)", "mqsc", "--json")); strings.Count(shown, "RQMNAME") != 1 || !strings.Contains(shown, `"SSLPEER":"CN=SHOP1"`) {
		t.Errorf("B shows:\n%s", shown)
	}
	b.Stop()
	if audited, err := os.ReadFile(filepath.Join(b.DataDir, "audit", "refusals.jsonl")); err != nil || !strings.Contains(string(audited), "DEPOT") {
		t.Errorf("the audit log has:\n%s", audited)
	}
}

func TestWhereClientsMustLogInAPeerIsNotTakenAtItsWord(t *testing.T) {
	t.Parallel()
	b := startSite(t, "B", nil, nil)
	succeeds(t, b.run("DEFINE QLOCAL(Q)\nDEFINE CHANNEL(IN) CHLTYPE(RCVR)", "mqsc"))
	startSite(t, "A", nil, nil).sendTo(b, "has shown no certificate")
	if got := succeeds(t, b.run("", "get", "Q")); got != "" {
		t.Errorf("the queue had %q", got)
	}
}

func TestBadPeerSettingsStopTheStart(t *testing.T) {
	c := issue(t, "other", nil)
	for want, settings := range map[string][]string{
		"needs network.tls.ca":            {"network.tls.cert=" + c.file},
		"needs transports.grpc.tls.cert":  {"network.tls.ca=" + c.file},
		"need a certificate with CN=QM1,": append(c.settings(), "network.tls.ca="+c.file),
	} {
		if err := brokertest.New(t, brokertest.Options{Settings: settings}).TryStart(); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%v: %v", settings, err)
		}
	}
}
