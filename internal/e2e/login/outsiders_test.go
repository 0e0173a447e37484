package login_test

import (
	"strings"
	"testing"
	"time"

	"github.com/graftmq/graftmq/internal/brokertest"
	lt "github.com/graftmq/graftmq/internal/logintest"
	"github.com/graftmq/graftmq/sdk"
)

func TestAnOutsideNameNeverPassesForALocalOne(t *testing.T) {
	b, issuer := withIssuer(t, brokertest.Linked)
	succeeds(t, b.CLI("a password", "user", "add", "admin", "--group", "mqm"))
	b.MQSC(`SET AUTHREC PROFILE(PAY) OBJTYPE(QUEUE) PRINCIPAL('admin') AUTHADD(PUT)
		SET AUTHREC PROFILE(PAY) OBJTYPE(QUEUE) PRINCIPAL('later') AUTHADD(PUT)
		SET AUTHREC PROFILE(PAY) OBJTYPE(QUEUE) PRINCIPAL('plugin:bridge') AUTHADD(PUT)
		SET AUTHREC PROFILE(PAY) OBJTYPE(QUEUE) PRINCIPAL('oidc:ann') AUTHADD(PUT)`)
	for _, name := range []string{"admin", "later", "plugin:bridge"} {
		session := open(t, b, name, issuer.Token(name, inGroups("apps")))
		if name == "later" {
			succeeds(t, b.CLI("a password", "user", "add", "later", "--group", "mqm"))
		}
		refused(t, put(t, session, "PAY"), sdk.ReasonNotAuthorized, `user "oidc:`+name+`" lacks PUT`)
	}
	must(t, put(t, open(t, b, "", issuer.Token("ann", inGroups("apps"))), "PAY"))
	for _, name := range []string{" ann", "ann\nmqm", strings.Repeat("a", 252)} {
		refused(t, try(t, b, "", issuer.Token(name, inGroups("apps"))), sdk.ReasonNotAuthorized, "gives the user a name")
	}

	fails(t, b.CLI("a password", "user", "add", "oidc:bob"), "would pass for a user of an auth plugin")
	succeeds(t, b.CLI("a password", "user", "add", "team:bob"))
	b.Stop()
	fails(t, b.CLI("a password", "user", "add", "oidc:bob", "--data", b.DataDir), "would pass for")
}

func TestConfiguringAPluginEndsAnonymousAccessForGood(t *testing.T) {
	t.Parallel()
	issuer, b := lt.StartIssuer(t), brokertest.Start(t, brokertest.Options{MQSC: rights})
	must(t, try(t, b, "", ""))
	b.Options.Settings = append(issuer.Settings(), "auth.plugins=oidc")
	b.Restart()
	refused(t, try(t, b, "", ""), sdk.ReasonNotAuthorized, "requires a login")
	refused(t, try(t, b, "guest", "guest"), sdk.ReasonNotAuthorized, "is wrong")
	b.Options.Settings = nil
	b.Restart()
	refused(t, try(t, b, "", ""), sdk.ReasonNotAuthorized, "requires a login")

	// A local user from before the plugin keeps its name.
	succeeds(t, b.CLI("a password", "user", "add", "oidc:ann", "--group", "mqm"))
	b.Options.Settings = append(issuer.Settings(), "auth.plugins=oidc")
	b.Restart()
	refused(t, try(t, b, "", issuer.Token("ann", inGroups("apps"))), sdk.ReasonNotAuthorized, "nobody from outside may pass for it")
}

func TestOnlyAMappedGroupGainsMqm(t *testing.T) {
	b, issuer := withIssuer(t, brokertest.Linked, "auth.admin_groups=oidc:operators")
	list := func(groups ...string) brokertest.Outcome {
		return b.CLI("", "user", "list", "--token-file", write(t, "token", issuer.Token(groups[0], inGroups(groups...))+"\n"))
	}
	fails(t, list("mqm", "apps", " mqm", "x\nmqm", "MQM", "oidc:operators"), "only members of the group mqm")
	succeeds(t, list("operators"))
	b.Restart()
	if shown := b.MQSC("DISPLAY AUTHREC PRINCIPAL('oidc:mqm')"); len(shown) != 2 {
		t.Errorf("after a restart, the user has the records %v", shown)
	}
	if told := succeeds(t, b.CLI("", "explain", "anywhere", "--as", "oidc:mqm")); !strings.Contains(told, "lacks PUB") {
		t.Errorf("explain says %s", told)
	}
}

