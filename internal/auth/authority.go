// Package auth knows who the users are and what they may do, and keeps the audit log.
package auth

import (
	"context"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/graftmq/graftmq/internal/broker"
	"github.com/graftmq/graftmq/internal/format"
	"github.com/graftmq/graftmq/internal/rights"
	"github.com/graftmq/graftmq/sdk"
)

// AdminGroup is the group whose members may do everything.
const AdminGroup = "mqm"

// The kinds of [format.Record] that this package keeps.
const (
	userKind  = "USER"
	grantKind = "AUTHREC"
)

// An Authority is the users and authority records of one broker, which stores them. It implements [rights.Authority].
// Its methods that change something check no rights: see [Authority.RequireAdmin].
type Authority struct {
	broker    *broker.Broker
	audit     *Audit
	passwords *passwordChecker
	// changes is nil if audit is.
	changes *changeLog

	policy Policy
	// shutOut ends open.
	open    context.Context
	shutOut context.CancelFunc

	// changing makes a change and the reading that it rests on one step.
	changing sync.Mutex
	// withdrawals counts the times that a password, a certificate or the lack of a login has stopped being good.
	withdrawals atomic.Uint64

	// following makes reading CONNAUTH and acting on it one step.
	following sync.Mutex
	connAuth  atomic.Pointer[connAuth]

	leases leases
	// outsiders has each *outsider by its name. outdated are the records of those that were not loaded.
	outsiders sync.Map
	outdated  []format.Record
	// groups has each user's, as a []string that never changes.
	groups sync.Map

	// cache guards a copy of the records. Nothing waits while holding it, so the broker can ask under its own lock.
	cache        sync.RWMutex
	accounts     map[string]*account
	certificates map[string]string
	grants       map[holder]*profiles
}

// Open opens a broker that takes its rights from its own records. audit may be nil.
func Open(ctx context.Context, options broker.Options, audit *Audit) (*broker.Broker, *Authority, error) {
	a := &Authority{
		audit: audit, passwords: newPasswordChecker(passwordMatches),
		accounts: map[string]*account{}, certificates: map[string]string{}, grants: map[holder]*profiles{},
	}
	a.leases.byUser = map[string]map[*Lease]struct{}{}
	a.connAuth.Store(new(connAuth))
	a.open, a.shutOut = context.WithCancel(context.Background())
	options.Authority = brokerAuthority{a}
	b, err := broker.Open(ctx, options)
	if err != nil {
		return nil, nil, err
	}
	a.broker = b
	if audit != nil {
		a.changes = startChangeLog(b, audit.changes)
	}
	return b, a, nil
}

// Load takes in the users and authority records among those that the broker has recovered.
func (a *Authority) Load(records []format.Record) {
	a.remember(records, nil)
	a.loadOutsiders(records, time.Now())
}

// change stores records, and puts them in force before it returns.
func (a *Authority) change(ctx context.Context, put, remove []format.Record) error {
	// An error means that the broker has stopped, or that it has made the change and ctx ended before the disk did.
	err := a.broker.ChangeRecords(ctx, put, remove)
	var present, absent []format.Record
	for _, r := range slices.Concat(put, remove) {
		if stored, exists := a.broker.Record(r.Kind, r.Name); exists {
			present = append(present, stored)
		} else {
			absent = append(absent, r)
		}
	}
	a.remember(present, absent)
	a.broker.Reauthorize()
	return err
}

func (a *Authority) remember(present, absent []format.Record) {
	a.cache.Lock()
	defer a.cache.Unlock()
	for _, r := range absent {
		switch r.Kind {
		case userKind:
			a.forgetAccount(r.Name)
			a.groups.Delete(r.Name)
		case grantKind:
			if g := grantOf(r); a.grants[holder{g.Entity, g.ObjectType}] != nil {
				a.grants[holder{g.Entity, g.ObjectType}].delete(g.Profile)
			}
		}
	}
	for _, r := range present {
		switch r.Kind {
		case userKind:
			a.rememberAccount(accountOf(r))
		case grantKind:
			g := grantOf(r)
			h := holder{g.Entity, g.ObjectType}
			if a.grants[h] == nil {
				a.grants[h] = &profiles{rights: map[string][]rights.Right{}}
			}
			a.grants[h].set(g.Profile, g.Rights)
		}
	}
}

// GroupsOf returns a user's groups in order, or none if there is no such user. It takes no lock. The caller must not
// change the result.
func (a *Authority) GroupsOf(user string) []string {
	groups, _ := a.groupsOf(user)
	return groups
}

func (a *Authority) groupsOf(user string) (groups []string, exists bool) {
	found, exists := a.groups.Load(user)
	groups, _ = found.([]string)
	return groups, exists
}

// Allows reports whether the user, or any of its groups, has the right. A user that does not exist has none, unless its
// name is of those that need no account: a connector, or an outside user who has logged in only at another broker.
func (a *Authority) Allows(user string, right rights.Right, object rights.Object) bool {
	a.cache.RLock()
	defer a.cache.RUnlock()
	groups, exists := a.groupsOf(user)
	if !exists {
		return strings.Contains(user, ":") && a.holds(Entity{Name: user}, right, object)
	}
	return a.holds(Entity{Name: user}, right, object) ||
		slices.ContainsFunc(groups, func(group string) bool { return a.holds(Entity{group, true}, right, object) })
}

func (a *Authority) holds(e Entity, right rights.Right, object rights.Object) bool {
	if object.Type == rights.ObjectBroker {
		object.Name = SelfProfile
	}
	return e == Entity{AdminGroup, true} || a.grants[holder{e, object.Type}].allow(right, object.Name)
}

// RightsOf returns what an entity may do to an object. A user has its groups' rights too.
func (a *Authority) RightsOf(e Entity, object rights.Object) []rights.Right {
	a.cache.RLock()
	defer a.cache.RUnlock()
	entities := []Entity{e}
	if !e.Group {
		for _, group := range a.GroupsOf(e.Name) {
			entities = append(entities, Entity{group, true})
		}
	}
	all, _ := expand(object.Type, []string{"ALL", "CRT"})
	return slices.DeleteFunc(all, func(right rights.Right) bool {
		return !slices.ContainsFunc(entities, func(e Entity) bool { return a.holds(e, right, object) })
	})
}

// IsAdmin reports whether who may do everything.
func (a *Authority) IsAdmin(who rights.Principal) bool {
	if who.Anonymous {
		return a.IsOpen() // A call that goes on may have begun before the first user was added.
	}
	user, _ := a.User(who.User)
	return who.Unrestricted || user.isAdmin()
}

// RequireAdmin refuses all but those who may do everything, since whoever changes users or rights can give
// themselves any. action is as in "may not add users".
func (a *Authority) RequireAdmin(who rights.Principal, action string) error {
	if a.IsAdmin(who) {
		return nil
	}
	return sdk.Errorf(sdk.ReasonNotAuthorized, "user %q may not %s; only members of the group %s may", who.User, action, AdminGroup)
}

// Refused writes a refusal to the audit log.
func (a *Authority) Refused(user string, refusal error) { a.audit.Refused(user, "", refusal) }
