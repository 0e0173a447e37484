package admin

import (
	"cmp"
	"slices"
	"strings"

	"github.com/graftmq/graftmq/internal/admin/schema"
	"github.com/graftmq/graftmq/internal/auth"
	"github.com/graftmq/graftmq/internal/network/routing"
	"github.com/graftmq/graftmq/internal/tracing"
	"github.com/graftmq/graftmq/sdk"
)

func inDoubtCommands() []*command {
	view := displayOf("INDOUBT", schema.InDoubt, (*call).displayInDoubt)
	view.about = "Shows the [transactions](partitioned-queues.md#transactions) that wait for another member. Not in MQ."
	return []*command{view, {
		verb: "RESOLVE", noun: "INDOUBT", about: "Ends a transaction whose other member is lost for good.", kind: schema.InDoubt, run: (*call).resolveInDoubt,
		options: []schema.Attribute{
			schema.Choice("ACTION", "COMMIT BACKOUT FORGET", "COMMIT removes a PREPARED one's messages, and BACKOUT has them delivered again. FORGET is for a COMMITTED one.").Is(schema.Required),
		},
	}}
}

func (c *call) displayInDoubt() error {
	if err := c.require(auth.RightDisplay, schema.Object{Kind: schema.Brokers}); err != nil {
		return err
	}
	stem, _ := c.stem()
	return c.show(func(yield func(schema.Object) bool) {
		for _, tx := range c.network.Table().TransactionsInDoubt() {
			if strings.HasPrefix(tx.ID, stem) && c.named(tx.ID) && !yield(c.inDoubtObject(tx)) {
				return
			}
		}
	})
}

func (c *call) inDoubtObject(tx routing.InDoubt) schema.Object {
	var brokers []string
	for _, party := range tx.Awaits {
		brokers = append(brokers, party.Name)
	}
	v := schema.Values{
		"UOWSTATE": either(tx.Committed, "COMMITTED", "PREPARED"), "RQMNAME": strings.Join(brokers, ","), "MSGS": decimal(tx.Messages), "PROBLEM": tx.Problem,
	}
	v.SetTime("UOWSTDA", "UOWSTTI", tx.Since)
	// What it holds is for those who may see those queues.
	if !slices.ContainsFunc(tx.Queues, func(name string) bool { return !c.maySee(schema.Object{Kind: schema.Queues, Name: name}) }) && !tx.Committed {
		if v["QUEUE"] = strings.Join(tx.Queues, ","); c.shows(schema.InDoubt.Find("MSGID")) {
			if m := c.network.Table().PreparedMessage(tx.ID); m != nil {
				v["MSGID"] = tracing.Printable(m.ID)
			}
		}
	}
	return schema.Object{Kind: schema.InDoubt, Name: tx.ID, Values: v}
}

// resolveInDoubt takes CLR on the queues too if it removes their messages.
func (c *call) resolveInDoubt() error {
	if err := c.require(auth.RightChange, schema.Object{Kind: schema.Brokers}); err != nil {
		return err
	}
	action, table := c.options["ACTION"], c.network.Table()
	tx, err := c.findInDoubt(action == "FORGET")
	if action == "COMMIT" {
		for _, name := range tx.Queues {
			err = cmp.Or(err, c.require(auth.RightClear, schema.Object{Kind: schema.Queues, Name: name}))
		}
	}
	switch {
	case err != nil || c.rehearsal != nil:
	case tx.Committed:
		err = table.ForgetDecision(c.ctx, tx.ID)
	default:
		err = table.ResolvePrepared(c.ctx, tx.ID, tx.Awaits[0], action == "COMMIT")
	}
	if err != nil {
		return err
	}
	words := map[string][2]string{"COMMIT": {"committed", "commit"}, "BACKOUT": {"backed out", "back out"}, "FORGET": {"forgotten", "forget"}}[action]
	return c.done(8025, "transaction "+words[0], words[1]+" transaction "+c.target.Name)
}

// findInDoubt returns the transaction that the command names, which must be committed or else prepared.
func (c *call) findInDoubt(committed bool) (routing.InDoubt, error) {
	named := slices.DeleteFunc(c.network.Table().TransactionsInDoubt(), func(tx routing.InDoubt) bool { return tx.ID != c.target.Name })
	if c.rehearsal != nil {
		_, err := schema.Display(c.ctx, c.rehearsal.original, schema.InDoubt, "DISPLAY "+c.target.String(), func(o schema.Object) {
			if o.Name == c.target.Name {
				named = append(named, routing.InDoubt{Committed: o.Get("UOWSTATE") == "COMMITTED", Queues: schema.SplitList(o.Get("QUEUE"))})
			}
		})
		if err != nil {
			return routing.InDoubt{}, err
		}
	}
	switch i := slices.IndexFunc(named, func(tx routing.InDoubt) bool { return tx.Committed == committed }); {
	case i >= 0:
		return named[i], nil
	case len(named) == 0:
		return routing.InDoubt{}, sdk.Errorf(sdk.ReasonUnknownObject, "no transaction %.60q is in doubt; DISPLAY INDOUBT(*) lists those that are", c.target.Name)
	case committed:
		return routing.InDoubt{}, sdk.Errorf(sdk.ReasonAttributeError, "transaction %s is PREPARED, so it takes ACTION(COMMIT) or ACTION(BACKOUT)", c.target.Name)
	}
	return routing.InDoubt{}, sdk.Errorf(sdk.ReasonAttributeError, "transaction %s is COMMITTED already, so it takes only ACTION(FORGET)", c.target.Name)
}
