package broker

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/graftmq/graftmq/core"
	"github.com/graftmq/graftmq/internal/format"
	"github.com/graftmq/graftmq/internal/monitor"
	"github.com/graftmq/graftmq/internal/queue"
	"github.com/graftmq/graftmq/internal/rights"
	"github.com/graftmq/graftmq/internal/temporary"
	"github.com/graftmq/graftmq/internal/tracing"
	"github.com/graftmq/graftmq/internal/validate"
	"github.com/graftmq/graftmq/sdk"
)

// A consumer is a session's hold on a queue or a subscription.
type consumer struct {
	queue.Consumer
	session      *Session
	subscription *Subscription
	// queueName is the name that it opened its queue by, with that right. It is empty for a managed queue.
	queueName string
	right     rights.Right
	// remoteQueue is set if it takes from other brokers' points of that cluster queue.
	remoteQueue string
	filter      *core.Filter
}

func (s *Session) newConsumer(options sdk.ConsumerOptions) *consumer {
	c := &consumer{session: s}
	c.Owner, c.Options = c, options
	return c
}

// Consume implements [sdk.Session].
func (s *Session) Consume(ctx context.Context, from sdk.Source, options sdk.ConsumerOptions) (sdk.ConsumerID, error) {
	b, c, right := s.broker, s.newConsumer(options), rights.Get
	c.Exclusive = from.Exclusive
	if from.Browse {
		right = rights.Browse
	}
	// The right comes before the selector, so that nobody without it can keep an engine busy.
	err := s.changeYielding(ctx, func(y monitor.Yield) error {
		if remote, err := c.consumeElsewhere(ctx, y, right, from); remote {
			return err
		}
		_, err := s.findQueue(right, from.Queue)
		return err
	})
	if err != nil {
		return 0, err
	}
	if c.remoteQueue != "" {
		return c.ID(), nil
	}
	selection, err := b.engines.Pick(ctx, from.Selector)
	if err != nil {
		return 0, err
	}
	err = s.change(ctx, func() error {
		if err := c.open(right, from); err != nil {
			return err
		}
		var selector queue.Selector
		if c.filter = b.router.NewFilter(selection); c.filter != nil {
			selector = c.filter.Evaluate
		}
		c.Select(from, selector)
		c.attach()
		return nil
	})
	return c.ID(), err
}

// consumeElsewhere attaches c, and reports true, if the source is a cluster queue that the local point alone cannot serve.
func (c *consumer) consumeElsewhere(ctx context.Context, y monitor.Yield, right rights.Right, from sdk.Source) (remote bool, _ error) {
	s := c.session
	cluster := s.clusterQueue("", from.Queue)
	if cluster == nil || cluster.HasLocalPoint() && !from.Gather {
		return false, nil
	}
	fetch, inhibited := cluster.Fetcher()
	if fetch == nil {
		return false, nil
	}
	if err := cmp.Or(s.checkClusterQueue(right, cluster), s.checkHandles(), inhibited); err != nil {
		return true, err
	}
	c.right = right
	c.queueName, c.remoteQueue = cluster.Names()
	c.attach()
	err := fetch(ctx, y, RemoteConsumer{&c.Consumer, from, s.principal.User, s.application, s.clientID, func(reason error) { s.end(reason, sdk.CloseOptions{}) }})
	if err != nil {
		c.detach(queue.Dismissed)
	}
	return true, err
}

// open finds c's queue, and checks that c may join its consumers.
func (c *consumer) open(right rights.Right, from sdk.Source) error {
	s := c.session
	if err := s.checkHandles(); err != nil {
		return err
	}
	named, err := s.findQueue(right, from.Queue)
	if err != nil {
		return err
	}
	if err := named.CheckNotManaged(); err != nil && !from.Browse {
		return err
	}
	if q, err := named.Local(); err == nil && q.Permanence == format.TemporaryDynamic && q.Owner != s {
		return temporary.NotOwner(q.Name)
	}
	c.queueName, c.right = from.Queue, right
	return c.Open(named, from.Browse)
}

func (s *Session) checkHandles() error {
	if limit := s.broker.definition.Load().MaxConsumers; len(s.consumers)+len(s.dynamicQueues)+len(s.temporaryTopics) >= limit {
		return sdk.Errorf(sdk.ReasonTooManyConsumers, "the session has %d consumers and dynamic queues; close some, or ALTER QMGR MAXHANDS(n)", limit)
	}
	return nil
}

