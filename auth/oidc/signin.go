package oidc

import (
	"context"
	"errors"

	gooidc "github.com/coreos/go-oidc/v3/oidc"
	"golang.org/x/oauth2"

	"github.com/graftmq/graftmq/sdk"
)

// A SignIn gets a token for a person at a browser, by the authorization code flow with PKCE. It keeps nothing between its two
// steps: the browser holds the verifier. The token is then a login like any other, which an auth plugin must accept.
type SignIn struct {
	Issuer *Issuer
	// ClientSecret is empty for a public client.
	ClientID, ClientSecret string
	Scopes                 []string
}

func (s SignIn) client(ctx context.Context, redirectURL string) (*oauth2.Config, error) {
	provider, err := s.Issuer.discover(ctx)
	if err != nil {
		return nil, sdk.Errorf(sdk.ReasonBrokerUnavailable, "%v", err)
	}
	endpoint := provider.Endpoint()
	if s.ClientSecret == "" {
		endpoint.AuthStyle = oauth2.AuthStyleInParams
	}
	return &oauth2.Config{ClientID: s.ClientID, ClientSecret: s.ClientSecret, Endpoint: endpoint, RedirectURL: redirectURL, Scopes: s.Scopes}, nil
}

// nonceOf ties a token to the browser that holds the verifier, also at an issuer that ignores PKCE.
func nonceOf(verifier string) string { return oauth2.S256ChallengeFromVerifier("nonce " + verifier) }

// Begin returns the issuer's page to send a browser to, and a secret for that browser to bring back with its code.
func (s SignIn) Begin(ctx context.Context, redirectURL, state string) (page, verifier string, _ error) {
	client, err := s.client(ctx, redirectURL)
	if err != nil {
		return "", "", err
	}
	if err := s.Issuer.allows(client.Endpoint.AuthURL); err != nil {
		return "", "", sdk.Errorf(sdk.ReasonBrokerUnavailable, "the issuer's authorization_endpoint: %v", err)
	}
	verifier = oauth2.GenerateVerifier()
	return client.AuthCodeURL(state, oauth2.S256ChallengeOption(verifier), gooidc.Nonce(nonceOf(verifier))), verifier, nil
}

// Finish exchanges the code that the browser came back with for an ID token.
func (s SignIn) Finish(ctx context.Context, redirectURL, code, verifier string) (token string, _ error) {
	client, err := s.client(ctx, redirectURL)
	if err != nil {
		return "", err
	}
	granted, err := client.Exchange(gooidc.ClientContext(ctx, s.Issuer.client), code, oauth2.VerifierOption(verifier))
	if refusal, refused := errors.AsType[*oauth2.RetrieveError](err); refused {
		// The rest of its answer may quote the code or the secret.
		return "", sdk.Errorf(sdk.ReasonNotAuthorized, "the issuer has refused the sign-in with the status %d and the error %.60q", refusal.Response.StatusCode, refusal.ErrorCode)
	} else if err != nil {
		return "", sdk.Errorf(sdk.ReasonBrokerUnavailable, "the issuer has not given a token: %v", err)
	}
	token, _ = granted.Extra("id_token").(string)
	if c, _ := claimsOf(token); c["nonce"] != nonceOf(verifier) {
		return "", sdk.Errorf(sdk.ReasonNotAuthorized, "the issuer has given no ID token for this sign-in; its scopes must include openid")
	}
	return token, nil
}
