package client

import (
	"cmp"
	"context"

	"github.com/graftmq/graftmq/sdk"
)

// Unsubscribe deletes a named subscription with its backlog, and ends this client's consumers of it.
func (c *Client) Unsubscribe(ctx context.Context, name string) error {
	connection, err := c.connected(ctx)
	if err != nil {
		return err
	}
	if err := connection.session.Unsubscribe(ctx, name); err != nil {
		return err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	for consumer := range c.consumers {
		if consumer.name == name {
			// There is nothing left to acknowledge.
			consumer.known.clear()
			consumer.unconfirmed = 0
			consumer.fail(sdk.Errorf(sdk.ReasonNoSubscription, "subscription %q has been unsubscribed", name))
		}
	}
	return nil
}

// TemporaryQueue makes a queue that ends with the client, as for replies, and returns its name. After a
// reconnection it has the same name, and is empty.
func (c *Client) TemporaryQueue(ctx context.Context) (name string, err error) {
	err = c.retrying(ctx, func(connection *connection) error {
		if name, err = connection.session.CreateQueue(ctx, "", ""); err != nil {
			return err
		}
		c.mu.Lock()
		defer c.mu.Unlock()
		if connection.lost {
			return errLost
		}
		c.temporaryQueues[name] = struct{}{}
		return nil
	})
	return name, err
}

// DeleteQueue deletes a temporary or other dynamic queue, with its messages.
func (c *Client) DeleteQueue(ctx context.Context, name string) error {
	connection, err := c.connected(ctx)
	if err != nil {
		return err
	}
	if err := connection.session.DeleteQueue(ctx, name); err != nil {
		return err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	delete(c.temporaryQueues, name)
	return nil
}

// Command runs one MQSC command and returns its whole reply. If the command fails, so does Command, with the
// reply's reason and message. It is not repeated after ReasonConnectionBroken, since it may have run.
func (c *Client) Command(ctx context.Context, text string) (sdk.Reply, error) {
	var whole sdk.Reply
	err := c.StreamCommand(ctx, text, func(part sdk.Reply) error {
		part.Warnings, part.Objects = append(whole.Warnings, part.Warnings...), append(whole.Objects, part.Objects...)
		whole = part
		return nil
	})
	if err == nil && !whole.OK {
		err = &sdk.Error{Reason: cmp.Or(whole.Reason, sdk.ReasonCommandFailed), Detail: whole.Message}
	}
	return whole, err
}

// StreamCommand is [Client.Command] for a long DISPLAY: it calls reply with each part as it comes. A command that
// fails is a reply and no error.
func (c *Client) StreamCommand(ctx context.Context, text string, reply func(sdk.Reply) error) error {
	connection, err := c.connected(ctx)
	if err != nil {
		return err
	}
	return connection.session.Command(ctx, text, reply)
}
