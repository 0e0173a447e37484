package broker_test

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/graftmq/graftmq/core"
	"github.com/graftmq/graftmq/sdk"
)

// This file has the reference's rules from docs/delivery.md.

// A referenceConsumer is one of the few that a queue may have at a time.
type referenceConsumer struct {
	queue  string
	number int
}

// The consumer with the number selective takes only messages of kind 1.
const selective = 2

type groupKey struct{ queue, group string }

type referenceGroup struct {
	owner referenceConsumer
	// closing is set if the last message that the owner was given closes the group, and none has come back since.
	closing bool
	// The owner last held one of its messages at lastHeld, and none of them waits beyond lastWait.
	lastHeld, lastWait time.Time
}

func deliveryOrder(a, b *referenceCopy) int {
	rank := func(c *referenceCopy) int {
		if c.replayed {
			return sdk.MaxPriority + 1
		}
		return c.priority
	}
	return cmp.Or(a.due.Compare(b.due), rank(b)-rank(a), a.event-b.event)
}

// unheld returns a queue's copies that no consumer holds, in the order of delivery. The delayed ones come last.
func (r *reference) unheld(queue string) (copies []*referenceCopy) {
	for i := range r.queues[queue] {
		if c := &r.queues[queue][i]; c.tag == 0 {
			copies = append(copies, c)
		}
	}
	slices.SortStableFunc(copies, deliveryOrder)
	return copies
}

func (c referenceCopy) waiting() bool { return c.waitsUntil.After(time.Now()) }

// An access says whether a consumer can have a group's messages. The time at which an idle group moves on is not exact.
type access int

const (
	denied access = iota
	perhaps
	allowed
)

func (r *reference) access(to referenceConsumer, group string) access {
	g, owned := r.groups[groupKey{to.queue, group}]
	idle := r.definitions[to.queue].GroupIdle
	switch {
	case group == "":
		return allowed
	case slices.ContainsFunc(r.queues[to.queue], func(c referenceCopy) bool { return c.group == group && c.waiting() }):
		return denied
	case !owned || g.owner == to:
		return allowed
	case r.holdsGroup(to.queue, group) || time.Since(g.lastHeld) < idle:
		return denied
	case time.Since(g.lastHeld) < 2*idle || time.Since(g.lastWait) < 2*idle:
		return perhaps
	}
	return allowed
}

func (r *reference) holdsGroup(queue, group string) bool {
	return slices.ContainsFunc(r.queues[queue], func(c referenceCopy) bool { return c.group == group && c.tag != 0 })
}

// next returns the copies that a consumer may get now, and whether it must get one. During a replay a busy group may hold up others.
func (r *reference) next(to referenceConsumer, replaying bool) (may []*referenceCopy, must bool) {
	var last *referenceCopy // Nothing that comes after this is within reach.
	firstOf, heldUp := map[string]*referenceCopy{}, false
	for _, c := range r.unheld(to.queue) {
		if !c.due.IsZero() || last != nil && deliveryOrder(last, c) < 0 {
			break
		}
		if to.number == selective && c.kind != 1 {
			continue
		}
		firstOf[c.group] = cmp.Or(firstOf[c.group], c)
		switch access := r.access(to, c.group); {
		case c.group == "" && c.waiting():
			last, heldUp = c, true
		case access == allowed:
			last, may, must = c, append(may, c), true
		case access == perhaps && deliveryOrder(firstOf[c.group], c) == 0:
			may, heldUp = append(may, c), heldUp || replaying
		default:
			r.tally["a group is passed over"]++
			heldUp = heldUp || replaying
		}
	}
	if heldUp && !replaying {
		r.tally["a failed message holds up its queue"]++
	}
	return may, must && !heldUp
}

func (r *reference) deliver(c *referenceCopy, to referenceConsumer, tag sdk.DeliveryTag) {
	c.tag, c.holder = tag, to
	if c.group == "" {
		return
	}
	key := groupKey{to.queue, c.group}
	if g, owned := r.groups[key]; owned && g.owner != to {
		r.tally["an idle group moves on"]++
	}
	r.groups[key] = referenceGroup{owner: to, closing: c.closes, lastWait: r.groups[key].lastWait}
}

