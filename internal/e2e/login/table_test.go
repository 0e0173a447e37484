package login_test

import (
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/graftmq/graftmq/internal/brokertest"
	lt "github.com/graftmq/graftmq/internal/logintest"
)

var transports = []string{"mqtt", "amqp", "stomp", "http"}

// A row is a login, and what becomes of it in every protocol.
type row struct {
	name  string
	login login
	// out is empty if it gets in. Otherwise it is what the native client is told.
	out string
}

const (
	in    = ""
	wrong = "(2035): the user name or password is wrong"
	away  = "cannot check logins now"
)

func expectRows(t *testing.T, b *brokertest.Broker, protocols []string, rows ...row) {
	for _, r := range rows {
		t.Run(r.name, func(t *testing.T) {
			var trying sync.WaitGroup
			for _, protocol := range protocols {
				address := b.Address(protocol)
				trying.Go(func() {
					c, err := clients[protocol](t.Context(), address, r.login)
					switch {
					case (err == nil) != (r.out == in), err != nil && protocol == "grpc" && !strings.Contains(err.Error(), r.out):
						t.Errorf("%s: got %v, want %q", protocol, err, r.out)
					case err != nil && len(r.login.password) > 10 && strings.Contains(err.Error(), r.login.password):
						t.Errorf("%s: the error holds the password", protocol)
					case err == nil:
						c.close()
					}
				})
			}
			trying.Wait()
		})
	}
}

// expectEnd connects in every protocol, and after change waits until all have been cut off.
func expectEnd(t *testing.T, b *brokertest.Broker, protocols []string, l login, change func()) {
	connections := map[string]connected{}
	for _, protocol := range protocols {
		c, err := clients[protocol](t.Context(), b.Address(protocol), l)
		must(t, err)
		defer c.close()
		if connections[protocol] = c; c.isGone() {
			t.Fatalf("the %s client has gone too soon", protocol)
		}
	}
	change()
	for protocol, c := range connections {
		brokertest.Eventually(t, "the "+protocol+" client is cut off", c.isGone)
	}
}

func TestWhoGetsInByPasswordOrToken(t *testing.T) {
	t.Parallel()
	issuer, stranger := lt.StartIssuer(t), lt.StartIssuer(t)
	directory := lt.StartDirectory(t, lt.Person("ann"), lt.Person("bob"), lt.Person("cy"), lt.Person("local"),
		lt.Group("apps", lt.DNOf("ann"), lt.DNOf("bob"), lt.DNOf("local")))
	b := brokertest.Start(t, brokertest.Options{
		Binary: true, Mode: brokertest.Process, Listeners: append([]string{"console"}, transports...), MQSC: rights,
		Settings: slices.Concat(issuer.Settings(), directory.Settings(), []string{"auth.plugins=oidc,ldap", "log.level=debug"}),
	})
	for user, keepOld := range map[string]string{"local": "0s", "rotating": "1h", "rotated": "1ns"} {
		succeeds(t, b.CLI("yesterday's secret", "user", "add", user, "--group", "apps"))
		succeeds(t, b.CLI("tomorrow's secret", "user", "passwd", user, "--keep-old", keepOld))
	}
	token := func(claims lt.Claims) login {
		claims["groups"] = "apps"
		return login{password: issuer.Token("ann", claims)}
	}
	person := func(uid string) login { return login{user: uid, password: lt.PasswordOf(uid)} }
	good, protocols := token(lt.Claims{}), append([]string{"grpc", "console"}, transports...)
	var secrets []string
	expect := func(rows ...row) {
		expectRows(t, b, protocols, rows...)
		for _, r := range rows {
			secrets = append(secrets, r.login.password)
		}
	}

	issuer.Down.Store(true)
	expect(
		row{"token, issuer down from the start", good, away},
		row{"LDAP, issuer down", person("ann"), in},
	)
	issuer.Down.Store(false)
	expect(
		row{"no login", login{}, "requires a login"},

		row{"own user", login{user: "local", password: "tomorrow's secret"}, in},
		row{"own user, with the directory's password for its name", person("local"), wrong},
		row{"own user, new password", login{user: "rotating", password: "tomorrow's secret"}, in},
		row{"own user, old password still valid", login{user: "rotating", password: "yesterday's secret"}, in},
		row{"own user, old password expired", login{user: "rotated", password: "yesterday's secret"}, wrong},

		row{"token", good, in},
		row{"token beside an own user's name", login{user: "local", password: good.password}, in},
		row{"token of 12 KB", token(lt.Claims{"padding": strings.Repeat("x", 9000)}), in},
		row{"token expired", token(lt.Claims{"exp": time.Now().Unix() - 1}), "has expired"},
		row{"token for the wrong audience", token(lt.Claims{"aud": "payroll"}), "another audience"},
		row{"token with the wrong key", login{password: issuer.Forgery("ann", inGroups("apps"))}, "not signed with a key"},
		row{"token of another issuer", login{password: stranger.Token("ann", inGroups("apps"))}, "not from the issuer"},
		row{"token whose groups have no rights", login{password: issuer.Token("eve", inGroups("mqm"))}, `"oidc:eve" lacks CONNECT`},

		row{"LDAP", person("bob"), in},
		row{"LDAP, wrong password", login{user: "cy", password: "not the password"}, wrong},
		row{"LDAP, empty password", login{user: "ann"}, wrong},
		row{"LDAP, wildcard for a name", login{user: "bo*", password: lt.PasswordOf("bob")}, wrong},
	)

	issuer.AddKey()
	issuer.WithdrawOldKeys()
	directory.Delete(lt.DNOf("bob"))
	rotated := token(lt.Claims{})
	expect(
		row{"token with a new key", rotated, in},
		row{"token with a revoked key", good, "not signed with a key"},
		row{"LDAP, user revoked", person("bob"), wrong},
	)

	t.Run("a session ends when its token does", func(t *testing.T) {
		expectEnd(t, b, protocols, token(lt.Claims{"exp": time.Now().Unix() + 6}), func() {})
	})

	established := open(t, b, "ann", lt.PasswordOf("ann"))
	issuer.Down.Store(true)
	issuer.AddKey()
	directory.Stop()
	expect(
		row{"token with a known key, issuer down", rotated, in},
		row{"token with a new key, issuer down", token(lt.Claims{}), away},
		row{"LDAP, directory down", person("ann"), away},
		row{"own user, both down", login{user: "local", password: "tomorrow's secret"}, in},
	)
	must(t, put(t, established, "Q"))
	expectNoSecrets(t, b, append(secrets, lt.SearchPassword)...)
}

