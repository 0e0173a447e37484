package access

import (
	"crypto/tls"
	"net"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/graftmq/graftmq/internal/brokertest"
	"github.com/graftmq/graftmq/sdk"
)

const backstop = "SET CHLAUTH('*') TYPE(ADDRESSMAP) ADDRESS('*') USERSRC(NOACCESS)"

func TestANewBrokerEnforcesRulesAndHasNone(t *testing.T) {
	t.Parallel()
	s := startSite(t, brokertest.Options{Listeners: protocols[1:]})
	if qmgr, rules := s.MQSC("DISPLAY QMGR CHLAUTH"), s.Display("DISPLAY CHLAUTH(*)"); qmgr[0]["CHLAUTH"] != "ENABLED" || rules != nil {
		t.Errorf("a new broker has %v and %v", qmgr, rules)
	}
	eachProtocol(func(protocol, _ string) { s.admits(protocol, login{}, "") })
	expect(t, s.mqsc("SET CHLAUTH('*') TYPE(BLOCKUSER) USERLIST('*MQADMIN')"), "now refuses members of mqm, clients with no login on GRAFTMQ.AMQP")
	s.Restart()
	eachProtocol(func(protocol, channel string) { s.refuses(protocol, login{}, channel+" refuses") })
	s.mqsc("ALTER QMGR CHLAUTH(DISABLED)")
	s.Restart()
	eachProtocol(func(protocol, _ string) { s.admits(protocol, login{}, "") })
}

func TestEachTypeOfRuleOnEveryProtocol(t *testing.T) {
	t.Parallel()
	s := startShop(t, nil)
	s.mqsc("SET CHLAUTH('*') TYPE(BLOCKADDR) ADDRLIST('192.0.2.*', '127.0.0.1-9')")
	eachProtocol(func(protocol, _ string) { s.refuses(protocol, as("ann"), "TYPE(BLOCKADDR)") })
	s.mqsc("SET CHLAUTH('*') TYPE(BLOCKADDR) ADDRLIST('127.0.0.1-9') ACTION(REMOVE)\nSET CHLAUTH('GRAFTMQ.*') TYPE(BLOCKUSER) USERLIST('*MQADMIN')\n" + backstop)
	eachProtocol(func(protocol, channel string) {
		s.refuses(protocol, as("ann"), channel+" refuses this connection from 127.0.0.1")
		s.mqsc("SET CHLAUTH(%s) TYPE(ADDRESSMAP) ADDRESS('127.*') USERSRC(CHANNEL)", channel)
		s.admits(protocol, as("ann"), "ann")
		s.refuses(protocol, as("boss"), "TYPE(BLOCKUSER)")

		s.mqsc("SET CHLAUTH(%s) TYPE(USERMAP) CLNTUSER('ann') USERSRC(NOACCESS)\nSET CHLAUTH(%[1]s) TYPE(USERMAP) CLNTUSER('boss') MCAUSER('bob')", channel)
		s.refuses(protocol, as("ann"), "TYPE(USERMAP)")
		s.refuses(protocol, login{user: "ann", password: "wrong"}, "TYPE(USERMAP)")
		s.admits(protocol, as("boss"), "bob")
		s.refuses(protocol, login{user: "boss", password: "wrong"}, "password is wrong")

		// An address is no login.
		s.mqsc("SET CHLAUTH(%s) TYPE(ADDRESSMAP) ADDRESS('127.0.0.1') MCAUSER('ann')", channel)
		s.admits(protocol, as("bob"), "ann")
		s.refuses(protocol, login{}, "requires a login")
	})
	expect(t, s.doctor(), `"check":"channel-rule"`, "refuses every connection on GRAFTMQ.CONSOLE")
	s.Stop()
	audited, err := os.ReadFile(filepath.Join(s.DataDir, "audit", "refusals.jsonl"))
	must(t, err)
	expect(t, string(audited), `"user":"ann","address":"127.0.0.1"`, "channel GRAFTMQ.STOMP refuses")
}

