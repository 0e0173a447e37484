package auth

import (
	"context"
	"slices"
	"strings"
	"sync"
	"time"
	"unicode"

	"github.com/graftmq/graftmq/internal/format"
	"github.com/graftmq/graftmq/sdk"
)

const (
	// outsiderKind is the kind of [format.Record] that has the groups of an outside user's latest login. Wills, reports and
	// queued commands need them when the user has no session, also after a restart.
	outsiderKind = "OUTSIDER"
	// A record is written again after recordAgainAfter, so that its age tells who has not come for forgetAfter.
	recordAgainAfter = 24 * time.Hour
	forgetAfter      = 90 * 24 * time.Hour
)

// An outsider is a user whom an auth plugin has let in. Its name is PLUGIN:NAME.
//
// Rights go by name, and two logins of one name may bring different groups. So the groups in force are those that all its open
// logins have, and no session ever has a group that its own login lacks. With none open, they are those of the latest.
type outsider struct {
	name string

	mu     sync.Mutex
	latest []string
	// recorded is when latest was stored, or zero if it has not been.
	recorded time.Time
	// claims has the open logins, by their credentials, and claimants counts the claims that have each group.
	claims    map[digest]*claim
	claimants map[string]int
	forgotten bool
}

// A claim is the groups that a plugin last gave for some credentials.
type claim struct {
	groups []string
	logins int
}

func outsideName(plugin, name string) string { return plugin + ":" + name }

func newOutsider(name string) *outsider {
	return &outsider{name: name, claims: map[digest]*claim{}, claimants: map[string]int{}}
}

func (o *outsider) record() format.Record {
	r := format.Record{Kind: outsiderKind, Name: o.name}
	r.Extra = map[string]string{"groups": strings.Join(o.latest, "\n")}
	return r
}

func (o *outsider) count(groups []string, by int) {
	for _, group := range groups {
		if o.claimants[group] += by; o.claimants[group] == 0 {
			delete(o.claimants, group)
		}
	}
}

func withoutAdminGroup(groups []string) []string {
	return slices.DeleteFunc(slices.Clone(groups), func(group string) bool { return group == AdminGroup })
}

// settleAdminGroup keeps [AdminGroup] in all the claims or in none, and returns the groups that a new login may claim. So no
// session comes by it later, which would be after the channel rules and CHCKCLNT have asked whether it is an administrator's.
func (o *outsider) settleAdminGroup(groups []string) []string {
	switch brings, held := slices.Contains(groups, AdminGroup), o.claimants[AdminGroup] > 0; {
	case brings && !held && len(o.claims) > 0:
		return withoutAdminGroup(groups)
	case !brings && held:
		for _, c := range o.claims {
			c.groups = withoutAdminGroup(c.groups)
		}
		delete(o.claimants, AdminGroup)
	}
	return groups
}

// loadOutsiders comes after the accounts, whose names no outsider may have.
func (a *Authority) loadOutsiders(records []format.Record, now time.Time) {
	for _, r := range records {
		switch {
		case r.Kind != outsiderKind:
		case now.Sub(r.Altered) > forgetAfter || a.account(r.Name) != nil:
			a.outdated = append(a.outdated, r)
		default:
			o := newOutsider(r.Name)
			o.latest, o.recorded = strings.FieldsFunc(r.Extra["groups"], unicode.IsControl), r.Altered
			a.outsiders.Store(o.name, o)
			a.groups.Store(o.name, o.latest)
		}
	}
}

// withdrawUnmappedAdmins takes [AdminGroup] from the stored logins that had it by a mapping that has since been removed.
func (a *Authority) withdrawUnmappedAdmins() {
	for name, found := range a.outsiders.Range {
		o := found.(*outsider)
		plugin, _, _ := strings.Cut(name.(string), ":")
		o.mu.Lock()
		if !slices.ContainsFunc(o.latest, func(group string) bool { return a.policy.Plugins.mapsToAdmin(plugin, group) }) {
			o.latest = withoutAdminGroup(o.latest)
			a.putInForce(o)
		}
		o.mu.Unlock()
	}
}

