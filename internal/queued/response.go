package queued

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/graftmq/graftmq/internal/report"
	"github.com/graftmq/graftmq/internal/validate"
	"github.com/graftmq/graftmq/sdk"
)

// The properties by which JMS gives the MQMD's MsgType and its report options for success and failure.
const (
	typeProperty     = "JMS_IBM_MsgType"
	positiveProperty = "JMS_IBM_Report_PAN"
	negativeProperty = "JMS_IBM_Report_NAN"

	requestType, replyType, datagramType = 1, 2, 8
)

// The values of pscr.Completion.
const (
	completionOK      = "ok"
	completionWarning = "warning"
	completionError   = "error"
)

// wantsResponse follows MQ, where a message with a reply queue is a request unless it says otherwise.
func wantsResponse(m *sdk.Message, completion string) bool {
	number := func(property string) int64 {
		n, _ := validate.Number(m.Properties[property])
		return n
	}
	kind, positive, negative := number(typeProperty), number(positiveProperty) != 0, number(negativeProperty) != 0
	switch {
	case m.ReplyTo.Queue == "":
		return false
	case kind == requestType || kind != datagramType && !positive && !negative:
		return true
	}
	return positive && completion != completionError || negative && completion != completionOK
}

// responseName spells a property of the pscr folder as the command spells its own.
func responseName(command *sdk.Message, name string) string {
	if _, dotted := command.Properties["psc.Command"]; dotted {
		return "pscr." + name
	}
	return "pscr_" + strings.ReplaceAll(name, ".", "_")
}

// response is nil if none is due.
func (d *delivery) response(r result, failure error) *sdk.Send {
	m, completion := d.message, completionOK
	if failure != nil {
		completion = completionError
	} else if r.warning != nil {
		completion = completionWarning
	}
	if !d.signed || !wantsResponse(m, completion) {
		return nil
	}
	// A response takes its ids, priority, persistence and trace from its command just as a report does.
	send := report.About(m, 0, sdk.ReasonNone)
	queue, at := replyTo(m)
	send.Queue, send.Message.ExpiresAt = newSubscriber(d.broker, queue, at, nil).address(), m.ExpiresAt
	properties := send.Message.Properties
	properties[typeProperty], properties[responseName(m, "Completion")] = int64(replyType), completion
	for name, value := range r.details {
		properties[responseName(m, "Response."+name)] = value
	}
	if cause := cmp.Or(failure, r.warning); cause != nil {
		properties[responseName(m, "Response.Reason")] = int64(reasonOf(cause))
		properties[responseName(m, "Response.Text")] = strings.ToValidUTF8(describe(cause), "\uFFFD")
		for property, value := range m.Properties {
			if validate.IsCommand(property) {
				properties[responseName(m, "Command")] = value // Under its own name it would make the response a command.
			} else if _, is := inFolder(property); is {
				properties[property] = value
			}
		}
	}
	return &send
}

// withContents adds to an error response all else that the command had, so that nothing is lost with it.
func withContents(response sdk.Send, command *sdk.Message) sdk.Send {
	m, properties := &response.Message, ownProperties(command)
	delete(properties, sdk.DuplicateProperty)
	delete(properties, sdk.RetainProperty)
	maps.Copy(properties, m.Properties)
	m.Properties, m.Body, m.ContentType, m.Type = properties, command.Body, command.ContentType, command.Type
	return response
}

// responseWaits is the refusal of a response that must not be lost. Its command is retried for as long as that takes.
type responseWaits struct{ error }

func (w responseWaits) Unwrap() error { return w.error }

// settleWithResponse is settle with a response, which may be nil. If only that is refused, PSNPRES says what becomes of it.
func (d *delivery) settleWithResponse(ctx context.Context, outcome sdk.Outcome, sends []sdk.Send, response *sdk.Send) error {
	if response == nil {
		return d.settle(ctx, outcome, sends...)
	}
	err := d.settle(ctx, outcome, append(slices.Clip(sends), *response)...)
	if err == nil {
		return nil
	}
	refusal := d.refusalOf(ctx, response, err)
	if refusal == nil || d.ended(ctx) != nil {
		return err
	}

	// Nothing goes to the DEADQ for a sender that may not use the reply queue, nor for a temporary queue, which never comes back.
	reason, policy := sdk.ReasonOf(refusal), d.stream.responses
	hopeless := reason == sdk.ReasonNotAuthorized || reason == sdk.ReasonUnknownObject && sdk.IsTemporary(response.Queue)
	insists := isTransient(refusal) && (policy == "SAFE" || policy == "KEEP")
	var deadLetters string
	if !hopeless && (policy != "KEEP" || !insists) && (policy != "DISCARD" || d.message.Persistent) {
		deadLetters = d.deadLetterQueue(ctx, d.broker.Definition().DeadLetterQueue, &response.Message)
	}
	if insists && deadLetters == "" || isOutage(refusal) {
		return responseWaits{sdk.Errorf(reason, "a response waits, since %s", validate.Detail(refusal))}
	}
	if err := d.settle(ctx, outcome, sends...); err != nil {
		return err
	}
	if deadLetters == "" {
		d.noteError("a response was discarded", refusal)
		return nil
	}
	// The sender has no right to the DEADQ, so this cannot be in its transaction.
	letter := sdk.Send{Queue: deadLetters, Message: response.Message, ExplicitPersistence: true, ExplicitPriority: true}
	letter.Message.Properties[responseName(d.message, "ReplyTo")] = response.Queue
	d.session.Send(ctx, []sdk.Send{letter}, nil)
	d.noteError("a response was put on the dead-letter queue", refusal)
	return nil
}

// refusalOf returns why a transaction that has failed was refused its response, or nil if the response was not the cause.
func (d *delivery) refusalOf(ctx context.Context, response *sdk.Send, failure error) error {
	if x, err := d.broker.Explain(ctx, d.sender, Application, *response); err == nil && x.Result.Err != nil {
		return x.Result.Err
	}
	// The queue may have room by now, or have had it for only one of the two. A publication never fails with ReasonQueueFull.
	if reason := sdk.ReasonOf(failure); reason == sdk.ReasonQueueFull || reason == sdk.ReasonTransactionTooLarge {
		return failure
	}
	return nil
}
