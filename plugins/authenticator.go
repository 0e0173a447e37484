package plugins

import (
	"context"
	"errors"
	"maps"
	"time"

	"github.com/graftmq/graftmq/sdk"
	"github.com/graftmq/graftmq/sdk/host"
)

// An Authenticator is the [sdk.Authenticator] of one auth plugin. It is restarted whenever it fails.
type Authenticator struct{ supervisor *supervisor }

// Authenticator starts an auth plugin with the settings of its section.
func (h *Host) Authenticator(ctx context.Context, name string) (*Authenticator, error) {
	a := h.newAuthenticator(name)
	if err := h.adopt(ctx, a.supervisor); err != nil {
		return nil, err
	}
	return a, nil
}

// Reconfigure stops the auth plugin of that name, if it runs, and keeps it running from now on with overrides laid over its
// section. It does not wait for the start, whose failure shows in the log and the status.
func (h *Host) Reconfigure(name string, overrides sdk.Settings) *Authenticator {
	a := h.newAuthenticator(name)
	maps.Copy(a.supervisor.settings, overrides)
	h.mu.Lock()
	old := h.supervisors[a.supervisor.id]
	h.supervisors[a.supervisor.id] = a.supervisor
	h.mu.Unlock()
	if old != nil {
		_ = old.stop() // Only a store's stop fails.
	}
	a.supervisor.begin()
	return a
}

func (h *Host) newAuthenticator(name string) *Authenticator {
	a := new(Authenticator)
	a.supervisor = h.newSupervisor(identity{host.Auth, name}, a)
	return a
}

// Authenticate waits for a plugin that is restarting, as long as ctx lasts. If an instance ends under the call, its successor
// is asked once.
func (a *Authenticator) Authenticate(ctx context.Context, c sdk.Credentials) (answer sdk.Authentication, err error) {
	for range 2 {
		in := a.supervisor.serving()
		if in == nil {
			if in, err = a.supervisor.await(ctx, time.Now().Add(a.supervisor.host.patience)); err != nil && errors.Is(err, ctx.Err()) {
				err = a.supervisor.whyDown()
			}
			if err != nil {
				break
			}
		}
		if answer, err = in.authenticator.Authenticate(ctx, c); err == nil {
			in.noteWork()
			return answer, nil
		}
		if in.process != nil && in.process.Err() != nil {
			in.end(in.process.Err()) // The supervisor may not have heard yet.
		}
		if in.life.Err() == nil || ctx.Err() != nil {
			break
		}
	}
	return sdk.Authentication{}, err
}

// Close stops the plugin, which is then idle.
func (a *Authenticator) Close() {
	s, h := a.supervisor, a.supervisor.host
	_ = s.stop() // Only a store's stop fails.
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.supervisors[s.id] == s {
		delete(h.supervisors, s.id)
	}
}

func (*Authenticator) prepare(context.Context, *instance, *instance) error { return nil }

func (*Authenticator) activate(context.Context, *instance) error { return nil }

func (*Authenticator) retire(in *instance) error { return in.stop() }
