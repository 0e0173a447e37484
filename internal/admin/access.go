package admin

import (
	"context"
	"crypto/fips140"
	"crypto/tls"
	"reflect"
	"slices"
	"strings"

	"github.com/graftmq/graftmq/internal/admin/schema"
	"github.com/graftmq/graftmq/internal/broker"
	"github.com/graftmq/graftmq/internal/chlauth"
	"github.com/graftmq/graftmq/internal/chlauth/gate"
	"github.com/graftmq/graftmq/internal/rights"
	"github.com/graftmq/graftmq/internal/userlimit"
)

// Access is what enforces the definitions of who may come in, and of how much each may take.
type Access struct {
	Gate   *gate.Gate
	Limits *userlimit.Table
	// Listeners are for warnings. So is PlainLinks, which is set if channels between brokers have no TLS.
	Listeners  []chlauth.Listener
	PlainLinks bool
}

// SetAccess gives the channel rules and users' limits that are defined, now and from now on, to what enforces them.
// Call it before [Admin.SetNetwork].
func (a *Admin) SetAccess(ctx context.Context, access Access) {
	a.access = access
	a.defineChannelRules(ctx)
	a.defineLimits()
}

// Access returns what [Admin.SetAccess] was given.
func (a *Admin) Access() Access { return a.access }

// standaloneAccess is for a broker with no server around it, as in a dry run. It assumes the best of the listeners.
func (a *Admin) standaloneAccess() Access {
	access := Access{
		Gate:   gate.New(gate.Options{IsAdministrator: func(user string) bool { return a.authority.IsAdmin(rights.Principal{User: user}) }}),
		Limits: userlimit.New(userlimit.Options{}),
	}
	for protocol := range strings.FieldsSeq("amqp console grpc http mqtt stomp") {
		access.Listeners = append(access.Listeners, chlauth.Listener{Channel: chlauth.ListenerChannel(protocol), TLS: tls.VersionTLS13, Certificates: true})
	}
	return access
}

func (a *Admin) defineChannelRules(ctx context.Context) {
	if d := ChannelRulesOf(a.broker); !reflect.DeepEqual(d, a.access.Gate.Policy().Definitions) {
		a.access.Gate.SetPolicy(ctx, chlauth.New(d))
	}
}

// ChannelRulesOf reads a broker's channel rules, and the other definitions that bear on them.
func ChannelRulesOf(b *broker.Broker) chlauth.Definitions {
	qmgr, _ := brokerCatalog{b}.get(schema.Object{})
	d := chlauth.Definitions{
		Enabled: qmgr.Get("CHLAUTH") == "ENABLED", ReverseDNS: qmgr.Get("REVDNS") == "ENABLED", Channels: map[string]chlauth.Channel{},
		Rules: slices.Collect(mapped(recordCatalog{b, schema.ChannelRules}.list(""), ruleOf)),
	}
	if logins, exists := (recordCatalog{b, schema.AuthInfos}).get(schema.Object{Kind: schema.AuthInfos, Name: qmgr.Get("CONNAUTH")}); exists && checksPasswords(logins) {
		d.AdoptLogins, d.Password = logins.Get("ADOPTCTX") == "YES", chlauth.PasswordCheck(logins.Get("CHCKCLNT"))
	}
	for o := range only(recordCatalog{b, schema.Channels}.list(chlauth.ListenerPrefix), admitsClients) {
		d.Channels[o.Name] = chlauth.Channel{Protection: protectionOf(o, qmgr), User: textOf(o, "MCAUSER"), Subject: textOf(o, "SSLPEER")}
	}
	return d
}

// admitsClients reports whether o is a channel that a listener's clients come in by.
func admitsClients(o schema.Object) bool {
	return o.Kind == schema.Channels && strings.HasPrefix(o.Name, chlauth.ListenerPrefix) && slices.Contains([]string{"SVRCONN", "AMQP", "MQTT"}, o.Type())
}

// checksPasswords reports whether o is an AUTHINFO that CONNAUTH can put in force.
func checksPasswords(o schema.Object) bool {
	return o.Kind == schema.AuthInfos && slices.Contains(strings.Fields(schema.PasswordChecks), o.Type())
}

// textOf drops the blanks with which MQ pads a value.
func textOf(o schema.Object, name string) string { return strings.TrimSpace(o.Get(name)) }

func ruleOf(o schema.Object) chlauth.Rule {
	r := chlauth.Rule{
		Label: o.String(), Profile: o.Name, Type: chlauth.Type(o.Type()),
		Address: textOf(o, "ADDRESS"), ClientUser: textOf(o, "CLNTUSER"), Broker: textOf(o, "QMNAME"), Subject: textOf(o, "SSLPEER"), Issuer: textOf(o, "SSLCERTI"),
		Source: chlauth.Source(o.Get("USERSRC")), User: textOf(o, "MCAUSER"), Password: chlauth.PasswordCheck(o.Get("CHCKCLNT")), Warn: o.Get("WARN") == "YES",
	}
	for a := range o.Attributes {
		if value := o.Value(a); a.Has(schema.Fixed) && value != "" {
			r.Label += " " + a.Write(value)
		}
	}
	for _, entry := range schema.SplitList(o.Get("ADDRLIST") + o.Get("USERLIST")) {
		r.List = append(r.List, strings.TrimSpace(entry))
	}
	return r
}

// protectionOf reads what a channel asks for. Some attributes of the QMGR add to that where the channel has TLS.
func protectionOf(o, qmgr schema.Object) chlauth.Protection {
	p := chlauth.Protection{Cipher: textOf(o, "SSLCIPH")}
	p.Certificate = p.Cipher != "" && o.Get("SSLCAUTH") == "REQUIRED"
	unsupported := func(of schema.Object, name string, asked bool) {
		if asked && p.Unsupported == "" {
			p.Unsupported = either(of.Kind == schema.Brokers, "the QMGR's ", "") + of.Kind.Find(name).Write(of.Get(name))
		}
	}
	unsupported(o, "SCYEXIT", textOf(o, "SCYEXIT") != "")
	unsupported(o, "JAASCFG", textOf(o, "JAASCFG") != "")
	unsupported(o, "PUTAUT", o.Get("PUTAUT") == "CTX" || o.Get("PUTAUT") == "ALTMCA")
	if p.Cipher != "" {
		unsupported(qmgr, "SSLFIPS", qmgr.Get("SSLFIPS") == "YES" && !fips140.Enabled())
		unsupported(qmgr, "SUITEB", qmgr.Get("SUITEB") != "NONE" && qmgr.Get("SUITEB") != "")
		unsupported(qmgr, "SSLCRLNL", qmgr.Get("SSLCRLNL") != "")
	}
	return p
}
