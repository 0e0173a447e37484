package client

import (
	"context"
	"time"

	"github.com/graftmq/graftmq/sdk"
)

// minRenewalPause keeps the last moments of a token that nothing replaces from being a flood of attempts.
const minRenewalPause = 100 * time.Millisecond

// password gives a token source's failure a reason that is retried, since the issuer may be back soon.
func (c *Client) password(ctx context.Context) (string, error) {
	if c.options.Token == nil {
		return c.options.Password, nil
	}
	ctx, cancel := context.WithTimeout(ctx, dialTimeout)
	defer cancel()
	token, err := c.options.Token(ctx)
	switch {
	case err != nil:
		return "", sdk.Errorf(sdk.ReasonBrokerUnavailable, "no token to log in with: %v", err)
	case token == "":
		return "", sdk.Errorf(sdk.ReasonBrokerUnavailable, "no token to log in with: Options.Token has returned an empty one")
	}
	return token, nil
}

// renewLogin tries each time that half of the login's remaining time has passed, until ctx ends.
func (c *Client) renewLogin(ctx context.Context, session sdk.Session) {
	renewer, renews := session.(sdk.Renewer)
	validFor := session.Info().LoginValidFor
	if !renews || validFor == 0 || c.options.Token == nil {
		return
	}
	for expires := time.Now().Add(validFor); ; {
		select {
		case <-ctx.Done():
			return
		case <-time.After(max(time.Until(expires)/2, minRenewalPause)):
		}
		token, err := c.password(ctx)
		if err == nil {
			validFor, err = renewer.Renew(ctx, token)
		}
		switch {
		case err == nil && validFor == 0, ctx.Err() != nil:
			return
		case err == nil:
			expires = time.Now().Add(validFor)
		default:
			c.options.Log.Warn("login not renewed; trying again", "left", time.Until(expires).Round(time.Millisecond), "error", err)
		}
	}
}
