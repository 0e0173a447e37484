package routing

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	"github.com/graftmq/graftmq/internal/broker"
	"github.com/graftmq/graftmq/internal/format"
	"github.com/graftmq/graftmq/internal/network/channel"
	"github.com/graftmq/graftmq/internal/queue"
	"github.com/graftmq/graftmq/internal/rights"
	"github.com/graftmq/graftmq/internal/tracing"
	"github.com/graftmq/graftmq/internal/validate"
	"github.com/graftmq/graftmq/sdk"
)

// MaxHops is how many brokers a message or call may pass. Only aliases that lead in a circle take it so far.
const MaxHops = 32

// An Inbound commits what arrives from one source over one connection. It is for one goroutine, and a source has one at a time.
type Inbound struct {
	// NoDeadLetters keeps what cannot be delivered off the DEADQ.
	NoDeadLetters bool

	table   *Table
	session *broker.ChannelSession
	state   *format.ReceiverState
	// opened is the state as it was on disk at first.
	opened format.ReceiverState
	// batch is used again for each call of Accept.
	batch       []broker.Publication
	lastAddress string
}

// OpenInbound starts taking a source's messages, which are put with the rights of who.
func (t *Table) OpenInbound(ctx context.Context, who rights.Principal, from format.Source, channelName, address string) (*Inbound, error) {
	session, err := t.in.ConnectChannel(ctx, who, channelName, address, from.Broker)
	if err != nil {
		return nil, err
	}
	in := &Inbound{table: t, session: session}
	// This waits for what an earlier connection left to be committed.
	err = t.change(ctx, func() error {
		in.state = cmp.Or(t.channels.receivers[from], &format.ReceiverState{Source: from})
		if in.state.Channel != channelName {
			if err := t.checkRoomForSource(from, channelName); err != nil {
				return err
			}
			in.state.Channel, t.channels.receivers[from] = channelName, in.state
			t.saveReceiver(in.state)
		}
		in.opened = *in.state
		return nil
	})
	if err != nil {
		in.Close()
		return nil, err
	}
	return in, nil
}

// State returns what was on disk when the Inbound opened.
func (in *Inbound) State() format.ReceiverState { return in.opened }

// Done is closed when the session behind the Inbound has ended.
func (in *Inbound) Done() <-chan struct{} { return in.session.Outbox.Done() }

// Err says why.
func (in *Inbound) Err() error {
	in.table.monitor.Lock()
	defer in.table.monitor.Unlock()
	return in.session.Err()
}

// Begin notes that the sender agrees with State, which uses up a reset.
func (in *Inbound) Begin(ctx context.Context) error {
	if !in.opened.Reset {
		return in.Err()
	}
	return in.table.change(ctx, func() error {
		err := in.session.Err()
		if err == nil && in.state.Reset {
			in.state.Reset = false
			in.table.saveReceiver(in.state)
		}
		return err
	})
}

// Close ends the Inbound. What it has accepted is still committed.
func (in *Inbound) Close() {
	in.table.monitor.Lock()
	defer in.table.monitor.Unlock()
	in.session.Close()
}

// Accept admits messages in order, each persistent one in the same commit as the sequence number that counts it. What its
// queue will not have goes to the DEADQ. Accept stops at the first that can go nowhere, and returns how many came before
// it, and why. done is called once those are on disk, after earlier calls' done, and must not wait.
func (in *Inbound) Accept(ctx context.Context, messages []channel.Message, token uint64, done func(accepted int, err error)) (int, error) {
	in.batch = slices.Grow(in.batch[:0], len(messages))[:len(messages)]
	defer clear(in.batch)
	now := time.Now()
	for i, m := range messages {
		in.prepare(&in.batch[i], m, now)
	}
	var refusal error
	stored := false
	accepted, err := in.session.AdmitEach(ctx, in.batch, func(i int) (cause broker.RetryCause) {
		p := &in.batch[i]
		if cause, refusal = in.admit(p, messages[i].Header); refusal != nil {
			return broker.GiveUp
		}
		if cause == broker.NoRetry && p.Message.Persistent {
			in.state.Arrived, stored = format.ChannelSequence{Sequence: in.state.Arrived.Sequence + 1, Token: token}, true
			in.table.channels.unsaved[in.state] = struct{}{}
			in.table.journal.Touch()
		}
		return cause
	})
	refusal = cmp.Or(err, refusal)
	var traces []*tracing.Send
	for i := range in.batch {
		send := in.batch[i].Trace
		if i >= accepted {
			send.End(sdk.Result{Err: refusal})
		} else if send != nil {
			traces = append(traces, send)
		}
	}
	in.session.Answer(stored, func(err error) {
		endTraces(traces, err)
		done(accepted, err)
	})
	return accepted, refusal
}

func endTraces(traces []*tracing.Send, err error) {
	for _, send := range traces {
		send.End(sdk.Result{Err: err})
	}
}

