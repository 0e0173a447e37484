package admin

import (
	"net/netip"
	"slices"
	"strings"

	"github.com/graftmq/graftmq/internal/admin/schema"
	"github.com/graftmq/graftmq/internal/auth"
	"github.com/graftmq/graftmq/internal/chlauth"
	"github.com/graftmq/graftmq/internal/network"
	"github.com/graftmq/graftmq/internal/prose"
	"github.com/graftmq/graftmq/sdk"
)

// checkAccess refuses a channel rule or a listener's channel that could not be enforced, and any change that would give rights
// that its author does not have.
func (c *call) checkAccess(old *schema.Object, o schema.Object) error {
	var fault error
	switch {
	case o.Kind == schema.ChannelRules:
		// An earlier release may have stored a bad list, which can be mended an entry at a time.
		if c.options["ACTION"] != "REMOVE" {
			rivals := slices.Collect(mapped(c.catalog(o.Kind).list(o.Name+" "), ruleOf))
			fault = chlauth.New(chlauth.Definitions{Rules: rivals}).Check(ruleOf(o))
		}
	case o.Kind == schema.Brokers && old != nil && old.Get("CONNAUTH") != o.Get("CONNAUTH"):
		return c.requireOnLogins()
	case admitsClients(o):
		fault = chlauth.CheckSubject(textOf(o, "SSLPEER"))
	default:
		return nil
	}
	if fault != nil {
		return sdk.Errorf(sdk.ReasonAttributeError, "%s: %v", o, fault)
	}
	if user := mappedUser(o); user != "" && (old == nil || mappedUser(*old) != user) {
		return c.authority.RequireAdmin(c.who, "map connections to a user with MCAUSER")
	}
	return nil
}

// mappedUser is the MCAUSER of a rule or a channel, if that counts.
func mappedUser(o schema.Object) string {
	if o.Kind == schema.ChannelRules && o.Get("USERSRC") != string(chlauth.Map) {
		return ""
	}
	return textOf(o, "MCAUSER")
}

// warnAboutAccess says whom a definition that has just been stored keeps out.
func (c *call) warnAboutAccess(o schema.Object) {
	switch _, system := o.Pristine(); {
	case o.Kind.IsLimit():
		c.warnAboutLimit(o)
	case o.Kind == schema.ChannelRules:
		c.warnAboutRule(o)
	case o.Kind == schema.Brokers:
		if name := c.given["CONNAUTH"]; name != "" {
			wanted := schema.Object{Kind: schema.AuthInfos, Name: name}
			if found, exists := c.catalog(schema.AuthInfos).get(wanted); (!exists || !checksPasswords(found)) && c.maySee(wanted) {
				c.warn("CONNAUTH does nothing until %s exists, with AUTHTYPE(IDPWOS) or AUTHTYPE(IDPWLDAP)", wanted)
			}
		}
		if c.given["CHLAUTH"] == "ENABLED" {
			c.warnOfRefusals(c.entrances("*"), func(chlauth.Effect) bool { return true })
		}
		if c.given["SSLFIPS"]+c.given["SUITEB"]+c.given["SSLCRLNL"] != "" {
			for channel := range only(c.catalog(schema.Channels).list(""), func(o schema.Object) bool { return textOf(o, "SSLCIPH") != "" }) {
				c.warnOfUnmetProtection(channel)
			}
		}
	case admitsClients(o):
		c.warnOfMissingUser(o)
		fallthrough
	case joinsBrokers(o) && !system:
		c.warnOfUnmetProtection(o)
		c.warnOfRefusals(c.entrance(o.Name), func(e chlauth.Effect) bool { return e.Closed != nil })
	}
}

