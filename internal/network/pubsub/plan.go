package pubsub

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/graftmq/graftmq/internal/broker"
	"github.com/graftmq/graftmq/internal/format"
	"github.com/graftmq/graftmq/internal/network/cluster"
	"github.com/graftmq/graftmq/internal/network/routing"
)

// planInput is all that a plan is made from.
type planInput struct {
	self      string
	view      *cluster.View
	relatives []string
	// own are the broker's topic objects, and inTree the cluster topics that are already in its topic tree.
	own    []format.TopicDefinition
	inTree []format.ClusterTopic
	// localScope reports whether a pattern has SUBSCOPE(QMGR).
	localScope func(pattern string) bool
}

// A plan is how a broker takes part in publish/subscribe between brokers. It never changes once it is made.
type plan struct {
	routing format.Routing
	// neighbours are all who may have proxies here, with what is asked of each.
	neighbours map[broker.Neighbour]role
	// hosted has the topic strings that the broker is a host of, by cluster, and those in formerHosts.
	hosted map[string][]string
	// formerHosts has, for each topic that has become DIRECT, the other brokers that this one still leaves it to.
	formerHosts map[string][]string

	shared map[string]bool // the cluster topics' strings
	blocks []string
}

// A role is what a broker asks of one neighbour.
type role struct {
	// id is a member's QMID.
	id string
	// topics are the cluster topics that come from it. A relative may send any topic.
	topics []string
	// standing are the branches that it is asked for whoever subscribes.
	standing []string
}

// shareTopics leaves one cluster topic for each string. If clusters disagree, that of the broker's own definition
// wins, or else the first by name. Of several hosts' definitions, the latest gives the attributes.
func shareTopics(f planInput) (shared []format.ClusterTopic) {
	definitions := map[string][]cluster.Topic{}
	for _, t := range f.view.ActiveTopics() {
		if owner, _ := f.view.Member(t.Cluster, t.Owner); !owner.PubSubDisabled {
			definitions[t.Topic] = append(definitions[t.Topic], t)
		}
	}
	for _, topic := range slices.Sorted(maps.Keys(definitions)) {
		all := definitions[topic]
		name := slices.MinFunc(all, func(a, b cluster.Topic) int { return cmp.Compare(a.Cluster, b.Cluster) }).Cluster
		if own := slices.IndexFunc(all, func(t cluster.Topic) bool { return t.Owner == f.self }); own >= 0 {
			name = all[own].Cluster
		}
		all = slices.DeleteFunc(all, func(t cluster.Topic) bool { return t.Cluster != name })
		latest := slices.MaxFunc(all, func(a, b cluster.Topic) int { return a.Altered.Compare(b.Altered) })
		t := format.ClusterTopic{Cluster: name, Object: format.TopicDefinition{
			Name: latest.Name, Topic: topic, Block: latest.Block, Force: latest.Force, TopicAttributes: latest.Attributes,
		}}
		for _, host := range all {
			if latest.Route == cluster.TopicHost {
				t.Hosts = append(t.Hosts, host.Owner)
			}
		}
		slices.Sort(t.Hosts)
		shared = append(shared, t)
	}
	return shared
}

func makePlan(f planInput) *plan {
	p := &plan{neighbours: map[broker.Neighbour]role{}, hosted: map[string][]string{}, formerHosts: map[string][]string{}, shared: map[string]bool{}}
	p.routing.Topics = shareTopics(f)

	var forced []string
	overridden := map[string]bool{}
	for _, object := range f.own {
		if object.Topic == "" && object.Name != format.BaseTopic {
			continue
		}
		overridden[object.Topic] = true
		if object.Block {
			p.blocks = append(p.blocks, object.Topic)
		}
		if wantsAll(&object) && !f.localScope(routing.BranchPattern(object.Topic)) {
			forced = append(forced, object.Topic)
		}
	}
	for _, t := range f.inTree {
		if t.Object.Block && !overridden[t.Object.Topic] {
			p.blocks = append(p.blocks, t.Object.Topic)
		}
	}
	for _, t := range p.routing.Topics {
		p.shared[t.Object.Topic] = true
		for _, old := range f.inTree {
			if t.Hosts == nil && old.Cluster == t.Cluster && old.Object.Topic == t.Object.Topic && !comesFrom(old, f.self) {
				p.formerHosts[t.Object.Topic] = old.Hosts
			}
		}
		if slices.Contains(t.Hosts, f.self) || p.formerHosts[t.Object.Topic] != nil {
			p.hosted[t.Cluster] = append(p.hosted[t.Cluster], t.Object.Topic)
		}
	}
	for _, name := range f.view.Clusters() {
		p.addMembers(f, name, forced)
	}
	for _, name := range f.relatives {
		p.addRelative(f, name, forced)
	}
	return p
}

// wantsAll reports whether a topic object's branch is asked for whoever subscribes.
func wantsAll(object *format.TopicDefinition) bool {
	return object.Force || object.History != nil && *object.History > 0
}

