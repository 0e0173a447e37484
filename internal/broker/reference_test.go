package broker_test

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/graftmq/graftmq/core"
	"github.com/graftmq/graftmq/internal/format"
	"github.com/graftmq/graftmq/sdk"
)

// A reference is the broker's rules written the obvious way: slices, scans, and a copy of everything to fall back on.
// It shares no logic with the core, only the types of definitions.
type reference struct {
	objects       map[string]format.TopicDefinition // by topic string
	definitions   map[string]format.QueueDefinition
	queues        map[string][]referenceCopy // a managed queue goes by its subscription's name
	subscriptions []referenceSubscription
	retained      map[string]referenceCopy
	groups        map[groupKey]referenceGroup
	ids           map[duplicateID]takenID
	histories     map[string][]referenceCopy // by their objects' topic strings
	deadQueue     string
	// user is who sends.
	user string
	// tally counts the situations that have come up.
	tally map[string]int
	// events orders copies. Those that one event puts on a queue may come in any order.
	events int
}

type referenceSubscription struct {
	name, pattern, queue string
	level                int
	kind                 int64 // that its selector wants; 0 for no selector
	durable              bool
	blocks               []string
	expires              time.Time
}

// A sight is what a consumer can tell of a copy.
type sight struct {
	body, topic          string
	priority, backouts   int
	persistent, retained bool
	deadReason           sdk.Reason
}

type referenceCopy struct {
	sight
	kind int64
	// publication is the event in which it was sent, and event that in which it took its place.
	publication, event int
	// It is delayed until due, unless that is zero. deliverAt is what its sender asked for.
	arrived, expires, due, deliverAt time.Time
	waitsUntil                       time.Time // in its place, after a failure
	group                            string
	closes                           bool

	tag    sdk.DeliveryTag // while a consumer holds it
	holder referenceConsumer
	// replayed puts it ahead of the live messages. requeued is set once others have been let past it.
	abandoned, streamed, replayed, requeued bool
}

func (r reference) clone() reference {
	r.objects, r.definitions, r.retained, r.queues = maps.Clone(r.objects), maps.Clone(r.definitions), maps.Clone(r.retained), maps.Clone(r.queues)
	r.ids, r.histories = maps.Clone(r.ids), maps.Clone(r.histories)
	r.subscriptions = slices.Clone(r.subscriptions)
	for name, copies := range r.queues {
		r.queues[name] = slices.Clone(copies)
	}
	return r
}

func levelsMatch(pattern, topic []string) bool {
	switch {
	case len(pattern) == 0:
		return len(topic) == 0
	case pattern[0] == "#":
		return levelsMatch(pattern[1:], topic) || len(topic) > 0 && levelsMatch(pattern, topic[1:])
	}
	return len(topic) > 0 && (pattern[0] == "+" || pattern[0] == topic[0]) && levelsMatch(pattern[1:], topic[1:])
}

func within(topic, branch string) bool { return strings.HasPrefix(topic+"/", branch+"/") }

func (s referenceSubscription) wants(c referenceCopy) bool {
	blocked := slices.ContainsFunc(s.blocks, func(branch string) bool { return within(c.topic, branch) })
	return levelsMatch(strings.Split(s.pattern, "/"), strings.Split(c.topic, "/")) && !blocked && (s.kind == 0 || s.kind == c.kind)
}

func (r *reference) attributes(topic string) core.TopicAttributes {
	a := core.TopicAttributes{Priority: new(0), PersistentDelivery: core.DeliverAllDurable, NonPersistentDelivery: core.DeliverAllAvailable}
	for _, branch := range slices.Sorted(maps.Keys(r.objects)) { // so the nearest comes last
		if within(topic, branch) {
			o := r.objects[branch]
			a = core.TopicAttributes{
				Publish: cmp.Or(o.Publish, a.Publish), Subscribe: cmp.Or(o.Subscribe, a.Subscribe), Durable: cmp.Or(o.Durable, a.Durable),
				Persistent: cmp.Or(o.Persistent, a.Persistent), Priority: cmp.Or(o.Priority, a.Priority),
				PersistentDelivery:    cmp.Or(o.PersistentDelivery, a.PersistentDelivery),
				NonPersistentDelivery: cmp.Or(o.NonPersistentDelivery, a.NonPersistentDelivery),
				UseDeadLetterQueue:    cmp.Or(o.UseDeadLetterQueue, a.UseDeadLetterQueue),
				CheckMessageIDs:       cmp.Or(o.CheckMessageIDs, a.CheckMessageIDs),
			}
		}
	}
	return a
}

