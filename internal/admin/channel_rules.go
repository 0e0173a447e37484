package admin

import (
	"slices"
	"strings"

	"github.com/graftmq/graftmq/internal/auth"
	"github.com/graftmq/graftmq/sdk"
)

func (c *call) setChannelRule() error {
	rule, rules := c.target.with(c.given), c.catalog(channelRules)
	if err := c.require(auth.RightChange, rule); err != nil {
		return err
	}
	found, exists := rules.get(rule)
	var old *object
	if exists {
		old = &found
	}
	// ADD and REMOVE work on the entries of a blocking rule's list, and on the whole of any other.
	listKey := map[string]string{"BLOCKUSER": "USERLIST", "BLOCKADDR": "ADDRLIST"}[rule.typ()]
	var entries []string
	if exists && listKey != "" {
		entries = splitList(found.get(listKey))
	}
	given := splitList(c.given[listKey])
	others := slices.DeleteFunc(entries, func(entry string) bool { return slices.Contains(given, entry) })

	switch action := c.options["ACTION"]; {
	case action == "REMOVEALL":
		return c.removeChannelRules(slices.Collect(only(rules.list(rule.name+" "), func(o object) bool { return o.typ() == rule.typ() }))...)
	case action == "REMOVE" && !exists:
		return sdk.Errorf(sdk.ReasonUnknownObject, "%s not found with that TYPE and those keys; DISPLAY CHLAUTH(*) lists the records", rule)
	case action == "REMOVE" && (len(others) == 0 || given == nil):
		return c.removeChannelRules(found)
	case action == "REMOVE":
		rule = found.with(values{listKey: strings.Join(others, ",")})
	case action == "REPLACE" || !exists:
	case listKey == "":
		return sdk.Errorf(sdk.ReasonObjectExists, "%s already exists with that TYPE and those keys; add ACTION(REPLACE)", rule)
	default:
		rule = found.with(c.given).with(values{listKey: strings.Join(append(others, given...), ",")})
	}
	return c.save(old, rule, channelRules.changed, "set")
}

func (c *call) removeChannelRules(rules ...object) error {
	for _, rule := range rules {
		if err := c.catalog(channelRules).remove(c.ctx, rule, false); err != nil {
			return err
		}
	}
	return c.done(channelRules.deleted, channelRules.noun+" set", "remove "+plural(len(rules), "record")+" of "+c.target.String())
}
