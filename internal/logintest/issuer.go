// Package logintest has what tests of logins need, all on loopback: an OpenID Connect issuer, OpenLDAP's server, and a
// certificate authority.
package logintest

import (
	"crypto/rand"
	"crypto/rsa"
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"net/url"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/go-jose/go-jose/v4"
	"golang.org/x/oauth2"
)

// Audience is that of an issuer's tokens, and the id of its one client.
const Audience = "graftmq"

// Claims are those of a token. A nil value leaves a claim out.
type Claims map[string]any

// An Issuer signs tokens, and signs in whoever fills in its form.
type Issuer struct {
	*httptest.Server
	// Down makes it answer every request with 503.
	Down atomic.Bool
	// KeyFetches counts the requests for its keys.
	KeyFetches atomic.Int64

	t  testing.TB
	mu sync.Mutex
	// keys are published, and the last one signs.
	keys  []jose.JSONWebKey
	codes map[string]url.Values
}

// StartIssuer starts one with plain HTTP, which stops when the test ends.
func StartIssuer(t testing.TB) *Issuer { return startIssuer(t, httptest.NewServer) }

// StartSecureIssuer starts one with TLS.
func StartSecureIssuer(t testing.TB) *Issuer { return startIssuer(t, httptest.NewTLSServer) }

func startIssuer(t testing.TB, serve func(http.Handler) *httptest.Server) *Issuer {
	i := &Issuer{t: t, codes: map[string]url.Values{}}
	i.AddKey()
	routes := http.NewServeMux()
	routes.HandleFunc("GET /.well-known/openid-configuration", func(w http.ResponseWriter, _ *http.Request) {
		answer(w, Claims{"issuer": i.URL, "jwks_uri": i.URL + "/keys", "authorization_endpoint": i.URL + "/authorize", "token_endpoint": i.URL + "/token"})
	})
	routes.HandleFunc("GET /keys", i.serveKeys)
	routes.HandleFunc("/authorize", i.authorize)
	routes.HandleFunc("POST /token", i.exchange)
	i.Server = serve(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if i.Down.Load() {
			http.Error(w, "down", http.StatusServiceUnavailable)
			return
		}
		routes.ServeHTTP(w, r)
	}))
	t.Cleanup(i.Close)
	return i
}

func answer(w http.ResponseWriter, value any) {
	w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(value) // The caller sees a failure.
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// Settings are a broker's for the oidc plugin, without auth.plugins.
func (i *Issuer) Settings() []string {
	return []string{"auth.oidc.issuer=" + i.URL, "auth.oidc.audience=" + Audience}
}

func newKey(t testing.TB) jose.JSONWebKey {
	private, err := rsa.GenerateKey(rand.Reader, 2048)
	must(t, err)
	return jose.JSONWebKey{Key: private, KeyID: rand.Text(), Use: "sig"}
}

// AddKey publishes a new key beside the others, and signs with it from now on.
func (i *Issuer) AddKey() {
	key := newKey(i.t)
	i.mu.Lock()
	defer i.mu.Unlock()
	i.keys = append(i.keys, key)
}

// WithdrawOldKeys publishes only the latest.
func (i *Issuer) WithdrawOldKeys() {
	i.mu.Lock()
	defer i.mu.Unlock()
	i.keys = i.keys[len(i.keys)-1:]
}

func (i *Issuer) serveKeys(w http.ResponseWriter, _ *http.Request) {
	i.KeyFetches.Add(1)
	i.mu.Lock()
	defer i.mu.Unlock()
	keys := []any{Claims{"kty": "a kind that is yet to be invented"}}
	for _, key := range i.keys {
		keys = append(keys, key.Public())
	}
	answer(w, Claims{"keys": keys})
}

func (i *Issuer) signingKey() jose.JSONWebKey {
	i.mu.Lock()
	defer i.mu.Unlock()
	return i.keys[len(i.keys)-1]
}

// Token is good for an hour, unless claims say otherwise.
func (i *Issuer) Token(subject string, claims Claims) string {
	return i.sign(i.signingKey(), subject, claims)
}

// Forgery is like Token, but is signed with another key under the id of the issuer's.
func (i *Issuer) Forgery(subject string, claims Claims) string {
	key := newKey(i.t)
	key.KeyID = i.signingKey().KeyID
	return i.sign(key, subject, claims)
}

func (i *Issuer) sign(key jose.JSONWebKey, subject string, claims Claims) string {
	all := Claims{"iss": i.URL, "aud": Audience, "sub": subject, "exp": time.Now().Add(time.Hour).Unix(), "jti": rand.Text()}
	maps.Copy(all, claims)
	maps.DeleteFunc(all, func(_ string, value any) bool { return value == nil })
	payload, err := json.Marshal(all)
	must(i.t, err)
	signer, err := jose.NewSigner(jose.SigningKey{Algorithm: jose.RS256, Key: key}, nil)
	must(i.t, err)
	signed, err := signer.Sign(payload)
	must(i.t, err)
	token, err := signed.CompactSerialize()
	must(i.t, err)
	return token
}

const signInForm = `<!doctype html><title>Issuer</title><form method="post">
<label>Person <input name="person"></label> <label>Group <input name="group"></label> <label>Lifetime <input name="lifetime" value="1h"></label>
<button>Allow</button> <button name="error" value="access_denied">Deny</button></form>`

func (i *Issuer) authorize(w http.ResponseWriter, r *http.Request) {
	if r.FormValue("client_id") != Audience || r.FormValue("response_type") != "code" || r.FormValue("code_challenge_method") != "S256" {
		http.Error(w, "this is no request for a code with PKCE", http.StatusBadRequest)
		return
	}
	if r.Method == http.MethodGet {
		fmt.Fprint(w, signInForm)
		return
	}
	back := url.Values{"state": r.Form["state"], "error": r.Form["error"]}
	if !r.Form.Has("error") {
		back.Set("code", rand.Text())
		i.mu.Lock()
		i.codes[back.Get("code")] = r.Form
		i.mu.Unlock()
	}
	http.Redirect(w, r, r.FormValue("redirect_uri")+"?"+back.Encode(), http.StatusSeeOther)
}

func (i *Issuer) exchange(w http.ResponseWriter, r *http.Request) {
	i.mu.Lock()
	asked := i.codes[r.FormValue("code")]
	delete(i.codes, r.FormValue("code"))
	i.mu.Unlock()
	lifetime, err := time.ParseDuration(asked.Get("lifetime"))
	if err != nil || asked.Get("code_challenge") != oauth2.S256ChallengeFromVerifier(r.FormValue("code_verifier")) || asked.Get("redirect_uri") != r.FormValue("redirect_uri") {
		w.Header().Set("Content-Type", "application/json")
		w.WriteHeader(http.StatusBadRequest)
		answer(w, Claims{"error": "invalid_grant"})
		return
	}
	token := i.Token(asked.Get("person"), Claims{"groups": asked["group"], "nonce": asked.Get("nonce"), "exp": time.Now().Add(lifetime).Unix()})
	answer(w, Claims{"access_token": rand.Text(), "token_type": "Bearer", "id_token": token})
}