func TestWhoGetsInByCertificate(t *testing.T) {
	t.Parallel()
	authority := lt.NewAuthority(t, "clients")
	own, protocols := authority.Issue("QM1"), append([]string{"grpc"}, transports...)
	script := write(t, "rights.mqsc", rights)
	b := brokertest.New(t, brokertest.Options{Binary: true, Mode: brokertest.Process, Listeners: transports, Args: []string{"--mqsc", script}})
	for _, protocol := range protocols {
		for key, file := range map[string]string{"cert": own.File, "key": own.KeyFile, "client_ca": authority.File, "crl": authority.CRLFile} {
			b.Options.Settings = append(b.Options.Settings, "transports."+protocol+".tls."+key+"="+file)
		}
	}
	succeeds(t, b.CLI("", "user", "add", "device", "--group", "apps", "--cert-name", "device", "--no-password", "--data", b.DataDir))
	showing := func(c *lt.Certificate) login { return login{tls: authority.Client(c)} }
	good, early, late := showing(authority.Issue("device")), authority.Issue("device").Revoke(), authority.Issue("device")
	b.Start()

	const noHandshake = "MQRC_"
	resuming := showing(late)
	expectRows(t, b, protocols,
		row{"certificate", good, in},
		row{"certificate to be revoked", resuming, in},
		row{"certificate of no user", showing(authority.Issue("other")), "no user has the certificate name"},
		row{"certificate expired", showing(authority.IssueUntil("device", time.Now().Add(-time.Minute))), noHandshake},
		row{"certificate with the wrong key", showing(lt.NewAuthority(t, "clients").Issue("device")), noHandshake},
		row{"certificate revoked before the start", showing(early), noHandshake},
	)
	t.Run("a connection ends when its certificate is revoked", func(t *testing.T) {
		bystander, err := clients["grpc"](t.Context(), b.Address("grpc"), good)
		must(t, err)
		defer bystander.close()
		expectEnd(t, b, protocols, resuming, func() { late.Revoke() })
		if bystander.isGone() {
			t.Error("another certificate's client was cut off")
		}
	})
	expectRows(t, b, protocols,
		row{"certificate revoked while running", resuming, noHandshake},
		row{"another certificate of the same name", good, in},
	)
}
