package transporttest_test

import (
	"context"
	"os"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/graftmq/graftmq/sdk"
	"github.com/graftmq/graftmq/sdk/host"
	"github.com/graftmq/graftmq/sdk/transporttest"
)

// A connector keeps one session open, with the flaw that it is given, if any.
type connector struct {
	flaw  flaw
	mu    sync.Mutex
	route sdk.Route
}

func (f flaw) newConnector(sdk.Environment) (sdk.Transport, error) {
	return &connector{flaw: f, route: sdk.Route{Name: "only", State: sdk.RouteStarting}}, nil
}

func (c *connector) Listen(context.Context) ([]string, error) {
	if c.flaw == "listens" {
		return []string{"127.0.0.1:1"}, nil
	}
	return nil, nil
}

func (c *connector) Routes(context.Context) ([]sdk.Route, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	switch c.flaw {
	case "repeats a name":
		return []sdk.Route{c.route, c.route}, nil
	case "always says running":
		c.route.State = sdk.RouteRunning
	}
	return []sdk.Route{c.route}, nil
}

func (c *connector) Serve(ctx context.Context, broker sdk.Broker) error {
	for ctx.Err() == nil {
		err := c.attempt(ctx, broker)
		if c.flaw == "gives up" {
			return err
		}
		c.mu.Lock()
		c.route.State, c.route.LastError = sdk.RouteRetrying, err.Error()
		c.mu.Unlock()
		if c.flaw != "never pauses" {
			time.Sleep(50 * time.Millisecond)
		}
	}
	return nil
}

func (c *connector) attempt(ctx context.Context, broker sdk.Broker) error {
	options := sdk.ConnectOptions{Protocol: "test"}
	if c.flaw == "logs in" {
		options.User = "admin"
	}
	session, err := broker.Connect(ctx, options)
	if err != nil {
		return err
	}
	if c.flaw != "leaves sessions open" {
		defer session.Close(context.Background(), sdk.CloseOptions{})
	}
	_, err = session.Receive(ctx)
	return err
}

func TestSoundConnectorPassesEveryCheck(t *testing.T) {
	t.Parallel()
	process := host.Command{Path: os.Args[0], Env: []string{"CONNECTOR_FLAW="}}
	for _, check := range append(transporttest.ConnectorChecks(flaw("").newConnector, nil), transporttest.ConnectorProcessChecks(process, nil)...) {
		if result := check.Run(t.Context()); result.Err != nil || result.Skipped != "" {
			t.Errorf("%+v", result)
		}
	}
}

func TestConnectorsFlawsAreFound(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		flaw        flaw
		check, want string
	}{
		{"listens", "it listens nowhere", "a connector returns neither"},
		{"repeats a name", "it describes", "a name of its own"},
		{"logs in", "its sessions", "it gave a login"},
		{"never pauses", "it reports", "pause between attempts"},
		{"always says running", "it reports", "no route is retrying"},
		{"gives up", "it reports", "stopped serving by itself"},
		{"gives up", "it opens another", "stopped serving by itself"},
		{"leaves sessions open", "it closes", "still open"},
	} {
		var err error
		for _, check := range transporttest.ConnectorChecks(c.flaw.newConnector, nil) {
			if strings.HasPrefix(check.Name, c.check) {
				err = check.Run(t.Context()).Err
			}
		}
		if err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("a connector that %s got %v from the check %q", c.flaw, err, c.check)
		}
	}
}

func TestAListenerIsNoConnector(t *testing.T) {
	t.Parallel()
	listener := host.Command{Path: os.Args[0], Env: []string{"FLAW="}}
	if err := transporttest.ConnectorProcessChecks(listener, nil)[0].Run(t.Context()).Err; err == nil || !strings.Contains(err.Error(), "no Routes") {
		t.Errorf("got %v", err)
	}
}
