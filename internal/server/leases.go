package server

import (
	"context"
	"crypto/x509"
	"net/http"
	"sync"
	"time"

	"google.golang.org/grpc"

	"github.com/graftmq/graftmq/internal/auth"
	"github.com/graftmq/graftmq/sdk"
	"github.com/graftmq/graftmq/sdk/tlsfiles"
)

// This file has every session, control call and request to the console end when its login does.

// A listenerBroker is the broker as the clients of one transport reach it.
type listenerBroker struct {
	server *Server
	name   string
}

func (b listenerBroker) Connect(ctx context.Context, options sdk.ConnectOptions) (sdk.Session, error) {
	return b.server.openSession(ctx, options, false, b.server.revocations[b.name])
}

// openSession opens a session that lasts while its login holds, and while revocations do not have its client's certificate.
func (s *Server) openSession(ctx context.Context, options sdk.ConnectOptions, ownAccount bool, revocations *tlsfiles.Revocations) (sdk.Session, error) {
	var chain []*x509.Certificate
	if revocations != nil && options.Certificate != nil {
		// The handshake may be older than the list, as when an HTTP client keeps its connection.
		var err error
		if chain, err = x509.ParseCertificates(options.Certificate); err == nil {
			err = revocations.Check(chain...)
		}
		if err != nil {
			return nil, refuseCertificate(s.audit, options.RemoteAddress, err)
		}
	}
	leased, lease := auth.WithLease(ctx)
	opened, err := s.connect(leased, options, ownAccount)
	if err != nil {
		lease.Release()
		return nil, err
	}
	l := &leasedSession{session: opened.(session), server: s, lease: lease}
	l.client = sdk.ConnectOptions{User: options.User, Certificate: options.Certificate, Protocol: options.Protocol, RemoteAddress: options.RemoteAddress}
	l.info.LoginValidFor = lease.ValidFor()
	lease.Bind(l.End, l.hasEnded)
	l.unwatch = revocations.Watch(chain, func(cause error) { l.End(refuseCertificate(s.audit, l.client.RemoteAddress, cause)) })
	return l, nil
}

type leasedSession struct {
	session
	server *Server
	// client is who connected, without its password.
	client  sdk.ConnectOptions
	unwatch func()

	mu sync.Mutex
	// lease is nil once the session is closed.
	lease *auth.Lease
}

func (l *leasedSession) hasEnded() bool { return l.Err() != nil }

// Renew implements [sdk.Renewer].
func (l *leasedSession) Renew(ctx context.Context, password string) (time.Duration, error) {
	if err := l.Err(); err != nil {
		return 0, err
	}
	options := l.client
	options.Password = password
	leased, next := auth.WithLease(ctx)
	// This is the lease that is left over: the new one after a failure, and otherwise the old.
	defer func() { next.Release() }()
	// The channel rules have their say again, since the new login may have other groups.
	if _, err := l.server.admit(leased, options, isOwnAccount(ctx)); err != nil {
		return 0, err
	}
	if err := l.Err(); err != nil {
		return 0, err
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	switch {
	case l.lease == nil:
		return 0, sdk.Errorf(sdk.ReasonSessionClosed, "the session has been closed")
	case next.User() != l.lease.User():
		return 0, l.caller.audited(sdk.Errorf(sdk.ReasonIdentityMismatch,
			"the session is that of user %q, and the new login is for %q; open another session for it", l.lease.User(), next.User()))
	}
	next.Bind(l.End, l.hasEnded)
	l.lease, next = next, l.lease
	return l.lease.ValidFor(), nil
}

func (l *leasedSession) Close(ctx context.Context, options sdk.CloseOptions) error {
	err := l.session.Close(ctx, options)
	l.unwatch()
	l.mu.Lock()
	lease := l.lease
	l.lease = nil
	l.mu.Unlock()
	if lease != nil {
		lease.Release()
	}
	return err
}

// leaseCall returns a context that holds a call's login, and ends with it.
func leaseCall(ctx context.Context) (_ context.Context, release func()) {
	ctx, end := context.WithCancelCause(ctx)
	ctx, lease := auth.WithLease(ctx)
	lease.Bind(end, func() bool { return ctx.Err() != nil })
	return ctx, func() {
		end(nil)
		lease.Release()
	}
}

func leasingHandler(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		ctx, release := leaseCall(r.Context())
		defer release()
		next.ServeHTTP(w, r.WithContext(ctx))
	})
}

// A leasingRegistrar does the same for the streams of a gRPC service.
type leasingRegistrar struct{ grpc.ServiceRegistrar }

func (r leasingRegistrar) RegisterService(service *grpc.ServiceDesc, implementation any) {
	for i, next := range service.Streams {
		service.Streams[i].Handler = func(server any, stream grpc.ServerStream) error {
			ctx, release := leaseCall(stream.Context())
			defer release()
			return next.Handler(server, leasedStream{stream, ctx})
		}
	}
	r.ServiceRegistrar.RegisterService(service, implementation)
}

type leasedStream struct {
	grpc.ServerStream
	ctx context.Context
}

func (s leasedStream) Context() context.Context { return s.ctx }
