package admin

import (
	"cmp"
	"errors"
	"fmt"
	"strings"

	"github.com/graftmq/graftmq/internal/admin/schema"
	"github.com/graftmq/graftmq/internal/auth"
	"github.com/graftmq/graftmq/internal/rights"
	"github.com/graftmq/graftmq/sdk"
)

func (c *call) define() error {
	old, exists := c.catalog(c.target.Kind).get(c.target)
	template, err := c.template()
	if err != nil {
		return err
	}
	o := c.target.With(template).With(c.given)
	if c.set("DYNAMIC") {
		o.Values["DEFTYPE"] = "PERMDYN"
	}

	// The right comes first, so that an answer does not tell a stranger what exists.
	switch {
	case !exists || !c.set("REPLACE"):
		err = c.require(auth.RightCreate, o)
	default:
		err = c.require(auth.RightChange, old)
	}
	switch {
	case err != nil:
		return err
	case !exists && o.Type() == "QLOCAL" && schema.IsManaged(o.Name) && c.set("REPLACE"):
		c.warn("%s is skipped: it was managed by the broker that was dumped, and its subscription gets a queue of its own here", o)
		return c.done(o.Kind.Created, "queue skipped", "do nothing")
	case !exists:
		return c.save(nil, o, o.Kind.Created, "created")
	case c.set("REPLACE") && old.VariesWithVersion(o):
		return c.recreate(old, o)
	case old.Type() != o.Type():
		return wrongType(old, o)
	case !c.set("REPLACE"):
		reason := either(o.Kind == schema.Subscriptions, sdk.ReasonSubscriptionExists, sdk.ReasonObjectExists)
		return sdk.Errorf(reason, "%s already exists; add REPLACE, or use ALTER", o)
	}
	// MQ says "created" of a replacement too.
	return c.save(&old, o, o.Kind.Created, "created")
}

// recreate replaces an object with one that it could not be altered into. It keeps the authority records.
func (c *call) recreate(old, o schema.Object) error {
	if err := cmp.Or(c.require(rights.Delete, old), c.require(auth.RightCreate, o)); err != nil {
		return err
	}
	if err := c.catalog(old.Kind).remove(c.ctx, old, false); sdk.ReasonOf(err) == sdk.ReasonQueueNotEmpty {
		return sdk.Errorf(sdk.ReasonQueueNotEmpty, "%s cannot take the place of %s, which holds messages; consume or clear them first", o, old)
	} else if err != nil {
		return err
	}
	if err := c.save(nil, o, o.Kind.Created, "created"); err != nil {
		return errors.Join(err, c.catalog(old.Kind).put(c.ctx, old, false))
	}
	return nil
}

// template returns the attributes that DEFINE starts from: those of the LIKE object, else of the kind's default one.
func (c *call) template() (schema.Values, error) {
	k, like := c.target.Kind, c.options["LIKE"]
	source := schema.Object{Kind: k, Name: cmp.Or(like, k.Copies[c.target.Type()]), Values: c.target.Values}
	found, exists := c.catalog(k).get(source)
	if like != "" {
		var err error
		if found, err = c.find(source, auth.RightDisplay); err != nil {
			return nil, err
		}
	} else if !exists || found.Type() != source.Type() {
		return nil, nil
	}
	template := schema.Values{}
	for _, a := range found.Differences(found.Blank()) {
		// Whoever may only look at an object does not get to use its passwords.
		if !a.Has(schema.Secret | schema.Inherent) {
			template[a.Name] = found.Get(a.Name)
		}
	}
	return template, nil
}

// find returns the object that wanted names, if the caller has the right on it and it is of the wanted type.
func (c *call) find(wanted schema.Object, needed rights.Right) (schema.Object, error) {
	found, exists := c.catalog(wanted.Kind).get(wanted)
	if !exists && wanted.Kind == schema.Subscriptions {
		return found, c.notFound(wanted) // It has no topic to check a right on.
	}
	if !exists {
		found = wanted
	}
	switch err := c.require(needed, found); {
	case err != nil:
		return found, err
	case !exists:
		return found, c.notFound(wanted)
	case wanted.Type() != "" && wanted.Type() != found.Type():
		return found, wrongType(found, wanted)
	}
	return found, nil
}

func (c *call) notFound(wanted schema.Object) error {
	reason, hint := either(wanted.Kind == schema.Subscriptions, sdk.ReasonNoSubscription, sdk.ReasonUnknownObject), ""
	if typed := c.typed[""].Values; len(typed) == 1 && typed[0].Folded() && typed[0].Text == wanted.Name {
		hint = fmt.Sprintf("; a name keeps its lower case only in quotes, as in '%s'", typed[0].Typed)
	}
	return sdk.Errorf(reason, "%s not found%s", wanted, hint)
}

