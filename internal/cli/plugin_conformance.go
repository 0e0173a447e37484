package cli

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/spf13/cobra"

	"github.com/graftmq/graftmq/sdk"
	"github.com/graftmq/graftmq/sdk/authtest"
	"github.com/graftmq/graftmq/sdk/conformance"
	"github.com/graftmq/graftmq/sdk/host"
	"github.com/graftmq/graftmq/sdk/plugintest"
	"github.com/graftmq/graftmq/sdk/selectortest"
	"github.com/graftmq/graftmq/sdk/storetest"
	"github.com/graftmq/graftmq/sdk/transporttest"
)

var kindInFileName = regexp.MustCompile(`^graftmq-(selector|storage|transport|auth)-`)

func (a *app) pluginTestCommand() *cobra.Command {
	var pairs, variables []string
	var samples string
	command := &cobra.Command{
		Use:   "test EXECUTABLE",
		Short: "Run the conformance suite against a plugin in any language",
		Long: "Run the conformance suite for the plugin's kind, with no broker. Exit status 1 means that a check failed.\n" +
			"The suite cannot know a selector's language, a transport's protocol or an auth plugin's users:\nwithout --samples it skips what needs them.",
		Example: "  graftmq plugin test ./graftmq-selector-size --samples samples.jsonl",
		Args:    cobra.ExactArgs(1),
		RunE: func(command *cobra.Command, args []string) error {
			settings := sdk.Settings{}
			for _, pair := range pairs {
				key, value, ok := strings.Cut(pair, "=")
				if !ok {
					return usagef("--set %s is not KEY=VALUE", key)
				}
				settings[key] = value
			}
			path, err := filepath.Abs(args[0])
			if err != nil {
				return err
			}
			executable := host.Command{Path: path}
			for _, name := range variables {
				executable.Env = append(executable.Env, name+"="+a.getenv(name))
			}
			checks, err := pluginChecks(command.Context(), executable, settings, samples)
			if err != nil {
				return err
			}
			return a.runChecks(command.Context(), append(plugintest.ProcessChecks(executable, settings), checks...))
		},
	}
	command.Flags().StringVar(&samples, "samples", "", "a `FILE` with samples of the plugin's language, protocol or logins, one JSON object a line")
	command.Flags().StringArrayVar(&pairs, "set", nil, "a setting for the plugin, as `KEY=VALUE` without the name of its section")
	command.Flags().StringSliceVar(&variables, "env", nil, "the `NAME` of a variable that the plugin may inherit")
	return command
}

// pluginChecks returns the suite for the kind that the plugin says it is.
func pluginChecks(ctx context.Context, executable host.Command, settings sdk.Settings, samplesFile string) ([]conformance.Check, error) {
	kind, err := plugintest.Kind(ctx, executable, settings)
	if errors.Is(err, host.ErrRefused) {
		return nil, fmt.Errorf("%w; give it settings with --set KEY=VALUE", err)
	} else if err != nil {
		return nil, err
	}
	if named := kindInFileName.FindStringSubmatch(filepath.Base(executable.Path)); named != nil && named[1] != string(kind) {
		return nil, fmt.Errorf("%s is a %s plugin, and a broker would take it for a %s plugin: rename it", executable.Path, kind, named[1])
	}
	switch {
	case kind == host.Selector:
		samples, err := readSamples(samplesFile, selectortest.ReadSamples)
		return selectortest.ProcessChecks(executable, settings, samples), err
	case kind == host.Auth:
		samples, err := readSamples(samplesFile, authtest.ReadSamples)
		return authtest.ProcessChecks(executable, settings, samples), err
	case kind == host.Transport:
		return transportChecks(ctx, executable, settings, samplesFile)
	case samplesFile != "":
		return nil, usagef("a storage plugin needs no --samples")
	}
	return storetest.ProcessChecks(executable, settings), nil
}

func transportChecks(ctx context.Context, executable host.Command, settings sdk.Settings, samplesFile string) ([]conformance.Check, error) {
	switch isConnector, err := plugintest.IsConnector(ctx, executable, settings); {
	case err != nil:
		return nil, err
	case isConnector && samplesFile != "":
		return nil, usagef("a transport that only connects out needs no --samples")
	case isConnector:
		return transporttest.ConnectorProcessChecks(executable, settings), nil
	}
	samples, err := readSamples(samplesFile, transporttest.ReadSamples)
	return transporttest.ProcessChecks(executable, settings, samples), err
}

func readSamples[Sample any](file string, read func(string) ([]Sample, error)) ([]Sample, error) {
	if file == "" {
		return nil, nil
	}
	return read(file)
}

func (a *app) runChecks(ctx context.Context, checks []conformance.Check) error {
	var passed, failed, skipped int
	for _, check := range checks {
		switch result := check.Run(ctx); {
		case ctx.Err() != nil:
			return ctx.Err()
		case result.Err != nil:
			failed++
			fmt.Fprintf(a.Stdout, "FAIL  %s\n      %s\n", result.Name, strings.ReplaceAll(result.Err.Error(), "\n", "\n      "))
		case result.Skipped != "":
			skipped++
			fmt.Fprintf(a.Stdout, "skip  %s: %s\n", result.Name, result.Skipped)
		default:
			passed++
			fmt.Fprintf(a.Stdout, "ok    %s\n", result.Name)
		}
	}
	fmt.Fprintf(a.Stdout, "%d passed, %d failed, %d skipped\n", passed, failed, skipped)
	if failed > 0 {
		return exitFailed
	}
	return nil
}
