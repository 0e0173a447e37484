package server

import (
	"context"
	"crypto/x509"
	"fmt"
	"net"

	"google.golang.org/grpc/credentials"

	"github.com/graftmq/graftmq/internal/auth"
	"github.com/graftmq/graftmq/internal/config"
	"github.com/graftmq/graftmq/internal/network/link"
	"github.com/graftmq/graftmq/sdk"
	"github.com/graftmq/graftmq/sdk/tlsfiles"
)

// followRevocations reads the CRLs by which the broker ends what is already open. It comes after prepareLinks.
func (s *Server) followRevocations() (err error) {
	if files := s.config.NetworkTLS; files.CRL != "" {
		if s.dialer.Security.TLS, err = tlsfiles.Files(files).Follow(s.log); err != nil {
			return fmt.Errorf("network.tls: %w", err)
		}
	}
	s.revocations = map[string]*tlsfiles.Revocations{}
	sections := s.config.Plugins(config.Transports)
	for _, name := range s.config.EnabledTransports() {
		// A transport that has no such authorities either refuses its own tls.crl, or means something else by it.
		if files := (tlsfiles.Files{CA: sections[name]["tls.client_ca"], CRL: sections[name]["tls.crl"]}); files.CA != "" {
			if s.revocations[name], err = files.FollowCRL(s.log); err != nil {
				return fmt.Errorf("%s.tls: %w", sectionOf(name), err)
			}
		}
	}
	return nil
}

func refuseCertificate(audit *auth.Audit, address string, cause error) error {
	refusal := sdk.Errorf(sdk.ReasonNotAuthorized, "%v", cause)
	host, _, _ := net.SplitHostPort(address) // The log does without one that is not known.
	audit.Refused("", host, refusal)
	return refusal
}

// revokingCredentials close a native connection, be it a client's or a broker's, once its certificate is revoked.
type revokingCredentials struct {
	credentials.TransportCredentials
	lists []*tlsfiles.Revocations
	audit *auth.Audit
}

func (c revokingCredentials) ServerHandshake(raw net.Conn) (net.Conn, credentials.AuthInfo, error) {
	secured, info, err := c.TransportCredentials.ServerHandshake(raw)
	if err != nil {
		return nil, nil, err
	}
	conn, chain := raw.RemoteAddr().(nativeAddress).conn, info.(credentials.TLSInfo).State.PeerCertificates
	for _, list := range c.lists {
		if err := list.Check(chain...); err != nil {
			return nil, nil, refuseCertificate(c.audit, raw.RemoteAddr().String(), err)
		}
		context.AfterFunc(conn.open, list.Watch(chain, func(cause error) {
			_ = refuseCertificate(c.audit, raw.RemoteAddr().String(), cause) // All that the client learns is that its socket is closed.
			raw.Close()
		}))
	}
	return secured, info, nil
}

// A peerDialer closes a connection to another broker once that broker's certificate is revoked.
type peerDialer struct{ link.TCP }

// Dial implements [link.Dialer].
func (d *peerDialer) Dial(ctx context.Context, address string, traffic link.Traffic) (link.Conn, error) {
	conn, err := d.TCP.Dial(ctx, address, traffic)
	list := d.Security.TLS.Revocations()
	if err != nil || list == nil || conn.Remote().Certificate == nil {
		return conn, err
	}
	// Calls share a socket, whose handshake may be older than the list.
	certificate := conn.Remote().Certificate
	if err := list.Check(certificate); err != nil {
		conn.Close()
		return nil, err
	}
	ctx, closed := context.WithCancel(ctx)
	context.AfterFunc(ctx, list.Watch([]*x509.Certificate{certificate}, func(error) { conn.Close() }))
	return watchedConn{conn, closed}, nil
}

type watchedConn struct {
	link.Conn
	closed func()
}

func (c watchedConn) Close() {
	c.closed()
	c.Conn.Close()
}