func (r *reference) put(queue string, c referenceCopy) sdk.Reason {
	def, exists := r.definitions[queue]
	switch {
	case !exists:
		return sdk.ReasonUnknownObject
	case def.PutDisabled:
		return sdk.ReasonPutInhibited
	case len(c.body) > def.MaxBodyBytes:
		return sdk.ReasonTooBigForQueue
	case len(r.queues[queue]) >= def.MaxDepth:
		return sdk.ReasonQueueFull
	}
	c.event, c.arrived = r.events, time.Now()
	if def.StreamQueue != "" && !c.streamed {
		copied := c
		copied.streamed, copied.expires = true, time.Time{}
		if refusal := r.put(def.StreamQueue, copied); refusal == sdk.ReasonNone {
			r.tally["a message is streamed"]++
		} else if def.MustStream {
			r.tally["MUSTDUP refuses a message"]++
			return refusal
		}
	}
	r.queues[queue] = append(r.queues[queue], c)
	return sdk.ReasonNone
}

func (r *reference) deadLetter(c referenceCopy, reason sdk.Reason) bool {
	c = c.afresh()
	c.deadReason, c.backouts, c.due = reason, 0, time.Time{}
	return r.put(r.deadQueue, c) == sdk.ReasonNone
}

func (r *reference) offer(s referenceSubscription, c referenceCopy) (delivered bool) {
	refusal := r.put(s.queue, c)
	return refusal == sdk.ReasonNone || r.attributes(c.topic).UseDeadLetterQueue != core.No && r.deadLetter(c, refusal)
}

// An answer is what a sender is told.
type answer struct {
	failure, warning sdk.Reason
	duplicate        bool
}

func (r *reference) send(send sdk.Send) answer {
	r.events++
	m, id := send.Message, r.idOf(send)
	c := referenceCopy{sight: sight{body: string(m.Body), topic: m.Topic, priority: m.Priority, persistent: m.Persistent}, publication: r.events}
	c.kind, c.expires, c.due, c.deliverAt = m.Properties["kind"].(int64), after(send.Expiry), after(send.Delay), after(send.Delay)
	c.group, _ = m.Properties[sdk.GroupProperty].(string)
	c.closes, c.arrived = m.Properties[sdk.GroupSequenceProperty] != nil, time.Now()

	def, exists := r.definitions[send.Queue]
	_, duplicate := r.ids[id]
	switch {
	case send.Queue != "" && !exists:
		return answer{failure: sdk.ReasonUnknownObject}
	case def.PutDisabled || send.Queue == "" && r.attributes(c.topic).Publish == core.No:
		return answer{failure: sdk.ReasonPutInhibited}
	case duplicate:
		r.tally["a duplicate is dropped"]++
		return answer{duplicate: true}
	case send.Queue == "":
		return r.publish(send, c, id)
	}
	failure := r.put(send.Queue, c)
	if failure == sdk.ReasonNone {
		r.take(id, c.persistent)
	}
	return answer{failure: failure}
}

