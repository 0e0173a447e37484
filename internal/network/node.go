// Package network joins a broker to others. A [Node] runs its channels, and lets the packages below this one make a
// [Call] or open a [Stream] to their counterparts on other brokers. Package stack puts them together.
package network

import (
	"cmp"
	"context"
	"crypto/rand"
	"log/slog"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/graftmq/graftmq/internal/broker"
	"github.com/graftmq/graftmq/internal/chlauth/gate"
	"github.com/graftmq/graftmq/internal/format"
	"github.com/graftmq/graftmq/internal/network/link"
	"github.com/graftmq/graftmq/internal/network/routing"
	"github.com/graftmq/graftmq/internal/wake"
	"github.com/graftmq/graftmq/sdk"
)

// Options configure a node.
type Options struct {
	// Dialer reaches other brokers. Without one, the node reaches none.
	Dialer link.Dialer
	Log    *slog.Logger
	// Refused, if set, is told of each peer that is turned away for want of authority.
	Refused func(broker, address string, refusal error)
}

// A Node is one broker's place in a network. It is safe for concurrent use.
type Node struct {
	broker  *broker.Broker
	table   *routing.Table
	id, run string
	options Options
	gate    *gate.Gate
	// ctx ends when the node closes.
	ctx     context.Context
	cancel  context.CancelCauseFunc
	started chan struct{}
	workers sync.WaitGroup

	changed, statusChanged wake.Broadcast
	// These are read under the broker's lock, and so without the node's.
	members atomic.Pointer[map[string]Member]
	down    atomic.Pointer[map[string]bool]

	// mu is taken before the broker's lock.
	mu          sync.Mutex
	definitions map[string]Definition
	// orders are the last START or STOP of each channel.
	orders map[string]order
	// demanded are the transmission queues whose channels start by themselves, and have been needed.
	demanded        map[string]bool
	senders         map[senderKey]*sender
	owners          map[string]*sender              // by transmission queue
	clusterSenders  map[string]*Status              // by CLUSSDR
	receivers       map[string]map[string]*receiver // by broker and transmission queue
	identities      map[string]identity             // by member
	channelContexts map[string]*channelContext      // by channel
	handlers        map[string]handler
}

// New returns a node that makes no connection of its own accord before Start.
func New(broker *broker.Broker, options Options) *Node {
	options.Log = cmp.Or(options.Log, slog.New(slog.DiscardHandler))
	n := &Node{
		broker: broker, table: routing.Of(broker), options: options, started: make(chan struct{}), run: rand.Text(), gate: gate.New(gate.Options{}),
		id:     broker.Name() + broker.Definition().Created.UTC().Format("_2006-01-02_15.04.05.000000"),
		orders: loadOrders(broker), demanded: map[string]bool{}, senders: map[senderKey]*sender{}, owners: map[string]*sender{},
		clusterSenders: map[string]*Status{}, channelContexts: map[string]*channelContext{}, handlers: map[string]handler{},
		receivers: map[string]map[string]*receiver{}, identities: map[string]identity{},
	}
	n.ctx, n.cancel = context.WithCancelCause(context.Background())
	n.members.Store(&map[string]Member{})
	n.down.Store(&map[string]bool{})
	return n
}

// Broker is the broker whose node this is.
func (n *Node) Broker() *broker.Broker { return n.broker }

// Table is the broker's routing table.
func (n *Node) Table() *routing.Table { return n.table }

// Name is the broker's name.
func (n *Node) Name() string { return n.broker.Name() }

// ID tells the broker from another of the same name. It lasts as long as the store.
func (n *Node) ID() string { return n.id }

// Run is random for each start, and so tells the broker from one that runs on a copy of its store.
func (n *Node) Run() string { return n.run }

// Log is the broker's log.
func (n *Node) Log() *slog.Logger { return n.options.Log }

// Start starts the channels, and what was given to Go.
func (n *Node) Start() {
	close(n.started)
	n.Go(n.startOnDemand)
}

// Close lets the batches in flight finish, briefly, and ends everything. The broker must be closed after it.
func (n *Node) Close() {
	n.mu.Lock()
	n.cancel(sdk.Errorf(sdk.ReasonBrokerStopping, "broker %s is shutting down", n.Name()))
	n.mu.Unlock()
	n.workers.Wait()
}

// Go runs work once the node has started. Close ends its context and waits for it.
func (n *Node) Go(work func(ctx context.Context)) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.spawn(func() { work(n.ctx) })
}

// spawn needs the lock.
func (n *Node) spawn(work func()) {
	if n.ctx.Err() != nil {
		return
	}
	n.workers.Go(func() {
		select {
		case <-n.started:
			work()
		case <-n.ctx.Done():
		}
	})
}

// enter makes Close wait until the caller calls n.workers.Done. It reports false if the node has closed.
func (n *Node) enter() bool {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.ctx.Err() != nil {
		return false
	}
	n.workers.Add(1)
	return true
}

// startOnDemand starts the channels that wait to be needed.
func (n *Node) startOnDemand(ctx context.Context) {
	for q := range n.broker.Queues(format.ClusterTransmitPrefix) {
		if q.Transmission && q.Depth > 0 {
			n.demand(q.Name)
		}
	}
	for {
		queues, err := n.table.AwaitUnattended(ctx)
		if err != nil {
			return
		}
		for _, queue := range queues {
			n.demand(queue)
		}
	}
}

// demand notes that a transmission queue's channel is needed. That starts it, if it leads to a member of a cluster
// or the queue has TRIGGER.
func (n *Node) demand(queue string) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if !n.demanded[queue] && (strings.HasPrefix(queue, format.ClusterTransmitPrefix) || n.triggered(queue)) {
		n.demanded[queue] = true
		n.reconcile()
	}
}

func (n *Node) triggered(queue string) bool {
	q, _ := n.broker.Queue(queue)
	return q.Extra["TRIGGER"] == "TRIGGER"
}

func (n *Node) depth(queue string) int {
	q, _ := n.broker.Queue(queue)
	return q.Depth
}

// Changed returns a channel that is closed when an administrator next changes anything. Call it before reading.
func (n *Node) Changed() <-chan struct{} { return n.changed.Next() }

// NoteChange tells those who wait on Changed.
func (n *Node) NoteChange() { n.changed.Raise() }
