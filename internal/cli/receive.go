package cli

import (
	"cmp"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/graftmq/graftmq/internal/validate"
	"github.com/graftmq/graftmq/sdk"
	"github.com/graftmq/graftmq/sdk/client"
)

var wildcardSchemes = map[string]sdk.Wildcards{"topic": sdk.TopicWildcards, "char": sdk.CharWildcards}

type subFlags struct {
	receiveFlags
	subscription           sdk.Subscription
	durable, scheme, since string
	level                  int
}

func (a *app) subCommand() *cobra.Command {
	var f subFlags
	command := &cobra.Command{
		Use:   "sub TOPIC",
		Short: "Subscribe to a topic or pattern, and print what arrives",
		Example: `  graftmq sub 'Price/Fruit/#' --selector "kind = 'Gala' AND crates > 2"
  graftmq sub 'Orders/#' --durable billing --json`,
		Args: cobra.MaximumNArgs(1),
		RunE: func(command *cobra.Command, args []string) error {
			subscription, err := f.subscriptionTo(args)
			if err != nil {
				return err
			}
			ctx := command.Context()
			return a.withClient(ctx, func(c *client.Client) error {
				options := f.consumerOptions()
				options.FollowDest = true
				consumer, err := c.Subscribe(ctx, subscription, options)
				if err != nil {
					return err
				}
				fmt.Fprintln(a.Stderr, "subscribed")
				if subscription.RequestOnly {
					if _, err := consumer.RequestRetained(ctx); err != nil {
						return err
					}
				}
				return f.print(ctx, consumer, a.Stdout, !subscription.RequestOnly)
			})
		},
	}
	f.declare(command)
	flags, s := command.Flags(), &f.subscription
	flags.StringVar(&f.durable, "durable", "", "create or resume the durable subscription `NAME`; without TOPIC, only resume it")
	flags.StringVar(&s.Name, "name", "", "the `NAME` of a subscription that is not durable")
	flags.IntVar(&f.level, "level", 1, "the SUBLEVEL, `N`: 0 takes what nobody else does, and 2 to 9 intercept")
	flags.StringVar(&f.scheme, "wschema", "topic", "the wildcard `SCHEME`: topic (+ and #) or char (? and *)")
	flags.StringVar(&s.TopicObject, "topic-object", "", "put the string of the topic object `NAME` before TOPIC")
	flags.BoolVar(&s.NewOnly, "new-only", false, "leave out retained publications")
	flags.StringVar(&f.since, "since", "", "start a new subscription in the topic's history, at this `TIME`: 10m for so long ago, or 2027-01-02T09:00:00Z")
	flags.BoolVar(&s.Shared, "shared", false, "let several consumers attach, each message going to one of them")
	flags.BoolVar(&s.RequestOnly, "request-only", false, "print the retained publications that match, and nothing live")
	flags.BoolVar(&s.NoLocal, "no-local", false, "leave out what a program that has resumed the subscription publishes itself")
	flags.BoolVar(&s.AnyUser, "any-user", false, "let any authorised user resume the subscription")
	flags.DurationVar(&s.Expiry, "expiry", 0, "delete the subscription this long after it is made")
	flags.StringVar(&s.UserData, "user-data", "", "give each copy this `TEXT` as the property MQSubUserData")
	command.MarkFlagsMutuallyExclusive("durable", "name")
	command.MarkFlagsMutuallyExclusive("new-only", "request-only")
	return command
}

func (f *subFlags) subscriptionTo(args []string) (sdk.Subscription, error) {
	s := f.subscription
	s.Selector = f.selector
	if len(args) > 0 {
		s.Topic = args[0]
	}
	if f.flags.Changed("durable") {
		s.Name, s.Lifetime = f.durable, sdk.Durable
	}
	if len(args) == 0 && s.TopicObject == "" {
		if s.Name == "" {
			return s, usagef("name the topic to subscribe to, or a subscription to resume with --durable")
		}
		s.Mode = sdk.ResumeOnly
	}
	if s.Shared && s.Lifetime == sdk.NonDurable {
		// The same command, run twice, shares one subscription.
		s.Name = cmp.Or(s.Name, strings.TrimSpace(strings.Join([]string{"graftmq sub", s.TopicObject + s.Topic, s.Selector}, " ")))
	}
	if f.flags.Changed("level") {
		s.Level = &f.level
	}
	if f.flags.Changed("since") {
		var err error
		if s.Since, err = sdk.ParseSince(f.since, time.Now()); err != nil {
			return s, usagef("--since: %s", validate.Detail(err))
		}
	}
	var known bool
	if s.Wildcards, known = wildcardSchemes[strings.ToLower(f.scheme)]; !known {
		return s, usagef("--wschema is %q, and must be topic or char", f.scheme)
	}
	return s, f.check()
}

func (a *app) unsubCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "unsub NAME",
		Short: "Delete a durable subscription, with the messages that wait for it",
		Args:  cobra.ExactArgs(1),
		RunE: func(command *cobra.Command, args []string) error {
			return a.withClient(command.Context(), func(c *client.Client) error { return c.Unsubscribe(command.Context(), args[0]) })
		},
	}
}

func (a *app) getCommand() *cobra.Command {
	var f receiveFlags
	var from sdk.Source
	var messageID, correlationID string
	command := &cobra.Command{
		Use:   "get QUEUE",
		Short: "Take messages from a queue until it is empty, and print them",
		Example: `  graftmq get ORDERS --count 10 --json
  graftmq get REPLIES --correl-id order-17 --count 1 --wait 30s`,
		Args: cobra.ExactArgs(1),
		RunE: func(command *cobra.Command, args []string) error {
			if err := f.check(); err != nil {
				return err
			}
			for _, name := range []string{"msg-id", "correl-id"} {
				// An unset shell variable must not turn a get of one message into a get of all.
				if flag := f.flags.Lookup(name); flag.Changed && flag.Value.String() == "" {
					return usagef("--%s is empty; leave it out to take any message", name)
				}
			}
			from.Queue, from.Selector = args[0], f.selector
			from.MessageID, from.CorrelationID = bytesOrNil(messageID), bytesOrNil(correlationID)
			ctx := command.Context()
			return a.withClient(ctx, func(c *client.Client) error {
				consumer, err := c.Consume(ctx, from, f.consumerOptions())
				if err != nil {
					return err
				}
				err = f.print(ctx, consumer, a.Stdout, false)
				if unasked, ok := errors.AsType[unaskedPoints](err); ok {
					a.printError(unasked.error)
					return exitWarning
				}
				return err
			})
		},
	}
	f.declare(command)
	flags := command.Flags()
	flags.BoolVar(&from.Browse, "browse", false, "leave the messages on the queue")
	flags.BoolVar(&from.Exclusive, "exclusive", false, "keep other consumers off the queue meanwhile")
	flags.BoolVar(&from.Gather, "gather", false, "take from every point of a partitioned queue")
	flags.StringVar(&messageID, "msg-id", "", "only messages with this `ID`")
	flags.StringVar(&correlationID, "correl-id", "", "only messages with this correlation `ID`")
	return command
}
