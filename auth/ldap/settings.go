package ldap

import (
	"cmp"
	"errors"
	"flag"
	"fmt"
	"net"
	"net/url"
	"os"
	"regexp"
	"slices"
	"strings"
	"time"

	goldap "github.com/go-ldap/ldap/v3"

	"github.com/graftmq/graftmq/auth/internal/setting"
	"github.com/graftmq/graftmq/sdk"
	"github.com/graftmq/graftmq/sdk/tlsfiles"
)

// The values of the setting "groups".
const (
	groupsNone     = "none"
	groupsByMember = "member"
	groupsByName   = "member_uid"
	groupsOfEntry  = "member_of"
)

// dnAttribute stands for an entry's distinguished name, among the attributes that name a group.
const dnAttribute = "dn"

type settings struct {
	servers              []server
	startTLS             bool
	tls                  *tlsfiles.Source
	bindDN, bindPassword string
	connections          int
	timeout              time.Duration

	userBase       *goldap.DN
	userFilter     string
	userAttributes []string
	nameAttribute  string

	groups          string
	groupBase       *goldap.DN
	groupFilter     string
	memberAttribute string
	groupAttributes []string
	nestedGroups    bool

	reuse, loginLifetime time.Duration
}

type server struct {
	host, address string
	// secure is set for ldaps.
	secure bool
}

func parseSettings(env sdk.Environment) (*settings, error) {
	s := new(settings)
	var urls, passwordFile, userBase, userClass, userFilter, userAttributes, groupBase, groupClass, groupAttributes string
	var files tlsfiles.Files
	var plaintext bool
	err := env.Settings.Parse(func(f *flag.FlagSet) {
		f.StringVar(&urls, "urls", "", "the servers, each as ldaps://HOST:PORT or ldap://HOST:PORT")
		f.BoolVar(&s.startTLS, "start_tls", false, "whether ldap:// connections go over to TLS")
		f.BoolVar(&plaintext, "insecure_plaintext", false, "whether passwords may go to another machine without TLS")
		f.StringVar(&files.CA, "tls.ca", "", "a PEM file with the authorities of the servers' certificates")
		f.StringVar(&files.CRL, "tls.crl", "", "a file with those authorities' revocation lists")
		f.StringVar(&files.Cert, "tls.cert", "", "a PEM file with a certificate to show the servers")
		f.StringVar(&files.Key, "tls.key", "", "a PEM file with its private key")
		f.StringVar(&s.bindDN, "bind_dn", "", "the account that searches")
		f.StringVar(&s.bindPassword, "bind_password", "", "its password")
		f.StringVar(&passwordFile, "bind_password_file", "", "a file whose one line is its password")
		f.IntVar(&s.connections, "connections", 8, "how many logins are checked at once")
		f.DurationVar(&s.timeout, "timeout", 2*time.Second, "how long a server may take over one request")
		f.StringVar(&userBase, "user_base", "", "where users are")
		f.StringVar(&userClass, "user_class", "", "their object class")
		f.StringVar(&userFilter, "user_filter", "", "a filter that they must also match")
		f.StringVar(&userAttributes, "user_attribute", "uid", "the attributes that a client's user name is looked for in")
		f.StringVar(&s.nameAttribute, "name_attribute", "", "the attribute that names the user in the broker")
		f.StringVar(&s.groups, "groups", "", "how groups are found")
		f.StringVar(&groupBase, "group_base", "", "where groups are")
		f.StringVar(&groupClass, "group_class", "", "their object class")
		f.StringVar(&s.memberAttribute, "member_attribute", "", "the attribute that holds membership")
		f.StringVar(&groupAttributes, "group_attribute", "cn", "the attributes that name a group in the broker")
		f.BoolVar(&s.nestedGroups, "nested_groups", false, "whether the groups of groups count")
		f.DurationVar(&s.loginLifetime, "login_lifetime", 0, "how long a login holds, or 0 for no limit")
		setting.DeclareReuse(f, &s.reuse)
	})
	if err != nil {
		return nil, err
	}
	if s.tls, err = files.Follow(env.Log); err != nil {
		return nil, fmt.Errorf("tls: %w", err)
	}
	if s.connections < 1 || s.connections > 1024 || s.timeout <= 0 || s.loginLifetime < 0 {
		return nil, errors.New(`the setting "connections" must be 1 to 1024, "timeout" positive, and "login_lifetime" not negative`)
	}
	return s, cmp.Or(s.readServers(env, urls, plaintext), s.readPassword(passwordFile),
		s.readUsers(userBase, userClass, userFilter, userAttributes), s.readGroups(groupBase, groupClass, groupAttributes))
}

