package queued

import (
	"cmp"
	"context"
	"log/slog"
	"slices"
	"strings"

	"github.com/graftmq/graftmq/internal/broker"
	"github.com/graftmq/graftmq/internal/rights"
	"github.com/graftmq/graftmq/internal/tracing"
	"github.com/graftmq/graftmq/internal/validate"
	"github.com/graftmq/graftmq/sdk"
)

// A delivery is a command that a pass holds. Its methods that settle it return nil once it has left the queue.
type delivery struct {
	*pass
	*attempt
	message *sdk.Message
	tag     sdk.DeliveryTag
	// sender has no rights unless signed is set. asSender is the pass's session with the sender's rights.
	sender   rights.Principal
	signed   bool
	asSender *broker.Session
	// command is nil until it has been read.
	command *command
}

// A result is how a command that has not failed has ended.
type result struct {
	// warning is why a part of it was not carried out.
	warning error
	// details are what FullResp asks for.
	details map[string]string
}

func (p *pass) newDelivery(event sdk.Event) *delivery {
	from, signed := rights.SenderOf(event.Message)
	d := &delivery{pass: p, attempt: cmp.Or(p.unfinished[event.Sequence], &attempt{}), message: event.Message, tag: event.Tag}
	// What a client could do without a login, it cannot once the broker asks for one.
	if d.signed = signed && (!from.Anonymous || p.options.Authority.IsOpen()); d.signed {
		d.sender = from.Principal
	}
	d.asSender = p.session.As(d.sender, event.Message.Application)
	return d
}

// isRepeat reports whether an earlier attempt, or the broker before a crash, may have carried the command out.
func (d *delivery) isRepeat() bool { return d.message.Redelivered || d.failures > 0 }

func (d *delivery) obey(ctx context.Context) error {
	err := d.carryOut(ctx)
	switch _, waits := err.(responseWaits); { //nolint:errorlint // It is never wrapped.
	case err == nil:
		d.report(func(s *Status) { s.Commands++ })
		return nil
	case waits || d.done != nil || d.ended(ctx) != nil:
		return err
	}
	return d.fail(ctx, err)
}

func (d *delivery) carryOut(ctx context.Context) (err error) {
	if !d.signed {
		return d.unsigned()
	}
	if d.done == nil {
		if d.command, err = parse(d.broker, d.stream, d.message); err != nil {
			return err
		}
		if d.command.verb == publish {
			return d.publish(ctx)
		}
		r, err := d.change(ctx)
		if err = cmp.Or(d.ended(ctx), err); err != nil {
			return err
		}
		d.done = &r
	}
	return d.succeed(ctx, nil, *d.done)
}

// change carries out a command that no transaction can cover. Each is therefore safe to repeat.
func (d *delivery) change(ctx context.Context) (result, error) {
	if d.command.verb == deletePublication {
		return d.deletePublications(ctx)
	}
	d.attaching.Lock()
	defer d.attaching.Unlock()
	switch d.command.verb {
	case register:
		return d.register(ctx)
	case deregister:
		return d.deregister(ctx)
	}
	return result{}, d.requestUpdate(ctx)
}

func (d *delivery) unsigned() error {
	for name := range d.message.Properties {
		if validate.IsCommand(name) {
			return sdk.Errorf(sdk.ReasonNotAuthorized,
				"the command has no rights: it is a copy, or was put before the broker had a queued interface or asked for a login; put it again")
		}
	}
	return notACommand()
}

// succeed removes the command, in one transaction with its publications and its response.
func (d *delivery) succeed(ctx context.Context, publications []sdk.Send, r result) error {
	err := d.settleWithResponse(ctx, sdk.Ack, publications, d.response(r, nil))
	if err == nil && r.warning != nil {
		d.noteError("a command was carried out only in part", r.warning)
	}
	return err
}

// fail decides what becomes of a command that could not be carried out.
func (d *delivery) fail(ctx context.Context, cause error) (err error) {
	publishes := d.command != nil && d.command.verb == publish
	if d.failures++; isTransient(cause) && d.failures <= d.stream.retries || publishes && isOutage(cause) {
		return cause
	}
	var fate string
	switch response := d.response(result{}, cause); {
	case d.canReject(ctx, d.message):
		fate, err = "dead-lettered", d.settleWithResponse(ctx, sdk.Reject, nil, response)
	case !d.message.Persistent && !d.stream.keepsInput:
		fate, err = "discarded", d.settleWithResponse(ctx, sdk.Ack, nil, response)
	case response != nil && d.settle(ctx, sdk.Ack, withContents(*response, d.message)) == nil:
		fate = "returned to its sender"
	case publishes && isTransient(cause):
		if d.failures == d.stream.retries+1 {
			d.noteError("a publication keeps failing, and its sender's later commands wait behind it", cause)
		}
		return cause
	default:
		fate, err, d.refused = "left on its queue, since no dead-letter queue takes it", cause, true
	}
	if err == nil || d.refused {
		d.report(func(s *Status) { s.Failed++ })
		d.noteError("a command failed, and was "+fate, cause)
	}
	return err
}

