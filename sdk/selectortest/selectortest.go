// Package selectortest holds a selector plugin to the contract of [sdk.Selector].
//
// The checks cannot know a plugin's language, so give them samples of it. Without any, they guess at some
// common forms of selector, use those that the plugin accepts, and skip what needs a filter if there are none.
package selectortest

import (
	"context"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"testing"

	"github.com/graftmq/graftmq/sdk"
	"github.com/graftmq/graftmq/sdk/conformance"
	"github.com/graftmq/graftmq/sdk/host"
)

// Run tests a selector in this process. Only here can the checks compare an [sdk.Indexer] with its filters,
// and see what a filter does to a message.
func Run(t *testing.T, newSelector func(sdk.Environment) (sdk.Selector, error), settings sdk.Settings, samples []Sample) {
	t.Helper()
	conformance.Test(t, Checks(newSelector, settings, samples))
}

// RunProcess tests a plugin's executable.
func RunProcess(t *testing.T, command host.Command, settings sdk.Settings, samples []Sample) {
	t.Helper()
	conformance.Test(t, ProcessChecks(command, settings, samples))
}

// Checks returns the checks that [Run] runs.
func Checks(newSelector func(sdk.Environment) (sdk.Selector, error), settings sdk.Settings, samples []Sample) []conformance.Check {
	start := func(_ context.Context, env sdk.Environment) (*instance, error) {
		selector, err := newSelector(env)
		if err != nil {
			return nil, err
		}
		unindexed := struct{ sdk.Selector }{selector}
		return &instance{host.Link(selector, env.Log), host.Link(unindexed, env.Log), selector, func() {}}, nil
	}
	return bind(start, settings, samples, append(commonRules(),
		rule{"a filter that reads the body says so", declaresBody},
		rule{"a filter leaves the message unchanged", leavesMessages}))
}

// ProcessChecks returns the checks that [RunProcess] runs.
func ProcessChecks(command host.Command, settings sdk.Settings, samples []Sample) []conformance.Check {
	start := func(ctx context.Context, env sdk.Environment) (*instance, error) {
		process, err := host.Start(ctx, command, env)
		if err != nil {
			return nil, err
		}
		if process.Kind() != host.Selector {
			process.Kill()
			return nil, fmt.Errorf("it is a %s plugin", process.Kind())
		}
		return &instance{Matcher: process.Matcher(), reference: process.Matcher(), stop: process.Kill}, nil
	}
	return bind(start, settings, samples, commonRules())
}

type rule struct {
	name  string
	check func(*trial) error
}

func commonRules() []rule {
	return []rule{
		{"each sample gets its answer", samplesAnswered},
		{"any text is compiled or refused with a reason", anyText},
		{"a set without filters matches nothing", emptySets},
		{"any message gets an answer", anyMessage},
		{"filters answer together as each does alone", manyFilters},
		{"filters come and go", churn},
		{"concurrent callers get their own answers", concurrentCallers},
		{"a restarted plugin gives the same answers", sameAfterRestart},
	}
}

// An instance is one life of the plugin.
type instance struct {
	*host.Matcher
	// reference asks filters one by one, where that can be arranged.
	reference *host.Matcher
	// selector is nil for a process.
	selector sdk.Selector
	stop     func()
}

type starter func(context.Context, sdk.Environment) (*instance, error)

func bind(start starter, settings sdk.Settings, samples []Sample, rules []rule) []conformance.Check {
	checks := make([]conformance.Check, len(rules))
	for i, r := range rules {
		checks[i] = conformance.Check{Name: r.name, Func: func(ctx context.Context) error {
			dir, err := os.MkdirTemp("", "graftmq-selectortest-")
			if err != nil {
				return err
			}
			defer os.RemoveAll(dir)
			env := sdk.Environment{
				BrokerName: "selectortest", DataDir: filepath.Join(dir, "data"), Settings: settings, Log: slog.New(slog.DiscardHandler),
			}
			t := &trial{ctx: ctx, samples: samples, start: func() (*instance, error) { return start(ctx, env) }}
			if t.plugin, err = t.start(); err != nil {
				return err
			}
			defer func() { t.plugin.stop() }()
			return r.check(t)
		}}
	}
	return checks
}
