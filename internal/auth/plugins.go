package auth

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"
	"unicode"

	"golang.org/x/time/rate"

	"github.com/graftmq/graftmq/sdk"
)

// maxOutsideGroups bounds what one login can make the broker keep, and search at each check of a right.
const maxOutsideGroups = 2048

// PluginOptions say which auth plugins to ask, and how.
type PluginOptions struct {
	// Names are in the order of asking.
	Names []string
	// AdminGroups, each as PLUGIN:GROUP, are the outside groups whose members are in [AdminGroup].
	AdminGroups []string
	Timeout     time.Duration
	Log         *slog.Logger
	// Start starts a plugin with its own settings. Reconfigure replaces it with one that has others laid over those, and does
	// not wait for its start.
	Start       func(ctx context.Context, name string) (Plugin, error)
	Reconfigure func(name string, overrides sdk.Settings) Plugin
}

// A Plugin is a running auth plugin, whose calls return when their contexts end.
type Plugin interface {
	sdk.Authenticator
	Close()
}

// Plugins are the auth plugins of one server. They outlive its brokers. Nil Plugins are none.
type Plugins struct {
	options PluginOptions
	// calm allows the logins that are not part of a burst.
	calm *rate.Limiter
	// key makes the digests of credentials, and never leaves memory.
	key    []byte
	askers atomic.Pointer[[]*asker]

	mu sync.Mutex
	// directory is what CONNAUTH has laid over the settings of the ldap plugin, or nil.
	directory sdk.Settings
}

// StartPlugins fails if one does not start.
func StartPlugins(ctx context.Context, options PluginOptions) (*Plugins, error) {
	p := &Plugins{options: options, key: []byte(rand.Text()), calm: rate.NewLimiter(calmLoginsPerSecond, calmLoginsPerSecond)}
	var chain []*asker
	for _, name := range options.Names {
		plugin, err := options.Start(ctx, name)
		if err != nil {
			return nil, err
		}
		chain = append(chain, newAsker(name, plugin))
	}
	p.askers.Store(&chain)
	return p, nil
}

func (p *Plugins) chain() []*asker {
	if p == nil {
		return nil
	}
	return *p.askers.Load()
}

func (p *Plugins) mapsToAdmin(plugin, group string) bool {
	return p != nil && slices.Contains(p.options.AdminGroups, outsideName(plugin, group))
}

// useDirectory gives the ldap plugin the settings of an AUTHINFO, or with nil takes them away. Unless it is listed, it is asked
// last, and only while it has them.
func (p *Plugins) useDirectory(settings sdk.Settings) {
	if p == nil {
		return
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if maps.Equal(settings, p.directory) {
		return
	}
	p.directory = settings
	chain := slices.Clone(p.chain())
	switch at := slices.IndexFunc(chain, func(a *asker) bool { return a.name == ldapPlugin }); {
	case at < 0:
		chain = append(chain, newAsker(ldapPlugin, p.options.Reconfigure(ldapPlugin, settings)))
	case settings != nil || slices.Contains(p.options.Names, ldapPlugin):
		chain[at] = newAsker(ldapPlugin, p.options.Reconfigure(ldapPlugin, settings))
	default:
		defer chain[at].plugin.Close()
		chain = slices.Delete(chain, at, at+1)
	}
	p.askers.Store(&chain)
}

// An inquiry is one login on its way through the plugins.
type inquiry struct {
	credentials sdk.Credentials
	// key stands for the credentials, with the client's host and protocol.
	key     digest
	arrived time.Time
	inBurst bool
}

// An admission is a plugin's acceptance in the broker's terms.
type admission struct {
	user string
	// groups are sorted.
	groups []string
	until  time.Time
}

// A verdict is a plugin's answer, checked.
type verdict struct {
	outcome sdk.AuthOutcome
	admission
	reason string
}

// ask returns the first verdict that is not "unknown". A plugin that fails ends the search, since it might have refused.
func (p *Plugins) ask(ctx context.Context, q inquiry) (verdict, error) {
	var unknown verdict
	for _, a := range p.chain() {
		v, reused := a.recall(q)
		if !reused {
			var err error
			if v, err = p.askOne(ctx, a, q); err != nil {
				return verdict{}, err
			}
		}
		if v.outcome != sdk.AuthUnknown {
			return v, nil
		}
		unknown.reason = cmp.Or(unknown.reason, v.reason)
	}
	return unknown, nil
}

func (p *Plugins) askOne(ctx context.Context, a *asker, q inquiry) (verdict, error) {
	began := time.Now()
	bounded, cancel := context.WithTimeoutCause(ctx, p.options.Timeout, fmt.Errorf("it has not answered within auth.timeout, which is %v", p.options.Timeout))
	defer cancel()
	answer, err := a.plugin.Authenticate(bounded, q.credentials)
	if ctx.Err() != nil {
		return verdict{}, context.Cause(ctx)
	}
	if err != nil {
		a.noteFailure()
		a.complaints.Do(func() {
			p.options.Log.Warn("an auth plugin cannot check logins", "plugin", "auth/"+a.name, "error", harmless(err.Error(), q.credentials))
		})
		// The cause is not for a client that has not logged in.
		return verdict{}, sdk.Errorf(sdk.ReasonBrokerUnavailable, "the auth plugin %s cannot check logins now; try again, or see the broker's log", a.name)
	}
	v := p.vet(a.name, answer, q.credentials)
	a.remember(q.key, v, began, answer.ReuseFor)
	return v, nil
}

// vet trusts a plugin to say who a client is, and not with the text of names, which may be the client's own.
func (p *Plugins) vet(plugin string, answer sdk.Authentication, c sdk.Credentials) verdict {
	user := outsideName(plugin, answer.User)
	refuse := func(reason string) verdict { return verdict{outcome: sdk.AuthRefused, reason: reason} }
	switch {
	case answer.Outcome == sdk.AuthUnknown:
		return verdict{reason: harmless(answer.Reason, c)}
	case answer.Outcome != sdk.AuthAccepted:
		return refuse(harmless(answer.Reason, c))
	case checkName("a user", answer.User) != nil || len(user) > maxNameBytes:
		return refuse(fmt.Sprintf("the auth plugin %s gives the user a name that is empty or too long, or has a control character or a blank at an end", plugin))
	case len(answer.Groups) > maxOutsideGroups:
		return refuse(fmt.Sprintf("the auth plugin %s gives the user more than %d groups", plugin, maxOutsideGroups))
	case !answer.Until.IsZero() && !time.Now().Before(answer.Until):
		return refuse("the login has expired")
	}
	var groups []string
	for _, group := range answer.Groups {
		if p.mapsToAdmin(plugin, group) {
			groups = append(groups, AdminGroup)
		}
		if group != AdminGroup && checkName("a group", group) == nil {
			groups = append(groups, group)
		}
	}
	slices.Sort(groups)
	return verdict{outcome: sdk.AuthAccepted, admission: admission{user, slices.Compact(groups), answer.Until}}
}

// harmless makes a plugin's text fit for a log or a client: one short line, without the password.
func harmless(text string, c sdk.Credentials) string {
	// Masking a very short one would only garble the words that hold it.
	if len(c.Password) >= 4 {
		quoted := fmt.Sprintf("%q", c.Password)
		text = strings.NewReplacer(c.Password, mask, quoted[1:len(quoted)-1], mask).Replace(text)
	}
	return clip(strings.Join(strings.FieldsFunc(strings.ToValidUTF8(text, "?"), unicode.IsControl), " "), 1024)
}

const mask = "********"