// plainSend has the options that another broker's message is put with.
var plainSend = &sdk.Send{}

// prepare keeps what the first broker wrote in the message. It runs without the lock.
func (in *Inbound) prepare(p *broker.Publication, arrived channel.Message, now time.Time) {
	m, header := arrived.Message, arrived.Header
	if m.ReplyTo.Queue != "" && m.ReplyTo.Broker == "" {
		m.ReplyTo.Broker = m.Origin
	}
	if header == nil {
		in.session.Prepare(p, plainSend, m, &broker.Target{}, nil, now,
			sdk.Errorf(sdk.ReasonHeaderError, "a message on %s at %s does not say where it is going", in.opened.Queue, in.opened.Broker))
		return
	}
	header.Passed = append(header.Passed, in.opened.Broker)
	target, refusal := in.targetOf(header, m)
	if refusal == nil && !target.IsPut() {
		m.Topic, m.Retain = target.Topic(), false // An alias makes a publication of it.
	}
	in.session.Prepare(p, plainSend, m, target, nil, now, refusal)
	p.Header = header
	if target.Cluster == nil {
		p.Header = target.Route.Carrying(header).Header
	}
}

func (in *Inbound) targetOf(header *format.TransmissionHeader, m *sdk.Message) (*broker.Target, error) {
	t := in.table
	// Whoever was given a temporary topic's name may publish on it.
	if header.IsPublication() && header.Queue == format.PublicationsQueue && sdk.IsTemporary(m.Topic) && t.broker.IsHere(header.Broker) {
		return &broker.Target{Route: queue.Route{Queue: t.ensurePublicationsQueue()}}, nil
	}
	target := in.session.Target(sdk.Destination{Queue: in.addressIn(header)})
	if target.Err != nil && header.IsPublication() {
		t.ensurePublicationsQueue()
		target = in.session.Target(sdk.Destination{Queue: in.addressIn(header)})
	}
	endsHere := target.Route.Header == nil
	switch {
	case target.Err != nil:
		return target, target.Err
	case (!endsHere || target.Cluster != nil) && len(header.Passed) >= MaxHops:
		return target, sdk.Errorf(sdk.ReasonUnknownRemoteBroker, "a message for %s has passed %d brokers, lately %s; their aliases or DEFXMITQ lead in a circle",
			header.Address(), len(header.Passed), strings.Join(header.Passed[len(header.Passed)-4:], ", "))
	case endsHere && header.IsPublication() != (target.Route.Queue != nil && target.Route.Queue.Name == format.PublicationsQueue):
		return target, broker.OnlyPublications()
	case endsHere && header.IsPublication():
		return target, in.session.Authorize(m.Topic)
	}
	return target, nil
}

// ensurePublicationsQueue takes the lock.
func (t *Table) ensurePublicationsQueue() *queue.Queue {
	t.monitor.Lock()
	defer t.monitor.Unlock()
	return t.publicationsQueue()
}

// addressIn makes a new string only when the destination changes.
func (in *Inbound) addressIn(header *format.TransmissionHeader) string {
	if name, at := validate.SplitAddress(in.lastAddress); name != header.Queue || at != header.Broker {
		in.lastAddress = header.Address()
	}
	return in.lastAddress
}

// admit puts p where it is going or on the DEADQ, or returns why it can do neither.
func (in *Inbound) admit(p *broker.Publication, header *format.TransmissionHeader) (broker.RetryCause, error) {
	t := in.table
	if p.Message.Persistent {
		// Room comes first, since even a dead letter needs it.
		if err := t.journal.CheckRoomFor(p.StoredBytes()); err != nil {
			return broker.NoRetry, err
		}
		if t.journal.MustWait(p.StoredBytes()) {
			return broker.NoRoomYet, nil
		}
	}
	if format.InstantOf(p.Message.ExpiresAt).Reached(t.monitor.Now()) {
		in.session.Expire(p)
		return broker.NoRetry, nil
	}
	// A backlog that arrives faster than a consumer takes it is no reason for dead letters.
	if q := p.Target.Route.Queue; p.Err == nil && q != nil && q.CatchingUp() &&
		t.queues.Reserve().Add(q, p.Ref, q.Stores(p.Message)) == sdk.ReasonQueueFull {
		q.WatchForRoom()
		return broker.NoRoomYet, nil
	}
	if header != nil && header.Choice != nil {
		t.reallocateInbound(p, header)
	}
	if cause := in.session.Admit(p); cause != broker.NoRetry || p.Err == nil {
		return cause, nil
	}
	refusal := in.session.Audited(p.Err)
	if reason := sdk.ReasonOf(p.Err); !reason.Retryable() && reason != sdk.ReasonStoreFull && !in.NoDeadLetters {
		refusal = in.session.DeadLetter(p, header)
	}
	if refusal != nil && header != nil && in.session.DropIfOwnerless(p, header.Queue) {
		return broker.NoRetry, nil
	}
	return broker.NoRetry, refusal
}