func (c *call) warnAboutRule(o schema.Object) {
	rule, entrances := ruleOf(o), c.entrances(o.Name)
	switch qmgr, _ := c.catalog(schema.Brokers).get(schema.Object{}); {
	case qmgr.Get("CHLAUTH") != "ENABLED":
		c.warn("%s does nothing until ALTER QMGR CHLAUTH(ENABLED)", o)
	case !entrances.Covers(rule):
		c.warn("%s applies to no listener or receiving channel yet; clients come in by %s", o, c.listenerNames())
	case rule.Refuses():
		c.warnOfRefusals(entrances, func(e chlauth.Effect) bool { return e.Rule.Label == rule.Label })
		c.warnOfBareNames(rule)
	default:
		c.warnOfMissingUser(o)
	}
}

// warnOfBareNames is for a rule from MQ, where a directory's user has no prefix. Here it would not keep that user out.
func (c *call) warnOfBareNames(rule chlauth.Rule) {
	if c.rehearsal != nil || !c.authority.AsksPlugins() || !c.authority.IsAdmin(c.who) {
		return
	}
	names := []string{rule.ClientUser}
	if rule.Type == chlauth.BlockUser {
		names = rule.List
	}
	for _, name := range names {
		// By custom, "nobody" makes a list that blocks no one.
		if _, exists := c.authority.User(name); !exists && name != "" && name != "nobody" && !strings.ContainsAny(name, ":*") {
			c.warn("%s names %q, who is none of the broker's own users; to refuse a user from outside, name it as PLUGIN:%s", rule.Label, name, name)
		}
	}
}

func (c *call) listenerNames() string {
	var names []string
	for _, l := range c.access.Listeners {
		names = append(names, l.Channel)
	}
	if names == nil {
		return "no listener"
	}
	return prose.Alternatives(names)
}

func (c *call) warnOfMissingUser(o schema.Object) {
	user := mappedUser(o)
	if strings.HasPrefix(user, "plugin:") {
		c.warn("MCAUSER of %s: no client may act as a plugin, so the clients that get it are refused", o)
	} else if _, err := c.authority.PrincipalOf(user); user != "" && err != nil && c.rehearsal == nil && c.authority.IsAdmin(c.who) {
		c.warn("MCAUSER of %s: the broker has no user %q yet, so connections that get it are refused; add it with `graftmq user add`", o, user)
	}
}

func (c *call) warnOfRefusals(entrances chlauth.Entrances, wanted func(chlauth.Effect) bool) {
	if entrances.Listeners == nil && entrances.Receivers == nil || !c.maySee(schema.Object{Kind: schema.ChannelRules}) {
		return
	}
	policy := chlauth.New(ChannelRulesOf(c.broker))
	for _, e := range policy.Effects(entrances) {
		switch {
		case !policy.Enabled || !wanted(e):
		case e.Rule.Warn:
			c.warn("%s has WARN(YES), so it only logs that it would refuse %s", e.Rule.Label, e)
		default:
			c.warn("%s now refuses %s; the broker's own account is never refused", e.Rule.Label, e)
		}
	}
}

func (c *call) warnOfUnmetProtection(o schema.Object) {
	var unmet error
	qmgr, _ := c.catalog(schema.Brokers).get(schema.Object{})
	switch listeners := c.entrance(o.Name).Listeners; {
	case joinsBrokers(o):
		unmet = network.CheckProtection(protectionOf(o, qmgr), o.Name, !c.access.PlainLinks)
	case !admitsClients(o):
	case listeners == nil:
		c.warn("no listener has the name of %s; clients come in by %s", o, c.listenerNames())
	default:
		unmet = chlauth.New(ChannelRulesOf(c.broker)).Unmet(listeners[0])
	}
	if unmet != nil {
		c.warn("with the broker's present settings, every connection is refused: %s", failure(unmet).Message)
	}
}

// entrances returns the listeners, and the receiving channels whose names start as a profile does.
func (c *call) entrances(profile string) chlauth.Entrances {
	stem, _, _ := strings.Cut(profile, "*")
	e := chlauth.Entrances{Listeners: c.access.Listeners}
	for o := range only(c.catalog(schema.Channels).list(stem), joinsBrokers) {
		if _, system := o.Pristine(); !system && !network.Type(o.Type()).Sends() {
			e.Receivers = append(e.Receivers, o.Name)
		}
	}
	return e
}

