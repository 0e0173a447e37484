package server

import (
	"bytes"
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"os"

	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"

	"github.com/graftmq/graftmq/internal/config"
)

// nativeCredentials reads the native listener's TLS files, if it has any.
func nativeCredentials(files config.TLS) (credentials.TransportCredentials, error) {
	if files == (config.TLS{}) {
		return insecure.NewCredentials(), nil
	}
	if files.Cert == "" || files.Key == "" {
		return nil, errors.New("TLS needs both of transports.grpc.tls.cert and transports.grpc.tls.key")
	}
	pair, err := ReadKeyPair(files.Cert, files.Key)
	if err != nil {
		return nil, fmt.Errorf("transports.grpc.tls.cert %s and transports.grpc.tls.key %s: %w", files.Cert, files.Key, err)
	}
	settings := &tls.Config{Certificates: []tls.Certificate{pair}, MinVersion: tls.VersionTLS12}
	if files.ClientCA != "" {
		settings.ClientAuth = tls.RequireAndVerifyClientCert
		if settings.ClientCAs, err = ReadAuthorities(files.ClientCA); err != nil {
			return nil, fmt.Errorf("transports.grpc.tls.client_ca: %w", err)
		}
	}
	return credentials.NewTLS(settings), nil
}

// ReadKeyPair reads the PEM files of a certificate chain and its private key.
func ReadKeyPair(certPath, keyPath string) (tls.Certificate, error) {
	cert, certErr := readPEM(certPath)
	key, keyErr := readPEM(keyPath)
	if err := cmp.Or(certErr, keyErr); err != nil {
		return tls.Certificate{}, err
	}
	return tls.X509KeyPair(cert, key)
}

// ReadAuthorities reads a PEM file of certificate authorities.
func ReadAuthorities(path string) (*x509.CertPool, error) {
	content, err := readPEM(path)
	if err != nil {
		return nil, err
	}
	pool := x509.NewCertPool()
	if !pool.AppendCertsFromPEM(content) {
		return nil, fmt.Errorf("%s holds no PEM certificate: expected UTF-8 text with a line -----BEGIN CERTIFICATE-----", path)
	}
	return pool, nil
}

// readPEM drops byte order marks, each of which would hide the block after it. Files that were joined have several.
func readPEM(path string) ([]byte, error) {
	content, err := os.ReadFile(path)
	return bytes.ReplaceAll(content, []byte("\ufeff"), nil), err
}
