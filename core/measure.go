package core

import (
	"context"
	"maps"
	"time"

	"github.com/graftmq/graftmq/sdk"
)

// Counts are what a broker has done since it opened.
type Counts struct {
	// Sent counts the publications and puts that were accepted. Persistent is how many of them were.
	Sent, Persistent, SentBytes, Duplicates uint64
	Delivered, Acknowledged, Returned       uint64
	// Filtered counts a publication once for each selector that said no.
	Filtered, Expired uint64
	// Refused counts sends. Skipped and DeadLettered count copies.
	Refused, Skipped, DeadLettered map[sdk.Reason]uint64
}

func (c *Counts) clone() Counts {
	clone := *c
	clone.Refused, clone.Skipped, clone.DeadLettered = maps.Clone(c.Refused), maps.Clone(c.Skipped), maps.Clone(c.DeadLettered)
	return clone
}

func (c *Counts) noteSent(p *publication) {
	c.Sent++
	c.SentBytes += uint64(p.body.length)
	if p.content.Persistent {
		c.Persistent++
	}
}

// A Timer is told how long things take. It must not wait or call the broker.
type Timer interface {
	// Sent times a batch of sends, or a transaction, from its arrival to its answer.
	Sent(took time.Duration)
	// Selected times one call of a selector engine.
	Selected(engine string, took time.Duration)
	// Committed times one commit, sync included.
	Committed(took time.Duration)
	// Waited is how long a message was on its queue, for a sample of deliveries.
	Waited(took time.Duration)
}

type noTimer struct{}

func (noTimer) Sent(time.Duration)             {}
func (noTimer) Selected(string, time.Duration) {}
func (noTimer) Committed(time.Duration)        {}
func (noTimer) Waited(time.Duration)           {}

func (b *Broker) noteDelivery(e *entry) {
	const oneIn = 61 // a prime, so that no fan-out keeps picking the same subscriber
	if b.counts.Delivered%oneIn == 0 {
		b.options.Timer.Waited(b.waited(e))
	}
	b.counts.Delivered++
}

func (b *Broker) waited(e *entry) time.Duration {
	// A copy that came straight from its sender has a finer clock than its queue's.
	return max(min(b.now.Sub(e.content.Timestamp), b.now.Sub(e.arrived.time())), 0)
}

func (b *Broker) noteRefusal(s *Session, p *publication) {
	reason := sdk.ReasonOf(p.err)
	b.counts.Refused[reason]++
	// Any other failure may have come before planning, and left a transaction's earlier plan in p.
	if p.trace != nil && reason == sdk.ReasonPublicationFailure {
		b.traceAdmission(s, p, false)
	}
	if reason == sdk.ReasonQueueFull {
		b.noticeOf(p, noticeRefused, reason, p.target.queue.Name, "")
	}
	for i := range p.offers {
		if o := &p.offers[i]; reason == sdk.ReasonPublicationFailure && p.verdictOn(o) == FailsPublish {
			b.noticeOf(p, noticeRefused, o.refusal, o.subscription.queueName(), o.subscription.label())
		}
	}
}

// OldestMessage returns when the longest waiting message was put on a queue, counting those that consumers hold
// but not those that are delayed. It is zero if there is none. It may read the store.
func (b *Broker) OldestMessage(name string) (time.Time, error) {
	b.lock()
	defer b.unlock()
	q, exists := b.queues.Get(name)
	if !exists || q.backlog == nil {
		return time.Time{}, nil
	}
	l, oldest := q.backlog, q.oldestHeld()
	for from := (position{}); l.depth > l.held && from.before(endOfReady); {
		var first *entry
		r := &read{backlog: l, from: from, to: endOfReady, limit: 1, wants: func(e *entry) bool {
			if first == nil || e.before(first.position) {
				first = e
			}
			return false
		}}
		_, err := b.fetch(r)
		if b.finishRead(r); err != nil {
			return time.Time{}, err
		}
		// The head of each lane is its oldest.
		if from = r.to; first != nil && first.before(r.to) {
			oldest, from = min(oldest, first.arrived), position{lane: first.lane + 1}
		}
	}
	if oldest == never {
		return time.Time{}, nil
	}
	return oldest.time(), nil
}

// oldestHeld looks through each session's deliveries once at most, since messages wait for the lock meanwhile.
func (q *queue) oldestHeld() instant {
	oldest, unseen, searched := never, q.backlog.held, map[*Session]bool{}
	for _, c := range q.consumers() {
		if unseen == 0 || searched[c.session] {
			continue
		}
		searched[c.session] = true
		for _, d := range c.session.unsettled.from(0) {
			if d.backlog == q.backlog {
				oldest, unseen = min(oldest, d.entry.arrived), unseen-1
			}
		}
	}
	return oldest
}

// Announce publishes a non-persistent message of the broker's own, on a topic below $SYS/MQ. It does nothing unless
// a subscription could match, and only then asks for the message.
func (b *Broker) Announce(ctx context.Context, below string, message func() sdk.Message) {
	topic := joinTopic(reservedTopic, below)
	b.lock()
	wanted := len(b.subscribersAt(topic)) > 0
	b.unlock()
	if !wanted {
		return
	}
	s := b.newSession(Principal{Unrestricted: true}, b.Name())
	s.system = true
	send := sdk.Send{Message: message(), ExplicitPersistence: true}
	send.Message.Topic = topic
	s.Send(ctx, []sdk.Send{send}, nil)
}
