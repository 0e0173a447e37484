package auth

import (
	"cmp"
	"context"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"crypto/x509"
	"encoding/binary"
	"sync"
	"time"

	"github.com/graftmq/graftmq/internal/rights"
	"github.com/graftmq/graftmq/sdk"
)

// Login says who a client is. ownAccount is whether it has proved that the broker's own account runs it.
func (a *Authority) Login(ctx context.Context, options sdk.ConnectOptions, ownAccount bool) (rights.Principal, error) {
	hasLogin := options.User != "" || options.Password != "" || options.Certificate != nil
	user, err := options.User, error(nil)
	switch {
	case !hasLogin && ownAccount && a.AdmitsAccount():
		return rights.Principal{Unrestricted: true}, nil
	case !hasLogin && a.IsOpen(), !a.ChecksLogins():
		return rights.Principal{Unrestricted: true, Anonymous: true}, nil
	case !hasLogin:
		err = a.loginRequired()
	default:
		if user, err = a.checkLogin(ctx, options); err == nil && options.Password == "" && !ownAccount {
			err = a.checkWithoutPassword(user)
		}
	}
	if sdk.ReasonOf(err) == sdk.ReasonNotAuthorized {
		a.audit.Refused(options.User, sourceOf(options.RemoteAddress), err)
		if options.Password != "" {
			a.delayRefusal(ctx)
		}
	}
	if err != nil {
		return rights.Principal{}, err
	}
	return rights.Principal{User: user}, nil
}

var errWrongLogin = sdk.Errorf(sdk.ReasonNotAuthorized, "the user name or password is wrong")

// WithoutToken hides a token that a client has given as its name.
func WithoutToken(user string) string {
	if user != "" && (sdk.Credentials{User: user, Password: user}).HasToken() {
		return mask
	}
	return user
}

// checkLogin asks the plugins about those who are none of the broker's own users, whose passwords therefore never leave it.
// A token says by itself whose it is, so the name beside it does not count.
func (a *Authority) checkLogin(ctx context.Context, options sdk.ConnectOptions) (string, error) {
	credentials, isLocal := credentialsOf(options), a.account(options.User) != nil
	if options.Password == "" && options.Certificate != nil {
		user, claimed, err := a.certificateLogin(options)
		if err == nil {
			a.hold(ctx, heldLogin{user: user})
		}
		if claimed || isLocal || !a.AsksPlugins() {
			return user, err
		}
		user, known, outsideErr := a.outsideLogin(ctx, credentials)
		if known {
			return user, outsideErr
		}
		return "", cmp.Or(outsideErr, err)
	}
	if a.AsksPlugins() && (!isLocal || credentials.HasToken()) {
		user, known, err := a.outsideLogin(ctx, credentials)
		if known {
			return user, err
		} else if !isLocal {
			return "", cmp.Or(err, errWrongLogin)
		}
	}
	return options.User, a.passwordLogin(ctx, options)
}

// certificateLogin trusts that the listener has verified the certificate. claimed is false if it is no local user's.
func (a *Authority) certificateLogin(options sdk.ConnectOptions) (user string, claimed bool, _ error) {
	certificate, err := x509.ParseCertificate(options.Certificate)
	if err != nil {
		return "", true, sdk.Errorf(sdk.ReasonNotAuthorized, "the client certificate cannot be read: %v", err)
	}
	name := certificate.Subject.CommonName
	switch owner := a.certificateOwner(name); {
	case owner == "":
		return "", false, sdk.Errorf(sdk.ReasonNotAuthorized,
			"no user has the certificate name %.300q; log in with a password, or map it with `graftmq user add NAME --cert-name`", name)
	case options.User != "" && options.User != owner:
		return "", true, sdk.Errorf(sdk.ReasonNotAuthorized,
			"the certificate %q does not log in as user %.300q; leave the user name out, or give its password", name, WithoutToken(options.User))
	default:
		return owner, true, nil
	}
}

func (a *Authority) passwordLogin(ctx context.Context, options sdk.ConnectOptions) error {
	if len(options.User) > maxNameBytes || len(options.Password) > MaxPasswordBytes {
		return errWrongLogin
	}
	who := attempt{sourceOf(options.RemoteAddress), options.User}
	for {
		account := a.account(options.User)
		age, err := a.passwords.check(ctx, who, options.Password, account.hashes(time.Now())...)
		if err != nil || age == noPassword || account == nil {
			return cmp.Or(err, errWrongLogin)
		}
		login := heldLogin{user: account.Name, password: age, generation: account.generation}
		if age == oldPassword {
			login.until = account.OldPasswordUntil
		}
		// A change from now on finds the lease. After one that came while this waited, the password is checked again.
		if a.hold(ctx, login); a.account(options.User) == account {
			return nil
		}
	}
}

// A digest stands for a password as tried against a user's hashes, or for a login that is put to plugins. Its key never leaves memory.
type digest [sha256.Size]byte

// A passwordChecker hashes a user's right password once, and slows down wrong ones.
type passwordChecker struct {
	matches  func(hash, password string) bool
	throttle *throttle
	key      []byte
	// accepted has the digest of the last right password for each acceptedKey.
	accepted sync.Map
}

func newPasswordChecker(matches func(hash, password string) bool) *passwordChecker {
	return &passwordChecker{matches: matches, throttle: newThrottle(), key: []byte(rand.Text())}
}

// digestOf gives no two lists of parts the same input.
func digestOf(key []byte, parts ...string) digest {
	mac := hmac.New(sha256.New, key)
	for _, part := range parts {
		mac.Write(append(binary.AppendUvarint(nil, uint64(len(part))), part...))
	}
	return digest(mac.Sum(nil))
}

type acceptedKey struct {
	user string
	age  passwordAge
}

func (c *passwordChecker) forget(user string) {
	c.accepted.Delete(acceptedKey{user, currentPassword})
	c.accepted.Delete(acceptedKey{user, oldPassword})
}

// check tries a password against the current hash, and then against the old one if that is given.
func (c *passwordChecker) check(ctx context.Context, who attempt, password string, hashes ...string) (passwordAge, error) {
	tried := digestOf(c.key, append([]string{password}, hashes...)...)
	ages := []passwordAge{currentPassword, oldPassword}[:len(hashes)]
	wasAccepted := func() passwordAge {
		for _, age := range ages {
			if known, _ := c.accepted.Load(acceptedKey{who.user, age}); known == tried {
				return age
			}
		}
		return noPassword
	}

	// A right password takes its turn too. Otherwise an answer that does not come at once would mean "wrong".
	gate, err := c.throttle.enter(ctx, who)
	if err != nil {
		return noPassword, err
	}
	defer c.throttle.leave(who, gate)
	if age := wasAccepted(); age != noPassword {
		return age, nil
	}
	// A device that repeats one wrong password learns nothing, so it need not hold up its neighbours.
	if tried == gate.lastWrong {
		return noPassword, nil
	}

	var right passwordAge
	err = c.throttle.hashing(ctx, who.source, func() {
		// Another address may have paid for the hash meanwhile.
		right = wasAccepted()
		for i, age := range ages {
			if right == noPassword && c.matches(hashes[i], password) {
				right = age
				c.accepted.Store(acceptedKey{who.user, age}, tried)
			}
		}
	})
	if right == noPassword {
		// Hanging up before the answer counts as a failure, or it would be a way to guess for free.
		gate.fail()
		if err == nil {
			gate.lastWrong = tried
		}
	}
	return right, err
}
