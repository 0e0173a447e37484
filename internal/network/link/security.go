package link

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"

	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/peer"

	"github.com/graftmq/graftmq/sdk/tlsfiles"
)

// peerProtocol is offered in the TLS handshake beside HTTP/2, so that a listener can tell a broker from a client.
const peerProtocol = "graftmq-peer"

// Security says how brokers prove themselves to each other.
type Security struct {
	// TLS has this broker's certificate and the authorities of the others'. With it, every peer needs a certificate.
	TLS *tlsfiles.Source
	// Anywhere lets brokers without TLS trust each other off loopback too.
	Anywhere bool
}

// Listener returns the configuration for a port that brokers share with clients.
func (s Security) Listener(clients *tls.Config) *tls.Config {
	if s.TLS == nil {
		return clients
	}
	return &tls.Config{GetConfigForClient: func(hello *tls.ClientHelloInfo) (*tls.Config, error) {
		if slices.Contains(hello.SupportedProtos, peerProtocol) {
			return s.config(), nil
		}
		return clients.GetConfigForClient(hello)
	}}
}

// config is for either end. It verifies by itself, for two reasons: a certificate names a broker and not a host, and
// a chain that crypto/tls had verified would also log in as a user.
func (s Security) config() *tls.Config {
	config := s.TLS.Current()
	config.InsecureSkipVerify, config.ClientAuth, config.ClientCAs = true, tls.RequireAnyClientCert, nil
	config.VerifyConnection = func(state tls.ConnectionState) error { return verify(state, config.RootCAs) }
	return config
}

func verify(state tls.ConnectionState, authorities *x509.CertPool) error {
	if len(state.PeerCertificates) == 0 {
		return errors.New("the peer has shown no certificate")
	}
	options := x509.VerifyOptions{Roots: authorities, Intermediates: x509.NewCertPool(), KeyUsages: []x509.ExtKeyUsage{x509.ExtKeyUsageAny}}
	for _, certificate := range state.PeerCertificates[1:] {
		options.Intermediates.AddCert(certificate)
	}
	if _, err := state.PeerCertificates[0].Verify(options); err != nil {
		return fmt.Errorf("the peer's certificate is not good by network.tls.ca: %w", err)
	}
	return nil
}

// remote verifies again, since the connection may have come in as a client's, or be older than the authorities.
func (s Security) remote(from *peer.Peer) Remote {
	r := Remote{Address: from.Addr.String()}
	if s.TLS == nil {
		r.Trusted = s.trusts(from.Addr)
	} else if info, ok := from.AuthInfo.(credentials.TLSInfo); ok && verify(info.State, s.TLS.Current().RootCAs) == nil {
		r.Certificate = info.State.PeerCertificates[0]
	}
	return r
}

func (s Security) trusts(address net.Addr) bool {
	parsed, err := netip.ParseAddrPort(address.String())
	return s.Anywhere || err == nil && parsed.Addr().IsLoopback()
}
