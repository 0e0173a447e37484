package auth_test

import (
	"strings"
	"testing"

	"github.com/graftmq/graftmq/internal/auth"
	"github.com/graftmq/graftmq/internal/broker"
	"github.com/graftmq/graftmq/internal/rights"
	"github.com/graftmq/graftmq/sdk"
	"github.com/graftmq/graftmq/storage/memory"
)

func TestAPluginIsOnlyItself(t *testing.T) {
	store, err := memory.New(sdk.Environment{})
	if err != nil {
		t.Fatal(err)
	}
	b, a, err := auth.Open(t.Context(), broker.Options{Name: "QM1", Store: store}, nil)
	if err != nil {
		t.Fatal(err)
	}
	defer b.Close(t.Context())
	a.SetPolicy(auth.Policy{Access: auth.OpenToAccount})
	for _, name := range []string{"plugin:bridge", "nobody"} {
		if err := a.SetGrant(t.Context(), auth.Key{ObjectType: rights.ObjectQueue, Profile: "Q", Entity: auth.Entity{Name: name}}, []string{"PUT"}, nil); err != nil {
			t.Fatal(err)
		}
	}
	for user, want := range map[string]bool{"plugin:bridge": true, "plugin:other": false, "nobody": false} {
		if a.Allows(user, rights.Put, rights.Queue("Q")) != want {
			t.Errorf("%s may put: want %t", user, want)
		}
	}
	if who, err := a.PluginLogin("other", sdk.ConnectOptions{}); err != nil || who != (rights.Principal{User: "plugin:other"}) {
		t.Errorf("got %+v, %v", who, err)
	}
	if _, err := a.PluginLogin("other", sdk.ConnectOptions{User: "plugin:bridge"}); sdk.ReasonOf(err) != sdk.ReasonNotAuthorized {
		t.Errorf("one plugin named another, and got %v", err)
	}

	// An earlier release could store a user of that name.
	if err := a.Adopt(t.Context(), auth.Standing{Who: rights.Principal{User: "plugin:bridge"}}); err != nil {
		t.Fatal(err)
	}
	if _, err := a.PluginLogin("bridge", sdk.ConnectOptions{}); err == nil || !strings.Contains(err.Error(), "graftmq user remove") {
		t.Errorf("the plugin shares its name with a user, and got %v", err)
	}
}
