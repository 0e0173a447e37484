package admin

import (
	"cmp"
	"iter"
	"slices"
	"strings"

	"github.com/graftmq/graftmq/internal/admin/schema"
	"github.com/graftmq/graftmq/internal/auth"
	"github.com/graftmq/graftmq/sdk"
)

// replyBytes is roughly how much a DISPLAY gathers before it sends a reply.
const replyBytes = 64 << 10

func (c *call) display() error {
	// DISPLAY QLOCAL gives the type by its noun, and DISPLAY QUEUE by an option.
	typ := c.target.Type()
	if option := cmp.Or(c.options[c.view.TypeKey], c.options["TYPE"]); typ == "" && option != "ALL" && c.view.TypeKey != "" {
		typ = option
	}
	if c.view == schema.ClusterTopics || c.view == schema.ClusterQueues {
		return c.displayClusterEntries()
	}
	if c.options["MATCH"] == "RUNCHECK" {
		return c.runCheck()
	}
	return c.show(c.withClusterEntries(only(c.matching(c.view), func(o schema.Object) bool {
		for _, key := range []string{"CLUSTER", "CLUSNL", "TARGTYPE"} {
			if pattern, ok := c.options[key]; ok && pattern != "ALL" && !schema.Like(o.Kind.Find(key), pattern).Matches(o) {
				return false
			}
		}
		// MQ lists its MQTT channels only when asked for that type, so strict clients do not expect their attributes.
		if _, generic := c.stem(); generic && typ == "" && o.Type() == "MQTT" && c.set("MQONLY") {
			return false
		}
		return typ == "" || o.Type() == typ
	})))
}

// matching lists the objects that the command's name, generic or not, stands for and the caller may see.
func (c *call) matching(k *schema.Kind) iter.Seq[schema.Object] {
	return func(yield func(schema.Object) bool) {
		stem, _ := c.stem()
		for o := range c.catalog(k).list(stem) {
			if !c.named(o.Name) || c.maySee(o) && !yield(o) {
				return
			}
		}
	}
}

// stem is the command's name without its star. A command with no name is about everything.
func (c *call) stem() (stem string, generic bool) {
	if c.options["MATCH"] == "EXACT" {
		return c.target.Name, false
	}
	stem, generic = strings.CutSuffix(c.target.Name, "*")
	return stem, generic || stem == ""
}

// named reports whether the command's name stands for one that starts with its stem. In a listing, none follows the first
// for which it does not.
func (c *call) named(name string) bool {
	stem, generic := c.stem()
	return generic || name == stem
}

// show streams the objects that pass WHERE, with the attributes that were asked for.
func (c *call) show(objects iter.Seq[schema.Object]) error {
	reply := sdk.Reply{OK: true, ID: messageID(c.view.Displayed), Message: c.view.Heading}
	var size int
	for o := range objects {
		if err := c.ctx.Err(); err != nil {
			c.interrupted = true
			return err
		}
		if c.where != nil && !c.where.Matches(o) {
			continue
		}
		if size > replyBytes {
			if err := c.reply(reply); err != nil {
				c.interrupted = true
				return err
			}
			reply.Objects, size = nil, 0
		}
		row := c.row(o)
		for _, attribute := range row {
			size += len(attribute.Key) + len(attribute.Value)
		}
		reply.Objects = append(reply.Objects, row)
	}
	if reply.Objects == nil {
		return c.nothingToShow()
	}
	c.outcome = reply
	return nil
}

// asksFor reports whether the command names an attribute.
func (c *call) asksFor(a *schema.Attribute) bool {
	// With CLUSINFO the objects are of two kinds, whose attributes have only their names in common.
	same := func(other *schema.Attribute) bool { return other.Name == a.Name }
	return slices.ContainsFunc(c.selected, same) || c.where != nil && same(c.where.Attribute)
}

// shows reports whether an attribute is part of the answer.
func (c *call) shows(a *schema.Attribute) bool {
	everything := c.set("ALL") || len(c.selected) == 0 && !c.set("SUMMARY") && !strings.HasSuffix(c.target.Name, "*")
	return c.asksFor(a) || (everything || a.Has(schema.Summary)) && (!a.Has(schema.Ours) || !c.set("MQONLY"))
}

func (c *call) row(o schema.Object) []sdk.Attribute {
	row := []sdk.Attribute{{Key: o.Kind.NameKey, Value: o.Name}}
	for a := range o.Attributes {
		if !c.shows(a) {
			continue
		}
		value := o.Value(a)
		if value == a.Initial && a.Has(schema.Foreign|schema.Sparse) && !c.asksFor(a) {
			continue
		}
		if value != "" && a.Has(schema.Secret) {
			value = schema.Mask
		}
		row = append(row, sdk.Attribute{Key: a.Name, Value: value, Bare: a.Form == schema.FormFlag})
	}
	return row
}

// nothingToShow tells a caller who names one object that it lacks the right, whether or not the object exists.
func (c *call) nothingToShow() error {
	if _, generic := c.stem(); !generic && slices.Contains(schema.Definitions, c.target.Kind) {
		if _, err := c.find(c.target, auth.RightDisplay); sdk.ReasonOf(err) == sdk.ReasonNotAuthorized {
			return err
		}
	}
	switch {
	case c.view == schema.AuthorityRecords:
		return sdk.Errorf(sdk.ReasonUnknownObject, "authority record not found")
	case c.options["SUBID"] != "":
		return noSuchID(c.options["SUBID"])
	case c.where != nil || c.view != c.command.views[""]:
		return sdk.Errorf(sdk.ReasonUnknownObject, "%s not found with that %s", c.target, either(c.where != nil, "WHERE condition", "TYPE"))
	}
	return c.notFound(c.target)
}

func either[T any](condition bool, yes, no T) T {
	if condition {
		return yes
	}
	return no
}

func yesOrNo(condition bool) string { return either(condition, "YES", "NO") }
