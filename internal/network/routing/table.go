// Package routing is the part of a network that runs under the broker's lock. It decides where messages for other brokers
// go, and commits what channels send and receive, but opens no connection. The other packages of internal/network tell it
// what they have learnt, and move the messages.
//
//   - names.go resolves a queue at a broker to a transmission queue.
//   - outbound.go, inbound.go and sequences.go are the two ends of a channel, and what each has stored.
//   - proxy.go, interest.go, forward.go and republish.go pass publications on, retained.go retained ones, and
//     clearings.go their clearing.
//   - points.go, choice.go, reallocate.go and remote_get.go are cluster queues.
//   - transaction.go, prepared.go and in_doubt.go are what is stored of a transaction that consumes from other points.
//
// A [Table] is the broker's [broker.Network], and the methods of that interface are called with the lock held. Its other
// exported methods take the lock themselves.
package routing

import (
	"context"

	"github.com/graftmq/graftmq/internal/broker"
	"github.com/graftmq/graftmq/internal/format"
	"github.com/graftmq/graftmq/internal/journal"
	"github.com/graftmq/graftmq/internal/monitor"
	"github.com/graftmq/graftmq/internal/queue"
)

// A Table is what one broker knows of the ways to others.
type Table struct {
	in      broker.Internals
	broker  *broker.Broker
	monitor *monitor.Monitor
	journal *journal.Journal
	queues  *queue.Set

	isMember   func(broker string) bool
	channels   channelState
	forwarding forwardingState
	interest   interest
	published  serialSet
	points     pointState
}

// New is [broker.Options.Network].
func New(in broker.Internals) broker.Network {
	t := &Table{
		in: in, broker: in.Broker, monitor: in.Monitor, journal: in.Journal, queues: in.Queues,
		channels: newChannelState(), forwarding: newForwardingState(), interest: newInterest(), points: newPointState(),
	}
	t.queues.SetChannels(&t.channels)
	t.journal.Join(t)
	return t
}

// Of returns the table of a broker that was opened with [New].
func Of(b *broker.Broker) *Table { return b.Network().(*Table) }

// Loaders implements [broker.Network].
func (t *Table) Loaders() []journal.Loader {
	return []journal.Loader{
		{Kind: format.KindRouting, Load: format.FromJSON(t.loadRouting)},
		{Kind: format.KindReceiver, Load: format.FromJSON(t.channels.loadReceiver)},
		{Kind: format.KindSender, Load: format.FromJSON(t.channels.loadSender)},
		{Kind: format.KindInDoubt, Load: t.channels.loadInDoubt},
		{Kind: format.KindRecord, Load: format.FromJSON(t.loadPrepared)},
	}
}

// BatchClosing implements [journal.Participant]. What counts a message goes in the same commit as the message.
func (t *Table) BatchClosing() {
	for state := range t.channels.unsaved {
		t.saveReceiver(state)
	}
	clear(t.channels.unsaved)
	t.saveSerials()
}

// BatchCommitted implements [journal.Participant].
func (t *Table) BatchCommitted() {}

// change takes the lock, applies a change, and waits until it is on disk.
func (t *Table) change(ctx context.Context, apply func() error) error {
	return t.in.Change(ctx, func(monitor.Yield) error { return apply() })
}

func (t *Table) name() string { return t.broker.Name() }
