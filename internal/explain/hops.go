package explain

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/graftmq/graftmq/core"
	"github.com/graftmq/graftmq/internal/auth"
	"github.com/graftmq/graftmq/internal/broker"
	"github.com/graftmq/graftmq/internal/format"
	"github.com/graftmq/graftmq/internal/network"
	"github.com/graftmq/graftmq/internal/network/routing"
	"github.com/graftmq/graftmq/internal/prose"
	"github.com/graftmq/graftmq/internal/status"
	"github.com/graftmq/graftmq/sdk"
)

// A Hop is how a copy leaves for another broker.
type Hop struct {
	// Broker is where it is published next. For a put, it is the far end of the channel, if that is known.
	Broker string `json:"broker,omitempty"`
	// Channel and Status are empty if no channel has been started, or the viewer may not display it.
	Channel string `json:"channel,omitempty"`
	Status  string `json:"status,omitempty"`
	// Backlog counts the messages ahead of it.
	Backlog int `json:"backlog"`
	// Waits says why it would not leave yet.
	Waits string `json:"waits,omitempty"`
}

// hopFrom describes the way out of a queue, or returns nil if that is no transmission queue.
func (v Viewer) hopFrom(queue, broker string) *Hop {
	q, _ := v.Broker.Queue(queue)
	// A member's queue and channel are made when they are first needed.
	toMember := strings.HasPrefix(queue, format.ClusterTransmitPrefix)
	if !q.Transmission && !toMember {
		return nil
	}
	hop := &Hop{Broker: broker}
	if v.Node == nil || !v.seesQueue(queue) {
		return hop
	}
	hop.Backlog = q.Depth
	senders := slices.DeleteFunc(v.Node.Statuses(), func(s network.Status) bool { return s.Queue != queue })
	if len(senders) == 0 {
		if !toMember {
			hop.Waits = "no channel that sends from it is started"
		}
		return hop
	}
	s := senders[max(slices.IndexFunc(senders, func(s network.Status) bool { return s.State == network.Running }), 0)]
	if !v.may(auth.RightDisplay, "CHANNEL", s.Channel) {
		return hop
	}
	hop.Broker, hop.Channel, hop.Status = cmp.Or(broker, s.Peer), s.Channel, string(s.State)
	if s.State != network.Running {
		hop.Waits = fmt.Sprintf("channel %s is %s", s.Channel, s.State)
	}
	if failure, ok := errors.AsType[*sdk.Error](s.LastError); ok && s.State == network.Retrying {
		hop.Waits += ": " + failure.Detail
	}
	return hop
}

// describeProxy says why a proxy or a topic host takes a publication, or why it does not.
func describeProxy(c status.Consideration, x *status.Explanation, self string) string {
	to := c.Subscription
	switch {
	case c.Verdict == routing.KeptHome:
		return describeHome(x)
	case c.Verdict == routing.OtherRoute && to.ProxyCluster == "":
		return fmt.Sprintf("%s is in cluster %s too, and gets the topic there", to.QueueBroker, x.Shared.Cluster)
	case c.Verdict == routing.OtherRoute && (x.Shared == nil || x.Shared.Cluster != to.ProxyCluster):
		return fmt.Sprintf("the topic is under no cluster topic of %s", to.ProxyCluster)
	case c.Verdict == routing.OtherRoute:
		return fmt.Sprintf("%s is no host of the topic, so one of %s passes it on", self, strings.Join(x.Shared.Hosts, ", "))
	case to.Host && len(x.Shared.Hosts) == 1:
		return fmt.Sprintf("%s hosts %s, and alone knows who subscribes", to.QueueBroker, describeShared(x.Shared))
	case to.Host:
		return fmt.Sprintf("%s host %s; this publisher and topic go to %s, unless it is down", strings.Join(x.Shared.Hosts, ", "), describeShared(x.Shared), to.QueueBroker)
	case to.ProxyCluster == "":
		return to.QueueBroker + " has asked for it, as this broker's parent or child"
	}
	return fmt.Sprintf("%s has asked for it, under %s", to.QueueBroker, describeShared(x.Shared))
}

func describeShared(t *format.ClusterTopic) string {
	return fmt.Sprintf("TOPIC(%s) of cluster %s", t.Object.Name, t.Cluster)
}

func describeHome(x *status.Explanation) string {
	if x.Attributes.LocalPublications.Value == core.Yes {
		return "the topic has PUBSCOPE(QMGR)"
	}
	if x.Message.Annotations[sdk.LocalScope] != nil {
		return "its publisher keeps it to this broker"
	}
	return "the broker's own topics stay with it"
}

// whyItStays says why no other broker gets a publication. It is empty if one does, or if there is none.
func (v Viewer) whyItStays(x *status.Explanation) string {
	inCluster := v.Node != nil && slices.ContainsFunc(v.Node.Definitions(), func(d network.Definition) bool { return d.Clusters != nil })
	related := len(routing.Of(v.Broker).Routing().Relatives) > 0
	offered := slices.ContainsFunc(x.Subscriptions, func(c status.Consideration) bool {
		return c.Subscription.Proxy && (c.Verdict == broker.Forwarded || c.Refusal != sdk.ReasonNone)
	})
	switch {
	case offered || x.Result.Err != nil || x.Result.Duplicate || !inCluster && !related:
		return ""
	case x.Attributes.LocalPublications.Value == core.Yes || x.Message.Annotations[sdk.LocalScope] != nil:
		return describeHome(x)
	case x.Level > 1:
		return "an interceptor takes it first"
	case x.Shared == nil && !related:
		return "the topic is under no cluster topic; DISPLAY TCLUSTER(*) lists them"
	case x.Shared == nil && inCluster:
		return "the topic is under no cluster topic, and no parent or child has a proxy that takes it"
	}
	return "no other broker has a proxy that takes it; DISPLAY SUB(*) SUBTYPE(PROXY) lists them"
}

func (r Report) nextBrokers() (brokers []string) {
	for _, s := range r.Subscriptions {
		if s.Verdict == broker.Forwarded {
			brokers = append(brokers, s.Hop.Broker)
		}
	}
	slices.Sort(brokers)
	return brokers
}

// writeHops adds to the outcome where else a message goes.
func (r Report) writeHops(p *page) {
	const named = 8
	switch brokers := r.nextBrokers(); {
	case !r.Accepted:
	case r.Hop != nil:
		p.line("  It " + r.Hop.leaving() + ".")
	case len(brokers) > named:
		p.line(fmt.Sprintf("  Next hops: %s and %d more.", strings.Join(brokers[:named], ", "), len(brokers)-named))
	case len(brokers) > 1:
		p.line("  Next hops: " + strings.Join(brokers, ", ") + ".")
	case len(brokers) == 1:
		p.line("  Next hop: " + brokers[0] + ".")
	case r.Stays != "":
		p.line("  It stays on this broker: " + r.Stays + ".")
	}
}

func (h *Hop) leaving() string {
	text := "leaves"
	if h.Broker != "" {
		text += " for " + h.Broker
	}
	switch {
	case h.Waits != "":
		text = "waits there: " + h.Waits
	case h.Channel != "":
		text += " by channel " + h.Channel
	case h.Broker == "":
		text += " for another broker"
	}
	if h.Backlog > 0 {
		text += " (behind " + prose.Count(h.Backlog, "message") + ")"
	}
	return text
}
