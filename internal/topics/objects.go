// Package topics has what a broker keeps about its topic tree beside the subscriptions: the definitions of topic objects,
// and which topics are being published on. Unless their comments say otherwise, its methods need the monitor's lock.
package topics

import (
	"cmp"
	"strings"

	"github.com/tidwall/btree"

	"github.com/graftmq/graftmq/core"
	"github.com/graftmq/graftmq/internal/format"
	"github.com/graftmq/graftmq/internal/journal"
	"github.com/graftmq/graftmq/internal/monitor"
	"github.com/graftmq/graftmq/internal/rights"
	"github.com/graftmq/graftmq/internal/temporary"
	"github.com/graftmq/graftmq/internal/validate"
	"github.com/graftmq/graftmq/sdk"
)

// Options configure [Objects]. All are required.
type Options struct {
	Monitor *monitor.Monitor
	Journal *journal.Journal
	Router  *core.Router
	// Rescoped is called when a change of SUBSCOPE or WILDCARD may alter what subscriptions ask of other brokers.
	Rescoped func()
	// Changed is told of the object that a topic string has now, which may be nil.
	Changed func(topic string, object *core.TopicObject)
}

// Objects are the definitions behind the router's topic objects. The broker's own hides a cluster's that has its name or its string.
type Objects struct {
	options Options
	byName  btree.Map[string, *format.TopicDefinition]
	// byString lacks the system objects that have no string, and so act on nothing. The base topic has the empty one.
	byString                       map[string]*format.TopicDefinition
	clusterByName, clusterByString map[string]*format.TopicDefinition
}

// NewObjects starts with none.
func NewObjects(options Options) *Objects {
	return &Objects{options: options, byString: map[string]*format.TopicDefinition{}}
}

// Loader recovers the stored objects.
func (o *Objects) Loader() journal.Loader {
	return journal.Loader{Kind: format.KindTopic, Load: format.FromJSON(func(def *format.TopicDefinition) error { o.add(def); return nil })}
}

func inTree(def *format.TopicDefinition) bool { return def.Topic != "" || def.Name == format.BaseTopic }

// Define creates an object or, if replace is set, replaces the one of that name.
func (o *Objects) Define(def format.TopicDefinition, replace bool) error {
	old, exists := o.byName.Get(def.Name)
	if exists && !replace {
		return sdk.Errorf(sdk.ReasonObjectExists, "TOPIC(%s) already exists; add REPLACE, or use ALTER", validate.Quote(def.Name))
	}
	if err := cmp.Or(o.check(&def, old), o.options.Journal.CheckRoom()); err != nil {
		return err
	}
	def.Created, def.Altered = o.options.Monitor.Now(), o.options.Monitor.Now()
	if exists {
		def.Created = old.Created
	}
	o.Save(&def)
	return nil
}

func (o *Objects) check(def, old *format.TopicDefinition) error {
	err := cmp.Or(validate.Name("topic object", def.Name), validate.Range(sdk.ReasonAttributeError, "DEFPRTY", *cmp.Or(def.Priority, new(0)), 0, sdk.MaxPriority))
	switch {
	case err != nil:
		return err
	case old != nil && old.Topic != def.Topic:
		return sdk.Errorf(sdk.ReasonAttributeError,
			"the TOPICSTR of TOPIC(%s) is %q and cannot be altered; delete the object and define it again", validate.Quote(def.Name), old.Topic)
	case def.Topic == "" && strings.HasPrefix(def.Name, "SYSTEM."), old != nil:
		return nil
	case def.Name == format.BaseTopic:
		return sdk.Errorf(sdk.ReasonTopicStringError, "%s stands for the root of the tree, so its TOPICSTR is blank", format.BaseTopic)
	case def.Topic == "":
		return sdk.Errorf(sdk.ReasonTopicStringError, "TOPIC(%s) needs a TOPICSTR", validate.Quote(def.Name))
	}
	if other := o.byString[def.Topic]; other != nil {
		return sdk.Errorf(sdk.ReasonTopicStringExists,
			"TOPIC(%s) already has the topic string %q; alter that object instead", validate.Quote(other.Name), def.Topic)
	}
	return core.CheckTopic(def.Topic)
}

// Save adds or replaces an object that needs no check.
func (o *Objects) Save(def *format.TopicDefinition) {
	o.add(def)
	o.options.Journal.PutJSON(format.KindTopic.Named(def.Name), def)
}

func (o *Objects) add(def *format.TopicDefinition) {
	o.byName.Set(def.Name, def)
	if inTree(def) {
		o.byString[def.Topic] = def
		o.refresh(def.Topic)
	}
}

// Delete deletes one of the broker's own objects.
func (o *Objects) Delete(name string) error {
	def, exists := o.byName.Delete(name)
	if !exists {
		return unknown(name)
	}
	if inTree(def) {
		delete(o.byString, def.Topic)
		o.refresh(def.Topic)
	}
	o.options.Journal.Delete(format.KindTopic.Named(name))
	return nil
}

// SetClusterObjects replaces the objects that the broker has from its clusters. The root has the broker's own base topic,
// whatever a cluster says.
func (o *Objects) SetClusterObjects(objects []*format.TopicDefinition) {
	before := o.clusterByString
	o.clusterByString, o.clusterByName = map[string]*format.TopicDefinition{}, map[string]*format.TopicDefinition{}
	for _, def := range objects {
		o.clusterByName[def.Name] = def
		if def.Topic != "" {
			o.clusterByString[def.Topic] = def
			o.refresh(def.Topic)
		}
	}
	for topic := range before {
		o.refresh(topic)
	}
}

// refresh gives the router the broker's own object at a topic string if it has one, and otherwise the cluster's.
func (o *Objects) refresh(topic string) {
	var object *core.TopicObject
	if def := cmp.Or(o.byString[topic], o.clusterByString[topic]); def != nil {
		object = &core.TopicObject{Name: def.Name, Attributes: def.TopicAttributes, Block: def.Block}
	}
	none := &core.TopicObject{}
	old, now := cmp.Or(o.options.Router.SetObject(topic, object), none), cmp.Or(object, none)
	o.options.Changed(topic, object)
	if old.Attributes.LocalSubscriptions != now.Attributes.LocalSubscriptions || old.Block != now.Block {
		o.options.Rescoped()
	}
}

func unknown(name string) error {
	return sdk.Errorf(sdk.ReasonUnknownObject, "there is no topic object %.60q; DISPLAY TOPIC(*) lists them", name)
}

// FullTopic joins an object's topic string with an application's. The object may be a cluster's, or none. A temporary topic
// is under no object.
func (o *Objects) FullTopic(object, topic string) (string, error) {
	if object == "" || temporary.IsTopic(topic) {
		return topic, nil
	}
	own, _ := o.byName.Get(object)
	def := cmp.Or(own, o.clusterByName[object])
	if def == nil {
		return "", unknown(object)
	}
	return core.JoinTopic(def.Topic, topic), nil
}

// Guards returns the objects on which a grant covers the topic that levels lead to, the nearest first. It needs no lock.
func (o *Objects) Guards(levels []string) (guards []rights.Object) {
	for object := range o.options.Router.ObjectsAbove(levels) {
		if object.Name != format.BaseTopic {
			guards = append(guards, rights.Object{Type: rights.ObjectTopic, Name: object.Name})
		}
	}
	return append(guards, rights.Object{Type: rights.ObjectTopic, Name: format.BaseTopic})
}
