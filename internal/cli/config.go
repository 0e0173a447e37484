package cli

import (
	"cmp"
	"encoding/json"
	"fmt"
	"text/tabwriter"

	"github.com/spf13/cobra"
)

func (a *app) configCommand() *cobra.Command {
	var f settingFlags
	var asJSON bool
	command := &cobra.Command{
		Use:   "config",
		Short: "Print the settings that serve would use, and where each comes from",
		Long:  "Check and print the settings that serve would use with the same flags and variables. Secrets are masked.",
		Args:  cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			settings, err := f.load(command.Context(), a)
			if err != nil {
				return err
			}
			if asJSON {
				encoder := json.NewEncoder(a.Stdout)
				encoder.SetEscapeHTML(false)
				for _, entry := range settings.Masked() {
					if err := encoder.Encode(entry); err != nil {
						return err
					}
				}
				return nil
			}
			table := tabwriter.NewWriter(a.Stdout, 0, 0, 2, ' ', 0)
			fmt.Fprintln(table, "KEY\tVALUE\tSOURCE")
			for _, entry := range settings.Masked() {
				fmt.Fprintf(table, "%s\t%s\t%s\n", entry.Key, cmp.Or(entry.Value, `""`), entry.Source)
			}
			return table.Flush()
		},
	}
	f.declare(command)
	command.Flags().BoolVar(&asJSON, "json", false, "print one object a line, with key, value and source")
	return command
}
