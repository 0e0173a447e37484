// Package ldap is the auth plugin for a directory: it searches for a user's entry, and binds as that entry with the client's
// password. docs/ldap.md is its manual.
package ldap

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	goldap "github.com/go-ldap/ldap/v3"

	"github.com/graftmq/graftmq/sdk"
)

type authenticator struct {
	*settings
	*pool
}

// New returns the plugin. It first connects at a login, so that a broker starts while its directory is down.
func New(env sdk.Environment) (sdk.Authenticator, error) {
	s, err := parseSettings(env)
	if err != nil {
		return nil, err
	}
	return authenticator{s, newPool(s, env.Log)}, nil
}

func (a authenticator) Authenticate(ctx context.Context, c sdk.Credentials) (answer sdk.Authentication, err error) {
	// A bind with an empty password succeeds, as an anonymous one, and some servers take a NUL for the password's end.
	if c.User == "" || c.Password == "" || strings.ContainsRune(c.User+c.Password, 0) || c.HasToken() {
		return sdk.Authentication{ReuseFor: a.reuse}, nil
	}
	err = a.use(ctx, func(l *link) (err error) {
		answer, err = a.check(l, c)
		return err
	})
	return answer, err
}

func (a authenticator) check(l *link, c sdk.Credentials) (sdk.Authentication, error) {
	entries, err := a.findUser(l, c.User)
	switch {
	case err != nil || len(entries) == 0:
		return sdk.Authentication{ReuseFor: a.reuse}, err
	case len(entries) > 1:
		a.log.Warn("a user name fits several entries, so it is refused", "first", entries[0].DN, "second", entries[1].DN)
		return sdk.Authentication{Outcome: sdk.AuthRefused}, nil
	}
	entry := entries[0]
	switch err := l.bindAs(entry.DN, c.Password); {
	// Servers differ in how they say that an account is locked, disabled or has no password.
	case goldap.IsErrorAnyOf(err, goldap.LDAPResultInvalidCredentials, goldap.LDAPResultInappropriateAuthentication,
		goldap.LDAPResultUnwillingToPerform, goldap.LDAPResultConstraintViolation, goldap.LDAPResultInsufficientAccessRights):
		return sdk.Authentication{Outcome: sdk.AuthRefused}, nil
	case err != nil:
		return sdk.Authentication{}, fmt.Errorf("binding as %q: %w", entry.DN, err)
	}

	name, err := a.nameOf(l, entry, c.User)
	if err != nil || name == "" {
		return sdk.Authentication{Outcome: sdk.AuthRefused, Reason: fmt.Sprintf("the user's entry has no %s that is its own alone", a.nameAttribute)}, err
	}
	answer := sdk.Authentication{Outcome: sdk.AuthAccepted, User: name, ReuseFor: a.reuse}
	if a.loginLifetime > 0 {
		// A reused answer would give a client that reconnects only the rest of its time.
		answer.Until, answer.ReuseFor = time.Now().Add(a.loginLifetime), min(a.reuse, a.loginLifetime/2)
	}
	answer.Groups, err = a.groupsOf(l, entry, name)
	return answer, err
}

// equals is the one way by which a value gets into a filter.
func equals(attribute, value string) string {
	return "(" + attribute + "=" + goldap.EscapeFilter(value) + ")"
}

func (a authenticator) isUserAttribute(name string) bool {
	return slices.ContainsFunc(a.userAttributes, func(attribute string) bool { return strings.EqualFold(attribute, name) })
}

// findUser returns up to two entries. As in IBM MQ, a name may also be an entry's DN, or ATTRIBUTE=VALUE.
func (a authenticator) findUser(l *link, name string) ([]*goldap.Entry, error) {
	if dn, err := goldap.ParseDN(name); err == nil && a.userBase.AncestorOfFold(dn) {
		return l.read(name, a.userFilter, a.nameAttribute, a.memberAttribute)
	}
	attributes := a.userAttributes
	if attribute, value, named := strings.Cut(name, "="); named && a.isUserAttribute(attribute) {
		attributes, name = []string{attribute}, value
	}
	return a.searchUsers(l, attributes, name)
}

func (a authenticator) searchUsers(l *link, attributes []string, value string) ([]*goldap.Entry, error) {
	var anyOf string
	for _, attribute := range attributes {
		anyOf += equals(attribute, value)
	}
	entries, err := l.search(a.userBase.String(), goldap.ScopeWholeSubtree, 2, a.userFilter+"(|"+anyOf+")", a.nameAttribute, a.memberAttribute)
	if len(entries) > 1 && goldap.IsErrorWithCode(errors.Unwrap(err), goldap.LDAPResultSizeLimitExceeded) {
		err = nil
	}
	return entries, err
}

// nameOf spells a user's name as the directory does, however the client did. It is empty if the entry has none, or shares
// it with another, whose subscriptions and rights it would then have.
func (a authenticator) nameOf(l *link, entry *goldap.Entry, typed string) (string, error) {
	values := entry.GetEqualFoldAttributeValues(a.nameAttribute)
	if len(values) == 0 {
		return "", nil
	}
	name := slices.Min(values)
	if name == typed && a.isUserAttribute(a.nameAttribute) && !strings.Contains(typed, "=") {
		return name, nil // The first search would have found the other.
	}
	if holders, err := a.searchUsers(l, []string{a.nameAttribute}, name); err != nil || len(holders) != 1 {
		return "", err
	}
	return name, nil
}
