// Package server wires a server together: plugins, store, broker, administration and listeners.
package server

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"sync/atomic"

	sdktrace "go.opentelemetry.io/otel/sdk/trace"

	"github.com/graftmq/graftmq/internal/auth"
	"github.com/graftmq/graftmq/internal/config"
	"github.com/graftmq/graftmq/internal/console"
	"github.com/graftmq/graftmq/internal/journal"
	"github.com/graftmq/graftmq/internal/telemetry"
	"github.com/graftmq/graftmq/plugins"
	"github.com/graftmq/graftmq/sdk"
	"github.com/graftmq/graftmq/sdk/rpc"
	"github.com/graftmq/graftmq/sdk/tlsfiles"
)

// A Server is one run of graftmq serve. Its broker may be reopened while its listeners stay.
type Server struct {
	config  *config.Config
	log     *slog.Logger
	scripts []script
	audit   *auth.Audit
	// policy is settled before any client is admitted.
	policy auth.Policy

	telemetry *telemetry.Telemetry
	plugins   *plugins.Host
	store     *watchedStore
	// broker is nil while no client can connect.
	instance   atomic.Pointer[instance]
	standingBy atomic.Bool
	hasServed  bool

	addresses      map[string]string
	transports     []*plugins.Transport
	nativeListener net.Listener
	native         *rpc.Server
	console        *http.Server
	pages          *console.Console
	dialer         peerDialer
	// revocations are those of each listener that has a CRL, by its name.
	revocations  map[string]*tlsfiles.Revocations
	dismissPeers func()
	// failed takes the error of a listener that has stopped by itself.
	failed chan error
}

func newServer(c *config.Config, log *slog.Logger) *Server {
	return &Server{config: c, log: log, audit: auth.OpenAudit(c.DataDir, log), addresses: map[string]string{}, failed: make(chan error, 2)}
}

// Run runs a broker until ctx ends or the broker fails, and calls ready once clients can connect: on a shared store,
// each time that it takes over. When it returns, no socket, lock or process is left.
func Run(ctx context.Context, c *config.Config, log *slog.Logger, ready func(Ready)) error {
	s := newServer(c, log)
	err := s.start(ctx)
	for err == nil && ctx.Err() == nil {
		log.Info("broker started", "name", c.Name, "data", c.DataDir, "store", c.StoragePlugin)
		ready(Ready{Name: c.Name, Addresses: s.addresses})
		err = s.stepDownAfter(ctx, s.supervise(ctx))
	}
	if ctx.Err() != nil {
		err = nil
	}
	return errors.Join(err, s.stop())
}

// start returns once clients are admitted.
func (s *Server) start(ctx context.Context) (err error) {
	if s.scripts, err = readScripts(s.config.MQSC); err != nil {
		return err
	}
	if err := s.prepareLinks(); err != nil {
		return err
	}
	if err := s.followRevocations(); err != nil {
		return err
	}
	if err := s.startTelemetry(ctx); err != nil {
		return err
	}
	if err := s.startPlugins(ctx, s.telemetry.Spans); err != nil {
		return err
	}
	if err := s.startAuthPlugins(ctx); err != nil {
		return err
	}
	if err := s.startStore(ctx); err != nil {
		return err
	}
	if s.store.shared {
		return s.join(ctx)
	}
	return s.activate(ctx)
}

// activate opens the store last, so that a bad setting or a taken port leaves the data folder as it was.
func (s *Server) activate(ctx context.Context) error {
	if err := s.listen(ctx); err != nil {
		return err
	}
	if err := s.checkExposure(); err != nil {
		return err
	}
	if err := s.openBroker(ctx, !s.hasServed); err != nil {
		return err
	}
	s.hasServed = true
	s.warnIfLockedOut(s.instance.Load())
	s.admitClients()
	return nil
}

func (s *Server) startPlugins(ctx context.Context, spans sdktrace.SpanProcessor) (err error) {
	s.plugins, err = plugins.New(ctx, plugins.Config{
		BrokerName:     s.config.Name,
		DataDir:        s.config.DataDir,
		Dir:            s.config.PluginDir,
		Mode:           plugins.Mode(s.config.PluginMode),
		Builtins:       Builtins(),
		Selectors:      s.config.Plugins(config.Selectors),
		Stores:         s.config.Plugins(config.Storage),
		Transports:     s.config.Plugins(config.Transports),
		Authenticators: s.config.Plugins(config.Authenticators),
		MemoryBytes:    ShareMemory(s.config).plugins,
		Log:            s.log,
		Spans:          spans,
	})
	return err
}

// supervise returns when ctx ends, or with the failure that the server cannot recover from.
func (s *Server) supervise(ctx context.Context) error {
	for {
		current := s.instance.Load()
		select {
		case <-ctx.Done():
			return nil
		case err := <-s.failed:
			return err
		case <-current.broker.Done():
		}
		cause := current.broker.Err()
		if !errors.Is(cause, journal.ErrStale) {
			return fmt.Errorf("broker %s has stopped: %w", s.config.Name, cause)
		}
		s.log.Warn("reloading the broker from its store; clients must reconnect", "cause", cause)
		if err := s.closeBroker(); err != nil {
			return err
		}
		if err := s.openBroker(ctx, false); err != nil {
			return err
		}
		s.log.Info("broker reloaded")
	}
}

// stop undoes as much as start did. Transports close their own sessions, for which they need the broker. The broker ends
// the native ones before their listener goes, so that they are stopped rather than lost: no will is sent, and no
// backout count is raised.
func (s *Server) stop() error {
	b := s.instance.Load()
	wasServing := b != nil
	if wasServing {
		b.broker.Quiesce()
	}
	failures := []error{s.closeTransports(), s.closeBroker()}
	s.closeListeners()
	if s.plugins != nil {
		failures = append(failures, s.plugins.Close())
	}
	if s.telemetry != nil {
		s.telemetry.Close()
	}
	s.audit.Close()
	if wasServing {
		s.log.Info("broker stopped", "name", s.config.Name)
	}
	return errors.Join(failures...)
}

// serving returns the broker, unless it is starting, reloading or stopping.
func (s *Server) serving() (*instance, error) {
	if b := s.instance.Load(); b != nil {
		return b, nil
	}
	if s.standingBy.Load() {
		return nil, sdk.Errorf(sdk.ReasonBrokerUnavailable, "this instance of broker %s is standing by; use the active one", s.config.Name)
	}
	return nil, sdk.Errorf(sdk.ReasonBrokerUnavailable, "broker %s is starting or stopping; try again", s.config.Name)
}
