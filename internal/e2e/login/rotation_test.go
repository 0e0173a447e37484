package login_test

import (
	"strings"
	"testing"

	"github.com/graftmq/graftmq/internal/brokertest"
	lt "github.com/graftmq/graftmq/internal/logintest"
	"github.com/graftmq/graftmq/sdk"
)

func TestAPasswordRotatesWithTheOldOneValidForAWhile(t *testing.T) {
	t.Parallel()
	b := brokertest.Start(t, brokertest.Options{MQSC: rights})
	passwd := func(password string, flags ...string) {
		succeeds(t, b.CLI(password, append([]string{"user", "passwd", "app"}, flags...)...))
	}
	succeeds(t, b.CLI("first", "user", "add", "app", "--group", "apps"))
	before := open(t, b, "app", "first")
	passwd("second", "--keep-old", "1h")
	passwd("second", "--keep-old", "1h")
	must(t, put(t, before, "Q"))
	b.Restart()
	if listed := succeeds(t, b.CLI("", "user", "list")); !strings.Contains(listed, "the old one until") {
		t.Errorf("the list is:\n%s", listed)
	}

	// The next rotation ends the first password, and the end of its time the second.
	first, second := open(t, b, "app", "first"), open(t, b, "app", "second")
	passwd("third", "--keep-old", "1s")
	third := open(t, b, "app", "third")
	refused(t, ending(t, first), sdk.ReasonNotAuthorized, "old password")
	refused(t, ending(t, second), sdk.ReasonNotAuthorized, "old password")
	refused(t, try(t, b, "app", "second"), sdk.ReasonNotAuthorized, "is wrong")
	must(t, put(t, third, "Q"))

	// Setting the new password again, with no time for the old, ends a rotation early.
	passwd("fourth", "--keep-old", "1h")
	fourth := open(t, b, "app", "fourth")
	passwd("fourth")
	refused(t, ending(t, third), sdk.ReasonNotAuthorized, "old password")
	refused(t, try(t, b, "app", "third"), sdk.ReasonNotAuthorized, "is wrong")
	must(t, put(t, fourth, "Q"))
}

func TestARevokedBrokerIsCutOffAtEitherEndOfAChannel(t *testing.T) {
	t.Parallel()
	for _, revoked := range []string{"A", "B"} {
		t.Run(revoked, func(t *testing.T) {
			t.Parallel()
			authority := lt.NewAuthority(t, "brokers")
			certificates := map[string]*lt.Certificate{"A": authority.Issue("A"), "B": authority.Issue("B")}
			start := func(name string) (*brokertest.Broker, func(string) string) {
				own := certificates[name]
				settings := []string{"name=" + name, "transports.grpc.tls.cert=" + own.File, "transports.grpc.tls.key=" + own.KeyFile, "network.tls.ca=" + authority.File}
				if name != revoked {
					settings = append(settings, "network.tls.crl="+authority.CRLFile)
				}
				b := brokertest.Start(t, brokertest.Options{Settings: settings})
				return b, func(script string) string { return succeeds(t, b.CLI(script, "mqsc", "--tls-ca", authority.File)) }
			}
			a, onA := start("A")
			b, onB := start("B")
			onB("DEFINE QLOCAL(Q)\nDEFINE CHANNEL(IN) CHLTYPE(RCVR)")
			onA("DEFINE QLOCAL(B) USAGE(XMITQ)\nDEFINE CHANNEL(IN) CHLTYPE(SDR) XMITQ(B) SHORTTMR(1) CONNAME('" + b.Address("grpc") + "')\nSTART CHANNEL(IN)")
			succeeds(t, a.CLI("", "put", "Q@B", "before", "--tls-ca", authority.File))
			brokertest.Eventually(t, "a message has crossed", func() bool { return strings.Contains(onB("DISPLAY QLOCAL(Q) CURDEPTH"), "CURDEPTH(1)") })

			certificates[revoked].Revoke()
			// Only a new handshake gives these words, so the channel has both ended and been refused.
			words := map[string]string{"A": "both brokers need certificates", "B": "has been revoked"}[revoked]
			brokertest.Eventually(t, "the channel is refused", func() bool { return strings.Contains(onA("DISPLAY CHSTATUS(IN) ALL"), words) })
		})
	}
}
