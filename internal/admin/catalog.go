package admin

import (
	"cmp"
	"context"
	"errors"
	"iter"
	"slices"
	"strconv"
	"strings"

	"github.com/graftmq/graftmq/internal/admin/schema"
	"github.com/graftmq/graftmq/internal/broker"
	"github.com/graftmq/graftmq/internal/format"
	"github.com/graftmq/graftmq/internal/status"
)

// A catalog is where the broker keeps the objects of one kind.
type catalog interface {
	// get finds the object that has wanted's key.
	get(wanted schema.Object) (schema.Object, bool)
	// list yields the objects whose names start with prefix, in order.
	list(prefix string) iter.Seq[schema.Object]
	put(ctx context.Context, o schema.Object, replace bool) error
	remove(ctx context.Context, o schema.Object, purge bool) error
}

func (a *Admin) catalog(k *schema.Kind) catalog {
	switch k {
	case schema.Brokers:
		return brokerCatalog{a.broker}
	case schema.Queues:
		return queueCatalog{a.broker}
	case schema.Topics:
		return topicCatalog{a.broker}
	case schema.Sessions:
		return sessionCatalog{a.broker}
	case schema.Subscriptions:
		return subscriptionCatalog{a.broker, recordCatalog{a.broker, k}, a.access.Limits}
	}
	return recordCatalog{a.broker, k}
}

type brokerCatalog struct{ broker *broker.Broker }

func (c brokerCatalog) get(schema.Object) (schema.Object, bool) {
	def := c.broker.Definition()
	o := schema.Load(schema.Brokers, c.broker.Name(), def, def.Metadata)
	o.Values[format.ChannelRulesAttribute] = cmp.Or(def.Extra[format.ChannelRulesAttribute], "DISABLED")
	return o, true
}

func (c brokerCatalog) list(string) iter.Seq[schema.Object] {
	o, _ := c.get(schema.Object{})
	return slices.Values([]schema.Object{o})
}

func (c brokerCatalog) put(ctx context.Context, o schema.Object, _ bool) error {
	def := c.broker.Definition()
	def.Extra = schema.Store(o, &def)
	def.Extra[format.ChannelRulesAttribute] = o.Get(format.ChannelRulesAttribute)
	return c.broker.Alter(ctx, def)
}

// remove has no command.
func (brokerCatalog) remove(context.Context, schema.Object, bool) error { return errors.ErrUnsupported }

type queueCatalog struct{ broker *broker.Broker }

func queueObject(q status.Queue) schema.Object {
	o := schema.Load(schema.Queues, q.Name, q.QueueDefinition, q.Metadata)
	o.Values["CURDEPTH"], o.Values["IPPROCS"] = strconv.Itoa(q.Depth), strconv.Itoa(inputConsumers(q))
	return o
}

// inputConsumers counts the consumers that do more than browse.
func inputConsumers(q status.Queue) (n int) {
	for _, consumer := range q.Consumers {
		if !consumer.Browse {
			n++
		}
	}
	return n
}

func (c queueCatalog) get(wanted schema.Object) (schema.Object, bool) {
	q, exists := c.broker.Queue(wanted.Name)
	return queueObject(q), exists
}

func (c queueCatalog) list(prefix string) iter.Seq[schema.Object] {
	return mapped(c.broker.Queues(prefix), queueObject)
}

func (c queueCatalog) put(ctx context.Context, o schema.Object, replace bool) error {
	old, _ := c.broker.Queue(o.Name)
	def := old.QueueDefinition
	def.Name = o.Name
	def.Extra = schema.Store(o, &def)
	return c.broker.DefineQueue(ctx, def, replace)
}

func (c queueCatalog) remove(ctx context.Context, o schema.Object, purge bool) error {
	return c.broker.DeleteQueue(ctx, o.Name, purge)
}

type topicCatalog struct{ broker *broker.Broker }

func topicObject(def format.TopicDefinition) schema.Object {
	return schema.Load(schema.Topics, def.Name, def, def.Metadata)
}

func (c topicCatalog) get(wanted schema.Object) (schema.Object, bool) {
	def, exists := c.broker.Topic(wanted.Name)
	return topicObject(def), exists
}

func (c topicCatalog) list(prefix string) iter.Seq[schema.Object] {
	return mapped(c.broker.Topics(prefix), topicObject)
}

func (c topicCatalog) put(ctx context.Context, o schema.Object, replace bool) error {
	def, _ := c.broker.Topic(o.Name)
	def.Name = o.Name
	def.Extra = schema.Store(o, &def)
	return c.broker.DefineTopic(ctx, def, replace)
}

func (c topicCatalog) remove(ctx context.Context, o schema.Object, _ bool) error {
	return c.broker.DeleteTopic(ctx, o.Name)
}

// A recordCatalog keeps objects that the broker knows nothing about.
type recordCatalog struct {
	broker *broker.Broker
	kind   *schema.Kind
}

func recordOf(o schema.Object) format.Record {
	return format.Record{Kind: o.Kind.Keyword, Name: o.Key(), Metadata: format.Metadata{Extra: schema.Store(o, nil)}}
}

func (c recordCatalog) object(r format.Record) schema.Object {
	name := r.Name
	if !c.kind.IsLimit() {
		name, _, _ = strings.Cut(r.Name, " ")
	}
	o := schema.Load(c.kind, name, nil, r.Metadata)
	if c.kind == schema.Namelists {
		o.Values["NAMCOUNT"] = strconv.Itoa(len(schema.SplitList(o.Get("NAMES"))))
	}
	return o
}

func (c recordCatalog) get(wanted schema.Object) (schema.Object, bool) {
	r, exists := c.broker.Record(c.kind.Keyword, wanted.Key())
	if !exists && c.kind == schema.Channels && wanted.Type() == "" {
		return c.get(wanted.With(schema.Values{"CHLTYPE": "CLNTCONN"}))
	}
	return c.object(r), exists
}

func (c recordCatalog) list(prefix string) iter.Seq[schema.Object] {
	return mapped(c.broker.Records(c.kind.Keyword, prefix), c.object)
}

func (c recordCatalog) put(ctx context.Context, o schema.Object, _ bool) error {
	return c.broker.ChangeRecords(ctx, []format.Record{recordOf(o)}, nil)
}

func (c recordCatalog) remove(ctx context.Context, o schema.Object, _ bool) error {
	return c.broker.ChangeRecords(ctx, nil, []format.Record{recordOf(o)})
}