// comesFrom reports whether a member sends a topic's publications straight to the members that subscribe.
func comesFrom(t format.ClusterTopic, member string) bool {
	return len(t.Hosts) == 0 || slices.Contains(t.Hosts, member)
}

// elsewhere lists the topics of a member's cluster that come from others.
func (p *plan) elsewhere(n broker.Neighbour) (topics []string) {
	for _, t := range p.routing.Topics {
		if t.Cluster == n.Cluster && !comesFrom(t, n.Broker) {
			topics = append(topics, t.Object.Topic)
		}
	}
	return topics
}

func takesPart(view *cluster.View, clusterName, broker string) bool {
	m, isMember := view.Member(clusterName, broker)
	return isMember && !m.PubSubDisabled
}

func (p *plan) addMembers(f planInput, clusterName string, forced []string) {
	if !takesPart(f.view, clusterName, f.self) {
		return
	}
	forced = slices.Clone(forced)
	for _, t := range p.routing.Topics {
		if t.Cluster == clusterName && wantsAll(&t.Object) && !f.localScope(routing.BranchPattern(t.Object.Topic)) {
			forced = append(forced, t.Object.Topic)
		}
	}
	for _, m := range f.view.MembersOf(clusterName) {
		if m.Name == f.self || m.PubSubDisabled {
			continue
		}
		r := role{id: m.ID}
		for _, t := range p.routing.Topics {
			if t.Cluster == clusterName && comesFrom(t, m.Name) {
				r.topics = append(r.topics, t.Object.Topic)
			}
		}
		for _, branch := range forced {
			if p.reaches(routing.BranchPattern(branch), r.topics, false) {
				r.standing = append(r.standing, branch)
			}
		}
		p.add(broker.Neighbour{Broker: m.Name, Cluster: clusterName}, r)
	}
}

func (p *plan) addRelative(f planInput, name string, forced []string) {
	var together []string
	for _, clusterName := range f.view.Clusters() {
		if takesPart(f.view, clusterName, f.self) && takesPart(f.view, clusterName, name) {
			together = append(together, clusterName)
		}
	}
	if p.routing.Relatives == nil {
		p.routing.Relatives = map[string][]string{}
	}
	p.routing.Relatives[name] = together

	r := role{standing: slices.Clone(forced)}
	for _, t := range p.routing.Topics {
		// Only the hosts know who in the cluster subscribes, so any other member asks for everything.
		if t.Hosts != nil && !slices.Contains(t.Hosts, f.self) && !slices.Contains(together, t.Cluster) {
			r.standing = append(r.standing, t.Object.Topic)
		}
	}
	p.add(broker.Neighbour{Broker: name}, r)
}

func (p *plan) add(n broker.Neighbour, r role) {
	r.standing = outermost(r.standing)
	p.neighbours[n] = r
	if r.standing == nil {
		return
	}
	if p.routing.Standing == nil {
		p.routing.Standing = map[string][]string{}
	}
	p.routing.Standing[n.Cluster] = outermost(slices.Concat(p.routing.Standing[n.Cluster], r.standing))
}

// outermost leaves out the branches that lie within others.
func outermost(branches []string) (kept []string) {
	for _, branch := range slices.Sorted(slices.Values(branches)) {
		if !within(branch, kept) {
			kept = append(kept, branch)
		}
	}
	return kept
}

func within(topic string, branches []string) bool {
	return slices.ContainsFunc(branches, func(branch string) bool { return atOrBelow(topic, branch) })
}

// atOrBelow takes the empty branch for the root.
func atOrBelow(topic, branch string) bool {
	rest, found := strings.CutPrefix(topic, branch)
	return found && (branch == "" || rest == "" || rest[0] == '/')
}

func stemOf(pattern string) string { return strings.Join(routing.Stem(pattern), "/") }

// reaches reports whether a pattern can match what is published under any of some cluster topics.
func (p *plan) reaches(pattern string, topics []string, pastBlocks bool) bool {
	if len(topics) == 0 {
		return false
	}
	stem := stemOf(pattern)
	nearest := stem
	for nearest != "" && !p.shared[nearest] {
		nearest = nearest[:max(strings.LastIndexByte(nearest, '/'), 0)]
	}
	return slices.ContainsFunc(topics, func(topic string) bool {
		hides := func(block string) bool { return block != stem && atOrBelow(block, stem) && atOrBelow(topic, block) }
		return topic == nearest || atOrBelow(topic, stem) && enters(pattern, topic) && (pastBlocks || !slices.ContainsFunc(p.blocks, hides))
	})
}

// enters reports whether a pattern can match a topic or one below it.
func enters(pattern, topic string) bool {
	levels := strings.Split(pattern, "/")
	for i, level := range strings.Split(topic, "/") {
		switch {
		case i == len(levels):
			return false
		case levels[i] == "#":
			return true
		case levels[i] != "+" && levels[i] != level:
			return false
		}
	}
	return true
}

// asksFor reports whether all of some cluster topics come from a neighbour.
func (p *plan) asksFor(n broker.Neighbour, topics []string) bool {
	return !slices.ContainsFunc(topics, func(topic string) bool { return !slices.Contains(p.neighbours[n].topics, topic) })
}
