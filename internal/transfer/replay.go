package transfer

import (
	"context"

	"github.com/graftmq/graftmq/internal/format"
	"github.com/graftmq/graftmq/internal/monitor"
	"github.com/graftmq/graftmq/internal/queue"
	"github.com/graftmq/graftmq/internal/validate"
	"github.com/graftmq/graftmq/sdk"
)

// A Replay counts the dead letters for one queue that were sent on, or that stayed for one reason.
type Replay struct {
	Queue string
	// Refusal is ReasonNone for those that were sent on.
	Refusal sdk.Reason
	Count   int
}

// A Replayer is whoever sends dead letters on. Its functions run under the lock.
type Replayer struct {
	Chooses func(sdk.DeadLetter) bool
	// QueueFor returns the address of the queue that a dead letter is for now.
	QueueFor func(*sdk.DeadLetter) string
	// MayPut checks the right to a queue, and MayPublish that to the topic of a copy for a managed queue.
	MayPut, MayPublish func(string) error
	// IsHere reports whether a broker's name stands for this one.
	IsHere func(broker string) bool
}

// Replay moves the chosen dead letters on a queue to where they were going, each in one step.
func (c *Copier) Replay(ctx context.Context, y monitor.Yield, name string, by Replayer) (replays []Replay, _ error) {
	named, err := c.options.Queues.Find(name)
	if err != nil {
		return nil, err
	}
	from, err := named.Local()
	if err != nil {
		return nil, err
	}
	if err := from.CheckGet(); err != nil {
		return nil, err
	}
	// What fails again while this runs comes back as a new entry, and waits for another replay.
	newest := c.options.Journal.LastNumber()
	wanted := func(e queue.Entry) bool {
		return ctx.Err() == nil && e.Sequence <= newest && !e.Expires.Reached(c.options.Monitor.Now()) && e.DeadLetter() != nil && by.Chooses(*e.DeadLetter())
	}
	places, full := map[Replay]int{}, map[string]bool{}
	err = from.Sweep(y, wanted, func(e queue.Entry) bool {
		outcome := c.replay(by, e, full)
		if _, seen := places[outcome]; !seen {
			places[outcome], replays = len(replays), append(replays, outcome)
		}
		replays[places[outcome]].Count++
		return outcome.Refusal == sdk.ReasonNone
	})
	return replays, err
}

// replay copies a dead letter to where it was going. A queue that was once full gets no more, to keep their order.
func (c *Copier) replay(by Replayer, e queue.Entry, full map[string]bool) Replay {
	name := by.QueueFor(e.DeadLetter())
	// One that was backed out of a transmission queue is for where its header says.
	if q, exists := c.options.Queues.Get(name); exists && q.Transmission && e.Header() != nil {
		name = e.Header().Address()
	}
	local, broker := validate.SplitAddress(name)
	to, err := c.options.Route(broker, local)
	if err == nil && !by.IsHere(broker) {
		local = to.Queue.Name
	}
	refusal, denied := sdk.ReasonOf(err), by.MayPut(local)
	if q, exists := c.options.Queues.Get(name); exists && q.Managed() && !format.IsBrokersOwn(name) {
		to, refusal, denied = queue.Route{Queue: q}, sdk.ReasonNone, by.MayPublish(e.Message().Topic)
	}
	switch {
	case denied != nil:
		refusal = sdk.ReasonNotAuthorized
	case full[name]:
		refusal = sdk.ReasonQueueFull
	case to.Queue != nil:
		to = to.Carrying(e.Header())
		// It starts afresh, or one that went in a circle could never leave.
		if to.Header != nil && !to.Header.IsPublication() {
			to.Header.Passed = nil
		}
		refusal = c.Forward(e, to)
		full[name] = refusal == sdk.ReasonQueueFull
	}
	return Replay{Queue: name, Refusal: refusal}
}