func TestWarnAndRunCheck(t *testing.T) {
	t.Parallel()
	s := startShop(t, nil)
	expect(t, s.mqsc(backstop+" WARN(YES)"), "only logs that it would refuse every connection")
	eachProtocol(func(protocol, _ string) { s.admits(protocol, as("ann"), "ann") })
	s.awaitLog("would have refused a connection")
	metrics := s.metrics()
	eachProtocol(func(_, channel string) { expect(t, metrics, `graftmq_chlauth_warned_total{channel="`+channel+`"}`) })

	const check = "DISPLAY CHLAUTH(GRAFTMQ.MQTT) MATCH(RUNCHECK) ADDRESS('127.0.0.1') CLNTUSER('%s')"
	expect(t, s.mqsc(check, "ann"), "would refuse it, but has WARN(YES)")
	s.mqsc("SET CHLAUTH(GRAFTMQ.MQTT) TYPE(USERMAP) CLNTUSER('ann') USERSRC(NOACCESS)\nSET CHLAUTH(GRAFTMQ.MQTT) TYPE(USERMAP) CLNTUSER('boss') MCAUSER('bob')")
	expect(t, s.mqsc(check, "ann"), "USERSRC(NOACCESS)", "refuses this connection")
	s.refuses("mqtt", as("ann"), "refuses this connection")
	expect(t, s.mqsc(check, "boss"), "MCAUSER(bob)")
	s.admits("mqtt", as("boss"), "bob")
	expect(t, s.metrics(), `graftmq_chlauth_refused_total{channel="GRAFTMQ.MQTT"} 1`)
}

func TestAChangeOfRulesEndsTheSessionsThatItConcerns(t *testing.T) {
	t.Parallel()
	s := startShop(t, nil)
	eachProtocol(func(protocol, channel string) {
		ann, bob := s.open(protocol, as("ann")), s.open(protocol, as("bob"))
		s.mqsc("SET CHLAUTH(%s) TYPE(BLOCKUSER) USERLIST('ann')", channel)
		awaitEnd(t, ann)
		must(t, bob.publish("news", 1, nil))
		s.mqsc("SET CHLAUTH(%s) TYPE(USERMAP) CLNTUSER('bob') MCAUSER('boss')", channel)
		awaitEnd(t, bob)
	})

	// The session that sets a rule can still take it back.
	boss := s.open("grpc", as("boss")).(*nativeClient)
	for _, command := range []string{backstop, backstop + " ACTION(REMOVE)"} {
		must(t, boss.Command(t.Context(), command, func(r sdk.Reply) error {
			if !r.OK {
				t.Errorf("%s: %s", command, r.Message)
			}
			return nil
		}))
	}
	s.mqsc(backstop)
	if _, err := boss.Receive(boss.ctx); sdk.ReasonOf(err) != sdk.ReasonNotAuthorized {
		t.Errorf("the session ended with %v", err)
	}
}

func TestAListenersChannelIsActedOn(t *testing.T) {
	t.Parallel()
	s := startShop(t, nil)
	s.mqsc("ALTER QMGR CHLAUTH(DISABLED)")
	eachProtocol(func(protocol, channel string) {
		s.mqsc("DEFINE CHANNEL(%s) CHLTYPE(SVRCONN) MCAUSER('bob') SSLCAUTH(REQUIRED)", channel)
		s.admits(protocol, as("ann"), "bob")
		for attribute, words := range map[string]string{"SSLCIPH(ANY)": "has no TLS", "SSLPEER('CN=*')": "has an SSLPEER", "SCYEXIT('check')": "cannot honour SCYEXIT"} {
			expect(t, s.mqsc("DEFINE CHANNEL(%s) CHLTYPE(SVRCONN) %s REPLACE", channel, attribute), "every connection is refused")
			s.refuses(protocol, as("ann"), words)
		}
		expect(t, s.mqsc("DEFINE CHANNEL(%s) CHLTYPE(SVRCONN) MCAUSER('plugin:bridge') REPLACE", channel), "no client may act as a plugin")
	})
	s.refuses("grpc", as("ann"), "no client may act as a plugin")
	s.mqsc("ALTER CHANNEL(GRAFTMQ.MQTT) CHLTYPE(SVRCONN) SSLCIPH(ANY)")
	expect(t, s.doctor(), `"check":"channel-protection","subject":"GRAFTMQ.MQTT"`)
}

