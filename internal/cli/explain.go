package cli

import (
	"context"
	"fmt"
	"os"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/graftmq/graftmq/internal/control"
	"github.com/graftmq/graftmq/internal/explain"
	"github.com/graftmq/graftmq/sdk"
)

type explainFlags struct {
	sendFlags
	as   string
	json bool
}

func (a *app) explainCommand() *cobra.Command {
	var f explainFlags
	command := &cobra.Command{
		Use:   "explain TOPIC [BODY]",
		Short: "Say what would become of a publication, and why, without sending it",
		Long: `Say who would get a publication, who would not and why, and what the publisher would be told. Nothing is sent.

It takes pub's flags. With no BODY, --file or --jsonl, the body is empty.
The exit status is 0 even if the publication would be refused.`,
		Example: `  graftmq explain Price/Fruit/Apples 0.40 --prop kind=Gala --persistent
  graftmq explain Orders/New --file order.json --as shop --json`,
		RunE: func(command *cobra.Command, args []string) error {
			if f.base.Queue == "" && len(args) > 0 {
				f.base.Message.Topic, args = args[0], args[1:]
			} else if f.base.Queue == "" && !f.jsonl && f.base.TopicObject == "" {
				return usagef("name the topic to explain")
			}
			return a.explain(command.Context(), &f, args)
		},
	}
	f.declare(command)
	f.declareTopic()
	// These let a pub command be explained as it stands.
	f.flags.Lookup("txn").Hidden, f.flags.Lookup("acks").Hidden = true, true
	f.flags.Lookup("warn-no-subs").Usage = "ask for a warning if no subscription takes it"
	f.flags.StringVar(&f.base.Queue, "queue", "", "explain a put on this queue or alias, by its `NAME`; give no TOPIC then")
	f.flags.StringVar(&f.as, "as", "", "explain it as sent by this `USER`; only for members of mqm")
	f.flags.BoolVar(&f.json, "json", false, "print each report as one line of JSON")
	return command
}

func (a *app) explain(ctx context.Context, f *explainFlags, bodies []string) error {
	template, err := f.template(bodies)
	if err != nil {
		return err
	}
	if len(bodies) == 0 && !f.jsonl && !f.flags.Changed("file") {
		bodies = []string{""}
	}
	broker, err := a.control(ctx)
	if err != nil {
		return err
	}
	separator, width := "", 0
	if stdout, isFile := a.Stdout.(*os.File); isFile {
		width, _, _ = term.GetSize(int(stdout.Fd())) // What is no terminal has no width, and its lines stay whole.
	}
	show := func(report explain.Report) error {
		if f.json {
			return printJSONLines(a, []explain.Report{report})
		}
		_, err := fmt.Fprint(a.Stdout, separator+report.Text(width))
		separator = "\n"
		return err
	}
	for in := range f.inputs(a, template, bodies, sdk.MaxBodyBytes) {
		if in.err != nil {
			return in.err
		}
		if err := control.Explain.Each(ctx, broker, explain.NewRequest(in.send, f.as), show); err != nil {
			return err
		}
	}
	return nil
}
