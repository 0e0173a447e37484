package chlauth

import (
	"crypto/tls"
	"strings"
)

// ListenerPrefix starts the channel name of every listener. It is not SYSTEM., which MQ's scripts close to everyone.
const ListenerPrefix = "GRAFTMQ."

// ListenerChannel is the channel that the clients of a protocol come in by, such as GRAFTMQ.MQTT.
func ListenerChannel(protocol string) string {
	const longestName = 20
	name := ListenerPrefix + strings.Map(func(r rune) rune {
		if 'A' <= r && r <= 'Z' || '0' <= r && r <= '9' {
			return r
		}
		return '_'
	}, strings.ToUpper(protocol))
	return name[:min(len(name), longestName)]
}

// A Listener is a listener that is running, as its settings describe it.
type Listener struct {
	Channel string
	// TLS is the newest version that its connections can be known to have, or 0 if it has none.
	TLS uint16
	// Certificates is set if it asks clients for one.
	Certificates bool
}

// ListenerOf describes a protocol's listener. Every listener with TLS insists on version 1.2, and only the native one
// tells the broker which version a client has chosen.
func ListenerOf(protocol string, hasTLS, asksForCertificates bool) Listener {
	l := Listener{Channel: ListenerChannel(protocol), Certificates: asksForCertificates}
	switch {
	case hasTLS && protocol == "grpc":
		l.TLS = tls.VersionTLS13
	case hasTLS:
		l.TLS = tls.VersionTLS12
	}
	return l
}

// A Channel is the definition that has a listener's channel name.
type Channel struct {
	Protection
	User    string // MCAUSER
	Subject string // SSLPEER
}

// CheckSubject returns what is wrong with an SSLPEER, if anything.
func CheckSubject(pattern string) error {
	_, err := parseDNPattern(pattern)
	return err
}

func (ch Channel) check(c Connection) error {
	if err := ch.Check(c.Channel, c.TLS, c.Subject != nil); err != nil {
		return err
	}
	switch subject, err := parseDNPattern(ch.Subject); {
	case err != nil:
		return refusal("channel %s does not run, because its SSLPEER cannot be read: %v", c.Channel, err)
	case !subject.matches(c.Subject):
		return refusal("channel %s has an SSLPEER, and the client has shown no certificate that matches it", c.Channel)
	}
	return nil
}