func TestSSLCIPHAndSSLCAUTHOnListenersWithTLS(t *testing.T) {
	t.Parallel()
	authority := issue(t, "ca", nil)
	s, ann := startShop(t, issue(t, "QM1", authority).serving(protocols...), "--tls-ca", authority.file), authority.trustedBy(as("ann"))
	eachProtocol(func(protocol, channel string) {
		s.mqsc("DEFINE CHANNEL(%s) CHLTYPE(SVRCONN) SSLCIPH(ANY_TLS12_OR_HIGHER)", channel)
		s.refuses(protocol, ann, "SSLCAUTH(REQUIRED)")
		s.mqsc("ALTER CHANNEL(%s) CHLTYPE(SVRCONN) SSLCAUTH(OPTIONAL)", channel)
		s.admits(protocol, ann, "ann")
		s.mqsc("ALTER CHANNEL(%s) CHLTYPE(SVRCONN) SSLCIPH(ANY_TLS13)", channel)
		old := authority.trustedBy(as("ann"))
		old.tls.MaxVersion = tls.VersionTLS12
		s.refuses(protocol, old, "TLS 1.3")
	})
	s.admits("grpc", ann, "ann")
	expect(t, s.mqsc("ALTER QMGR SUITEB(128_BIT)"), "cannot honour the QMGR's SUITEB")
	s.refuses("grpc", ann, "SUITEB")
}

func TestCertificatesAreMappedOnEveryProtocol(t *testing.T) {
	t.Parallel()
	authority := issue(t, "ca", nil)
	admin, till, stranger := issue(t, "admin", authority), issue(t, "till-7", authority), issue(t, "kiosk", authority)
	s := startShop(t, nil)
	s.addUser("root", "--group", "mqm", "--cert-name", "admin")
	s.Options.Settings = issue(t, "QM1", authority).serving(protocols...)
	for _, protocol := range protocols {
		s.Options.Settings = append(s.Options.Settings, "transports."+protocol+".tls.client_ca="+authority.file)
	}
	s.flags = []string{"--tls-ca", authority.file, "--tls-cert", admin.file, "--tls-key", admin.keyFile}
	s.Restart()

	// The command line must show a certificate here, and is the local administrator all the same.
	s.mqsc(backstop + "\nSET CHLAUTH('*') TYPE(SSLPEERMAP) SSLPEER('CN=TILL*,O=Acme') SSLCERTI('CN=ca') MCAUSER('ann')" +
		"\nSET CHLAUTH('*') TYPE(SSLPEERMAP) SSLPEER('CN=kiosk') SSLCERTI('CN=another') MCAUSER('ann')")
	eachProtocol(func(protocol, channel string) {
		s.mqsc("DEFINE CHANNEL(%s) CHLTYPE(SVRCONN) SSLCIPH(ANY) SSLCAUTH(REQUIRED) SSLPEER('O=Acme')", channel)
		s.admits(protocol, authority.trustedBy(login{}, till), "ann")
		s.refuses(protocol, authority.trustedBy(as("bob"), stranger), "TYPE(ADDRESSMAP)")
		s.refuses(protocol, authority.trustedBy(login{}, admin), "TYPE(ADDRESSMAP)")
		s.mqsc("SET CHLAUTH(%s) TYPE(SSLPEERMAP) SSLPEER('CN=till-7') MCAUSER('bob') CHCKCLNT(REQUIRED)", channel)
		s.refuses(protocol, authority.trustedBy(login{}, till), "CHCKCLNT(REQUIRED)")
		s.admits(protocol, authority.trustedBy(as("ann"), till), "bob")
	})

	s.mqsc("SET CHLAUTH(GRAFTMQ.MQTT) TYPE(SSLPEERMAP) SSLPEER('CN=till-7') MCAUSER('boss') ACTION(REPLACE)")
	s.admits("mqtt", authority.trustedBy(login{}, till), "boss")
	s.mqsc("ALTER QMGR CONNAUTH(SYSTEM.DEFAULT.AUTHINFO.IDPWOS)")
	s.refuses("mqtt", authority.trustedBy(login{}, till), "CHCKCLNT(REQDADM) in the AUTHINFO")
}

