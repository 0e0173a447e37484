package amqp

import (
	"cmp"
	"errors"
	"slices"
	"strings"

	"github.com/graftmq/graftmq/sdk"
	"github.com/graftmq/graftmq/transports/amqp/internal/codec"
	"github.com/graftmq/graftmq/transports/amqp/internal/frame"
	"github.com/graftmq/graftmq/transports/internal/inuse"
)

// The capabilities of a source that is a subscription of several links, and of one that belongs to no container.
const (
	sharedCapability = "shared"
	globalCapability = "global"
)

// durableState is the terminus durability "unsettled-state".
const durableState = 2

const defaultLevel = 1

// A closePolicy says what closing a link, rather than detaching it, does to its durable subscription.
type closePolicy int

const (
	// keepSubscription is for an administrator's, which the link has only joined. Many clients close every link.
	keepSubscription closePolicy = iota
	deleteIfAllowed
	// deleteOrFail is for a link with a null source, which is how a client asks to unsubscribe.
	deleteOrFail
)

func (s *session) attachOutgoing(request, answer frame.Attach) error {
	source, err := frame.ReadTerminus(request.Source)
	if err != nil {
		return err
	}
	l := &outgoing{session: s, handle: request.Handle, mode: request.SendMode, maxMessageSize: request.MaxMessageSize, level: defaultLevel}
	switch {
	case source.Kind == codec.Undescribed || source.NeverExpires && source.Address == "" && !source.Dynamic:
		source, err = l.resume(request.Name, slices.Concat(request.Desired, source.Capabilities))
	case source.Kind == codec.Source:
		err = l.openSource(request, &source)
	default:
		err = frame.Errorf(frame.InvalidField, "the link's source is not a source")
	}
	if err != nil {
		_ = l.dynamic.delete(s.conn) // It ends with the connection in any case.
		return err
	}
	if source.DefaultOutcome.Outcome == codec.Undescribed {
		source.DefaultOutcome = frame.State{Outcome: codec.Modified, Failed: true}
	}
	l.defaultOutcome = source.DefaultOutcome
	s.links[l.handle], s.conn.consumers[l.consumer] = l, l
	answer.Source = source.Encode()
	send(s.conn, s.channel, answer)
	return nil
}

// openSource attaches the link's consumer, and leaves in source only what is then in force.
func (l *outgoing) openSource(request frame.Attach, source *frame.Terminus) error {
	c := l.conn
	selector, noLocal, err := readFilters(source.Filters)
	if err != nil {
		return err
	}
	level, err := readLevel(request, "sublevel")
	if err != nil {
		return err
	}
	address, dynamic, err := c.makeNode(source)
	l.dynamic = dynamic
	if err != nil {
		return err
	}
	return c.try(address, func(from node) (err error) {
		l.omitsProperties = from.OmitProperties
		if from.Queue == "" {
			source.Filters = keepFilters(source.Filters, codec.SelectorFilter, codec.NoLocalFilter)
			want := sdk.Subscription{TopicObject: from.TopicObject, Topic: from.Topic, Selector: selector, NoLocal: noLocal, Level: level}
			from.ApplyToSubscription(&want)
			if err := l.subscribe(request.Name, source, want); err != nil {
				return err
			}
			return from.RequestRetained(c.ctx, c.broker, l.consumer)
		}
		queue := sdk.Source{Queue: from.Queue, Selector: selector, Browse: source.Copy, Gather: from.Gather}
		l.consumer, err = c.broker.Consume(c.ctx, queue, sdk.ConsumerOptions{})
		if err == nil {
			l.queue, l.browsing = from.Queue, source.Copy
			source.Filters, source.Durability = keepFilters(source.Filters, codec.SelectorFilter), 0
		}
		return err
	})
}

func (l *outgoing) subscribe(linkName string, source *frame.Terminus, want sdk.Subscription) error {
	c := l.conn
	if want.Shared = source.Has(sharedCapability); want.Shared || source.NeverExpires {
		want.Name, want.Mode = c.subscriptionName(linkName, source.Capabilities), sdk.CreateOrReplace
	}
	if source.NeverExpires {
		want.Lifetime = sdk.Durable
		switch old, err := c.broker.Inspect(c.ctx, want.Name); {
		case err != nil:
		case old.Admin:
			*source, err = l.join(old)
			return err
		case old.Shared != want.Shared || old.Lifetime != sdk.Durable || old.Queue != "":
			// Replacing is for another topic or selector. JMS has shared and unshared subscriptions refuse each other's names.
			return sdk.Errorf(sdk.ReasonSubscriptionExists, "subscription %.200q differs in being shared, durable or managed; unsubscribe first, or use another name", want.Name)
		}
		l.durable, l.onClose = want.Name, deleteIfAllowed
	} else {
		source.Durability = 0
		if want.Shared {
			want.Name += "|volatile"
		}
	}
	return l.attachSubscriber(want, want)
}

