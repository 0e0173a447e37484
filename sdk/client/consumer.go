package client

import (
	"context"
	"errors"
	"iter"
	"math"
	"time"

	"github.com/graftmq/graftmq/sdk"
	"github.com/graftmq/graftmq/sdk/internal/notify"
)

// ConsumerOptions say how a consumer gets its messages.
type ConsumerOptions struct {
	// AutoAck removes each message as the broker sends it. It is the fastest way, and what has been fetched but not
	// read is lost with the consumer.
	AutoAck bool
	// Prefetch is how many messages are fetched ahead of Next; fewer if they are large. The default is 256. Use 1
	// to share slow work evenly, and some thousands for the highest rates.
	Prefetch int
	// Limit, unless zero, is how many messages to fetch in all. After them Next fails with ReasonNoMessage.
	Limit int
	// SuspendAfter, unless zero, suspends the consumer once it has returned that many messages in a row.
	SuspendAfter int
	// SuspendFor, unless zero, lifts a suspension after that long. Otherwise it takes [Consumer.Resume].
	SuspendFor time.Duration
	// FollowDest has a subscriber take messages from its subscription's provided queue, if it has one. That takes GET
	// on the queue. Without it, the consumer of such a subscription is only its handle.
	FollowDest bool
}

// A Consumer takes messages from a subscription or a queue. It is safe for concurrent use.
type Consumer struct {
	client  *Client
	options ConsumerOptions
	attach  func(ctx context.Context, to sdk.Session, again bool) (sdk.Subscribed, error)
	// name is the subscription's, if it has one.
	name string
	// durable marks a durable subscription, and transient one whose messages end with the connection.
	durable, transient, browse bool

	// The client's mutex guards the rest.
	subscribed sdk.Subscribed
	// dest is the provided queue of a subscription that the consumer has resumed without naming or following it.
	dest string
	// connection is nil while the consumer is not attached.
	connection *connection
	err        error
	changed    notify.Cond

	buffer []*Delivery
	handed int
	credit int
	// typicalSize follows the size of recent messages, up at once and down slowly.
	typicalSize int
	arrivals    uint64
	draining    bool
	suspended   bool
	// unasked names the queue points that the last drain could not reach.
	unasked error

	known knownSet
	// position is nil unless the subscription is transient and started in the past.
	position *position
	// browsed has all that a browser was given, since it starts afresh on a new connection.
	browsed map[copyID]struct{}
	// unconfirmed counts the settled deliveries in known, and settling the outcomes on their way over connection.
	unconfirmed, settling int
	settleErr             error
}

// Subscribe creates or resumes a subscription, which is in force when it returns.
func (c *Client) Subscribe(ctx context.Context, s sdk.Subscription, options ConsumerOptions) (*Consumer, error) {
	durable := s.Lifetime == sdk.Durable
	k := &Consumer{options: options, name: s.Name, durable: durable, transient: !durable && !s.Shared && s.Queue == ""}
	if k.transient && !s.Since.IsZero() {
		k.position = newPosition(s.Since)
	}
	k.attach = func(ctx context.Context, to sdk.Session, again bool) (sdk.Subscribed, error) {
		s := s
		if again && durable {
			// Making it anew would hide that its backlog is gone.
			s.Mode = sdk.ResumeOnly
		} else if again {
			s.Mode = sdk.CreateOrResume
		}
		if again && k.position != nil {
			c.mu.Lock()
			s.Since = k.position.rewind()
			c.mu.Unlock()
		}
		subscribed, err := to.Subscribe(ctx, s, options.forBroker())
		if again && !s.Since.IsZero() && errors.Is(err, sdk.ReasonOptionsError) {
			c.options.Log.Warn("a subscription misses what was published meanwhile", "topic", s.Topic, "error", err)
			s.Since, s.NewOnly = time.Time{}, true
			subscribed, err = to.Subscribe(ctx, s, options.forBroker())
		}
		if err == nil && subscribed.Resumed && s.Queue == "" && !options.FollowDest {
			if err = k.learnDest(ctx, to); err != nil {
				_ = to.Detach(c.ctx, subscribed.Consumer) // It fails only if the consumer has ended anyway.
			}
		}
		return subscribed, err
	}
	return c.open(ctx, k)
}

// learnDest lets Next say where the messages go. Following the queue unasked would take them from a program that keeps
// the handle and consumes the queue itself.
func (k *Consumer) learnDest(ctx context.Context, from sdk.Session) error {
	found, err := from.Inspect(ctx, k.name)
	k.client.mu.Lock()
	defer k.client.mu.Unlock()
	k.dest = found.Queue
	return err
}

// Consume takes messages from a queue, or browses it.
func (c *Client) Consume(ctx context.Context, from sdk.Source, options ConsumerOptions) (*Consumer, error) {
	return c.open(ctx, &Consumer{
		options: options, browse: from.Browse, browsed: map[copyID]struct{}{},
		attach: func(ctx context.Context, to sdk.Session, _ bool) (sdk.Subscribed, error) {
			id, err := to.Consume(ctx, from, options.forBroker())
			return sdk.Subscribed{Consumer: id}, err
		},
	})
}

func (o ConsumerOptions) forBroker() sdk.ConsumerOptions {
	return sdk.ConsumerOptions{AutoAck: o.AutoAck, SuspendAfter: o.SuspendAfter, SuspendFor: o.SuspendFor, FollowDest: o.FollowDest}
}

// Topic is a subscription's whole pattern.
func (k *Consumer) Topic() string {
	k.client.mu.Lock()
	defer k.client.mu.Unlock()
	return k.subscribed.Topic
}

