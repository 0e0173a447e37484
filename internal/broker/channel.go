package broker

import (
	"context"
	"time"

	"github.com/graftmq/graftmq/internal/queue"
	"github.com/graftmq/graftmq/internal/rights"
	"github.com/graftmq/graftmq/sdk"
)

// channelProtocol is how DISPLAY CONN shows a channel's session.
const channelProtocol = "channel"

// A ChannelSession is a session of the network's. It can take messages as they are, and admit those that another broker
// has already stamped. Its methods need the lock, unless they take a context or their comment says otherwise.
type ChannelSession struct {
	session *Session
	Outbox  *queue.Outbox
}

// ConnectChannel opens a session for a channel. peer is the broker that sends on it, if it receives.
func (in Internals) ConnectChannel(ctx context.Context, who rights.Principal, channel, address, peer string) (*ChannelSession, error) {
	s, err := in.Broker.Connect(ctx, who, sdk.ConnectOptions{Application: channel, Protocol: channelProtocol, RemoteAddress: address})
	if err != nil {
		return nil, err
	}
	in.Monitor.Lock()
	defer in.Monitor.Unlock()
	s.peer, s.outbox.Internal = peer, true
	return &ChannelSession{s, s.outbox}, nil
}

// OwnSession returns a session that is the broker's own, so that it is not listed and cannot be stopped.
func (in Internals) OwnSession() *ChannelSession { return in.Broker.ownSession() }

func (b *Broker) ownSession() *ChannelSession {
	s := b.newSession(rights.Principal{Unrestricted: true}, "")
	s.info.ID, s.protocol, s.consumers, s.outbox.Internal = b.newConnectionID(), channelProtocol, map[sdk.ConsumerID]*consumer{}, true
	return &ChannelSession{s, s.outbox}
}

// Err returns why the session has ended, or nil.
func (c *ChannelSession) Err() error { return c.session.failure() }

// Close ends the session. What it has admitted is still committed.
func (c *ChannelSession) Close() {
	c.session.end(sdk.Errorf(sdk.ReasonSessionClosed, "the channel has ended"), sdk.CloseOptions{})
}

// Consume attaches a consumer to a queue. transmits is [queue.Consumer.Transmits].
func (c *ChannelSession) Consume(name string, transmits bool) (*queue.Consumer, error) {
	getter := c.session.newConsumer(sdk.ConsumerOptions{})
	getter.Transmits = transmits
	if err := getter.open(rights.Get, sdk.Source{Queue: name}); err != nil {
		return nil, err
	}
	getter.attach()
	return &getter.Consumer, nil
}

// Target resolves a destination with the session's rights. It is called without the lock.
func (c *ChannelSession) Target(to sdk.Destination) *Target {
	return c.session.target(targetKey{Destination: to})
}

// Authorize checks the right to publish on a topic. It needs no lock.
func (c *ChannelSession) Authorize(topic string) error {
	return c.session.broker.AuthorizeTopic(c.session.principal, rights.Publish, topic)
}

// Audited passes a refusal on, having told the audit log if it is about rights.
func (c *ChannelSession) Audited(refusal error) error { return c.session.audited(refusal) }

// Prepare makes p ready to be admitted, with the options in send and the message m as it came. ref, if not nil, stands for
// m on a queue already, and the copies then share it. refusal, if not nil, refuses it. It is called without the lock.
func (c *ChannelSession) Prepare(p *Publication, send *sdk.Send, m *sdk.Message, t *Target, ref *queue.Ref, now time.Time, refusal error) {
	if ref == nil {
		rights.Countersign(m, c.session.principal, c.session.broker.options.Authority)
	}
	c.session.prepare(p, send, m, t, ref, now, refusal)
}

// AdmitEach matches a batch, and then takes the lock and calls admit for each of its publications in turn, again if it
// must be retried. It returns how many are done with.
func (c *ChannelSession) AdmitEach(ctx context.Context, batch []Publication, admit func(i int) RetryCause) (int, error) {
	return c.session.admitSteps(ctx, batch, len(batch), admit)
}

// Admit admits a publication or sets its Err, unless it must be retried.
func (c *ChannelSession) Admit(p *Publication) RetryCause { return c.session.admitOne(p) }

// CountDuplicate notes a publication that had come by another path already.
func (c *ChannelSession) CountDuplicate() { c.session.broker.counts.Duplicates++ }

// Answer calls done, which must not wait, once all that is recorded is on disk, if stored is set. In any case it follows
// the session's earlier answers. It is called without the lock.
func (c *ChannelSession) Answer(stored bool, done func(error)) { c.session.answer(stored, done) }
