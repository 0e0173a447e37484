package cluster

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/graftmq/graftmq/internal/format"
	"github.com/graftmq/graftmq/internal/network"
)

// definitions are what a broker's objects say about clusters. They never change.
type definitions struct {
	// clusters are those that any object names.
	clusters       map[string]*intent
	pubSubDisabled bool
}

// An intent is what a broker means to be in one cluster.
type intent struct {
	Record
	// senders are where its CLUSSDR channels lead.
	senders []Contact
}

func (d *definitions) of(cluster string) *intent { return cmp.Or(d.clusters[cluster], &intent{}) }

// joins reports whether the broker has a CLUSRCVR channel in the cluster, which makes it a member.
func (d *definitions) joins(cluster string) bool { return d.of(cluster).Member.Channel != "" }

func (d *definitions) isRepository() bool {
	return slices.ContainsFunc(slices.Collect(maps.Values(d.clusters)), func(i *intent) bool { return i.Member.Repository })
}

func (s *Service) readDefinitions() *definitions {
	broker := s.broker.Definition()
	d := &definitions{clusters: map[string]*intent{}, pubSubDisabled: broker.NoClusterTopics}
	each := func(clusters []string, add func(cluster string, i *intent)) {
		for _, name := range clusters {
			if d.clusters[name] == nil {
				_, suspended := s.broker.Record(suspensionKind, name)
				d.clusters[name] = &intent{Record: Record{Member: Member{
					Cluster: name, Name: s.name, ID: s.node.ID(), Labels: s.options.Labels, Suspended: suspended, PubSubDisabled: d.pubSubDisabled,
				}}}
			}
			add(name, d.clusters[name])
		}
	}

	each(s.Named(broker.Repository, broker.RepositoryList), func(_ string, i *intent) { i.Member.Repository = true })
	for _, channel := range s.node.Definitions() {
		each(channel.Clusters, func(_ string, i *intent) { i.addChannel(channel, s.options.ConnName) })
	}
	for topic := range s.broker.Topics("") {
		if isShared(topic) {
			each([]string{topic.Cluster}, func(_ string, i *intent) { i.Topics = append(i.Topics, s.topicOf(topic)) })
		}
	}
	// There may be very many queues, which matter only to a member.
	if len(d.clusters) > 0 {
		for q := range s.broker.Queues("") {
			if !strings.HasPrefix(q.Name, "SYSTEM.DEFAULT.") {
				each(s.Named(q.Cluster, q.ClusterList), func(cluster string, i *intent) { i.Queues = append(i.Queues, s.pointOf(cluster, q.QueueDefinition)) })
			}
		}
	}
	return d
}

// Named returns the clusters that a pair of attributes such as CLUSTER and CLUSNL stands for.
func (s *Service) Named(cluster, namelist string) []string {
	if cluster != "" {
		return []string{cluster}
	}
	if namelist == "" {
		return nil
	}
	list, _ := s.broker.Record("NAMELIST", namelist)
	return slices.Compact(slices.Sorted(strings.FieldsFuncSeq(list.Extra["NAMES"], func(r rune) bool { return r == ',' })))
}

// addChannel takes the first CLUSRCVR channel for the one to announce.
func (i *intent) addChannel(channel network.Definition, listening string) {
	switch m := &i.Member; {
	case channel.Type == network.ClusterSender && channel.ConnName != "":
		i.senders = append(i.senders, Contact{Channel: channel.Name, ConnName: channel.ConnName})
	case channel.Type == network.ClusterReceiver && m.Channel == "":
		m.Channel, m.ConnName = channel.Name, cmp.Or(channel.ConnName, listening)
		m.Addresses, _ = network.ParseConnName(m.ConnName) // The status of each channel to it names the fault.
		m.Priority, m.Rank, m.Weight = channel.Priority, channel.Rank, channel.Weight
	}
}

// isShared is false of a template such as SYSTEM.DEFAULT.TOPIC, whose blank string does not stand for the root.
func isShared(def format.TopicDefinition) bool {
	return def.Cluster != "" && (def.Topic != "" || def.Name == format.BaseTopic)
}

func (s *Service) topicOf(def format.TopicDefinition) Topic {
	route := Direct
	if def.TopicHost {
		route = TopicHost
	}
	return Topic{
		Cluster: def.Cluster, Owner: s.name, Name: def.Name, Topic: def.Topic, Route: route, Force: def.Force, Block: def.Block,
		Attributes: def.TopicAttributes, Description: def.Extra["DESCR"], Altered: def.Altered.UTC(),
	}
}

func (s *Service) pointOf(cluster string, def format.QueueDefinition) Queue {
	return Queue{
		Cluster: cluster, Owner: s.name, Name: def.Name, Type: def.Type,
		PutDisabled: def.PutDisabled, NotFixed: def.NotFixed, Persistent: def.Persistent, DefaultPriority: def.Priority, CheckMessageIDs: def.CheckMessageIDs,
		Priority: def.PointPriority, Rank: def.PointRank, Description: def.Extra["DESCR"], Altered: def.Altered.UTC(),
	}
}
