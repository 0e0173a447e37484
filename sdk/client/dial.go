package client

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/url"
	"strings"
	"sync/atomic"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"

	"github.com/graftmq/graftmq/sdk"
	"github.com/graftmq/graftmq/sdk/internal/notify"
	"github.com/graftmq/graftmq/sdk/rpc"
)

// dialTimeout bounds connecting and logging in to one address, so that a silent one does not hide the next.
const dialTimeout = 10 * time.Second

// A connection is one session over one socket.
type connection struct {
	address string
	conn    *grpc.ClientConn
	broker  *rpc.Broker
	session sdk.Session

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

// dialAny connects to the first address that has a broker called name, or any broker if name is empty.
func (c *Client) dialAny(ctx context.Context, name string) (*connection, error) {
	var causes []string
	reason := sdk.ReasonBrokerUnavailable
	for _, address := range c.options.Addresses {
		connection, err := c.dial(ctx, address)
		if err == nil {
			found := connection.session.Info().BrokerName
			if name == "" || found == name {
				return connection, nil
			}
			_ = connection.session.Close(ctx, sdk.CloseOptions{}) // It holds nothing.
			connection.close()
			err = sdk.Errorf(sdk.ReasonWrongBroker, "the broker there is %s, not %s", found, name)
		}
		if ctx.Err() != nil {
			return nil, ctx.Err()
		}
		if !worthRedialing(err) {
			return nil, err
		}
		if !retryable(err) {
			reason = sdk.ReasonOf(err)
		}
		cause := err.Error()
		if failure, ok := errors.AsType[*sdk.Error](err); ok {
			cause = failure.Detail
		}
		causes = append(causes, fmt.Sprintf("%s (%s)", address, cause))
	}
	if reason != sdk.ReasonBrokerUnavailable {
		return nil, sdk.Errorf(reason, "cannot use %s", strings.Join(causes, " or "))
	}
	return nil, sdk.Errorf(reason, `no broker answers at %s; check the address and TLS, or start one with "graftmq serve"`,
		strings.Join(causes, " or "))
}

func worthRedialing(err error) bool {
	reason := sdk.ReasonOf(err)
	return retryable(err) || reason == sdk.ReasonWrongBroker || reason == sdk.ReasonTooManyConnections
}

func (c *Client) dial(ctx context.Context, address string) (*connection, error) {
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
		return socket, err
	}
	conn, err := grpc.NewClient("passthrough:///"+url.PathEscape(address), append(rpc.DialOptions(),
		grpc.WithTransportCredentials(security), grpc.WithContextDialer(dialer))...)
	if err != nil {
		return nil, sdk.Errorf(sdk.ReasonOptionsError, "cannot dial %s: %v", address, err)
	}
	made := &connection{
		address: address, conn: conn, broker: rpc.NewBroker(conn),
		consumers: map[sdk.ConsumerID]*Consumer{}, endedEarly: map[sdk.ConsumerID]error{},
	}
	ctx, cancel := context.WithTimeout(ctx, dialTimeout)
	defer cancel()
	made.session, err = made.broker.Connect(ctx, sdk.ConnectOptions{
		User: c.options.User, Password: c.options.Password, Application: c.options.Application,
		ClientID: c.id, Takeover: true,
	})
	if err == nil {
		return made, nil
	}
	made.close()
	if ctx.Err() != nil {
		return nil, sdk.Errorf(sdk.ReasonBrokerUnavailable, "no answer within %v", dialTimeout)
	}
	if failure := unreachable.Load(); failure != nil {
		return nil, sdk.Errorf(sdk.ReasonBrokerUnavailable, "%v", failure.Err)
	}
	return nil, err
}
