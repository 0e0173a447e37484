package queue

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"github.com/graftmq/graftmq/internal/format"
	"github.com/graftmq/graftmq/internal/validate"
	"github.com/graftmq/graftmq/sdk"
)

// Define creates a queue or, if replace is set, changes the one of that name and keeps its messages.
func (s *Set) Define(def format.QueueDefinition, replace bool) error {
	q, exists := s.Get(def.Name)
	switch {
	case exists && q.Type != def.Type:
		return sdk.Errorf(sdk.ReasonWrongObjectType, "%s is a %s, not a %s; delete it first, or use another name", def.Name, q.Type, def.Type)
	case exists && !replace:
		return sdk.Errorf(sdk.ReasonObjectExists, "%s(%s) already exists; add REPLACE, or use ALTER", def.Type, validate.Quote(def.Name))
	case format.IsBrokersOwn(def.Name), !exists && strings.HasPrefix(def.Name, format.ManagedPrefix):
		return reservedName(def.Name)
	}
	err := cmp.Or(
		validate.Name("queue", def.Name),
		validate.Range(sdk.ReasonAttributeError, "the queue type", int(def.Type), int(format.LocalQueue), int(format.RemoteQueue)),
		validate.Range(sdk.ReasonAttributeError, "DEFPRTY", def.Priority, 0, sdk.MaxPriority),
		validate.Range(sdk.ReasonAttributeError, "MAXDEPTH", def.MaxDepth, 0, format.UnlimitedDepth),
		validate.Range(sdk.ReasonAttributeError, "MAXMSGL", def.MaxBodyBytes, 0, sdk.MaxBodyBytes),
		s.journal.CheckRoom(),
	)
	if err != nil {
		return err
	}
	def.Created, def.Altered = s.monitor.Now(), s.monitor.Now()
	if exists {
		q.alter(def)
	} else {
		s.Add(def)
	}
	return nil
}

func reservedName(name string) error {
	return sdk.Errorf(sdk.ReasonNameError, "%s starts with %s, which is kept for subscriptions' queues; use another name", name, format.ManagedPrefix)
}

func (q *Queue) alter(def format.QueueDefinition) {
	def.Created = q.Created
	if q.Type == format.LocalQueue {
		def.Permanence = q.Permanence
	}
	if base, err := q.Local(); def.GetDisabled && err == nil {
		for _, c := range base.Consumers() {
			if base == q || c.alias == q {
				c.Owner.Dismiss(q.getInhibited())
			}
		}
	}
	q.QueueDefinition, q.forManaged = &def, nil
	q.order.EndWaits()
	q.redefined()
	q.Save()
}

// Add creates and saves a durable queue whose definition needs no checking.
func (s *Set) Add(def format.QueueDefinition) *Queue {
	q := s.list(s.newQueue(def.Name, &def, false, true))
	q.Save()
	return q
}

func (s *Set) newQueue(name string, def *format.QueueDefinition, managed, durable bool) *Queue {
	q := &Queue{set: s, QueueDefinition: def, Name: name, managed: managed, durable: durable}
	if q.Type == format.LocalQueue {
		q.adopt(s.newBacklog(s.journal.NextNumber(), !managed))
	}
	return q
}

func (s *Set) list(q *Queue) *Queue {
	if provisional := s.provisional[q.Name]; provisional != nil {
		provisional.deleted = provisional != q // A send that is on its way there is refused.
		delete(s.provisional, q.Name)
	}
	s.index(q)
	q.redefined()
	return q
}

// Provide returns the queue with def's name. If there is none it makes a provisional one, which is neither listed nor
// stored until it takes a message or is installed. So a send that is refused, or only explained, leaves nothing behind.
func (s *Set) Provide(def format.QueueDefinition) *Queue {
	if q, exists := s.Get(def.Name); exists {
		return q
	}
	if s.provisional[def.Name] == nil {
		s.provisional[def.Name] = s.newQueue(def.Name, new(def), false, true)
	}
	return s.provisional[def.Name]
}

// Install makes an ordinary queue of the provisional one of that name, if there is one.
func (s *Set) Install(name string) {
	if q := s.provisional[name]; q != nil {
		def := q.Definition()
		def.Metadata = format.MadeAt(s.monitor.Now())
		q.QueueDefinition = &def
		s.list(q).Save()
	}
}

// Model returns the model queue of that name.
func (s *Set) Model(name string) (*Queue, error) {
	q, exists := s.Get(name)
	if !exists {
		return nil, sdk.Errorf(sdk.ReasonUnknownObject, "there is no model queue %.60q; create it with DEFINE QMODEL", name)
	}
	if q.Type != format.ModelQueue {
		return nil, sdk.Errorf(sdk.ReasonQueueTypeError, "%s is a %s, where a model queue is needed", name, q.Type)
	}
	return q, nil
}

// NewDynamic makes a local queue that takes after a model queue.
func (q *Queue) NewDynamic(name string) (*Queue, error) {
	s, def := q.set, q.Definition()
	def.Name, def.Type, def.Created, def.Altered = name, format.LocalQueue, s.monitor.Now(), s.monitor.Now()
	def.Permanence = max(def.Permanence, format.PermanentDynamic)
	if err := validate.Name("queue", name); err != nil {
		return nil, err
	}
	if strings.HasPrefix(name, format.ManagedPrefix) {
		return nil, reservedName(name)
	}
	if _, exists := s.Get(name); exists {
		return nil, sdk.Errorf(sdk.ReasonObjectExists, "queue %s already exists; end the name with * to have it made unique", name)
	}
	durable := def.Permanence == format.PermanentDynamic
	if err := s.journal.CheckRoom(); durable && err != nil {
		return nil, err
	}
	made := s.list(s.newQueue(name, &def, false, durable))
	made.Save()
	return made, nil
}

// NewManaged makes a subscription's queue from a model queue. It is not yet saved.
func (q *Queue) NewManaged(durable bool) *Queue {
	if q.forManaged == nil {
		def := *q.QueueDefinition
		def.Name, def.Type, def.Permanence, def.Created, def.Altered = "", format.LocalQueue, format.PermanentDynamic, time.Time{}, time.Time{}
		q.forManaged = &def
	}
	kind := "NDURABLE"
	if durable {
		kind = "DURABLE"
	}
	name := fmt.Sprintf("%s%s.%016X", format.ManagedPrefix, kind, q.set.journal.NextNumber())
	return q.set.list(q.set.newQueue(name, q.forManaged, true, durable))
}

// NewOwn makes and saves a queue for which [format.IsBrokersOwn] holds. historyOf is [format.QueueDefinition.HistoryOf].
func (s *Set) NewOwn(name, historyOf string) *Queue {
	def := &format.QueueDefinition{
		Permanence: format.PermanentDynamic, MaxDepth: format.UnlimitedDepth, MaxBodyBytes: sdk.MaxBodyBytes, FIFO: true, HistoryOf: historyOf,
	}
	q := s.list(s.newQueue(name, def, true, true))
	q.Save()
	return q
}
