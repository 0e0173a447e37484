package cli

import (
	"encoding/json"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/graftmq/graftmq/internal/control"
	"github.com/graftmq/graftmq/internal/telemetry"
)

func (a *app) traceCommand() *cobra.Command {
	var what telemetry.Watch
	var asJSON bool
	var count uint
	command := &cobra.Command{
		Use:   "trace [TOPIC]",
		Short: "Show the path of live publications, with timings",
		Long: fmt.Sprintf("Show the path of each publication on TOPIC, which may have wildcards, as it happens. It needs no collector.\n"+
			"At most %d messages a second are traced. A trace is shown again if more comes of it, such as a late delivery.", telemetry.WatchedPerSecond),
		Args: cobra.MaximumNArgs(1),
		RunE: func(command *cobra.Command, args []string) error {
			if len(args) > 0 {
				what.Topic = args[0]
			} else if what.Queue == "" {
				return usagef("name a TOPIC, such as '#', or a --queue")
			}
			ctx := command.Context()
			broker, err := a.control(ctx)
			if err != nil {
				return err
			}
			enough, shown := errors.New("enough"), uint(0)
			err = control.Trace.Each(ctx, broker, what, func(t telemetry.Trace) (err error) {
				switch {
				case t.ID == "":
					fmt.Fprintln(a.Stderr, "tracing")
					return nil
				case asJSON:
					err = json.NewEncoder(a.Stdout).Encode(t)
				default:
					_, err = fmt.Fprintln(a.Stdout, t)
				}
				if shown++; err == nil && shown == count {
					return enough
				}
				return err
			})
			if errors.Is(err, enough) || ctx.Err() != nil {
				return nil
			}
			return err
		},
	}
	command.Flags().StringVar(&what.Queue, "queue", "", "trace what is put on this queue too; * is every queue")
	command.Flags().UintVar(&count, "count", 0, "stop after this many traces")
	command.Flags().BoolVar(&asJSON, "json", false, "print one object a line")
	return command
}
