package routing

import (
	"context"
	"slices"

	"github.com/graftmq/graftmq/core"
	"github.com/graftmq/graftmq/internal/broker"
	"github.com/graftmq/graftmq/internal/format"
	"github.com/graftmq/graftmq/internal/queue"
	"github.com/graftmq/graftmq/sdk"
)

// The verdicts that concern other brokers, beside those of package core.
const (
	KeptHome      core.Verdict = "kept-home"   // it is a proxy, and the topic has PUBSCOPE(QMGR), or the publisher asks for that
	OtherRoute    core.Verdict = "other-route" // it is a proxy, and the publication does not go its way
	scopedLocally core.Verdict = "local-scope" // it has SUBSCOPE(QMGR), and another broker made the publication
	newOnly       core.Verdict = "new-only"    // it wants no retained publications, and another broker has sent one
)

// A scope is how far the publications on one topic may go.
type scope struct {
	home   bool
	branch *branch // nil outside cluster topics
}

func (t *Table) scopeOf(topic *core.Topic) scope {
	return scope{topic.Attributes.LocalPublications.Value == core.Yes || core.InBranch(topic.String, format.ReservedTopic), t.branchOf(topic.String)}
}

// narrowedBy keeps home a message whose publisher has asked for that.
func (in scope) narrowedBy(m *sdk.Message) scope {
	_, local := m.Annotations[sdk.LocalScope]
	in.home = in.home || local
	return in
}

func (t *Table) scopeAt(topic string) scope { return t.scopeOf(new(t.in.Router.Resolve(topic))) }

// Screen implements [broker.Network].
func (t *Table) Screen(sub *broker.Subscription, p *broker.Publication) core.Verdict {
	switch {
	case sub.Proxy:
		return t.proxyVerdict(sub.Neighbour(), t.scopeOf(p.Topic).narrowedBy(p.Message), pathOf(p))
	case sub.TakesOnlyLocal():
		return scopedLocally
	case sub.NewOnly && p.Inbound.CatchUp:
		return newOnly
	}
	return core.Considered
}

// proxyVerdict says whether a neighbour's proxy takes a publication that has come by a path.
func (t *Table) proxyVerdict(to broker.Neighbour, in scope, from *forwardPath) core.Verdict {
	var takes bool
	switch {
	case in.home:
		return KeptHome
	case from.hasVisited(to.Broker):
	case to.Cluster == "":
		// A relative that is in the topic's cluster gets it there.
		takes = in.branch == nil || !slices.Contains(t.forwarding.routing.Relatives[to.Broker], in.branch.Cluster)
	case from.came(toMember), t.leavesToHosts(in, from):
	case from.came(toHost):
		takes = to.Cluster == from.cluster // Others may know of a topic a moment before its owner does.
	default:
		takes = in.branch != nil && in.branch.Cluster == to.Cluster
	}
	if !takes {
		return OtherRoute
	}
	return core.Considered
}

// leavesToHosts reports whether a publication enters its cluster through a topic host other than this broker. That goes
// for one that was sent to this broker while it still was a host, too.
func (t *Table) leavesToHosts(in scope, from *forwardPath) bool {
	return !in.home && in.branch != nil && !from.came(toMember) && !slices.Contains(in.branch.Hosts, t.name()) &&
		slices.ContainsFunc(in.branch.Hosts, func(host string) bool { return !from.hasVisited(host) })
}

// hostFor returns the topic host that a publication goes to, or nil. It uses rendezvous hashing on the publisher and the
// topic, so a host that fails or is added moves only its own share.
func (t *Table) hostFor(in scope, from *forwardPath, m *sdk.Message) (chosen *broker.Subscription) {
	if !t.leavesToHosts(in, from) {
		return nil
	}
	var best uint64
	stream := hashText(0, m.Origin, m.User, m.Application, m.Topic)
	for _, host := range in.branch.hosts {
		score := hashText(stream, host.QueueBroker)>>2 | 1
		if !slices.Contains(t.forwarding.unreachable, host.QueueBroker) {
			score |= 1 << 63
		}
		if score > best && !from.hasVisited(host.QueueBroker) {
			best, chosen = score, host
		}
	}
	return chosen
}

// hashText is FNV-1a with its bits spread. It must give the same after a restart, or order would not hold.
func hashText(hash uint64, texts ...string) uint64 {
	const prime = 1099511628211
	for _, text := range texts {
		for i := range len(text) {
			hash = (hash ^ uint64(text[i])) * prime
		}
		hash = (hash ^ hash>>32) * 0x9e3779b97f4a7c15
	}
	return hash ^ hash>>29
}

