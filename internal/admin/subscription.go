package admin

import (
	"cmp"
	"context"
	"iter"
	"maps"
	"slices"
	"strings"

	"github.com/graftmq/graftmq/core"
	"github.com/graftmq/graftmq/internal/admin/schema"
	"github.com/graftmq/graftmq/internal/auth"
	"github.com/graftmq/graftmq/internal/broker"
	"github.com/graftmq/graftmq/internal/format"
	"github.com/graftmq/graftmq/internal/network/routing"
	"github.com/graftmq/graftmq/internal/rights"
	"github.com/graftmq/graftmq/internal/status"
	"github.com/graftmq/graftmq/sdk"
)

// These values of a subscription are no attributes.
const (
	fullTopicKey    = "full topic"
	stemKey         = "stem"
	managedQueueKey = "managed queue"
	// sessionKey is the option SESSION, on its way to the broker.
	sessionKey = "session"
)

type subscriptionCatalog struct {
	broker *broker.Broker
	// records holds SYSTEM.DEFAULT.SUB.
	records recordCatalog
	quota   rights.Quota
}

func subscriptionObject(s status.Subscription) schema.Object {
	o := schema.Load(schema.Subscriptions, s.Name, s.SubscriptionDefinition, s.Metadata)
	v := o.Values
	v[fullTopicKey], v[stemKey], v[managedQueueKey] = s.FullTopic, strings.Join(s.Stem, "/"), s.ManagedQueue
	v["SUBID"], v["SELENG"], v["BLOCKED"] = s.ID, s.Selection.Engine, schema.QuoteAll(s.Blocks)
	v["DESTCLAS"] = either(s.Queue == "", "MANAGED", "PROVIDED")
	v["DURABLE"], v["SUBTYPE"] = yesOrNo(s.Durable), subscriptionType(s)
	v["CLIENT"], v["NEWONLY"], v["KEPTBY"] = s.Client, yesOrNo(s.NewOnly), schema.QuoteAll(s.KeptBy)
	v["LIFETIME"] = [...]string{sdk.NonDurable: "CONSUMER", sdk.Durable: "DURABLE", sdk.WithSession: "SESSION"}[s.Lifetime]
	if s.Selection.Engine != "" {
		v["SELTYPE"] = either(s.Selection.Engine == core.StandardEngine, "STANDARD", "EXTENDED")
	}
	if s.QueuePriority {
		v["PUBPRTY"] = "ASQDEF"
	}
	return o
}

func (c subscriptionCatalog) get(wanted schema.Object) (schema.Object, bool) {
	if wanted.Name == schema.DefaultSubscription {
		return c.records.get(wanted)
	}
	s, exists := c.broker.Subscription(wanted.Name)
	return subscriptionObject(s), exists
}

func (c subscriptionCatalog) list(prefix string) iter.Seq[schema.Object] {
	return func(yield func(schema.Object) bool) {
		template := slices.Collect(c.records.list(prefix))
		for s := range c.broker.Subscriptions(prefix) {
			if len(template) > 0 && s.Name > schema.DefaultSubscription {
				if !yield(template[0]) {
					return
				}
				template = nil
			}
			if !yield(subscriptionObject(s)) {
				return
			}
		}
		slices.Values(template)(yield)
	}
}

func (c subscriptionCatalog) put(ctx context.Context, o schema.Object, replace bool) (err error) {
	if o.Name == schema.DefaultSubscription {
		return c.records.put(ctx, o, replace)
	}
	old, exists := c.broker.Subscription(o.Name)
	def := old.SubscriptionDefinition
	def.Name, def.QueuePriority = o.Name, o.Get("PUBPRTY") == "ASQDEF"
	def.Extra = schema.Store(o, &def)
	maps.DeleteFunc(def.Extra, func(name, _ string) bool { return schema.Subscriptions.Find(name).Has(schema.Inherent) })
	if o.Get("SUBTYPE") == "API" {
		origin := broker.Origin{Client: o.Get("CLIENT"), NewOnly: o.Get("NEWONLY") == "YES", Session: o.Values[sessionKey]}
		err = c.broker.RestoreSubscription(ctx, def, origin, replace)
	} else {
		err = c.broker.DefineSubscription(ctx, def, replace)
	}
	// The broker counts subscriptions as they come and go, and leaves a change of SUBUSER to whoever makes it.
	if err == nil && exists && old.User != def.User {
		c.quota.Subscribed(old.User, -1)
		c.quota.Subscribed(def.User, 1)
	}
	return err
}

