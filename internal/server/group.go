package server

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/graftmq/graftmq/internal/auth"
	"github.com/graftmq/graftmq/internal/control"
	"github.com/graftmq/graftmq/sdk"
)

// startMember has a replicated store take part in its group, whether or not this instance comes to own it.
func (s *Server) startMember(ctx context.Context) error {
	isLocked := func(err error) bool { return errors.Is(err, sdk.ErrFenced) }
	address, err := patiently(ctx, isLocked, func() (string, error) { return sdk.StartStore(ctx, s.store.Store) })
	switch {
	case errors.Is(err, errors.ErrUnsupported):
		return nil
	case isLocked(err):
		return s.cannotOpenStore(fmt.Errorf("%w; give each instance a folder of its own with --data", err))
	case err != nil:
		return s.cannotOpenStore(err)
	}
	s.store.replicated.Store(true)
	// A member may stand by for ever, with files from before its store was encrypted.
	s.discardEarlierSpill()
	s.log.Info("the store listens for the other members of its group", "address", address)
	return nil
}

// groupMembers asks only a replicated store, since the question costs another shared store a connection.
func (s *Server) groupMembers(ctx context.Context) ([]sdk.GroupMember, error) {
	if !s.store.replicated.Load() {
		return nil, nil
	}
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	r, err := s.store.Redundancy(ctx)
	return r.Members, err
}

func (s *Server) listGroup(ctx context.Context, who caller, _ struct{}, reply func(control.Member) error) error {
	if err := who.mayOnBroker(auth.RightDisplay); err != nil {
		return err
	}
	members, err := s.groupMembers(ctx)
	return replyEach(func(m sdk.GroupMember) error { return reply(control.Member(m)) }, members, err)
}

func (s *Server) changeGroup(ctx context.Context, who caller, change sdk.GroupChange, reply func(string) error) error {
	if err := who.mustBeAdmin("change the store's group"); err != nil {
		return err
	}
	if !s.store.replicated.Load() {
		return sdk.Errorf(sdk.ReasonUnknownObject, "the %s store has no group of members", s.config.StoragePlugin)
	}
	what := strings.TrimSpace(fmt.Sprintf("store group %s %s", change.Action, change.Address))
	return who.auth.AuditedAhead(ctx, who.principal, what, func(ctx context.Context) error {
		report, err := sdk.AdministerStore(ctx, s.store.Store, change)
		if err != nil {
			return sdk.Errorf(sdk.ReasonCommandFailed, "%v", err)
		}
		_ = reply(report) // The change has been made whether or not its caller is still there.
		return nil
	})
}