// ChooseHops implements [broker.Network]. It adds the topic host's copy, and leaves one copy for each broker.
func (t *Table) ChooseHops(p *broker.Publication, plan *core.Plan) error {
	f := &t.forwarding
	home := p.Target.Home
	if t.in.Proxies() == 0 && len(f.branches) == 0 && home == "" || home == t.name() || plan.Level > 1 || p.Level < 1 {
		return nil
	}
	f.lastSerial.number++
	if host := t.hostFor(t.scopeOf(p.Topic).narrowedBy(p.Message), pathOf(p), p.Message); host != nil {
		plan.Add(core.Copy{Subscription: host.Routed()})
	}
	if home != "" {
		if err := t.hopToOwner(p, plan); err != nil {
			return err
		}
	}
	plan.Copies = slices.DeleteFunc(plan.Copies, func(c core.Copy) bool {
		sub := broker.SubscriptionOf(c.Subscription)
		if !sub.Proxy {
			return false
		}
		repeated := f.copiedIn[sub.QueueBroker] == f.lastSerial.number
		f.copiedIn[sub.QueueBroker] = f.lastSerial.number
		return repeated
	})
	return nil
}

// hopToOwner sends a publication on another broker's temporary topic along its subscriber's proxy, or else as a message
// for a queue there would go: the proxy may still be on its way, and a plain channel has none. Failing both, it leaves the
// plan to any other proxies.
func (t *Table) hopToOwner(p *broker.Publication, plan *core.Plan) error {
	topic, home := p.Topic.String, p.Target.Home
	exact := slices.IndexFunc(plan.Copies, func(c core.Copy) bool { return broker.SubscriptionOf(c.Subscription).FullTopic == topic })
	if exact >= 0 {
		plan.Copies = append(plan.Copies[:0], plan.Copies[exact])
		return nil
	}
	switch _, _, err := t.transmissionQueue(home, ""); {
	case err == nil && !pathOf(p).hasVisited(home):
		plan.Copies = plan.Copies[:0]
		plan.Add(core.Copy{Subscription: newProxy(format.ProxyPrefix, broker.Neighbour{Broker: home}, topic).Routed()})
	case len(plan.Copies) == 0:
		return err
	}
	return nil
}

// Forward implements [broker.Network].
func (t *Table) Forward(p *broker.Publication, proxy *broker.Subscription) (queue.Route, sdk.Reason) {
	to := proxy.Neighbour()
	next := forwardPath{way: byHierarchy, cluster: to.Cluster, clears: p.ClearsRetained(), visited: []string{t.name()}}
	if from := pathOf(p); from != nil {
		next.visited, next.serial = append(slices.Clip(from.visited), t.name()), from.serial
	} else if !p.RetainedCopy {
		next.serial = t.forwarding.lastSerial
	}
	if proxy.TopicHost {
		next.way = toHost
	} else if to.Cluster != "" {
		next.way = toMember
	}
	return t.routeToNeighbour(to, next.String())
}

func (t *Table) routeToNeighbour(to broker.Neighbour, path string) (queue.Route, sdk.Reason) {
	r := queue.Route{Header: &format.TransmissionHeader{Broker: to.Broker, Queue: format.PublicationsQueue, Path: path}}
	if to.Cluster != "" {
		r.Queue = t.memberQueue(to.Broker)
		return r, sdk.ReasonNone
	}
	q, final, err := t.transmissionQueue(to.Broker, "")
	switch {
	case err != nil:
		return r, sdk.ReasonOf(err)
	case q == nil:
		return r, sdk.ReasonUnknownRemoteBroker
	}
	r.Queue, r.Header.Broker = q, final
	return r, sdk.ReasonNone
}

// AvoidHosts says which topic hosts cannot be reached, in place of those named before. New publications go to the others,
// and so do those that wait for these and have not been sent.
func (t *Table) AvoidHosts(ctx context.Context, unreachable []string) error {
	y := t.monitor.Lock()
	defer t.monitor.Unlock()
	t.forwarding.unreachable = unreachable
	for _, host := range unreachable {
		if q, exists := t.queues.Get(format.ClusterTransmitPrefix + host); exists && q.Depth() > 0 && ctx.Err() == nil {
			if _, err := t.moveUnsent(y, q, t.otherHost); err != nil {
				return err
			}
		}
	}
	return nil
}

// otherHost gives a route without a queue for an entry that should stay where it is.
func (t *Table) otherHost(e queue.Entry) (r queue.Route) {
	sent := pathIn(e.Header())
	if !sent.came(toHost) {
		return r
	}
	host := t.hostFor(scope{branch: t.branchOf(e.Message().Topic)}, sent, e.Message())
	if host != nil && !slices.Contains(t.forwarding.unreachable, host.QueueBroker) {
		r, _ = t.routeToNeighbour(host.Neighbour(), e.Header().Path) // A member always has a transmission queue.
	}
	return r
}
