package server

import (
	"context"
	"path/filepath"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/peer"

	"github.com/graftmq/graftmq/internal/control"
	"github.com/graftmq/graftmq/internal/network/link"
	"github.com/graftmq/graftmq/sdk"
	"github.com/graftmq/graftmq/sdk/host"
	"github.com/graftmq/graftmq/sdk/rpc"
	"github.com/graftmq/graftmq/sdk/transit"
)

// farewell is how long native clients have, at shutdown, to read their last answers and hang up.
const farewell = 500 * time.Millisecond

func (s *Server) newNative(security credentials.TransportCredentials) *rpc.Server {
	budget := transit.NewBudget(ShareMemory(s.config).nativePort, filepath.Join(s.config.DataDir, string(host.Transport), nativeProtocol))
	native := rpc.NewServer(rpc.WithBudget(nativeBroker{s}, budget), security, grpc.ConnectionTimeout(10*time.Second))
	control.Register(leasingRegistrar{native}, s.controlLogin, s.controlHandlers()...)
	s.dismissPeers = link.Register(native, s.dialer.Security, s.servePeer)
	return native
}

func (s *Server) stopNative() {
	s.dismissPeers()
	cutOff := time.AfterFunc(farewell, s.native.Stop)
	defer cutOff.Stop()
	s.native.GracefulStop()
}

// A nativeBroker is the broker as its native clients reach it.
type nativeBroker struct{ server *Server }

func (b nativeBroker) Connect(ctx context.Context, options sdk.ConnectOptions) (session sdk.Session, err error) {
	options, ownAccount := withPeer(ctx, options), isOwnAccount(ctx)
	err = b.server.logInSocket(ctx, options, ownAccount, func() (err error) {
		session, err = b.server.openSession(ctx, options, ownAccount, nil)
		return err
	})
	if err == nil {
		noteLogin(ctx)
	}
	return session, err
}

// withPeer replaces what a client claims about its connection with what the listener saw.
func withPeer(ctx context.Context, options sdk.ConnectOptions) sdk.ConnectOptions {
	options.Protocol, options.RemoteAddress, options.Certificate = nativeProtocol, "", nil
	if from, ok := peer.FromContext(ctx); ok {
		options.RemoteAddress = from.Addr.String()
		if tls, ok := from.AuthInfo.(credentials.TLSInfo); ok && len(tls.State.VerifiedChains) > 0 {
			options.Certificate = tls.State.VerifiedChains[0][0].Raw
		}
	}
	return options
}
