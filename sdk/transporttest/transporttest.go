// Package transporttest holds a transport plugin to the contract of [sdk.Transport]. The checks play both the
// broker and the clients, on 127.0.0.1. The plugin must listen for TCP where its setting "listen" says.
//
// The checks cannot know a plugin's protocol. Without samples of it they test the life of its sockets and
// sessions, and skip what needs a message.
//
// A transport that only connects out has checks of its own: see [ConnectorChecks].
package transporttest

import (
	"context"
	"fmt"
	"log/slog"
	"maps"
	"os"
	"path/filepath"
	"testing"

	"github.com/graftmq/graftmq/sdk"
	"github.com/graftmq/graftmq/sdk/conformance"
	"github.com/graftmq/graftmq/sdk/host"
)

// Run tests a transport in this process. Only here can the checks see that it closes its sessions when it stops.
func Run(t *testing.T, newTransport func(sdk.Environment) (sdk.Transport, error), settings sdk.Settings, samples []Sample) {
	t.Helper()
	conformance.Test(t, Checks(newTransport, settings, samples))
}

// RunProcess tests a plugin's executable.
func RunProcess(t *testing.T, command host.Command, settings sdk.Settings, samples []Sample) {
	t.Helper()
	conformance.Test(t, ProcessChecks(command, settings, samples))
}

// Checks returns the checks that [Run] runs.
func Checks(newTransport func(sdk.Environment) (sdk.Transport, error), settings sdk.Settings, samples []Sample) []conformance.Check {
	return bind(listenerRules, settings, samples, linked(newTransport))
}

// ProcessChecks returns the checks that [RunProcess] runs.
func ProcessChecks(command host.Command, settings sdk.Settings, samples []Sample) []conformance.Check {
	return bind(listenerRules, settings, samples, spawned(command))
}

// ConnectorChecks returns the checks of an [sdk.Connector] in this process, for [conformance.Test]. It connects to whatever
// its settings name, which need not answer. The broker refuses every message, so the connector can take none from there.
func ConnectorChecks(newConnector func(sdk.Environment) (sdk.Transport, error), settings sdk.Settings) []conformance.Check {
	return bind(connectorRules, settings, nil, linked(newConnector))
}

// ConnectorProcessChecks is [ConnectorChecks] for an executable.
func ConnectorProcessChecks(command host.Command, settings sdk.Settings) []conformance.Check {
	return bind(connectorRules, settings, nil, spawned(command))
}

func linked(newTransport func(sdk.Environment) (sdk.Transport, error)) starter {
	return func(_ context.Context, env sdk.Environment) (sdk.Transport, func(), error) {
		transport, err := newTransport(env)
		return transport, func() {}, err
	}
}

func spawned(command host.Command) starter {
	return func(ctx context.Context, env sdk.Environment) (sdk.Transport, func(), error) {
		process, err := host.Start(ctx, command, env)
		if err != nil {
			return nil, nil, err
		}
		if process.Kind() != host.Transport {
			process.Kill()
			return nil, nil, fmt.Errorf("it is a %s plugin", process.Kind())
		}
		return process.Transport(), process.Kill, nil
	}
}

type rule struct {
	name  string
	check func(*trial) error
}

var listenerRules = []rule{
	{"a taken port is an error, and Listen can be called again", takenPort},
	{"it frees its port even if it never served", neverServed},
	{"it outlasts clients that speak nonsense", nonsense},
	{"it stops with clients connected, and closes their sessions", stopsWithClients},
	{"a publication reaches the broker", publishes},
	{"a publication is confirmed only once the broker has it", confirmsLate},
	{"a refused publication is not confirmed", refusal},
	{"a subscriber is given its message", delivers},
	{"the session of a vanished client is closed as lost", vanishes},
}

// A starter also returns what ends the plugin's process, if it has one.
type starter func(context.Context, sdk.Environment) (sdk.Transport, func(), error)

func bind(rules []rule, settings sdk.Settings, samples []Sample, start starter) []conformance.Check {
	checks := make([]conformance.Check, len(rules))
	for i, r := range rules {
		checks[i] = conformance.Check{Name: r.name, Func: func(ctx context.Context) error {
			dir, err := os.MkdirTemp("", "graftmq-transporttest-")
			if err != nil {
				return err
			}
			defer os.RemoveAll(dir)
			t := &trial{ctx: ctx, samples: samples}
			t.create = func(address string) (sdk.Transport, error) {
				own := sdk.Settings{}
				maps.Copy(own, settings)
				if address != "" {
					own["listen"] = address
				}
				transport, kill, err := start(ctx, sdk.Environment{
					BrokerName: brokerName, DataDir: filepath.Join(dir, "data"), Settings: own, Log: slog.New(slog.DiscardHandler),
				})
				if err == nil {
					t.cleanUps = append(t.cleanUps, func() error { kill(); return nil })
				}
				return transport, err
			}
			if err := r.check(t); err != nil {
				_ = t.cleanUp() // The first error is the one that explains.
				return err
			}
			return t.cleanUp()
		}}
	}
	return checks
}
