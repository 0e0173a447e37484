package queued

import (
	"context"
	"strings"

	"github.com/graftmq/graftmq/core"
	"github.com/graftmq/graftmq/internal/mqsc"
	"github.com/graftmq/graftmq/internal/rights"
	"github.com/graftmq/graftmq/internal/status"
	"github.com/graftmq/graftmq/sdk"
)

// The functions in this file check a command's sender, and act for it.

// audited passes err on, having told the audit log unless it is nil.
func (d *delivery) audited(err error) error {
	if err != nil {
		d.options.Authority.Refused(d.sender.User, err)
	}
	return err
}

// authorize checks a right on a pattern as the broker does, at its levels before any wildcard.
func (d *delivery) authorize(right rights.Right, topic string) error {
	pattern, err := core.ParsePattern(topic, sdk.TopicWildcards)
	if err != nil {
		return err
	}
	return d.audited(d.broker.AuthorizeTopic(d.sender, right, strings.Join(pattern.Stem(), "/")))
}

func owns(who rights.Principal, sub status.Subscription) bool {
	return who.Unrestricted || !sub.Admin && who.User != "" && sub.User == who.User
}

// mayUse follows MQ: another user's subscription must have VariableUserId, and the command must have that too, or name it.
func (d *delivery) mayUse(sub status.Subscription) bool {
	return owns(d.sender, sub) || !sub.Admin && sub.AnyUser && (d.command.has("VariableUserId") || d.command.subName != "")
}

func (d *delivery) checkOwner(sub status.Subscription) error {
	if d.mayUse(sub) {
		return nil
	}
	return d.audited(sdk.Errorf(sdk.ReasonIdentityMismatch, "subscription %.200q belongs to another user than %q", sub.Name, d.sender.User))
}

// attach resumes a subscription with the sender's rights. detach is never nil.
func (d *delivery) attach(ctx context.Context, name string) (_ sdk.ConsumerID, detach func(), _ error) {
	return d.subscribe(ctx, sdk.Subscription{Name: name, Lifetime: sdk.Durable, Mode: sdk.ResumeOnly})
}

func (d *delivery) subscribe(ctx context.Context, want sdk.Subscription) (_ sdk.ConsumerID, detach func(), _ error) {
	subscribed, err := d.asSender.Subscribe(ctx, want, sdk.ConsumerOptions{})
	if err != nil {
		return 0, func() {}, err
	}
	return subscribed.Consumer, func() {
		_ = d.asSender.Detach(ctx, subscribed.Consumer) // This fails only if the session has ended, and the consumer with it.
	}, nil
}

// administer runs an MQSC command for which the caller has checked the sender's rights. The audit log has it under the sender's name.
func (d *delivery) administer(ctx context.Context, text string) error {
	var failure error
	err := d.options.Command(ctx, rights.Principal{User: d.sender.User, Unrestricted: true}, text, func(reply sdk.Reply) error {
		if reply.ID == mqsc.SyntaxErrorID {
			reply.Reason = reasonProperty
		}
		if !reply.OK {
			failure = sdk.Errorf(reply.Reason, "%s", reply.Message)
		}
		return nil
	})
	if err != nil {
		return err
	}
	return failure
}
