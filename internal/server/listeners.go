package server

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"time"

	"golang.org/x/sync/errgroup"
	"google.golang.org/grpc"

	"github.com/graftmq/graftmq/plugins"
	"github.com/graftmq/graftmq/sdk/connlimit"
)

const (
	nativeProtocol = "grpc"
	consoleName    = "console"

	// patience is how long a lock or a port may stay with the processes of a broker that has just been killed.
	patience = 5 * time.Second
)

// listen binds every socket. Only the console answers before admitClients.
func (s *Server) listen(ctx context.Context) (err error) {
	if s.config.Native.Enabled {
		security, err := s.nativeCredentials()
		if err != nil {
			return err
		}
		if s.nativeListener, err = s.bind(ctx, nativeProtocol, s.config.Native.Listen); err != nil {
			return err
		}
		s.native = s.newNative(security)
	}
	if s.config.Console.Enabled && s.console == nil {
		if err := s.listenConsole(ctx); err != nil {
			return err
		}
	}

	names := s.config.EnabledTransports()
	s.transports = make([]*plugins.Transport, len(names))
	starting, ctx := errgroup.WithContext(ctx)
	for i, name := range names {
		starting.Go(func() (err error) {
			s.transports[i], err = s.plugins.Listen(ctx, name)
			return err
		})
	}
	if err := starting.Wait(); err != nil {
		return err
	}
	for i, name := range names {
		key := name
		for n, address := range s.transports[i].Addresses() {
			s.addresses[key] = address
			key = fmt.Sprintf("%s.%d", name, n+2)
		}
	}
	return nil
}

func (s *Server) bind(ctx context.Context, name, address string) (net.Listener, error) {
	// An instance that takes over again keeps a port that the system chose for it.
	address = cmp.Or(s.addresses[name], address)
	listener, err := patiently(ctx, isAddressInUse, func() (net.Listener, error) {
		return new(net.ListenConfig).Listen(ctx, "tcp", address)
	})
	if isAddressInUse(err) {
		err = fmt.Errorf("%w; stop what holds the port, or choose another with this setting or --port-offset", err)
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", ListenKey(name), err)
	}
	s.addresses[name] = listener.Addr().String()
	return connlimit.NewListener(listener.(*net.TCPListener), s.log), nil
}

func (s *Server) admitClients() {
	if s.native != nil {
		go s.serve(nativeProtocol, s.native.Serve, guardedListener{s.nativeListener, s.isOpen})
	}
	for i, name := range s.config.EnabledTransports() {
		if transport := s.transports[i]; transport.IsConnector() {
			transport.Serve(connectorBroker{s, name})
		} else {
			transport.Serve(listenerBroker{s, name})
		}
	}
}

func (s *Server) serve(name string, serve func(net.Listener) error, listener net.Listener) {
	if err := serve(listener); err != nil && !errors.Is(err, http.ErrServerClosed) && !errors.Is(err, grpc.ErrServerStopped) {
		s.failed <- fmt.Errorf("the %s listener has failed: %w", name, err)
	}
}

func (s *Server) closeTransports() error {
	var closing errgroup.Group
	for _, transport := range s.transports {
		if transport != nil {
			closing.Go(transport.Close)
		}
	}
	return closing.Wait()
}

// closeListeners closes the broker's own sockets.
func (s *Server) closeListeners() {
	s.closeNative()
	if s.console != nil {
		s.console.Close()
	}
}

func (s *Server) closeNative() {
	if s.native != nil {
		s.stopNative()
		s.nativeListener.Close() // In case it was never served.
	}
}

// patiently repeats try for as long as patience lasts and its error is one to wait out.
func patiently[T any](ctx context.Context, waitOut func(error) bool, try func() (T, error)) (T, error) {
	deadline := time.Now().Add(patience)
	for {
		result, err := try()
		if err == nil || !waitOut(err) || time.Now().After(deadline) {
			return result, err
		}
		select {
		case <-time.After(50 * time.Millisecond):
		case <-ctx.Done():
			return result, err
		}
	}
}
