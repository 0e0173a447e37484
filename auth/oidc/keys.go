package oidc

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"sync"
	"time"

	gooidc "github.com/coreos/go-oidc/v3/oidc"
	"github.com/go-jose/go-jose/v4"
)

const (
	// fetchGap is the least time between fetches, so that a flood of forged tokens is no flood for the issuer.
	fetchGap = time.Second
	// refreshPatience is how long a login waits for newer keys when the old ones would do.
	refreshPatience = 2 * time.Second
)

// algorithms are those with a public key. With any other, knowing the issuer's keys would be enough to sign.
var algorithms = []string{
	gooidc.RS256, gooidc.RS384, gooidc.RS512, gooidc.PS256, gooidc.PS384, gooidc.PS512, gooidc.ES256, gooidc.ES384, gooidc.ES512, gooidc.EdDSA,
}

// A keyRing has an issuer's signing keys. The library's own set would keep a withdrawn key for good, fetch for every forged
// token, and not tell an outage from a forgery.
type keyRing struct {
	issuer              *Issuer
	log                 *slog.Logger
	refreshAfter, grace time.Duration

	mu sync.Mutex
	// good is the latest fetch that succeeded, last the latest that has ended, and next the one to come. Any may be nil.
	good, last, next *fetch
}

// A fetch is one reading of the keys. Its fields are set once done is closed.
type fetch struct {
	done  chan struct{}
	began time.Time
	keys  []jose.JSONWebKey
	err   error
}

// current returns keys that are fresh or, while the issuer does not answer, within their grace.
func (r *keyRing) current(ctx context.Context) (*fetch, error) {
	r.mu.Lock()
	good, failing := r.good, r.last != r.good
	r.mu.Unlock()
	if good == nil || time.Since(good.began) > r.refreshAfter+r.grace {
		return r.await(ctx)
	}
	if time.Since(good.began) <= r.refreshAfter {
		return good, nil
	}
	if failing {
		r.upcoming()
		return good, nil
	}
	ctx, cancel := context.WithTimeout(ctx, refreshPatience)
	defer cancel()
	if fresh, err := r.await(ctx); err == nil {
		return fresh, nil
	}
	return good, nil
}

func (r *keyRing) await(ctx context.Context) (*fetch, error) {
	f := r.upcoming()
	select {
	case <-f.done:
		return f, f.err
	case <-ctx.Done():
		return nil, fmt.Errorf("the issuer %s has not given its keys in time", r.issuer.url)
	}
}

// upcoming returns the fetch that all callers share until it ends.
func (r *keyRing) upcoming() *fetch {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.next == nil {
		var pause time.Duration
		if r.last != nil {
			pause = fetchGap - time.Since(r.last.began)
		}
		f := &fetch{done: make(chan struct{})}
		r.next = f
		time.AfterFunc(pause, func() { r.run(f) })
	}
	return r.next
}

func (r *keyRing) run(f *fetch) {
	defer close(f.done)
	f.began = time.Now()
	f.keys, f.err = r.issuer.readKeys(context.Background())
	r.mu.Lock()
	defer r.mu.Unlock()
	if f.err == nil {
		r.good = f
	} else if r.good != nil && r.last == r.good {
		r.log.Warn("the issuer's keys cannot be refreshed", "old keys serve until", r.good.began.Add(r.refreshAfter+r.grace), "error", f.err)
	}
	r.last, r.next = f, nil
}

func (i *Issuer) readKeys(ctx context.Context) (keys []jose.JSONWebKey, _ error) {
	provider, err := i.discover(ctx)
	if err != nil {
		return nil, err
	}
	var configuration struct {
		KeysURL string `json:"jwks_uri"`
	}
	var set struct{ Keys []json.RawMessage }
	if err = provider.Claims(&configuration); err == nil {
		err = i.getJSON(ctx, configuration.KeysURL, &set)
	}
	if err != nil {
		return nil, fmt.Errorf("cannot read the keys of the issuer %s: %w", i.url, err)
	}
	for _, encoded := range set.Keys {
		// A key of a kind that is not known here must not spoil the others.
		var key jose.JSONWebKey
		if json.Unmarshal(encoded, &key) == nil && key.IsPublic() && key.Use != "enc" {
			keys = append(keys, key)
		}
	}
	return keys, nil
}

func (i *Issuer) getJSON(ctx context.Context, address string, into any) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, address, nil)
	if err != nil {
		return err
	}
	request.Header.Set("Cache-Control", "no-cache")
	response, err := i.client.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return fmt.Errorf("%s answers with the status %d", address, response.StatusCode)
	}
	return json.NewDecoder(response.Body).Decode(into)
}

// A signatureCheck is the [gooidc.KeySet] for one token. It keeps its outcome, of which the verifier returns only the text.
type signatureCheck struct {
	ring   *keyRing
	good   bool
	outage error
}

func (s *signatureCheck) VerifySignature(ctx context.Context, token string) ([]byte, error) {
	allowed := make([]jose.SignatureAlgorithm, len(algorithms))
	for i, name := range algorithms {
		allowed[i] = jose.SignatureAlgorithm(name)
	}
	signed, err := jose.ParseSignedCompact(token, allowed)
	if err != nil {
		return nil, err
	}
	arrived, id := time.Now(), signed.Signatures[0].Header.KeyID
	f, err := s.ring.current(ctx)
	for ; err == nil; f, err = s.ring.await(ctx) {
		for _, key := range f.keys {
			if id != "" && key.KeyID != id {
				continue
			}
			if payload, err := signed.Verify(key); err == nil {
				s.good = true
				return payload, nil
			}
		}
		// Only keys that were read after the token came can show that its key is not a new one.
		if !f.began.Before(arrived) {
			return nil, errors.New("no key fits")
		}
	}
	s.outage = err
	return nil, err
}
