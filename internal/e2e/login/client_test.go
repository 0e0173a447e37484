package login_test

import (
	"context"
	"errors"
	"sync/atomic"
	"testing"
	"time"

	"github.com/graftmq/graftmq/internal/brokertest"
	lt "github.com/graftmq/graftmq/internal/logintest"
	"github.com/graftmq/graftmq/sdk"
	"github.com/graftmq/graftmq/sdk/client"
)

func TestTheGoClientRenewsInTime(t *testing.T) {
	b, issuer := withIssuer(t, brokertest.Linked)
	brief := func() string { return issuer.Token("ann", lt.Claims{"groups": "apps", "exp": time.Now().Unix() + 6}) }
	var calls atomic.Int64
	var down atomic.Bool
	c := b.ClientWith(client.Options{Token: func(context.Context) (string, error) {
		if calls.Add(1) == 2 || down.Load() {
			return "", errors.New("the issuer is away")
		}
		return brief(), nil
	}})
	first := c.Info().ID
	// A later token than the client's first has run out, and the client still has its session.
	refused(t, ending(t, open(t, b, "", brief())), sdk.ReasonNotAuthorized, "has expired")
	must(t, c.Put(t.Context(), "Q", sdk.Message{}))
	if c.Info().ID != first {
		t.Error("the client has had to connect again")
	}

	down.Store(true)
	brokertest.Eventually(t, "the session has ended", func() bool { return len(b.Display("DISPLAY CONN('"+first+"')")) == 0 })
	down.Store(false)
	brokertest.Eventually(t, "the client is back", func() bool { return c.Info().ID != first })
	must(t, c.Put(t.Context(), "Q", sdk.Message{}))
}