func (r *reference) publish(send sdk.Send, c referenceCopy, id duplicateID) answer {
	a := r.attributes(c.topic)
	c.persistent, c.priority = c.persistent || a.Persistent == core.Yes, cmp.Or(c.priority, *a.Priority)
	policy := a.NonPersistentDelivery
	if c.persistent {
		policy = a.PersistentDelivery
	}

	level, takers := *send.Level+1, []referenceSubscription(nil)
	for len(takers) == 0 && level > 0 {
		level--
		takers = slices.DeleteFunc(slices.Clone(r.subscriptions), func(s referenceSubscription) bool { return s.level != level || !s.wants(c) })
	}
	before, stored := r.clone(), false
	for _, essential := range []bool{true, false} {
		for _, s := range takers {
			if (policy == core.DeliverAll || policy == core.DeliverAllDurable && s.durable) != essential {
				continue
			}
			if r.offer(s, c) {
				stored = stored || s.durable
			} else if essential {
				*r = before
				return answer{failure: sdk.ReasonPublicationFailure}
			}
		}
	}
	if send.Message.Retain && level <= 1 {
		r.retained[c.topic] = c
	}
	// A publication at level 0 is for no ordinary subscriber, now or later.
	if branch, kept := r.historyOf(c.topic); kept && level <= 1 && *send.Level > 0 {
		r.histories[branch], stored = append(r.histories[branch], c), true
	}
	r.take(id, stored && c.persistent)
	return answer{warning: unless(len(takers) > 0, sdk.ReasonNoSubscribers)}
}

func after(d time.Duration) time.Time {
	if d == 0 {
		return time.Time{}
	}
	return time.Now().Add(d)
}

func past(t time.Time) bool { return !t.IsZero() && !t.After(time.Now()) }

func (r *reference) commit(tx sdk.Transaction) (answers []answer, _ sdk.Reason) {
	before := r.clone()
	for i, send := range tx.Sends {
		if answers = append(answers, r.send(send)); answers[i].failure != sdk.ReasonNone {
			*r = before
			return nil, answers[i].failure
		}
	}
	for _, settlement := range tx.Settlements {
		r.events++
		r.settle(settlement, false)
	}
	return answers, sdk.ReasonNone
}

// settle is told whether the outcome comes of a lost connection.
func (r *reference) settle(settlement sdk.Settlement, lost bool) {
	for name, copies := range r.queues {
		i := slices.IndexFunc(copies, func(c referenceCopy) bool { return c.tag == settlement.Tag })
		if i < 0 {
			continue
		}
		c, threshold, returned := &copies[i], r.definitions[name].BackoutThreshold, settlement.Outcome == sdk.Return
		if settlement.Outcome == sdk.Abandon {
			returned, c.abandoned = c.abandoned, true
		}
		c.tag = 0
		if returned {
			c.backouts++
		}
		poison := returned && threshold > 0 && c.backouts >= threshold
		gone := settlement.Outcome == sdk.Ack || past(c.expires) || poison && r.deadLetter(*c, sdk.ReasonBackoutThreshold)
		if returned && !gone {
			r.backOff(c, lost)
		}
		if r.letGo(*c, gone); gone {
			r.queues[name] = slices.Delete(copies, i, i+1)
		}
		return
	}
}

// held returns the copies that consumers hold, in the order that they got them.
func (r *reference) held() (held []referenceCopy) {
	for _, copies := range r.queues {
		for _, c := range copies {
			if c.tag != 0 {
				held = append(held, c)
			}
		}
	}
	slices.SortFunc(held, func(a, b referenceCopy) int { return cmp.Compare(a.tag, b.tag) })
	return held
}

// stemOf returns a pattern's levels before any wildcard.
func stemOf(pattern string) string {
	if wildcard := strings.IndexAny(pattern, "+#"); wildcard >= 0 {
		return strings.TrimSuffix(pattern[:wildcard], "/")
	}
	return pattern
}

