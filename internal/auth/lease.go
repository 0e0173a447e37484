package auth

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/graftmq/graftmq/sdk"
)

// A Lease ties a session or a call to the login that it rests on, and ends it when that stops holding.
type Lease struct {
	mu    sync.Mutex
	login heldLogin
	// among is nil until the first login.
	among *leases
	// end and hasEnded are nil until Bind.
	end      func(error)
	hasEnded func() bool
	timer    *time.Timer
	released bool
}

// A heldLogin is what a lease knows of its login.
type heldLogin struct {
	user string
	// until is zero if there is no limit.
	until time.Time
	// password is which one a local user gave, and generation the account's count of changes at that time.
	password   passwordAge
	generation uint64
	// release, unless nil, takes back an outside login's say in its user's groups. It may wait, so it is called without the lock.
	release func()
}

// A passwordAge says which of a local user's passwords a login gave.
type passwordAge int

const (
	noPassword passwordAge = iota
	currentPassword
	oldPassword
)

type leaseKey struct{}

// WithLease returns a context whose logins are held by the lease, each in place of the one before. Release it afterwards.
func WithLease(ctx context.Context) (context.Context, *Lease) {
	l := new(Lease)
	return context.WithValue(ctx, leaseKey{}, l), l
}

// hold gives a login to the lease of ctx. Without one, the login has served its purpose already.
func (a *Authority) hold(ctx context.Context, login heldLogin) {
	if l, leased := ctx.Value(leaseKey{}).(*Lease); leased {
		l.mu.Lock()
		if !l.released {
			a.leases.move(l, l.login.user, login.user)
			l.among, l.login, login = &a.leases, login, l.login
			l.schedule()
		}
		l.mu.Unlock()
	}
	if login.release != nil {
		login.release()
	}
}

// Bind has end called, on another goroutine, when the login stops holding. hasEnded tells whether something else has ended
// what rests on it.
func (l *Lease) Bind(end func(error), hasEnded func() bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.end, l.hasEnded = end, hasEnded
	l.schedule()
}

func (l *Lease) schedule() {
	if l.timer != nil {
		l.timer.Stop()
	}
	if l.end == nil || l.released || l.login.until.IsZero() {
		return
	}
	end, why := l.end, sdk.Errorf(sdk.ReasonNotAuthorized, "the login of user %q has expired; log in again, with a new token if it had one", l.login.user)
	if l.login.password == oldPassword {
		why = sdk.Errorf(sdk.ReasonNotAuthorized, "the old password of user %q is no longer valid; log in with the new one", l.login.user)
	}
	l.timer = time.AfterFunc(time.Until(l.login.until), func() { end(why) })
}

// User is who has logged in, or empty for a client that needed no login.
func (l *Lease) User() string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.login.user
}

// ValidFor is how much longer the login holds, or 0 if there is no limit.
func (l *Lease) ValidFor() time.Duration {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.login.until.IsZero() {
		return 0
	}
	return max(time.Until(l.login.until), 1)
}

// Release says that nothing rests on the login any more. Calling it again does nothing.
func (l *Lease) Release() {
	l.mu.Lock()
	release := l.login.release
	l.released, l.login.release = true, nil
	l.schedule()
	if l.among != nil {
		l.among.move(l, l.login.user, "")
	}
	l.mu.Unlock()
	if release != nil {
		release()
	}
}

func (l *Lease) releaseIfEnded() {
	l.mu.Lock()
	hasEnded := l.hasEnded
	l.mu.Unlock()
	if hasEnded != nil && hasEnded() {
		l.Release()
	}
}

// agePassword follows a change of the user's password. The old one is no longer valid, and the current one becomes the old one
// until that time, unless it is zero. A login that has come since the change is left alone.
func (l *Lease) agePassword(changedTo uint64, until time.Time) {
	l.mu.Lock()
	defer l.mu.Unlock()
	switch {
	case l.login.generation >= changedTo:
	case l.login.password == oldPassword:
		l.login.until = time.Now()
	case l.login.password == currentPassword && !until.IsZero():
		l.login.password, l.login.until = oldPassword, until
	}
	l.schedule()
}

// leases are those that have not been released, by user.
type leases struct {
	mu     sync.Mutex
	byUser map[string]map[*Lease]struct{}
}

func (ls *leases) move(l *Lease, from, to string) {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	if delete(ls.byUser[from], l); len(ls.byUser[from]) == 0 {
		delete(ls.byUser, from)
	}
	if to == "" {
		return
	}
	if ls.byUser[to] == nil {
		ls.byUser[to] = map[*Lease]struct{}{}
	}
	ls.byUser[to][l] = struct{}{}
}

func (ls *leases) of(user string) []*Lease {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	return slices.Collect(maps.Keys(ls.byUser[user]))
}
