package queue

import (
	"context"
	"maps"
	"slices"

	"github.com/graftmq/graftmq/internal/format"
	"github.com/graftmq/graftmq/internal/journal"
	"github.com/graftmq/graftmq/internal/monitor"
	"github.com/graftmq/graftmq/internal/wake"
	"github.com/graftmq/graftmq/sdk"
)

// remote is the state of a consumer whose messages stay at other brokers until it settles them. The outbox keeps its credit
// and its tags. A fetcher brings the messages: after each signal it calls [Consumer.Demand], and acts on that.
type remote struct {
	fetcher  any
	news     wake.Signal
	finished chan struct{}
	// round changes whenever the demand does.
	round    uint64
	outcomes []Outcomes
}

// Outcomes are settlements to apply at other brokers. Done is to be called once, when they are on disk there.
type Outcomes struct {
	Settlements []sdk.Settlement
	Done        func(error)
}

func (r *remote) demandChanged() {
	r.round++
	r.news.Raise()
}

// MakeRemote is for a consumer that has just been attached without a queue. The signal that it returns is raised when the
// demand has changed, or there is room again after [Consumer.Offer] found none.
func (c *Consumer) MakeRemote(fetcher any) wake.Signal {
	o := c.outbox
	if o.remotes == nil {
		o.remotes, o.fetched = map[*Consumer]struct{}{}, map[sdk.DeliveryTag]*Consumer{}
	}
	o.remotes[c] = struct{}{}
	c.remote = &remote{fetcher: fetcher, news: wake.New(), finished: make(chan struct{})}
	return c.remote.news
}

// Demand returns what a remote consumer wants now, and the outcomes that have come since the last call. drain, unless zero,
// numbers a drain that awaits [Consumer.Drained]. lost reports that the client did not say goodbye.
func (c *Consumer) Demand() (credit int, drain uint64, outcomes []Outcomes, lost bool) {
	outcomes, c.remote.outcomes = c.remote.outcomes, nil
	if !c.suspended && !c.ended {
		credit = c.credit
	}
	if c.draining {
		drain = c.remote.round
	}
	return credit, drain, outcomes, c.lost
}

// Offer hands a remote consumer a delivery, if it has credit and room. The tag is zero unless it is to be settled.
func (c *Consumer) Offer(event sdk.Event, toSettle bool) (_ sdk.DeliveryTag, taken bool) {
	o := c.outbox
	if c.credit == 0 || c.suspended || c.ended || o.full() {
		return 0, false
	}
	event.Consumer, event.Tag = c.id, 0
	if toSettle {
		o.lastTag++
		event.Tag, o.fetched[o.lastTag] = o.lastTag, c
	}
	c.credit--
	o.received++
	o.post(event, format.SizeOf(event.Message))
	return event.Tag, true
}

// Drained ends a remote consumer's drain, unless the demand has changed since. unasked names the brokers that did not answer.
func (c *Consumer) Drained(drain uint64, unasked error) {
	if c.draining && c.remote.round == drain && !c.ended {
		c.finishDrain(unasked)
		c.remote.news.Raise()
	}
}

// Finish reports that the brokers of an ended remote consumer have applied its outcomes and taken back the rest, or are out of reach.
func (c *Consumer) Finish() {
	delete(c.outbox.remotes, c)
	close(c.remote.finished)
}

func (c *Consumer) detachRemote() {
	maps.DeleteFunc(c.outbox.fetched, func(_ sdk.DeliveryTag, holder *Consumer) bool { return holder == c })
	c.remote.news.Raise()
}

// FetchedBy returns the fetcher of the remote consumer that holds a delivery, or nil.
func (o *Outbox) FetchedBy(tag sdk.DeliveryTag) any {
	if c := o.fetched[tag]; c != nil {
		return c.remote.fetcher
	}
	return nil
}

// Outbox is that of the consumer's session. It needs no lock.
func (c *Consumer) Outbox() *Outbox { return c.outbox }

// endRemotes releases what never left the outbox, and tells the fetchers if the client was lost.
func (o *Outbox) endRemotes(how Ending) {
	if len(o.remotes) == 0 {
		return
	}
	var unseen []sdk.Settlement
	for _, event := range o.events {
		unseen = append(unseen, sdk.Settlement{Tag: event.Tag, Outcome: sdk.Release})
	}
	if report := o.SettleRemote(unseen, nil); report != nil {
		report(nil)
	}
	for c := range o.remotes {
		c.lost = how == Lost && !c.ended
	}
}

// AwaitRemotes gives up the lock until the session's ended remote consumers have finished.
func (o *Outbox) AwaitRemotes(ctx context.Context, y monitor.Yield) error {
	for _, c := range slices.Collect(maps.Keys(o.remotes)) {
		if !c.ended {
			continue
		}
		if err := y.Await(ctx, c.remote.finished); err != nil {
			return err
		}
	}
	return nil
}

// SettleRemote passes on the settlements that are for remote consumers, and returns what to call in place of done. done,
// which may be nil, is called once that has been, and the other brokers have answered too.
func (o *Outbox) SettleRemote(settlements []sdk.Settlement, done func(error)) func(error) {
	if len(o.fetched) == 0 {
		return done
	}
	byConsumer := map[*Consumer][]sdk.Settlement{}
	for _, settlement := range settlements {
		if c := o.fetched[settlement.Tag]; c != nil {
			delete(o.fetched, settlement.Tag)
			if !c.judge(settlement.Outcome) {
				settlement.Outcome = sdk.Release
			}
			byConsumer[c] = append(byConsumer[c], settlement)
		}
	}
	report := journal.JoinAnswers(len(byConsumer)+1, done)
	for c, settlements := range byConsumer {
		c.remote.outcomes = append(c.remote.outcomes, Outcomes{settlements, report})
		c.remote.news.Raise()
	}
	return report
}
