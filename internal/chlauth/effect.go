package chlauth

import (
	"fmt"
	"slices"
	"strings"
)

// Entrances are the channels that connections can come in by.
type Entrances struct {
	Listeners []Listener
	// Receivers are the names of the RCVR and CLUSRCVR channels.
	Receivers []string
}

// each yields every channel's name, and whether it joins brokers.
func (e Entrances) each(yield func(string, bool) bool) {
	for _, l := range e.Listeners {
		if !yield(l.Channel, false) {
			return
		}
	}
	for _, name := range e.Receivers {
		if !yield(name, true) {
			return
		}
	}
}

// Covers reports whether a rule is about any of the channels.
func (e Entrances) Covers(r Rule) bool {
	for channel, betweenBrokers := range e.each {
		if r.appliesTo(channel, betweenBrokers) {
			return true
		}
	}
	return false
}

// An Effect is what one refusing rule does to the channels that exist.
type Effect struct {
	Rule Rule
	// Closed are the channels on which it leaves nobody a way in, and Narrowed the others on which it refuses some.
	Closed, Narrowed []string
}

// Effects lists what the rules refuse, or would if CHLAUTH were enabled.
func (p *Policy) Effects(e Entrances) (effects []Effect) {
	for i, r := range p.rules {
		if !r.Refuses() {
			continue
		}
		effect := Effect{Rule: r.Rule}
		for channel, betweenBrokers := range e.each {
			if !r.appliesTo(channel, betweenBrokers) {
				continue
			}
			stronger := func(test func(*parsedRule) bool) bool {
				return slices.ContainsFunc(p.rules[:i], func(other *parsedRule) bool {
					return other.appliesTo(channel, betweenBrokers) && (!other.Warn || !other.Refuses()) && test(other)
				})
			}
			switch {
			case r.Type == BlockUser && stronger(func(other *parsedRule) bool { return other.Type == BlockUser }):
			case r.maps() && stronger(func(other *parsedRule) bool { return other.maps() && other.matchesAll() }):
			case r.matchesAll() && (!r.maps() || !stronger(func(other *parsedRule) bool { return !other.Refuses() })):
				effect.Closed = append(effect.Closed, channel)
			default:
				effect.Narrowed = append(effect.Narrowed, channel)
			}
		}
		if effect.Closed != nil || effect.Narrowed != nil {
			effects = append(effects, effect)
		}
	}
	return effects
}

func (r *parsedRule) matchesAll() bool {
	switch r.Type {
	case BlockAddress:
		return slices.ContainsFunc(r.addresses, addressPattern.matchesAll)
	case BlockUser:
		return slices.Contains(r.List, "*")
	}
	return (r.Type == AddressMap || r.Broker == "*") && r.address.matchesAll()
}

// String completes "the rule refuses".
func (e Effect) String() string {
	var parts []string
	if e.Closed != nil {
		parts = append(parts, "every connection on "+someOf(e.Closed))
	}
	if e.Narrowed != nil {
		parts = append(parts, e.Rule.whom()+" on "+someOf(e.Narrowed))
	}
	return strings.Join(parts, ", and ")
}

func (r Rule) whom() string {
	switch r.Type {
	case BlockAddress:
		return "connections from " + someOf(r.List)
	case BlockUser:
		users := slices.DeleteFunc(slices.Clone(r.List), func(user string) bool { return user == Administrators })
		if len(users) < len(r.List) {
			users = slices.Insert(users, 0, "members of mqm", "clients with no login")
		}
		return someOf(users)
	}
	return "some connections"
}

func someOf(names []string) string {
	const most = 8
	if len(names) > most {
		return fmt.Sprintf("%s and %d more", strings.Join(names[:most], ", "), len(names)-most)
	}
	return strings.Join(names, ", ")
}

// Unmet returns why no client of a listener can have the protection that its channel asks for, or nil if one can.
func (p *Policy) Unmet(l Listener) error {
	channel := p.Channels[l.Channel]
	if err := channel.Check(l.Channel, l.TLS, l.Certificates); err != nil {
		return err
	}
	if channel.Subject != "" && (!l.Certificates || CheckSubject(channel.Subject) != nil) {
		return channel.check(Connection{Channel: l.Channel, TLS: l.TLS})
	}
	return nil
}
