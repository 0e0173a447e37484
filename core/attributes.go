package core

import (
	"cmp"
	"strings"
	"time"
)

// A Switch is a topic attribute with two values, or none of its own.
type Switch int

// The positions of a [Switch].
const (
	AsParent Switch = iota
	Yes
	No
)

// TopicAttributes are inherited down the topic tree. The zero value of each is ASPARENT. The tags are their names in
// stores and between brokers.
type TopicAttributes struct {
	Publish               Switch         `json:"Publish"`               // PUB
	Subscribe             Switch         `json:"Subscribe"`             // SUB
	Durable               Switch         `json:"Durable"`               // DURSUB
	Persistent            Switch         `json:"Persistent"`            // DEFPSIST
	Priority              *int           `json:"Priority"`              // DEFPRTY
	Async                 Switch         `json:"Async"`                 // DEFPRESP
	PersistentDelivery    DeliveryPolicy `json:"PersistentDelivery"`    // PMSGDLV
	NonPersistentDelivery DeliveryPolicy `json:"NonPersistentDelivery"` // NPMSGDLV
	UseDeadLetterQueue    Switch         `json:"UseDeadLetterQueue"`    // USEDLQ
	LocalPublications     Switch         `json:"LocalPublications"`     // PUBSCOPE(QMGR)
	LocalSubscriptions    Switch         `json:"LocalSubscriptions"`    // SUBSCOPE(QMGR)
	DurableModel          string         `json:"DurableModel"`          // MDURMDL
	NonDurableModel       string         `json:"NonDurableModel"`       // MNDURMDL
	MaxExpiry             *time.Duration `json:"MaxExpiry"`             // CAPEXPRY; zero is NOLIMIT

	CheckMessageIDs  Switch         `json:"CheckMessageIDs,omitempty"`  // DUPCHECK(MSGID)
	History          *time.Duration `json:"History,omitempty"`          // HISTORY; zero is NONE
	HistoryMegabytes *int           `json:"HistoryMegabytes,omitempty"` // HISTSIZE
}

// BuiltInAttributes apply where no topic object sets an attribute. Nobody changes them.
var BuiltInAttributes = TopicAttributes{
	Publish:               Yes,
	Subscribe:             Yes,
	Durable:               Yes,
	Persistent:            No,
	Priority:              new(0),
	Async:                 No,
	PersistentDelivery:    DeliverAllDurable,
	NonPersistentDelivery: DeliverAllAvailable,
	UseDeadLetterQueue:    Yes,
	LocalPublications:     No,
	LocalSubscriptions:    No,
	DurableModel:          "SYSTEM.DURABLE.MODEL.QUEUE",
	NonDurableModel:       "SYSTEM.NDURABLE.MODEL.QUEUE",
	MaxExpiry:             new(time.Duration(0)),
	CheckMessageIDs:       No,
	History:               new(time.Duration(0)),
	HistoryMegabytes:      new(1024),
}

// Inherited is an attribute's value at some topic, with the object that sets it. From is empty for a built-in value.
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
	CheckMessageIDs       Inherited[Switch]
	History               Inherited[*time.Duration]
	HistoryMegabytes      Inherited[*int]
}

// A Topic is a topic string with the attributes that it had when it was resolved. A sender keeps one until a topic
// object changes, and so searches the tree only when the patterns in it have changed. It is for one sender at a time.
type Topic struct {
	String string
	// Attributes never change. Topics have the same pointer only if they have the same objects above them.
	Attributes *ResolvedAttributes

	// groups match it, as of the router's count of pattern changes in groupsAt.
	groups   []*group
	groupsAt uint64
}

// Resolve looks up a topic string, which need not be in the tree. It is concurrent.
func (r *Router) Resolve(topic string) Topic {
	n := r.root
	for level := range strings.SplitSeq(topic, "/") {
		child := n.childIf(&n.objectsBelow, level)
		if child == nil {
			break
		}
		n = child
	}
	return Topic{String: topic, Attributes: r.attributesOf(n)}
}

// AttributesAt takes each attribute from the nearest object at or above some levels that sets it. It is concurrent.
func (r *Router) AttributesAt(levels []string) ResolvedAttributes {
	n, _ := r.deepest(levels)
	return *r.attributesOf(n)
}

// An inheritance is the attributes in force at a topic object, as of the router's count of changes to objects.
type inheritance struct {
	ResolvedAttributes
	asOf uint64
}

// attributesOf works the attributes out once for all the topics under an object, so that many topics cost what one does.
func (r *Router) attributesOf(n *Node) *ResolvedAttributes {
	changes := r.objectChanges.Load()
	var nearest *TopicObject
	var fresh *inheritance
	for object := range n.objectsAbove {
		if nearest == nil {
			if known := object.inherited.Load(); known != nil && known.asOf == changes {
				return &known.ResolvedAttributes
			}
			nearest, fresh = object, &inheritance{ResolvedAttributes{Object: object.Name}, changes}
		}
		fresh.inheritFrom(&object.Attributes, object.Name)
	}
	fresh = cmp.Or(fresh, new(inheritance))
	fresh.inheritFrom(&BuiltInAttributes, "")
	if nearest != nil {
		nearest.inherited.Store(fresh)
	}
	return &fresh.ResolvedAttributes
}

func (r *ResolvedAttributes) inheritFrom(a *TopicAttributes, object string) {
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
	inherit(&r.CheckMessageIDs, a.CheckMessageIDs, object)
	inherit(&r.History, a.History, object)
	inherit(&r.HistoryMegabytes, a.HistoryMegabytes, object)
}

func inherit[T comparable](resolved *Inherited[T], value T, object string) {
	var asParent T
	if resolved.Value == asParent {
		*resolved = Inherited[T]{value, object}
	}
}
