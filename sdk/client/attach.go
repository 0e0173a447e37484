package client

import (
	"cmp"
	"context"
	"slices"

	"github.com/graftmq/graftmq/sdk"
)

// The unexported methods of Consumer are called with the client's mutex held, unless they take it themselves.

func (c *Client) open(ctx context.Context, k *Consumer) (*Consumer, error) {
	if k.options.Prefetch < 0 || k.options.Limit < 0 {
		return nil, sdk.Errorf(sdk.ReasonOptionsError, "Prefetch and Limit must not be negative")
	}
	k.client = c
	k.options.Prefetch = cmp.Or(k.options.Prefetch, 256)
	err := c.retrying(ctx, func(connection *connection) error {
		if err := k.setAffinity(connection); err != nil {
			return err
		}
		subscribed, err := k.attach(ctx, connection.session, false)
		if err != nil {
			return err
		}
		c.mu.Lock()
		defer c.mu.Unlock()
		if connection.lost {
			return errLost
		}
		c.consumers[k] = struct{}{}
		k.attached(connection, subscribed)
		return nil
	})
	if err != nil {
		c.mu.Lock()
		defer c.mu.Unlock()
		delete(c.consumers, k)
		return nil, err
	}
	return k, nil
}

// setAffinity binds the client to a broker before that broker is asked for a durable subscription. If the answer is
// lost, the subscription may exist there, and another broker would make a second one.
func (k *Consumer) setAffinity(connection *connection) error {
	k.client.mu.Lock()
	defer k.client.mu.Unlock()
	if connection.lost {
		return errLost
	}
	if k.durable {
		k.client.consumers[k] = struct{}{}
	}
	return nil
}

// reattach attaches k to a new connection, and calls tried after each attempt.
func (k *Consumer) reattach(to *connection, tried func()) {
	defer tried()
	c := k.client
	// A consumer that has never been attached is left to open.
	abandoned := func() bool { return to.lost || k.err != nil || k.subscribed.Consumer == 0 }
	for retries := c.newRetries(); ; {
		c.mu.Lock()
		stop := abandoned()
		c.mu.Unlock()
		if stop {
			return
		}
		subscribed, err := k.attach(c.ctx, to.session, true)
		// The broker may still count the lost session, or a standby of the application, as the holder. A queue
		// point may be on its way back too.
		reason := sdk.ReasonOf(err)
		if retryable(err) || reason == sdk.ReasonSubscriptionInUse || reason == sdk.ReasonInUse || reason == sdk.ReasonPointUnavailable {
			tried()
			if retries.wait(c.ctx) {
				continue
			}
		}
		c.mu.Lock()
		if stop = abandoned(); !stop && err == nil {
			k.attached(to, subscribed)
		} else if !stop && c.ctx.Err() == nil {
			k.fail(err)
		}
		c.mu.Unlock()
		if stop && err == nil {
			_ = to.session.Detach(c.ctx, subscribed.Consumer) // It fails only if the consumer has ended anyway.
		}
		return
	}
}

func (k *Consumer) attached(to *connection, subscribed sdk.Subscribed) {
	k.connection, k.subscribed = to, subscribed
	to.consumers[subscribed.Consumer] = k
	if err, ended := to.endedEarly[subscribed.Consumer]; ended {
		k.fail(err)
	}
	k.replenishCredit()
	k.changed.Broadcast()
}

// detached forgets what belonged to the consumer's connection.
func (k *Consumer) detached() {
	delete(k.connection.consumers, k.subscribed.Consumer)
	k.connection, k.credit, k.settling, k.draining, k.suspended = nil, 0, 0, false, false
	if k.transient {
		// These exist nowhere else now, and there is nothing left to settle.
		for _, d := range k.buffer {
			d.tag = 0
		}
		k.known.clear()
		k.unconfirmed = 0
	} else {
		k.known.outliveConnection()
		k.buffer = slices.DeleteFunc(k.buffer, func(d *Delivery) bool { return d.tag != 0 })
	}
	k.changed.Broadcast()
}

// fail ends the consumer. Next still returns what was fetched and will not be delivered to anyone else.
func (k *Consumer) fail(why error) {
	if k.err == nil {
		k.err = why
	}
	if k.connection != nil {
		k.detached()
	}
	k.changed.Broadcast()
}

func (c *Client) dispatch(from *connection, events []sdk.Event) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for i := range events {
		event := &events[i]
		k := from.consumers[event.Consumer]
		if k == nil {
			if event.Kind == sdk.Ended {
				from.endedEarly[event.Consumer] = event.Err
			}
			continue
		}
		switch event.Kind {
		case sdk.Delivered:
			k.delivered(event)
		case sdk.Drained:
			k.position.drained(k.caughtUp())
			k.credit, k.draining, k.unasked = 0, false, event.Err
		case sdk.Suspended:
			k.suspended = true
		case sdk.Ended:
			k.fail(cmp.Or(event.Err, errConsumerClosed))
		}
		k.changed.Broadcast()
	}
}

func (k *Consumer) delivered(event *sdk.Event) {
	k.credit--
	k.arrivals++
	k.suspended = false
	k.typicalSize = max(len(event.Message.Body)+1, k.typicalSize-k.typicalSize/16)
	d := &Delivery{Message: event.Message, consumer: k, sequence: event.Sequence, connection: k.connection, tag: event.Tag}
	if earlier := k.known.earlier(d); earlier != nil {
		earlier.deliveredAgain(event.Tag)
		k.replenishCredit()
		return
	}
	// A redelivery is of one that the application has returned.
	if k.position != nil && !d.Redelivered && !k.position.advance(d.Message) {
		if d.tag != 0 {
			k.sendOutcome(d)
		}
		k.replenishCredit()
		return
	}
	if k.browse {
		if _, again := k.browsed[d.id()]; again {
			k.replenishCredit()
			return
		}
		k.browsed[d.id()] = struct{}{}
	}
	k.buffer = append(k.buffer, d)
}

// caughtUp reports whether a drain has ended for want of messages. The broker also ends one if the consumer holds too many bytes.
func (k *Consumer) caughtUp() bool {
	const alwaysAllowed = 256 << 10
	return k.credit > 0 && (len(k.buffer)+len(k.known.all))*k.typicalSize < alwaysAllowed
}

// replenishCredit gives the broker credit once half of the consumer's window is free.
func (k *Consumer) replenishCredit() {
	if k.connection == nil || k.draining {
		return
	}
	const windowBytes, firstWindow = 32 << 20, 16
	window := firstWindow
	if k.typicalSize > 0 {
		window = max(windowBytes/k.typicalSize, 1)
	}
	window = min(window, k.options.Prefetch)
	if k.options.Limit > 0 {
		window = min(window, k.options.Limit-k.handed)
	}
	if ahead := k.credit + len(k.buffer); ahead <= window/2 && ahead < window {
		k.grant(window - ahead)
		if k.position.startCheck() {
			k.draining = true
			k.connection.session.Drain(k.subscribed.Consumer)
		}
	}
}

func (k *Consumer) grant(credit int) {
	k.credit += credit
	k.connection.session.Credit(k.subscribed.Consumer, credit)
}

// drain has the broker deliver what is waiting, as far as the credit goes, and reports whether nothing was.
func (k *Consumer) drain(ctx context.Context) (empty bool, err error) {
	connection, arrivals := k.connection, k.arrivals
	k.draining = true
	connection.session.Drain(k.subscribed.Consumer)
	for k.draining && k.connection == connection {
		if err := k.changed.Wait(ctx, &k.client.mu); err != nil {
			return false, err
		}
	}
	return k.connection == connection && k.arrivals == arrivals, nil
}
