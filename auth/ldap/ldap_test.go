package ldap_test

import (
	"fmt"
	"io"
	"log/slog"
	"maps"
	"net"
	"slices"
	"strings"
	"testing"

	"github.com/graftmq/graftmq/auth/ldap"
	lt "github.com/graftmq/graftmq/internal/logintest"
	"github.com/graftmq/graftmq/sdk"
	"github.com/graftmq/graftmq/sdk/authtest"
)

const odd = `o*(d)\,d`

func startDirectory(t *testing.T) *lt.Directory {
	t.Parallel()
	return lt.StartDirectory(t,
		lt.Person("ann", "mail: ann@example.com", "memberOf: cn=shop,"+lt.Groups, "memberOf: "+lt.DNOf("bob")),
		lt.Person("bob", "employeeType: left"), lt.Person("cy"), lt.Person(odd),
		strings.Replace(lt.Group("shop", lt.DNOf("ann"), lt.DNOf(odd), "cn=staff,"+lt.Groups), "\n\n", "\ncn: admins\nmemberOf: cn=staff,"+lt.Groups+"\n\n", 1),
		lt.Group("staff", "cn=shop,"+lt.Groups),
		"dn: cn=unix,"+lt.Groups+"\nobjectClass: posixGroup\ncn: unix\ngidNumber: 1\nmemberUid: ann\n\n")
}

func newPlugin(d *lt.Directory, more sdk.Settings) (sdk.Authenticator, error) {
	settings := d.PluginSettings()
	maps.Copy(settings, more)
	return ldap.New(sdk.Environment{Settings: settings, Log: slog.New(slog.DiscardHandler)})
}

// start returns a function that expects the description of an answer to hold some words.
func start(t *testing.T, d *lt.Directory, more sdk.Settings) func(user, password, want string) {
	p, err := newPlugin(d, more)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { p.(io.Closer).Close() })
	return func(user, password, want string) {
		t.Helper()
		answer, err := p.Authenticate(t.Context(), sdk.Credentials{User: user, Password: password})
		got := fmt.Sprintf("%v %s%v", answer.Outcome, answer.User, slices.Sorted(slices.Values(answer.Groups)))
		if err != nil {
			got = "failed: " + err.Error()
		}
		if !strings.Contains(got, want) {
			t.Errorf("%q with %v: got %q, want %q", user, more, got, want)
		}
	}
}

var anns = lt.PasswordOf("ann")

func TestConformance(t *testing.T) {
	authtest.Run(t, ldap.New, startDirectory(t).PluginSettings(), []authtest.Sample{
		{Credentials: sdk.Credentials{User: "ann", Password: anns}, Want: sdk.AuthAccepted, As: "ann", Groups: []string{"shop"}},
		{Credentials: sdk.Credentials{User: "bob", Password: anns}, Want: sdk.AuthRefused},
		{Credentials: sdk.Credentials{User: "nobody", Password: anns}, Want: sdk.AuthUnknown},
	})
}

func TestSearchAndBind(t *testing.T) {
	d := startDirectory(t)
	expect := start(t, d, sdk.Settings{"user_attribute": "uid,mail", "user_filter": "(!(employeeType=left))"})
	for _, spelling := range []string{"ann", "ANN", "ann@example.com", "mail=ann@example.com", lt.DNOf("ann")} {
		expect(spelling, anns, "accepted ann[")
	}
	expect("ann", "wrong", "refused")
	expect("bob", lt.PasswordOf("bob"), "unknown")
	expect(lt.DNOf("bob"), lt.PasswordOf("bob"), "unknown")
	expect(lt.DNOf("nobody"), anns, "unknown")
	expect(lt.SearchDN, lt.SearchPassword, "unknown")

	// All the people have one surname.
	start(t, d, sdk.Settings{"user_attribute": "sn"})("Smith", anns, "refused")
	start(t, d, sdk.Settings{"name_attribute": "sn"})("ann", anns, "refused")
	start(t, d, sdk.Settings{"name_attribute": "mail"})("ann", anns, "accepted ann@example.com[")
	start(t, d, sdk.Settings{"bind_password": "wrong"})("ann", anns, "binding as the search account")
}

