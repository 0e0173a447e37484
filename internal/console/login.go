package console

import (
	"context"
	"crypto/aes"
	"crypto/cipher"
	"crypto/rand"
	"crypto/sha256"
	"net/http"
	"strings"
	"sync"
	"time"

	"github.com/graftmq/graftmq/internal/auth"
	"github.com/graftmq/graftmq/internal/rights"
	"github.com/graftmq/graftmq/sdk"
)

const (
	ticketLife     = 12 * time.Hour
	ticketsPerUser = 32
)

// A loginError is a refusal that signing in might mend.
type loginError struct{ error }

func (e loginError) Unwrap() error { return e.error }

// tickets stand for passwords, so that a browser need keep none. Every call logs in anew with its ticket's password,
// which is why a removed user or a changed password counts at once. The page sends a ticket in a header: a cookie
// would also go to every other port of the host.
type tickets struct {
	mu     sync.Mutex
	byHash map[[sha256.Size]byte]signedIn
}

// A login is a user and a password, or a token as the password, or the broker's own account, or nothing.
type login struct {
	user, password string
	ownAccount     bool
	// owner is who the broker takes that to be.
	owner string
}

type signedIn struct {
	user, owner string
	ownAccount  bool
	// sealed is the password, which only the ticket opens.
	sealed  []byte
	expires time.Time
}

func hashOf(ticket string) [sha256.Size]byte { return sha256.Sum256([]byte(ticket)) }

func sealOf(ticket string) cipher.AEAD {
	key := hashOf("seal " + ticket)
	// Neither fails for a key of this size.
	block, _ := aes.NewCipher(key[:])
	seal, _ := cipher.NewGCMWithRandomNonce(block)
	return seal
}

// issue also drops the tickets that have expired, and the user's oldest if it has too many.
func (t *tickets) issue(l login, now time.Time) string {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.byHash == nil {
		t.byHash = map[[sha256.Size]byte]signedIn{}
	}
	var oldest [sha256.Size]byte
	held := 0
	for hash, s := range t.byHash {
		if now.After(s.expires) {
			delete(t.byHash, hash)
		} else if s.owner == l.owner && s.ownAccount == l.ownAccount {
			if held++; held == 1 || s.expires.Before(t.byHash[oldest].expires) {
				oldest = hash
			}
		}
	}
	if held >= ticketsPerUser {
		delete(t.byHash, oldest)
	}
	ticket := rand.Text()
	t.byHash[hashOf(ticket)] = signedIn{l.user, l.owner, l.ownAccount, sealOf(ticket).Seal(nil, nil, []byte(l.password), nil), now.Add(ticketLife)}
	return ticket
}

func (t *tickets) redeem(ticket string, now time.Time) (_ login, valid bool) {
	t.mu.Lock()
	s := t.byHash[hashOf(ticket)]
	t.mu.Unlock()
	opened, err := sealOf(ticket).Open(nil, nil, s.sealed, nil)
	return login{s.user, string(opened), s.ownAccount, s.owner}, err == nil && now.Before(s.expires)
}

func (t *tickets) revoke(ticket string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	delete(t.byHash, hashOf(ticket))
}

func ticketOf(r *http.Request) string {
	if ticket, isBearer := strings.CutPrefix(r.Header.Get("Authorization"), "Bearer "); isBearer {
		return ticket
	}
	return ""
}

// identify says who is calling. Without a ticket, that is a client that gives no login.
func (c *Console) identify(r *http.Request) (Caller, error) {
	ticket := ticketOf(r)
	if ticket == "" {
		return c.login(r, login{})
	}
	l, valid := c.tickets.redeem(ticket, time.Now())
	if !valid {
		return Caller{}, loginError{sdk.Errorf(sdk.ReasonNotAuthorized, "your login has ended; sign in again")}
	}
	who, err := c.login(r, l)
	if sdk.ReasonOf(err) == sdk.ReasonNotAuthorized {
		c.tickets.revoke(ticket)
	}
	return who, err
}

func (c *Console) login(r *http.Request, l login) (Caller, error) {
	who, err := c.options.Login(r.Context(), sdk.ConnectOptions{User: l.user, Password: l.password, Protocol: Protocol, RemoteAddress: r.RemoteAddr}, l.ownAccount)
	if err == nil {
		who.remoteAddress = r.RemoteAddr
		err = who.audited(who.mayOnBroker(rights.Connect))
	}
	if sdk.ReasonOf(err) == sdk.ReasonNotAuthorized {
		err = loginError{err}
	}
	return who, err
}

func (c *Console) signIn(w http.ResponseWriter, r *http.Request) {
	out := &response{w: w}
	var asked struct {
		User, Password, Invitation string
		Grant                      *grant
	}
	err := readRequest(w, r, &asked)
	l := login{user: asked.User, password: asked.Password, ownAccount: asked.Invitation != ""}
	if err == nil && asked.Grant != nil {
		l, err = c.redeemGrant(r.Context(), *asked.Grant)
	}
	if err == nil && l.ownAccount && !c.invitations.redeem(asked.Invitation, time.Now()) {
		err = loginError{sdk.Errorf(sdk.ReasonNotAuthorized, "this link has been used, or has expired; `graftmq console` prints a new one")}
	}
	if err == nil {
		var who Caller
		who, err = c.login(r, l)
		l.owner = who.Principal.User
	}
	if err != nil {
		out.fail(err)
		return
	}
	_ = out.reply(c.tickets.issue(l, time.Now())) // A ticket that nobody got just expires.
}

func (c *Console) signOut(_ http.ResponseWriter, r *http.Request) { c.tickets.revoke(ticketOf(r)) }

// A session tells the pages who is looking, so that they can leave out what would be refused.
type session struct {
	Broker     string `json:"broker"`
	User       string `json:"user"`
	OwnAccount bool   `json:"own_account"`
	Admin      bool   `json:"admin"`
	SeesBroker bool   `json:"sees_broker"`
	Controls   bool   `json:"controls"`
}

func describeSession(_ context.Context, who Caller, _ struct{}) (session, error) {
	return session{
		Broker: who.Broker.Name(), User: who.Principal.User, Admin: who.Authority.IsAdmin(who.Principal),
		OwnAccount: who.Principal == rights.Principal{Unrestricted: true},
		SeesBroker: who.mayOnBroker(auth.RightDisplay) == nil, Controls: who.mayOnBroker(rights.Control) == nil,
	}, nil
}