// entrance returns only what has that name.
func (c *call) entrance(name string) (e chlauth.Entrances) {
	all := c.entrances(name)
	if i := slices.IndexFunc(all.Listeners, func(l chlauth.Listener) bool { return l.Channel == name }); i >= 0 {
		e.Listeners = all.Listeners[i : i+1]
	}
	if slices.Contains(all.Receivers, name) {
		e.Receivers = []string{name}
	}
	return e
}

// runCheck is MATCH(RUNCHECK): it shows the rules that would decide on a connection that has logged in.
func (c *call) runCheck() error {
	if err := c.require(auth.RightDisplay, c.target); err != nil {
		return err
	}
	connection, err := c.connectionToCheck()
	if err != nil {
		return err
	}
	definitions := ChannelRulesOf(c.broker)
	if !definitions.Enabled {
		c.warn("the QMGR has CHLAUTH(DISABLED), so no rule is in force; this is what ENABLED would do")
	}
	// The command cannot describe a connection's TLS, so only the channel's MCAUSER is taken from its definition.
	definitions.Enabled, definitions.Channels = true, map[string]chlauth.Channel{c.target.Name: {User: definitions.Channels[c.target.Name].User}}
	verdict, err := c.access.Gate.Try(c.ctx, chlauth.New(definitions), connection)
	if err != nil {
		return err
	}
	var labels []string
	for _, rule := range verdict.Warnings {
		c.warn("%s would refuse it, but has WARN(YES)", rule.Label)
		labels = append(labels, rule.Label)
	}
	if verdict.Refusal != nil {
		c.warn("%s", failure(verdict.Refusal).Message)
	}
	if verdict.Rule != nil {
		labels = append(labels, verdict.Rule.Label)
	}
	if labels != nil {
		return c.show(only(c.catalog(schema.ChannelRules).list(""), func(o schema.Object) bool { return slices.Contains(labels, ruleOf(o).Label) }))
	}
	user := verdict.User
	if channel, exists := c.catalog(schema.Channels).get(schema.Object{Kind: schema.Channels, Name: c.target.Name}); exists && connection.Broker != "" {
		user = channel.Get("MCAUSER")
	}
	c.outcome = sdk.Reply{OK: true, ID: messageID(9783), Message: "Channel will run using " + schema.Channels.Find("MCAUSER").Write(either(user == "", connection.User, user)) + "."}
	return nil
}

func (c *call) connectionToCheck() (chlauth.Connection, error) {
	connection := chlauth.Connection{Channel: c.target.Name, Broker: c.options["QMNAME"], User: c.options["CLNTUSER"], Password: true}
	_, hasUser := c.options["CLNTUSER"]
	if hasUser && connection.User == "" {
		connection.Password, connection.Anonymous = false, true
	}
	address, addressErr := netip.ParseAddr(c.options["ADDRESS"])
	subject, subjectErr := chlauth.ParseDN(c.options["SSLPEER"])
	issuer, issuerErr := chlauth.ParseDN(c.options["SSLCERTI"])
	connection.Address, connection.Subject, connection.Issuer = address.Unmap().WithZone(""), subject, issuer
	var needed string
	switch {
	case strings.Contains(c.target.Name, "*"):
		needed = "the name of one channel, with no star"
	case addressErr != nil:
		needed = "ADDRESS, with one IP address"
	case hasUser == (connection.Broker != ""):
		needed = "either CLNTUSER for a client or QMNAME for a broker"
	case subjectErr != nil:
		needed = "a subject in SSLPEER: " + subjectErr.Error()
	case issuerErr != nil:
		needed = "an issuer in SSLCERTI: " + issuerErr.Error()
	default:
		return connection, nil
	}
	return connection, sdk.Errorf(sdk.ReasonAttributeError, "MATCH(RUNCHECK) needs %s", needed)
}
