package cli

import (
	"cmp"
	"encoding/json"
	"fmt"
	"strings"
	"text/tabwriter"
	"unicode"

	"github.com/spf13/cobra"

	"github.com/graftmq/graftmq/internal/control"
	"github.com/graftmq/graftmq/plugins"
	"github.com/graftmq/graftmq/sdk"
)

// A pluginRoute is a line of `graftmq plugin routes`.
type pluginRoute struct {
	Plugin string `json:"plugin"`
	sdk.Route
}

func (a *app) pluginRoutesCommand() *cobra.Command {
	var asJSON bool
	command := &cobra.Command{
		Use:   "routes",
		Short: "Show the routes of the bridge, and of other plugins that connect out",
		Args:  cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			broker, err := a.control(command.Context())
			if err != nil {
				return err
			}
			var routes []pluginRoute
			err = control.PluginList.Each(command.Context(), broker, struct{}{}, func(s plugins.Status) error {
				if !s.Healthy {
					fmt.Fprintf(a.Stderr, "warning: plugin %s/%s does not work now, so any routes of it are missing: %s\n", s.Kind, s.Name, oneLine(s.LastError))
				}
				for _, route := range s.Routes {
					routes = append(routes, pluginRoute{s.Name, route})
				}
				return nil
			})
			if err != nil {
				return err
			}
			if !asJSON {
				return a.printRoutes(routes)
			}
			encoder := json.NewEncoder(a.Stdout)
			for _, route := range routes {
				err = cmp.Or(err, encoder.Encode(route))
			}
			return err
		},
	}
	command.Flags().BoolVar(&asJSON, "json", false, "print one object a line")
	return command
}

func (a *app) printRoutes(routes []pluginRoute) error {
	table := tabwriter.NewWriter(a.Stdout, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "PLUGIN\tROUTE\tFROM\tTO\tADDRESS\tSTATE\tCARRIED\tREJECTED\tLOOPED\tFAILURES\tLAST ERROR")
	for _, r := range routes {
		fmt.Fprintf(table, "%s\t%s\t%s\t%s\t%s\t%s\t%d\t%d\t%d\t%d\t%s\n",
			r.Plugin, r.Name, r.From, r.To, r.Address, r.State, r.Carried, r.Rejected, r.Looped, r.Failures, oneLine(r.LastError))
	}
	return table.Flush()
}

// oneLine makes a cell of an error, which may quote another system.
func oneLine(text string) string {
	words := strings.FieldsFunc(text, func(r rune) bool { return unicode.IsSpace(r) || unicode.IsControl(r) })
	return cmp.Or(strings.Join(words, " "), "-")
}
