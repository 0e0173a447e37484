package login_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/graftmq/graftmq/internal/brokertest"
	lt "github.com/graftmq/graftmq/internal/logintest"
	"github.com/graftmq/graftmq/sdk"
	"github.com/graftmq/graftmq/sdk/client"
)

func connName(address string) string { return strings.Replace(address, ":", "(", 1) + ")" }

func TestCONNAUTHConfiguresLDAP(t *testing.T) {
	t.Parallel()
	brokertest.BothModes(t, func(t *testing.T, mode string) {
		d := lt.StartDirectory(t, lt.Person("ann", "mail: ann@example.com"), lt.Group("apps", lt.DNOf("ann")), lt.Group("payroll", "cn=apps,"+lt.Groups))
		b := brokertest.Start(t, brokertest.Options{Mode: mode, MQSC: rights, Settings: []string{"auth.ldap.tls.ca=" + d.Authority.File}})
		anonymous, password := open(t, b, "", ""), lt.PasswordOf("ann")
		b.MQSC(fmt.Sprintf(`DEFINE AUTHINFO(DIR) AUTHTYPE(IDPWLDAP) CONNAME('%s, %s') LDAPUSER('%s') LDAPPWD('%s') FAILDLAY(0) +
			BASEDNU('%s') SHORTUSR('uid') USRFIELD('mail') AUTHORMD(SEARCHGRP) BASEDNG('%s') FINDGRP('member') GRPFIELD('cn')`,
			connName(lt.FreeAddress(t)), connName(d.Address), lt.SearchDN, lt.SearchPassword, lt.People, lt.Groups))
		must(t, put(t, anonymous, "Q"))
		b.MQSC("ALTER QMGR CONNAUTH(DIR)\nREFRESH SECURITY TYPE(CONNAUTH)")
		refused(t, ending(t, anonymous), sdk.ReasonNotAuthorized, "requires a login")
		refused(t, try(t, b, "ann@example.com", "not the password"), sdk.ReasonNotAuthorized, "is wrong")
		session := open(t, b, "ann@example.com", password)
		refused(t, put(t, session, "PAY"), sdk.ReasonNotAuthorized, `user "ldap:ann" lacks PUT`)

		b.MQSC("ALTER AUTHINFO(DIR) AUTHTYPE(IDPWLDAP) NESTGRP(YES) SECCOMM(YES) CONNAME('" + connName(d.SecureAddress) + "')")
		must(t, put(t, open(t, b, "ann@example.com", password), "PAY"))
		b.Restart()
		b.MQSC("DEFINE QLOCAL(BY.DN)\nSET AUTHREC PROFILE(BY.DN) OBJTYPE(QUEUE) GROUP('cn=apps," + lt.Groups + "') AUTHADD(PUT)")
		must(t, put(t, open(t, b, lt.DNOf("ann"), password), "BY.DN"))
		if shown := fmt.Sprint(b.MQSC("DISPLAY AUTHINFO(DIR) ALL"), b.CLI("", "dump")); strings.Contains(shown, lt.SearchPassword) {
			t.Errorf("the password is shown in %s", shown)
		}

		// IDPWOS means the broker's own users.
		b.MQSC("DEFINE AUTHINFO(OWN) AUTHTYPE(IDPWOS) FAILDLAY(0)\nALTER QMGR CONNAUTH(OWN)")
		refused(t, try(t, b, "ann@example.com", password), sdk.ReasonNotAuthorized, "is wrong")
		refused(t, try(t, b, "", ""), sdk.ReasonNotAuthorized, "requires a login")
		succeeds(t, b.CLI("a password", "user", "add", "own", "--group", "apps"))
		must(t, try(t, b, "own", "a password"))
		if state := b.Plugins()["auth/ldap"].State; state != "idle" {
			t.Errorf("the plugin is %s", state)
		}
		expectNoSecrets(t, b, password, lt.SearchPassword)
	})
}

func TestADumpsDirectoryLetsNobodyInAndKeepsTheLocalAdministrator(t *testing.T) {
	t.Parallel()
	b := brokertest.Start(t, brokertest.Options{MQSC: `ALTER QMGR CONNAUTH(DIR)
		DEFINE AUTHINFO(DIR) AUTHTYPE(IDPWLDAP) CONNAME('127.0.0.1(1)') BASEDNU('dc=example') LDAPUSER('cn=mq') LDAPPWD('********************************')`})
	refused(t, try(t, b, "ann", "a password"), sdk.ReasonBrokerUnavailable, "cannot check logins")
	if status := b.Plugins()["auth/ldap"]; status.Healthy || !strings.Contains(status.LastError, "LDAPPWD") {
		t.Errorf("the plugin is %+v", status)
	}
}

func TestCHCKCLNTAsksForPasswords(t *testing.T) {
	t.Parallel()
	authority := lt.NewAuthority(t, "clients")
	own := authority.Issue("QM1")
	b := brokertest.New(t, brokertest.Options{Settings: []string{
		"transports.grpc.tls.cert=" + own.File, "transports.grpc.tls.key=" + own.KeyFile, "transports.grpc.tls.client_ca=" + authority.File,
	}, Args: []string{"--mqsc", write(t, "rights.mqsc", rights+"DEFINE AUTHINFO(OWN) AUTHTYPE(IDPWOS)\nALTER QMGR CONNAUTH(OWN)")}})
	for user, group := range map[string]string{"root": "mqm", "device": "apps"} {
		succeeds(t, b.CLI("a password", "user", "add", user, "--group", group, "--cert-name", user, "--data", b.DataDir))
	}
	b.Start()
	run := func(user, script string, variables ...string) brokertest.Outcome {
		c := authority.Issue(user)
		return b.CLI(script, append(variables, "mqsc", "--tls-ca", authority.File, "--tls-cert", c.File, "--tls-key", c.KeyFile)...)
	}
	// The command line proves the broker's own account, which is never locked out. The Go client does not.
	connect := func(user, refusal string) {
		t.Helper()
		c, err := client.Connect(t.Context(), client.Options{Addresses: []string{b.Address("grpc")}, TLS: authority.Client(authority.Issue(user)), RetryFor: -1})
		if err == nil {
			err = c.Close(t.Context())
		}
		if (err == nil) != (refusal == "") || err != nil && !strings.Contains(err.Error(), refusal) {
			t.Errorf("%s: got %v, want the refusal %q", user, err, refusal)
		}
	}
	connect("device", "")
	connect("root", "CHCKCLNT(REQDADM)")
	succeeds(t, run("root", "DISPLAY QMGR"))
	succeeds(t, run("root", "ALTER AUTHINFO(OWN) AUTHTYPE(IDPWOS) CHCKCLNT(REQUIRED)", "GRAFTMQ_USER=root", "GRAFTMQ_PASSWORD=a password"))
	connect("device", "CHCKCLNT(REQUIRED)")
}
