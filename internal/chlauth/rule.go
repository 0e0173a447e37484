// Package chlauth decides who may come in by a channel, by IBM MQ's channel authentication records and the attributes of
// the channel itself. It has no store, clock or network: package gate applies it to live connections.
package chlauth

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
)

// A Type says what a rule matches.
type Type string

// The types of rule.
const (
	BlockAddress Type = "BLOCKADDR"
	BlockUser    Type = "BLOCKUSER"
	PeerMap      Type = "SSLPEERMAP"
	UserMap      Type = "USERMAP"
	BrokerMap    Type = "QMGRMAP"
	AddressMap   Type = "ADDRESSMAP"
)

// A Source is a USERSRC: what a mapping rule does with the connections that it matches.
type Source string

// The values of USERSRC.
const (
	Map         Source = "MAP"
	NoAccess    Source = "NOACCESS"
	FromChannel Source = "CHANNEL"
)

// A PasswordCheck is a CHCKCLNT. Any other value adds nothing to what the broker asks of every client.
type PasswordCheck string

// The values of CHCKCLNT that ask for a password.
const (
	Required               PasswordCheck = "REQUIRED"
	RequiredAdministrators PasswordCheck = "REQDADM"
)

func (p PasswordCheck) asks(ofAdministrator bool) bool {
	return p == Required || p == RequiredAdministrators && ofAdministrator
}

// Administrators is the entry of a USERLIST that stands for all who may do everything.
const Administrators = "*MQADMIN"

// A Rule is one channel authentication record.
type Rule struct {
	// Label is how MQSC names the rule, and tells it from all others.
	Label   string
	Profile string
	Type    Type

	Address         string   // ADDRESS
	ClientUser      string   // CLNTUSER
	Broker          string   // QMNAME
	Subject, Issuer string   // SSLPEER and SSLCERTI
	List            []string // ADDRLIST or USERLIST

	Source   Source
	User     string // MCAUSER
	Password PasswordCheck
	Warn     bool
}

// Refuses reports whether the rule keeps out what it matches, or with Warn would.
func (r Rule) Refuses() bool { return !r.maps() || r.Source == NoAccess }

// IsDefaultOfMQ reports whether the rule stands where one of the three does that a new MQ queue manager has.
func (r Rule) IsDefaultOfMQ() bool {
	if r.Type == BlockUser {
		return r.Profile == "*" && !slices.ContainsFunc(r.List, func(user string) bool { return user != Administrators })
	}
	return r.Type == AddressMap && r.Address == "*" && (r.Profile == "SYSTEM.*" || r.Profile == "SYSTEM.ADMIN.SVRCONN")
}

func (r Rule) maps() bool { return r.Type != BlockAddress && r.Type != BlockUser }

// appliesTo follows MQ, where users belong to clients, and a broker's name to channels between brokers.
func (r Rule) appliesTo(channel string, betweenBrokers bool) bool {
	otherSort := r.Type == BrokerMap && !betweenBrokers || (r.Type == UserMap || r.Type == BlockUser) && betweenBrokers
	return !otherSort && namePattern(r.Profile).matches(channel)
}

// A parsedRule is a rule with its patterns read.
type parsedRule struct {
	Rule
	address         addressPattern
	addresses       []addressPattern
	subject, issuer dnPattern
	// profileRank and ranks decide its precedence.
	profileRank rank
	ranks       []rank
}

// parse returns nil for a rule that can match nothing. Of a list with a bad entry, it keeps the others.
func (r Rule) parse() (*parsedRule, error) {
	p := &parsedRule{Rule: r}
	var addressErr, subjectErr, issuerErr error
	p.address, addressErr = parseAddress(r.Address)
	p.subject, subjectErr = parseDNPattern(r.Subject)
	p.issuer, issuerErr = parseDNPattern(r.Issuer)
	if err := cmp.Or(r.checkComplete(), addressErr, subjectErr, issuerErr); err != nil {
		return nil, err
	}
	p.profileRank = namePattern(r.Profile).rank()
	p.ranks = []rank{
		{slices.Index([]Type{PeerMap, UserMap, BrokerMap, AddressMap}, r.Type)},
		p.subject.rank(), p.issuer.rank(), namePattern(r.ClientUser + r.Broker).rank(), p.address.rank(),
	}
	if r.Type != BlockAddress {
		return p, nil
	}
	var badEntry error
	for _, entry := range r.List {
		address, err := parseAddress(entry)
		if err == nil && (address.host != "" || entry == "") {
			err = fmt.Errorf("ADDRLIST takes only IP addresses; block %q with TYPE(ADDRESSMAP) USERSRC(NOACCESS)", entry)
		}
		if badEntry = cmp.Or(badEntry, err); err == nil {
			p.addresses = append(p.addresses, address)
		}
	}
	return p, badEntry
}

func (r Rule) checkComplete() error {
	needs := func(attribute string) error { return fmt.Errorf("TYPE(%s) needs %s", r.Type, attribute) }
	switch {
	case r.Type == BlockAddress && r.Profile != "*":
		return errors.New("TYPE(BLOCKADDR) is for all channels, so its name is '*'; for some of them, use TYPE(ADDRESSMAP) USERSRC(NOACCESS)")
	case r.Type == BlockAddress && len(r.List) == 0:
		return needs("ADDRLIST")
	case r.Type == BlockUser && len(r.List) == 0:
		return needs("USERLIST")
	case r.Type == AddressMap && r.Address == "":
		return needs("ADDRESS")
	case r.Type == UserMap && r.ClientUser == "":
		return needs("CLNTUSER")
	case r.Type == BrokerMap && r.Broker == "":
		return needs("QMNAME")
	case r.Type == PeerMap && r.Subject == "":
		return needs("SSLPEER")
	case r.maps() && r.Source == Map && r.User == "":
		return errors.New("USERSRC(MAP) needs MCAUSER; USERSRC(CHANNEL) lets a connection in as it is, and USERSRC(NOACCESS) refuses it")
	}
	return nil
}

// byPrecedence puts first the rule that wins where both match: by channel profile, then type, then the type's own
// pattern, then address.
func byPrecedence(a, b *parsedRule) int {
	return cmp.Or(slices.Compare(a.profileRank, b.profileRank), slices.CompareFunc(a.ranks, b.ranks, slices.Compare), strings.Compare(a.Label, b.Label))
}

// matches is for a mapping rule that applies to the connection's channel.
func (r *parsedRule) matches(c Connection) bool {
	switch {
	case r.Type == UserMap && (c.User == "" || !namePattern(r.ClientUser).matches(c.User)):
		return false
	case r.Type == BrokerMap && !namePattern(r.Broker).matches(c.Broker):
		return false
	}
	return r.subject.matches(c.Subject) && r.issuer.matches(c.Issuer) && r.address.matches(c)
}

// lists reports whether a USERLIST has the user.
func (r *parsedRule) lists(user string, isAdministrator bool) bool {
	return slices.ContainsFunc(r.List, func(entry string) bool {
		if entry == Administrators {
			return isAdministrator
		}
		return namePattern(entry).matches(user)
	})
}
