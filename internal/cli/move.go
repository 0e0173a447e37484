package cli

import (
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/graftmq/graftmq/internal/mqsc"
	"github.com/graftmq/graftmq/sdk"
	"github.com/graftmq/graftmq/sdk/client"
)

func (a *app) moveCommand() *cobra.Command {
	var selector string
	var count int
	command := &cobra.Command{
		Use:   "move FROM TO",
		Short: "Move messages from one queue to another, as they are",
		Long: `Moves each message in one step, so that it is never on both queues or on neither. Its topic, time, ids and all else stay as
they are. Messages that consumers hold are left. The move stops at the first message that TO refuses.`,
		Example: `  graftmq move ORDERS.BACKOUT ORDERS --selector "region = 'eu'" --count 10`,
		Args:    cobra.ExactArgs(2),
		RunE: func(command *cobra.Command, args []string) error {
			text := fmt.Sprintf("MOVE QLOCAL(%s) TOQLOCAL(%s)", mqsc.Quote(args[0]), mqsc.Quote(args[1]))
			// An unset shell variable must not turn a choice into "all".
			if command.Flags().Changed("selector") {
				if strings.TrimSpace(selector) == "" {
					return usagef("--selector is empty; leave it out to move every message")
				}
				text += " SELECTOR(" + mqsc.Quote(selector) + ")"
			}
			if command.Flags().Changed("count") {
				if count < 1 {
					return usagef("--count is %d, and must be at least 1; leave it out to move every message", count)
				}
				text += fmt.Sprintf(" COUNT(%d)", count)
			}
			return a.withClient(command.Context(), func(c *client.Client) error {
				return c.StreamCommand(command.Context(), text, func(r sdk.Reply) error {
					if !r.OK {
						return sdk.Errorf(r.Reason, "%s", r.Message)
					}
					_, err := fmt.Fprintln(a.Stdout, r.Message)
					return err
				})
			})
		},
	}
	command.Flags().StringVar(&selector, "selector", "", "only the messages that this `SELECTOR` picks")
	command.Flags().IntVar(&count, "count", 0, "at most `N` messages")
	return command
}
