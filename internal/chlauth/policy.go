package chlauth

import (
	"cmp"
	"fmt"
	"iter"
	"net/netip"
	"slices"
)

// Definitions are all that an administrator has said about who may come in.
type Definitions struct {
	// Enabled is CHLAUTH(ENABLED). Without it the Rules do nothing.
	Enabled bool
	Rules   []Rule
	// Channels are those of listeners, by name. A channel between brokers checks its own attributes.
	Channels map[string]Channel
	// AdoptLogins is ADOPTCTX(YES) in the CONNAUTH: a login by password then comes before a channel's MCAUSER.
	AdoptLogins bool
	// Password is its CHCKCLNT. A login checks that by itself, but not one that an SSLPEERMAP stands in for.
	Password PasswordCheck
	// ReverseDNS is REVDNS(ENABLED).
	ReverseDNS bool
}

// A Policy is definitions that are ready for use. It never changes.
type Policy struct {
	Definitions
	// Unreadable has the rules that are ignored, in whole or in part. An earlier release stored them unchecked.
	Unreadable []Fault
	// rules are in order of precedence.
	rules []*parsedRule
}

// A Fault is what is wrong with a rule.
type Fault struct {
	Rule Rule
	Err  error
}

// New reads the patterns of the rules, and puts them in order.
func New(d Definitions) *Policy {
	p := &Policy{Definitions: d}
	for _, r := range d.Rules {
		parsed, err := r.parse()
		if err != nil {
			p.Unreadable = append(p.Unreadable, Fault{r, err})
		}
		if parsed != nil {
			p.rules = append(p.rules, parsed)
		}
	}
	slices.SortFunc(p.rules, byPrecedence)
	return p
}

// Check returns what keeps a rule from joining the policy, if anything.
func (p *Policy) Check(r Rule) error {
	parsed, err := r.parse()
	if err != nil {
		return err
	}
	for _, other := range p.rules {
		rivals := r.Profile == other.Profile && r.Type == other.Type &&
			r.ClientUser == other.ClientUser && r.Broker == other.Broker && r.Subject == other.Subject && r.Issuer == other.Issuer
		if rivals && parsed.address.straddles(other.address) {
			return fmt.Errorf("the range in %q overlaps that of %s, so neither is the more specific; put one within the other, or keep them apart", r.Address, other.Label)
		}
	}
	return nil
}

// A Connection is what is known of a client or a broker that wants to come in.
type Connection struct {
	Channel string
	Address netip.Addr
	// HostNames are those of the address, if [Policy.NeedsHostNames] has asked for them.
	HostNames []string
	// TLS is the version that the connection is known to have at least, or 0.
	TLS uint16
	// Subject and Issuer are nil unless a certificate has been verified.
	Subject, Issuer DN

	// Broker is the name of another broker, and empty for a client.
	Broker string
	// User is the client's name. Password is set if a password or a token has proved it.
	User     string
	Password bool
	// Anonymous marks a client that may do everything, because the broker asks for no login.
	Anonymous bool
}

// A Verdict is what becomes of a connection.
type Verdict struct {
	// Refusal is nil if it may come in.
	Refusal error
	// User, unless empty, is whom it acts as instead of itself.
	User string
	// Rule is the one that decided, if any did.
	Rule *Rule
	// Warnings are the rules with WARN(YES) that would have refused it.
	Warnings []*Rule
}

// NeedsHostNames reports whether the verdict on a connection may depend on the names of its address.
func (p *Policy) NeedsHostNames(c Connection) bool {
	return p.Enabled && p.ReverseDNS && c.Address.IsValid() &&
		slices.ContainsFunc(p.rules, func(r *parsedRule) bool { return r.address.host != "" && r.appliesTo(c.Channel, c.Broker != "") })
}

// Screen makes the checks that need no login: BLOCKADDR, and the protection that a listener's channel asks for.
func (p *Policy) Screen(c Connection) (v Verdict) {
	for r := range p.rulesFor(c) {
		if slices.ContainsFunc(r.addresses, func(a addressPattern) bool { return a.matches(c) }) && v.refuseBy(r, c) {
			return v
		}
	}
	v.Refusal = p.channelOf(c).check(c)
	return v
}

// Decide goes through MQ's steps: [Policy.Screen], the most specific mapping rule, the channel's MCAUSER, and BLOCKUSER.
func (p *Policy) Decide(c Connection, isAdministrator func(user string) bool) Verdict {
	v := p.Screen(c)
	if v.Refusal != nil {
		return v
	}
	mapping := p.mapping(c, &v)
	switch {
	case v.Refusal != nil:
		return v
	case mapping.Source == Map:
		v.User = mapping.User
	case !p.AdoptLogins || !c.Password:
		v.User = p.channelOf(c).User
	}
	if c.Broker != "" || !p.Enabled || len(p.rules) == 0 {
		return v
	}

	user := cmp.Or(v.User, c.User)
	privileged := v.User == "" && c.Anonymous || isAdministrator(user)
	if !c.Password && mapping.Type == PeerMap && mapping.Source == Map && p.Password.asks(privileged) {
		v.Refusal = refusal("channel %s needs a user name and password, by CHCKCLNT(%s) in the AUTHINFO that CONNAUTH names", c.Channel, p.Password)
		return v
	}
	if !c.Password && mapping.Password.asks(privileged) {
		v.Refusal = refusal("channel %s needs a user name and password, by CHCKCLNT(%s) in %s", c.Channel, mapping.Password, mapping.Label)
		return v
	}
	for r := range p.rulesFor(c) {
		// Only the most specific list counts, which is how one channel is opened to administrators.
		if r.Type == BlockUser && (r.lists(user, privileged) && v.refuseBy(r, c) || !r.Warn) {
			break
		}
	}
	return v
}

// mapping returns the most specific mapping rule that matches, or the zero rule, and notes it in v.
func (p *Policy) mapping(c Connection, v *Verdict) Rule {
	for r := range p.rulesFor(c) {
		if r.maps() && r.matches(c) && (r.Source != NoAccess || v.refuseBy(r, c)) {
			v.Rule = &r.Rule
			return r.Rule
		}
	}
	return Rule{}
}

// refuseBy reports false if the rule only warns. The search then goes on as if it were not there.
func (v *Verdict) refuseBy(r *parsedRule, c Connection) bool {
	if r.Warn {
		v.Warnings = append(v.Warnings, &r.Rule)
		return false
	}
	v.Rule, v.Refusal = &r.Rule, refusal("channel %s refuses this connection from %s, by the rule %s", c.Channel, c.Origin(), r.Label)
	return true
}

// Origin is the connection's address, for people.
func (c Connection) Origin() string {
	if !c.Address.IsValid() {
		return "an unknown address"
	}
	return c.Address.String()
}

func (p *Policy) channelOf(c Connection) Channel {
	if c.Broker != "" {
		return Channel{}
	}
	return p.Channels[c.Channel]
}

// rulesFor yields the rules in force on a connection's channel, in order of precedence.
func (p *Policy) rulesFor(c Connection) iter.Seq[*parsedRule] {
	return func(yield func(*parsedRule) bool) {
		for _, r := range p.rules {
			if p.Enabled && r.appliesTo(c.Channel, c.Broker != "") && !yield(r) {
				return
			}
		}
	}
}
