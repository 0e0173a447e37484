package broker

import (
	"cmp"
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/graftmq/graftmq/internal/format"
	"github.com/graftmq/graftmq/internal/journal"
	"github.com/graftmq/graftmq/internal/monitor"
	"github.com/graftmq/graftmq/internal/queue"
	"github.com/graftmq/graftmq/internal/rights"
	"github.com/graftmq/graftmq/internal/topics"
	"github.com/graftmq/graftmq/internal/validate"
	"github.com/graftmq/graftmq/sdk"
)

// A Session is one client's connection. It has every method of [sdk.Session] but Command, which belongs to administration.
type Session struct {
	broker    *Broker
	principal rights.Principal
	info      sdk.SessionInfo
	clientID  format.ClientID
	connected time.Time
	// These three are from the client's ConnectOptions. peer is the broker at the far end of a receiving channel.
	application, protocol, remoteAddress, peer string
	// system marks the broker's own session, which publishes under $SYS/MQ. Its messages are not traced, nor those of a
	// session that only tries a send out.
	system, dryRun bool
	// relays marks one that sends a report or a stream copy, in which nothing is a request to the broker.
	relays bool
	// localPoints keeps it to this broker's points of cluster queues.
	localPoints bool

	// sending admits one Send or Commit at a time, and guards sender.
	sending sync.Mutex
	sender  sender
	answers journal.Answers
	outbox  *queue.Outbox

	// The rest needs the broker's lock.
	client          *client
	consumers       map[sdk.ConsumerID]*consumer
	publishing      topics.Uses
	dynamicQueues   map[string]*queue.Queue
	temporaryTopics map[string]struct{}
	// bindings are by the name of the cluster queue that it puts to.
	bindings map[string]Binding
	sent     uint64
	ending   monitor.Task
}

// newSession gives a session that can only send. It needs no lock.
func (b *Broker) newSession(who rights.Principal, application string) *Session {
	return &Session{broker: b, principal: who, application: application, outbox: b.queues.NewOutbox()}
}

// Connect opens a session for a client that has been authenticated as who. It ignores the login in options.
func (b *Broker) Connect(ctx context.Context, who rights.Principal, options sdk.ConnectOptions) (*Session, error) {
	s := b.newSession(who, options.Application)
	s.protocol, s.remoteAddress, s.localPoints = options.Protocol, options.RemoteAddress, options.LocalPoints
	s.clientID = format.ClientID{Protocol: options.Protocol, ID: options.ClientID}
	s.consumers, s.publishing, s.dynamicQueues = map[sdk.ConsumerID]*consumer{}, topics.Uses{}, map[string]*queue.Queue{}
	err := cmp.Or(
		b.authorizeConnect(who),
		validate.Label(sdk.ReasonOptionsError, "the client id", options.ClientID),
		validate.Label(sdk.ReasonOptionsError, "the application name", options.Application),
	)
	if err == nil && options.Will != nil {
		err = s.checkWill(options.Will)
	}
	if err != nil {
		return nil, s.audited(err)
	}
	err = s.changeYielding(ctx, func(y monitor.Yield) error {
		if err := s.register(ctx, y, options); err != nil {
			return err
		}
		return b.clients.AwaitWill(ctx, y, s.clientID)
	})
	if err != nil {
		b.monitor.Lock()
		defer b.monitor.Unlock()
		if s.client != nil {
			s.end(err, sdk.CloseOptions{})
		}
		return nil, err
	}
	return s, nil
}

func (s *Session) register(ctx context.Context, y monitor.Yield, options sdk.ConnectOptions) error {
	b := s.broker
	if b.sessions.Len() >= b.options.MaxSessions {
		return sdk.Errorf(sdk.ReasonTooManyConnections, "broker %s already has its limit of %d sessions; close some, or raise limits.connections", b.Name(), b.options.MaxSessions)
	}
	resumed, err := s.claimClient(ctx, y, options)
	if err != nil {
		return err
	}
	definition := b.definition.Load()
	s.connected = b.monitor.Now()
	s.info = sdk.SessionInfo{
		ID:                     b.newConnectionID(),
		BrokerName:             b.Name(),
		User:                   s.principal.User,
		Resumed:                resumed,
		MaxBodyBytes:           definition.MaxBodyBytes,
		MaxTransactionMessages: definition.MaxTransactionMessages,
		MaxTransactionBytes:    maxTransactionBytes,
	}
	b.sessions.Set(s.info.ID, s)
	return nil
}

func (b *Broker) newConnectionID() string { return fmt.Sprintf("%016X", b.journal.NextNumber()) }

