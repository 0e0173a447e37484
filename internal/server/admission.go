package server

import (
	"context"
	"crypto/x509"
	"slices"
	"strings"

	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/peer"

	"github.com/graftmq/graftmq/internal/admin"
	"github.com/graftmq/graftmq/internal/auth"
	"github.com/graftmq/graftmq/internal/broker"
	"github.com/graftmq/graftmq/internal/chlauth"
	"github.com/graftmq/graftmq/internal/chlauth/gate"
	"github.com/graftmq/graftmq/internal/doctor"
	"github.com/graftmq/graftmq/internal/network/routing"
	"github.com/graftmq/graftmq/internal/rights"
	"github.com/graftmq/graftmq/internal/userlimit"
	"github.com/graftmq/graftmq/sdk"
)

// newAccess makes what enforces an instance's channel rules and users' limits. They ask b's authority only once it has one.
func (s *Server) newAccess(b *instance) admin.Access {
	return admin.Access{
		Gate: gate.New(gate.Options{
			Log: s.log, Count: s.telemetry.ChannelRuleCounter(),
			IsAdministrator: func(user string) bool { return slices.Contains(b.auth.GroupsOf(user), auth.AdminGroup) },
		}),
		Limits: userlimit.New(userlimit.Options{
			Log: s.log, Count: s.telemetry.UserLimitCounter(),
			GroupsOf: func(user string) []string { return b.auth.GroupsOf(user) },
		}),
		Listeners:  doctor.ChannelsOf(describeListeners(s.addresses), s.config),
		PlainLinks: s.dialer.Security.TLS == nil,
	}
}

// routingWith is [routing.New] for a broker whose subscriptions count against a quota.
func routingWith(quota rights.Quota) func(broker.Internals) broker.Network {
	return func(in broker.Internals) broker.Network {
		in.SetQuota(quota)
		return routing.New(in)
	}
}

func (s *Server) warnOfUnreadableRules(b *instance) {
	if policy := b.admin.Access().Gate.Policy(); policy.Enabled {
		for _, fault := range policy.Unreadable {
			s.log.Error("a channel rule is not enforced in full; remove it, and set it again", "rule", fault.Rule.Label, "cause", fault.Err)
		}
	}
}

// An admission is a client that has logged in, and that its listener's channel has let in.
type admission struct {
	caller
	// pass is nil for a connector, which comes by no listener, and for the local administrator.
	pass *gate.Pass
	// local marks the local administrator, whom no rule or limit keeps out.
	local bool
}

// admit is loginAs with the channel rules.
func (s *Server) admit(ctx context.Context, options sdk.ConnectOptions, ownAccount bool) (admission, error) {
	b, err := s.serving()
	if err != nil {
		return admission{}, err
	}
	if ctx.Value(connectorKey{}) != nil {
		who, err := s.loginAs(ctx, options, ownAccount)
		return admission{caller: who}, err
	}
	access := b.admin.Access()
	c := connectionOf(ctx, options, access.Listeners)
	refuse := func(err error) (admission, error) {
		if sdk.ReasonOf(err) == sdk.ReasonNotAuthorized {
			s.audit.Refused(c.User, c.Origin(), err)
		}
		return admission{}, err
	}
	// A blocked address costs no hashing, and learns nothing about passwords.
	if !ownAccount {
		if err := access.Gate.Screen(c); err != nil {
			return refuse(err)
		}
	}

	who, certified := caller{instance: b}, certifiedUser(ctx, access.Gate, c, options)
	if certified == "" || ownAccount {
		who, err = s.loginAs(ctx, options, ownAccount)
	}
	switch {
	case err == nil && ownAccount && who.isLocalAdministrator(options):
		return admission{caller: who, local: true}, nil
	case certified != "":
		who, c.User = caller{instance: b}, ""
	case err != nil:
		return admission{}, hideWrongPassword(ctx, access.Gate, c, options, err)
	case who.principal.Anonymous:
		c.Anonymous = true
	default:
		c.User, c.Password = who.principal.User, options.Password != ""
	}

	pass, err := access.Gate.Admit(ctx, c)
	switch {
	case err != nil:
		return refuse(err)
	case certified != "" && pass.User != certified:
		return s.admit(ctx, options, ownAccount) // The rule has just changed.
	case strings.HasPrefix(pass.User, "plugin:"):
		return refuse(sdk.Errorf(sdk.ReasonNotAuthorized, "channel %s has MCAUSER('%s'), and no client may act as a plugin", c.Channel, pass.User))
	case pass.User != "":
		who.principal = rights.Principal{User: pass.User}
	}
	return admission{caller: who, pass: pass}, nil
}

