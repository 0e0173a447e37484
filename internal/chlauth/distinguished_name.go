package chlauth

import (
	"cmp"
	"crypto/x509"
	"crypto/x509/pkix"
	"fmt"
	"slices"
	"strings"
)

// A DN is a distinguished name. It has the values of each attribute in lower case, from the top of the hierarchy down.
type DN map[string][]string

// dnAttributes are those that a pattern may name, in MQ's order of precedence.
var dnAttributes = []struct{ name, oid string }{
	{"SERIALNUMBER", ""}, {"MAIL", "0.9.2342.19200300.100.1.3"}, {"E", "1.2.840.113549.1.9.1"}, {"UID", "0.9.2342.19200300.100.1.1"},
	{"CN", "2.5.4.3"}, {"T", "2.5.4.12"}, {"OU", "2.5.4.11"}, {"DC", "0.9.2342.19200300.100.1.25"}, {"O", "2.5.4.10"},
	{"STREET", "2.5.4.9"}, {"L", "2.5.4.7"}, {"ST", "2.5.4.8"}, {"PC", "2.5.4.17"}, {"C", "2.5.4.6"},
	{"UNSTRUCTUREDNAME", "1.2.840.113549.1.9.2"}, {"UNSTRUCTUREDADDRESS", "1.2.840.113549.1.9.8"}, {"DNQ", "2.5.4.46"},
}

var dnSynonyms = map[string]string{"USERID": "UID", "SP": "ST", "S": "ST", "POSTALCODE": "PC"}

// NamesOf returns a certificate's subject and issuer. As in MQ, the subject's SERIALNUMBER is that of the certificate.
func NamesOf(certificate *x509.Certificate) (subject, issuer DN) {
	subject = dnOf(certificate.Subject)
	if certificate.SerialNumber != nil {
		subject["SERIALNUMBER"] = []string{plainSerial(certificate.SerialNumber.Text(16))}
	}
	return subject, dnOf(certificate.Issuer)
}

func dnOf(name pkix.Name) DN {
	dn := DN{}
	for _, found := range name.Names {
		oid := found.Type.String()
		for _, a := range dnAttributes {
			if a.oid == oid {
				dn[a.name] = append(dn[a.name], strings.ToLower(fmt.Sprint(found.Value)))
			}
		}
	}
	return dn
}

func plainSerial(digits string) string {
	return strings.TrimLeft(strings.ReplaceAll(digits, ":", ""), "0")
}

// ParseDN reads a name such as "CN=till 7,O=Acme". It is nil for an empty text.
func ParseDN(text string) (DN, error) {
	pattern, err := parseDNPattern(text)
	if pattern == nil {
		return nil, err
	}
	dn := DN{}
	for attribute, values := range pattern {
		for _, v := range values {
			dn[attribute] = append(dn[attribute], v.text)
		}
	}
	return dn, nil
}

// A dnPattern is an SSLPEER or an SSLCERTI. A nil one asks for nothing.
type dnPattern map[string][]valuePattern

// A valuePattern may have a star at either end.
type valuePattern struct {
	text             string
	anyStart, anyEnd bool
}

func parseDNPattern(text string) (dnPattern, error) {
	if text == "" {
		return nil, nil
	}
	pattern := dnPattern{}
	parts, closed := splitDN(text)
	if !closed {
		return nil, fmt.Errorf("%q has a quotation mark that is not closed", text)
	}
	for _, part := range parts {
		attribute, value, found := strings.Cut(part, "=")
		attribute = strings.ToUpper(strings.TrimSpace(attribute))
		attribute = cmp.Or(dnSynonyms[attribute], attribute)
		if !found || !slices.ContainsFunc(dnAttributes, func(a struct{ name, oid string }) bool { return a.name == attribute }) {
			return nil, fmt.Errorf("%q in %q is not an attribute of a certificate with its value, such as CN=shop* or O=\"Acme, Inc.\"", part, text)
		}
		v := parseValue(value)
		if attribute == "SERIALNUMBER" {
			v.text = plainSerial(v.text)
		}
		pattern[attribute] = append(pattern[attribute], v)
	}
	slices.Reverse(pattern["DC"]) // They are written as a host's name is, with the top last.
	return pattern, nil
}

// splitDN splits at the commas and semicolons that are neither in quotation marks nor after a backslash.
func splitDN(text string) (parts []string, closed bool) {
	start, quoted := 0, false
	for i := 0; i < len(text); i++ {
		switch text[i] {
		case '\\':
			i++
		case '"':
			quoted = !quoted
		case ',', ';':
			if !quoted {
				parts, start = append(parts, text[start:i]), i+1
			}
		}
	}
	return append(parts, text[start:]), !quoted
}

var unescaper = strings.NewReplacer(`\\`, `\`, `\*`, `*`, `\,`, `,`, `\;`, `;`, `\"`, `"`, `\+`, `+`)

func parseValue(text string) (v valuePattern) {
	if text = strings.TrimSpace(text); len(text) > 1 && text[0] == '"' && text[len(text)-1] == '"' {
		text = text[1 : len(text)-1]
	}
	text, v.anyStart = strings.CutPrefix(text, "*")
	if !strings.HasSuffix(text, `\*`) {
		text, v.anyEnd = strings.CutSuffix(text, "*")
	}
	v.text = strings.ToLower(unescaper.Replace(text))
	return v
}

func (v valuePattern) matches(value string) bool {
	switch {
	case v.anyStart && v.anyEnd:
		return strings.Contains(value, v.text)
	case v.anyStart:
		return strings.HasSuffix(value, v.text)
	case v.anyEnd:
		return strings.HasPrefix(value, v.text)
	}
	return value == v.text
}

// matches compares repeated attributes in order. The name may have more of them, and others besides.
func (p dnPattern) matches(dn DN) bool {
	for attribute, wanted := range p {
		if found := dn[attribute]; len(found) < len(wanted) || !slices.EqualFunc(wanted, found[:len(wanted)], valuePattern.matches) {
			return false
		}
	}
	return true
}

// rank goes through the attributes in their order of precedence. More values win, then fewer stars, then longer text.
func (p dnPattern) rank() (r rank) {
	for _, a := range dnAttributes {
		r = append(r, -len(p[a.name]))
		for _, v := range p[a.name] {
			r = append(r, v.vagueness(), -len(v.text))
		}
	}
	return r
}

func (v valuePattern) vagueness() int {
	switch {
	case !v.anyStart && !v.anyEnd:
		return 0
	case v.text == "":
		return 3
	case v.anyStart && v.anyEnd:
		return 2
	}
	return 1
}
