package plugins

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"sync/atomic"
	"time"

	"github.com/graftmq/graftmq/sdk"
	"github.com/graftmq/graftmq/sdk/host"
	"github.com/graftmq/graftmq/sdk/transit"
)

var errRetired = errors.New("it was stopped")

// An instance is one life of a plugin, linked or in a process.
type instance struct {
	// life ends, with the cause, as soon as the instance must no longer be used.
	life context.Context
	end  context.CancelCauseFunc

	mode    Mode
	process *host.Process
	started time.Time
	// worked is set once it has answered a real request.
	worked atomic.Bool

	// One of these is set, by kind.
	selector      *replica
	store         sdk.Store
	transport     sdk.Transport
	authenticator sdk.Authenticator
	// connector is set beside transport, if that is one.
	connector sdk.Connector
}

func (h *Host) launch(ctx context.Context, id identity, settings sdk.Settings) (*instance, error) {
	from, err := h.find(id)
	if err != nil {
		return nil, err
	}
	env := sdk.Environment{
		BrokerName:  h.config.BrokerName,
		DataDir:     filepath.Join(h.config.DataDir, string(id.kind), id.name),
		Settings:    maps.Clone(settings),
		MemoryBytes: h.config.MemoryBytes[id.kind],
		Log:         h.logger(id),
	}
	in := &instance{mode: from.mode}
	in.life, in.end = context.WithCancelCause(context.Background())
	tracing := host.Tracing{Name: id.name, Spans: h.config.Spans}
	if from.mode == Linked {
		err = in.link(h.config.Builtins, id, env, tracing)
	} else {
		from.command.Tracing = tracing
		err = in.spawn(ctx, from.command, id.kind, env)
	}
	if errors.Is(err, host.ErrNoSocketDir) && from.command.Path == h.executable && from.command.SHA256 == "" {
		env.Log.Warn("running the built-in plugin inside the broker", "cause", err)
		in.mode, err = Linked, in.link(h.config.Builtins, id, env, tracing)
	}
	if err != nil {
		return nil, err
	}
	in.started = time.Now()
	return in, nil
}

func (in *instance) link(builtins Builtins, id identity, env sdk.Environment, tracing host.Tracing) (err error) {
	switch id.kind {
	case host.Selector:
		var selector sdk.Selector
		selector, err = builtins.Selectors[id.name](env)
		in.selector = newReplica(tracing.Selector(selector, env.Log))
	case host.Storage:
		in.store, err = builtins.Stores[id.name](env)
		in.store = tracing.Store(in.store)
	case host.Transport:
		in.transport, err = builtins.Transports[id.name](env)
		in.connector, _ = in.transport.(sdk.Connector)
		in.transport = transit.Transport(tracing.Transport(in.transport), env)
	case host.Auth:
		in.authenticator, err = builtins.Authenticators[id.name](env)
		in.authenticator = host.LinkAuthenticator(in.authenticator)
	}
	if err != nil {
		return fmt.Errorf("%w: %w", host.ErrRefused, err)
	}
	return nil
}

func (in *instance) spawn(ctx context.Context, command host.Command, kind host.Kind, env sdk.Environment) error {
	process, err := host.Start(ctx, command, env)
	if err != nil {
		return err
	}
	if process.Kind() != kind {
		process.Kill()
		return fmt.Errorf("%s is a %s plugin: rename it", command.Path, process.Kind())
	}
	in.process, in.store, in.transport, in.authenticator = process, process.Store(), process.Transport(), process.Authenticator()
	in.connector, _ = in.transport.(sdk.Connector)
	if kind == host.Selector {
		in.selector = newReplica(process.Matcher())
	}
	go func() {
		<-process.Done()
		in.end(process.Err())
	}()
	return nil
}

// stop ends the instance in good order, or at once if it has failed. It returns when its process is gone.
func (in *instance) stop() error {
	failed := in.life.Err() != nil
	in.end(errRetired)
	switch {
	case in.process != nil && failed:
		in.process.Kill()
	case in.process != nil:
		return in.process.Stop()
	case in.store != nil:
		return in.store.Close()
	case in.authenticator != nil:
		return in.authenticator.(*host.LinkedAuthenticator).Close()
	}
	return nil
}

func (in *instance) noteWork() {
	if !in.worked.Load() {
		in.worked.Store(true)
	}
}
