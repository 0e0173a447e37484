package cli

import (
	"encoding/json"
	"fmt"
	"strconv"
	"text/tabwriter"

	"github.com/spf13/cobra"

	"github.com/graftmq/graftmq/internal/control"
	"github.com/graftmq/graftmq/plugins"
)

func (a *app) pluginCommand() *cobra.Command {
	command := &cobra.Command{Use: "plugin", Short: "List and restart a broker's plugins, or write and test your own"}
	command.AddCommand(a.pluginListCommand(), a.pluginRoutesCommand(), a.pluginRestartCommand(), a.pluginNewCommand(), a.pluginTestCommand())
	return command
}

func (a *app) pluginListCommand() *cobra.Command {
	var asJSON bool
	command := &cobra.Command{
		Use:   "list",
		Short: "Show every plugin that the broker knows, started or not",
		Args:  cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			broker, err := a.control(command.Context())
			if err != nil {
				return err
			}
			if asJSON {
				encoder := json.NewEncoder(a.Stdout)
				return control.PluginList.Each(command.Context(), broker, struct{}{}, func(s plugins.Status) error { return encoder.Encode(s) })
			}
			all, err := control.PluginList.All(command.Context(), broker, struct{}{})
			if err != nil {
				return err
			}
			return a.printPlugins(all)
		},
	}
	command.Flags().BoolVar(&asJSON, "json", false, "print one object a line")
	return command
}

func (a *app) pluginRestartCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "restart [KIND/]NAME",
		Short: "Swap in the executable that is installed now, losing no message",
		Long: "Start the executable that is installed under NAME now, and stop the old one once the new one works.\n" +
			"If the new one does not start, the old one goes on serving. A transport's clients must connect again.",
		Args: cobra.ExactArgs(1),
		RunE: func(command *cobra.Command, args []string) error {
			broker, err := a.control(command.Context())
			if err != nil {
				return err
			}
			restarted, err := control.PluginRestart.All(command.Context(), broker, args[0])
			if err != nil {
				return err
			}
			return a.printPlugins(restarted)
		},
	}
}

func (a *app) printPlugins(all []plugins.Status) error {
	table := tabwriter.NewWriter(a.Stdout, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "KIND\tNAME\tMODE\tPID\tRESTARTS\tHEALTHY\tSTATE\tLAST ERROR")
	for _, s := range all {
		pid := "-"
		if s.PID != 0 {
			pid = strconv.Itoa(s.PID)
		}
		fmt.Fprintf(table, "%s\t%s\t%s\t%s\t%d\t%t\t%s\t%s\n", s.Kind, s.Name, s.Mode, pid, s.Restarts, s.Healthy, s.State, oneLine(s.LastError))
	}
	return table.Flush()
}
