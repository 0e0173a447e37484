package cli

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/graftmq/graftmq/sdk/client"
)

type sendFlags struct {
	messageFlags
	transaction, acks bool
}

func (f *sendFlags) declare(command *cobra.Command) {
	f.messageFlags.declare(command)
	f.flags.BoolVar(&f.transaction, "txn", false, "send all the messages or none")
	f.flags.BoolVar(&f.acks, "acks", false, "print each message's number, from 1, when the broker has accepted it")
}

func (a *app) pubCommand() *cobra.Command {
	var f sendFlags
	command := &cobra.Command{
		Use:   "pub TOPIC [BODY]...",
		Short: "Publish each BODY, or each line of stdin, on a topic",
		Example: `  graftmq pub Price/Fruit/Apples 0.40 --prop kind=Gala --prop crates:int=5
  graftmq pub Orders --persistent --jsonl < orders.jsonl`,
		RunE: func(command *cobra.Command, args []string) error {
			if len(args) > 0 {
				f.base.Message.Topic, args = args[0], args[1:]
			} else if !f.jsonl && f.base.TopicObject == "" {
				return usagef("name the topic to publish on")
			}
			return a.send(command.Context(), &f, args)
		},
	}
	f.declare(command)
	f.declareTopic()
	return command
}

func (a *app) putCommand() *cobra.Command {
	var f sendFlags
	command := &cobra.Command{
		Use:     "put QUEUE [BODY]...",
		Short:   "Put each BODY, or each line of stdin, on a queue or an alias",
		Example: `  graftmq put ORDERS --persistent --file order.xml --content-type application/xml`,
		RunE: func(command *cobra.Command, args []string) error {
			if len(args) == 0 || args[0] == "" {
				return usagef("name the queue to put on")
			}
			f.base.Queue = args[0]
			return a.send(command.Context(), &f, args[1:])
		},
	}
	f.declare(command)
	return command
}

func (a *app) send(ctx context.Context, f *sendFlags, bodies []string) error {
	template, err := f.template(bodies)
	if err != nil {
		return err
	}
	return a.withClient(ctx, func(c *client.Client) error {
		inputs := f.inputs(a, template, bodies, c.Info().MaxBodyBytes)
		results := &tally{app: a, acks: f.acks, single: len(bodies) == 1 || f.file != ""}
		if f.transaction {
			return results.finish(sendTransaction(ctx, c, inputs, results))
		}
		return results.finish(sendStream(ctx, c, inputs, results))
	})
}
