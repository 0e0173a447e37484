package plugins

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/graftmq/graftmq/sdk"
	"github.com/graftmq/graftmq/sdk/host"
)

// A State is what a plugin is doing.
type State string

// The states.
const (
	// Idle is installed, and has not been needed.
	Idle     State = "idle"
	Starting State = "starting"
	Running  State = "running"
	// Restarting has failed or is being replaced.
	Restarting State = "restarting"
	// Missing is needed and not installed.
	Missing State = "missing"
	Stopped State = "stopped"
)

// A Status describes one plugin.
type Status struct {
	Kind host.Kind `json:"kind"`
	Name string    `json:"name"`
	Mode Mode      `json:"mode"`
	// PID is 0 unless the plugin is running as a process.
	PID      int `json:"pid"`
	Restarts int `json:"restarts"`
	// Healthy reports that the plugin works, or has not been needed.
	Healthy bool  `json:"healthy"`
	State   State `json:"state"`
	// LastError is why it last failed, and stays after it has recovered.
	LastError string `json:"last_error,omitempty"`
	// Routes are those of a connector that is running.
	Routes []sdk.Route `json:"routes,omitempty"`
}

// Status describes every plugin that is installed or needed, by kind and name.
func (h *Host) Status() []Status {
	var all []Status
	for _, kind := range kinds {
		names := h.installed(kind)
		h.mu.RLock()
		for id := range h.supervisors {
			if id.kind == kind {
				names = append(names, id.name)
			}
		}
		h.mu.RUnlock()
		slices.Sort(names)
		for _, name := range slices.Compact(names) {
			all = append(all, h.status(identity{kind, name}))
		}
	}
	return all
}

func (h *Host) status(id identity) Status {
	status := Status{Kind: id.kind, Name: id.name, Mode: Process, State: Idle, Healthy: true}
	if from, err := h.find(id); err == nil {
		status.Mode = from.mode
	}
	s := h.supervisor(id)
	if s == nil {
		return status
	}
	var routesErr error
	status.Routes, routesErr = s.serving().routes(h.ctx)
	s.mu.Lock()
	defer s.mu.Unlock()
	status.State, status.Restarts, status.Healthy = s.state, max(s.lives-1, 0), s.state == Idle
	if s.lastErr != nil {
		status.LastError = s.lastErr.Error()
	}
	if in := s.serving(); in != nil {
		status.Mode, status.PID, status.Healthy = in.mode, in.pid(), true
		if routesErr != nil {
			status.Healthy, status.LastError = false, "it did not report its routes: "+routesErr.Error()
		}
		if store, ok := s.role.(*store); ok {
			if err := store.openFailure(in); err != nil {
				status.Healthy, status.LastError = false, err.Error()
			}
		}
	} else if s.state == Running {
		status.State = Restarting
	}
	return status
}

// routesPatience keeps a connector that hangs from holding up the status of the others.
const routesPatience = 2 * time.Second

// routes returns none unless the instance, which may be nil, is a connector.
func (in *instance) routes(ctx context.Context) ([]sdk.Route, error) {
	if in == nil || in.connector == nil {
		return nil, nil
	}
	ctx, cancel := context.WithTimeout(ctx, routesPatience)
	defer cancel()
	return in.connector.Routes(ctx)
}

// Restart replaces a plugin with a new instance of whatever is installed under its name, which is NAME or
// KIND/NAME. The old one serves until the new one has started, and goes on if that fails. The error says
// which of them is serving.
func (h *Host) Restart(ctx context.Context, name string) (Status, error) {
	id, err := h.resolve(name)
	if err != nil {
		return Status{}, err
	}
	s := h.supervisor(id)
	if id.kind == host.Selector {
		s = h.engine(id.name).supervisor
	}
	if s == nil {
		return Status{}, fmt.Errorf("%v is not in use, so there is nothing to restart", id)
	}
	err = s.replace(ctx)
	if store, ok := s.role.(*store); ok && err == nil {
		err = store.awaitOwner(ctx)
	}
	if err != nil {
		err = fmt.Errorf("%v: %w", id, err)
	}
	return h.status(id), err
}

func (h *Host) resolve(name string) (identity, error) {
	var found []identity
	var known []string
	for _, status := range h.Status() {
		full := string(status.Kind) + "/" + status.Name
		known = append(known, full)
		if name == status.Name || name == full {
			found = append(found, identity{status.Kind, status.Name})
		}
	}
	switch len(found) {
	case 0:
		return identity{}, fmt.Errorf("there is no plugin %q; the broker has %s", name, strings.Join(known, ", "))
	case 1:
		return found[0], nil
	default:
		return identity{}, fmt.Errorf("several plugins are called %q; say which, as in %s/%s", name, found[0].kind, name)
	}
}
