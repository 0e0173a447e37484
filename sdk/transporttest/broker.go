package transporttest

import (
	"context"
	"slices"
	"sync"

	"github.com/graftmq/graftmq/sdk"
)

const brokerName = "transporttest"

// A broker accepts whatever a transport asks, and notes its publications and subscriptions.
type broker struct {
	mu      sync.Mutex
	open    int
	noted   []call
	refusal error
	// While holding is set, the answers to sends wait in held.
	holding bool
	held    []func()
}

// A call is a publication or a subscription.
type call struct {
	session     *session
	subscribes  bool
	topic, body string
	consumer    sdk.ConsumerID
}

func (b *broker) Connect(_ context.Context, options sdk.ConnectOptions) (sdk.Session, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.open++
	return &session{broker: b, options: options, events: make(chan sdk.Event, 16), closed: make(chan struct{})}, nil
}

func (b *broker) openSessions() int {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.open
}

func (b *broker) calls() []call {
	b.mu.Lock()
	defer b.mu.Unlock()
	return slices.Clone(b.noted)
}

func (b *broker) refuseSends(err error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.refusal = err
}

func (b *broker) holdAnswers() (release func()) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.holding = true
	return func() {
		b.mu.Lock()
		defer b.mu.Unlock()
		for _, answer := range b.held {
			answer()
		}
		b.holding, b.held = false, nil
	}
}

func (b *broker) send(s *session, batch []sdk.Send, done func([]sdk.Result, error)) {
	b.mu.Lock()
	defer b.mu.Unlock()
	results, refusal := make([]sdk.Result, len(batch)), error(nil)
	for i, send := range batch {
		b.noted = append(b.noted, call{session: s, topic: send.Message.Topic, body: string(send.Message.Body)})
		results[i].Err, refusal = b.refusal, b.refusal
	}
	answer := func() { done(results, refusal) }
	if b.holding && len(batch) > 0 {
		b.held = append(b.held, answer)
	} else {
		answer()
	}
}

// A session's fields that change are guarded by its broker's lock.
type session struct {
	broker  *broker
	options sdk.ConnectOptions
	events  chan sdk.Event
	closed  chan struct{}

	consumers []consumer
	closing   *sdk.CloseOptions
}

type consumer struct {
	credit  int
	autoAck bool
}

func (s *session) Info() sdk.SessionInfo {
	return sdk.SessionInfo{
		ID: "1", BrokerName: brokerName, User: s.options.User,
		MaxBodyBytes: 4 << 20, MaxTransactionMessages: 10_000, MaxTransactionBytes: 64 << 20,
	}
}

func (s *session) Send(_ context.Context, batch []sdk.Send, done func([]sdk.Result)) {
	s.broker.send(s, batch, func(results []sdk.Result, _ error) {
		if done != nil {
			done(results)
		}
	})
}

func (s *session) Commit(_ context.Context, tx sdk.Transaction, done func([]sdk.Result, error)) {
	if done == nil {
		done = func([]sdk.Result, error) {}
	}
	s.broker.send(s, tx.Sends, done)
}

func (s *session) Subscribe(_ context.Context, to sdk.Subscription, options sdk.ConsumerOptions) (sdk.Subscribed, error) {
	s.broker.mu.Lock()
	defer s.broker.mu.Unlock()
	id := s.addConsumer(options)
	s.broker.noted = append(s.broker.noted, call{session: s, subscribes: true, topic: to.Topic, consumer: id})
	return sdk.Subscribed{Consumer: id, Topic: to.Topic}, nil
}

// addConsumer needs the broker's lock.
func (s *session) addConsumer(options sdk.ConsumerOptions) sdk.ConsumerID {
	s.consumers = append(s.consumers, consumer{autoAck: options.AutoAck})
	return sdk.ConsumerID(len(s.consumers))
}

func (s *session) Credit(id sdk.ConsumerID, n int) {
	s.broker.mu.Lock()
	defer s.broker.mu.Unlock()
	if id > 0 && id <= sdk.ConsumerID(len(s.consumers)) {
		s.consumers[id-1].credit += n
	}
}

// deliver reports whether the consumer had credit.
func (s *session) deliver(id sdk.ConsumerID, m *sdk.Message) bool {
	s.broker.mu.Lock()
	defer s.broker.mu.Unlock()
	c := &s.consumers[id-1]
	if c.credit <= 0 {
		return false
	}
	c.credit--
	event := sdk.Event{Kind: sdk.Delivered, Consumer: id, Message: m, Sequence: 1}
	if !c.autoAck {
		event.Tag = 1
	}
	s.events <- event
	return true
}

func (s *session) Drain(id sdk.ConsumerID) { s.events <- sdk.Event{Kind: sdk.Drained, Consumer: id} }

func (s *session) Receive(ctx context.Context) ([]sdk.Event, error) {
	select {
	case event := <-s.events:
		return []sdk.Event{event}, nil
	case <-s.closed:
		return nil, sdk.ReasonSessionClosed
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

func (s *session) Settle(_ []sdk.Settlement, done func(error)) {
	if done != nil {
		done(nil)
	}
}

func (s *session) Close(_ context.Context, options sdk.CloseOptions) error {
	s.broker.mu.Lock()
	defer s.broker.mu.Unlock()
	if s.closing == nil {
		s.closing = &options
		s.broker.open--
		close(s.closed)
	}
	return nil
}

func (s *session) closedWith() *sdk.CloseOptions {
	s.broker.mu.Lock()
	defer s.broker.mu.Unlock()
	return s.closing
}

// The broker has no queues, named subscriptions, retained publications, state or commands.

func (*session) Resume(sdk.ConsumerID)                            {}
func (*session) Detach(context.Context, sdk.ConsumerID) error     { return nil }
func (*session) Unsubscribe(context.Context, string) error        { return sdk.ReasonNoSubscription }
func (*session) DeleteQueue(context.Context, string) error        { return sdk.ReasonUnknownObject }
func (*session) State(context.Context) (map[string][]byte, error) { return nil, nil }

func (*session) Inspect(context.Context, string) (sdk.Subscription, error) {
	return sdk.Subscription{}, sdk.ReasonNoSubscription
}

func (*session) RequestRetained(context.Context, sdk.ConsumerID) (int, error) {
	return 0, sdk.ReasonNoRetained
}

func (*session) Consume(context.Context, sdk.Source, sdk.ConsumerOptions) (sdk.ConsumerID, error) {
	return 0, sdk.ReasonUnknownObject
}

func (*session) CreateQueue(context.Context, string, string) (string, error) {
	return "", sdk.ReasonUnknownObject
}

func (*session) Resolve(_ context.Context, to sdk.Destination) (sdk.Destination, error) {
	if to.Queue != "" {
		return sdk.Destination{}, sdk.ReasonUnknownObject
	}
	return to, nil
}

func (*session) Command(context.Context, string, func(sdk.Reply) error) error {
	return sdk.ReasonNotAuthorized
}
