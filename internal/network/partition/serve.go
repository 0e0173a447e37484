package partition

import (
	"context"

	"github.com/graftmq/graftmq/internal/network"
	"github.com/graftmq/graftmq/sdk"
	"github.com/graftmq/graftmq/sdk/rpc"
)

// getStream carries the session protocol, so a remote get has a client's flow control and guarantees.
const getStream network.Stream[frame, frame] = "points.get"

// getProtocol is how DISPLAY CONN shows a session that takes messages for a consumer elsewhere.
const getProtocol = "remote-get"

type frame []byte

func (rc *frame) MarshalBinary() ([]byte, error) { return *rc, nil }

func (rc *frame) UnmarshalBinary(data []byte) error {
	*rc = data
	return nil
}

type carrier struct{ pipe *network.Pipe[frame, frame] }

func (c carrier) Send(data []byte) error   { return c.pipe.Send(data) }
func (c carrier) Receive() ([]byte, error) { return c.pipe.Receive() }

func (s *service) serveGet(ctx context.Context, from network.Peer, pipe *network.Pipe[frame, frame]) error {
	return rpc.Serve(ctx, carrier{pipe}, pointBroker{s, from})
}

// A pointBroker is this broker as another member's remote get reaches it.
type pointBroker struct {
	*service
	peer network.Peer
}

func (b pointBroker) Connect(ctx context.Context, asked sdk.ConnectOptions) (sdk.Session, error) {
	s, err := b.node.Broker().Connect(ctx, b.peer.Principal, sessionOptions(b.peer.Name, asked.ClientID, asked.Application))
	if err != nil {
		return nil, err
	}
	return pointSession{participant{s, b.service, partyOf(b.peer)}, b}, nil
}

// sessionOptions make a new session take over from the previous one of the same remote consumer, or of the same client
// before it reconnected. The point may not have noticed that the old session is lost, and would go on holding its messages.
func sessionOptions(broker, consumerID, application string) sdk.ConnectOptions {
	return sdk.ConnectOptions{
		Protocol: getProtocol, RemoteAddress: broker, Application: application,
		ClientID: broker + "/" + consumerID, Takeover: true, LocalPoints: true,
	}
}

// A pointSession may only consume, and only from the queues that its broker shares with the peer.
type pointSession struct {
	participant
	broker pointBroker
}

func (s pointSession) Consume(ctx context.Context, from sdk.Source, options sdk.ConsumerOptions) (sdk.ConsumerID, error) {
	if b := s.broker; !b.shares(b.peer, from.Queue) {
		return 0, sdk.Errorf(sdk.ReasonUnknownObject, "%s has no point of %.60q in a cluster that it shares with %s", b.node.Name(), from.Queue, b.peer.Name)
	}
	return s.Session.Consume(ctx, from, options)
}

var errOnlyGets = sdk.Errorf(sdk.ReasonNotAuthorized, "a remote get can only consume")

func (pointSession) Send(_ context.Context, batch []sdk.Send, done func([]sdk.Result)) {
	results := make([]sdk.Result, len(batch))
	for i := range results {
		results[i].Err = errOnlyGets
	}
	if done != nil {
		done(results)
	}
}

func (pointSession) Subscribe(context.Context, sdk.Subscription, sdk.ConsumerOptions) (sdk.Subscribed, error) {
	return sdk.Subscribed{}, errOnlyGets
}

func (pointSession) Inspect(context.Context, string) (sdk.Subscription, error) {
	return sdk.Subscription{}, errOnlyGets
}

func (pointSession) Resolve(context.Context, sdk.Destination) (sdk.Destination, error) {
	return sdk.Destination{}, errOnlyGets
}

func (pointSession) CreateQueue(context.Context, string, string) (string, error) {
	return "", errOnlyGets
}

func (pointSession) Unsubscribe(context.Context, string) error                    { return errOnlyGets }
func (pointSession) DeleteQueue(context.Context, string) error                    { return errOnlyGets }
func (pointSession) Command(context.Context, string, func(sdk.Reply) error) error { return errOnlyGets }
