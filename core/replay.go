package core

import (
	"cmp"
	"context"

	"github.com/graftmq/graftmq/sdk"
)

// A Replay counts the dead letters for one queue that were sent on, or that stayed for one reason.
type Replay struct {
	Queue string
	// Refusal is ReasonNone for those that were sent on.
	Refusal sdk.Reason
	Count   int
}

// ReplayDeadLetters moves the dead letters on a queue that choose picks to where they were going, each in one
// step, and returns once that is on disk. who needs GET on the queue, and PUT on each destination, or PUB on the
// topic if that is a managed queue. choose runs under the broker's lock.
func (b *Broker) ReplayDeadLetters(ctx context.Context, who Principal, name string, choose func(sdk.DeadLetter) bool) ([]Replay, error) {
	var replays []Replay
	err := b.change(ctx, func() error {
		if err := b.Authorize(who, RightGet, Object{ObjectQueue, name}); err != nil {
			return b.audited(who, err)
		}
		named, exists := b.queues.Get(name)
		if !exists {
			return unknownQueue(name)
		}
		from, err := b.localQueue(named)
		if err != nil {
			return err
		}
		if from.GetDisabled {
			return getInhibited(from)
		}

		// What fails again while this runs comes back as a new entry, and waits for another replay.
		l, newest := from.backlog, b.lastNumber
		wanted := func(e *entry) bool {
			return ctx.Err() == nil && e.sequence <= newest && !e.expires.reached(b.now) &&
				e.details != nil && e.details.deadLetter != nil && choose(*e.details.deadLetter)
		}
		places, full := map[Replay]int{}, map[string]bool{}
		return b.takeEach(l, position{}, endOfReady, wanted, func(e *entry) {
			outcome := b.replay(who, e, full)
			if outcome.Refusal == sdk.ReasonNone {
				b.remove(l, e)
			} else {
				b.shelve(l, e)
			}
			if _, seen := places[outcome]; !seen {
				places[outcome], replays = len(replays), append(replays, outcome)
			}
			replays[places[outcome]].Count++
		})
	})
	return replays, cmp.Or(err, ctx.Err())
}

// replay copies a dead letter to where it was going. A queue that was once full gets no more, to keep their order.
func (b *Broker) replay(who Principal, e *entry, full map[string]bool) Replay {
	letter := e.details.deadLetter
	name := letter.Queue
	// An administrator may have mended the subscription by giving it another queue.
	if sub, exists := b.named(letter.Subscription); exists && sub.Queue != "" && !sub.Created.After(letter.Time) {
		name = sub.queueName()
	}
	// One that was backed out of a transmission queue is for where its header says.
	if q, exists := b.queues.Get(name); exists && q.Transmission && e.transit() != nil {
		name = e.transit().Address()
	}
	local, broker := splitAddress(name)
	to, err := b.routeAfresh(broker, local)
	if err == nil && !b.isHere(broker) {
		local = to.queue.Name
	}
	refusal, denied := sdk.ReasonOf(err), b.Authorize(who, RightPut, Object{ObjectQueue, local})
	if q, exists := b.queues.Get(name); exists && q.Managed {
		to, refusal, denied = route{queue: q}, sdk.ReasonNone, b.AuthorizeTopic(who, RightPublish, e.content.Topic)
	}
	switch {
	case denied != nil:
		refusal = sdk.ReasonNotAuthorized
	case full[name]:
		refusal = sdk.ReasonQueueFull
	case to.queue != nil:
		// It starts its journey afresh, or one that went in a circle could never leave.
		if to = to.carrying(e.transit()); to.transit != nil && !to.transit.publication() {
			to.transit.Passed = nil
		}
		refusal = b.copyEntry(e, to, nil)
		full[name] = refusal == sdk.ReasonQueueFull
	}
	return Replay{Queue: name, Refusal: refusal}
}
