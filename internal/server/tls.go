package server

import (
	"fmt"

	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"

	"github.com/graftmq/graftmq/internal/config"
	"github.com/graftmq/graftmq/sdk/tlsfiles"
)

func (s *Server) nativeCredentials() (credentials.TransportCredentials, error) {
	source, err := s.listenerTLS("transports.grpc", s.config.NativeTLS)
	if source == nil {
		return insecure.NewCredentials(), err
	}
	// A broker may also come in as a client does, so both lists hold for every connection.
	return revokingCredentials{
		credentials.NewTLS(s.dialer.Security.Listener(source.Server())), []*tlsfiles.Revocations{source.Revocations(), s.dialer.Security.TLS.Revocations()}, s.audit,
	}, nil
}

// listenerTLS follows the files named in a section of the settings. It is nil if there are none.
func (s *Server) listenerTLS(section string, files config.TLS) (*tlsfiles.Source, error) {
	if files == (config.TLS{}) {
		return nil, nil
	}
	if files.Cert == "" || files.Key == "" {
		return nil, fmt.Errorf("TLS needs both of %s.tls.cert and %[1]s.tls.key", section)
	}
	source, err := tlsfiles.Files{Cert: files.Cert, Key: files.Key, CA: files.ClientCA, CRL: files.CRL}.Follow(s.log)
	if err != nil {
		return nil, fmt.Errorf("%s.tls: %w", section, err)
	}
	return source, nil
}
