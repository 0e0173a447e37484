package admin

import (
	"fmt"
	"strings"

	"github.com/graftmq/graftmq/internal/admin/schema"
	"github.com/graftmq/graftmq/internal/mqsc"
	"github.com/graftmq/graftmq/internal/queued"
)

func (c *call) warn(format string, args ...any) {
	c.warnings = append(c.warnings, fmt.Sprintf(format, args...))
}

// warnAbout says where an object that has just been stored will not do what its definition suggests.
func (c *call) warnAbout(o schema.Object) {
	c.warnOfIdleAttributes(o)
	for a := range o.Attributes {
		if value := c.given[a.Name]; value != "" && a.Refers != "" && (a.Field != "" || a.Refers == "QUEUE" && joinsBrokers(o)) {
			c.warnOfMissingObject(o, a)
		}
	}
	if joinsBrokers(o) {
		c.warnAboutChannel(o)
	}
	if o.Kind == schema.Topics || o.Kind == schema.Subscriptions && o.Name != schema.DefaultSubscription {
		c.warnOfTopicTraps(o)
	}
	c.warnAboutQueuedInterface(o)
}

func (c *call) warnAboutQueuedInterface(o schema.Object) {
	if o.Kind == schema.Brokers && c.given["PSMODE"] == "DISABLED" {
		c.warn("PSMODE(DISABLED) stops only the queued interface; to stop other publishing and subscribing, ALTER TOPIC(SYSTEM.BASE.TOPIC) PUB(DISABLED) SUB(DISABLED)")
	}
	if o.Kind != schema.Namelists || o.Name != queued.StreamList && o.Name != queued.SubPointList {
		return
	}
	for _, name := range schema.SplitList(c.given["NAMES"]) {
		if _, exists := c.broker.Queue(name); !exists && o.Name == queued.StreamList && c.maySee(schema.Object{Kind: schema.Queues, Name: name}) {
			c.warn("NAMES has %s, but the queue of that name does not exist yet", mqsc.Quote(name))
		}
		if _, exists := c.broker.TopicString(name); !exists && c.maySee(schema.Object{Kind: schema.Topics, Name: name}) {
			c.warn("NAMES has %s, but the topic object of that name does not exist yet", mqsc.Quote(name))
		}
	}
}

func (c *call) warnOfIdleAttributes(o schema.Object) {
	pristine, system := o.Pristine()
	var guards, idle []string
	var changed bool
	inert := o.Kind.Inert != "" && !joinsBrokers(o) && !admitsClients(o) && !checksPasswords(o)
	for _, a := range o.Differences(pristine) {
		if _, given := c.given[a.Name]; !given || a.Has(schema.Descriptive) || o.Get(a.Name) == a.InitialFor(o.Type()) {
			continue
		}
		changed = true
		switch {
		case a.Has(schema.Effective) && !inert && a.Name != "CUSTOM":
		case a.Name == "TRIGGER" && o.Get("USAGE") == "XMITQ":
		case a.Name == "CUSTOM" && o.CustomIsActedOn():
		case a.Has(schema.Guard):
			guards = append(guards, a.Name)
		case inert:
		case a.Field == "":
			idle = append(idle, a.Name)
		}
	}
	if inert && (changed || !system) {
		c.warn("%s is stored but not acted on: %s", o, o.Kind.Inert)
	}
	if guards != nil {
		c.warn("%s: stored but not acted on, and protects nothing; use `graftmq user`, SET AUTHREC and the listeners' TLS settings", strings.Join(guards, ", "))
	}
	if idle != nil {
		c.warn("%s: stored but not acted on", strings.Join(idle, ", "))
	}
}

func (c *call) warnOfMissingObject(o schema.Object, a *schema.Attribute) {
	missing := schema.Object{Kind: schema.Queues, Name: o.Get(a.Name)}
	switch {
	case a.Refers == "TOPIC" || a.Name == "TARGET" && o.Get("TARGTYPE") == "TOPIC":
		missing.Kind = schema.Topics
	case a.Name == "DEST" && o.Get("DESTQMGR") != "" && o.Get("DESTQMGR") != c.broker.Name():
		return
	}
	if _, exists := c.catalog(missing.Kind).get(missing); !exists && missing.Name != "" && c.maySee(missing) {
		c.warn("%s names a %s that does not exist yet", a.Write(missing.Name), missing.Kind.Noun)
	}
}

func (c *call) warnOfTopicTraps(o schema.Object) {
	// An application's pattern is as it chose.
	if _, given := c.given["TOPICSTR"]; !given || c.given["SUBTYPE"] == "API" {
		return
	}
	topic := o.Get("TOPICSTR")
	c.warnOfFolding(c.typed["TOPICSTR"])
	if o.Kind == schema.Topics {
		if hasWildcardLevel(topic) {
			c.warn("+ and # are plain characters in a topic object's TOPICSTR, which already covers the whole branch below it")
		}
		return
	}

	switch {
	case o.Get("WSCHEMA") == "CHAR" && hasWildcardLevel(topic):
		c.warn("+ and # are plain characters under WSCHEMA(CHAR), whose wildcards are ? and *")
	case o.Get("WSCHEMA") != "CHAR" && strings.HasSuffix("/"+topic, "/*"):
		c.warn("* is a plain character under WSCHEMA(TOPIC), whose wildcards are + and #")
	}
	if base, _ := c.broker.TopicString(o.Get("TOPICOBJ")); base != "" {
		if strings.HasPrefix(topic+"/", strings.TrimSuffix(base, "/")+"/") {
			c.warn("TOPICSTR repeats the string of TOPICOBJ, and the two are joined, so this subscribes to %s", mqsc.Quote(base+"/"+topic))
		}
		return
	}
	c.warnOfObjectName(topic)
}

func hasWildcardLevel(topic string) bool {
	return strings.Contains("/"+topic+"/", "/#/") || strings.Contains("/"+topic+"/", "/+/")
}

func (c *call) warnOfFolding(p mqsc.Param) {
	if len(p.Values) == 1 && p.Values[0].Folded() {
		c.warn("the topic string was folded to %s; to keep its case, write %s('%s')", p.Values[0].Text, p.Key, p.Values[0].Typed)
	}
}

func (c *call) warnOfObjectName(topic string) {
	first, _, _ := strings.Cut(topic, "/")
	named, exists := c.catalog(schema.Topics).get(schema.Object{Kind: schema.Topics, Name: first})
	if exists && !strings.HasPrefix(named.Get("TOPICSTR")+"/", first+"/") && c.maySee(named) {
		c.warn("%s is the name of a topic object, not its topic string, which is %s", first, mqsc.Quote(named.Get("TOPICSTR")))
	}
}