func TestASessionNeverHasAGroupThatItsLoginLacks(t *testing.T) {
	b, issuer := withIssuer(t, brokertest.Linked)
	narrow := open(t, b, "", issuer.Token("ann", inGroups("apps")))
	wide := open(t, b, "", issuer.Token("ann", inGroups("apps", "payroll")))
	refused(t, put(t, narrow, "PAY"), sdk.ReasonNotAuthorized, "lacks PUT")
	must(t, narrow.Close(t.Context(), sdk.CloseOptions{}))
	must(t, put(t, wide, "PAY"))

	// A group that has been taken away goes from every session at once, and so does a session that needed it to connect.
	b.MQSC("SET AUTHREC OBJTYPE(QMGR) GROUP('moved') AUTHADD(CONNECT)")
	moved := open(t, b, "", issuer.Token("ann", inGroups("moved")))
	refused(t, ending(t, wide), sdk.ReasonNotAuthorized, "lacks CONNECT")
	succeeds(t, b.CLI("", "user", "remove", "oidc:ann"))
	refused(t, ending(t, moved), sdk.ReasonNotAuthorized, "lacks CONNECT")
}

func TestAWillHasItsUsersGroupsAfterTheTokenAndARestart(t *testing.T) {
	b, issuer := withIssuer(t, brokertest.Linked)
	will := &sdk.Will{Send: sdk.Send{Queue: "Q", Message: sdk.Message{Body: []byte("gone"), Persistent: true}}, Delay: time.Hour}
	token := issuer.Token("device", lt.Claims{"groups": "apps", "exp": time.Now().Unix() + 4})
	session, err := b.Outsider().Connect(t.Context(), sdk.ConnectOptions{Password: token, ClientID: "device", KeepFor: time.Hour, Will: will})
	must(t, err)
	refused(t, ending(t, session), sdk.ReasonNotAuthorized, "has expired")
	b.Restart()
	b.MQSC("DELETE SESSION('grpc:device')")
	if got := succeeds(t, b.CLI("", "get", "Q", "--count", "1", "--wait", "30s")); !strings.Contains(got, "gone") {
		t.Errorf("the queue had %q", got)
	}
}

func TestRenewingKeepsASessionOpen(t *testing.T) {
	b, issuer := withIssuer(t, brokertest.Linked)
	brief := issuer.Token("ann", lt.Claims{"groups": "apps", "exp": time.Now().Unix() + 5})
	renewed, lapsing := open(t, b, "", brief), open(t, b, "", brief)
	if left := renewed.Info().LoginValidFor; left <= 0 || left > 5*time.Second {
		t.Errorf("the login is valid for %v", left)
	}
	_, err := lapsing.(sdk.Renewer).Renew(t.Context(), issuer.Token("bob", inGroups("apps")))
	refused(t, err, sdk.ReasonIdentityMismatch, `is for "oidc:bob"`)
	_, err = lapsing.(sdk.Renewer).Renew(t.Context(), issuer.Token("ann", lt.Claims{"aud": "payroll"}))
	refused(t, err, sdk.ReasonNotAuthorized, "another audience")
	_, err = renewed.(sdk.Renewer).Renew(t.Context(), issuer.Token("ann", inGroups("apps", "payroll")))
	must(t, err)
	refused(t, ending(t, lapsing), sdk.ReasonNotAuthorized, "has expired")
	brokertest.Eventually(t, "the renewed session has its new group", func() bool { return put(t, renewed, "PAY") == nil })
}

func TestRenewingIsNoWayRoundAChannelRule(t *testing.T) {
	b, issuer := withIssuer(t, brokertest.Linked, "auth.admin_groups=oidc:operators")
	b.MQSC("SET CHLAUTH('*') TYPE(BLOCKUSER) USERLIST('*MQADMIN')")
	session := open(t, b, "", issuer.Token("ann", inGroups("apps")))
	_, err := session.(sdk.Renewer).Renew(t.Context(), issuer.Token("ann", inGroups("apps", "operators")))
	must(t, err)
	refused(t, put(t, session, "PAY"), sdk.ReasonNotAuthorized, "lacks PUT")
	refused(t, try(t, b, "", issuer.Token("bob", inGroups("operators"))), sdk.ReasonNotAuthorized, "BLOCKUSER")
}

func TestSettingsThatWouldProtectLessThanTheySeemStopTheStart(t *testing.T) {
	own := lt.NewAuthority(t, "QM1")
	for want, settings := range map[string][]string{
		"would never be asked":          {"auth.oidc.issuer=http://127.0.0.1:1", "auth.oidc.audience=a"},
		`did you mean "oidc"`:           {"auth.plugins=odic"},
		`"audience" is missing`:         {"auth.plugins=oidc", "auth.oidc.issuer=http://127.0.0.1:1"},
		"is not PLUGIN:GROUP":           {"auth.admin_groups=operators"},
		"needs the file of authorities": {"transports.grpc.tls.crl=crl.pem", "transports.grpc.tls.cert=" + own.File, "transports.grpc.tls.key=" + own.KeyFile},
		"holds no revocation list": {
			"storage.plugin=raft", "storage.raft.tls.cert=" + own.File, "storage.raft.tls.key=" + own.KeyFile, "storage.raft.tls.ca=" + own.File, "storage.raft.tls.crl=" + own.File,
		},
		"network.tls needs network.tls.": {"network.tls.crl=crl.pem"},
	} {
		if err := brokertest.New(t, brokertest.Options{Settings: settings}).TryStart(); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%v: %v", settings, err)
		}
	}
}

