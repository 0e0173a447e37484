// Package tlstest makes certificates for the transports' tests.
package tlstest

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"net"
	"os"
	"path/filepath"
	"testing"
	"time"
)

// An Identity is a self-signed certificate for 127.0.0.1, which serves a broker or a client and is its own authority.
type Identity struct {
	CertFile, KeyFile string
	Certificate       tls.Certificate
}

// New makes an identity with the given common name.
func New(t testing.TB, name string) Identity {
	t.Helper()
	check := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	public, private, err := ed25519.GenerateKey(nil)
	check(err)
	template := &x509.Certificate{
		Subject: pkix.Name{CommonName: name}, IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)}, NotAfter: time.Now().Add(time.Hour),
	}
	cert, err := x509.CreateCertificate(rand.Reader, template, template, public, private)
	check(err)
	key, err := x509.MarshalPKCS8PrivateKey(private)
	check(err)

	dir := t.TempDir()
	identity := Identity{CertFile: filepath.Join(dir, "cert.pem"), KeyFile: filepath.Join(dir, "key.pem")}
	check(os.WriteFile(identity.CertFile, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: cert}), 0o600))
	check(os.WriteFile(identity.KeyFile, pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key}), 0o600))
	identity.Certificate, err = tls.LoadX509KeyPair(identity.CertFile, identity.KeyFile)
	check(err)
	return identity
}

// Client returns the configuration of a client that trusts this identity and shows those given.
func (i Identity) Client(shows ...Identity) *tls.Config {
	config := &tls.Config{RootCAs: x509.NewCertPool(), ServerName: "127.0.0.1"}
	config.RootCAs.AddCert(i.Certificate.Leaf)
	for _, shown := range shows {
		config.Certificates = append(config.Certificates, shown.Certificate)
	}
	return config
}
