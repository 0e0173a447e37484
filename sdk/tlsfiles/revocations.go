package tlsfiles

import (
	"bytes"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"slices"
	"sync"
	"time"
)

// watchEvery is how often the file is looked at for the sake of open connections.
const watchEvery = time.Second

// Revocations follow a file of certificate revocation lists. While a new file cannot be used, they log why and keep the old
// lists. A list that is past its next update stays in force too. Nil Revocations revoke nothing.
type Revocations struct {
	files Files
	log   *slog.Logger

	mu        sync.Mutex
	lists     []revocationList
	inUse     struct{ crl, ca string }
	read      os.FileInfo
	readAt    time.Time
	complaint string
	watches   map[*watch]struct{}
	// watching is set while a goroutine runs for the watches, and unswept until it has tried them against new lists.
	watching, unswept bool
}

// A revocationList is what one authority has revoked.
type revocationList struct {
	issuer *x509.Certificate
	// serials is nil if the issuer is revoked itself, and with it all that it has issued.
	serials    map[string]bool
	nextUpdate time.Time
}

type watch struct {
	chain []*x509.Certificate
	end   func(error)
}

// FollowCRL reads CRL, each list of which must be signed by an authority in CA. It returns nil if there is no CRL.
func (f Files) FollowCRL(log *slog.Logger) (*Revocations, error) {
	switch {
	case f.CRL == "":
		return nil, nil
	case f.CA == "":
		return nil, fmt.Errorf("the revocation list %s needs the file of authorities whose certificates it revokes", f.CRL)
	}
	r := &Revocations{files: f, log: log, watches: map[*watch]struct{}{}}
	if err := r.reload(); err != nil {
		return nil, err
	}
	return r, nil
}

// Check fails if any of the certificates is revoked.
func (r *Revocations) Check(chain ...*x509.Certificate) error {
	if r == nil {
		return nil
	}
	r.mu.Lock()
	r.refresh()
	lists := r.lists
	r.mu.Unlock()
	return findRevoked(lists, chain)
}