// attachSubscriber subscribes as wanted, to a subscription whose topic is then that of actual.
func (l *outgoing) attachSubscriber(want, actual sdk.Subscription) error {
	c := l.conn
	var subscribed sdk.Subscribed
	// The connection's other links wait meanwhile.
	err := inuse.Retry(c.ctx, inuse.Patience/4, func() (err error) {
		subscribed, err = c.broker.Subscribe(c.ctx, want, sdk.ConsumerOptions{FollowDest: true})
		return err
	})
	l.consumer = subscribed.Consumer
	if err == nil {
		l.level = *cmp.Or(actual.Level, new(defaultLevel))
		c.learnRoot(actual.TopicObject, subscribed.Topic, actual.Topic)
	}
	return err
}

// resume attaches to a durable subscription by its link's name alone, and returns its source.
func (l *outgoing) resume(linkName string, capabilities []string) (frame.Terminus, error) {
	c := l.conn
	found, err := c.broker.Inspect(c.ctx, c.subscriptionName(linkName, capabilities))
	if errors.Is(err, sdk.ReasonNoSubscription) && strings.Contains(linkName, "|") {
		// A further link to a shared subscription need not say that it is one.
		found, err = c.broker.Inspect(c.ctx, c.subscriptionName(linkName, append(capabilities, sharedCapability)))
	}
	if err != nil {
		return frame.Terminus{}, err
	}
	l.onClose = deleteOrFail
	return l.join(found)
}

// join attaches to a durable subscription as it is, and returns its source.
func (l *outgoing) join(found sdk.Subscription) (frame.Terminus, error) {
	c := l.conn
	l.durable = found.Name
	err := l.attachSubscriber(sdk.Subscription{Name: found.Name, Lifetime: sdk.Durable, Mode: sdk.ResumeOnly}, found)
	source := frame.Terminus{
		Kind: codec.Source, Address: found.Topic, Durability: durableState, NeverExpires: true, Copy: true,
		Filters: writeFilters(found), Capabilities: []string{"topic"},
	}
	if found.TopicObject != c.topicObject {
		source.Address = topicObjectPrefix + found.TopicObject + "/" + found.Topic
	}
	if found.Shared {
		source.Capabilities = append(source.Capabilities, sharedCapability)
	}
	return source, err
}

// nameEscaper keeps two containers' names apart, and durable ones from the volatile.
var nameEscaper = strings.NewReplacer("%", "%25", ":", "%3A", "|", "%7C")

// subscriptionName is the broker's name for a link's subscription. A link's name is unique only in its container.
func (c *connection) subscriptionName(linkName string, capabilities []string) string {
	global := slices.Contains(capabilities, globalCapability)
	if global || slices.Contains(capabilities, sharedCapability) {
		linkName, _, _ = strings.Cut(linkName, "|")
	}
	if global {
		return linkName
	}
	return "AMQP:" + c.container + ":" + nameEscaper.Replace(linkName)
}

// readFilters goes by descriptor, since each client has its own keys.
func readFilters(filters codec.Value) (selector string, noLocal bool, err error) {
	for _, filter := range filters.Entries() {
		switch kind, value := filter.Described(); kind {
		case codec.NoLocalFilter:
			noLocal = true
		case codec.SelectorFilter:
			text, ok := value.Text()
			if !ok || selector != "" {
				return "", false, frame.Errorf(frame.InvalidField, "a source may have one selector, which is a string")
			}
			selector = text
		}
	}
	return selector, noLocal, nil
}

func keepFilters(filters codec.Value, kinds ...codec.Descriptor) codec.Value {
	if filters.IsNull() {
		return nil
	}
	return codec.Encode(func(w *codec.Writer) {
		w.Map()
		for key, filter := range filters.Entries() {
			if kind, _ := filter.Described(); slices.Contains(kinds, kind) {
				w.Value(key)
				w.Value(filter)
			}
		}
		w.End()
	})
}

func writeFilters(s sdk.Subscription) codec.Value {
	return codec.Encode(func(w *codec.Writer) {
		w.Map()
		if s.Selector != "" {
			w.Symbol("jms-selector")
			w.Describe(codec.SelectorFilter)
			w.String(s.Selector)
		}
		if s.NoLocal {
			w.Symbol("no-local")
			w.List(codec.NoLocalFilter)
			w.End()
		}
		w.End()
	})
}
