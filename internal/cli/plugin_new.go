package cli

import (
	"cmp"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/graftmq/graftmq/internal/scaffold"
	"github.com/graftmq/graftmq/plugins"
	"github.com/graftmq/graftmq/sdk/host"
)

func (a *app) pluginNewCommand() *cobra.Command {
	var dir, checkout string
	command := &cobra.Command{
		Use:   "new selector|storage|transport|auth NAME",
		Short: "Write a Go module with a small working plugin and its tests",
		Long: "Write a Go module with a small working plugin and its tests. It needs Go, and a checkout of GraftMQ's source\n" +
			"to take the SDK from, since that module is not published.",
		Example: "  graftmq plugin new selector size --dir size",
		Args:    cobra.ExactArgs(2),
		RunE: func(command *cobra.Command, args []string) error {
			p := scaffold.Plugin{Kind: host.Kind(args[0]), Name: args[1], SDK: checkout}
			if p.Kind != host.Selector && p.Kind != host.Storage && p.Kind != host.Transport && p.Kind != host.Auth {
				return usagef("the kind %q is not selector, storage or transport, nor auth", p.Kind)
			}
			if !plugins.ValidName(p.Name) {
				return usagef("%q will not do: %s", p.Name, plugins.NameRule)
			}
			dir = cmp.Or(dir, p.Executable())
			if err := p.Write(command.Context(), dir); err != nil {
				return err
			}
			article := map[bool]string{false: "a", true: "an"}[p.Kind == host.Auth]
			_, err := fmt.Fprintf(a.Stdout, "Wrote %s %s plugin to the folder %q. There, run:\n\n  go test\n  go build\n  %s\n", article, p.Kind, dir, p.TestCommand())
			return err
		},
	}
	command.Flags().StringVar(&dir, "dir", "", "the `FOLDER` to write to (default graftmq-KIND-NAME)")
	command.Flags().StringVar(&checkout, "sdk", "", "the `PATH` of a checkout of GraftMQ (default the one that this program was built from)")
	return command
}
