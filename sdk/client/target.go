package client

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/graftmq/graftmq/sdk"
)

// A Target is a broker, or a group of them. The zero Target is any broker.
type Target struct {
	// Broker, if set, is its name. A standby has the name of the broker that it stands by for.
	Broker string
	// Labels must all be among the broker's, which come from its labels setting.
	Labels map[string]string
}

func (t Target) any() bool { return t.Broker == "" && len(t.Labels) == 0 }

// String gives the broker's name and each NAME=VALUE, with commas between them.
func (t Target) String() string {
	var parts []string
	if t.Broker != "" {
		parts = append(parts, t.Broker)
	}
	for _, name := range slices.Sorted(maps.Keys(t.Labels)) {
		parts = append(parts, name+"="+t.Labels[name])
	}
	return cmp.Or(strings.Join(parts, ","), "any broker")
}

func (t Target) includes(m sdk.Member) bool {
	for name, value := range t.Labels {
		if m.Labels[name] != value {
			return false
		}
	}
	return t.Broker == "" || t.Broker == m.Name
}

// missedBy returns the first of the targets that does not include m.
func missedBy(m sdk.Member, targets []Target) (_ Target, missed bool) {
	for _, t := range targets {
		if !t.includes(m) {
			return t, true
		}
	}
	return Target{}, false
}

// self is the broker at the other end of a session.
func self(info sdk.SessionInfo) sdk.Member {
	if len(info.Members) > 0 {
		return info.Members[0]
	}
	return sdk.Member{Name: info.BrokerName}
}
