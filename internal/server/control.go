package server

import (
	"context"

	"github.com/graftmq/graftmq/internal/auth"
	"github.com/graftmq/graftmq/internal/control"
	"github.com/graftmq/graftmq/internal/rights"
	"github.com/graftmq/graftmq/plugins"
)

// controlHandlers is the table of control calls.
func (s *Server) controlHandlers() []control.Handler[caller] {
	return []control.Handler[caller]{
		control.Handle(control.Ping, func(context.Context, caller, struct{}, func(struct{}) error) error { return nil }),
		control.Handle(control.Define, define),
		control.Handle(control.PluginList, s.listPlugins),
		control.Handle(control.PluginRestart, s.restartPlugin),
		control.Handle(control.Trace, s.watchTraces),
		control.Handle(control.StoreBackup, s.backUp),
		control.Handle(control.GroupList, s.listGroup),
		control.Handle(control.GroupChange, s.changeGroup),
		control.Handle(control.UserAdd, addUser),
		control.Handle(control.UserRemove, removeUser(false)),
		control.Handle(control.UserForceRemove, removeUser(true)),
		control.Handle(control.UserPassword, setPassword),
		control.Handle(control.UserRotate, rotatePassword),
		control.Handle(control.ConsoleLink, s.consoleLink),
		control.Handle(control.UserList, listUsers),
		control.Handle(control.DryRunSetting, s.dryRunSetting),
		control.Handle(control.SelectorCheck, s.checkSelector),
		control.Handle(control.Doctor, s.examine),
		control.Handle(control.Explain, explainSend),
		control.Handle(control.DeadLetterList, listDeadLetters),
		control.Handle(control.DeadLetterReplay, replayDeadLetters),
	}
}

func (s *Server) listPlugins(_ context.Context, who caller, _ struct{}, reply func(plugins.Status) error) error {
	if err := who.mayOnBroker(auth.RightDisplay); err != nil {
		return err
	}
	return replyEach(reply, s.plugins.Status(), nil)
}

func (s *Server) restartPlugin(ctx context.Context, who caller, name string, reply func(plugins.Status) error) error {
	if err := who.mayOnBroker(rights.Control); err != nil {
		return err
	}
	var status plugins.Status
	// The entry follows the restart, since the store's own plugin may need that before it takes a commit.
	err := who.auth.Audited(ctx, who.principal, "plugin restart "+name, func(ctx context.Context) (err error) {
		status, err = s.plugins.Restart(ctx, name)
		return err
	})
	if err != nil {
		return err
	}
	return reply(status)
}
