package server

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strings"

	"github.com/graftmq/graftmq/internal/account"
	"github.com/graftmq/graftmq/internal/auth"
	"github.com/graftmq/graftmq/internal/config"
	"github.com/graftmq/graftmq/internal/doctor"
	"github.com/graftmq/graftmq/internal/rights"
	"github.com/graftmq/graftmq/sdk"
)

// login says who a client is that cannot be the broker's own account.
func (s *Server) login(ctx context.Context, options sdk.ConnectOptions) (caller, error) {
	return s.loginOnSocket(ctx, options, false)
}

// loginAs says who a client is. Sessions, control calls and the console all pass through it.
func (s *Server) loginAs(ctx context.Context, options sdk.ConnectOptions, ownAccount bool) (caller, error) {
	b, err := s.serving()
	if err != nil {
		return caller{}, err
	}
	if name, ok := ctx.Value(connectorKey{}).(string); ok {
		who, err := b.auth.PluginLogin(name, options)
		return caller{b, who}, err
	}
	who, err := b.auth.Login(ctx, options, ownAccount)
	return caller{b, who}, err
}

// A connectorBroker is the broker as one connector plugin reaches it. The plugin is known by having been given it, and
// not by anything that it says.
type connectorBroker struct {
	server *Server
	name   string
}

// connectorKey holds the plugin's name in the context of its login.
type connectorKey struct{}

func (b connectorBroker) Connect(ctx context.Context, options sdk.ConnectOptions) (sdk.Session, error) {
	opened, err := b.server.Connect(context.WithValue(ctx, connectorKey{}, b.name), options)
	if err != nil {
		return nil, err
	}
	// The first user may have come between the login and the session, too early to end it.
	if who := opened.(session).caller; who.principal.Anonymous && !who.auth.IsOpen() {
		_ = opened.Close(ctx, sdk.CloseOptions{}) // It ends the session whatever it returns.
		return b.Connect(ctx, options)
	}
	return opened, nil
}

// controlLogin admits those whom a session would.
func (s *Server) controlLogin(ctx context.Context, user, password string) (caller, error) {
	who, err := s.loginOnSocket(ctx, withPeer(ctx, sdk.ConnectOptions{User: user, Password: password}), isOwnAccount(ctx))
	if err != nil {
		return caller{}, err
	}
	if err := who.mayOnBroker(rights.Connect); err != nil {
		return caller{}, err
	}
	noteLogin(ctx)
	return who, nil
}

// mayOnBroker checks a right on the broker itself.
func (c caller) mayOnBroker(right rights.Right) error {
	return c.audited(c.broker.Authorize(c.principal, right, rights.Object{Type: rights.ObjectBroker, Name: c.broker.Name()}))
}

// mustBeAdmin refuses all but those who may do everything.
func (c caller) mustBeAdmin(action string) error {
	return c.audited(c.auth.RequireAdmin(c.principal, action))
}

func (c caller) audited(refusal error) error {
	if refusal != nil {
		c.auth.Refused(c.principal.User, refusal)
	}
	return refusal
}

// checkExposure decides, from where the listeners are, whether clients must log in.
func (s *Server) checkExposure() error {
	access, warnings, err := loginPolicy(s.config, s.addresses)
	for _, warning := range warnings {
		s.log.Warn(warning)
	}
	// At a later take-over, calls from the last may still be reading it.
	if s.policy.Access != access {
		s.policy.Access = access
	}
	return err
}

// loginPolicy takes the addresses that were bound rather than those asked for, which may be host names.
func loginPolicy(c *config.Config, addresses map[string]string) (policy auth.Access, warnings []string, err error) {
	switch {
	case c.Auth.Required && c.Auth.AllowAnonymous:
		return auth.OpenToNobody, nil, errors.New("auth.required and auth.insecure_allow_anonymous are both true; set only one")
	case c.Auth.Required:
		policy = auth.OpenToNobody
	case c.Auth.AllowAnonymous:
		policy = auth.OpenToAll
	}
	for _, l := range describeListeners(addresses) {
		if l.Loopback {
			continue
		}
		if policy == auth.OpenUntilFirstUser {
			policy = auth.OpenToAccount
		}
		if c.Auth.AllowAnonymous {
			warnings = append(warnings, fmt.Sprintf(
				"whoever reaches the %s listener on %s may do everything, because auth.insecure_allow_anonymous is true", l.Name, l.Address))
		}
		if c.Entry(l.Section+".tls.cert").Value == "" {
			warnings = append(warnings, fmt.Sprintf(
				"the %s listener on %s has no TLS, so passwords and messages cross the network as they are; set %s.tls.cert and %[3]s.tls.key",
				l.Name, l.Address, l.Section))
		}
	}
	return policy, warnings, nil
}

func describeListeners(addresses map[string]string) (listeners []doctor.Listener) {
	for _, key := range slices.Sorted(maps.Keys(addresses)) {
		name, _, _ := strings.Cut(key, ".")
		parsed, _ := netip.ParseAddrPort(addresses[key]) // What is no IP address is not loopback.
		l := doctor.Listener{Name: name, Address: addresses[key], Section: config.Transports + "." + name, Loopback: parsed.Addr().IsLoopback()}
		if name == consoleName {
			l.Section = consoleName
		}
		listeners = append(listeners, l)
	}
	return listeners
}

// warnIfLockedOut points out a broker that its own account cannot use, or that no other client can.
func (s *Server) warnIfLockedOut(b *instance) {
	admitsAccount := b.auth.AdmitsAccount() && s.native != nil
	if admitsAccount {
		if err := account.Prepare(); err != nil {
			admitsAccount = false
			s.log.Warn("there is nowhere to keep this account's secret, so its command line must log in like any client; give it a writable HOME", "cause", err)
		}
	}
	switch {
	case b.auth.IsOpen() || b.auth.AsksPlugins() || len(b.auth.Users()) > 0:
	case admitsAccount:
		s.log.Warn("clients must log in, and there is no user; add the first from the broker's own account",
			"command", "graftmq user add admin --group mqm")
	case s.store.shared:
		s.log.Warn("clients must log in, and there is no user; stop every instance, and add the first with their settings",
			"command", "graftmq user add admin --group mqm --config FILE")
	default:
		s.log.Warn("clients must log in, and there is no user; stop the broker and add the first",
			"command", "graftmq user add admin --group mqm --data "+s.config.DataDir)
	}
}

// isOpen reports whether anyone may connect with no login.
func (s *Server) isOpen() bool {
	b := s.instance.Load()
	return b != nil && b.auth.IsOpen()
}

func (s *Server) checksLogins() bool {
	b := s.instance.Load()
	return b == nil || b.auth.ChecksLogins() // With no broker, every login fails.
}
