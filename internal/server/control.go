package server

import (
	"context"

	"github.com/graftmq/graftmq/core"
	"github.com/graftmq/graftmq/internal/control"
	"github.com/graftmq/graftmq/plugins"
)

// controlHandlers is the table of control calls.
func (s *Server) controlHandlers() []control.Handler[caller] {
	return []control.Handler[caller]{
		control.Handle(control.Ping, func(context.Context, caller, struct{}, func(struct{}) error) error { return nil }),
		control.Handle(control.PluginList, s.listPlugins),
		control.Handle(control.PluginRestart, s.restartPlugin),
	}
}

// mayOnBroker checks a right on the broker itself.
func (c caller) mayOnBroker(right core.Right) error {
	return c.core.Authorize(c.principal, right, core.Object{Type: core.ObjectBroker, Name: c.core.Name()})
}

func (s *Server) listPlugins(_ context.Context, who caller, _ struct{}, reply func(plugins.Status) error) error {
	if err := who.mayOnBroker("DSP"); err != nil {
		return err
	}
	for _, status := range s.plugins.Status() {
		if err := reply(status); err != nil {
			return err
		}
	}
	return nil
}

func (s *Server) restartPlugin(ctx context.Context, who caller, name string, reply func(plugins.Status) error) error {
	if err := who.mayOnBroker(core.RightControl); err != nil {
		return err
	}
	status, err := s.plugins.Restart(ctx, name)
	if err != nil {
		return err
	}
	return reply(status)
}