func (c subscriptionCatalog) remove(ctx context.Context, o schema.Object, _ bool) error {
	if o.Name == schema.DefaultSubscription {
		return c.records.remove(ctx, o, false)
	}
	return c.broker.DeleteSubscription(ctx, o.Name)
}

// findTarget finds the object that the command names, by its SUBID if it gives that.
func (c *call) findTarget(needed rights.Right) (schema.Object, error) {
	if id := c.options["SUBID"]; id != "" {
		s, exists := c.subscriptionByID(id)
		if !exists {
			return schema.Object{}, noSuchID(id)
		}
		if c.target.Name != "" && c.target.Name != s.Name {
			return schema.Object{}, sdk.Errorf(sdk.ReasonNoSubscription, "%s not found with SUBID(%s)", c.target, id)
		}
		if s.Name == "" {
			return schema.Object{}, sdk.Errorf(sdk.ReasonSubscriptionInUse, "that subscription has no name, and lasts as long as its connection; STOP CONN ends both")
		}
		c.target.Name = s.Name
	}
	if c.options["CHLTABLE"] == "CLNTTBL" {
		c.target.Values = schema.Values{"CHLTYPE": "CLNTCONN"}
	}
	return c.find(c.target, needed)
}

func (c *call) subscriptionByID(id string) (status.Subscription, bool) {
	for s := range c.broker.Subscriptions("") {
		if strings.EqualFold(s.ID, id) {
			return s, true
		}
	}
	return status.Subscription{}, false
}

func noSuchID(id string) error {
	return sdk.Errorf(sdk.ReasonNoSubscription, "SUBID(%s) not found; DISPLAY SUB(*) lists the ids", id)
}

// prepareSubscription settles the destination and the owner, and checks the rights that subscribing itself takes.
func (c *call) prepareSubscription(old *schema.Object, o schema.Object) (schema.Object, error) {
	if err := c.prepareOrigin(old, o); err != nil {
		return o, err
	}
	destination, givenDestination := c.given["DEST"]
	switch class := c.given["DESTCLAS"]; {
	// A dump of MQ names the queue that its broker was managing.
	case class == "MANAGED" && (!givenDestination || schema.IsManaged(destination)):
		o.Values["DEST"] = ""
	case class == "MANAGED" && destination != "":
		return o, sdk.Errorf(sdk.ReasonAttributeError, "DESTCLAS(MANAGED) has the broker make the queue; leave out either it or DEST")
	case class == "PROVIDED" && o.Get("DEST") == "":
		return o, sdk.Errorf(sdk.ReasonAttributeError, "DESTCLAS(PROVIDED) needs a DEST")
	}
	o.Values["DESTCLAS"] = either(o.Get("DEST") == "", "MANAGED", "PROVIDED")
	if _, given := c.given["SUBUSER"]; !given && old != nil {
		o.Values["SUBUSER"] = old.Get("SUBUSER")
	} else if !given {
		o.Values["SUBUSER"] = c.who.User
	}
	if o.Get("PAUSED") == "YES" && o.Get("DEST") != "" {
		return o, sdk.Errorf(sdk.ReasonAttributeError, "only a managed subscription can be paused; hold this one's queue with ALTER QLOCAL(%s) GET(DISABLED)", o.Get("DEST"))
	}
	if old != nil && old.Get("DEST") == o.Get("DEST") && old.Get("DESTQMGR") == o.Get("DESTQMGR") {
		return o, nil
	}

	err := c.broker.AuthorizeTopic(c.who, rights.Subscribe, c.guardedTopic(o))
	if o.Get("SUBLEVEL") > "1" {
		err = cmp.Or(err, c.broker.AuthorizeTopic(c.who, rights.Control, c.guardedTopic(o)))
	}
	if queue := o.Get("DEST"); queue != "" {
		err = cmp.Or(err, c.requirePut(queue, o.Get("DESTQMGR")))
	}
	return o, err
}