// rejectLate dead-letters a command that had to be left on its queue, if it now can.
func (d *delivery) rejectLate(ctx context.Context) error {
	if !d.canReject(ctx, d.message) {
		return sdk.Errorf(sdk.ReasonBackoutThreshold, "no dead-letter queue takes the command")
	}
	return d.settle(ctx, sdk.Reject)
}

// canReject reports whether the queue's BOQNAME or the DEADQ would take a message. One that is rejected with nowhere to go has its
// backout count raised, and would soon delay all those behind it.
func (r *reader) canReject(ctx context.Context, m *sdk.Message) bool {
	q, _ := r.broker.Queue(r.queue)
	for _, name := range [...]string{q.BackoutQueue, r.broker.Definition().DeadLetterQueue} {
		if to := r.deadLetterQueue(ctx, name, m); to != "" && to != r.queue {
			return !slices.Contains(commandQueues(r.broker), to) // It could go round for ever.
		}
	}
	return false
}

// deadLetterQueue returns the local queue that a name leads to, if that lasts and has room for a message.
func (s *Service) deadLetterQueue(ctx context.Context, name string, m *sdk.Message) string {
	if name == "" {
		return ""
	}
	trial := sdk.Send{Queue: name, Message: sdk.Message{Body: m.Body, Persistent: m.Persistent}, ExplicitPersistence: true}
	x, err := s.broker.Explain(ctx, rights.Principal{Unrestricted: true}, Application, trial)
	if q, _ := s.broker.Queue(x.Queue); err != nil || x.Result.Err != nil || !q.Durable || q.Transmission {
		return ""
	}
	return x.Queue
}

// settle commits some sends and the command's outcome. It does not wait for the disk, so many commands share a sync. That is safe
// because a transaction is refused at once or not at all, and what has been admitted is committed in order, or the broker stops.
func (d *delivery) settle(ctx context.Context, outcome sdk.Outcome, sends ...sdk.Send) error {
	answer := make(chan error, 1)
	tx := sdk.Transaction{Sends: sends, Settlements: []sdk.Settlement{{Tag: d.tag, Outcome: outcome}}}
	d.asSender.Commit(ctx, tx, func(_ []sdk.Result, err error) { answer <- err })
	select {
	case err := <-answer:
		// The command's sender knows of no transaction, and so of no message's place in one.
		if err != nil && len(sends) > 1 {
			if _, cause, found := strings.Cut(validate.Detail(err), ", so none was sent: "); found {
				return sdk.Errorf(sdk.ReasonOf(err), "%s", cause)
			}
		}
		return err
	default:
		return nil
	}
}

// noteError tells the operator. A dead letter's own reason says only that it was rejected.
func (d *delivery) noteError(what string, cause error) {
	id, text := tracing.Printable(d.message.ID), describe(cause)
	d.report(func(s *Status) { s.LastError = "message " + id + ": " + text })
	if d.logged.Allow() {
		d.options.Log.LogAttrs(tracing.Extract(context.Background(), d.message), slog.LevelWarn, "queued interface: "+what, slog.String("queue", d.queue),
			slog.String("message_id", id), slog.String("user", d.message.User), slog.Int("reason", int(reasonOf(cause))), slog.String("cause", text))
	}
}

// each does a command's work for several topics or subscriptions. It fails if all do, and otherwise warns of the first that does.
func each[T any](items []T, work func(T) error) (r result, _ error) {
	failed := 0
	for _, item := range items {
		if err := work(item); err != nil {
			r.warning, failed = cmp.Or(r.warning, err), failed+1
		}
	}
	switch failed {
	case len(items):
		return result{}, r.warning
	case 0:
		return r, nil
	}
	r.warning = sdk.Errorf(sdk.ReasonOf(r.warning), "%d of %d failed, and the first because %s", failed, len(items), validate.Detail(r.warning))
	return r, nil
}
