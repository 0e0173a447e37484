package server

import (
	"cmp"
	"context"
	"fmt"

	"github.com/graftmq/graftmq/internal/control"
	"github.com/graftmq/graftmq/internal/explain"
	"github.com/graftmq/graftmq/internal/transfer"
	"github.com/graftmq/graftmq/sdk"
)

func explainSend(ctx context.Context, who caller, request explain.Request, reply func(explain.Report) error) error {
	send, err := request.Unpack()
	if err != nil {
		return err
	}
	sender := who.principal
	if request.As != "" {
		if err := who.mustBeAdmin("explain as another user"); err != nil {
			return err
		}
		if sender, err = who.auth.PrincipalOf(request.As); err != nil {
			return err
		}
	}
	viewer := explain.Viewer{Broker: who.broker, Node: who.admin.Node(), Who: who.principal, SeesAll: who.auth.IsAdmin(who.principal)}
	report, err := viewer.Follow(ctx, sender, send)
	if err != nil {
		return err
	}
	return reply(report)
}

func listDeadLetters(ctx context.Context, who caller, queue string, reply func(explain.Cause) error) error {
	queue, err := explain.DeadLetterQueue(who.broker, queue)
	if err != nil {
		return err
	}
	causes, err := explain.Causes(ctx, who.broker, who.principal, queue)
	return replyEach(reply, causes, err)
}

func replayDeadLetters(ctx context.Context, who caller, pick control.DeadLetters, reply func(transfer.Replay) error) error {
	queue, err := explain.DeadLetterQueue(who.broker, pick.Queue)
	if err != nil {
		return err
	}
	picked := func(d sdk.DeadLetter) bool {
		return d.Reason == cmp.Or(pick.Reason, d.Reason) && d.Queue == cmp.Or(pick.Destination, d.Queue) &&
			d.Subscription == cmp.Or(pick.Subscription, d.Subscription)
	}
	var replays []transfer.Replay
	err = who.auth.AuditedInDetail(ctx, who.principal, "dlq replay: from "+queue, func(ctx context.Context) (moves []string, err error) {
		replays, err = who.broker.ReplayDeadLetters(ctx, who.principal, queue, picked)
		for _, r := range replays {
			switch r.Refusal {
			case sdk.ReasonNone:
				moves = append(moves, fmt.Sprintf("dlq replay: %d from %s to %s", r.Count, queue, r.Queue))
			case sdk.ReasonNotAuthorized:
				who.auth.Refused(who.principal.User, sdk.Errorf(r.Refusal, "user %q may not replay dead letters to %s", who.principal.User, r.Queue))
			}
		}
		return moves, err
	})
	return replyEach(reply, replays, err)
}
