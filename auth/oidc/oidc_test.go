package oidc_test

import (
	"encoding/base64"
	"encoding/pem"
	"fmt"
	"log/slog"
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/graftmq/graftmq/auth/oidc"
	"github.com/graftmq/graftmq/internal/logintest"
	"github.com/graftmq/graftmq/sdk"
	"github.com/graftmq/graftmq/sdk/authtest"
)

type claims = logintest.Claims

func environment(issuer string, more sdk.Settings) sdk.Environment {
	settings := sdk.Settings{"issuer": issuer, "audience": "another," + logintest.Audience}
	maps.Copy(settings, more)
	return sdk.Environment{Settings: settings, Log: slog.New(slog.DiscardHandler)}
}

// start returns a function that describes the plugin's answer to a token.
func start(t *testing.T, issuer string, more sdk.Settings) func(token string) string {
	t.Parallel()
	return plugin(t, issuer, more)
}

func plugin(t *testing.T, issuer string, more sdk.Settings) func(token string) string {
	p, err := oidc.New(environment(issuer, more))
	if err != nil {
		t.Fatal(err)
	}
	return func(token string) string {
		answer, err := p.Authenticate(t.Context(), sdk.Credentials{Password: token})
		if err != nil {
			return "failed: " + err.Error()
		}
		return fmt.Sprintf("%v %s%v %s", answer.Outcome, answer.User, answer.Groups, answer.Reason)
	}
}

func expect(t *testing.T, got, want string) {
	t.Helper()
	if !strings.Contains(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func eventually(t *testing.T, ask func(string) string, token, want string) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !strings.Contains(ask(token), want); time.Sleep(20 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("still %q, want %q", ask(token), want)
		}
	}
}

func TestConformance(t *testing.T) {
	t.Parallel()
	i := logintest.StartIssuer(t)
	authtest.Run(t, oidc.New, environment(i.URL, nil).Settings, []authtest.Sample{
		{Credentials: sdk.Credentials{Password: i.Token("ann", claims{"groups": []string{"shop"}})}, Want: sdk.AuthAccepted, As: "ann", Groups: []string{"shop"}},
		{Credentials: sdk.Credentials{Password: i.Token("ann", claims{"aud": "payroll"})}, Want: sdk.AuthRefused},
		{Credentials: sdk.Credentials{User: "ann", Password: "no token"}, Want: sdk.AuthUnknown},
	})
}

func TestClaims(t *testing.T) {
	i := logintest.StartIssuer(t)
	ask := start(t, i.URL, nil)
	payload := strings.Split(i.Token("ann", nil), ".")[1]
	withHeader := func(header string) string {
		return base64.RawURLEncoding.EncodeToString([]byte(header)) + "." + payload + "."
	}
	for token, want := range map[string]string{
		i.Token("ann", claims{"groups": []any{"a", 7, "b"}}):          "accepted ann[a b]",
		i.Token("ann", claims{"groups": "one"}):                       "accepted ann[one]",
		i.Token("ann", claims{"aud": []string{"payroll", "another"}}): "accepted ann[]",
		i.Token("ann", claims{"aud": nil}):                            "another audience",
		i.Token("ann", claims{"exp": nil}):                            "has expired",
		i.Token("ann", claims{"exp": time.Now().Unix() - 1}):          "has expired",
		i.Token("ann", claims{"nbf": time.Now().Unix() + 1800}):       "not valid yet",
		i.Token("", nil): `no claim "sub"`,
		i.Token("ann", claims{"iss": i.URL + "/"}):                     "unknown [] the token is not from",
		i.Token("ann", claims{"iss": map[string]any{"is": "no text"}}): "unknown",
		i.Forgery("ann", nil):                                          "not signed with a key",
		withHeader(`{"alg":"none"}`):                                   "not signed with a key",
		withHeader(`{"alg":"HS256"}`) + "AAAA":                         "not signed with a key",
	} {
		expect(t, ask(token), want)
	}

	ask = plugin(t, i.URL, sdk.Settings{"user_claim": "email", "groups_claim": "realm_access.roles"})
	roles := claims{"email": "ann@example.com", "groups": "no", "realm_access": claims{"roles": []string{"shop"}}}
	expect(t, ask(i.Token("1", roles)), "accepted ann@example.com[shop]")
	roles["email_verified"] = false
	expect(t, ask(i.Token("1", roles)), "not verified")
	ask = plugin(t, i.URL, sdk.Settings{"groups_claim": "https://example.com/groups"})
	expect(t, ask(i.Token("ann", claims{"https://example.com/groups": []string{"shop"}})), "accepted ann[shop]")
}

