package access

import (
	"fmt"
	"strings"
	"testing"

	"github.com/graftmq/graftmq/internal/brokertest"
	"github.com/graftmq/graftmq/internal/network"
)

// startPeer gives the broker a certificate, if there is an authority.
func startPeer(t *testing.T, name string, authority *certificate) *site {
	options := brokertest.Options{Args: []string{"--name", name}}
	if authority == nil {
		return startSite(t, options)
	}
	options.Settings = append(issue(t, name, authority).serving("grpc"), "network.tls.ca="+authority.file)
	return startSite(t, options, "--tls-ca", authority.file)
}

func (s *site) connName() string { return network.ConnNameOf(s.Address("grpc")) }

// startPair starts SHOP, whose channel IN runs to DEPOT and its queue Q.
func startPair(t *testing.T, authority *certificate) (shop, depot *site) {
	shop, depot = startPeer(t, "SHOP", authority), startPeer(t, "DEPOT", authority)
	depot.mqsc("DEFINE QLOCAL(Q)\nDEFINE CHANNEL(IN) CHLTYPE(RCVR)")
	shop.mqsc("DEFINE QLOCAL(DEPOT) USAGE(XMITQ)\nDEFINE CHANNEL(IN) CHLTYPE(SDR) XMITQ(DEPOT) CONNAME('%s') SHORTTMR(1)\nSTART CHANNEL(IN)", depot.connName())
	shop.await("DISPLAY CHSTATUS(IN)", "STATUS(RUNNING)")
	return shop, depot
}

// holdsBack checks that the running channel stops for that cause, and that a message waits until the cause is removed.
func holdsBack(shop, depot *site, cause string, remove func()) {
	shop.t.Helper()
	brokertest.Eventually(shop.t, "the channel retries because of "+cause, func() bool {
		status := shop.mqsc("DISPLAY CHSTATUS(IN)")
		return strings.Contains(status, "STATUS(RETRYING)") && strings.Contains(status, cause)
	})
	shop.run("", "put", "Q@DEPOT", cause, "--persistent")
	expect(shop.t, shop.try("PING CHANNEL(IN)", "mqsc").Stdout, cause)
	expect(shop.t, depot.mqsc("DISPLAY QLOCAL(Q) CURDEPTH"), "CURDEPTH(0)")
	remove()
	shop.mqsc("START CHANNEL(IN)")
	expect(shop.t, depot.run("", "get", "Q", "--count", "1", "--wait", "30s"), cause)
}

func TestRulesOnAChannelBetweenBrokers(t *testing.T) {
	t.Parallel()
	shop, depot := startPair(t, issue(t, "ca", nil))
	depot.mqsc("SET CHLAUTH('*') TYPE(BLOCKUSER) USERLIST('*MQADMIN')\nSET CHLAUTH(IN) TYPE(QMGRMAP) QMNAME('*') USERSRC(NOACCESS) WARN(YES)")
	shop.mqsc("PING CHANNEL(IN)")
	depot.awaitLog("would have refused a connection")
	for cause, rule := range map[string]string{
		"TYPE(BLOCKADDR)":  "SET CHLAUTH('*') TYPE(BLOCKADDR) ADDRLIST('127.*')",
		"TYPE(ADDRESSMAP)": "SET CHLAUTH('I*') TYPE(ADDRESSMAP) ADDRESS('127.0.0.1') USERSRC(NOACCESS)",
		"TYPE(QMGRMAP)":    "SET CHLAUTH(IN) TYPE(QMGRMAP) QMNAME('SH*') USERSRC(NOACCESS)",
		"TYPE(SSLPEERMAP)": "SET CHLAUTH(IN) TYPE(SSLPEERMAP) SSLPEER('O=Acme') SSLCERTI('CN=ca') USERSRC(NOACCESS)",
	} {
		expect(t, depot.mqsc("%s", rule), "now refuses")
		holdsBack(shop, depot, cause, func() { depot.mqsc("%s ACTION(REMOVE)", rule) })
	}

	depot.addUser("shop")
	depot.mqsc(backstop + "\nSET CHLAUTH(IN) TYPE(QMGRMAP) QMNAME(SHOP) MCAUSER('shop')")
	expect(t, depot.mqsc("DISPLAY CHLAUTH(IN) MATCH(RUNCHECK) ADDRESS('127.0.0.1') QMNAME(SHOP)"), "MCAUSER(shop)")
	holdsBack(shop, depot, "lacks CONNECT", func() {
		depot.mqsc("SET AUTHREC PROFILE(Q) OBJTYPE(QUEUE) PRINCIPAL('shop') AUTHADD(PUT)\nSET AUTHREC OBJTYPE(QMGR) PRINCIPAL('shop') AUTHADD(CONNECT)")
	})
	expect(t, depot.mqsc("DISPLAY CONN(*) USERID"), "USERID(shop)")

	for _, end := range []*site{shop, depot} {
		end.mqsc("ALTER CHANNEL(IN) SSLCIPH(ANY_TLS13)")
	}
	shop.mqsc("PING CHANNEL(IN)")
}

