package host

import (
	"context"
	"errors"
	"fmt"
	"net"
	"path/filepath"

	"google.golang.org/grpc"

	"github.com/graftmq/graftmq/sdk"
	"github.com/graftmq/graftmq/sdk/internal/pb"
	"github.com/graftmq/graftmq/sdk/rpc"
)

type remoteTransport struct {
	process *Process
	client  pb.TransportClient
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

// Serve offers broker on a socket that only this user can reach. Sessions that are open when it returns are lost.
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

	defer context.AfterFunc(ctx, func() { _ = t.process.Stop() })() // Its error is returned below.
	life := t.process.child.life
	response, err := t.client.Serve(life, &pb.ServeRequest{BrokerSocket: socket})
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