func TestExplainAsAUserWhoHasNoAccount(t *testing.T) {
	b, _ := withIssuer(t, brokertest.Linked)
	b.MQSC(`DEFINE TOPIC(NEWS) TOPICSTR('news')
		SET AUTHREC PROFILE(NEWS) OBJTYPE(TOPIC) PRINCIPAL('plugin:bridge') AUTHADD(PUB)
		SET AUTHREC PROFILE(NEWS) OBJTYPE(TOPIC) PRINCIPAL('oidc:ann') AUTHADD(PUB)`)
	for user, may := range map[string]bool{"plugin:bridge": true, "plugin:other": false, "oidc:ann": true, "oidc:bob": false} {
		if told := succeeds(t, b.CLI("", "explain", "news", "--as", user)); strings.Contains(told, "lacks PUB") == may {
			t.Errorf("as %s, explain says %s", user, told)
		}
	}
	for _, user := range []string{"ann", "odic:ann"} {
		fails(t, b.CLI("", "explain", "news", "--as", user), "there is no user")
	}
}

func TestAStoredLoginLosesMqmWithItsMapping(t *testing.T) {
	b, issuer := withIssuer(t, brokertest.Linked, "auth.admin_groups=oidc:operators,oidc:contractors")
	for user, group := range map[string]string{"ann": "operators", "bob": "contractors"} {
		must(t, try(t, b, "", issuer.Token(user, inGroups(group))))
	}
	b.Options.Settings = append(issuer.Settings(), "auth.plugins=oidc", "auth.admin_groups=oidc:operators")
	b.Restart()
	for user, may := range map[string]bool{"oidc:ann": true, "oidc:bob": false} {
		if told := succeeds(t, b.CLI("", "explain", "anywhere", "--as", user)); strings.Contains(told, "lacks PUB") == may {
			t.Errorf("as %s, explain says %s", user, told)
		}
	}
}

func TestLimitsFollowTheGroupsOfARenewedLogin(t *testing.T) {
	b, issuer := withIssuer(t, brokertest.Linked)
	b.MQSC(`DEFINE GROUPLIMIT('trial') MAXSUBS(0)
		SET AUTHREC PROFILE(SYSTEM.BASE.TOPIC) OBJTYPE(TOPIC) GROUP('apps') AUTHADD(SUB)`)
	session := open(t, b, "", issuer.Token("ann", inGroups("apps")))
	subscribeWith := func(groups ...string) error {
		_, err := session.(sdk.Renewer).Renew(t.Context(), issuer.Token("ann", inGroups(groups...)))
		must(t, err)
		_, err = session.Subscribe(t.Context(), sdk.Subscription{Topic: "news"}, sdk.ConsumerOptions{})
		return err
	}
	refused(t, subscribeWith("apps", "trial"), sdk.ReasonTooManyConsumers, "MAXSUBS(0)")
	must(t, subscribeWith("apps"))
}

func TestAChannelRuleLogsNoTokenThatCameAsAName(t *testing.T) {
	b, issuer := withIssuer(t, brokertest.Linked)
	b.MQSC("SET CHLAUTH('*') TYPE(BLOCKADDR) ADDRLIST('127.0.0.1')")
	token := issuer.Token("ann", inGroups("apps"))
	refused(t, try(t, b, token, token), sdk.ReasonNotAuthorized, "BLOCKADDR")
	expectNoSecrets(t, b, token)
}

func TestARuleThatMissesAnOutsideUserByItsBareNameIsWarnedOf(t *testing.T) {
	b, issuer := withIssuer(t, brokertest.Linked)
	succeeds(t, b.CLI("a password", "user", "add", "local"))
	told := succeeds(t, b.CLI(`SET CHLAUTH('*') TYPE(BLOCKUSER) USERLIST('ann','oidc:bob','local','nobody','*MQADMIN')
		SET CHLAUTH('*') TYPE(USERMAP) CLNTUSER('cy') USERSRC(NOACCESS)`, "mqsc"))
	if strings.Count(told, "PLUGIN:") != 2 || !strings.Contains(told, "PLUGIN:ann") || !strings.Contains(told, "PLUGIN:cy") {
		t.Errorf("the script was told %s", told)
	}
	must(t, try(t, b, "", issuer.Token("ann", inGroups("apps"))))
	refused(t, try(t, b, "", issuer.Token("bob", inGroups("apps"))), sdk.ReasonNotAuthorized, "BLOCKUSER")
}
