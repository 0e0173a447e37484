// Package userlimit bounds what each user or group takes of a broker: connections, subscriptions and the rate of sending.
package userlimit

import (
	"math"

	"github.com/graftmq/graftmq/internal/validate"
)

// A Resource is something that can be limited.
type Resource int

// The resources.
const (
	Connections Resource = iota
	Subscriptions
	// Rate is messages a second.
	Rate
	resources
)

// String is the attribute that limits the resource.
func (r Resource) String() string { return [...]string{"MAXCONNS", "MAXSUBS", "MAXRATE"}[r] }

// Amounts has a number for each [Resource].
type Amounts [resources]int

const (
	// Unset leaves a limit to the user's groups, and then to the definition for [Everyone].
	Unset = -1
	// NoLimit is a limit that is never reached.
	NoLimit = math.MaxInt
	// Everyone names the definition for users that have no other.
	Everyone = "*"
)

// A Holder is a user or a group.
type Holder struct {
	Name  string
	Group bool
}

// String is how MQSC names the holder's definition.
func (h Holder) String() string {
	if h.Group {
		return "GROUPLIMIT(" + validate.Quote(h.Name) + ")"
	}
	return "USERLIMIT(" + validate.Quote(h.Name) + ")"
}

// A Definition is a USERLIMIT or a GROUPLIMIT.
type Definition struct {
	Limits Amounts
	// Shared makes a group's limits those of all its members together, instead of each.
	Shared bool
}

// A bound is a limit, with the definition that it comes from.
type bound struct {
	limit int
	from  Holder
}

// boundOf finds a user's own limit: that of its definition, or else the lowest of its groups', or else everyone's.
func boundOf(r Resource, user string, groups []string, definitions map[Holder]Definition) bound {
	lowest := func(holders ...Holder) (b bound, found bool) {
		for _, h := range holders {
			if d, defined := definitions[h]; defined && !d.Shared && d.Limits[r] != Unset && (!found || d.Limits[r] < b.limit) {
				b, found = bound{d.Limits[r], h}, true
			}
		}
		return b, found
	}
	ofGroups := make([]Holder, len(groups))
	for i, group := range groups {
		ofGroups[i] = Holder{group, true}
	}
	for _, holders := range [][]Holder{{{Name: user}}, ofGroups, {{Name: Everyone}}} {
		if b, found := lowest(holders...); found {
			return b
		}
	}
	return bound{limit: NoLimit}
}
