package broker

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/graftmq/graftmq/core"
	"github.com/graftmq/graftmq/internal/dedup"
	"github.com/graftmq/graftmq/internal/format"
	"github.com/graftmq/graftmq/internal/history"
	"github.com/graftmq/graftmq/internal/messageid"
	"github.com/graftmq/graftmq/internal/queue"
	"github.com/graftmq/graftmq/internal/report"
	"github.com/graftmq/graftmq/internal/rights"
	"github.com/graftmq/graftmq/internal/tracing"
	"github.com/graftmq/graftmq/internal/validate"
	"github.com/graftmq/graftmq/sdk"
)

// A Publication is one send on its way through the broker, be it a publish or a put.
type Publication struct {
	// Its Topic is nil for a put.
	core.Publication
	Target *Target
	Ref    *queue.Ref
	// Header is the transmission header for the entry of a put, if it needs one.
	Header *format.TransmissionHeader
	// Inbound is set if another broker published it first.
	Inbound *Inbound
	// RetainedCopy marks an earlier publication that is being given to a new subscriber.
	RetainedCopy bool
	// Trace is nil unless it is being traced.
	Trace *tracing.Send

	send      *sdk.Send
	duplicate bool
	id        dedup.Lookup
	reports   format.Report
	// These are its plan: put for a put, and otherwise plan.
	planned, stores bool
	put             queue.Route
	plan            core.Plan
	// history is where it is to be kept, unless that has no room for the reason in unkept.
	history *history.History
	unkept  sdk.Reason
	// postponed is set with Err if the publication is not refused, but has to wait.
	postponed bool
	// batch, once it is admitted, must be on disk before its sender is answered. Zero is none.
	batch uint64
}

// An Inbound is what a publication from another broker has that others lack.
type Inbound struct {
	// Path is how it came. It is stored with a retained publication.
	Path fmt.Stringer
	// CatchUp marks a retained publication that was sent for a new subscriber.
	CatchUp bool
	// Passing is set if it is to leave the topic's retained publication alone.
	Passing bool
}

// ClearsRetained reports whether the publication removes its topic's retained one.
func (p *Publication) ClearsRetained() bool { return p.send.ClearRetained }

// Redirect makes a put on another route of a publication that has not been admitted, whatever had refused it.
func (p *Publication) Redirect(to queue.Route) {
	p.Target, p.Topic, p.Header, p.Err = &Target{Route: to}, nil, to.Header, nil
}

// prepareAll stamps the messages of an application's sends, and prepares them. It runs without the broker's lock.
func (s *Session) prepareAll(sends []sdk.Send) []Publication {
	batch := slices.Grow(s.sender.publications, len(sends))[:len(sends)]
	now, ids := time.Now(), s.broker.ids.Take(len(sends))
	for i := range sends {
		send := &sends[i]
		t := s.target(keyOf(send))
		m, refusal := s.stamp(send, t, now, slices.Clip(ids[i*messageid.Bytes:(i+1)*messageid.Bytes]))
		s.prepare(&batch[i], send, m, t, nil, now, refusal)
		s.identify(&batch[i])
		s.checkFence(&batch[i])
	}
	return batch
}

// stamp makes the message that a send's copies will share: with what only the broker sets, and the destination's
// defaults. id is for a message that has none.
func (s *Session) stamp(send *sdk.Send, t *Target, now time.Time, id []byte) (*sdk.Message, error) {
	m := new(send.Message)
	m.Topic, m.Timestamp = t.Topic(), now
	m.Origin, m.User, m.Application = s.broker.Name(), s.principal.User, s.application
	m.Retained, m.Redelivered, m.BackoutCount, m.DeadLetter = false, false, 0, nil
	asked := s.readRequests(m, t)
	m.Retain = m.Retain && !t.IsPut() && t.Home == ""
	if s.localPoints && m.ReplyTo.Queue != "" && m.ReplyTo.Broker == "" {
		m.ReplyTo.Broker = m.Origin
	}
	if len(m.ID) == 0 {
		m.ID = id
	}
	if !m.Persistent && !send.ExplicitPersistence {
		m.Persistent = t.persistent
	}
	if m.Priority == 0 && !send.ExplicitPriority {
		m.Priority = t.priority
	}
	if send.Expiry > 0 {
		m.ExpiresAt = now.Add(send.Expiry)
	}
	if send.Delay > 0 {
		m.DeliverAt = now.Add(send.Delay)
	}
	if t.maxExpiry > 0 && (m.ExpiresAt.IsZero() || m.ExpiresAt.After(now.Add(t.maxExpiry))) {
		m.ExpiresAt = now.Add(t.maxExpiry)
	}
	// cmp.Or would compare these as interfaces, which shows in a profile.
	for _, err := range [...]error{t.Err, s.numberOf(send).Check(), validate.Options(send), validate.Times(m), asked} {
		if err != nil {
			return m, err
		}
	}
	return m, nil
}

func (s *Session) numberOf(send *sdk.Send) dedup.Number {
	return dedup.Number{User: s.principal.User, Publisher: send.Publisher, Sequence: send.Sequence}
}

// prepare is where every message is checked, sampled for tracing and made ready for admission, whether an application or
// another broker sent it. One that has a ref has been through here before. It runs without the broker's lock.
func (s *Session) prepare(p *Publication, send *sdk.Send, m *sdk.Message, t *Target, ref *queue.Ref, now time.Time, refusal error) {
	*p = Publication{send: send, Target: t, Ref: ref, Header: t.Route.Header, plan: core.Plan{Level: core.NoLevel}}
	p.Message, p.Level, p.Err = m, levelOf(send), refusal
	p.ChangesRetained, p.ReportsNoSubscribers = m.Retain || send.ClearRetained, send.WarnNoSubscribers
	if !t.IsPut() {
		p.Topic = &t.topic
	}
	if ref != nil {
		return
	}
	if _, signed := rights.SenderOf(m); signed {
		p.reports, _ = report.Asked(m) // Its first broker has refused a request that is wrong.
	}
	size := format.SizeOf(m)
	headerBytes := size - format.MessageOverhead - len(m.Body)
	if s.protocol == channelProtocol {
		headerBytes -= tracing.ContextBytes // The first broker's trace context may have taken them just past their limit.
	}
	if p.Err == nil {
		p.Err = validate.Message(m, headerBytes, s.broker.definition.Load().MaxBodyBytes)
	}
	if tracer := s.broker.options.Tracer; tracer != nil && !s.system && !s.dryRun {
		from := tracing.Intake{Client: s.tracedAs(), Began: now, Queue: t.key.Queue}
		if s.peer != "" {
			from.Channel, from.Peer = s.application, s.peer
		}
		if p.Trace = tracing.StartSend(tracer, m, headerBytes, from); p.Trace != nil {
			size = format.SizeOf(m)
		}
	}
	p.Ref = queue.NewRef(m, size)
}

func (s *Session) tracedAs() tracing.Client {
	return tracing.Client{ID: cmp.Or(s.clientID.ID, s.info.ID), Protocol: s.protocol}
}

func (p *Publication) result() sdk.Result {
	if p.duplicate {
		return sdk.Result{Duplicate: true, Async: p.Target.async}
	}
	if p.Err != nil {
		return sdk.Result{Err: p.Err}
	}
	result := sdk.Result{Async: p.Target.async}
	if len(p.send.Message.ID) == 0 {
		result.MessageID = p.Message.ID
	}
	if p.ReportsNoSubscribers && p.Topic != nil && p.plan.Level == core.NoLevel {
		result.Warning = sdk.ReasonNoSubscribers
	}
	return result
}
