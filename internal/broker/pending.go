package broker

import (
	"context"
	"time"

	"github.com/graftmq/graftmq/internal/format"
	"github.com/graftmq/graftmq/internal/notice"
	"github.com/graftmq/graftmq/internal/queue"
	"github.com/graftmq/graftmq/internal/report"
	"github.com/graftmq/graftmq/internal/rights"
	"github.com/graftmq/graftmq/internal/topics"
	"github.com/graftmq/graftmq/internal/validate"
	"github.com/graftmq/graftmq/sdk"
)

// servePending sends the reports and stream copies that wait on [format.PendingQueue], each in one commit with its removal.
func (b *Broker) servePending(q *queue.Queue) {
	const prefetch = 64
	own := b.ownSession()
	c := own.session.newConsumer(sdk.ConsumerOptions{})
	c.OpenManaged(q)
	c.attach()
	c.AddCredit(prefetch)
	b.monitor.Go(func() {
		ctx := b.monitor.Context()
		if b.options.Ready != nil {
			select {
			case <-b.options.Ready:
			case <-ctx.Done():
			}
		}
		for events, err := own.Outbox.Receive(ctx); err == nil; events, err = own.Outbox.Receive(ctx) {
			for _, event := range events {
				for event.Kind == sdk.Delivered && !own.sendPending(ctx, event) {
					select {
					case <-time.After(time.Second):
					case <-ctx.Done():
						return
					}
				}
			}
			own.session.Credit(c.ID(), len(events))
		}
	})
}

// sendPending reports false if it must be tried again.
func (c *ChannelSession) sendPending(ctx context.Context, event sdk.Event) (done bool) {
	b, m := c.session.broker, event.Message
	b.monitor.Lock()
	e, _, _ := c.Outbox.Held(event.Tag)
	pending := e.Details.Pending
	b.monitor.Unlock()

	who, dropped := rights.Principal{User: m.User, Unrestricted: true}, notice.Unstreamed
	send := sdk.Send{Message: *m, Queue: pending.Alias, ExplicitPersistence: true, ExplicitPriority: true}
	if send.Message.Retain = false; pending.Report != 0 {
		send, dropped = report.About(m, pending.Report, pending.Reason), notice.Unreported
		who = rights.ForReport(m, b.IsHere(m.Origin), b.options.Authority)
	}
	s := c.session.As(who, b.Name())
	s.relays, s.protocol, s.publishing = true, "", topics.Uses{}
	batch := s.prepareAll([]sdk.Send{send})
	p := &batch[0]
	_, _ = s.admitSteps(ctx, batch, 1, func(int) RetryCause { // It fails only when the broker stops.
		cause, reason := s.admitOne(p), sdk.ReasonOf(p.Err)
		if done = cause == NoRetry && reason != sdk.ReasonSelectionUnavailable && reason != sdk.ReasonStoreFull; !done {
			return cause
		}
		// A dead letter could be replayed to where its sender has no right to send, and a temporary queue never comes back.
		hopeless := sdk.ReasonOf(s.audited(p.Err)) == sdk.ReasonNotAuthorized || sdk.IsTemporary(m.ReplyTo.Queue) && reason == sdk.ReasonUnknownObject
		name, broker := validate.SplitAddress(send.Queue)
		if p.Err != nil && (hopeless || c.DeadLetter(p, &format.TransmissionHeader{Broker: broker, Queue: name}) != nil) {
			b.post(dropped, reason, send.Queue, "", p)
		}
		b.activity.End(s.publishing, func() {})
		c.Outbox.Settle(sdk.Settlement{Tag: event.Tag})
		return NoRetry
	})
	p.Trace.End(sdk.Result{Err: p.Err})
	return done
}
