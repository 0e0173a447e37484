package link

import (
	"crypto/x509/pkix"
	"slices"
	"strings"

	"github.com/graftmq/graftmq/sdk"
)

// Satisfies returns an error unless the other end's certificate fits an SSLPEER, such as "CN=SHOP*,O=Acme". An empty
// one asks for nothing.
func (r Remote) Satisfies(pattern string) error {
	if pattern == "" {
		return nil
	}
	if r.Certificate == nil {
		return sdk.Errorf(sdk.ReasonNotAuthorized, "the channel has an SSLPEER, which takes a certificate; set network.tls.ca on both brokers")
	}
	for part := range strings.SplitSeq(strings.ReplaceAll(pattern, ";", ","), ",") {
		key, wanted, _ := strings.Cut(part, "=")
		wanted = strings.Trim(strings.TrimSpace(wanted), `"`)
		found := subjectValues(r.Certificate.Subject, strings.ToUpper(strings.TrimSpace(key)))
		if !slices.ContainsFunc(found, func(value string) bool { return fits(value, wanted) }) {
			return sdk.Errorf(sdk.ReasonNotAuthorized, "the certificate %.200q does not match the channel's SSLPEER", r.Certificate.Subject.String())
		}
	}
	return nil
}

// subjectValues has none for a key that it does not know, so that a misspelt SSLPEER lets nobody in.
func subjectValues(subject pkix.Name, key string) []string {
	return map[string][]string{
		"CN": {subject.CommonName}, "O": subject.Organization, "OU": subject.OrganizationalUnit, "L": subject.Locality,
		"ST": subject.Province, "C": subject.Country, "STREET": subject.StreetAddress, "PC": subject.PostalCode,
	}[key]
}

// fits allows a star at either end of wanted, as MQ does.
func fits(value, wanted string) bool {
	wanted, anyStart := strings.CutPrefix(wanted, "*")
	wanted, anyEnd := strings.CutSuffix(wanted, "*")
	switch {
	case anyStart && anyEnd:
		return strings.Contains(value, wanted)
	case anyStart:
		return strings.HasSuffix(value, wanted)
	case anyEnd:
		return strings.HasPrefix(value, wanted)
	}
	return value == wanted
}
