package cli

import (
	"context"
	"errors"
	"fmt"
	"log/slog"

	"github.com/graftmq/graftmq/core"
	"github.com/graftmq/graftmq/internal/admin"
	"github.com/graftmq/graftmq/internal/auth"
	"github.com/graftmq/graftmq/internal/mqsc"
	"github.com/graftmq/graftmq/internal/server"
	"github.com/graftmq/graftmq/plugins"
)

// rehearse gives work an executor for a copy, in memory, of the definitions behind original.
func (a *app) rehearse(ctx context.Context, name string, original mqsc.Executor, work func(mqsc.Executor) error) (err error) {
	host, err := plugins.New(ctx, plugins.Config{BrokerName: name, Mode: plugins.Linked, Builtins: server.Builtins(), Log: slog.New(slog.DiscardHandler)})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, host.Close()) }()
	store, err := host.Store(ctx, "memory")
	if err != nil {
		return err
	}
	broker, authority, err := auth.Open(ctx, core.Options{Name: name, Store: store, Engines: host}, nil)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, broker.Close(context.WithoutCancel(ctx))) }()
	scratch, err := admin.New(ctx, broker, authority)
	if err != nil {
		return err
	}
	execute, warnings, err := scratch.Rehearse(ctx, original)
	if err != nil {
		return fmt.Errorf("copying the definitions: %w", err)
	}
	a.printWarnings(warnings)
	return work(execute)
}

func (a *app) printWarnings(warnings []string) {
	for _, warning := range warnings {
		fmt.Fprintln(a.Stderr, "Warning:", warning)
	}
}
