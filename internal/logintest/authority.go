package logintest

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"math/big"
	"net"
	"os"
	"path/filepath"
	"testing"
	"time"
)

// A Certificate is for 127.0.0.1, and serves a server, a client or an authority.
type Certificate struct {
	tls.Certificate
	File, KeyFile string
	// CRLFile is an authority's list, which is empty at first.
	CRLFile string

	t       testing.TB
	issuer  *Certificate
	revoked []x509.RevocationListEntry
}

// NewAuthority makes a root authority.
func NewAuthority(t testing.TB, name string) *Certificate {
	return newCertificate(t, name, nil, true, time.Now().Add(time.Hour))
}

// Issue makes a certificate with that common name.
func (c *Certificate) Issue(name string) *Certificate {
	return c.IssueUntil(name, time.Now().Add(time.Hour))
}

// IssueUntil is like Issue with an expiry.
func (c *Certificate) IssueUntil(name string, expiry time.Time) *Certificate {
	return newCertificate(c.t, name, c, false, expiry)
}

// IssueAuthority makes an intermediate authority.
func (c *Certificate) IssueAuthority(name string) *Certificate {
	return newCertificate(c.t, name, c, true, time.Now().Add(time.Hour))
}

func newCertificate(t testing.TB, name string, issuer *Certificate, isAuthority bool, expiry time.Time) *Certificate {
	private, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	must(t, err)
	folder := t.TempDir()
	c := &Certificate{t: t, issuer: issuer, File: filepath.Join(folder, "cert.pem"), KeyFile: filepath.Join(folder, "key.pem")}
	c.PrivateKey, c.Leaf = private, &x509.Certificate{
		Subject: pkix.Name{CommonName: name}, NotBefore: time.Now().Add(-time.Hour), NotAfter: expiry, IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)},
		IsCA: isAuthority, BasicConstraintsValid: true, KeyUsage: x509.KeyUsageDigitalSignature,
	}
	if isAuthority {
		c.Leaf.KeyUsage |= x509.KeyUsageCertSign | x509.KeyUsageCRLSign
	}
	if issuer == nil {
		issuer = c
	}
	der, err := x509.CreateCertificate(rand.Reader, c.Leaf, issuer.Leaf, private.Public(), issuer.PrivateKey)
	must(t, err)
	key, err := x509.MarshalPKCS8PrivateKey(private)
	must(t, err)
	writePEM(t, c.File, "CERTIFICATE", der)
	writePEM(t, c.KeyFile, "PRIVATE KEY", key)
	c.Certificate, err = tls.LoadX509KeyPair(c.File, c.KeyFile)
	must(t, err)
	if isAuthority {
		c.CRLFile = filepath.Join(folder, "crl.pem")
		c.writeCRL()
	}
	return c
}

func writePEM(t testing.TB, path, kind string, der []byte) {
	must(t, os.WriteFile(path+".new", pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der}), 0o600))
	must(t, os.Rename(path+".new", path))
}

func (c *Certificate) writeCRL() {
	list := &x509.RevocationList{Number: big.NewInt(int64(len(c.revoked))), RevokedCertificateEntries: c.revoked, NextUpdate: time.Now().Add(time.Hour)}
	der, err := x509.CreateRevocationList(rand.Reader, list, c.Leaf, c.PrivateKey.(*ecdsa.PrivateKey))
	must(c.t, err)
	writePEM(c.t, c.CRLFile, "X509 CRL", der)
}

// Revoke puts the certificate on its issuer's list.
func (c *Certificate) Revoke() *Certificate {
	c.issuer.revoked = append(c.issuer.revoked, x509.RevocationListEntry{SerialNumber: c.Leaf.SerialNumber, RevocationTime: time.Now()})
	c.issuer.writeCRL()
	return c
}

// Client is the configuration of a client that trusts the authority c, and shows a certificate whoever has issued it.
func (c *Certificate) Client(shown *Certificate) *tls.Config {
	config := &tls.Config{RootCAs: x509.NewCertPool(), ServerName: "127.0.0.1", ClientSessionCache: tls.NewLRUClientSessionCache(1)}
	config.RootCAs.AddCert(c.Leaf)
	config.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return &shown.Certificate, nil }
	return config
}
