package admin

import (
	"slices"

	"github.com/graftmq/graftmq/internal/admin/schema"
	"github.com/graftmq/graftmq/internal/auth"
	"github.com/graftmq/graftmq/internal/network"
	"github.com/graftmq/graftmq/internal/network/pubsub"
	"github.com/graftmq/graftmq/internal/network/routing"
	"github.com/graftmq/graftmq/internal/prose"
	"github.com/graftmq/graftmq/internal/queued"
	"github.com/graftmq/graftmq/internal/status"
	"github.com/graftmq/graftmq/sdk"
)

// SetRouter lets commands reach the broker's part in hierarchies. Call it before any command.
func (a *Admin) SetRouter(router *pubsub.Router) { a.router = router }

// Node is the broker's place in a network.
func (a *Admin) Node() *network.Node { return a.network }

func pubsubCommands() []*command {
	display := displayOf("PUBSUB", schema.PubsubStatuses, (*call).displayPubSub,
		schema.Choice("TYPE", "ALL LOCAL PARENT CHILD CLUSTER STREAM",
			"Only brokers of that relation. ALL leaves out CLUSTER, the members that proxies are exchanged with, and STREAM, the queues of the queued interface."))
	display.about, display.views = "Shows the broker, its parent and its children.", map[string]*schema.Kind{"": schema.PubsubStatuses, "STREAM": schema.StreamStatuses}
	return []*command{
		display.withNaming(unnamed),
		{verb: "REFRESH", noun: "QMGR", about: "With TYPE(PROXYSUB), brings proxies into step with every neighbour now.", naming: unnamed,
			run: (*call).refreshBroker, options: append(schema.ZOS("INCLINT NAME OBJECT"),
				schema.Choice("TYPE", "PROXYSUB CONFIGEV EARLY", "Only PROXYSUB is acted on."))},
		{verb: "RESET", noun: "QMGR", about: "With TYPE(PUBSUB), forgets a child or an earlier parent that cannot be reached.", naming: unnamed,
			run: (*call).resetBroker, options: append(schema.ZOS("ARCHIVED"),
				schema.Choice("TYPE", "PUBSUB STATISTICS ADVANCELOG REDUCELOG", "Only PUBSUB is acted on."),
				schema.Text("CHILD", schema.MaxName, "The child, whose proxies are deleted."),
				schema.Text("PARENT", schema.MaxName, "The earlier parent."))},
	}
}

func (c *call) displayPubSub() error {
	if err := c.require(auth.RightDisplay, schema.Object{Kind: schema.Brokers}); err != nil {
		return err
	}
	if c.view == schema.StreamStatuses {
		return c.displayStreams()
	}
	s := c.broker.Status()
	local := schema.Values{"TYPE": "LOCAL", "SUBCOUNT": decimal(s.Subscriptions), "TPCOUNT": decimal(s.TopicNodes)}
	if err := routing.Of(c.broker).HoldUp(); err != nil {
		local["DETAIL"] = failure(err).Message
	}
	rows := []schema.Object{{Kind: c.view, Name: c.broker.Name(), Values: local}}
	if c.router != nil {
		for _, r := range c.router.Relations() {
			rows = append(rows, schema.Object{Kind: c.view, Name: r.Broker, Values: schema.Values{
				"TYPE": string(r.Kind), "STATUS": string(r.State), "CLUSTER": r.Cluster, "DETAIL": r.Detail,
				"SUBCOUNT": decimal(r.Held), "ASKED": decimal(r.Asked), "INSTEP": yesOrNo(r.InStep),
			}})
		}
	}
	wanted := c.options["TYPE"]
	rows = slices.DeleteFunc(rows, func(o schema.Object) bool {
		return o.Get("TYPE") != wanted && (wanted != "" && wanted != "ALL" || o.Get("TYPE") == string(pubsub.Member))
	})
	switch {
	case len(rows) > 0:
		return c.show(slices.Values(rows))
	case wanted == string(pubsub.Member):
		return sdk.Errorf(sdk.ReasonUnknownObject, "CLUSTER not found: this broker exchanges proxies with no member of a cluster")
	}
	return sdk.Errorf(sdk.ReasonUnknownObject, "%s not found: this broker has none in a hierarchy", wanted)
}

func (c *call) displayStreams() error {
	var rows []schema.Object
	for _, s := range queued.Statuses(c.broker) {
		if c.maySee(schema.Object{Kind: schema.Queues, Name: s.Queue}) {
			rows = append(rows, schema.Object{Kind: c.view, Name: s.Queue, Values: schema.Values{
				"STATUS": s.State, "DETAIL": s.Detail, "TOPICSTR": s.Root, "CURDEPTH": decimal(s.Depth),
				"COMMANDS": decimal(s.Commands), "FAILED": decimal(s.Failed), "LEFT": decimal(s.Left), "LASTERR": s.LastError,
			}})
		}
	}
	if len(rows) == 0 {
		return sdk.Errorf(sdk.ReasonUnknownObject, "STREAM not found: user %q may display none of their queues", c.who.User)
	}
	return c.show(slices.Values(rows))
}

func (c *call) refreshBroker() error {
	if err := c.require(auth.RightChange, schema.Object{Kind: schema.Brokers}); err != nil {
		return err
	}
	if c.options["TYPE"] != "PROXYSUB" {
		c.warn("REFRESH QMGR is not acted on without TYPE(PROXYSUB): there are no configuration events")
		return c.done(8700, "refresh qmgr accepted", "do nothing")
	}
	if c.router != nil {
		c.router.Refresh()
	}
	return c.done(8700, "refresh qmgr accepted", "bring proxies into step")
}

func (c *call) resetBroker() error {
	child, parent := c.options["CHILD"], c.options["PARENT"]
	err := c.require(auth.RightChange, schema.Object{Kind: schema.Brokers})
	switch {
	case err != nil:
	case c.options["TYPE"] != "PUBSUB":
		c.warn("RESET QMGR is not acted on without TYPE(PUBSUB): there are no statistics messages or log extents")
		return c.done(8649, "reset qmgr accepted", "do nothing")
	case (child == "") == (parent == ""):
		err = sdk.Errorf(sdk.ReasonAttributeError, "TYPE(PUBSUB) takes either CHILD or PARENT")
	case c.router == nil:
	case child != "":
		err = c.router.ForgetChild(c.ctx, child)
	default:
		err = c.router.ForgetParent(c.ctx, parent)
	}
	if err != nil {
		return err
	}
	return c.done(8649, "reset qmgr accepted", "forget "+child+parent)
}

// clearElsewhere does what SCOPE(GLOBAL) adds to CLEAR TOPICSTR, and adds to cleared.
func (c *call) clearElsewhere(pattern string, cleared int) (int, error) {
	if c.options["SCOPE"] != "GLOBAL" || c.router == nil {
		return cleared, nil
	}
	elsewhere, err := c.router.ClearElsewhere(c.ctx, pattern)
	cleared += elsewhere
	if err != nil {
		return cleared, sdk.Errorf(sdk.ReasonCommandFailed, "%s cleared, but %v; run the command again once that is mended", prose.Count(cleared, "retained publication"), err)
	}
	return cleared, nil
}

func subscriptionType(s status.Subscription) string {
	if s.Proxy {
		return "PROXY"
	}
	return either(s.Admin, "ADMIN", "API")
}