func wrongType(found, wanted schema.Object) error {
	return sdk.Errorf(sdk.ReasonWrongObjectType, "%s %s is of type %s, not %s", found.Kind.Noun, found.Name, found.Type(), wanted.Type())
}

func (c *call) alter() error {
	old, err := c.findTarget(auth.RightChange)
	if err != nil {
		return err
	}
	if name, why := c.misfit(old.Type()); name != "" {
		return sdk.Errorf(sdk.ReasonAttributeError, "%s", why)
	}
	return c.save(&old, old.With(c.given), old.Kind.Changed, "changed")
}

// save stores o in place of old, which is nil if o is new.
func (c *call) save(old *schema.Object, o schema.Object, id int, outcome string) (err error) {
	if o.Kind == schema.Subscriptions && o.Name != schema.DefaultSubscription {
		if o, err = c.prepareSubscription(old, o); err != nil {
			return err
		}
	}
	for _, a := range o.Differences(o.Blank()) {
		if a.Has(schema.Inherent) && o.Name == schema.DefaultSubscription {
			return sdk.Errorf(sdk.ReasonAttributeError, "%s is only a template, and new subscriptions do not copy %s", o, a.Name)
		}
	}
	if err := cmp.Or(c.requireDiversion(old, o), c.checkAccess(old, o)); err != nil {
		return err
	}
	// The broker has more exact reasons for subscriptions.
	if old != nil && o.Kind != schema.Subscriptions {
		for _, a := range o.Differences(*old) {
			if a.Has(schema.Fixed) {
				return sdk.Errorf(sdk.ReasonAttributeError, "%s has %s, which cannot be altered; delete it and define it again", o, a.Write(old.Get(a.Name)))
			}
		}
	}
	if err := c.checkForClusters(o); err != nil {
		return err
	}
	c.clustered = concernsClusters(o) || old != nil && concernsClusters(*old)
	if err := c.catalog(o.Kind).put(c.ctx, o, old != nil); err != nil {
		return err
	}
	c.warnAbout(o)
	c.warnAboutAccess(o)
	var would string
	if c.rehearsal != nil {
		would = describeChange(old, o)
	}
	return c.done(id, o.Kind.Noun+" "+outcome, would)
}

// describeChange is what a dry run says of a definition.
func describeChange(old *schema.Object, o schema.Object) string {
	var parts []string
	if old == nil {
		for _, a := range o.Differences(o.Blank()) {
			parts = append(parts, " "+a.Write(o.Get(a.Name)))
		}
		return "create " + o.String() + strings.Join(parts, "")
	}
	for _, a := range o.Differences(*old) {
		parts = append(parts, a.Write(old.Get(a.Name))+" to "+a.Write(o.Get(a.Name)))
	}
	if parts == nil {
		return "leave " + o.String() + " as it is"
	}
	return "change " + o.String() + " from " + strings.Join(parts, ", ")
}

func (c *call) delete() error {
	o, err := c.findTarget(rights.Delete)
	if reason := sdk.ReasonOf(err); c.set("IGNSTATE") && (reason == sdk.ReasonUnknownObject || reason == sdk.ReasonNoSubscription) {
		return c.done(c.target.Kind.Deleted, c.target.Kind.Noun+" deleted", "do nothing, since there is no "+c.target.String())
	}
	if err != nil {
		return err
	}
	// Purging is clearing, which is a right of its own.
	if c.set("PURGE") && o.Type() == "QLOCAL" && o.Get("CURDEPTH") != "0" {
		if err := c.require(auth.RightClear, o); err != nil {
			return err
		}
	}
	loss, err := c.foreseeLoss(o)
	if err != nil {
		return err
	}
	c.clustered = concernsClusters(o)
	if err := c.catalog(o.Kind).remove(c.ctx, o, c.set("PURGE")); err != nil {
		return err
	}
	if joinsBrokers(o) {
		c.defineChannels()
		if err := c.network.Deactivate(c.ctx, o.Name); err != nil {
			return err
		}
	}
	if o.Kind != schema.Subscriptions && o.Kind != schema.Sessions && !o.Kind.IsLimit() && c.options["AUTHREC"] != "NO" {
		if err := c.authority.ForgetObject(c.ctx, c.guardOf(o)); err != nil {
			return err
		}
	}
	return c.done(o.Kind.Deleted, o.Kind.Noun+" deleted", "delete "+o.String()+loss)
}

func (c *call) clearQueue() error {
	o, err := c.find(c.target, auth.RightClear)
	if err != nil {
		return err
	}
	loss, err := c.foreseeLoss(o)
	if err != nil {
		return err
	}
	if err := c.broker.ClearQueue(c.ctx, o.Name); err != nil {
		return err
	}
	return c.done(8022, "queue cleared", "clear "+o.String()+loss)
}
