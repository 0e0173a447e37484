package auth

import (
	"context"

	"github.com/graftmq/graftmq/internal/format"
	"github.com/graftmq/graftmq/internal/rights"
	"github.com/graftmq/graftmq/sdk"
)

// securedKind is the kind of [format.Record] that says that a broker has had a user or another way to log in, so
// that removing them all does not open it again.
const securedKind = "SECURED"

// A Policy says who may connect, beside the broker's own users.
type Policy struct {
	Access  Access
	Plugins *Plugins
	// Regrouped, unless nil, is told of an outside user whose groups have changed while it has sessions.
	Regrouped func(user string)
}

// Access says who may connect with no login.
type Access int

// The kinds of access. Under all but the last, the broker's own account needs no login.
const (
	// OpenUntilFirstUser is for a broker whose listeners are all on loopback.
	OpenUntilFirstUser Access = iota
	OpenToAll
	OpenToAccount
	OpenToNobody
)

// SetPolicy must come before the first login.
func (a *Authority) SetPolicy(p Policy) {
	a.policy = p
	if p.Access == OpenToAccount || p.Access == OpenToNobody || p.Access == OpenUntilFirstUser && a.hasHadUser() {
		a.shutOut()
	}
	a.withdrawUnmappedAdmins()
	if len(a.outdated) > 0 {
		_ = a.broker.ChangeRecords(context.Background(), nil, a.outdated) // Otherwise they go at the next start.
		a.outdated = nil
	}
	a.followConnAuth(context.Background())
}

func (a *Authority) hasHadUser() bool {
	_, secured := a.broker.Record(securedKind, "")
	return secured || a.hasUser()
}

func (a *Authority) hasUser() bool {
	a.cache.RLock()
	defer a.cache.RUnlock()
	return len(a.accounts) > 0
}

// WhileOpen ends when the broker no longer admits just anyone.
func (a *Authority) WhileOpen() context.Context { return a.open }

// IsOpen reports whether anyone may connect with no login.
func (a *Authority) IsOpen() bool { return a.open.Err() == nil }

// ChecksLogins is false while any login counts as none. Many clients send one such as guest unless they are told
// otherwise, and with no users none could be right.
func (a *Authority) ChecksLogins() bool { return !a.IsOpen() || a.hasUser() || a.AsksPlugins() }

// AsksPlugins reports whether users can come from outside.
func (a *Authority) AsksPlugins() bool { return len(a.policy.Plugins.chain()) > 0 }

// AdmitsAccount reports whether the broker's own account may connect with no login.
func (a *Authority) AdmitsAccount() bool { return a.policy.Access != OpenToNobody }

// secure follows the adding of a user. It ends the sessions that could not be opened now.
func (a *Authority) secure() {
	if a.policy.Access == OpenUntilFirstUser && a.IsOpen() {
		a.shutOut()
		a.withdrawals.Add(1)
		a.broker.EndSessions(func(who rights.Principal) bool { return who.Anonymous }, a.loginRequired())
	}
}

// secureForGood is secure for a cause that leaves no user in the store.
func (a *Authority) secureForGood(ctx context.Context) {
	if _, secured := a.broker.Record(securedKind, ""); !secured {
		_ = a.broker.ChangeRecords(ctx, []format.Record{{Kind: securedKind}}, nil) // It fails only for a broker that has stopped.
	}
	a.secure()
}

func (a *Authority) loginRequired() error {
	advice := "give a user name and password, or a client certificate"
	if a.AsksPlugins() {
		advice = "give a user name and password, a token or a client certificate"
	}
	if a.AdmitsAccount() {
		advice += "; only the command line of the broker's own account needs none"
	}
	return sdk.Errorf(sdk.ReasonNotAuthorized, "broker %s requires a login; %s", a.broker.Name(), advice)
}
