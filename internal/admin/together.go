package admin

import (
	"context"

	"github.com/graftmq/graftmq/internal/admin/schema"
	"github.com/graftmq/graftmq/internal/mqsc"
	"github.com/graftmq/graftmq/internal/rights"
	"github.com/graftmq/graftmq/sdk"
)

// Definer runs definitions with who's rights. Each has the outcome that [Admin.Run] would give it.
func (a *Admin) Definer(who rights.Principal) mqsc.Definer {
	return func(ctx context.Context, definitions []string) (replies []sdk.Reply, _ error) {
		if len(definitions) > mqsc.MaxDefinitions {
			return nil, sdk.Errorf(sdk.ReasonOptionsError, "%d definitions were sent together; the limit is %d", len(definitions), mqsc.MaxDefinitions)
		}
		for len(replies) < len(definitions) {
			more, err := a.defineTogether(ctx, who, definitions[len(replies):])
			if err != nil {
				return nil, err
			}
			replies = append(replies, more...)
		}
		return replies, nil
	}
}

// defineTogether runs definitions with one sync. It stops after one that concerns a cluster, since what the cluster makes
// of that decides the replies to those that follow.
func (a *Admin) defineTogether(ctx context.Context, who rights.Principal, definitions []string) (replies []sdk.Reply, _ error) {
	var last *call
	var interruption error
	changed := map[*schema.Kind]bool{}
	err := a.authority.Together(ctx, func(ctx context.Context) {
		for _, text := range definitions {
			if interruption = ctx.Err(); interruption != nil {
				return
			}
			r, err := understand(text)
			if err == nil && r.command.verb != "DEFINE" && r.command.verb != "SET" {
				err = mqsc.Param{Column: 1}.Errorf("%s is no definition, and cannot be sent with others", r.command)
			}
			if err != nil {
				replies = append(replies, mqsc.SyntaxReply(err))
				continue
			}
			c := &call{Admin: a, request: r, ctx: ctx, who: who, together: true}
			err = c.run(text)
			if interruption = c.conclude(text, err); interruption != nil {
				return
			}
			if replies = append(replies, c.outcome); err != nil {
				continue
			}
			if changed[r.command.kind] = true; c.clustered {
				last = c
				return
			}
		}
	})
	if err != nil {
		return nil, err
	}
	a.changing.Lock()
	defer a.changing.Unlock()
	for kind := range changed {
		a.announce(context.WithoutCancel(ctx), kind)
	}
	if last != nil {
		last.ctx = context.WithoutCancel(ctx)
		last.tellClusters()
		replies[len(replies)-1].Warnings = last.warnings
	}
	return replies, interruption
}
