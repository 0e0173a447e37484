package cli

import (
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"github.com/graftmq/graftmq/internal/control"
	"github.com/graftmq/graftmq/internal/doctor"
)

func (a *app) doctorCommand() *cobra.Command {
	var asJSON bool
	command := &cobra.Command{
		Use:   "doctor",
		Short: "Report what will hurt, and what to do about it",
		Long: `Look over a running broker for single points of failure, abandoned subscriptions, filling queues, open listeners
and channels in trouble. It changes nothing. The exit status is 3 if it finds anything worse than a note.`,
		Args: cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			broker, err := a.control(command.Context())
			if err != nil {
				return err
			}
			findings, err := control.Doctor.All(command.Context(), broker, struct{}{})
			if err != nil {
				return err
			}
			if asJSON {
				err = printJSONLines(a, findings)
			} else {
				_, err = fmt.Fprint(a.Stdout, doctor.Text(findings))
			}
			if err == nil && slices.ContainsFunc(findings, func(f doctor.Finding) bool { return f.Severity != doctor.Note }) {
				return exitWarning
			}
			return err
		},
	}
	command.Flags().BoolVar(&asJSON, "json", false, "print one object a line")
	return command
}
