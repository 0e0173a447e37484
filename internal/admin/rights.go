package admin

import (
	"cmp"

	"github.com/graftmq/graftmq/internal/admin/schema"
	"github.com/graftmq/graftmq/internal/auth"
	"github.com/graftmq/graftmq/internal/rights"
	"github.com/graftmq/graftmq/sdk"
)

// require returns a refusal unless the caller has a right on an object. A subscription has no authority records of
// its own: those of its topic apply.
func (c *call) require(right rights.Right, o schema.Object) error {
	if c.who.Unrestricted || right == auth.RightDisplay && c.mayInquire(o) {
		return nil
	}
	if o.Kind == schema.Sessions {
		return c.requireOnSessions(right)
	}
	if o.Kind.IsLimit() && right != auth.RightDisplay {
		return c.authority.RequireAdmin(c.who, "change users' limits")
	}
	if o.Kind == schema.AuthInfos && right != auth.RightDisplay {
		return c.requireOnLogins()
	}
	if o.Kind != schema.Subscriptions {
		return c.broker.Authorize(c.who, right, c.guardOf(o))
	}
	err := c.broker.AuthorizeTopic(c.who, right, c.guardedTopic(o))
	// The usual refusal names the topic, which is for those who may see the subscription.
	if _, exists := o.Values[stemKey]; exists && err != nil && (right == auth.RightDisplay || !c.maySee(o)) {
		return sdk.Errorf(sdk.ReasonNotAuthorized, "user %q lacks %s on the topic objects at and above the topic of %s", c.who.User, right, o)
	}
	return err
}

// requireOnLogins guards the choice of a directory, which can vouch for any user in any group.
func (c *call) requireOnLogins() error {
	return c.authority.RequireAdmin(c.who, "change how logins are checked")
}

// mayInquire reports whether INQ lets the caller display o. Like MQINQ it is for one queue by its name, or for the QMGR,
// and does not tell who is connected.
func (c *call) mayInquire(o schema.Object) bool {
	asked := c.command.verb == "DISPLAY" && c.command.kind == o.Kind && c.view != schema.QueueHandles
	return asked && (o.Kind == schema.Brokers || o.Kind == schema.Queues && o.Name == c.target.Name) &&
		c.broker.Authorize(c.who, auth.RightInquire, c.guardOf(o)) == nil
}

// requireDiversion takes PUT on a queue that a change names for refused messages or for copies. The broker puts them there with
// no further check, so CHG on one queue would otherwise be a way to put on any. Copying a queue's messages takes BROWSE too.
func (c *call) requireDiversion(old *schema.Object, o schema.Object) (err error) {
	for _, keyword := range map[*schema.Kind][]string{schema.Queues: {"BOQNAME", "STREAMQ"}, schema.Brokers: {"DEADQ"}}[o.Kind] {
		_, given := c.given[keyword]
		queue := o.Get(keyword)
		if !given && c.options["LIKE"] == "" || queue == "" || old != nil && old.Get(keyword) == queue {
			continue
		}
		if err = cmp.Or(err, c.require(rights.Put, schema.Object{Kind: schema.Queues, Name: queue})); keyword == "STREAMQ" {
			err = cmp.Or(err, c.require(rights.Browse, o))
		}
	}
	return err
}

func (c *call) maySee(o schema.Object) bool { return c.require(auth.RightDisplay, o) == nil }

// guardOf is what authority records call an object.
func (c *call) guardOf(o schema.Object) rights.Object {
	switch {
	case o.Kind.GuardedBy == rights.ObjectBroker:
		return rights.Object{Type: rights.ObjectBroker, Name: c.broker.Name()}
	case o.Type() == "CLNTCONN":
		return rights.Object{Type: "CLNTCONN", Name: o.Name}
	}
	return rights.Object{Type: o.Kind.GuardedBy, Name: o.Name}
}
