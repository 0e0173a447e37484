package auth

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/graftmq/graftmq/internal/format"
	"github.com/graftmq/graftmq/internal/rights"
	"github.com/graftmq/graftmq/sdk"
)

const maxNameBytes = 256

var errLongPassword = sdk.Errorf(sdk.ReasonAttributeError, "a password may have up to %d bytes", MaxPasswordBytes)

// A User is someone who can log in.
type User struct {
	Name   string   `json:"name"`
	Groups []string `json:"groups"`
	// Certificates are the common names of the TLS client certificates that log in as this user.
	Certificates []string `json:"certificates"`
	HasPassword  bool     `json:"password"`
	// OldPasswordUntil, unless zero, is when the password before the current one stops being valid.
	OldPasswordUntil time.Time `json:"old_password_until,omitzero"`
}

func (u User) isAdmin() bool { return slices.Contains(u.Groups, AdminGroup) }

// An account is a user with its secret. It never changes: a new one replaces it.
type account struct {
	User
	hash, oldHash string
	// generation counts the accounts of this name that came before it, since the start.
	generation uint64
}

// hashes are those that a password is tried against, the current one first. A user that does not exist has one that nothing fits.
func (u *account) hashes(now time.Time) []string {
	switch {
	case u == nil:
		return []string{""}
	case now.Before(u.OldPasswordUntil):
		return []string{u.hash, u.oldHash}
	}
	return []string{u.hash}
}

func (u *account) record() format.Record {
	r := format.Record{Kind: userKind, Name: u.Name}
	r.Extra = map[string]string{"hash": u.hash, "groups": strings.Join(u.Groups, "\n"), "certificates": strings.Join(u.Certificates, "\n")}
	if u.oldHash != "" {
		r.Extra["old_hash"], r.Extra["old_until"] = u.oldHash, u.OldPasswordUntil.Format(time.RFC3339Nano)
	}
	return r
}

func accountOf(r format.Record) *account {
	lines := func(key string) []string { return strings.FieldsFunc(r.Extra[key], unicode.IsControl) }
	hash := r.Extra["hash"]
	until, _ := time.Parse(time.RFC3339Nano, r.Extra["old_until"]) // Without one, no old password is valid.
	return &account{User{r.Name, lines("groups"), lines("certificates"), hash != "", until}, hash, r.Extra["old_hash"], 0}
}

func checkName(of, name string) error {
	if name == "" || len(name) > maxNameBytes || !utf8.ValidString(name) || strings.TrimSpace(name) != name || strings.ContainsFunc(name, unicode.IsControl) {
		return sdk.Errorf(sdk.ReasonAttributeError,
			"%.300q cannot name %s: a name is 1 to %d bytes of UTF-8, with no control character, and no blank at either end", name, of, maxNameBytes)
	}
	return nil
}

// User returns the user of that name, which may be from outside.
func (a *Authority) User(name string) (User, bool) {
	if account := a.account(name); account != nil {
		return account.User, true
	}
	groups, exists := a.groupsOf(name)
	if !exists {
		return User{}, false
	}
	return User{Name: name, Groups: groups}, true
}

// Users returns the broker's own users, in the order of their names.
func (a *Authority) Users() []User {
	var all []User
	for r := range a.broker.Records(userKind, "") {
		user := accountOf(r).User
		if time.Now().After(user.OldPasswordUntil) {
			user.OldPasswordUntil = time.Time{}
		}
		all = append(all, user)
	}
	return all
}

// AddUser creates a user or, if replace is set, replaces the one of that name, whose authority records stay.
// Its sessions end if it loses a password or a certificate. With an empty password the user can log in only by certificate.
// It does not take the last administrator out of its group.
func (a *Authority) AddUser(ctx context.Context, user User, password string, replace bool) error {
	err := checkName("a user", user.Name)
	for _, group := range user.Groups {
		err = cmp.Or(err, checkName("a group", group))
	}
	for _, name := range user.Certificates {
		err = cmp.Or(err, checkName("a certificate", name))
	}
	switch {
	case err != nil:
		return err
	case isPlugin(user.Name):
		return sdk.Errorf(sdk.ReasonAttributeError,
			"names that start with %q are for plugins, which need no user; give one its rights with SET AUTHREC", pluginPrefix)
	case password == "" && len(user.Certificates) == 0:
		return sdk.Errorf(sdk.ReasonAttributeError, "user %q needs a password or a certificate to log in with", user.Name)
	case len(password) > MaxPasswordBytes:
		return errLongPassword
	}
	added := &account{User: user}
	added.Groups = slices.Compact(slices.Sorted(slices.Values(user.Groups)))
	added.Certificates = slices.Compact(slices.Sorted(slices.Values(user.Certificates)))
	if password != "" {
		added.hash = hashPassword(password)
	}

	a.changing.Lock()
	defer a.changing.Unlock()
	old := a.account(user.Name)
	if old != nil && !replace {
		return sdk.Errorf(sdk.ReasonObjectExists, "user %q exists; change its password with `graftmq user passwd`, or all of it with --replace", user.Name)
	}
	if old == nil && a.isOutsideName(user.Name) {
		return sdk.Errorf(sdk.ReasonAttributeError,
			"%q would pass for a user of an auth plugin, who needs no entry here; choose another name, or give it rights with SET AUTHREC", user.Name)
	}
	if !user.isAdmin() && a.isLastAdmin(user.Name) {
		return sdk.Errorf(sdk.ReasonInUse, "user %q is the last administrator, and would lose the group %s; give --group %[2]s too, "+
			"change only the password with `graftmq user passwd`, or add another administrator first", user.Name, AdminGroup)
	}
	for _, name := range user.Certificates {
		if owner := a.certificateOwner(name); owner != "" && owner != user.Name {
			return sdk.Errorf(sdk.ReasonObjectExists, "the certificate name %q belongs to user %q", name, owner)
		}
	}
	return a.storeAccount(ctx, old, added, password)
}

