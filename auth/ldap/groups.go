package ldap

import (
	"fmt"
	"slices"
	"strings"

	goldap "github.com/go-ldap/ldap/v3"
)

// maxGroups bounds the work of one login.
const maxGroups = 1024

// groupsOf walks from a user to its groups and, if they nest, on to theirs. Groups may form a ring.
func (a authenticator) groupsOf(l *link, user *goldap.Entry, name string) (names []string, err error) {
	seen := map[string]bool{}
	for members := []*goldap.Entry{user}; len(members) > 0 && a.groups != groupsNone; {
		var groups []*goldap.Entry
		switch a.groups {
		case groupsOfEntry:
			groups, err = a.groupsListedIn(l, members, seen)
		case groupsByName:
			groups, err = a.groupsThatList(l, []string{name})
		default:
			var dns []string
			for _, member := range members {
				dns = append(dns, member.DN)
			}
			groups, err = a.groupsThatList(l, dns)
		}
		if err != nil {
			return nil, err
		}
		members = nil
		for _, group := range groups {
			if key := strings.ToLower(group.DN); !seen[key] {
				seen[key], members, names = true, append(members, group), append(names, a.namesOf(group)...)
			}
		}
		if len(seen) > maxGroups {
			return nil, fmt.Errorf("%q is in more than %d groups; narrow the setting group_base", user.DN, maxGroups)
		}
		// A group that lists names has no way to list a group.
		if !a.nestedGroups || a.groups == groupsByName {
			break
		}
	}
	return names, nil
}

func (a authenticator) groupsThatList(l *link, members []string) ([]*goldap.Entry, error) {
	var anyOf string
	for _, member := range members {
		anyOf += equals(a.memberAttribute, member)
	}
	return l.search(a.groupBase.String(), goldap.ScopeWholeSubtree, maxGroups, a.groupFilter+"(|"+anyOf+")", a.groupAttributes...)
}

func (a authenticator) groupsListedIn(l *link, members []*goldap.Entry, seen map[string]bool) (groups []*goldap.Entry, _ error) {
	for _, member := range members {
		for _, listed := range member.GetEqualFoldAttributeValues(a.memberAttribute) {
			dn, err := goldap.ParseDN(listed)
			if err != nil || !a.groupBase.AncestorOfFold(dn) || seen[strings.ToLower(listed)] {
				continue
			}
			found, err := l.read(listed, a.groupFilter, append(slices.Clone(a.groupAttributes), a.memberAttribute)...)
			if err != nil {
				return nil, err
			}
			groups = append(groups, found...)
		}
	}
	return groups, nil
}

// namesOf prefers the value in a group's DN to its others, which whoever may edit the group could add to.
func (a authenticator) namesOf(group *goldap.Entry) (names []string) {
	var own goldap.AttributeTypeAndValue
	if dn, err := goldap.ParseDN(group.DN); err == nil && len(dn.RDNs) > 0 {
		own = *dn.RDNs[0].Attributes[0]
	}
	for _, attribute := range a.groupAttributes {
		switch {
		case attribute == dnAttribute:
			names = append(names, group.DN)
		case strings.EqualFold(attribute, own.Type):
			names = append(names, own.Value)
		default:
			names = append(names, group.GetEqualFoldAttributeValues(attribute)...)
		}
	}
	return names
}
