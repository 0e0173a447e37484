package server

import (
	"context"
	"sync/atomic"

	"github.com/graftmq/graftmq/internal/broker"
	"github.com/graftmq/graftmq/internal/chlauth/gate"
	"github.com/graftmq/graftmq/internal/userlimit"
	"github.com/graftmq/graftmq/sdk"
)

// A limitedSession is a broker's session under its user's limits and its channel's rules.
type limitedSession struct {
	*broker.Session
	// Either may be nil.
	pass  *gate.Pass
	usage *userlimit.Connection
	// refusal is set once a change of the rules has ended the session.
	refusal atomic.Pointer[error]
}

// open opens the session of a client that has been admitted.
func (a admission) open(ctx context.Context, options sdk.ConnectOptions) (_ *limitedSession, err error) {
	s := &limitedSession{pass: a.pass}
	if !a.local {
		if s.usage, err = a.admin.Access().Limits.Connect(a.principal.User, options); err != nil {
			return nil, err
		}
	}
	if s.Session, err = a.broker.Connect(ctx, a.principal, options); err != nil {
		s.usage.Close()
		return nil, err
	}
	if a.pass != nil {
		a.pass.Watch(ctx, func(reason error) {
			a.auth.Refused(a.principal.User, reason)
			s.refusal.Store(&reason)
			_ = s.Close(context.Background(), sdk.CloseOptions{Lost: true}) // It ends the session whatever it returns.
		})
	}
	return s, nil
}

func (s *limitedSession) Receive(ctx context.Context) ([]sdk.Event, error) {
	events, err := s.Session.Receive(ctx)
	if refusal := s.refusal.Load(); err != nil && refusal != nil {
		err = *refusal
	}
	return events, err
}

func (s *limitedSession) Send(ctx context.Context, batch []sdk.Send, done func([]sdk.Result)) {
	s.usage.Send(ctx, s.Session, batch, done)
}

func (s *limitedSession) Commit(ctx context.Context, tx sdk.Transaction, done func([]sdk.Result, error)) {
	s.usage.Commit(ctx, s.Session, tx, done)
}

func (s *limitedSession) Close(ctx context.Context, options sdk.CloseOptions) error {
	s.pass.Release()
	s.usage.Close()
	return s.Session.Close(ctx, options)
}