// letGo follows the end of a copy's delivery, after which it has gone or is back on its queue.
func (r *reference) letGo(c referenceCopy, gone bool) {
	key := groupKey{c.holder.queue, c.group}
	g, owned := r.groups[key]
	if !owned {
		return
	}
	if g.closing, g.lastHeld = g.closing && gone, time.Now(); c.waitsUntil.After(g.lastWait) {
		g.lastWait = c.waitsUntil
	}
	if r.groups[key] = g; g.closing && !r.holdsGroup(key.queue, key.group) {
		r.tally["a group is closed"]++
		delete(r.groups, key)
	}
}

// backOff has a copy that has just failed wait.
func (r *reference) backOff(c *referenceCopy, lost bool) {
	def := r.definitions[c.holder.queue]
	if c.backouts < 2 || lost && c.backouts < 5 || *def.BackoutDelay == 0 {
		return
	}
	wait := *def.BackoutDelay
	for range c.backouts - 2 {
		wait = min(2*wait, *def.MaxBackoutDelay)
	}
	if until := after(time.Duration(wait) * time.Millisecond); def.OthersPass && c.group == "" {
		r.tally["others pass a failed message"]++
		c.due, c.event, c.replayed, c.requeued = until, r.events, false, true
	} else {
		c.waitsUntil = until
	}
}

func (r *reference) endWaits(queue string) {
	for i := range r.queues[queue] {
		r.queues[queue][i].waitsUntil = time.Time{}
	}
}

// end gives an outcome to the oldest copy that each of some consumers holds, releases the others, and frees their groups.
// sdk.Return stands for a lost connection.
func (r *reference) end(ends func(referenceConsumer) bool, outcome sdk.Outcome) {
	r.events++
	blamed := map[referenceConsumer]bool{}
	for _, c := range r.held() {
		switch lost := outcome == sdk.Return; {
		case !ends(c.holder):
		case blamed[c.holder]:
			r.settle(sdk.Settlement{Tag: c.tag, Outcome: sdk.Release}, lost)
		default:
			if blamed[c.holder] = true; lost {
				r.endWaits(c.holder.queue)
			}
			r.settle(sdk.Settlement{Tag: c.tag, Outcome: outcome}, lost)
		}
	}
	maps.DeleteFunc(r.groups, func(_ groupKey, g referenceGroup) bool { return ends(g.owner) })
}

// move counts the copies that it moves, and returns why it stopped early. With a kind, it moves only those.
func (r *reference) move(from, to string, count int, kind int64) (moved int, refusal sdk.Reason) {
	target, exists := r.definitions[to]
	if _, hasSource := r.definitions[from]; !hasSource || !exists {
		return 0, sdk.ReasonUnknownObject
	} else if target.PutDisabled {
		return 0, sdk.ReasonPutInhibited
	}
	var chosen []referenceCopy
	for _, c := range r.unheld(from) {
		if (kind == 0 || c.kind == kind) && (count == 0 || len(chosen) < count) {
			chosen = append(chosen, *c)
		}
	}
	for _, c := range chosen {
		r.events++
		if refusal = r.put(to, c.afresh()); refusal != sdk.ReasonNone {
			break
		}
		i := slices.Index(r.queues[from], c)
		r.queues[from], moved = slices.Delete(r.queues[from], i, i+1), moved+1
		r.tally["a message is moved"]++
	}
	return moved, refusal
}

// afresh is the copy as it starts on another queue, where it waits only for what is left of its sender's delay.
func (c referenceCopy) afresh() referenceCopy {
	if c.due, c.waitsUntil, c.tag, c.abandoned, c.replayed = c.deliverAt, (time.Time{}), 0, false, false; past(c.due) {
		c.due = time.Time{}
	}
	return c
}

// A duplicateID is zero for a message that has none.
type duplicateID struct{ user, queue, topic, id string }

type takenID struct {
	at time.Time
	// stored is set if its message was, and unsure once there has been a restart without that.
	stored, unsure bool
}

func (r *reference) idOf(send sdk.Send) duplicateID {
	id, _ := send.Message.Properties[sdk.DuplicateProperty].(string)
	checksIDs := r.definitions[send.Queue].CheckMessageIDs || send.Queue == "" && r.attributes(send.Message.Topic).CheckMessageIDs == core.Yes
	if id == "" && checksIDs {
		id = string(send.Message.ID)
	}
	if republished := send.Queue == "" && *send.Level < sdk.MaxLevel; id == "" || republished {
		return duplicateID{}
	}
	return duplicateID{r.user, send.Queue, send.Message.Topic, id}
}

func (r *reference) take(id duplicateID, stored bool) {
	if id != (duplicateID{}) {
		r.ids[id] = takenID{at: time.Now(), stored: stored}
	}
}
