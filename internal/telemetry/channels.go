package telemetry

import (
	"cmp"
	"slices"
	"strings"

	"go.opentelemetry.io/otel/attribute"

	"github.com/graftmq/graftmq/internal/network"
	"github.com/graftmq/graftmq/internal/network/topology"
)

// namedChannels keeps the number of labels bounded, however large a cluster is.
const namedChannels = 100

// ChannelStatistics are the state of one channel with one peer, and what has crossed it.
type ChannelStatistics struct {
	Name     string        `json:"name"`
	Type     network.Type  `json:"type"`
	Peer     string        `json:"peer"`
	State    network.State `json:"state"`
	Backlog  int           `json:"backlog"`
	Messages uint64        `json:"messages"`
	Bytes    uint64        `json:"bytes"`
	Failures uint64        `json:"failures"`
}

func (c *ChannelStatistics) labels() []attribute.KeyValue {
	return []attribute.KeyValue{attribute.String("channel", c.Name), attribute.String("type", string(c.Type)), attribute.String("peer", c.Peer)}
}

var channelStates = []network.State{network.Inactive, network.Binding, network.Running, network.Retrying, network.Stopped}

// gatherChannels counts them all by state, and names those that retry or have the deepest backlogs.
func gatherChannels(links []topology.Link) (named []ChannelStatistics, byState map[network.State]int) {
	named, byState = []ChannelStatistics{}, map[network.State]int{}
	places := map[ChannelStatistics]int{}
	for _, l := range links {
		byState[l.State]++
		// A peer that has had several transmission queues has a link for each.
		key := ChannelStatistics{Name: l.Channel, Type: l.Type, Peer: l.Peer()}
		if _, seen := places[key]; !seen {
			places[key], named = len(named), append(named, key)
		}
		c := &named[places[key]]
		if c.State != network.Running {
			c.State = l.State
		}
		c.Backlog, c.Messages, c.Bytes, c.Failures = c.Backlog+l.Backlog, c.Messages+l.Messages, c.Bytes+l.Bytes, c.Failures+l.Failures
	}
	slices.SortStableFunc(named, func(a, b ChannelStatistics) int {
		return cmp.Or(oneIf(b.State == network.Retrying)-oneIf(a.State == network.Retrying), b.Backlog-a.Backlog, strings.Compare(a.Name, b.Name))
	})
	return named[:min(len(named), namedChannels)], byState
}

func byChannel(name, unit, help string, counter bool, read func(*ChannelStatistics) uint64) measurement {
	return measurement{name, unit, help, counter, func(s *Statistics, report report) {
		for i := range s.Channels {
			report(float64(read(&s.Channels[i])), s.Channels[i].labels()...)
		}
	}}
}

func inState(state network.State) func(*ChannelStatistics) uint64 {
	return func(c *ChannelStatistics) uint64 { return uint64(oneIf(c.State == state)) }
}

var channelMeasurements = []measurement{
	{"graftmq.channels", "{channel}", "Channels in each state.", false, func(s *Statistics, report report) {
		for _, state := range channelStates {
			report(float64(s.ChannelStates[state]), attribute.String("state", string(state)))
		}
	}},
	byChannel("graftmq.channel.running", "", "1 while a channel is running.", false, inState(network.Running)),
	byChannel("graftmq.channel.retrying", "", "1 while it has failed and is trying again.", false, inState(network.Retrying)),
	byChannel("graftmq.channel.backlog", "{message}", "Messages on its transmission queue.", false, func(c *ChannelStatistics) uint64 { return uint64(c.Backlog) }),
	byChannel("graftmq.channel.messages", "{message}", "Messages that have crossed it.", true, func(c *ChannelStatistics) uint64 { return c.Messages }),
	byChannel("graftmq.channel.transferred", "By", "Their bytes.", true, func(c *ChannelStatistics) uint64 { return c.Bytes }),
	byChannel("graftmq.channel.failures", "{failure}", "Its connections, and attempts at one, that have failed.", true, func(c *ChannelStatistics) uint64 { return c.Failures }),
}
