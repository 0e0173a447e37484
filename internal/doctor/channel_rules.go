package doctor

import (
	"fmt"
	"slices"

	"github.com/graftmq/graftmq/internal/admin"
	"github.com/graftmq/graftmq/internal/chlauth"
	"github.com/graftmq/graftmq/internal/config"
	"github.com/graftmq/graftmq/internal/network"
)

// ChannelsOf describes listeners as channel rules know them. A transport's addresses share one channel.
func ChannelsOf(listeners []Listener, settings *config.Config) (channels []chlauth.Listener) {
	for _, l := range listeners {
		has := func(file string) bool { return settings.Entry(l.Section+".tls."+file).Value != "" }
		if channel := chlauth.ListenerOf(l.Name, has("cert"), has("client_ca")); !slices.Contains(channels, channel) {
			channels = append(channels, channel)
		}
	}
	return channels
}

func (e *examination) checkChannelRules() {
	policy := chlauth.New(admin.ChannelRulesOf(e.Broker))
	entrances := chlauth.Entrances{Listeners: ChannelsOf(e.Listeners, e.Settings)}
	for _, l := range entrances.Listeners {
		e.reportUnmet(l.Channel, policy.Unmet(l), "Give the listener tls.cert, tls.key and, for clients' certificates, tls.client_ca; or clear the attribute.")
	}
	for _, d := range e.Channels {
		e.reportUnmet(d.Name, network.CheckProtection(d.Protection, d.Name, e.Settings.NetworkTLS.CA != ""), "Set network.tls.ca on both brokers, or clear the attribute.")
		if !d.Type.Sends() {
			entrances.Receivers = append(entrances.Receivers, d.Name)
		}
	}
	if !policy.Enabled {
		e.checkIdleRules(policy)
		return
	}
	for _, fault := range policy.Unreadable {
		e.report(Finding{
			Severity: Critical, Check: "unreadable-rule", Subject: fault.Rule.Profile,
			Problem: fmt.Sprintf("%s is not enforced in full: %v.", fault.Rule.Label, fault.Err),
			Remedy:  "Remove the rule, and set it again as it should be.", Command: removal(fault.Rule),
		})
	}
	for _, effect := range policy.Effects(entrances) {
		f := Finding{
			Severity: Note, Check: "channel-rule", Subject: effect.Rule.Profile, Problem: fmt.Sprintf("%s refuses %s.", effect.Rule.Label, effect),
			Remedy: "If that is not meant, add a more specific rule or remove this one. DISPLAY CHLAUTH(name) MATCH(RUNCHECK) tries one connection.",
		}
		switch {
		case effect.Rule.Warn:
			f.Problem = fmt.Sprintf("%s has WARN(YES), so it only logs that it would refuse %s.", effect.Rule.Label, effect)
			f.Remedy = "Once the log shows only the connections that you mean to refuse, set the rule again with WARN(NO)."
		case effect.Closed != nil:
			f.Severity = Warning
		}
		e.report(f)
	}
}

func removal(r chlauth.Rule) string { return "SET " + r.Label + " ACTION(REMOVE)" }

func (e *examination) reportUnmet(channel string, unmet error, remedy string) {
	if unmet != nil {
		e.report(Finding{Severity: Critical, Check: "channel-protection", Subject: channel, Problem: fmt.Sprintf("Every connection is refused: %v.", unmet), Remedy: remedy})
	}
}

// checkIdleRules passes over MQ's default rules, which an earlier release put in every store.
func (e *examination) checkIdleRules(policy *chlauth.Policy) {
	if slices.ContainsFunc(policy.Rules, func(r chlauth.Rule) bool { return !r.IsDefaultOfMQ() }) {
		e.report(Finding{
			Severity: Note, Check: "rules-disabled", Subject: e.Broker.Name(), Problem: "The broker has channel rules, and none applies, because it has CHLAUTH(DISABLED).",
			Remedy: "Try them with DISPLAY CHLAUTH(name) MATCH(RUNCHECK), and then enable them.", Command: "ALTER QMGR CHLAUTH(ENABLED)",
		})
	}
}
