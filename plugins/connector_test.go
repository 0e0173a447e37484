package plugins

import (
	"context"
	"errors"
	"testing"

	"github.com/graftmq/graftmq/sdk"
)

// An idleTransport reports its addresses and does nothing.
type idleTransport struct{ addresses []string }

func (t idleTransport) Listen(context.Context) ([]string, error) { return t.addresses, nil }

func (idleTransport) Serve(ctx context.Context, _ sdk.Broker) error {
	<-ctx.Done()
	return nil
}

type idleConnector struct {
	idleTransport
	failure error
}

func (c idleConnector) Routes(context.Context) ([]sdk.Route, error) {
	return []sdk.Route{{Name: "only"}}, c.failure
}

// hostOf has the transport "idle", which is whatever installed is at each start.
func hostOf(t *testing.T, installed *sdk.Transport) *Host {
	h, err := New(t.Context(), Config{Mode: Linked, Builtins: Builtins{Transports: map[string]func(sdk.Environment) (sdk.Transport, error){
		"idle": func(sdk.Environment) (sdk.Transport, error) { return *installed, nil },
	}}})
	must(t, err)
	t.Cleanup(func() { h.Close() })
	return h
}

func TestOnlyAConnectorWithNoClientsHasAnIdentity(t *testing.T) {
	var installed sdk.Transport = idleConnector{idleTransport: idleTransport{[]string{"127.0.0.1:1"}}}
	h := hostOf(t, &installed)
	_, err := h.Listen(t.Context(), "idle")
	wantError(t, err, "a connector may have no clients")

	// One that listens on a Unix socket has no address either.
	installed = idleTransport{}
	transport, err := h.Listen(t.Context(), "idle")
	must(t, err)
	if transport.IsConnector() {
		t.Error("a transport with no routes is a connector")
	}
}

func TestAConnectorIsNotReplacedByAListener(t *testing.T) {
	var installed sdk.Transport = idleConnector{}
	h := hostOf(t, &installed)
	transport, err := h.Listen(t.Context(), "idle")
	must(t, err)
	installed = idleTransport{}
	status, err := h.Restart(t.Context(), "idle")
	wantError(t, err, "the old one is still serving", "between listening and connecting out")
	if !transport.IsConnector() || len(status.Routes) != 1 || !status.Healthy {
		t.Errorf("got %+v", status)
	}

	installed = idleConnector{failure: errors.New("it has lost count")}
	if status, err = h.Restart(t.Context(), "idle"); err != nil || status.Healthy || status.LastError != "it did not report its routes: it has lost count" {
		t.Errorf("got %+v, %v", status, err)
	}
}
