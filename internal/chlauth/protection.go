package chlauth

import (
	"crypto/tls"
	"strings"

	"github.com/graftmq/graftmq/sdk"
)

// Protection is what a channel's own attributes ask of each connection, whether or not CHLAUTH is enabled.
type Protection struct {
	// Cipher is SSLCIPH.
	Cipher string
	// Certificate is SSLCAUTH(REQUIRED), which counts only beside a Cipher.
	Certificate bool
	// Unsupported is an attribute, as MQSC writes it, that asks for what the broker cannot do.
	Unsupported string
}

// LeastTLS is the oldest version of TLS that the channel accepts, or 0 if it needs none. A CipherSpec's name counts
// for its version, and TLS chooses the cipher.
func (p Protection) LeastTLS() uint16 {
	switch name := strings.ToUpper(p.Cipher); {
	case name == "":
		return 0
	case strings.HasPrefix(name, "ANY_TLS13"), strings.HasPrefix(name, "TLS_AES_"), strings.HasPrefix(name, "TLS_CHACHA20_"):
		return tls.VersionTLS13
	}
	return tls.VersionTLS12
}

// Check refuses a connection that lacks the protection. version is the TLS that it is known to have at least, or 0.
func (p Protection) Check(channel string, version uint16, hasCertificate bool) error {
	switch {
	case p.Unsupported != "":
		return refusal("channel %s does not run, because this broker cannot honour %s; clear that attribute", channel, p.Unsupported)
	case p.Cipher == "":
		return nil
	case version == 0:
		return refusal("channel %s has SSLCIPH(%s), and the connection has no TLS", channel, p.Cipher)
	case version < p.LeastTLS():
		return refusal("channel %s has SSLCIPH(%s), and the connection is not known to have TLS 1.3; ANY_TLS12_OR_HIGHER would accept it", channel, p.Cipher)
	case p.Certificate && !hasCertificate:
		return refusal("channel %s has SSLCAUTH(REQUIRED), and the client has shown no certificate", channel)
	}
	return nil
}

func refusal(format string, args ...any) error {
	return sdk.Errorf(sdk.ReasonNotAuthorized, format, args...)
}
