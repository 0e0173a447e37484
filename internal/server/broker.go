package server

import (
	"context"
	"errors"
	"fmt"

	"github.com/graftmq/graftmq/internal/admin"
	"github.com/graftmq/graftmq/internal/auth"
	"github.com/graftmq/graftmq/internal/broker"
	"github.com/graftmq/graftmq/internal/journal"
	"github.com/graftmq/graftmq/internal/network/stack"
	"github.com/graftmq/graftmq/internal/queued"
	"github.com/graftmq/graftmq/internal/rights"
	"github.com/graftmq/graftmq/internal/spill"
	"github.com/graftmq/graftmq/sdk"
)

// An instance is a broker with all that lives and dies with it.
type instance struct {
	broker  *broker.Broker
	admin   *admin.Admin
	auth    *auth.Authority
	network *stack.Stack
	queued  *queued.Service
	spill   *spill.Folder
}

// openBroker recovers a broker from the store and lets clients at it. The startup scripts run first, if this is the
// server's first broker or a volatile store has lost what they defined.
func (s *Server) openBroker(ctx context.Context, first bool) error {
	isLocked := func(err error) bool {
		return errors.Is(err, sdk.ErrFenced) && !s.store.shared || errors.Is(err, journal.ErrStale)
	}
	b, ready := &instance{spill: s.newSpill()}, make(chan struct{})
	var access admin.Access
	_, err := patiently(ctx, isLocked, func() (_ struct{}, err error) {
		access = s.newAccess(b)
		b.broker, b.auth, err = auth.Open(ctx, broker.Options{
			Name:               s.config.Name,
			Store:              s.store,
			Network:            routingWith(access.Limits),
			Engines:            s.plugins,
			ExtendedPrecedence: s.config.ExtendedPrecedence,
			MemoryBytes:        ShareMemory(s.config).broker,
			Spill:              b.spill,
			DuplicateWindow:    s.config.DuplicateWindow,
			MaxSessions:        s.config.MaxConnections,
			MaxSubscriptions:   s.config.MaxSubscriptions,
			Log:                s.log,
			Tracer:             s.telemetry.Tracer,
			Timer:              s.telemetry.Timer,
			Ready:              ready,
		}, s.audit)
		return struct{}{}, err
	})
	if err != nil {
		return s.cannotOpenStore(err)
	}
	s.discardEarlierSpill()
	policy := s.policy
	policy.Regrouped = access.Limits.Regroup
	b.auth.SetPolicy(policy)
	if b.admin, err = admin.New(ctx, b.broker, b.auth); err != nil {
		return errors.Join(err, s.close(b))
	}
	b.admin.SetAccess(ctx, access)
	s.warnOfUnreadableRules(b)
	b.network = s.newStack(b)
	if first || s.store.foundEmpty.Load() {
		if err := s.runScripts(ctx, b); err != nil {
			return errors.Join(err, s.close(b))
		}
	}
	b.queued = queued.Start(queued.Options{Broker: b.broker, Authority: b.auth, Command: b.admin.Run, Log: s.log})
	s.instance.Store(b)
	b.network.Start()
	close(ready)
	return nil
}

func (s *Server) newSpill() *spill.Folder {
	if s.store.keys.Current != nil {
		return spill.NewEncrypted(s.config.DataDir, int(s.config.SpillBytes))
	}
	return spill.New(s.config.DataDir, int(s.config.SpillBytes))
}

// discardEarlierSpill is for when no other instance can be using the data folder.
func (s *Server) discardEarlierSpill() {
	if err := s.newSpill().DiscardEarlier(); err != nil {
		s.log.Warn("the non-persistent messages of an earlier run still take disk space", "cause", err)
	}
}

func (s *Server) closeBroker() error {
	if b := s.instance.Swap(nil); b != nil {
		return s.close(b)
	}
	return nil
}

func (s *Server) close(b *instance) error {
	if b.queued != nil {
		ctx, cancel := context.WithTimeout(context.Background(), s.config.ShutdownTimeout)
		defer cancel()
		b.queued.Close(ctx)
	}
	if b.network != nil {
		b.network.Close()
		s.dialer.Close()
	}
	ctx, cancel := context.WithTimeout(context.Background(), s.config.ShutdownTimeout)
	defer cancel()
	b.auth.FlushAudit(ctx)
	defer b.spill.Discard()
	if err := b.broker.Close(ctx); err != nil {
		return fmt.Errorf("the store did not take the last commit, of which no client had been told: %w", err)
	}
	return nil
}

// Connect implements [sdk.Broker] for the transports.
func (s *Server) Connect(ctx context.Context, options sdk.ConnectOptions) (sdk.Session, error) {
	return s.connect(ctx, options, false)
}

func (s *Server) connect(ctx context.Context, options sdk.ConnectOptions, ownAccount bool) (sdk.Session, error) {
	b, err := s.serving()
	if err != nil {
		return nil, err
	}
	withdrawals := b.auth.Withdrawals()
	who, err := s.admit(ctx, options, ownAccount)
	if err != nil {
		return nil, err
	}
	opened, err := who.open(ctx, options)
	if err != nil {
		return nil, err
	}
	if who.auth.Withdrawals() != withdrawals {
		if _, err := s.admit(ctx, options, ownAccount); err != nil {
			_ = opened.Close(ctx, sdk.CloseOptions{}) // It ends the session whatever it returns.
			return nil, err
		}
	}
	info := opened.Info()
	if options.Discover {
		info.Members = s.members(who.instance)
	}
	return session{opened, who.caller, info}, nil
}

// A caller is a client that has logged in to a broker.
type caller struct {
	*instance
	principal rights.Principal
}

// A session adds MQSC and clusters, of which package broker knows nothing, to one of its sessions.
type session struct {
	*limitedSession
	caller caller
	info   sdk.SessionInfo
}

func (s session) Info() sdk.SessionInfo { return s.info }

func (s session) Command(ctx context.Context, text string, reply func(sdk.Reply) error) error {
	if err := s.Err(); err != nil {
		return err
	}
	return s.caller.command(s.pass.Spare(ctx), text, reply)
}

func (c caller) command(ctx context.Context, text string, reply func(sdk.Reply) error) error {
	return c.admin.Run(ctx, c.principal, text, reply)
}
