package server

import (
	"context"

	"github.com/graftmq/graftmq/sdk"
	"github.com/graftmq/graftmq/sdk/connlimit"
)

// socketOf returns the connection that a native call or a request to the console came on, or nil.
func socketOf(ctx context.Context) *connlimit.Conn {
	if native := connOf(ctx); native != nil {
		socket, _ := native.Conn.(*connlimit.Conn)
		return socket
	}
	return connlimit.FromContext(ctx)
}

// logInSocket runs login as the login of the call's connection. Once clients have all the descriptors that they may,
// it still admits the broker's own account and administrators who prove who they are.
func (s *Server) logInSocket(ctx context.Context, options sdk.ConnectOptions, ownAccount bool, login func() error) error {
	socket, tried := socketOf(ctx), false
	err := socket.LogIn(func() error {
		tried = true
		return login()
	})
	// On an open broker anyone may administer it, so that alone earns no descriptor.
	if tried || !ownAccount && options.User == "" && options.Password == "" && options.Certificate == nil {
		return err
	}
	return socket.LogInAdministrator(func() error {
		who, refusal := s.loginAs(ctx, options, ownAccount)
		if refusal != nil {
			return refusal
		}
		if !ownAccount && (who.auth.IsOpen() || who.auth.RequireAdmin(who.principal, "connect") != nil) {
			return err
		}
		return login()
	})
}

// loginOnSocket is admit for a call that opens no session.
func (s *Server) loginOnSocket(ctx context.Context, options sdk.ConnectOptions, ownAccount bool) (who caller, err error) {
	err = s.logInSocket(ctx, options, ownAccount, func() error {
		admitted, err := s.admit(ctx, options, ownAccount)
		who = admitted.caller
		return err
	})
	return who, err
}
