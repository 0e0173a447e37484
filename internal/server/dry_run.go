package server

import (
	"context"
	"errors"

	"github.com/graftmq/graftmq/internal/control"
	"github.com/graftmq/graftmq/sdk"
)

func (s *Server) dryRunSetting(_ context.Context, who caller, _ struct{}, reply func(control.Setting) error) error {
	return reply(control.Setting{Caller: who.auth.Standing(who.principal), ExtendedPrecedence: s.config.ExtendedPrecedence})
}

// checkSelector takes no right, since any session can have a selector compiled by asking to subscribe with it.
func (s *Server) checkSelector(ctx context.Context, _ caller, selector control.Selector, reply func(control.SelectorVerdict) error) error {
	switch {
	case !s.plugins.HasSelector(selector.Engine):
		return nil
	case selector.Text == nil:
		return reply(control.SelectorVerdict{})
	case len(*selector.Text) > sdk.MaxSelectorBytes:
		return sdk.Errorf(sdk.ReasonSelectorSyntax, "a selector has at most %d bytes", sdk.MaxSelectorBytes)
	}
	err := s.plugins.Engine(selector.Engine).Check(ctx, *selector.Text)
	problem, isSyntax := errors.AsType[*sdk.SyntaxError](err)
	if err != nil && !isSyntax {
		return err
	}
	return reply(control.SelectorVerdict{Problem: problem})
}