// admitOutsider puts a login's groups in force, and holds it.
func (a *Authority) admitOutsider(ctx context.Context, admitted admission, credentials digest) error {
	if a.account(admitted.user) != nil { // It was added before the plugin.
		return sdk.Errorf(sdk.ReasonNotAuthorized,
			"one of the broker's own users is called %q, and nobody from outside may pass for it; remove it with `graftmq user remove`", admitted.user)
	}
	o := a.lockOutsider(admitted.user)
	if !slices.Equal(o.latest, admitted.groups) || time.Since(o.recorded) > recordAgainAfter {
		o.latest, o.recorded = admitted.groups, time.Time{}
		if err := a.broker.ChangeRecords(ctx, []format.Record{o.record()}, nil); err != nil {
			o.mu.Unlock()
			return err
		}
		o.recorded = time.Now()
	}
	hasSessions := len(o.claims) > 0
	groups := o.settleAdminGroup(admitted.groups)
	c := o.claims[credentials]
	if c == nil {
		c = new(claim)
		o.claims[credentials] = c
	}
	o.count(c.groups, -1)
	c.groups, c.logins = groups, c.logins+1
	o.count(c.groups, +1)
	changed := a.putInForce(o)
	o.mu.Unlock()

	if changed && hasSessions {
		a.regrouped(o.name)
		// A session that this has ended must not keep the new login from its other groups until its transport notices.
		for _, lease := range a.leases.of(o.name) {
			lease.releaseIfEnded()
		}
	}
	a.hold(ctx, heldLogin{user: o.name, until: admitted.until, release: func() { a.releaseClaim(o, credentials) }})
	return nil
}

func (a *Authority) lockOutsider(name string) *outsider {
	for {
		found, exists := a.outsiders.Load(name)
		if !exists {
			found, _ = a.outsiders.LoadOrStore(name, newOutsider(name))
		}
		o := found.(*outsider)
		if o.mu.Lock(); !o.forgotten {
			return o
		}
		o.mu.Unlock()
	}
}

func (a *Authority) releaseClaim(o *outsider, credentials digest) {
	o.mu.Lock()
	c := o.claims[credentials]
	if c.logins--; c.logins == 0 {
		o.count(c.groups, -1)
		delete(o.claims, credentials)
	}
	concernsSessions := c.logins == 0 && !o.forgotten && a.putInForce(o) && len(o.claims) > 0
	o.mu.Unlock()
	if concernsSessions {
		a.regrouped(o.name)
	}
}

// regrouped brings open sessions in line with their user's new groups.
func (a *Authority) regrouped(user string) {
	a.broker.Reauthorize()
	if a.policy.Regrouped != nil {
		a.policy.Regrouped(user)
	}
}

// putInForce reports whether the user's groups have changed.
func (a *Authority) putInForce(o *outsider) bool {
	groups := o.latest
	if len(o.claims) > 0 {
		groups = nil
		for group, claimants := range o.claimants {
			if claimants == len(o.claims) {
				groups = append(groups, group)
			}
		}
		slices.Sort(groups)
	}
	before, existed := a.groupsOf(o.name)
	if existed && slices.Equal(before, groups) {
		return false
	}
	a.groups.Store(o.name, groups)
	return true
}

// forgetOutsider deletes an outside user with other records, and ends its sessions.
func (a *Authority) forgetOutsider(ctx context.Context, name string, with []format.Record) error {
	o := a.lockOutsider(name)
	defer o.mu.Unlock()
	defer a.outsiders.Delete(name)
	o.forgotten = true
	a.groups.Delete(name)
	return a.change(ctx, nil, append(with, o.record()))
}

// isOutsideName reports whether a name starts like those of a plugin that is asked, or that has let someone in.
func (a *Authority) isOutsideName(name string) (is bool) {
	plugin, _, prefixed := strings.Cut(name, ":")
	if !prefixed {
		return false
	}
	for other := range a.outsiders.Range {
		if strings.HasPrefix(other.(string), outsideName(plugin, "")) {
			return true
		}
	}
	return slices.ContainsFunc(a.policy.Plugins.chain(), func(p *asker) bool { return p.name == plugin })
}
