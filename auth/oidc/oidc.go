// Package oidc is the auth plugin for the JSON Web Tokens of an OpenID Connect issuer. docs/oidc.md is its manual.
package oidc

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"slices"
	"strings"
	"time"

	gooidc "github.com/coreos/go-oidc/v3/oidc"

	"github.com/graftmq/graftmq/auth/internal/setting"
	"github.com/graftmq/graftmq/sdk"
)

type authenticator struct {
	keys                   *keyRing
	audiences              []string
	userClaim, groupsClaim string
	reuse                  time.Duration
}

// New returns the plugin. It first calls the issuer at a login, so that a broker starts while its issuer is down.
func New(env sdk.Environment) (sdk.Authenticator, error) {
	a := &authenticator{keys: &keyRing{log: env.Log}}
	var issuerURL, audiences, caFile string
	err := env.Settings.Parse(func(flags *flag.FlagSet) {
		flags.StringVar(&issuerURL, "issuer", "", "the issuer's URL, exactly as its tokens have it")
		flags.StringVar(&audiences, "audience", "", "the audiences, of which a token must name one")
		flags.StringVar(&a.userClaim, "user_claim", "sub", "the claim that names the user")
		flags.StringVar(&a.groupsClaim, "groups_claim", "groups", "the claim that lists the groups, or nothing for none")
		flags.StringVar(&caFile, "tls.ca", "", "a PEM file with the authorities of the issuer's certificate")
		flags.DurationVar(&a.keys.refreshAfter, "keys_refresh", time.Minute, "the age at which the issuer's keys are fetched again")
		flags.DurationVar(&a.keys.grace, "keys_grace", time.Hour, "how much longer they serve while the issuer does not answer")
		setting.DeclareReuse(flags, &a.reuse)
	})
	switch a.audiences = setting.List(audiences); {
	case err != nil:
		return nil, err
	case len(a.audiences) == 0:
		return nil, errors.New(`the setting "audience" is missing; without it, a token for any other service would log in here`)
	case a.userClaim == "":
		return nil, errors.New(`the setting "user_claim" is empty; name a claim, such as sub`)
	case a.keys.refreshAfter < fetchGap || a.keys.grace < 0:
		return nil, fmt.Errorf(`the setting "keys_refresh" must be at least %v, and "keys_grace" cannot be negative`, fetchGap)
	}
	if a.keys.issuer, err = NewIssuer(issuerURL, caFile); err != nil {
		return nil, err
	}
	return a, nil
}

func (a *authenticator) Close() error {
	a.keys.issuer.Close()
	return nil
}

func (a *authenticator) Authenticate(ctx context.Context, c sdk.Credentials) (sdk.Authentication, error) {
	// The claims are not yet verified here. All that they decide is whether the token is this plugin's to judge.
	unverified, isToken := claimsOf(c.Password)
	switch {
	case !isToken:
		return sdk.Authentication{ReuseFor: a.reuse}, nil
	case unverified["iss"] != a.keys.issuer.url:
		return sdk.Authentication{Reason: "the token is not from the issuer " + a.keys.issuer.url, ReuseFor: a.reuse}, nil
	}

	signature := &signatureCheck{ring: a.keys}
	verifier := gooidc.NewVerifier(a.keys.issuer.url, signature, &gooidc.Config{SupportedSigningAlgs: algorithms, SkipClientIDCheck: true})
	token, err := verifier.Verify(ctx, c.Password)
	// The library's errors quote parts of the token, so they are not passed on.
	switch _, expired := errors.AsType[*gooidc.TokenExpiredError](err); {
	case signature.outage != nil:
		return sdk.Authentication{}, signature.outage
	case !signature.good:
		return refusal("the token is not signed with a key of its issuer")
	case expired:
		return refusal("the token has expired, or does not say when it does")
	case err != nil:
		return refusal("the token is not valid yet, or its claims are malformed")
	case !slices.ContainsFunc(token.Audience, func(audience string) bool { return slices.Contains(a.audiences, audience) }):
		return refusal("the token is for another audience")
	}
	var verified claims
	if err := token.Claims(&verified); err != nil {
		return refusal("the token's claims are malformed")
	}
	return a.identify(verified, token.Expiry)
}

func (a *authenticator) identify(c claims, expiry time.Time) (sdk.Authentication, error) {
	user, _ := c.find(a.userClaim).(string)
	switch verified, stated := c["email_verified"]; {
	case user == "":
		return refusal(fmt.Sprintf("the token has no claim %q with text to name its user", a.userClaim))
	case a.userClaim == "email" && stated && verified != true && verified != "true":
		return refusal("the issuer has not verified the token's email address")
	}
	answer := sdk.Authentication{Outcome: sdk.AuthAccepted, User: user, Until: expiry, ReuseFor: a.reuse}
	switch groups := c.find(a.groupsClaim).(type) {
	case string:
		answer.Groups = []string{groups}
	case []any:
		for _, group := range groups {
			if name, isText := group.(string); isText {
				answer.Groups = append(answer.Groups, name)
			}
		}
	}
	return answer, nil
}

func refusal(reason string) (sdk.Authentication, error) {
	return sdk.Authentication{Outcome: sdk.AuthRefused, Reason: reason}, nil
}

type claims map[string]any

// claimsOf reads a token without verifying it.
func claimsOf(token string) (c claims, isToken bool) {
	parts := strings.SplitN(token, ".", 4)
	if len(parts) != 3 {
		return nil, false
	}
	payload, err := base64.RawURLEncoding.DecodeString(parts[1])
	isToken = err == nil && json.Unmarshal(payload, &c) == nil
	return c, isToken
}

// find takes a name as it is, since many are URLs, and otherwise as a path such as realm_access.roles.
func (c claims) find(name string) any {
	if value, exists := c[name]; exists && name != "" {
		return value
	}
	first, rest, nested := strings.Cut(name, ".")
	if inner, isObject := c[first].(map[string]any); nested && isObject {
		return claims(inner).find(rest)
	}
	return nil
}