func TestAHostNameInARule(t *testing.T) {
	t.Parallel()
	if names, _ := net.DefaultResolver.LookupAddr(t.Context(), "127.0.0.1"); !slices.Contains(names, "localhost") {
		t.Skipf("this machine calls 127.0.0.1 %q", names)
	}
	s := startSite(t, brokertest.Options{Listeners: protocols[1:], MQSC: backstop + "\nSET CHLAUTH('*') TYPE(ADDRESSMAP) ADDRESS('Local*') USERSRC(CHANNEL)"})
	eachProtocol(func(protocol, _ string) { s.admits(protocol, login{}, "") })
	s.mqsc("ALTER QMGR REVDNS(DISABLED)")
	eachProtocol(func(protocol, _ string) { s.refuses(protocol, login{}, "refuses this connection") })
}

func TestIPv6Clients(t *testing.T) {
	t.Parallel()
	probe, err := net.Listen("tcp", "[::1]:0")
	if err != nil {
		t.Skipf("this needs IPv6 on loopback: %v", err)
	}
	probe.Close()
	options := brokertest.Options{Listeners: protocols[1:], MQSC: "SET CHLAUTH('*') TYPE(BLOCKADDR) ADDRLIST('::ffff:127.0.0.*')"}
	for _, protocol := range protocols[1:] {
		options.Settings = append(options.Settings, "transports."+protocol+".listen=[::1]:0")
	}
	s := startSite(t, options)
	s.refuses("grpc", login{}, "from 127.0.0.1")
	for _, protocol := range protocols[1:] {
		s.admits(protocol, login{}, "")
	}
	s.mqsc("SET CHLAUTH('*') TYPE(BLOCKADDR) ADDRLIST('0:*:1-f')")
	for _, protocol := range protocols[1:] {
		s.refuses(protocol, login{}, "TYPE(BLOCKADDR)")
	}
}

// The script has the shape of those that set up MQ for developers.
func TestAScriptOfMQLoadsAndLeavesTheLocalAdministratorIn(t *testing.T) {
	t.Parallel()
	const script = `DEFINE CHANNEL(SHOP.APP) CHLTYPE(SVRCONN) MCAUSER('app') REPLACE
SET CHLAUTH('SYSTEM.*') TYPE(ADDRESSMAP) ADDRESS('*') ACTION(REMOVE)
SET CHLAUTH('*') TYPE(BLOCKUSER) USERLIST('*MQADMIN') ACTION(REPLACE)
SET CHLAUTH('*') TYPE(BLOCKADDR) ADDRLIST('127.*') ACTION(REPLACE)
` + backstop + ` ACTION(REPLACE)
SET CHLAUTH(SHOP.APP) TYPE(ADDRESSMAP) ADDRESS('*') USERSRC(CHANNEL) CHCKCLNT(REQUIRED) ACTION(REPLACE)
DEFINE USERLIMIT('*') MAXCONNS(0) MAXRATE(1)
DEFINE QLOCAL(AFTER) REPLACE`
	for _, required := range []bool{false, true} {
		s := &site{Broker: brokertest.New(t, brokertest.Options{Binary: true}), t: t}
		if required {
			s.Options.Settings = []string{"auth.required=true"}
			s.addUser("boss", "--group", "mqm", "--data", s.DataDir)
			file := filepath.Join(t.TempDir(), "password")
			must(t, os.WriteFile(file, []byte(password), 0o600))
			s.flags = []string{"--user", "boss", "--password-file", file}
		}
		s.Start()
		expect(t, s.mqsc(script), "now refuses every connection on GRAFTMQ.GRPC", "applies to no listener or receiving channel yet; clients come in by GRAFTMQ.GRPC")
		s.Restart()
		s.refuses("grpc", as("boss"), "TYPE(BLOCKADDR)")
		s.run("", "put", "AFTER", "still here")
		expect(t, s.run("", "dump"), "SET CHLAUTH('SHOP.APP')", "DEFINE USERLIMIT('*')")
		expect(t, s.doctor(), `"severity":"warning","check":"channel-rule"`)
	}
}
