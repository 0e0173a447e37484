// Package client connects a Go application to a GraftMQ broker.
//
// A [Client] pipelines what it sends, keeps its consumers supplied, and reconnects by itself. Across a lost
// connection or a broker's crash it sends each message once and in order, and does not hand over again a message
// that the application has acknowledged or still holds.
//
// Errors carry an [sdk.Reason]: test for one with errors.Is(err, sdk.ReasonQueueFull).
package client

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/tls"
	"errors"
	"log/slog"
	"maps"
	"net"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"github.com/graftmq/graftmq/sdk"
	"github.com/graftmq/graftmq/sdk/internal/notify"
)

// Options say where the broker is and how to use it. The zero Options reach a broker on this machine.
type Options struct {
	// Addresses are tried in order, each as HOST:PORT. The default is 127.0.0.1:1414.
	Addresses []string
	// Discover adds to Addresses those of the other members of a broker's clusters, learned at each connection.
	Discover bool
	// Require passes over all other brokers, and Prefer does so unless none of its own answers. Either implies Discover.
	Require, Prefer Target
	// LocalPoints keeps puts, gets and replies to the connected broker's own point of each partitioned queue.
	LocalPoints bool
	// TLS, if set, encrypts the connection. A certificate in it can stand in for a login.
	TLS *tls.Config
	// Dial, if set, makes each connection to an address in place of a plain TCP dial. TLS runs over what it returns.
	Dial func(ctx context.Context, address string) (net.Conn, error)

	User     string
	Password string
	// Token, if set, gives a token to log in with in place of Password. It is called for each connection, and again whenever
	// half of the login's remaining time has passed, so that the session outlasts its tokens. It may return the same token
	// until it has a newer one.
	Token func(ctx context.Context) (string, error)
	// Application is shown to administrators and consumers. The default is the program's file name.
	Application string

	// RetryFor bounds how long the client tries to reconnect, and to resend a message whose failure is
	// [sdk.Reason.Retryable]. The default is two minutes; a negative one never retries. The broker recognises a
	// resend for an hour by default.
	RetryFor time.Duration
	// LostAfter is how long a broker may be silent before it counts as lost. The default is four seconds.
	LostAfter time.Duration
	// MaxInFlight is how many messages may be unanswered before sending blocks. The default is 4,096.
	MaxInFlight int
	// Log, if set, is told when the connection is lost and regained.
	Log *slog.Logger
}

func (o Options) withDefaults() (Options, error) {
	o.Addresses = slices.Clone(o.Addresses)
	if len(o.Addresses) == 0 {
		o.Addresses = []string{"127.0.0.1:1414"}
	}
	for _, address := range o.Addresses {
		if _, port, err := net.SplitHostPort(address); err != nil || port == "" {
			return o, sdk.Errorf(sdk.ReasonOptionsError, "the address %q is not HOST:PORT, such as 127.0.0.1:1414", address)
		}
	}
	if o.MaxInFlight < 0 {
		return o, sdk.Errorf(sdk.ReasonOptionsError, "MaxInFlight is %d, and must not be negative", o.MaxInFlight)
	}
	if o.LostAfter = cmp.Or(o.LostAfter, 4*time.Second); o.LostAfter < minLostAfter {
		return o, sdk.Errorf(sdk.ReasonOptionsError, "LostAfter is %v, and must be at least %v", o.LostAfter, minLostAfter)
	}
	o.Require.Labels, o.Prefer.Labels = maps.Clone(o.Require.Labels), maps.Clone(o.Prefer.Labels)
	o.Discover = o.Discover || !o.Require.any() || !o.Prefer.any()
	if o.Application == "" && len(os.Args) > 0 {
		o.Application = filepath.Base(os.Args[0])
	}
	o.RetryFor = cmp.Or(o.RetryFor, 2*time.Minute)
	o.MaxInFlight = cmp.Or(o.MaxInFlight, 4096)
	o.Log = cmp.Or(o.Log, slog.New(slog.DiscardHandler))
	return o, nil
}

// A Client is a connection to a broker that outlives network failures. It is safe for concurrent use.
type Client struct {
	options Options
	// id lets a new session end the one before it, which the broker may not yet know to be lost.
	id string
	// ctx ends with the client, and its cause is why.
	ctx     context.Context
	end     context.CancelCauseFunc
	workers sync.WaitGroup
	sender  *sender
	// members and silentAddress belong to whoever dials: Connect, and then stayConnected.
	members       []sdk.Member
	silentAddress string

	// mu also guards the consumers and their deliveries.
	mu sync.Mutex
	// connection is the latest, which may be lost.
	connection      *connection
	reconnected     notify.Cond
	consumers       map[*Consumer]struct{}
	temporaryQueues map[string]struct{}
	committing      int
	// commits numbers the transactions, as id's.
	commits uint64
}

// Connect logs in to the first broker that answers and will do. It goes through the addresses once, and then fails with
// ReasonBrokerUnavailable, or ReasonWrongBroker if only brokers outside Options.Require answered. ctx bounds only the call.
func Connect(ctx context.Context, options Options) (*Client, error) {
	options, err := options.withDefaults()
	if err != nil {
		return nil, err
	}
	c := &Client{options: options, id: newID(), consumers: map[*Consumer]struct{}{}, temporaryQueues: map[string]struct{}{}}
	if c.connection, err = c.dialFirst(ctx); err != nil {
		return nil, err
	}
	c.ctx, c.end = context.WithCancelCause(context.Background())
	c.sender = newSender(c)
	c.workers.Go(c.stayConnected)
	c.workers.Go(c.sender.run)
	return c, nil
}

// newID has 80 random bits. It is short because a publisher's travels with every message.
func newID() string { return rand.Text()[:16] }

// Info describes the current session, or the last if the client is reconnecting.
func (c *Client) Info() sdk.SessionInfo {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.connection.session.Info()
}

// Address is where the client is connected, or last was.
func (c *Client) Address() string {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.connection.address
}

// Close flushes, closes the consumers, and says goodbye to the broker. If it returns nil, every message sent was
// answered and every acknowledgement is on disk. The client is closed whatever it returns, also when ctx ends
// first. Closing again does nothing.
func (c *Client) Close(ctx context.Context) error {
	failures := []error{c.Flush(ctx)}
	c.mu.Lock()
	consumers := slices.Collect(maps.Keys(c.consumers))
	c.mu.Unlock()
	for _, consumer := range consumers {
		failures = append(failures, consumer.Close(ctx))
	}

	c.mu.Lock()
	last := c.connection
	last.leaving = true
	c.mu.Unlock()
	// All that matters has been confirmed above. Without a goodbye the broker takes the session as lost.
	_ = last.session.Close(ctx, sdk.CloseOptions{})
	c.end(errClosed)
	c.workers.Wait()
	return errors.Join(slices.Compact(failures)...)
}

var errClosed = sdk.Errorf(sdk.ReasonSessionClosed, "the client is closed")
