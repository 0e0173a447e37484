// Package plugins finds, starts and supervises a broker's plugins. It is the one place that knows whether a
// plugin is linked or a process: what it hands out behaves the same either way, and outlives restarts.
package plugins

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"github.com/graftmq/graftmq/sdk"
	"github.com/graftmq/graftmq/sdk/host"
)

// defaultPatience is how long a call waits for a plugin that is down. A taken port gets half of it.
const defaultPatience = 10 * time.Second

// A Host runs the plugins of one broker. It is safe for concurrent use.
type Host struct {
	config     Config
	executable string
	patience   time.Duration
	ctx        context.Context
	cancel     context.CancelFunc

	mu          sync.RWMutex
	supervisors map[identity]*supervisor
}

// New checks the configuration. Selectors that have settings are started, so that a bad setting is an error
// now and not at some later subscription; nothing else is started yet.
func New(ctx context.Context, config Config) (*Host, error) {
	if err := config.validate(); err != nil {
		return nil, err
	}
	executable, err := os.Executable()
	if err == nil && config.Dir != "" {
		config.Dir, err = filepath.Abs(config.Dir)
	}
	if err != nil {
		return nil, err
	}
	if config.Log == nil {
		config.Log = slog.Default()
	}
	h := &Host{config: config, executable: executable, patience: defaultPatience, supervisors: map[identity]*supervisor{}}
	h.ctx, h.cancel = context.WithCancel(context.Background())
	h.warnOfMisnamedFiles()
	for _, name := range slices.Sorted(maps.Keys(config.Selectors)) {
		if err := h.vetSelector(ctx, name); err != nil {
			return nil, errors.Join(err, h.Close())
		}
	}
	return h, nil
}

// vetSelector fails only for the operator's own mistakes. A selector that is missing or crashes holds up
// nothing but the topics that need it.
func (h *Host) vetSelector(ctx context.Context, name string) error {
	if o := h.config.options(identity{host.Selector, name}); len(o.settings) == 0 && o.sha256 == "" {
		return nil
	}
	e := h.engine(name)
	err := e.start(ctx)
	if errors.Is(err, host.ErrRefused) {
		return err
	}
	e.begin()
	return nil
}

// HasSelector reports whether a selector plugin of that name is installed or running.
func (h *Host) HasSelector(name string) bool {
	id := identity{host.Selector, name}
	if s := h.supervisor(id); s != nil && s.serving() != nil {
		return true
	}
	_, err := h.find(id)
	return err == nil
}

// Engine returns the engine of a selector plugin, which starts on first use. While none of that name is
// installed, its calls fail at once with [sdk.ReasonSelectionUnavailable].
func (h *Host) Engine(name string) sdk.Engine { return h.engine(name) }

func (h *Host) engine(name string) *engine {
	id := identity{host.Selector, name}
	s := h.supervisor(id)
	if s == nil {
		h.mu.Lock()
		defer h.mu.Unlock()
		if s = h.supervisors[id]; s == nil {
			s = h.newEngine(name).supervisor
			h.supervisors[id] = s
		}
	}
	return s.role.(*engine)
}

// Store starts a storage plugin. When its process dies, calls fail with an unknown outcome until the caller
// acquires the store again. Closing the store stops the plugin.
func (h *Host) Store(ctx context.Context, name string) (sdk.Store, error) {
	s := h.newStore(name)
	if err := h.adopt(ctx, s.supervisor); err != nil {
		return nil, err
	}
	return s, nil
}

// Listen starts a transport plugin and has it bind its sockets. No client gets in until [Transport.Serve].
func (h *Host) Listen(ctx context.Context, name string) (*Transport, error) {
	t := h.newTransport(name)
	if err := h.adopt(ctx, t.supervisor); err != nil {
		return nil, err
	}
	return t, nil
}

// CheckTransport starts a transport plugin and stops it again before it binds anything, to see that it accepts its
// settings.
func (h *Host) CheckTransport(ctx context.Context, name string) error {
	id := identity{host.Transport, name}
	in, err := h.launch(ctx, id, h.config.options(id).settings)
	if err != nil {
		return fmt.Errorf("%v: %w", id, err)
	}
	return in.stop()
}

func (h *Host) adopt(ctx context.Context, s *supervisor) error {
	if other := h.supervisor(s.id); other != nil && other.ctx.Err() == nil {
		s.cancel()
		return fmt.Errorf("%v is already started", s.id)
	}
	if err := s.start(ctx); err != nil {
		s.cancel()
		return err
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	h.supervisors[s.id] = s
	return nil
}

func (h *Host) supervisor(id identity) *supervisor {
	h.mu.RLock()
	defer h.mu.RUnlock()
	return h.supervisors[id]
}

func (h *Host) logger(id identity) *slog.Logger {
	return h.config.Log.With("plugin", string(id.kind)+"/"+id.name)
}

// Close stops whatever still runs, and waits until it is gone. Transports go first and stores last, since
// closing a session may need to commit.
func (h *Host) Close() error {
	h.mu.RLock()
	supervisors := maps.Clone(h.supervisors)
	h.mu.RUnlock()
	var errs []error
	for _, kind := range []host.Kind{host.Transport, host.Auth, host.Selector, host.Storage} {
		for id, s := range supervisors {
			if id.kind != kind {
				continue
			}
			stoppedBefore := s.ctx.Err() != nil
			if err := s.stop(); err != nil && !stoppedBefore {
				errs = append(errs, fmt.Errorf("%v: %w", id, err))
			}
		}
	}
	h.cancel()
	return errors.Join(errs...)
}