func TestAChannelThatAsksForProtectionDoesNotRunWithoutIt(t *testing.T) {
	t.Parallel()
	shop, depot := startPair(t, nil)
	depot.mqsc("ALTER CHANNEL(IN) SSLCAUTH(REQUIRED)")
	shop.mqsc("PING CHANNEL(IN)")
	for _, c := range []struct {
		end                *site
		ask, cause, cancel string
	}{
		{shop, "SSLCIPH(ANY_TLS12)", "SSLCIPH(ANY_TLS12)", "SSLCIPH('')"},
		{depot, "SSLCIPH(ANY_TLS13)", "SSLCIPH(ANY_TLS13)", "SSLCIPH('')"},
		{shop, "SCYEXIT('check')", "cannot honour SCYEXIT", "SCYEXIT('')"},
		{depot, "PUTAUT(CTX)", "cannot honour PUTAUT", "PUTAUT(DEF)"},
	} {
		expect(t, c.end.mqsc("ALTER CHANNEL(IN) %s", c.ask), "every connection is refused")
		expect(t, c.end.doctor(), `"check":"channel-protection","subject":"IN"`)
		holdsBack(shop, depot, c.cause, func() { c.end.mqsc("ALTER CHANNEL(IN) %s", c.cancel) })
	}
}

// Joining a cluster is a call, and no message crosses until it has been answered.
func TestRulesKeepABrokerOutOfACluster(t *testing.T) {
	t.Parallel()
	hub, shop := startSite(t, brokertest.Options{Args: []string{"--name", "HUB"}, Settings: []string{"cluster.listen=127.0.0.1:0"}}), startPeer(t, "SHOP", nil)
	receiver := func(name string, s *site) string {
		return fmt.Sprintf("DEFINE CHANNEL(TO.%s) CHLTYPE(CLUSRCVR) CLUSTER(C) CONNAME('%s')\n", name, s.connName())
	}
	hub.mqsc("%s%s\nALTER QMGR REPOS(C)\nDEFINE QLOCAL(Q) CLUSTER(C)", receiver("HUB", hub), backstop)
	shop.mqsc("%sDEFINE CHANNEL(TO.HUB) CHLTYPE(CLUSSDR) CLUSTER(C) CONNAME('%s') SHORTTMR(1)", receiver("SHOP", shop), hub.connName())
	shop.await("DISPLAY CHSTATUS(TO.HUB)", "channel TO.HUB refuses")
	if members := hub.Display("DISPLAY CLUSQMGR(SHOP)"); members != nil {
		t.Fatalf("HUB knows %v", members)
	}

	hub.mqsc("SET CHLAUTH(TO.HUB) TYPE(QMGRMAP) QMNAME(SHOP) USERSRC(CHANNEL)")
	shop.await("DISPLAY QCLUSTER(Q)", "CLUSQMGR(HUB)")
	shop.run("", "put", "Q", "first")
	expect(t, hub.run("", "get", "Q", "--count", "1", "--wait", "30s"), "first")
	expect(t, hub.mqsc("SET CHLAUTH(TO.HUB) TYPE(QMGRMAP) QMNAME(SHOP) ACTION(REMOVE)"), "now refuses every connection on TO.HUB")
	shop.await("DISPLAY CHSTATUS(TO.HUB) XMITQ(SYSTEM.CLUSTER.TRANSMIT.HUB)", "STATUS(RETRYING)")
}
