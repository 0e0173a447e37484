package admin

import (
	"slices"
	"strings"

	"github.com/graftmq/graftmq/internal/admin/schema"
	"github.com/graftmq/graftmq/internal/auth"
	"github.com/graftmq/graftmq/internal/chlauth"
	"github.com/graftmq/graftmq/internal/prose"
	"github.com/graftmq/graftmq/sdk"
)

func (c *call) setChannelRule() error {
	rule, rules := c.target.With(c.given), c.catalog(schema.ChannelRules)
	if err := c.require(auth.RightChange, rule); err != nil {
		return err
	}
	found, exists := rules.get(rule)
	var old *schema.Object
	if exists {
		old = &found
	}
	// ADD and REMOVE work on the entries of a blocking rule's list, and on the whole of any other.
	listKey := map[string]string{"BLOCKUSER": "USERLIST", "BLOCKADDR": "ADDRLIST"}[rule.Type()]
	var entries []string
	if exists && listKey != "" {
		entries = schema.SplitList(found.Get(listKey))
	}
	given := schema.SplitList(c.given[listKey])
	others := slices.DeleteFunc(entries, func(entry string) bool { return slices.Contains(given, entry) })

	switch action := c.options["ACTION"]; {
	case action == "REMOVEALL":
		return c.removeChannelRules(slices.Collect(only(rules.list(rule.Name+" "), func(o schema.Object) bool { return o.Type() == rule.Type() }))...)
	// Scripts remove MQ's default rules, which a new broker does not have.
	case action == "REMOVE" && !exists && ruleOf(rule).IsDefaultOfMQ():
		return c.removeChannelRules()
	case action == "REMOVE" && !exists:
		return sdk.Errorf(sdk.ReasonUnknownObject, "%s not found with that TYPE and those keys; DISPLAY CHLAUTH(*) lists the records", rule)
	case action == "REMOVE" && (len(others) == 0 || given == nil):
		return c.removeChannelRules(found)
	case action == "REMOVE":
		rule = found.With(schema.Values{listKey: strings.Join(others, ",")})
	case action == "REPLACE" || !exists:
	case listKey == "":
		return sdk.Errorf(sdk.ReasonObjectExists, "%s already exists with that TYPE and those keys; add ACTION(REPLACE)", rule)
	default:
		rule = found.With(c.given).With(schema.Values{listKey: strings.Join(append(others, given...), ",")})
	}
	return c.save(old, rule, schema.ChannelRules.Changed, "set")
}

func (c *call) removeChannelRules(rules ...schema.Object) error {
	for _, rule := range rules {
		if err := c.catalog(schema.ChannelRules).remove(c.ctx, rule, false); err != nil {
			return err
		}
	}
	// What these let in may now meet a more general rule.
	if slices.ContainsFunc(rules, func(o schema.Object) bool { return !ruleOf(o).Refuses() }) {
		c.warnOfRefusals(c.entrance(c.target.Name), func(e chlauth.Effect) bool { return e.Closed != nil })
	}
	return c.done(schema.ChannelRules.Deleted, schema.ChannelRules.Noun+" set", "remove "+prose.Count(len(rules), "record")+" of "+c.target.String())
}