// subscribe takes the zero time for a subscription that does not start in the past.
func (r *reference) subscribe(s referenceSubscription, withRetained bool, since time.Time) sdk.Reason {
	stem := stemOf(s.pattern)
	_, hasQueue := r.definitions[s.queue]
	switch a := r.attributes(stem); {
	case slices.ContainsFunc(r.subscriptions, func(other referenceSubscription) bool { return other.name == s.name }):
		return sdk.ReasonSubscriptionExists
	case a.Subscribe == core.No:
		return sdk.ReasonSubscribeInhibited
	case a.Durable == core.No && s.durable:
		return sdk.ReasonDurabilityNotAllowed
	case !since.IsZero() && (s.level > 1 || !r.reachesHistory(s.pattern)):
		return sdk.ReasonOptionsError
	case s.queue != "" && !hasQueue:
		return sdk.ReasonUnknownObject
	case s.queue == "" && s.durable:
		s.queue, r.definitions[s.name] = s.name, r.definitions[core.BuiltInAttributes.DurableModel]
	case s.queue == "":
		s.queue, r.definitions[s.name] = s.name, r.definitions[core.BuiltInAttributes.NonDurableModel]
	}
	for branch, object := range r.objects {
		if object.Block && stem != s.pattern && (stem == "" || branch != stem && within(branch, stem)) {
			s.blocks = append(s.blocks, branch)
		}
	}
	r.subscriptions = append(r.subscriptions, s)
	if !since.IsZero() {
		r.replay(s.queue, r.past(s, since))
		return sdk.ReasonNone
	}
	for _, topic := range slices.Sorted(maps.Keys(r.retained)) {
		if c := r.retained[topic]; withRetained && s.level <= 1 && s.wants(c) {
			r.events++
			c.retained = true
			r.offer(s, c)
		}
	}
	return sdk.ReasonNone
}

func (r *reference) unsubscribe(ends func(referenceSubscription) bool) {
	r.subscriptions = slices.DeleteFunc(r.subscriptions, func(s referenceSubscription) bool {
		if ends(s) {
			r.deleteQueue(s.name)
		}
		return ends(s)
	})
}

func (r *reference) deleteQueue(name string) {
	delete(r.definitions, name)
	delete(r.queues, name)
	maps.DeleteFunc(r.groups, func(key groupKey, _ referenceGroup) bool { return key.queue == name })
}

// catchUp applies the time that has passed.
func (r *reference) catchUp() {
	r.unsubscribe(func(s referenceSubscription) bool { return past(s.expires) })
	maps.DeleteFunc(r.retained, func(_ string, c referenceCopy) bool { return past(c.expires) })
	maps.DeleteFunc(r.ids, func(_ duplicateID, taken takenID) bool { return time.Since(taken.at) > modelDuplicateWindow })
	r.trimHistories()
	for name, copies := range r.queues {
		copies = slices.DeleteFunc(copies, func(c referenceCopy) bool { return c.tag == 0 && past(c.expires) })
		slices.SortStableFunc(copies, func(a, b referenceCopy) int { return cmp.Or(a.due.Compare(b.due), a.event-b.event) })
		for i, earlier := 0, 0; i < len(copies); i++ {
			if c := &copies[i]; past(c.due) {
				if c.event != earlier {
					r.events++
				}
				earlier, c.due, c.event = c.event, time.Time{}, r.events
			}
		}
		r.queues[name] = copies
	}
}

// disconnect ends the one session, and gives that outcome to the oldest copy that each of its consumers held.
func (r *reference) disconnect(outcome sdk.Outcome) {
	r.end(func(referenceConsumer) bool { return true }, outcome)
	r.unsubscribe(func(s referenceSubscription) bool { return !s.durable })
}

func (r *reference) restart() {
	r.disconnect(sdk.Release)
	lost := func(c referenceCopy) bool { return !c.persistent }
	maps.DeleteFunc(r.retained, func(_ string, c referenceCopy) bool { return lost(c) })
	for name, copies := range r.queues {
		r.queues[name] = slices.DeleteFunc(copies, lost)
		r.endWaits(name)
	}
	for branch, kept := range r.histories {
		r.histories[branch] = slices.DeleteFunc(kept, lost)
	}
	for id, taken := range r.ids {
		taken.unsure = !taken.stored
		r.ids[id] = taken
	}
}
