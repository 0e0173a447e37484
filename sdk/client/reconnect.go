package client

import (
	"context"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/graftmq/graftmq/internal/retry"
	"github.com/graftmq/graftmq/sdk"
)

// retryable reports whether a call is worth repeating. ReasonTakenOver is, because the only other connection with this
// client's id is an earlier attempt that the client gave up on.
func retryable(err error) bool {
	reason := sdk.ReasonOf(err)
	return reason.Retryable() || reason == sdk.ReasonTakenOver
}

// retries paces the attempts at one operation, and ends them once limit has passed since the first failure.
type retries struct {
	limit   time.Duration
	since   time.Time
	backoff *retry.Backoff // Nil until the first failure.
	logged  bool
}

func (c *Client) newRetries() retries { return retries{limit: c.options.RetryFor} }

// logCause logs, once, that a selector engine is the cause of the wait. A lost connection has been logged already.
func (r *retries) logCause(log *slog.Logger, cause error) {
	if !r.logged && r.limit > 0 && sdk.ReasonOf(cause) == sdk.ReasonSelectionUnavailable {
		r.logged = true
		log.Warn("trying again", "for", r.limit, "error", cause)
	}
}

// wait pauses, and reports whether to try again.
func (r *retries) wait(ctx context.Context) bool {
	if r.backoff == nil {
		// Jitter keeps the clients of a restarted broker from all coming back at once.
		r.since, r.backoff = time.Now(), retry.Jittered(10*time.Millisecond, time.Second)
	}
	return time.Since(r.since) < r.limit && r.backoff.Wait(ctx)
}

// stayConnected hands events to consumers, and replaces each connection that is lost, until the client ends.
func (c *Client) stayConnected() {
	current := c.connection
	for {
		err := c.receive(current)
		current.close()
		c.silentAddress = ""
		if current.silent.Load() {
			c.silentAddress = current.address
			err = sdk.Errorf(sdk.ReasonConnectionBroken, "the broker has been silent for %v", c.options.LostAfter)
		}
		if c.lose(current) {
			err = errClosed
		}
		// A login that has run out may be mended by a newer token.
		mendable := retryable(err) || c.options.Token != nil && sdk.ReasonOf(err) == sdk.ReasonNotAuthorized
		if c.ctx.Err() == nil && mendable && c.options.RetryFor > 0 {
			c.options.Log.Warn("connection lost; reconnecting", "address", current.address, "error", err)
			current, err = c.reconnect(current)
		}
		if err != nil {
			c.stop(err)
			return
		}
		c.options.Log.Info("reconnected", "address", current.address, "broker", current.session.Info().BrokerName)
	}
}

func (c *Client) receive(from *connection) error {
	ctx, cancel := context.WithCancel(c.ctx)
	defer cancel()
	c.workers.Go(func() { c.sendOutcomes(ctx, from) })
	c.workers.Go(func() { c.renewLogin(ctx, from.session) })
	c.workers.Go(func() { from.watch(ctx, c.options.LostAfter) })
	for {
		events, err := from.session.Receive(c.ctx)
		if err != nil {
			return err
		}
		c.dispatch(from, events)
	}
}

// lose detaches the consumers of a connection, and reports whether the client had ended it itself.
func (c *Client) lose(lost *connection) (left bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	lost.lost = true
	for _, consumer := range lost.consumers {
		consumer.detached()
	}
	return lost.leaving
}

// stop ends the client, and wakes all that wait for it.
func (c *Client) stop(why error) {
	c.end(why)
	c.mu.Lock()
	defer c.mu.Unlock()
	c.reconnected.Broadcast()
	for consumer := range c.consumers {
		consumer.fail(context.Cause(c.ctx))
	}
}

// hurriedRounds take about two seconds, which is time enough for a standby to take over.
const hurriedRounds = 8

func (c *Client) reconnect(lost *connection) (*connection, error) {
	last, since := lost.session.Info().BrokerName, time.Now()
	for round, retries, told := 0, c.newRetries(), false; ; round++ {
		var needed Target
		affinity := c.affinity(time.Since(since))
		if affinity != "" {
			needed.Broker = last
		}
		search := c.newSearch()
		search.hurried = round < hurriedRounds
		next, err := search.run(c.ctx, needed)
		if err == nil {
			if next.session.Info().BrokerName != last {
				c.abandon(last)
			}
			c.restore(next)
			return next, nil
		}
		if !worthRedialing(err) {
			return nil, err
		}
		if affinity != "" && !told && (c.options.Discover || sdk.ReasonOf(err) == sdk.ReasonWrongBroker) {
			told = true
			c.options.Log.Warn("waiting for the same broker or its standby", "broker", last, "has", affinity)
		}
		if retries.wait(c.ctx) {
			continue
		}
		if affinity != "" {
			return nil, sdk.Errorf(sdk.ReasonConnectionBroken, "gave up reconnecting after %v: only %s or its standby will do, since it has %s: %v",
				c.options.RetryFor, last, affinity, err)
		}
		return nil, sdk.Errorf(sdk.ReasonConnectionBroken, "gave up reconnecting after %v: %v", c.options.RetryFor, err)
	}
}

// restore makes next the client's connection. Queues and consumers come first, so that they are there for the
// replies to what is sent again.
func (c *Client) restore(next *connection) {
	c.mu.Lock()
	queues, consumers := slices.Collect(maps.Keys(c.temporaryQueues)), slices.Collect(maps.Keys(c.consumers))
	c.mu.Unlock()
	for _, name := range queues {
		if _, err := next.session.CreateQueue(c.ctx, "", name); err != nil {
			c.options.Log.Warn("temporary queue not restored", "queue", name, "error", err)
		}
	}
	var firstTries sync.WaitGroup
	for _, consumer := range consumers {
		firstTries.Add(1)
		c.workers.Go(func() { consumer.reattach(next, sync.OnceFunc(firstTries.Done)) })
	}
	firstTries.Wait()
	c.mu.Lock()
	defer c.mu.Unlock()
	c.connection = next
	c.reconnected.Broadcast()
}

// connected waits for a connection that is not known to be lost.
func (c *Client) connected(ctx context.Context) (*connection, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for {
		if c.ctx.Err() != nil {
			return nil, context.Cause(c.ctx)
		}
		if !c.connection.lost {
			return c.connection, nil
		}
		if err := c.reconnected.Wait(ctx, &c.mu); err != nil {
			return nil, err
		}
	}
}

// retrying makes a call that is safe to repeat, again after each failure that is worth retrying.
func (c *Client) retrying(ctx context.Context, call func(*connection) error) error {
	for retries := c.newRetries(); ; {
		connection, err := c.connected(ctx)
		if err != nil {
			return err
		}
		err = call(connection)
		retries.logCause(c.options.Log, err)
		if !retryable(err) || !retries.wait(ctx) {
			return err
		}
	}
}

var errLost = sdk.Errorf(sdk.ReasonConnectionBroken, "the connection to the broker was lost")
