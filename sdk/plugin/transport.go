package plugin

import (
	"context"
	"net"
	"strings"
	"sync"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"

	"github.com/graftmq/graftmq/sdk"
	"github.com/graftmq/graftmq/sdk/internal/pb"
	"github.com/graftmq/graftmq/sdk/internal/spans"
	"github.com/graftmq/graftmq/sdk/internal/wire"
	"github.com/graftmq/graftmq/sdk/rpc"
	"github.com/graftmq/graftmq/sdk/transit"
)

type transportService struct {
	pb.UnimplementedTransportServer
	create    func(sdk.Environment) (sdk.Transport, error)
	transport sdk.Transport
	// connector is nil unless the transport is one.
	connector sdk.Connector

	ctx    context.Context
	cancel context.CancelFunc
	// serving is held for as long as the transport's Serve runs.
	serving sync.Mutex
}

func newTransportService(create func(sdk.Environment) (sdk.Transport, error)) *transportService {
	s := &transportService{create: create}
	s.ctx, s.cancel = context.WithCancel(context.Background())
	return s
}

func (s *transportService) register(server *grpc.Server) { pb.RegisterTransportServer(server, s) }

func (s *transportService) start(env sdk.Environment, tracer *spans.Tracer) (err error) {
	s.transport, err = s.create(env)
	s.connector, _ = s.transport.(sdk.Connector)
	s.transport = transit.Transport(tracer.Transport(s.transport), env)
	return err
}

func (s *transportService) stop() error {
	s.cancel()
	s.serving.Lock()
	defer s.serving.Unlock()
	return nil
}

func (s *transportService) Listen(ctx context.Context, _ *pb.ListenRequest) (*pb.ListenResponse, error) {
	addresses, err := s.transport.Listen(ctx)
	return &pb.ListenResponse{Addresses: addresses, Problem: problem(err)}, nil
}

func (s *transportService) Routes(ctx context.Context, request *pb.RoutesRequest) (*pb.RoutesResponse, error) {
	if s.connector == nil {
		return s.UnimplementedTransportServer.Routes(ctx, request)
	}
	routes, err := s.connector.Routes(ctx)
	response := &pb.RoutesResponse{Problem: problem(err)}
	for _, r := range routes {
		// An error may quote a peer, and protobuf refuses a string that is not UTF-8.
		response.Routes = append(response.Routes, &pb.Route{
			Name: r.Name, From: r.From, To: r.To, Address: r.Address, State: string(r.State), Since: wire.TimeToProto(r.Since),
			LastError: strings.ToValidUTF8(r.LastError, "?"), Carried: r.Carried, Rejected: r.Rejected, Looped: r.Looped, Failures: r.Failures,
		})
	}
	return response, nil
}

func (s *transportService) Serve(_ context.Context, request *pb.ServeRequest) (*pb.ServeResponse, error) {
	s.serving.Lock()
	defer s.serving.Unlock()
	if request.FramesSocket != "" {
		return s.serve(rpc.NewLocalBroker(request.FramesSocket)), nil
	}
	conn, err := grpc.NewClient("passthrough:broker", append(rpc.DialOptions(),
		grpc.WithTransportCredentials(insecure.NewCredentials()),
		grpc.WithContextDialer(func(ctx context.Context, _ string) (net.Conn, error) {
			return new(net.Dialer).DialContext(ctx, "unix", request.BrokerSocket)
		}))...)
	if err != nil {
		return nil, err
	}
	defer conn.Close()
	return s.serve(rpc.NewBroker(conn)), nil
}

func (s *transportService) serve(broker *rpc.Broker) *pb.ServeResponse {
	defer broker.Close()
	return &pb.ServeResponse{Problem: problem(s.transport.Serve(s.ctx, broker))}
}
