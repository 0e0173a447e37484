package tlsfiles

import (
	"crypto/tls"
	"fmt"
	"log/slog"
	"sync"
	"time"
)

// A Source looks at its files for each new connection, which costs far less than the handshake and needs no signal.
// While they are missing, do not fit together, or hold a certificate that is not valid now, it logs why and keeps
// what it had. It is safe for concurrent use.
type Source struct {
	files       Files
	log         *slog.Logger
	revocations *Revocations

	mu        sync.Mutex
	inUse     contents
	config    *tls.Config
	complaint string
}

// Follow fails as [Files.Load] does.
func (f Files) Follow(log *slog.Logger) (*Source, error) {
	content, err := f.read()
	if err != nil {
		return nil, err
	}
	config, err := f.parse(content)
	if err != nil {
		return nil, err
	}
	revocations, err := f.FollowCRL(log)
	if err != nil {
		return nil, err
	}
	return &Source{files: f, log: log, revocations: revocations, inUse: content, config: config}, nil
}

// Revocations are those that the configurations enforce, or nil. A nil Source has none.
func (s *Source) Revocations() *Revocations {
	if s == nil {
		return nil
	}
	return s.revocations
}

// Server returns a listener's configuration, which stays up to date. It offers the given application protocols.
func (s *Source) Server(protocols ...string) *tls.Config {
	return &tls.Config{GetConfigForClient: func(*tls.ClientHelloInfo) (*tls.Config, error) {
		config := s.Current()
		config.NextProtos = protocols
		return config, nil
	}}
}

// Current returns the configuration for one connection, which the caller may change.
func (s *Source) Current() *tls.Config {
	s.mu.Lock()
	defer s.mu.Unlock()
	if err := s.reload(); err == nil {
		s.complaint = ""
	} else if s.complaint != err.Error() {
		s.complaint = err.Error()
		s.log.Warn("the new TLS files cannot be used, so the old ones stay in force", "error", err)
	}
	config := s.config.Clone()
	s.revocations.enforce(config)
	return config
}

func (s *Source) reload() error {
	content, err := s.files.read()
	if err != nil || content == s.inUse {
		return err
	}
	config, err := s.files.parse(content)
	if err != nil {
		return err
	}
	if len(config.Certificates) > 0 && content.cert != s.inUse.cert {
		if leaf, now := config.Certificates[0].Leaf, time.Now(); now.Before(leaf.NotBefore) || now.After(leaf.NotAfter) {
			return fmt.Errorf("certificate %s is valid only from %s to %s",
				s.files.Cert, leaf.NotBefore.Format(time.RFC3339), leaf.NotAfter.Format(time.RFC3339))
		}
	}
	s.inUse, s.config = content, config
	s.log.Info("TLS files reloaded", "certificate", s.files.Cert)
	return nil
}
