package client

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"net/url"
	"sync/atomic"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"

	"github.com/graftmq/graftmq/sdk"
	"github.com/graftmq/graftmq/sdk/internal/notify"
	"github.com/graftmq/graftmq/sdk/rpc"
)

// dialTimeout bounds connecting and logging in to one address.
const dialTimeout = 10 * time.Second

// A connection is one session over one socket.
type connection struct {
	address string
	// dial is nil for plain TCP.
	dial func(context.Context, string) (net.Conn, error)
	// conn is the socket, or the gRPC connection over it.
	conn    io.Closer
	broker  *rpc.Broker
	session sdk.Session
	// heard is set when bytes arrive, listening while they are waited for, and silent once none have for too long.
	heard, listening, silent atomic.Bool
	// unreachable is why no socket could be made. gRPC buries that in several layers of its own words.
	unreachable atomic.Pointer[net.OpError]

	// The client's mutex guards the rest.
	lost, leaving bool
	consumers     map[sdk.ConsumerID]*Consumer
	// unsent are deliveries whose outcome waits to be sent.
	unsent    []*Delivery
	hasUnsent notify.Cond
	// endedEarly has the consumers that the broker ended before the answer that named them was handled.
	endedEarly map[sdk.ConsumerID]error
}

// close returns once every call on the connection has been answered or has failed.
func (c *connection) close() {
	c.broker.Close()
	_ = c.conn.Close() // It fails only if it is closed already.
}

// leave ends a connection that holds nothing.
func (c *connection) leave(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	_ = c.session.Close(ctx, sdk.CloseOptions{}) // Closing the socket does as well.
	c.close()
}

// dial gives up on an address that has sent nothing at all within patience.
func (c *Client) dial(ctx context.Context, address string, patience time.Duration) (*connection, error) {
	made := &connection{address: address, dial: c.options.Dial, consumers: map[sdk.ConsumerID]*Consumer{}, endedEarly: map[sdk.ConsumerID]error{}}
	password, err := c.password(ctx)
	if err != nil {
		return nil, err
	}
	ctx, giveUp := context.WithCancelCause(ctx)
	defer giveUp(nil)
	defer time.AfterFunc(dialTimeout, func() {
		giveUp(sdk.Errorf(sdk.ReasonBrokerUnavailable, "no answer within %v", dialTimeout))
	}).Stop()
	defer time.AfterFunc(patience, func() {
		if !made.heard.Load() {
			giveUp(silence(patience))
		}
	}).Stop()
	if err = made.open(ctx, c.options.TLS); err == nil {
		made.session, err = made.broker.Connect(ctx, sdk.ConnectOptions{
			User: c.options.User, Password: password, Application: c.options.Application,
			ClientID: c.id, Takeover: true,
			LocalPoints: c.options.LocalPoints, Discover: c.options.Discover, Heartbeat: c.options.LostAfter / beats,
		})
		if err == nil {
			return made, nil
		}
		made.close()
	}
	if ctx.Err() != nil {
		return nil, context.Cause(ctx)
	}
	if failure := made.unreachable.Load(); failure != nil {
		return nil, sdk.Errorf(sdk.ReasonBrokerUnavailable, "%v", failure.Err)
	}
	return nil, err
}

// open tries bare frames first, and then gRPC. A proxy on the way may pass only gRPC, and gRPC also explains a failure
// of TLS better.
func (c *connection) open(ctx context.Context, config *tls.Config) error {
	security, expected := insecure.NewCredentials(), c.address
	if config != nil {
		// The handshake checks the name that it is given, whatever the settings say.
		security, expected = credentials.NewTLS(config), cmp.Or(config.ServerName, c.address)
	}
	socket, err := c.dialSocket(ctx, c.address)
	if err != nil {
		return sdk.Errorf(sdk.ReasonBrokerUnavailable, "%v", err)
	}
	stillWanted := context.AfterFunc(ctx, func() { socket.Close() })
	secured, _, err := security.ClientHandshake(ctx, expected, socket)
	if err == nil {
		c.broker, err = rpc.Greet(secured)
	}
	if stillWanted() && err == nil {
		c.conn = socket
		return nil
	}
	socket.Close()
	conn, err := grpc.NewClient("passthrough:///"+url.PathEscape(c.address), append(rpc.DialOptions(),
		grpc.WithTransportCredentials(security), grpc.WithContextDialer(c.dialSocket))...)
	if err != nil {
		return sdk.Errorf(sdk.ReasonOptionsError, "cannot dial %s: %v", c.address, err)
	}
	c.conn, c.broker = conn, rpc.NewBroker(conn)
	return nil
}

func (c *connection) dialSocket(ctx context.Context, _ string) (socket net.Conn, err error) {
	if c.dial != nil {
		socket, err = c.dial(ctx, c.address)
	} else {
		socket, err = new(net.Dialer).DialContext(ctx, "tcp", c.address)
	}
	if failure, ok := errors.AsType[*net.OpError](err); ok {
		c.unreachable.Store(failure)
	}
	if err != nil {
		return nil, err
	}
	return monitoredSocket{socket, c}, nil
}