// isLocalAdministrator is for a client of the broker's own account. One that chooses to log in is tried like any client.
// Under auth.required, or where every client shows a certificate, it has no choice.
func (c caller) isLocalAdministrator(options sdk.ConnectOptions) bool {
	if c.principal.Unrestricted {
		return !c.principal.Anonymous
	}
	return (!c.auth.AdmitsAccount() || options.Certificate != nil) && c.auth.IsAdmin(c.principal)
}

// certifiedUser is the user that an SSLPEERMAP gives a client's certificate, if it has no password. The rule is then its login.
func certifiedUser(ctx context.Context, g *gate.Gate, c chlauth.Connection, options sdk.ConnectOptions) string {
	if c.Subject == nil || options.Password != "" {
		return ""
	}
	c.User = ""
	if v, err := g.Try(ctx, g.Policy(), c); err == nil && v.Rule != nil && v.Rule.Type == chlauth.PeerMap && v.Rule.Source == chlauth.Map {
		return v.User
	}
	return ""
}

// hideWrongPassword gives a client that the rules refuse the same answer whether or not its password is right.
func hideWrongPassword(ctx context.Context, g *gate.Gate, c chlauth.Connection, options sdk.ConnectOptions, failure error) error {
	if c.Password = options.Password != ""; c.Password && c.User != "" && sdk.ReasonOf(failure) == sdk.ReasonNotAuthorized {
		if v, _ := g.Try(ctx, g.Policy(), c); v.Refusal != nil {
			return v.Refusal
		}
	}
	return failure
}

// connectionOf describes a client before its login, with the name that it claims.
func connectionOf(ctx context.Context, options sdk.ConnectOptions, listeners []chlauth.Listener) chlauth.Connection {
	c := chlauth.Connection{
		Channel: chlauth.ListenerChannel(options.Protocol), Address: chlauth.AddressOf(options.RemoteAddress), User: auth.WithoutToken(options.User),
	}
	if from, known := peer.FromContext(ctx); known && options.Protocol == nativeProtocol {
		info, _ := from.AuthInfo.(credentials.TLSInfo)
		c.TLS = info.State.Version
	} else if i := slices.IndexFunc(listeners, func(l chlauth.Listener) bool { return l.Channel == c.Channel }); i >= 0 {
		c.TLS = listeners[i].TLS
	}
	if options.Certificate != nil {
		if certificate, err := x509.ParseCertificate(options.Certificate); err == nil {
			c.Subject, c.Issuer = chlauth.NamesOf(certificate)
		}
	}
	return c
}

// followUser comes before a change of a user. What it returns brings open sessions in line with the change.
func (c caller) followUser(ctx context.Context, user string) (changed func()) {
	withdrawals := c.auth.Withdrawals()
	return func() {
		if c.admin == nil {
			return // The broker is stopped.
		}
		access := c.admin.Access()
		access.Limits.Regroup(user)
		if _, exists := c.auth.User(user); !exists || c.auth.Withdrawals() != withdrawals {
			access.Gate.EndMapped(user, sdk.Errorf(sdk.ReasonNotAuthorized, "the login of user %q has been changed or removed", user))
		}
		if len(access.Gate.Policy().Rules) > 0 {
			access.Gate.Recheck(context.WithoutCancel(ctx)) // It may now be among *MQADMIN.
		}
	}
}
