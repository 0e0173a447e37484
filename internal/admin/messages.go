package admin

import (
	"cmp"
	"strconv"
	"time"

	"github.com/graftmq/graftmq/internal/admin/schema"
	"github.com/graftmq/graftmq/internal/auth"
	"github.com/graftmq/graftmq/internal/prose"
	"github.com/graftmq/graftmq/internal/rights"
	"github.com/graftmq/graftmq/internal/transfer"
	"github.com/graftmq/graftmq/internal/validate"
	"github.com/graftmq/graftmq/sdk"
)

// messageCommands give messages to another queue, or to a subscription again.
func messageCommands() []*command {
	return []*command{
		{verb: "MOVE", noun: "QLOCAL", about: "Moves a queue's messages to another as they are.", kind: schema.Queues, run: (*call).moveMessages, options: []schema.Attribute{
			schema.Text("TOQLOCAL", 2*schema.MaxName+1, "The queue that takes them, behind any that it has. It may be at another broker.").Is(schema.Required),
			schema.Text("SELECTOR", schema.MaxLongText, "Only the messages that it picks. Not in MQ."),
			schema.Number("COUNT", 1, 1, schema.MaxInt, "At most so many. Not in MQ."),
		}},
		{verb: "RESET", noun: "SUB", about: "Rewinds a subscription through its topics' history. Not in MQ.", kind: schema.Subscriptions, naming: namedOrID, run: (*call).rewind,
			options: []schema.Attribute{idOption, schema.Text("SINCE", 64, "How long ago, such as `10m`, or a time such as `'2027-01-02T09:00:00Z'`.").Is(schema.Required)}},
	}
}

// moveMessages takes what getting and putting them would.
func (c *call) moveMessages() error {
	move := transfer.Move{From: c.target.Name, To: c.options["TOQLOCAL"]}
	move.Count, _ = strconv.Atoi(c.options["COUNT"]) // It is zero if it is not given.
	if _, err := c.find(c.target, rights.Get); err != nil {
		return err
	}
	if err := c.requirePut(validate.SplitAddress(move.To)); err != nil {
		return err
	}
	moved, err := c.broker.MoveMessages(c.ctx, move, c.options["SELECTOR"])
	messages := prose.Count(moved, "message")
	switch {
	case err != nil && moved > 0:
		return sdk.Errorf(sdk.ReasonOf(err), "moved %s, and left the rest: %s", messages, validate.Detail(err))
	case err != nil:
		return err
	}
	return c.done(8960, "moved "+messages+" from "+move.From+" to "+move.To, "move messages from "+move.From+" to "+move.To)
}

// rewind takes SUB too, since it reads history.
func (c *call) rewind() error {
	o, err := c.findTarget(auth.RightChange)
	if err != nil {
		return err
	}
	since, err := sdk.ParseSince(c.options["SINCE"], time.Now())
	if err = cmp.Or(err, c.broker.AuthorizeTopic(c.who, rights.Subscribe, c.guardedTopic(o))); err != nil {
		return err
	}
	if err := c.broker.RewindSubscription(c.ctx, o.Name, since); err != nil {
		return err
	}
	return c.done(o.Kind.Changed, "subscription rewound", "rewind "+o.String()+" to "+since.UTC().Format(time.RFC3339))
}