func TestAnEmptyPasswordNeverBinds(t *testing.T) {
	d := startDirectory(t)
	expect := start(t, d, nil)
	expect("ann", "", "unknown")
	// With the server gone, any attempt to reach it would be a failure.
	d.Stop()
	for _, password := range []string{"", "\x00", "eyJ0.eyJ0.a-token-is-not-for-the-directory"} {
		expect("ann", password, "unknown")
	}
	expect("ann", anns, "failed")
}

func TestANameStaysTextInAFilter(t *testing.T) {
	expect := start(t, startDirectory(t), nil)
	for _, name := range []string{"*", "an*", "ann)(uid=ann", "x)(|(uid=ann)", `\61nn`, "uid=an*", "mail=ann@example.com"} {
		expect(name, anns, "unknown")
	}
	expect(odd, lt.PasswordOf(odd), "accepted "+odd+"[shop]")
}

func TestGroups(t *testing.T) {
	d := startDirectory(t)
	for _, test := range []struct {
		settings sdk.Settings
		want     string
	}{
		{nil, "[shop]"},
		{sdk.Settings{"nested_groups": "true"}, "[shop staff]"},
		{sdk.Settings{"groups": "member_of"}, "[shop]"},
		{sdk.Settings{"groups": "member_of", "nested_groups": "true"}, "[shop staff]"},
		{sdk.Settings{"groups": "member_uid"}, "[unix]"},
		{sdk.Settings{"groups": "none"}, "[]"},
		{sdk.Settings{"group_class": "posixGroup"}, "[]"},
		{sdk.Settings{"group_attribute": "dn"}, "[cn=shop," + lt.Groups + "]"},
	} {
		start(t, d, test.settings)("ann", anns, "accepted ann"+test.want)
	}
}

func TestTLS(t *testing.T) {
	d := startDirectory(t)
	stranger := lt.NewAuthority(t, "stranger")
	for _, settings := range []sdk.Settings{{"urls": "ldaps://" + d.SecureAddress}, {"start_tls": "true"}} {
		settings["tls.ca"] = d.Authority.File
		start(t, d, settings)("ann", anns, "accepted")
		settings["tls.ca"] = stranger.File
		start(t, d, settings)("ann", anns, "unknown authority")
	}
	d.Certificate.Revoke()
	start(t, d, sdk.Settings{"start_tls": "true", "tls.ca": d.Authority.File, "tls.crl": d.Authority.CRLFile})("ann", anns, "has been revoked")
}

func TestSeveralServers(t *testing.T) {
	first := startDirectory(t)
	second := lt.StartDirectory(t, lt.Person("ann"))
	silent, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer silent.Close()
	urls := strings.Join([]string{lt.FreeAddress(t), silent.Addr().String(), first.Address, second.Address}, ",ldap://")
	expect := start(t, first, sdk.Settings{"urls": "ldap://" + urls, "connections": "1"})
	expect("ann", anns, "accepted ann[shop]")
	// Connections that a server has dropped are made again.
	first.Stop()
	first.Start()
	expect("ann", anns, "accepted ann[shop]")
	first.Stop()
	expect("ann", anns, "accepted ann[]")
}

func TestBadSettings(t *testing.T) {
	for want, settings := range map[string]sdk.Settings{
		"as they are":      {"urls": "ldap://ldap.example"},
		`"urls" is miss`:   {"urls": ""},
		"no login or path": {"urls": "ldaps://ldap.example/dc=example"},
		"has no password":  {"bind_password": ""},
		"must be a DN":     {"user_base": "people"},
		`"group_base"`:     {"groups": "member_of", "group_base": ""},
		"one filter":       {"user_filter": "a=b)("},
		"of an attribute":  {"user_attribute": "uid=*)(cn"},
	} {
		if _, err := newPlugin(&lt.Directory{Address: "127.0.0.1:1"}, settings); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%v: %v", settings, err)
		}
	}
}
