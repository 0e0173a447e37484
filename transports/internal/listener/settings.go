// Package listener is what the built-in transports share: their common settings, their socket, TLS, and the loop that
// accepts clients.
package listener

import (
	"bytes"
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"flag"
	"fmt"
	"os"

	"github.com/graftmq/graftmq/sdk"
)

// New reads the settings that every transport has, and those of its own that declare, unless it is nil, adds.
func New(env sdk.Environment, declare func(*flag.FlagSet)) (*Listener, error) {
	l := &Listener{log: env.Log}
	var cert, key, clientCA string
	err := env.Settings.Parse(func(flags *flag.FlagSet) {
		flags.StringVar(&l.address, "listen", "", "the HOST:PORT to listen on")
		flags.StringVar(&l.TopicObject, "topic_object", "", "the topic object under which clients' topics are")
		flags.StringVar(&cert, "tls.cert", "", "a PEM file with the broker's certificate chain")
		flags.StringVar(&key, "tls.key", "", "a PEM file with the certificate's private key")
		flags.StringVar(&clientCA, "tls.client_ca", "", "a PEM file with the authorities of the certificates that clients must show")
		if declare != nil {
			declare(flags)
		}
	})
	if err != nil {
		return nil, err
	}
	if l.address == "" {
		return nil, errors.New(`the setting "listen" is missing: give it a HOST:PORT`)
	}
	if cert+key+clientCA != "" {
		if l.tls, err = loadTLS(cert, key, clientCA); err != nil {
			return nil, err
		}
	}
	return l, nil
}

func loadTLS(cert, key, clientCA string) (*tls.Config, error) {
	if cert == "" || key == "" {
		return nil, errors.New(`TLS needs both of the settings "tls.cert" and "tls.key"`)
	}
	certPEM, certErr := readPEM(cert)
	keyPEM, keyErr := readPEM(key)
	pair, err := tls.X509KeyPair(certPEM, keyPEM)
	if err = cmp.Or(certErr, keyErr, err); err != nil {
		return nil, fmt.Errorf("tls.cert %s and tls.key %s: %w", cert, key, err)
	}
	config := &tls.Config{Certificates: []tls.Certificate{pair}, MinVersion: tls.VersionTLS12}
	if clientCA == "" {
		return config, nil
	}
	authorities, err := readPEM(clientCA)
	if err != nil {
		return nil, fmt.Errorf("tls.client_ca: %w", err)
	}
	config.ClientAuth, config.ClientCAs = tls.RequireAndVerifyClientCert, x509.NewCertPool()
	if !config.ClientCAs.AppendCertsFromPEM(authorities) {
		return nil, fmt.Errorf("tls.client_ca: %s holds no PEM certificate", clientCA)
	}
	return config, nil
}

// readPEM drops byte order marks, each of which would hide the block after it.
func readPEM(path string) ([]byte, error) {
	content, err := os.ReadFile(path)
	return bytes.ReplaceAll(content, []byte("\ufeff"), nil), err
}
