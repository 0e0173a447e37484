package auth

import (
	"context"
	"encoding/hex"
	"regexp"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"golang.org/x/text/unicode/norm"

	"github.com/graftmq/graftmq/sdk"
)

func credentialsOf(o sdk.ConnectOptions) sdk.Credentials {
	return sdk.Credentials{User: o.User, Password: o.Password, Certificate: o.Certificate, Protocol: o.Protocol, RemoteAddress: o.RemoteAddress}
}

// outsideLogin asks the plugins. If none knows the client, its error is the reason that one of them has given, or nil.
func (a *Authority) outsideLogin(ctx context.Context, c sdk.Credentials) (user string, known bool, err error) {
	if c.HasToken() && (len(c.User) > maxNameBytes || !utf8.ValidString(c.User)) {
		c.User = "" // Some clients must give a name, and repeat the token there.
	}
	if len(c.User) > maxNameBytes || !utf8.ValidString(c.User) || len(c.Password) > sdk.MaxCredentialBytes {
		return "", false, nil
	}
	plugins, host := a.policy.Plugins, c.RemoteAddress[:max(0, strings.LastIndexByte(c.RemoteAddress, ':'))]
	q := inquiry{c, digestOf(plugins.key, c.User, c.Password, string(c.Certificate), c.Protocol, host), time.Now(), !plugins.calm.Allow()}
	var v verdict
	if c.Password == "" || c.HasToken() {
		v, err = plugins.ask(ctx, q)
	} else {
		v, err = a.askAboutPassword(ctx, q)
	}
	switch {
	case err != nil:
		return "", true, err
	case v.outcome == sdk.AuthAccepted:
		return v.user, true, a.admitOutsider(ctx, v.admission, q.key)
	case v.reason != "":
		return "", v.outcome == sdk.AuthRefused, sdk.Errorf(sdk.ReasonNotAuthorized, "%s", v.reason)
	case v.outcome == sdk.AuthRefused:
		return "", true, errWrongLogin
	}
	return "", false, nil
}

// askAboutPassword slows down guesses as for the broker's own users, and takes as much work to say no.
func (a *Authority) askAboutPassword(ctx context.Context, q inquiry) (verdict, error) {
	plugins, throttle := a.policy.Plugins, a.passwords.throttle
	who := attempt{sourceOf(q.credentials.RemoteAddress), looseSpelling(q.credentials.User)}
	// Logins of one name take turns, so behind a slow plugin they would otherwise wait without end.
	waiting, cancel := context.WithTimeout(ctx, maxWaiting*mostWait+plugins.options.Timeout)
	defer cancel()
	gate, err := throttle.enter(waiting, who)
	if err != nil && ctx.Err() == nil && waiting.Err() != nil {
		err = sdk.Errorf(sdk.ReasonBrokerUnavailable, "the auth plugins are too slow for the logins that are waiting; try again")
	}
	if err != nil {
		return verdict{}, err
	}
	defer throttle.leave(who, gate)
	v, err := plugins.ask(ctx, q)
	switch {
	case ctx.Err() != nil:
		gate.fail() // Or hanging up would be a way to guess for free.
	case err == nil && v.outcome != sdk.AuthAccepted && q.key != gate.lastWrong:
		gate.fail()
		gate.lastWrong = q.key
		err = throttle.hashing(ctx, who.source, func() {
			a.passwords.matches("", q.credentials.Password[:min(len(q.credentials.Password), MaxPasswordBytes)])
		})
	}
	return v, err
}

// escapedByte is how a distinguished name may spell any byte.
var escapedByte = regexp.MustCompile(`\\[[:xdigit:]]{2}`)

// looseSpelling makes one of the spellings that a directory takes for the same name, so that each earns no guesses of its own.
func looseSpelling(name string) string {
	name = escapedByte.ReplaceAllStringFunc(name, func(escape string) string {
		plain, _ := hex.DecodeString(escape[1:]) // The pattern has checked it.
		return string(plain)
	})
	return strings.Map(func(r rune) rune {
		if unicode.IsLetter(r) || unicode.IsDigit(r) {
			return unicode.ToLower(r)
		}
		return -1
	}, norm.NFKC.String(name))
}
