package server

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/graftmq/graftmq/internal/encryption"
	"github.com/graftmq/graftmq/internal/journal"
	"github.com/graftmq/graftmq/internal/storetool"
	"github.com/graftmq/graftmq/sdk"
)

// This file is the life of an instance on a shared store: it stands by with only its console, takes over, and may be
// deposed and stand by again.

const (
	// lookEvery is how often a standby asks for the store.
	lookEvery = 200 * time.Millisecond
	// restAfterFailure gives another standby its turn after a take-over that came to nothing.
	restAfterFailure = time.Second
)

// join starts an instance on a shared store. The store's first answer must be yes or "not now", so that a mistake
// stops the start. From then on its failures are waited out.
func (s *Server) join(ctx context.Context) error {
	if s.config.Console.Enabled {
		if err := s.listenConsole(ctx); err != nil {
			return err
		}
	}
	if err := s.startMember(ctx); err != nil {
		return err
	}
	switch err := s.store.reserve(ctx); {
	case errors.Is(err, sdk.ErrFenced), errors.Is(err, sdk.ErrNoQuorum):
		if err := s.rehearse(ctx); err != nil {
			return err
		}
		return s.standBy(ctx)
	case err != nil:
		return s.cannotOpenStore(err)
	}
	return s.stepDownAfter(ctx, s.activate(ctx))
}

// rehearse finds the mistakes in the settings that would otherwise show only when the standby is needed.
func (s *Server) rehearse(ctx context.Context) error {
	if s.config.Native.Enabled {
		if _, err := s.nativeCredentials(); err != nil {
			return err
		}
	}
	for _, name := range s.config.EnabledTransports() {
		if err := s.plugins.CheckTransport(ctx, name); err != nil {
			return err
		}
	}
	_, _, err := loginPolicy(s.config, nil)
	return err
}

// stepDownAfter returns a failure, unless that was the loss of a shared store. Then it stands by.
func (s *Server) stepDownAfter(ctx context.Context, failure error) error {
	if !s.hasLostStore(ctx, failure) {
		return failure
	}
	if err := s.stepDown(failure); err != nil {
		return err
	}
	return s.standBy(ctx)
}

func (s *Server) hasLostStore(ctx context.Context, failure error) bool {
	switch {
	case failure == nil || !s.store.shared || ctx.Err() != nil || errors.Is(failure, sdk.ErrDamaged):
		return false
	case errors.Is(failure, sdk.ErrFenced) || errors.Is(failure, journal.ErrLeaseExpired) || errors.Is(failure, journal.ErrStale):
		return true
	case errors.Is(failure, sdk.ErrNoQuorum):
		return true
	case errors.Is(failure, sdk.ReasonStoreFull):
		return true // Only the database's operator can make room, so it is waited for like an outage.
	}
	// A broker that was still opening may have met the loss in any of its steps.
	return s.instance.Load() == nil && !s.store.isHeld(ctx)
}

// stepDown closes channels, sessions and listeners, so that all who used them look for the new owner.
func (s *Server) stepDown(cause error) error {
	s.log.Warn("the broker no longer owns its store; closing its listeners", "cause", cause)
	err := errors.Join(s.closeBroker(), s.closeTransports())
	s.closeNative()
	s.transports, s.native, s.nativeListener = nil, nil, nil
	return err
}

// standBy returns once the instance has taken over and admits clients.
func (s *Server) standBy(ctx context.Context) error {
	s.standingBy.Store(true)
	defer s.standingBy.Store(false)
	for {
		if err := s.awaitStore(ctx); err != nil {
			return err
		}
		s.log.Info("taking over", "name", s.config.Name)
		failure := s.activate(ctx)
		if !s.hasLostStore(ctx, failure) {
			return failure
		}
		if err := errors.Join(s.stepDown(failure), pause(ctx, restAfterFailure)); err != nil {
			return err
		}
	}
}

// awaitStore logs once that it stands by, once for each reason that its group has no quorum, and once a minute that
// it cannot use the store.
func (s *Server) awaitStore(ctx context.Context) error {
	var announced bool
	var complained time.Time
	var lacking string
	var watching sync.WaitGroup
	defer watching.Wait()
	standing, stopWatching := context.WithCancel(ctx)
	defer stopWatching()
	watching.Go(func() { s.watchKeys(standing) })
	for {
		switch err := s.store.reserve(ctx); {
		case err == nil || ctx.Err() != nil:
			return err
		case errors.Is(err, sdk.ErrDamaged), encryption.IsRefusal(err):
			return s.cannotOpenStore(err)
		case errors.Is(err, sdk.ErrFenced):
			if !announced {
				s.log.Info("standing by", "name", s.config.Name, "cause", err)
			}
			announced, complained, lacking = true, time.Time{}, ""
		case errors.Is(err, sdk.ErrNoQuorum):
			if err.Error() != lacking {
				s.log.Info("waiting for the store's group", "name", s.config.Name, "cause", err)
			}
			announced, lacking = false, err.Error()
		case time.Since(complained) > time.Minute:
			s.log.Warn("the standby cannot use the store, and keeps trying", "cause", err)
			announced, complained = false, time.Now()
		}
		if err := pause(ctx, lookEvery); err != nil {
			return err
		}
	}
}

// watchKeys warns of a key that a standby's start could not check, since the store was empty or had another key then.
// The standby stays up, because a group may need its vote.
func (s *Server) watchKeys(ctx context.Context) {
	for wait := time.Second; pause(ctx, wait) == nil; wait = min(2*wait, time.Minute) {
		if err := storetool.CheckKeys(ctx, s.config, s.config.StoragePlugin, s.store.keys); err != nil {
			s.log.Error("this standby cannot take over; restart it with the store's key", "cause", err)
		}
	}
}

func (s *Server) cannotOpenStore(cause error) error {
	if s.store.shared {
		return fmt.Errorf("cannot open the %s store: %w", s.config.StoragePlugin, cause)
	}
	if errors.Is(cause, sdk.ErrFenced) {
		cause = fmt.Errorf("%w; stop that broker, or give this one a folder of its own with --data", cause)
	}
	return fmt.Errorf("cannot open the %s store of %s: %w", s.config.StoragePlugin, s.config.DataDir, cause)
}

func pause(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
