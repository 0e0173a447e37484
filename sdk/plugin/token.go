package plugin

import (
	"context"
	"crypto/subtle"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	"github.com/graftmq/graftmq/sdk/internal/handshake"
)

// requireToken admits only the broker. On Windows go-plugin listens on a TCP port, which any local user can reach.
func requireToken(token string) []grpc.ServerOption {
	check := func(ctx context.Context) error {
		given := metadata.ValueFromIncomingContext(ctx, handshake.TokenMetadata)
		if len(given) != 1 || subtle.ConstantTimeCompare([]byte(given[0]), []byte(token)) != 1 {
			return status.Error(codes.Unauthenticated, "only the broker that started this plugin may call it")
		}
		return nil
	}
	return []grpc.ServerOption{
		grpc.UnaryInterceptor(func(ctx context.Context, request any, _ *grpc.UnaryServerInfo, next grpc.UnaryHandler) (any, error) {
			if err := check(ctx); err != nil {
				return nil, err
			}
			return next(ctx, request)
		}),
		grpc.StreamInterceptor(func(server any, stream grpc.ServerStream, _ *grpc.StreamServerInfo, next grpc.StreamHandler) error {
			if err := check(stream.Context()); err != nil {
				return err
			}
			return next(server, stream)
		}),
	}
}