// Resumed reports whether the subscription already existed when the consumer last attached.
func (k *Consumer) Resumed() bool {
	k.client.mu.Lock()
	defer k.client.mu.Unlock()
	return k.subscribed.Resumed
}

// Next waits for a message. If ctx ends first nothing is lost, and Next can be called again. Any other error is final.
func (k *Consumer) Next(ctx context.Context) (*Delivery, error) { return k.next(ctx, false) }

// TryNext is Next, but fails with ReasonNoMessage once the broker has said that no message is waiting. It can be
// called again after that. The error is also ReasonPointUnavailable if a queue point could not be asked.
func (k *Consumer) TryNext(ctx context.Context) (*Delivery, error) { return k.next(ctx, true) }

// All yields each message from Next, and last the error that ends them. Reaching the Limit is no error.
func (k *Consumer) All(ctx context.Context) iter.Seq2[*Delivery, error] {
	return func(yield func(*Delivery, error) bool) {
		for {
			d, err := k.Next(ctx)
			if errors.Is(err, sdk.ReasonNoMessage) || !yield(d, err) || err != nil {
				return
			}
		}
	}
}

// Buffered is how many messages Next can return without waiting.
func (k *Consumer) Buffered() int {
	k.client.mu.Lock()
	defer k.client.mu.Unlock()
	return len(k.buffer)
}

var (
	errLimit = sdk.Errorf(sdk.ReasonNoMessage, "the consumer has reached its limit")
	errEmpty = sdk.Errorf(sdk.ReasonNoMessage, "no message is waiting")
)

// partlyEmpty is ReasonNoMessage too, but tells of the queue points that could not be asked.
type partlyEmpty struct{ error }

func (e partlyEmpty) Unwrap() []error { return []error{e.error, errEmpty} }

func (k *Consumer) next(ctx context.Context, orEmpty bool) (*Delivery, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	k.client.mu.Lock()
	defer k.client.mu.Unlock()
	for len(k.buffer) == 0 {
		switch {
		case k.err != nil:
			return nil, k.err
		case k.dest != "":
			return nil, sdk.Errorf(sdk.ReasonInvalidDestination, "subscription %q delivers to the queue %q; set FollowDest, or consume that queue", k.name, k.dest)
		case k.options.Limit > 0 && k.handed >= k.options.Limit:
			return nil, errLimit
		}
		k.replenishCredit()
		if orEmpty && k.connection != nil && !k.draining {
			if empty, err := k.drain(ctx); err != nil {
				return nil, err
			} else if empty && k.unasked != nil {
				return nil, partlyEmpty{k.unasked}
			} else if empty {
				return nil, errEmpty
			}
		} else if err := k.changed.Wait(ctx, &k.client.mu); err != nil {
			return nil, err
		}
	}
	d := k.buffer[0]
	k.buffer[0], k.buffer = nil, k.buffer[1:]
	k.handed++
	if d.tag != 0 {
		k.known.add(d)
	}
	k.replenishCredit()
	return d, nil
}

// Suspended reports whether the broker has suspended the consumer, and has delivered nothing since.
func (k *Consumer) Suspended() bool {
	k.client.mu.Lock()
	defer k.client.mu.Unlock()
	return k.suspended
}

// Resume lifts a suspension. So does a reconnection.
func (k *Consumer) Resume() {
	k.client.mu.Lock()
	defer k.client.mu.Unlock()
	k.suspended = false
	if k.connection != nil {
		k.connection.session.Resume(k.subscribed.Consumer)
	}
}

// RequestRetained has the retained publications that match the subscription delivered, and returns how many. With
// none it fails with ReasonNoRetained.
func (k *Consumer) RequestRetained(ctx context.Context) (int, error) {
	k.client.mu.Lock()
	for k.connection == nil {
		err := k.err
		if err == nil {
			err = k.changed.Wait(ctx, &k.client.mu)
		}
		if err != nil {
			k.client.mu.Unlock()
			return 0, err
		}
	}
	session, id := k.connection.session, k.subscribed.Consumer
	k.client.mu.Unlock()
	return session.RequestRetained(ctx, id)
}

// Close waits until the acknowledgements made so far are on disk, and gives back the messages that are not
// settled. Those that Next has returned are then marked as Redelivered. A durable subscription goes on collecting.
// The consumer is closed whatever Close returns, and closing again does nothing.
func (k *Consumer) Close(ctx context.Context) error {
	c := k.client
	c.mu.Lock()
	if _, open := c.consumers[k]; !open {
		c.mu.Unlock()
		return nil
	}
	err := k.confirm(ctx)
	connection, id := k.connection, k.subscribed.Consumer
	unseen := k.unseen()
	delete(c.consumers, k)
	k.buffer = nil
	k.fail(errConsumerClosed)
	c.mu.Unlock()
	if connection == nil {
		return err
	}
	// The broker must hear of it even if the caller has stopped waiting. If the connection or the consumer has
	// ended meanwhile, that has done the same.
	detached := make(chan struct{})
	go func() {
		defer close(detached)
		if len(unseen) > 0 {
			connection.session.Credit(id, -math.MaxInt32)
			connection.session.Settle(unseen, nil)
		}
		_ = connection.session.Detach(c.ctx, id)
	}()
	select {
	case <-detached:
		return err
	case <-ctx.Done():
		return ctx.Err()
	}
}

// unseen releases what was only fetched ahead, which the broker would otherwise have to mark as redelivered.
func (k *Consumer) unseen() (releases []sdk.Settlement) {
	for _, d := range k.buffer {
		if d.tag != 0 && d.current() {
			releases = append(releases, sdk.Settlement{Tag: d.tag, Outcome: sdk.Release})
		}
	}
	return releases
}

var errConsumerClosed = sdk.Errorf(sdk.ReasonUnknownHandle, "the consumer is closed")
