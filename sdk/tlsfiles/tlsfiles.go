// Package tlsfiles makes TLS configurations from PEM files, and follows the files as they are renewed.
package tlsfiles

import (
	"bytes"
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"log/slog"
	"os"
)

// Files are paths. Any may be empty, but Cert and Key go together.
type Files struct {
	// Cert is a certificate chain to show, and Key its private key.
	Cert, Key string
	// CA has the authorities of the other end's certificate. With it, a server demands one of every client.
	CA string
	// CRL has revocation lists of those authorities, in PEM or DER. A handshake fails if the other end shows a certificate on one.
	CRL string
}

// Load reads the certificates once, into a configuration for either end of a connection.
func (f Files) Load() (*tls.Config, error) {
	source, err := f.Follow(slog.New(slog.DiscardHandler))
	if err != nil {
		return nil, err
	}
	source.revocations.enforce(source.config)
	return source.config, nil
}

// contents are what the files held at one time.
type contents struct{ cert, key, ca string }

func (f Files) read() (contents, error) {
	cert, certErr := readPEM(f.Cert)
	key, keyErr := readPEM(f.Key)
	ca, caErr := readPEM(f.CA)
	return contents{cert, key, ca}, cmp.Or(certErr, keyErr, caErr)
}

// readPEM drops byte order marks, each of which would hide the block after it. Files that were joined have several.
func readPEM(path string) (string, error) {
	if path == "" {
		return "", nil
	}
	content, err := os.ReadFile(path)
	return string(withoutByteOrderMarks(content)), err
}

func withoutByteOrderMarks(text []byte) []byte { return bytes.ReplaceAll(text, []byte("\ufeff"), nil) }

func (f Files) parse(content contents) (*tls.Config, error) {
	config := &tls.Config{MinVersion: tls.VersionTLS12}
	if f.Cert != "" || f.Key != "" {
		pair, err := tls.X509KeyPair([]byte(content.cert), []byte(content.key))
		if err != nil {
			return nil, fmt.Errorf("certificate %s with key %s: %w", f.Cert, f.Key, err)
		}
		config.Certificates = []tls.Certificate{pair}
	}
	if f.CA != "" {
		pool := x509.NewCertPool()
		if !pool.AppendCertsFromPEM([]byte(content.ca)) {
			return nil, fmt.Errorf("%s holds no PEM certificate: expected UTF-8 text with a line -----BEGIN CERTIFICATE-----", f.CA)
		}
		config.RootCAs, config.ClientCAs, config.ClientAuth = pool, pool, tls.RequireAndVerifyClientCert
	}
	return config, nil
}
