package sdk

import (
	"context"
	"fmt"
	"log/slog"
	"strings"
	"time"
)

// An Authenticator says who a client is. It knows nothing of rights, which stay in the broker's authority records.
// If it is also an [io.Closer], it is closed when the plugin stops.
type Authenticator interface {
	// Authenticate is called for many clients at once, and should return when ctx ends. An error means that it cannot tell,
	// as when its directory is down: the client is turned away with ReasonBrokerUnavailable, and no later plugin is asked.
	// The error goes to the broker's log and not to the client.
	Authenticate(ctx context.Context, credentials Credentials) (Authentication, error)
}

// MaxCredentialBytes bounds the password or token that an [Authenticator] is given.
const MaxCredentialBytes = 64 << 10

// Credentials are what a client has shown: at least one of User, Password and Certificate. They print without the password.
type Credentials struct {
	// User is UTF-8 that the client chose. Password is any bytes, and holds the token of a client that has one.
	User, Password string
	// Certificate is the client's TLS certificate in DER form, only if the listener has verified it.
	Certificate []byte
	// Protocol is the transport's name, or "grpc" or "console". RemoteAddress is HOST:PORT, or empty if it is not known.
	Protocol, RemoteAddress string
}

// HasToken reports whether Password is a token: it comes without a user name, or has the form of a JSON Web Token. The broker
// takes a token to be beyond guessing, and does not slow those who give a wrong one. So never try one as a person's password.
func (c Credentials) HasToken() bool {
	return c.Password != "" && c.User == "" || strings.HasPrefix(c.Password, "eyJ") && strings.Count(c.Password, ".") == 2
}

func (c Credentials) String() string {
	return fmt.Sprintf("user %.300q by %s from %s", c.User, c.Protocol, c.RemoteAddress)
}

// LogValue implements [slog.LogValuer].
func (c Credentials) LogValue() slog.Value { return slog.StringValue(c.String()) }

// An AuthOutcome is an [Authenticator]'s decision.
type AuthOutcome int

const (
	// AuthUnknown means that the credentials are not this plugin's to judge. The broker asks the next one.
	AuthUnknown AuthOutcome = iota
	// AuthAccepted lets the client in.
	AuthAccepted
	// AuthRefused turns the client away with ReasonNotAuthorized. No later plugin is asked.
	AuthRefused
)

func (o AuthOutcome) String() string {
	if names := []string{"unknown", "accepted", "refused"}; o >= 0 && int(o) < len(names) {
		return names[o]
	}
	return fmt.Sprint("outcome ", int(o))
}

// An Authentication is an [Authenticator]'s answer. The zero value says that it does not know the user.
type Authentication struct {
	Outcome AuthOutcome

	// User is who an accepted client is. The broker calls it PLUGIN:USER, which must be at most 256 bytes of UTF-8, with no
	// control character and no blank at either end. Give each user one spelling, since the broker compares names exactly.
	User string
	// Groups apply as they are named, except that "mqm" is ignored.
	Groups []string
	// Until, unless zero, is when the answer stops holding. The broker then ends the session, unless its client has renewed.
	Until time.Time

	// Reason tells a client that is not accepted why, and goes in the audit log. If it is empty, the client hears that the user
	// name or password is wrong, which does not show which users exist.
	Reason string
	// ReuseFor lets the broker, for that long, give this answer to the same credentials from the same host and protocol. It does
	// so only while logins come faster than 100 a second, and only while the plugin still answers others. A refusal is not reused.
	ReuseFor time.Duration
}

// A Renewer is a [Session] whose login can be replaced while it stays open. The sessions of the native listener are.
type Renewer interface {
	// Renew logs in again with another password or token, which must be of the same user. It returns how long the new
	// login holds, or 0 for no limit. After an error the old login still holds.
	Renew(ctx context.Context, password string) (validFor time.Duration, err error)
}
