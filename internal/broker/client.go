package broker

import (
	"cmp"
	"context"

	"github.com/graftmq/graftmq/internal/clients"
	"github.com/graftmq/graftmq/internal/format"
	"github.com/graftmq/graftmq/internal/monitor"
	"github.com/graftmq/graftmq/internal/rights"
	"github.com/graftmq/graftmq/sdk"
)

type client = clients.Client[clientLinks]

type clientLinks struct {
	session       *Session                   // nil while the client is away
	subscriptions map[*Subscription]struct{} // those that last WithSession
}

func linksOf(c *client) (connection string, subscriptions int) {
	if s := c.Links.session; s != nil {
		connection = s.info.ID
	}
	return connection, len(c.Links.subscriptions)
}

// claimClient gives s its client, and reports whether that is one that was kept.
func (s *Session) claimClient(ctx context.Context, y monitor.Yield, options sdk.ConnectOptions) (resumed bool, _ error) {
	b, id := s.broker, s.clientID
	if options.KeepFor < 0 || options.KeepFor > 0 && id.ID == "" {
		return false, sdk.Errorf(sdk.ReasonOptionsError, "keeping a session takes a client id and a positive time")
	}
	for c := b.clients.Get(id); c != nil; c = b.clients.Get(id) {
		if err := s.authorizeClaim(c); err != nil {
			return false, err
		}
		holder := c.Links.session
		if holder == nil && options.Resume && c.Discarding() == nil {
			break
		}
		var leaving monitor.Task
		switch {
		case holder == nil:
			leaving = b.clients.Discard(c)
		case holder.outbox.Err() == nil && !options.Takeover:
			return false, sdk.Errorf(sdk.ReasonInUse, "client id %.60q is already connected; close that connection, or use another id", id.ID)
		default:
			leaving = holder.end(sdk.Errorf(sdk.ReasonTakenOver, "another connection took over client id %.60q", id.ID), sdk.CloseOptions{Lost: true})
		}
		if err := cmp.Or(y.Finish(ctx, leaving), s.failure()); err != nil {
			return false, err
		}
	}
	asked := format.ClientRecord{ID: id, User: s.principal.User, KeepFor: options.KeepFor}
	if options.Will != nil {
		asked.Will = format.NewWill(format.Principal(s.principal), s.application, options.Will)
	}
	s.client, resumed = b.clients.Claim(asked)
	s.client.Links.session = s
	for sub := range s.client.Links.subscriptions {
		b.adopt(sub, s.client.User)
	}
	return resumed, nil
}

// authorizeClaim lets a login adopt a session that was made with none, if it could resume all its subscriptions.
func (s *Session) authorizeClaim(c *client) error {
	if c.User == s.principal.User || s.principal.Unrestricted {
		return nil
	}
	if c.User != "" {
		return sdk.Errorf(sdk.ReasonIdentityMismatch, "client id %.60q belongs to another user than %q; use another id", c.ID.ID, s.principal.User)
	}
	for sub := range c.Links.subscriptions {
		if err := s.authorizeResume(sub); err != nil {
			return err
		}
	}
	return nil
}

func (b *Broker) dropSubscriptionsOf(c *client, step monitor.Step) {
	for sub := range c.Links.subscriptions {
		b.leaveSubscription(c, sub)
		step()
	}
}

// State implements [sdk.Session].
func (s *Session) State(ctx context.Context) (state map[string][]byte, err error) {
	err = s.changeYielding(ctx, func(y monitor.Yield) (err error) {
		state, err = s.broker.clients.State(ctx, y, s.client)
		return err
	})
	return state, err
}

// checkWill refuses at once a will that could not be sent now. It runs without the lock.
func (s *Session) checkWill(will *sdk.Will) error {
	trial := s.broker.newSession(s.principal, s.application)
	trial.dryRun, trial.localPoints = true, s.localPoints
	return trial.prepareAll([]sdk.Send{will.Send})[0].Err
}

// sendWill is [clients.Options.SendWill].
func (b *Broker) sendWill(ctx context.Context, will *format.Will, forget func()) (again bool) {
	send, damage := will.Send()
	s := b.newSession(rights.Principal(will.Principal), will.Application)
	batch := s.prepareAll([]sdk.Send{send})
	p := &batch[0]
	p.Err = cmp.Or(damage, p.Err)
	_, stopped := s.admitSteps(ctx, batch, 1, func(int) RetryCause {
		cause, reason := s.admitOne(p), sdk.ReasonOf(p.Err)
		again = reason == sdk.ReasonSelectionUnavailable || reason == sdk.ReasonStoreFull
		if cause == NoRetry && !again {
			forget()
		}
		return cause
	})
	p.Trace.End(sdk.Result{Err: cmp.Or(stopped, s.audited(p.Err))})
	if !again && stopped == nil && p.Err != nil {
		b.options.Log.Warn("a lost client's will could not be sent", "client", will.Client.ID, "cause", p.Err)
	}
	return again && stopped == nil
}
