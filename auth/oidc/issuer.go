package oidc

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"time"

	gooidc "github.com/coreos/go-oidc/v3/oidc"

	"github.com/graftmq/graftmq/auth/internal/setting"
	"github.com/graftmq/graftmq/sdk/tlsfiles"
)

const (
	requestTimeout   = 10 * time.Second
	maxResponseBytes = 1 << 20
)

// An Issuer is an OpenID Connect provider.
type Issuer struct {
	url       string
	client    *http.Client
	transport *http.Transport
	guard     guardedTransport
}

// NewIssuer checks an issuer's URL, and does not call it. Without caFile, its certificate must be from one of the system's authorities.
func NewIssuer(address, caFile string) (*Issuer, error) {
	if address == "" {
		return nil, errors.New(`the setting "issuer" is missing; give it the issuer's URL, such as https://login.example.com/realms/shop`)
	}
	parsed, err := url.Parse(address)
	if err != nil || parsed.Host == "" || parsed.User != nil || parsed.RawQuery != "" || parsed.Fragment != "" {
		return nil, errors.New(`the setting "issuer" must be a URL with no login, query or fragment, such as https://login.example.com/realms/shop`)
	}
	i := &Issuer{url: address, transport: http.DefaultTransport.(*http.Transport).Clone()}
	i.guard = guardedTransport{i.transport, setting.IsLoopback(parsed.Hostname())}
	if err := i.guard.allows(parsed); err != nil {
		return nil, fmt.Errorf(`the setting "issuer": %w`, err)
	}
	if i.transport.TLSClientConfig, err = (tlsfiles.Files{CA: caFile}).Load(); err != nil {
		return nil, fmt.Errorf("tls.ca: %w", err)
	}
	i.client = &http.Client{Transport: i.guard, Timeout: requestTimeout}
	return i, nil
}

func (i *Issuer) allows(address string) error {
	parsed, err := url.Parse(address)
	if err != nil {
		return err
	}
	return i.guard.allows(parsed)
}

// Close closes the idle connections.
func (i *Issuer) Close() { i.transport.CloseIdleConnections() }

func (i *Issuer) discover(ctx context.Context) (*gooidc.Provider, error) {
	provider, err := gooidc.NewProvider(gooidc.ClientContext(ctx, i.client), i.url)
	if err != nil {
		return nil, fmt.Errorf("cannot read the configuration of the issuer %s: %.500s", i.url, err.Error())
	}
	return provider, nil
}

// A guardedTransport holds every request to the rule of the issuer's own URL, so that neither its configuration nor a
// redirect leads to keys that anyone on the way could replace.
type guardedTransport struct {
	next             http.RoundTripper
	issuerOnLoopback bool
}

func (t guardedTransport) allows(u *url.URL) error {
	if u.Scheme == "https" || u.Scheme == "http" && t.issuerOnLoopback && setting.IsLoopback(u.Hostname()) {
		return nil
	}
	return fmt.Errorf("%s is not https, which only an issuer on loopback may do without", u.Redacted())
}

func (t guardedTransport) RoundTrip(request *http.Request) (*http.Response, error) {
	if err := t.allows(request.URL); err != nil {
		return nil, err
	}
	response, err := t.next.RoundTrip(request)
	if err == nil {
		response.Body = http.MaxBytesReader(nil, response.Body, maxResponseBytes)
	}
	return response, err
}
