package network

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/graftmq/graftmq/internal/chlauth"
	"github.com/graftmq/graftmq/internal/format"
	"github.com/graftmq/graftmq/sdk"
)

// A route is all that decides how a sending channel connects.
type route struct {
	channel         string
	kind            Type
	connName, queue string
	// member is set on a channel that was made on demand. cluster is one that the far end must be in.
	member, cluster string
	peerSubject     string
	protection      chlauth.Protection
	longestWait     time.Duration
}

func (d Definition) route() route {
	r := route{channel: d.Name, kind: d.Type, connName: d.ConnName, queue: d.Queue, peerSubject: d.PeerSubject, protection: d.Protection, longestWait: d.LongestWait}
	if len(d.Clusters) == 1 {
		r.cluster = d.Clusters[0]
	}
	return r
}

// A senderKey has the name of an SDR channel or of a member, since members choose their channels' names themselves.
type senderKey struct{ channel, member string }

func (r route) key() senderKey {
	if r.member != "" {
		return senderKey{member: r.member}
	}
	return senderKey{channel: r.channel}
}

// memberRoute has no CONNAME if the broker is no member. It needs the lock.
func (n *Node) memberRoute(name string) route {
	m := (*n.members.Load())[name]
	r := route{channel: m.Channel, kind: ClusterSender, connName: m.ConnName, queue: format.ClusterTransmitPrefix + name, member: name, cluster: m.Cluster}
	if s := n.senders[r.key()]; s != nil {
		r.channel = cmp.Or(r.channel, s.route.channel)
	}
	if d := n.definitions[m.Channel]; d.Type == ClusterSender {
		r.peerSubject, r.protection, r.longestWait = d.PeerSubject, d.Protection, d.LongestWait
	}
	return r
}

// routeTo finds the channel that a message for the target would take, and starts it if it starts on demand. final
// is the broker's name after aliases. If that is this broker, the route is empty.
func (n *Node) routeTo(to Target) (_ route, final string, err error) {
	if to.ConnName != "" {
		n.mu.Lock()
		defer n.mu.Unlock()
		d := n.definitions[to.Channel]
		return route{channel: to.Channel, kind: ClusterSender, connName: to.ConnName, member: to.Broker, cluster: to.Cluster, peerSubject: d.PeerSubject, protection: d.Protection}, to.Broker, nil
	}
	if to.Channel != "" {
		r, err := n.routeNamed(to.Channel)
		return r, to.Broker, err
	}
	queue, final, err := n.table.NextHop(to.Broker)
	if queue == "" {
		return route{}, final, err
	}
	n.demand(queue)
	n.mu.Lock()
	defer n.mu.Unlock()
	var idle []string
	for _, s := range n.senders {
		switch {
		case s.route.queue != queue:
		case s.wanted && (n.owners[queue] == nil || n.owners[queue] == s):
			return s.route, final, nil
		default:
			idle = append(idle, s.route.channel)
		}
	}
	if idle != nil {
		return route{}, final, n.stopped(slices.Min(idle))
	}
	return route{}, final, sdk.Errorf(sdk.ReasonChannelUnavailable, "no channel of %s sends from %s; DEFINE CHANNEL(name) CHLTYPE(SDR) XMITQ(%[2]s) CONNAME('host(port)'), and start it", n.Name(), queue)
}

// routeNamed returns the route of a sending channel, whether or not that is started.
func (n *Node) routeNamed(channel string) (route, error) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if d, defined := n.definitions[channel]; defined && d.Type.Sends() {
		return d.route(), nil
	} else if defined {
		return route{}, sdk.Errorf(sdk.ReasonChannelConfig, "%s is a %s channel, which only accepts connections; use the sending end", channel, d.Type)
	}
	for _, m := range *n.members.Load() {
		if m.Channel == channel {
			return n.memberRoute(m.Name), nil
		}
	}
	return route{}, sdk.Errorf(sdk.ReasonUnknownChannel, "broker %s has no sending channel %.60q", n.Name(), channel)
}

func (n *Node) stopped(channel string) error {
	return sdk.Errorf(sdk.ReasonChannelUnavailable, "channel %s is not started at %s; START CHANNEL(%[1]s) there", channel, n.Name())
}

// reconcile makes the senders match the definitions, members and orders. It needs the lock.
func (n *Node) reconcile() {
	planned := map[senderKey]bool{}
	plan := func(r route, wanted bool) {
		planned[r.key()] = true
		s := n.senders[r.key()]
		if s == nil {
			s = &sender{node: n, status: Status{State: Inactive}}
			n.senders[r.key()] = s
		}
		s.direct(r, wanted)
	}
	for _, d := range n.definitions {
		if d.Type == Sender {
			order := n.orders[d.Name]
			plan(d.route(), order == start || order != stop && n.demanded[d.Queue])
		}
	}
	for queue := range n.demanded {
		if member, ok := strings.CutPrefix(queue, format.ClusterTransmitPrefix); ok {
			r := n.memberRoute(member)
			plan(r, n.orders[r.channel] != stop)
		}
	}
	for key, s := range n.senders {
		if !planned[key] {
			s.direct(s.route, false)
			delete(n.senders, key)
		}
	}
	n.noteStatus()
}
