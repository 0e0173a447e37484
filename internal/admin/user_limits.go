package admin

import (
	"slices"
	"strconv"
	"strings"

	"github.com/graftmq/graftmq/internal/admin/schema"
	"github.com/graftmq/graftmq/internal/auth"
	"github.com/graftmq/graftmq/internal/userlimit"
)

var limitedResources = []userlimit.Resource{userlimit.Connections, userlimit.Subscriptions, userlimit.Rate}

func limitCommands() []*command {
	status := displayOf("USERSTATUS", schema.UserLimits, (*call).displayUserStatus)
	status.about, status.views = "Shows each user's limits and what it uses of them. Not in MQ.", map[string]*schema.Kind{"": schema.UserStatuses}
	users, groups := displayOf("USERLIMIT", schema.UserLimits, (*call).displayLimits), displayOf("GROUPLIMIT", schema.GroupLimits, (*call).displayLimits)
	users.about = "Shows [users' limits](user-limits.md), with their use. `'*'` has those of users with no others. Not in MQ."
	groups.about = "Shows groups' limits, with their use. Not in MQ."
	return slices.Concat(lifeCycle(schema.UserLimits, ""), lifeCycle(schema.GroupLimits, ""), []*command{users, groups, status})
}

// defineLimits puts the stored limits in force.
func (a *Admin) defineLimits() {
	definitions := map[userlimit.Holder]userlimit.Definition{}
	for _, k := range []*schema.Kind{schema.UserLimits, schema.GroupLimits} {
		for o := range a.catalog(k).list("") {
			d := userlimit.Definition{Shared: o.Values["SHARED"] == "YES"}
			for _, r := range limitedResources {
				switch value := o.Get(r.String()); value {
				case schema.LimitUnset:
					d.Limits[r] = userlimit.Unset
				case schema.NoLimit:
					d.Limits[r] = userlimit.NoLimit
				default:
					d.Limits[r], _ = strconv.Atoi(value) // The table has checked it.
				}
			}
			definitions[userlimit.Holder{Name: o.Name, Group: k == schema.GroupLimits}] = d
		}
	}
	a.access.Limits.Define(definitions)
}

func (c *call) displayLimits() error {
	use := map[string]userlimit.Status{}
	for _, s := range c.access.Limits.Statuses() {
		for _, name := range either(c.view == schema.GroupLimits, s.Groups, []string{s.User, userlimit.Everyone}) {
			use[name] = userlimit.Status{Connections: use[name].Connections + s.Connections, Subscriptions: use[name].Subscriptions + s.Subscriptions}
		}
	}
	return c.show(mapped(c.matching(c.view), func(o schema.Object) schema.Object { return o.With(useValues(use[o.Name])) }))
}

func useValues(s userlimit.Status) schema.Values {
	return schema.Values{"CURCONNS": strconv.Itoa(s.Connections), "CURSUBS": strconv.Itoa(s.Subscriptions)}
}

func (c *call) displayUserStatus() error {
	if err := c.require(auth.RightDisplay, c.target); err != nil {
		return err
	}
	stem, _ := c.stem()
	named := only(slices.Values(c.access.Limits.Statuses()), func(s userlimit.Status) bool { return strings.HasPrefix(s.User, stem) && c.named(s.User) })
	c.target.Kind = schema.UserStatuses
	return c.show(mapped(named, func(s userlimit.Status) schema.Object {
		v := useValues(s)
		v["REFUSED"], v["MSGS"], v["DELAYED"] = strconv.Itoa(s.Refused), decimal(s.Sent), decimal(s.Delayed)
		for _, r := range limitedResources {
			v[r.String()] = either(s.Limits[r] == userlimit.NoLimit, schema.NoLimit, strconv.Itoa(s.Limits[r]))
		}
		return schema.Object{Kind: schema.UserStatuses, Name: s.User, Values: v}
	}))
}

// warnAboutLimit points out a name that MQSC has folded, since the limit would then bind nobody.
func (c *call) warnAboutLimit(o schema.Object) {
	if typed := c.typed[""].Values; len(typed) == 1 && typed[0].Folded() {
		c.warn("the name was folded to %s, and names of users and groups are case-sensitive; to keep its case, write %s('%s')", o.Name, o.Kind.Keyword, typed[0].Typed)
	}
}