// prepareOrigin settles whether the subscription is an application's, and what it has if it is.
func (c *call) prepareOrigin(old *schema.Object, o schema.Object) error {
	for a := range o.Attributes {
		if _, given := c.given[a.Name]; old != nil && a.Has(schema.Inherent) && !given {
			o.Values[a.Name] = old.Get(a.Name)
		}
	}
	o.Values[sessionKey] = c.options["SESSION"]
	switch made := o.Get("SUBTYPE"); {
	case old != nil && old.Get("SUBTYPE") != made:
		return sdk.Errorf(sdk.ReasonAttributeError, "%s has SUBTYPE(%s), which cannot be altered; delete it and define it again", o, old.Get("SUBTYPE"))
	case made == "PROXY" && old == nil:
		return sdk.Errorf(sdk.ReasonAttributeError, "only another broker makes a subscription with SUBTYPE(PROXY)")
	case made != "API" && (o.Values[sessionKey] != "" || c.given["CLIENT"] != "" || c.given["NEWONLY"] == "YES"):
		return sdk.Errorf(sdk.ReasonAttributeError, "SESSION, CLIENT and NEWONLY are for an application's subscription; add SUBTYPE(API)")
	case o.Values[sessionKey] != "":
		return c.require(auth.RightChange, schema.Object{Kind: schema.Sessions})
	}
	return nil
}

// requirePut asks for what a put to queue@broker takes. A right on the name here says nothing of the queue there.
func (c *call) requirePut(queue, broker string) error {
	if broker != "" && !c.who.Unrestricted {
		via, _, err := routing.Of(c.broker).NextHop(broker)
		switch alias, exists := c.broker.Queue(broker); {
		case err != nil:
			return err
		case via != "" && exists && alias.Type == format.RemoteQueue && alias.RemoteName == "":
			queue = broker
		case via != "":
			queue = via
		}
	}
	return c.require(rights.Put, schema.Object{Kind: schema.Queues, Name: queue})
}

// guardedTopic is where rights on a subscription are checked.
func (c *call) guardedTopic(o schema.Object) string {
	if stem, known := o.Values[stemKey]; known || o.Name == schema.DefaultSubscription {
		return stem
	}
	stem, _ := schema.StemOf(c.fullTopic(o), o.Get("WSCHEMA"))
	return strings.Join(stem, "/")
}

// fullTopic is what TOPICOBJ and TOPICSTR stand for now.
func (c *call) fullTopic(o schema.Object) string {
	base, _ := c.broker.TopicString(o.Get("TOPICOBJ"))
	return schema.JoinTopics(base, o.Get("TOPICSTR"))
}

func (c *call) displaySubscriptions() error {
	if c.set("SUMMARY") {
		for name := range strings.FieldsSeq("DEST DESTCORL DESTQMGR DURABLE SUBTYPE SUBUSER TOPICSTR") {
			c.selected = append(c.selected, schema.Subscriptions.Find(name))
		}
	}
	return c.show(mapped(only(c.matching(schema.Subscriptions), c.isWantedSubscription), func(o schema.Object) schema.Object {
		_, objectExists := c.broker.Topic(o.Get("TOPICOBJ"))
		switch full, subscribes := o.Values[fullTopicKey]; {
		case !subscribes:
		case c.options["DISTYPE"] != "DEFINED":
			o.Values["TOPICSTR"], o.Values["DEST"] = full, cmp.Or(o.Values[managedQueueKey], o.Get("DEST"))
		// Once its topic object has gone or moved, only the whole pattern defines the subscription.
		case !objectExists || c.fullTopic(o) != full:
			o.Values["TOPICSTR"], o.Values["TOPICOBJ"] = full, ""
		}
		return o
	}))
}

// isWantedSubscription applies the options of DISPLAY SUB and SBSTATUS.
func (c *call) isWantedSubscription(o schema.Object) bool {
	// As in MQ, a listing has proxies only if it asks for them.
	unasked := c.options["SUBTYPE"] == "" && c.options["SUBID"] == "" && c.view != schema.TopicSubscribers && !strings.HasPrefix(c.target.Name, format.ProxyPrefix)
	if o.Get("SUBTYPE") == "PROXY" && (unasked || c.options["SUBTYPE"] == "USER") {
		return false
	}
	for _, key := range []string{"SUBID", "DURABLE", "SUBTYPE"} {
		if wanted, ok := c.options[key]; ok && wanted != "ALL" && wanted != "USER" && !strings.EqualFold(wanted, o.Get(key)) {
			return false
		}
	}
	return true
}
