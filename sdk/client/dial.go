package client

import (
	"context"
	"errors"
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
	conn    *grpc.ClientConn
	broker  *rpc.Broker
	session sdk.Session
	// heard is set when bytes arrive, and silent once none have for too long.
	heard, silent atomic.Bool

	// The client's mutex guards the rest.
	lost, leaving bool
	consumers     map[sdk.ConsumerID]*Consumer
	// unsent are deliveries whose outcome waits to be sent.
	unsent    []*Delivery
	hasUnsent notify.Signal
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
	made := &connection{address: address, consumers: map[sdk.ConsumerID]*Consumer{}, endedEarly: map[sdk.ConsumerID]error{}}
	security := insecure.NewCredentials()
	if c.options.TLS != nil {
		security = credentials.NewTLS(c.options.TLS)
	}
	// gRPC buries the plain cause, such as "connection refused", in several layers of its own words.
	var unreachable atomic.Pointer[net.OpError]
	dialer := func(ctx context.Context, _ string) (net.Conn, error) {
		socket, err := new(net.Dialer).DialContext(ctx, "tcp", address)
		if failure, ok := errors.AsType[*net.OpError](err); ok {
			unreachable.Store(failure)
		}
		if err != nil {
			return nil, err
		}
		return heardSocket{socket, &made.heard}, nil
	}
	conn, err := grpc.NewClient("passthrough:///"+url.PathEscape(address), append(rpc.DialOptions(),
		grpc.WithTransportCredentials(security), grpc.WithContextDialer(dialer))...)
	if err != nil {
		return nil, sdk.Errorf(sdk.ReasonOptionsError, "cannot dial %s: %v", address, err)
	}
	made.conn, made.broker = conn, rpc.NewBroker(conn)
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
	made.session, err = made.broker.Connect(ctx, sdk.ConnectOptions{
		User: c.options.User, Password: c.options.Password, Application: c.options.Application,
		ClientID: c.id, Takeover: true,
		LocalPoints: c.options.LocalPoints, Discover: c.options.Discover, Heartbeat: c.options.LostAfter / beats,
	})
	if err == nil {
		return made, nil
	}
	made.close()
	if ctx.Err() != nil {
		return nil, context.Cause(ctx)
	}
	if failure := unreachable.Load(); failure != nil {
		return nil, sdk.Errorf(sdk.ReasonBrokerUnavailable, "%v", failure.Err)
	}
	return nil, err
}
