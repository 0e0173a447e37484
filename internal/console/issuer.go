package console

import (
	"context"
	"crypto/rand"
	"net/http"

	"github.com/graftmq/graftmq/sdk"
)

// An Issuer gives a token to a person at a browser. The issuer itself checks that redirect is the console's address.
type Issuer interface {
	// Begin returns the page to send the browser to, and a secret that the browser brings back with its code.
	Begin(ctx context.Context, redirect, state string) (page, verifier string, err error)
	Finish(ctx context.Context, redirect, code, verifier string) (token string, err error)
}

// A grant is what a browser has when it comes back from the issuer.
type grant struct{ Code, Verifier, Redirect string }

var errNoIssuer = sdk.Errorf(sdk.ReasonOptionsError, "this console signs in through no issuer")

func (c *Console) describeIssuer(w http.ResponseWriter, _ *http.Request) {
	_ = (&response{w: w}).reply(map[string]bool{"offered": c.options.Issuer != nil}) // There is nobody left to tell.
}

func (c *Console) beginSignIn(w http.ResponseWriter, r *http.Request) {
	out := &response{w: w}
	var asked struct{ Redirect string }
	var page, verifier string
	state, err := rand.Text(), readRequest(w, r, &asked)
	if err == nil && c.options.Issuer == nil {
		err = errNoIssuer
	}
	if err == nil {
		page, verifier, err = c.options.Issuer.Begin(r.Context(), asked.Redirect, state)
	}
	if err != nil {
		out.fail(err)
		return
	}
	_ = out.reply(map[string]string{"page": page, "state": state, "verifier": verifier}) // Nothing has been kept for it.
}

func (c *Console) redeemGrant(ctx context.Context, g grant) (login, error) {
	if c.options.Issuer == nil {
		return login{}, errNoIssuer
	}
	token, err := c.options.Issuer.Finish(ctx, g.Redirect, g.Code, g.Verifier)
	return login{password: token}, err
}
