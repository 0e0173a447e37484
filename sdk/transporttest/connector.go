package transporttest

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/graftmq/graftmq/sdk"
)

var connectorRules = []rule{
	{"it listens nowhere, and stops even if it never served", listensNowhere},
	{"it describes its routes, before it serves and while it does", describesRoutes},
	{"its sessions name their protocol, and give no login", givesNoLogin},
	{"it reports a broker's refusal, and tries again after a pause", outlastsRefusal},
	{"it opens another session when the broker ends one", reopensSessions},
	{"it closes its sessions when it stops", closesSessions},
}

// A connectorBroker has every queue, and takes no message. It notes each attempt to connect.
type connectorBroker struct {
	broker
	// loginRefusal, unless nil, is the answer to Connect.
	loginRefusal error

	noting   sync.Mutex
	attempts []sdk.ConnectOptions
	sessions []*session
}

func (b *connectorBroker) Connect(ctx context.Context, options sdk.ConnectOptions) (sdk.Session, error) {
	b.noting.Lock()
	defer b.noting.Unlock()
	if b.attempts = append(b.attempts, options); b.loginRefusal != nil {
		return nil, b.loginRefusal
	}
	opened, err := b.broker.Connect(ctx, options)
	b.sessions = append(b.sessions, opened.(*session))
	return connectorSession{opened.(*session)}, err
}

func (b *connectorBroker) noted() ([]sdk.ConnectOptions, []*session) {
	b.noting.Lock()
	defer b.noting.Unlock()
	return slices.Clone(b.attempts), slices.Clone(b.sessions)
}

func (b *connectorBroker) attemptCount() int {
	attempts, _ := b.noted()
	return len(attempts)
}

type connectorSession struct{ *session }

func (s connectorSession) Consume(_ context.Context, _ sdk.Source, options sdk.ConsumerOptions) (sdk.ConsumerID, error) {
	s.broker.mu.Lock()
	defer s.broker.mu.Unlock()
	return s.addConsumer(options), nil
}

func (connectorSession) Resolve(_ context.Context, to sdk.Destination) (sdk.Destination, error) {
	return to, nil
}

// A connection is a connector that is serving, and has asked its broker for a session.
type connection struct {
	server
	connector sdk.Connector
	broker    *connectorBroker
}

func (t *trial) createConnector() (sdk.Connector, error) {
	transport, err := t.create("")
	if err != nil {
		return nil, err
	}
	connector, ok := transport.(sdk.Connector)
	if !ok {
		return nil, errors.New("it has no Routes, so the broker would take it for a listener and ask its sessions for a login")
	}
	if addresses, err := connector.Listen(t.ctx); err != nil || len(addresses) > 0 {
		return nil, fmt.Errorf("its Listen returned %q and the error %v; a connector returns neither", addresses, err) //nolint:errorlint // It may be nil.
	}
	return connector, nil
}

func (t *trial) connect(loginRefusal error) (*connection, error) {
	connector, err := t.createConnector()
	if err != nil {
		return nil, err
	}
	return t.serveConnector(connector, loginRefusal)
}

func (t *trial) serveConnector(connector sdk.Connector, loginRefusal error) (*connection, error) {
	c := &connection{connector: connector, broker: &connectorBroker{loginRefusal: loginRefusal}}
	c.broker.refuseSends(sdk.Errorf(sdk.ReasonPutInhibited, "the conformance suite takes no message"))
	t.run(connector, &c.server, c.broker)
	return c, t.awaitAttempts(c, 1, "it to open a session; if it first waits for the other system, give it the settings of one that answers")
}

// awaitAttempts gives up at once on a connector that has stopped serving.
func (t *trial) awaitAttempts(c *connection, count int, what string) error {
	err := t.await(what, func() bool { return c.hasEnded() || c.broker.attemptCount() >= count })
	if c.hasEnded() {
		return c.stop()
	}
	return err
}

func (s *server) hasEnded() bool {
	select {
	case <-s.ended:
		return true
	default:
		return false
	}
}

func listensNowhere(t *trial) error {
	connector, err := t.createConnector()
	if err != nil {
		return err
	}
	ended, cancel := context.WithCancel(t.ctx)
	cancel()
	if err := connector.Serve(ended, &connectorBroker{}); err != nil {
		return fmt.Errorf("serving with a context that has ended: %w", err)
	}
	return nil
}

