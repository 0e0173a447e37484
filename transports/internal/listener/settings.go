// Package listener is what the built-in transports share: their common settings, their socket, TLS, and the loop that
// accepts clients.
package listener

import (
	"errors"
	"flag"
	"fmt"

	"github.com/graftmq/graftmq/sdk"
	"github.com/graftmq/graftmq/sdk/tlsfiles"
)

// New reads the settings that every transport has, and those of its own that declare, unless it is nil, adds.
func New(env sdk.Environment, declare func(*flag.FlagSet)) (*Listener, error) {
	l := &Listener{log: env.Log}
	var files tlsfiles.Files
	err := env.Settings.Parse(func(flags *flag.FlagSet) {
		flags.StringVar(&l.address, "listen", "", "the HOST:PORT to listen on")
		flags.StringVar(&l.TopicObject, "topic_object", "", "the topic object under which clients' topics are")
		flags.StringVar(&files.Cert, "tls.cert", "", "a PEM file with the broker's certificate chain")
		flags.StringVar(&files.Key, "tls.key", "", "a PEM file with the certificate's private key")
		flags.StringVar(&files.CA, "tls.client_ca", "", "a PEM file with the authorities of the certificates that clients must show")
		flags.StringVar(&files.CRL, "tls.crl", "", "a file with those authorities' revocation lists")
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
	if files == (tlsfiles.Files{}) {
		return l, nil
	}
	if files.Cert == "" || files.Key == "" {
		return nil, errors.New(`TLS needs both of the settings "tls.cert" and "tls.key"`)
	}
	source, err := files.Follow(env.Log)
	if err != nil {
		return nil, fmt.Errorf("tls: %w", err)
	}
	l.tls = source.Server()
	return l, nil
}
