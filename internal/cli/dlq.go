package cli

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/graftmq/graftmq/internal/control"
	"github.com/graftmq/graftmq/internal/explain"
	"github.com/graftmq/graftmq/internal/transfer"
	"github.com/graftmq/graftmq/sdk"
)

type dlqFlags struct {
	control.DeadLetters
	json bool
}

func (a *app) dlqCommand() *cobra.Command {
	var f dlqFlags
	command := &cobra.Command{Use: "dlq", Short: "Group dead letters by cause, and send them on"}
	command.PersistentFlags().StringVar(&f.Queue, "queue", "", "the `QUEUE` that holds them, such as a backout queue (default: the broker's DEADQ)")
	command.PersistentFlags().BoolVar(&f.json, "json", false, "print one object a line")
	command.AddCommand(a.dlqListCommand(&f), a.dlqReplayCommand(&f))
	return command
}

func (a *app) dlqListCommand(f *dlqFlags) *cobra.Command {
	return &cobra.Command{
		Use:   "list",
		Short: "Count the dead letters by reason and destination, and leave them where they are",
		Args:  cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			broker, err := a.control(command.Context())
			if err != nil {
				return err
			}
			causes, err := control.DeadLetterList.All(command.Context(), broker, f.Queue)
			if err != nil {
				return err
			}
			if f.json {
				return printJSONLines(a, causes)
			}
			_, err = fmt.Fprint(a.Stdout, explain.CausesText(causes))
			return err
		},
	}
}

func (a *app) dlqReplayCommand(f *dlqFlags) *cobra.Command {
	command := &cobra.Command{
		Use:   "replay",
		Short: "Send dead letters on to where they were going",
		Long: `Move each dead letter to the queue that it was meant for. One that is refused again stays where it is.
The exit status is 3 if some stayed, and 1 if all did.`,
		Example: `  graftmq dlq replay --reason 2053`,
		Args:    cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			// An unset shell variable must not turn a choice into "all".
			for name, empty := range map[string]bool{"reason": f.Reason <= 0, "destination": f.Destination == "", "subscription": f.Subscription == ""} {
				if empty && command.Flags().Changed(name) {
					return usagef("--%s needs a value that `graftmq dlq list` shows", name)
				}
			}
			remote, err := a.control(command.Context())
			if err != nil {
				return err
			}
			var sent, stayed int
			err = control.DeadLetterReplay.Each(command.Context(), remote, f.DeadLetters, func(r transfer.Replay) error {
				if r.Refusal == sdk.ReasonNone {
					sent += r.Count
				} else {
					stayed += r.Count
				}
				return a.printReplay(r, f.json)
			})
			switch {
			case err != nil:
			case stayed > 0 && sent > 0:
				err = exitWarning
			case stayed > 0:
				err = exitFailed
			case sent == 0 && !f.json:
				_, err = fmt.Fprintln(a.Stdout, "There are no dead letters to replay.")
			}
			return err
		},
	}
	command.Flags().IntVar((*int)(&f.Reason), "reason", 0, "only those with the reason code `N`, such as 2053")
	command.Flags().StringVar(&f.Destination, "destination", "", "only those that were going to this `QUEUE`")
	command.Flags().StringVar(&f.Subscription, "subscription", "", "only the copies of the subscription of this `NAME`")
	return command
}

func (a *app) printReplay(r transfer.Replay, asJSON bool) (err error) {
	switch {
	case asJSON:
		return printJSONLines(a, []map[string]any{{"queue": r.Queue, "count": r.Count, "replayed": r.Refusal == sdk.ReasonNone, "reason": int(r.Refusal)}})
	case r.Refusal == sdk.ReasonNone:
		_, err = fmt.Fprintf(a.Stdout, "%d replayed to %s\n", r.Count, r.Queue)
	default:
		_, err = fmt.Fprintf(a.Stdout, "%d not replayed to %s: %v: %s\n", r.Count, r.Queue, r.Refusal, r.Refusal.Meaning())
	}
	return err
}