func describesRoutes(t *trial) error {
	connector, err := t.createConnector()
	if err != nil {
		return err
	}
	if _, err := t.routes(connector); err != nil {
		return fmt.Errorf("before Serve: %w", err)
	}
	if _, err := t.serveConnector(connector, nil); err != nil {
		return err
	}
	_, err = t.routes(connector)
	return err
}

// routes fails for those that the broker could not show.
func (t *trial) routes(connector sdk.Connector) ([]sdk.Route, error) {
	routes, err := connector.Routes(t.ctx)
	if err != nil {
		return nil, fmt.Errorf("asking for its routes: %w", err)
	}
	if len(routes) == 0 {
		return nil, errors.New("it has no route, so an operator could not tell whether it works")
	}
	states := []sdk.RouteState{sdk.RouteStarting, sdk.RouteRunning, sdk.RouteBlocked, sdk.RouteRetrying}
	for i, r := range routes {
		if r.Name == "" || slices.ContainsFunc(routes[:i], func(other sdk.Route) bool { return other.Name == r.Name }) {
			return nil, fmt.Errorf("a route is called %q; each needs a name of its own, which labels its metrics", r.Name)
		}
		if !slices.Contains(states, r.State) {
			return nil, fmt.Errorf("route %s is in the state %q, which is none of %q", r.Name, r.State, states)
		}
	}
	return routes, nil
}

func givesNoLogin(t *trial) error {
	c, err := t.connect(nil)
	if err != nil {
		return err
	}
	time.Sleep(grace) // It may have more sessions to open.
	attempts, _ := c.broker.noted()
	for _, o := range attempts {
		if o.User != "" || o.Password != "" || o.Certificate != nil {
			return errors.New("it gave a login, which the broker refuses: a connector acts as the user plugin:NAME")
		}
		if o.Protocol == "" {
			return errors.New("it connected with no Protocol, which DISPLAY CONN and traces show")
		}
	}
	return nil
}

func outlastsRefusal(t *trial) error {
	// More than this for each route, within the grace, is a loop with no pause.
	const mostAttempts = 20
	c, err := t.connect(sdk.Errorf(sdk.ReasonNotAuthorized, "the plugin has not been granted CONNECT"))
	if err != nil {
		return err
	}
	before, began := c.broker.attemptCount(), time.Now()
	time.Sleep(grace)
	attempts, took := c.broker.attemptCount()-before, time.Since(began)
	routes, err := t.routes(c.connector)
	if err != nil {
		return err
	}
	if attempts > mostAttempts*len(routes)*int(took/grace) {
		return fmt.Errorf("it tried to connect %d times in %v, and each refusal is a line in the audit log; pause between attempts", attempts, took)
	}
	if err := t.awaitAttempts(c, c.broker.attemptCount()+1, "it to try again after a refusal"); err != nil {
		return err
	}
	routes, err = t.routes(c.connector)
	if err == nil && !slices.ContainsFunc(routes, func(r sdk.Route) bool { return r.State == sdk.RouteRetrying && r.LastError != "" }) {
		return errors.New("the broker refused its session, and no route is retrying with a LastError")
	}
	return err
}

func reopensSessions(t *trial) error {
	c, err := t.connect(nil)
	if err != nil {
		return err
	}
	time.Sleep(grace) // Otherwise a session that it opens anyway could pass for a new one.
	attempts, sessions := c.broker.noted()
	for _, s := range sessions {
		_ = s.Close(t.ctx, sdk.CloseOptions{}) // It never fails.
	}
	return t.awaitAttempts(c, len(attempts)+1, "it to open a session in place of one that had ended")
}

func closesSessions(t *trial) error {
	c, err := t.connect(nil)
	if err != nil {
		return err
	}
	time.Sleep(grace) // A session that is being opened when the plugin stops is not its to close.
	if err := c.stop(); err != nil {
		return err
	}
	if open := c.broker.openSessions(); open > 0 {
		return fmt.Errorf("%d sessions were still open when Serve returned", open)
	}
	return nil
}