// Watch calls end, once and on another goroutine, if any of the certificates is or becomes revoked before stop is called.
func (r *Revocations) Watch(chain []*x509.Certificate, end func(error)) (stop func()) {
	if r == nil || len(chain) == 0 {
		return func() {}
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	w := &watch{chain, end}
	r.watches[w] = struct{}{}
	r.unswept = r.unswept || findRevoked(r.lists, chain) != nil
	if !r.watching {
		r.watching = true
		time.AfterFunc(watchEvery, r.sweep)
	}
	return func() {
		r.mu.Lock()
		defer r.mu.Unlock()
		delete(r.watches, w)
	}
}

func (r *Revocations) sweep() {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.watching = len(r.watches) > 0; !r.watching {
		return
	}
	time.AfterFunc(watchEvery, r.sweep)
	if r.refresh(); !r.unswept {
		return
	}
	r.unswept = false
	for w := range r.watches {
		if err := findRevoked(r.lists, w.chain); err != nil {
			delete(r.watches, w)
			go w.end(err)
		}
	}
}

// enforce has either end of a connection check the other's certificates, also if it verifies them by itself.
func (r *Revocations) enforce(config *tls.Config) {
	if r == nil {
		return
	}
	// A resumed session would skip the check.
	config.SessionTicketsDisabled = true
	config.VerifyPeerCertificate = func(shown [][]byte, _ [][]*x509.Certificate) (err error) {
		chain := make([]*x509.Certificate, len(shown))
		for i := range shown {
			if chain[i], err = x509.ParseCertificate(shown[i]); err != nil {
				return err
			}
		}
		return r.Check(chain...)
	}
}

func findRevoked(lists []revocationList, chain []*x509.Certificate) error {
	for _, c := range chain {
		for _, list := range lists {
			if list.covers(c) && (list.serials == nil || list.serials[c.SerialNumber.String()]) {
				return fmt.Errorf("the certificate %q, serial number %X, has been revoked", c.Subject, c.SerialNumber)
			}
		}
	}
	return nil
}

// covers tells authorities of the same name apart by their keys, where both certificates name them.
func (l revocationList) covers(c *x509.Certificate) bool {
	key, issuerKey := c.AuthorityKeyId, l.issuer.SubjectKeyId
	return bytes.Equal(c.RawIssuer, l.issuer.RawSubject) && (len(key) == 0 || len(issuerKey) == 0 || bytes.Equal(key, issuerKey))
}

func (r *Revocations) refresh() {
	complaint := ""
	if err := r.reload(); err != nil {
		complaint = "the new file cannot be used: " + err.Error()
	} else if slices.ContainsFunc(r.lists, func(l revocationList) bool { return !l.nextUpdate.IsZero() && time.Now().After(l.nextUpdate) }) {
		complaint = "a list is past the time of its next update"
	}
	if complaint != "" && complaint != r.complaint {
		r.log.Warn("the certificate revocation lists may be out of date; the old ones stay in force", "file", r.files.CRL, "cause", complaint)
	}
	r.complaint = complaint
}

// reload reads the file only if it may have changed, since it can be large. File times are coarse, so one that was read
// just after it was written is read again.
func (r *Revocations) reload() error {
	now := time.Now()
	info, err := os.Stat(r.files.CRL)
	if err != nil {
		return err
	}
	if r.read != nil && os.SameFile(info, r.read) && info.Size() == r.read.Size() && info.ModTime().Equal(r.read.ModTime()) &&
		r.readAt.Sub(info.ModTime()).Abs() > 2*time.Second {
		return nil
	}
	crl, crlErr := os.ReadFile(r.files.CRL)
	ca, caErr := readPEM(r.files.CA)
	if err := errors.Join(crlErr, caErr); err != nil {
		return err
	}
	if r.read == nil || string(crl) != r.inUse.crl || ca != r.inUse.ca {
		lists, err := r.files.parseLists(crl, []byte(ca))
		if err != nil {
			return err
		}
		r.lists, r.inUse.crl, r.inUse.ca, r.unswept = lists, string(crl), ca, true
	}
	r.read, r.readAt = info, now
	return nil
}

func (f Files) parseLists(crl, ca []byte) (lists []revocationList, _ error) {
	var authorities []*x509.Certificate
	for _, der := range blocks(ca, "CERTIFICATE") {
		if authority, err := x509.ParseCertificate(der); err == nil {
			authorities = append(authorities, authority)
		}
	}
	encoded := blocks(withoutByteOrderMarks(crl), "X509 CRL")
	if begun := bytes.Count(crl, []byte("-----BEGIN X509 CRL")); begun > len(encoded) {
		return nil, fmt.Errorf("%s has a revocation list that is damaged or cut short", f.CRL)
	} else if begun == 0 {
		encoded = [][]byte{crl}
	}
	for _, der := range encoded {
		parsed, err := x509.ParseDERCRL(der) //nolint:staticcheck // Its successor refuses version 1, which OpenSSL writes unless told otherwise.
		if err != nil {
			return nil, fmt.Errorf("%s holds no revocation list: expected DER, or PEM with a line -----BEGIN X509 CRL-----", f.CRL)
		}
		signer := slices.IndexFunc(authorities, func(a *x509.Certificate) bool {
			return a.CheckCRLSignature(parsed) == nil //nolint:staticcheck // It goes with ParseDERCRL.
		})
		if signer < 0 {
			return nil, fmt.Errorf("%s has a list from %q that no authority in %s has signed", f.CRL, parsed.TBSCertList.Issuer, f.CA)
		}
		list := revocationList{authorities[signer], map[string]bool{}, parsed.TBSCertList.NextUpdate}
		for _, entry := range parsed.TBSCertList.RevokedCertificates {
			list.serials[entry.SerialNumber.String()] = true
		}
		lists = append(lists, list)
	}
	// A client need not show an intermediate authority that is trusted already, so its revocation is applied here.
	for before := -1; before != len(authorities); {
		before = len(authorities)
		authorities = slices.DeleteFunc(authorities, func(a *x509.Certificate) bool {
			revoked := findRevoked(lists, []*x509.Certificate{a}) != nil
			if revoked {
				lists = append(lists, revocationList{issuer: a})
			}
			return revoked
		})
	}
	return lists, nil
}

func blocks(text []byte, kind string) (all [][]byte) {
	for block, rest := pem.Decode(text); block != nil; block, rest = pem.Decode(rest) {
		if block.Type == kind {
			all = append(all, block.Bytes)
		}
	}
	return all
}