func TestKeysRotateWithNoRestart(t *testing.T) {
	i := logintest.StartIssuer(t)
	ask := start(t, i.URL, nil)
	watchful := plugin(t, i.URL, sdk.Settings{"keys_refresh": "1s"})
	old := i.Token("ann", nil)
	expect(t, ask(old)+watchful(old), "accepted ann[] accepted")
	i.AddKey()
	expect(t, ask(i.Token("ann", nil)), "accepted")
	expect(t, ask(old), "accepted")
	i.WithdrawOldKeys()
	eventually(t, watchful, old, "not signed with a key")
}

func TestKeysOutliveAnOutageOnlyForTheirGrace(t *testing.T) {
	i := logintest.StartIssuer(t)
	patient, strict := start(t, i.URL, sdk.Settings{"keys_refresh": "1s"}), plugin(t, i.URL, sdk.Settings{"keys_refresh": "1s", "keys_grace": "0s"})
	token := i.Token("ann", nil)
	expect(t, patient(token)+strict(token), "accepted ann[] accepted")
	i.Down.Store(true)
	eventually(t, strict, token, "failed")
	expect(t, patient(token), "accepted")
	i.Down.Store(false)
	eventually(t, strict, token, "accepted")
}

func TestForgeriesShareFetches(t *testing.T) {
	i := logintest.StartIssuer(t)
	ask, forged := start(t, i.URL, nil), i.Forgery("ann", nil)
	var forgers sync.WaitGroup
	for range 200 {
		forgers.Go(func() { expect(t, ask(forged), "refused") })
	}
	forgers.Wait()
	if fetches := i.KeyFetches.Load(); fetches > 20 {
		t.Errorf("the keys were fetched %d times", fetches)
	}
}

func TestOnlyAnIssuerOnLoopbackMayUsePlainHTTP(t *testing.T) {
	for issuer, allowed := range map[string]bool{
		"http://127.0.0.1:1": true, "http://localhost:1/a": true, "http://[::1]:1": true, "https://login.example": true,
		"http://login.example": false, "http://127.0.0.1.example": false, "login.example": false, "": false, "https://a:b@login.example": false,
	} {
		if _, err := oidc.New(environment(issuer, nil)); (err == nil) != allowed {
			t.Errorf("%q: %v", issuer, err)
		}
	}
	if _, err := oidc.New(environment("https://login.example", sdk.Settings{"audience": ""})); err == nil {
		t.Error("it started with no audience")
	}

	// The issuer is on loopback, and 0.0.0.0 leads there too, but is no loopback address.
	i := logintest.StartIssuer(t)
	var lax *httptest.Server
	lax = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprintf(w, `{"issuer": %q, "jwks_uri": %q}`, lax.URL, strings.Replace(i.URL, "127.0.0.1", "0.0.0.0", 1)+"/keys")
	}))
	defer lax.Close()
	expect(t, plugin(t, lax.URL, nil)(i.Token("ann", claims{"iss": lax.URL})), "is not https")
}

func TestTheIssuersCertificateIsChecked(t *testing.T) {
	i := logintest.StartSecureIssuer(t)
	expect(t, start(t, i.URL, nil)(i.Token("ann", nil)), "unknown authority")
	file := filepath.Join(t.TempDir(), "ca.pem")
	if err := os.WriteFile(file, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: i.Certificate().Raw}), 0o600); err != nil {
		t.Fatal(err)
	}
	expect(t, plugin(t, i.URL, sdk.Settings{"tls.ca": file})(i.Token("ann", nil)), "accepted")
}
