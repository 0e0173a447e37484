package host

import (
	"context"
	"errors"
	"fmt"
	"net"
	"path/filepath"

	"google.golang.org/grpc"
	"google.golang.org/grpc/status"

	"github.com/graftmq/graftmq/sdk"
	"github.com/graftmq/graftmq/sdk/internal/pb"
	"github.com/graftmq/graftmq/sdk/internal/wire"
	"github.com/graftmq/graftmq/sdk/rpc"
)

type remoteTransport struct {
	process *Process
	client  pb.TransportClient
}

// newRemoteTransport asks for routes, since that is how a connector is known.
func newRemoteTransport(ctx context.Context, p *Process) (sdk.Transport, error) {
	t := &remoteTransport{process: p, client: pb.NewTransportClient(p.conn)}
	switch _, err := t.client.Routes(ctx, &pb.RoutesRequest{}); {
	case unimplemented(err):
		return t, nil
	case err != nil:
		return nil, p.callError(ctx, err)
	}
	return remoteConnector{t}, nil
}

type remoteConnector struct{ *remoteTransport }

func (c remoteConnector) Routes(ctx context.Context) ([]sdk.Route, error) {
	response, err := c.client.Routes(ctx, &pb.RoutesRequest{})
	if err != nil {
		return nil, c.process.callError(ctx, err)
	}
	if response.Problem != "" {
		return nil, errors.New(response.Problem)
	}
	var routes []sdk.Route
	for _, r := range response.Routes {
		routes = append(routes, sdk.Route{
			Name: r.Name, From: r.From, To: r.To, Address: r.Address, State: sdk.RouteState(r.State), Since: wire.TimeFromProto(r.Since),
			LastError: r.LastError, Carried: r.Carried, Rejected: r.Rejected, Looped: r.Looped, Failures: r.Failures,
		})
	}
	return routes, nil
}

func (t *remoteTransport) Listen(ctx context.Context) ([]string, error) {
	limit := t.process.limits.start
	ctx, cancel := context.WithTimeoutCause(ctx, limit, fmt.Errorf("the plugin did not listen within %v", limit))
	defer cancel()
	response, err := t.client.Listen(ctx, &pb.ListenRequest{})
	if err != nil {
		return nil, t.process.callError(ctx, err)
	}
	if response.Problem != "" {
		return nil, errors.New(response.Problem)
	}
	for _, address := range response.Addresses {
		if _, _, err := net.SplitHostPort(address); err != nil {
			return nil, t.process.nonsense("it listens on %q, which is not HOST:PORT", address)
		}
	}
	return response.Addresses, nil
}

// Serve offers broker on two sockets that only this user can reach: one with gRPC, and one without. Sessions that are
// open when it returns are lost.
func (t *remoteTransport) Serve(ctx context.Context, broker sdk.Broker) error {
	if ctx.Err() != nil {
		return t.process.Stop()
	}
	socket := filepath.Join(t.process.child.socketDir, "broker")
	listener, err := net.Listen("unix", socket)
	if err != nil {
		return err
	}
	server := grpc.NewServer(append(rpc.ServerOptions(), grpc.WaitForHandlers(true))...)
	rpc.Register(server, broker)
	go func() { _ = server.Serve(listener) }() // The plugin reports a broker that it cannot reach.
	defer server.Stop()

	framesSocket := filepath.Join(t.process.child.socketDir, "frames")
	stopFrames, err := t.serveFrames(framesSocket, broker)
	if err != nil {
		return err
	}
	defer stopFrames()

	defer context.AfterFunc(ctx, func() { _ = t.process.Stop() })() // Its error is returned below.
	life := t.process.child.life
	response, err := t.client.Serve(life, &pb.ServeRequest{BrokerSocket: socket, FramesSocket: framesSocket})
	switch {
	case response.GetProblem() != "":
		return errors.New(response.Problem)
	case ctx.Err() != nil:
		return t.process.Stop()
	case err != nil:
		return t.process.callError(life, err)
	}
	return nil
}

func (t *remoteTransport) serveFrames(path string, broker sdk.Broker) (stop func(), _ error) {
	listener, err := net.ListenUnix("unix", &net.UnixAddr{Name: path})
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithCancel(context.Background())
	stopped := make(chan struct{})
	go func() {
		defer close(stopped)
		nonsense := func(err error) { _ = t.process.nonsense("%s", status.Convert(err).Message()) } // Serve returns it.
		if err := rpc.ServeLocal(ctx, listener, broker, nonsense); err != nil {
			t.process.child.fail(fmt.Errorf("the plugin was killed: the broker could not accept its stream: %w", err))
		}
	}()
	return func() { cancel(); <-stopped }, nil
}