func (s *settings) readServers(env sdk.Environment, urls string, plaintext bool) error {
	for _, text := range setting.List(urls) {
		u, err := url.Parse(text)
		if err != nil || u.Scheme != "ldap" && u.Scheme != "ldaps" || u.Hostname() == "" || u.User != nil || strings.Trim(u.Path, "/") != "" {
			return errors.New(`each of the setting "urls" must be ldaps://HOST:PORT or ldap://HOST:PORT, with no login or path`)
		}
		port := cmp.Or(u.Port(), map[string]string{"ldap": "389", "ldaps": "636"}[u.Scheme])
		next := server{u.Hostname(), net.JoinHostPort(u.Hostname(), port), u.Scheme == "ldaps"}
		switch {
		case next.secure || s.startTLS || setting.IsLoopback(next.host):
		case !plaintext:
			return fmt.Errorf(`passwords would go to %s as they are; use ldaps://, or set "start_tls" or "insecure_plaintext"`, text)
		default:
			env.Log.Warn("passwords go to the directory without TLS", "server", next.address)
		}
		s.servers = append(s.servers, next)
	}
	if len(s.servers) == 0 {
		return errors.New(`the setting "urls" is missing; give it the servers, such as ldaps://ldap.example.com`)
	}
	return nil
}

func (s *settings) readPassword(file string) error {
	if file != "" && s.bindPassword != "" {
		return errors.New(`give only one of the settings "bind_password" and "bind_password_file"`)
	}
	if file != "" {
		content, err := os.ReadFile(file)
		if err != nil {
			return fmt.Errorf("bind_password_file: %w", err)
		}
		s.bindPassword = strings.Trim(strings.TrimPrefix(string(content), "\ufeff"), "\r\n")
	}
	if s.bindDN != "" && s.bindPassword == "" {
		return fmt.Errorf(`%q has no password; set "bind_password_file", or LDAPPWD in the AUTHINFO`, s.bindDN)
	}
	return nil
}

func (s *settings) readUsers(base, class, filter, attributes string) (err error) {
	if s.userBase, err = goldap.ParseDN(base); err != nil || len(s.userBase.RDNs) == 0 {
		return fmt.Errorf(`the setting "user_base" is %q, and must be a DN such as ou=people,dc=example,dc=com`, base)
	}
	s.userFilter = classFilter(class) + filter
	if _, err := goldap.CompileFilter(filter); err != nil && filter != "" {
		return fmt.Errorf(`the setting "user_filter" must be one filter in parentheses: %w`, err)
	}
	if s.userAttributes = setting.List(attributes); len(s.userAttributes) == 0 {
		return errors.New(`the setting "user_attribute" is empty; name an attribute, such as uid`)
	}
	s.nameAttribute = cmp.Or(s.nameAttribute, s.userAttributes[0])
	return checkAttributes(append(slices.Clone(s.userAttributes), s.nameAttribute)...)
}

func (s *settings) readGroups(base, class, attributes string) (err error) {
	if s.groups == "" && base != "" {
		s.groups = groupsByMember
	}
	s.groups = cmp.Or(s.groups, groupsNone)
	usual, known := map[string]string{groupsNone: "member", groupsByMember: "member", groupsByName: "memberUid", groupsOfEntry: "memberOf"}[s.groups]
	if !known {
		return fmt.Errorf(`the setting "groups" is %q, and must be %s, %s, %s or %s`, s.groups, groupsByMember, groupsByName, groupsOfEntry, groupsNone)
	}
	// Without a base, whoever may make a group anywhere in the directory could give it the name of one that has rights.
	if s.groupBase, err = goldap.ParseDN(base); s.groups != groupsNone && (err != nil || len(s.groupBase.RDNs) == 0) {
		return fmt.Errorf(`the setting "group_base" is %q, and must be a DN such as ou=groups,dc=example,dc=com`, base)
	}
	s.groupFilter, s.memberAttribute, s.groupAttributes = classFilter(class), cmp.Or(s.memberAttribute, usual), setting.List(attributes)
	return checkAttributes(append(slices.Clone(s.groupAttributes), s.memberAttribute)...)
}

func classFilter(class string) string {
	if class == "" {
		return "(objectClass=*)"
	}
	return equals("objectClass", class)
}

var attributeSyntax = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9.;-]*$`)

func checkAttributes(names ...string) error {
	for _, name := range names {
		if !attributeSyntax.MatchString(name) {
			return fmt.Errorf("%q is not the name of an attribute", name)
		}
	}
	return nil
}
