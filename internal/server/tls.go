package server

import (
	"crypto/tls"
	"fmt"

	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"

	"github.com/graftmq/graftmq/internal/config"
	"github.com/graftmq/graftmq/sdk/tlsfiles"
)

func (s *Server) nativeCredentials() (credentials.TransportCredentials, error) {
	security, err := s.listenerTLS("transports.grpc", s.config.NativeTLS)
	if security == nil {
		return insecure.NewCredentials(), err
	}
	return credentials.NewTLS(s.dialer.Security.Listener(security)), nil
}

// listenerTLS follows the files named in a section of the settings. It is nil if there are none.
func (s *Server) listenerTLS(section string, files config.TLS, protocols ...string) (*tls.Config, error) {
	if files == (config.TLS{}) {
		return nil, nil
	}
	if files.Cert == "" || files.Key == "" {
		return nil, fmt.Errorf("TLS needs both of %s.tls.cert and %[1]s.tls.key", section)
	}
	source, err := tlsfiles.Files{Cert: files.Cert, Key: files.Key, CA: files.ClientCA}.Follow(s.log)
	if err != nil {
		return nil, fmt.Errorf("%s.tls: %w", section, err)
	}
	return source.Server(protocols...), nil
}