func (c *consumer) attach() {
	c.session.outbox.Attach(&c.Consumer)
	c.session.consumers[c.ID()] = c
}

// Detach implements [sdk.Session].
func (s *Session) Detach(ctx context.Context, id sdk.ConsumerID) error {
	return s.changeYielding(ctx, func(y monitor.Yield) error {
		if !s.outbox.HasAttached(id) {
			return unknownConsumer(id)
		}
		if c := s.consumers[id]; c != nil {
			if err := y.Finish(ctx, c.detach(queue.Closed)); err != nil {
				return err
			}
		}
		return s.outbox.AwaitRemotes(ctx, y)
	})
}

func unknownConsumer(id sdk.ConsumerID) error {
	return sdk.Errorf(sdk.ReasonUnknownHandle, "the session has no consumer %d", id)
}

func (c *consumer) detach(how queue.Ending) monitor.Task {
	if c.Ended() {
		return nil
	}
	delete(c.session.consumers, c.ID())
	takingBack := c.Detach(how)
	c.filter.Close()
	if sub := c.subscription; sub != nil {
		sub.consumers = slices.DeleteFunc(sub.consumers, func(other *consumer) bool { return other == c })
		if len(sub.consumers) == 0 && sub.Lifetime == sdk.NonDurable {
			c.session.broker.deleteSubscription(sub, nil)
		}
	}
	return takingBack
}

// Dismiss implements [queue.Owner].
func (c *consumer) Dismiss(reason error) {
	if !c.Ended() {
		c.detach(queue.Dismissed)
		c.ReportEnd(reason)
	}
}

// Connection implements [queue.Owner].
func (c *consumer) Connection() string { return c.session.info.ID }

// Trace implements [queue.Owner].
func (c *consumer) Trace(m *sdk.Message, topic string, waited time.Duration) (*sdk.Message, *tracing.Delivery) {
	b := c.session.broker
	if b.options.Tracer == nil {
		return m, nil
	}
	handover := tracing.Handover{Client: c.session.tracedAs(), At: b.monitor.Now(), Waited: waited, Destination: c.Queue().Name}
	if c.subscription != nil {
		handover.Destination, handover.Subscription = topic, c.subscription.label()
	}
	return tracing.StartDelivery(b.options.Tracer, m, handover)
}

// Credit implements [sdk.Session].
func (s *Session) Credit(id sdk.ConsumerID, n int) {
	if id != sdk.WholeSession {
		s.adjust(id, func(c *queue.Consumer) { c.AddCredit(n) })
		return
	}
	s.broker.monitor.Lock()
	defer s.broker.monitor.Unlock()
	s.outbox.Finished(n)
}

// Drain implements [sdk.Session].
func (s *Session) Drain(id sdk.ConsumerID) { s.adjust(id, (*queue.Consumer).Drain) }

// Resume implements [sdk.Session].
func (s *Session) Resume(id sdk.ConsumerID) { s.adjust(id, (*queue.Consumer).Resume) }

// adjust takes the lock and changes a consumer, unless it has ended.
func (s *Session) adjust(id sdk.ConsumerID, change func(*queue.Consumer)) {
	s.broker.monitor.Lock()
	defer s.broker.monitor.Unlock()
	if c := s.consumers[id]; c != nil {
		change(&c.Consumer)
	}
}

// Receive implements [sdk.Session].
func (s *Session) Receive(ctx context.Context) ([]sdk.Event, error) { return s.outbox.Receive(ctx) }

// Settle implements [sdk.Session].
func (s *Session) Settle(settlements []sdk.Settlement, done func(error)) {
	b := s.broker
	b.monitor.Lock()
	err, recorded := cmp.Or(s.failure(), validate.Outcomes(settlements)), b.journal.Recorded()
	if err == nil {
		done = s.outbox.SettleRemote(settlements, done)
		for _, settlement := range settlements {
			s.outbox.Settle(settlement)
		}
	}
	later := done != nil && b.journal.Recorded() != recorded && b.journal.WhenCommitted(done)
	b.monitor.Unlock()
	if done != nil && !later {
		done(err)
	}
}
