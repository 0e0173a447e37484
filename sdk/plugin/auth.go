package plugin

import (
	"context"

	"google.golang.org/grpc"

	"github.com/graftmq/graftmq/sdk"
	"github.com/graftmq/graftmq/sdk/internal/logins"
	"github.com/graftmq/graftmq/sdk/internal/pb"
	"github.com/graftmq/graftmq/sdk/internal/spans"
)

// ServeAuth runs an auth plugin. A panic in Authenticate fails that one login.
func ServeAuth(newAuthenticator func(sdk.Environment) (sdk.Authenticator, error)) {
	l := &lifecycle{kind: "auth"}
	l.serve(&authService{create: newAuthenticator})
}

type authService struct {
	pb.UnimplementedAuthenticatorServer
	create        func(sdk.Environment) (sdk.Authenticator, error)
	authenticator sdk.Authenticator
}

func (s *authService) register(server *grpc.Server) { pb.RegisterAuthenticatorServer(server, s) }

func (s *authService) start(env sdk.Environment, _ *spans.Tracer) (err error) {
	s.authenticator, err = s.create(env)
	return err
}

func (s *authService) stop() error { return logins.Close(s.authenticator) }

func (s *authService) Authenticate(ctx context.Context, request *pb.AuthenticateRequest) (*pb.AuthenticateResponse, error) {
	answer, err := logins.Ask(ctx, s.authenticator, logins.CredentialsFromProto(request))
	if err != nil {
		return &pb.AuthenticateResponse{Problem: problem(err)}, nil
	}
	return logins.AnswerToProto(answer), nil
}
