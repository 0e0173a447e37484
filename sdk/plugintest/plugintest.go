// Package plugintest holds a plugin's executable to the rules that are the same for every kind.
package plugintest

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"time"

	"github.com/graftmq/graftmq/sdk"
	"github.com/graftmq/graftmq/sdk/conformance"
	"github.com/graftmq/graftmq/sdk/host"
)

// exitLimit is how long the next broker waits for its locks and ports.
const exitLimit = 5 * time.Second

// Kind starts a plugin to ask what it is.
func Kind(ctx context.Context, command host.Command, settings sdk.Settings) (kind host.Kind, err error) {
	err = with(ctx, command, settings, func(p *host.Process) error { kind = p.Kind(); return nil })
	return kind, err
}

// IsConnector starts a plugin to ask whether it is an [sdk.Connector].
func IsConnector(ctx context.Context, command host.Command, settings sdk.Settings) (is bool, err error) {
	err = with(ctx, command, settings, func(p *host.Process) error { _, is = p.Transport().(sdk.Connector); return nil })
	return is, err
}

// ProcessChecks returns the checks, for [conformance.Test].
func ProcessChecks(command host.Command, settings sdk.Settings) []conformance.Check {
	return []conformance.Check{
		{Name: "it starts and stops", Func: func(ctx context.Context) error {
			return with(ctx, command, settings, (*host.Process).Stop)
		}},
		{Name: "it refuses a setting that it does not know", Func: func(ctx context.Context) error {
			return refusesUnknownSetting(ctx, command, settings)
		}},
		{Name: "it exits when its broker dies", Func: func(ctx context.Context) error {
			return with(ctx, command, settings, exitsWithBroker)
		}},
	}
}

func refusesUnknownSetting(ctx context.Context, command host.Command, settings sdk.Settings) error {
	mistyped := sdk.Settings{"no_such_setting": "1"}
	maps.Copy(mistyped, settings)
	err := with(ctx, command, mistyped, func(*host.Process) error {
		return errors.New("it started with no_such_setting, so an operator's typing mistake would go unnoticed; " +
			"in Go, return the error of env.Settings.Parse")
	})
	if errors.Is(err, host.ErrRefused) {
		return nil
	}
	return err
}

func exitsWithBroker(p *host.Process) error {
	p.Abandon()
	select {
	case <-p.Done():
		return nil
	case <-time.After(exitLimit):
		return fmt.Errorf("it still ran %v after its standard input ended, so it would outlive a killed broker", exitLimit)
	}
}

func with(ctx context.Context, command host.Command, settings sdk.Settings, use func(*host.Process) error) error {
	dir, err := os.MkdirTemp("", "graftmq-plugintest-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	process, err := host.Start(ctx, command, sdk.Environment{BrokerName: "plugintest", DataDir: filepath.Join(dir, "data"), Settings: settings})
	if err != nil {
		return err
	}
	defer process.Kill()
	return use(process)
}
