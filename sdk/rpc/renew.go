package rpc

import (
	"context"
	"time"

	"github.com/graftmq/graftmq/sdk"
	"github.com/graftmq/graftmq/sdk/internal/pb"
)

// Renew implements [sdk.Renewer].
func (s *session) Renew(ctx context.Context, password string) (time.Duration, error) {
	answer, err := s.ask(ctx, &pb.Request{Kind: &pb.Request_Renew{Renew: password}}, nil)
	return time.Duration(answer.GetLoginValidFor()), err
}

func (s *servedSession) renew(ctx context.Context, password string, answer *pb.Response) error {
	renewer, can := s.session.(sdk.Renewer)
	if !can {
		return sdk.Errorf(sdk.ReasonOptionsError, "only a session of the native listener can renew its login; connect again")
	}
	validFor, err := renewer.Renew(ctx, password)
	answer.Kind = &pb.Response_LoginValidFor{LoginValidFor: int64(validFor)}
	return err
}
