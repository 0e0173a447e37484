package client

import (
	"context"

	"github.com/graftmq/graftmq/sdk"
)

// Publish publishes m on m.Topic, and returns once the broker has accepted it: for a persistent message, once it
// is on disk. If the topic has DEFPRESP(ASYNC), only the first call waits, and [Client.Flush] reports failures.
func (c *Client) Publish(ctx context.Context, m sdk.Message) error {
	return c.sendAsDefined(ctx, &sdk.Send{Message: m})
}

// Put is [Client.Publish] for a queue.
func (c *Client) Put(ctx context.Context, queue string, m sdk.Message) error {
	if queue == "" {
		return errNoQueue
	}
	return c.sendAsDefined(ctx, &sdk.Send{Message: m, Queue: queue})
}

var errNoQueue = sdk.Errorf(sdk.ReasonNameError, "the queue's name is empty")

func (c *Client) sendAsDefined(ctx context.Context, s *sdk.Send) error {
	if c.sender.isAsync(s) {
		return c.sender.add(ctx, s, nil)
	}
	result, err := c.Send(ctx, *s)
	if result.Async {
		c.sender.markAsync(s)
	}
	return err
}

// Send publishes or puts with all the options of s, and always waits for the result. The error is the result's,
// or ctx's: the message may then still be sent.
func (c *Client) Send(ctx context.Context, s sdk.Send) (sdk.Result, error) {
	answered := make(chan sdk.Result, 1)
	if err := c.sender.add(ctx, &s, func(r sdk.Result) { answered <- r }); err != nil {
		return sdk.Result{Err: err}, err
	}
	select {
	case result := <-answered:
		return result, result.Err
	case <-ctx.Done():
		return sdk.Result{Err: ctx.Err()}, ctx.Err()
	}
}

// SendAsync queues s, to go in one batch with whatever else is waiting. It blocks while Options.MaxInFlight
// messages are unanswered, and ctx bounds only that. The caller must not change the body or properties afterwards.
//
// Unless SendAsync fails, done is called once with the result, in the order of sending. It holds up the whole
// connection, so it must be quick and must not wait for the client. If done is nil, [Client.Flush] reports a failure.
func (c *Client) SendAsync(ctx context.Context, s sdk.Send, done func(sdk.Result)) error {
	return c.sender.add(ctx, &s, done)
}

// Flush waits until every message sent so far has its result. It returns the first failure since the last Flush
// that nobody else was told of.
func (c *Client) Flush(ctx context.Context) error {
	if err := c.sender.wait(ctx); err != nil {
		return err
	}
	return c.sender.takeFailure()
}
