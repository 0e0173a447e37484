// Package authtest holds an auth plugin to the contract of [sdk.Authenticator].
//
// The checks cannot know who a plugin's users are, so give them samples. They also try wrong passwords for those users, so
// name a test system, and not one that locks accounts.
package authtest

import (
	"bytes"
	"context"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"sync"
	"testing"

	"github.com/graftmq/graftmq/sdk"
	"github.com/graftmq/graftmq/sdk/conformance"
	"github.com/graftmq/graftmq/sdk/host"
)

// Run tests an authenticator in this process.
func Run(t *testing.T, newAuthenticator func(sdk.Environment) (sdk.Authenticator, error), settings sdk.Settings, samples []Sample) {
	t.Helper()
	conformance.Test(t, Checks(newAuthenticator, settings, samples))
}

// RunProcess tests a plugin's executable.
func RunProcess(t *testing.T, command host.Command, settings sdk.Settings, samples []Sample) {
	t.Helper()
	conformance.Test(t, ProcessChecks(command, settings, samples))
}

// Checks returns the checks that [Run] runs.
func Checks(newAuthenticator func(sdk.Environment) (sdk.Authenticator, error), settings sdk.Settings, samples []Sample) []conformance.Check {
	return bind(settings, samples, func(_ context.Context, env sdk.Environment) (sdk.Authenticator, func() error, error) {
		authenticator, err := newAuthenticator(env)
		linked := host.LinkAuthenticator(authenticator)
		return linked, linked.Close, err
	})
}

// ProcessChecks returns the checks that [RunProcess] runs.
func ProcessChecks(command host.Command, settings sdk.Settings, samples []Sample) []conformance.Check {
	return bind(settings, samples, func(ctx context.Context, env sdk.Environment) (sdk.Authenticator, func() error, error) {
		process, err := host.Start(ctx, command, env)
		if err != nil {
			return nil, nil, err
		}
		if process.Kind() != host.Auth {
			process.Kill()
			return nil, nil, fmt.Errorf("it is a %s plugin", process.Kind())
		}
		return process.Authenticator(), process.Stop, nil
	})
}

type starter func(context.Context, sdk.Environment) (plugin sdk.Authenticator, stop func() error, err error)

// A trial is one check's run of the plugin.
type trial struct {
	ctx     context.Context
	samples []Sample
	start   starter
	env     sdk.Environment
	log     lockedBuffer

	plugin sdk.Authenticator
	stop   func() error
}

func bind(settings sdk.Settings, samples []Sample, start starter) (checks []conformance.Check) {
	for _, r := range rules {
		checks = append(checks, conformance.Check{Name: r.name, Func: func(ctx context.Context) error {
			dir, err := os.MkdirTemp("", "graftmq-authtest-")
			if err != nil {
				return err
			}
			defer os.RemoveAll(dir)
			t := &trial{ctx: ctx, samples: samples, start: start, stop: func() error { return nil }}
			log := slog.New(slog.NewTextHandler(&t.log, &slog.HandlerOptions{Level: slog.LevelDebug}))
			t.env = sdk.Environment{BrokerName: "authtest", DataDir: filepath.Join(dir, "data"), Settings: settings, Log: log}
			defer func() { _ = t.stop() }() // Stopping has a check of its own.
			if err := t.restart(); err != nil {
				return err
			}
			return r.check(t)
		}})
	}
	return checks
}

func (t *trial) restart() error {
	stop := t.stop
	t.stop = func() error { return nil }
	if err := stop(); err != nil {
		return fmt.Errorf("it did not stop: %w", err)
	}
	plugin, stop, err := t.start(t.ctx, t.env)
	if err == nil {
		t.plugin, t.stop = plugin, stop
	}
	return err
}

type lockedBuffer struct {
	mu     sync.Mutex
	buffer bytes.Buffer
}

func (b *lockedBuffer) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.buffer.Write(p)
}

func (b *lockedBuffer) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.buffer.String()
}
