// Package gate applies a broker's channel rules to live connections. It finds host names, logs what the rules do, and
// ends the connections that a change of the rules would no longer let in.
package gate

import (
	"cmp"
	"context"
	"log/slog"
	"maps"
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
	"golang.org/x/time/rate"

	"github.com/graftmq/graftmq/internal/chlauth"
	"github.com/graftmq/graftmq/sdk"
)

// Options configure a gate. Any may be left out.
type Options struct {
	Log *slog.Logger
	// IsAdministrator reports whether a user may do everything.
	IsAdministrator func(user string) bool
	// Count is told of each connection that is refused, or that a rule warns of.
	Count    func(channel string, refused bool)
	Resolver Resolver
}

// A Gate has the policy in force, and the connections that it has let in. It is safe for concurrent use.
type Gate struct {
	options Options
	policy  atomic.Pointer[chlauth.Policy]
	hosts   hostCache
	// lines keeps a flood of connections from filling the log.
	lines *rate.Limiter

	mu   sync.Mutex
	open map[*Pass]struct{}
}

// New returns a gate that lets everyone in, until it is given a policy.
func New(options Options) *Gate {
	options.Log = cmp.Or(options.Log, slog.New(slog.DiscardHandler))
	g := &Gate{options: options, lines: rate.NewLimiter(rate.Every(time.Second), 100), open: map[*Pass]struct{}{}}
	g.hosts.resolver = cmp.Or(options.Resolver, Resolver(net.DefaultResolver))
	g.policy.Store(chlauth.New(chlauth.Definitions{}))
	return g
}

// Policy returns the policy in force.
func (g *Gate) Policy() *chlauth.Policy { return g.policy.Load() }

// SetPolicy puts a policy in force, for open connections too.
func (g *Gate) SetPolicy(ctx context.Context, p *chlauth.Policy) {
	g.policy.Store(p)
	g.Recheck(ctx)
}

// Try returns the verdict of a policy on a connection, and logs nothing. An error means that there is none for now.
func (g *Gate) Try(ctx context.Context, p *chlauth.Policy, c chlauth.Connection) (v chlauth.Verdict, err error) {
	if c.HostNames == nil && p.NeedsHostNames(c) {
		if c.HostNames, err = g.hosts.namesOf(ctx, c.Address); err != nil {
			return v, sdk.Errorf(sdk.ReasonBrokerUnavailable, "a rule of channel %s names a host, and the name of %s cannot be looked up: %v", c.Channel, c.Address, err)
		}
	}
	return p.Decide(c, func(user string) bool { return g.options.IsAdministrator != nil && g.options.IsAdministrator(user) }), nil
}

// Screen refuses a connection that no login could get in.
func (g *Gate) Screen(c chlauth.Connection) error {
	v := g.Policy().Screen(c)
	if v.Refusal != nil {
		g.report(c, v)
	}
	return v.Refusal
}

// A Pass is a connection that has been let in.
type Pass struct {
	// User, unless empty, is whom it acts as instead of itself.
	User string

	gate       *Gate
	connection chlauth.Connection
	policy     *chlauth.Policy
	end        func(reason error)
}

// Admit lets a connection in, or returns the refusal.
func (g *Gate) Admit(ctx context.Context, c chlauth.Connection) (*Pass, error) {
	p := g.Policy()
	v, err := g.Try(ctx, p, c)
	if err != nil {
		return nil, err
	}
	if g.report(c, v); v.Refusal != nil {
		return nil, v.Refusal
	}
	return &Pass{User: v.User, gate: g, connection: c, policy: p}, nil
}

func (g *Gate) report(c chlauth.Connection, v chlauth.Verdict) {
	note := func(refused bool, message, key string, cause any) {
		if g.options.Count != nil {
			g.options.Count(c.Channel, refused)
		}
		if g.lines.Allow() {
			const longestName = 256
			who := cmp.Or(c.Broker, c.User)
			g.options.Log.Warn(message, "channel", c.Channel, "address", c.Origin(), "peer", who[:min(len(who), longestName)], key, cause)
		}
	}
	for _, rule := range v.Warnings {
		note(false, "a channel rule with WARN(YES) would have refused a connection", "rule", rule.Label)
	}
	if v.Refusal != nil {
		note(true, "a channel has refused a connection", "cause", v.Refusal)
	}
}

// Watch has end called, once at most, if the connection would be refused or be another user under a later policy.
// The caller calls Release when the connection is over.
func (p *Pass) Watch(ctx context.Context, end func(reason error)) {
	g := p.gate
	p.end = end
	g.mu.Lock()
	g.open[p] = struct{}{}
	g.mu.Unlock()
	if g.Policy() != p.policy {
		p.recheck(ctx)
	}
}

// Release undoes Watch, and reports whether that was still to do. It does nothing to a nil pass.
func (p *Pass) Release() (watched bool) {
	if p == nil {
		return false
	}
	p.gate.mu.Lock()
	defer p.gate.mu.Unlock()
	_, watched = p.gate.open[p]
	delete(p.gate.open, p)
	return watched
}

type sparedKey struct{}

// Spare marks a context as that of the pass's own command. A change that is made under it does not end that connection, so
// its administrator can go on to the next rule, or undo a mistake.
func (p *Pass) Spare(ctx context.Context) context.Context {
	return context.WithValue(ctx, sparedKey{}, p)
}

func (g *Gate) passes() []*Pass {
	g.mu.Lock()
	defer g.mu.Unlock()
	return slices.Collect(maps.Keys(g.open))
}

// Recheck decides on every open connection again.
func (g *Gate) Recheck(ctx context.Context) {
	const lookUpsAtOnce = 64
	var checks errgroup.Group
	checks.SetLimit(lookUpsAtOnce)
	for _, p := range g.passes() {
		if ctx.Value(sparedKey{}) != p {
			checks.Go(func() error {
				p.recheck(ctx)
				return nil
			})
		}
	}
	_ = checks.Wait() // None fails.
}

// recheck leaves a connection alone if its host name cannot be looked up.
func (p *Pass) recheck(ctx context.Context) {
	v, err := p.gate.Try(ctx, p.gate.Policy(), p.connection)
	if v.Refusal == nil && v.User != p.User {
		v.Refusal = sdk.Errorf(sdk.ReasonConnectionBroken, "channel %s now gives this connection another user; connect again", p.connection.Channel)
	}
	if err == nil && v.Refusal != nil && p.Release() {
		p.gate.report(p.connection, v)
		p.end(v.Refusal)
	}
}

// EndMapped ends the connections that logged in as a user and act as another. The broker knows them only as that other.
func (g *Gate) EndMapped(login string, reason error) {
	for _, p := range g.passes() {
		if p.User != "" && p.connection.Broker == "" && p.connection.User == login && p.Release() {
			p.end(reason)
		}
	}
}