// SetPassword gives a user a new password, and ends its sessions unless that is the old one. With a positive keepOld,
// the password that it had stays valid for that long, and so do the sessions that gave it.
func (a *Authority) SetPassword(ctx context.Context, name, password string, keepOld time.Duration) error {
	switch {
	case keepOld < 0:
		return sdk.Errorf(sdk.ReasonAttributeError, "the old password cannot stay valid for %v", keepOld)
	case password == "":
		return sdk.Errorf(sdk.ReasonAttributeError, "a password cannot be empty")
	case len(password) > MaxPasswordBytes:
		return errLongPassword
	}
	hash := hashPassword(password)
	a.changing.Lock()
	defer a.changing.Unlock()
	old := a.account(name)
	if old == nil {
		return unknownUser(name)
	}
	changed := &account{User: old.User, hash: hash}
	switch {
	case keepOld == 0 || !old.HasPassword:
		return a.storeAccount(ctx, old, changed, password)
	case passwordMatches(old.hash, password):
		return nil // A rotation that is run again must not push out the password that clients still have.
	}
	changed.oldHash, changed.OldPasswordUntil = old.hash, time.Now().Add(keepOld).UTC()
	err := a.change(ctx, []format.Record{changed.record()}, nil)
	for _, lease := range a.leases.of(name) {
		lease.agePassword(old.generation+1, changed.OldPasswordUntil)
	}
	return err
}

// storeAccount puts u, whose password is given, in the place of old, which may be nil.
func (a *Authority) storeAccount(ctx context.Context, old, u *account, password string) error {
	err := a.change(ctx, []format.Record{u.record()}, nil)
	a.secure()
	if old != nil && old.oldHash != "" {
		for _, lease := range a.leases.of(u.Name) {
			lease.agePassword(old.generation+1, time.Time{})
		}
	}
	if old != nil && old.losesLogin(password, u.Certificates) {
		a.withdrawals.Add(1)
		a.broker.EndSessions(func(who rights.Principal) bool { return who.User == u.Name },
			sdk.Errorf(sdk.ReasonNotAuthorized, "the password or certificates of user %q have been replaced; log in again", u.Name))
	}
	return err
}

func (a *Authority) isLastAdmin(name string) bool {
	a.cache.RLock()
	defer a.cache.RUnlock()
	if u := a.accounts[name]; u == nil || !u.isAdmin() {
		return false
	}
	for _, other := range a.accounts {
		if other.Name != name && other.isAdmin() {
			return false
		}
	}
	return true
}

func unknownUser(name string) error {
	return sdk.Errorf(sdk.ReasonUnknownObject, "there is no user %q; `graftmq user list` lists them", name)
}

// losesLogin reports whether something that logs in as u is not among the password and certificates given.
func (u *account) losesLogin(password string, certificates []string) bool {
	return slices.ContainsFunc(u.Certificates, func(name string) bool { return !slices.Contains(certificates, name) }) ||
		u.HasPassword && !passwordMatches(u.hash, password)
}

// Withdrawals grows whenever a user loses a password or a certificate, and at the first user. If it has grown between a
// login and the opening of its session, the login needs checking again.
func (a *Authority) Withdrawals() uint64 { return a.withdrawals.Load() }

// RemoveUser ends a user's sessions and deletes it. Its authority records go too, so that a later user of the same
// name starts with nothing. Removing the last administrator takes force.
func (a *Authority) RemoveUser(ctx context.Context, name string, force bool) error {
	a.changing.Lock()
	defer a.changing.Unlock()
	if _, exists := a.User(name); !exists {
		return unknownUser(name)
	}
	if !force && a.isLastAdmin(name) {
		return sdk.Errorf(sdk.ReasonInUse, "user %q is the last administrator; add another to the group %s first, or give --force", name, AdminGroup)
	}
	var remove []format.Record
	for _, g := range a.Grants() {
		if g.Entity == (Entity{Name: name}) {
			remove = append(remove, g.record())
		}
	}
	if a.account(name) == nil {
		return a.forgetOutsider(ctx, name, remove)
	}
	return a.change(ctx, []format.Record{{Kind: securedKind}}, append(remove, format.Record{Kind: userKind, Name: name}))
}

func (a *Authority) account(name string) *account {
	a.cache.RLock()
	defer a.cache.RUnlock()
	return a.accounts[name]
}

func (a *Authority) certificateOwner(commonName string) string {
	a.cache.RLock()
	defer a.cache.RUnlock()
	return a.certificates[commonName]
}

func (a *Authority) rememberAccount(u *account) {
	if old := a.accounts[u.Name]; old != nil {
		u.generation = old.generation + 1
	}
	a.forgetAccount(u.Name)
	a.accounts[u.Name] = u
	a.groups.Store(u.Name, u.Groups)
	for _, name := range u.Certificates {
		a.certificates[name] = u.Name
	}
}

func (a *Authority) forgetAccount(name string) {
	if old := a.accounts[name]; old != nil {
		for _, name := range old.Certificates {
			delete(a.certificates, name)
		}
	}
	delete(a.accounts, name)
	a.passwords.forget(name)
}