// As returns a view of the session that has other rights, for a service that acts on behalf of a message's sender. It shares the
// session's deliveries and consumers, so one transaction can settle the request and send what follows from it. It is not closed.
// It has its own answers, so while none is outstanding it refuses a transaction before Commit returns.
func (s *Session) As(who rights.Principal, application string) *Session {
	return &Session{
		broker: s.broker, principal: who, info: s.info, application: application, protocol: s.protocol,
		outbox: s.outbox, client: s.client, consumers: s.consumers, publishing: s.publishing,
	}
}

// Info implements [sdk.Session].
func (s *Session) Info() sdk.SessionInfo { return s.info }

// Principal is who the session acts for.
func (s *Session) Principal() rights.Principal { return s.principal }

// Err returns why the session has ended, or nil if it has not.
func (s *Session) Err() error {
	s.broker.monitor.Lock()
	defer s.broker.monitor.Unlock()
	return s.failure()
}

func (s *Session) failure() error { return cmp.Or(s.outbox.Err(), s.broker.monitor.Stopping()) }

// change takes the lock, applies a change for the session, and waits until what it recorded is on disk.
func (s *Session) change(ctx context.Context, apply func() error) error {
	return s.changeYielding(ctx, func(monitor.Yield) error { return apply() })
}

// changeYielding is change for one that may give up the lock on its way.
func (s *Session) changeYielding(ctx context.Context, apply func(monitor.Yield) error) error {
	b := s.broker
	y := b.monitor.Lock()
	defer b.monitor.Unlock()
	if err := s.failure(); err != nil {
		return err
	}
	recorded := b.journal.Recorded()
	if err := apply(y); err != nil || b.journal.Recorded() == recorded {
		return s.audited(err)
	}
	return b.journal.AwaitDurable(ctx, y)
}

// Close implements [sdk.Session].
func (s *Session) Close(ctx context.Context, options sdk.CloseOptions) error {
	b := s.broker
	y := b.monitor.Lock()
	defer b.monitor.Unlock()
	ending := s.end(sdk.Errorf(sdk.ReasonSessionClosed, "the session has been closed"), options)
	return cmp.Or(y.Finish(ctx, ending), b.journal.AwaitDurable(ctx, y), s.outbox.AwaitRemotes(ctx, y))
}

// StopConnection ends the session with that id as if its client had been lost.
func (b *Broker) StopConnection(ctx context.Context, id string) error {
	return b.changeYielding(ctx, func(y monitor.Yield) error {
		s, exists := b.sessions.Get(id)
		if !exists {
			return sdk.Errorf(sdk.ReasonUnknownObject, "there is no connection %.60q; DISPLAY CONN(*) lists them", id)
		}
		return y.Finish(ctx, s.end(sdk.Errorf(sdk.ReasonConnectionStopped, "an administrator ended the connection with STOP CONN"), sdk.CloseOptions{Lost: true}))
	})
}

// EndSessions ends, for that reason, the sessions of the principals that pick chooses. pick runs under the broker's lock.
func (b *Broker) EndSessions(pick func(rights.Principal) bool, reason error) {
	y := b.monitor.Lock()
	defer b.monitor.Unlock()
	for s := range monitor.Each(&b.sessions, y.Step) {
		if pick(s.principal) {
			s.end(reason, sdk.CloseOptions{})
		}
	}
}

// End ends the session, for that reason, as if its client had been lost.
func (s *Session) End(reason error) {
	s.broker.monitor.Lock()
	defer s.broker.monitor.Unlock()
	s.end(reason, sdk.CloseOptions{Lost: true})
}

// end fails the session's calls from now on. All that it had is given up once the task is done.
func (s *Session) end(reason error, options sdk.CloseOptions) monitor.Task {
	if s.outbox.Err() == nil {
		s.ending = s.broker.monitor.Gradually(func(step monitor.Step) { s.release(reason, options, step) })
	}
	return s.ending
}

func (s *Session) release(reason error, options sdk.CloseOptions, step monitor.Step) {
	b, how := s.broker, queue.Dismissed
	if options.Lost {
		how = queue.Lost
	} else if sdk.ReasonOf(reason) == sdk.ReasonSessionClosed {
		how = queue.Closed
	}
	b.sessions.Delete(s.info.ID)
	s.outbox.Close(reason, how, step)
	for _, c := range s.consumers {
		c.detach(how)
		step()
	}
	for _, q := range s.dynamicQueues {
		q.Owner = nil
		if !q.Durable() {
			q.Delete()
		}
		step()
	}
	for topic := range s.temporaryTopics {
		b.deleteTemporaryTopic(topic)
		step()
	}
	b.activity.End(s.publishing, step)
	if c := s.client; c != nil {
		b.clients.Release(c, options, step)
		c.Links.session = nil
	}
}
