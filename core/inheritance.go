package core

import (
	"strings"
	"time"
)

// Inherited is an attribute's value at some topic, with the object that sets it. From is empty for a
// built-in value.
type Inherited[T any] struct {
	Value T
	From  string
}

// ResolvedAttributes are the [TopicAttributes] in force at one topic. None is ASPARENT.
type ResolvedAttributes struct {
	// Object is the nearest topic object at or above the topic, if there is one.
	Object string

	Publish               Inherited[Switch]
	Subscribe             Inherited[Switch]
	Durable               Inherited[Switch]
	Persistent            Inherited[Switch]
	Priority              Inherited[*int]
	Async                 Inherited[Switch]
	PersistentDelivery    Inherited[DeliveryPolicy]
	NonPersistentDelivery Inherited[DeliveryPolicy]
	UseDeadLetterQueue    Inherited[Switch]
	LocalPublications     Inherited[Switch]
	LocalSubscriptions    Inherited[Switch]
	DurableModel          Inherited[string]
	NonDurableModel       Inherited[string]
	MaxExpiry             Inherited[*time.Duration]
}

// resolve takes each attribute from the nearest object that sets it.
func (t *tree) resolve(levels []string) (r ResolvedAttributes) {
	for object := range t.objectsAbove(levels) {
		if r.Object == "" {
			r.Object = object.Name
		}
		r.fillFrom(&object.TopicAttributes, object.Name)
	}
	r.fillFrom(&builtInAttributes, "")
	return r
}

func (r *ResolvedAttributes) fillFrom(a *TopicAttributes, object string) {
	inherit(&r.Publish, a.Publish, object)
	inherit(&r.Subscribe, a.Subscribe, object)
	inherit(&r.Durable, a.Durable, object)
	inherit(&r.Persistent, a.Persistent, object)
	inherit(&r.Priority, a.Priority, object)
	inherit(&r.Async, a.Async, object)
	inherit(&r.PersistentDelivery, a.PersistentDelivery, object)
	inherit(&r.NonPersistentDelivery, a.NonPersistentDelivery, object)
	inherit(&r.UseDeadLetterQueue, a.UseDeadLetterQueue, object)
	inherit(&r.LocalPublications, a.LocalPublications, object)
	inherit(&r.LocalSubscriptions, a.LocalSubscriptions, object)
	inherit(&r.DurableModel, a.DurableModel, object)
	inherit(&r.NonDurableModel, a.NonDurableModel, object)
	inherit(&r.MaxExpiry, a.MaxExpiry, object)
}

func inherit[T comparable](resolved *Inherited[T], value T, object string) {
	var asParent T
	if resolved.Value == asParent {
		*resolved = Inherited[T]{value, object}
	}
}

func (b *Broker) resolveAttributes(topic string) ResolvedAttributes {
	return b.tree.resolve(strings.Split(topic, "/"))
}
