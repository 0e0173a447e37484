package broker

import (
	"context"

	"github.com/graftmq/graftmq/core"
	"github.com/graftmq/graftmq/internal/format"
	"github.com/graftmq/graftmq/internal/journal"
	"github.com/graftmq/graftmq/internal/monitor"
	"github.com/graftmq/graftmq/internal/queue"
	"github.com/graftmq/graftmq/internal/retained"
	"github.com/graftmq/graftmq/sdk"
)

// A Network is what joins a broker to others. The broker opens no connection: a message for another broker goes on a
// transmission queue, in the same commit as the local copies. All its methods are called with the lock held.
type Network interface {
	// Loaders recover what the network has stored. They run after the topic objects and queues are loaded.
	Loaders() []journal.Loader

	// Route finds the queue that takes a message for a queue at a broker. An empty broker is this one.
	Route(broker, name string) (queue.Route, error)
	// RouteAgain is Route for a message that has no sender, and chooses a point if the name is a cluster queue.
	RouteAgain(broker, name string) (queue.Route, error)
	// ClusterQueue returns nil unless a queue at a broker stands for a choice among queue points.
	ClusterQueue(broker, name string) ClusterQueue
	// Enlist returns the part of a transaction that other brokers must commit with it, or nil if there is none.
	Enlist(o *queue.Outbox, settlements []sdk.Settlement) RemoteWork

	// Screen is the [core.Screen] for a proxy, and for any subscription if p came from another broker.
	Screen(sub *Subscription, p *Publication) core.Verdict
	// ChooseHops settles which brokers a plan gives a copy to.
	ChooseHops(p *Publication, plan *core.Plan) error
	// Forward finds the transmission queue for a proxy's copy. The route has a header even without a queue, so that a
	// dead letter can be replayed.
	Forward(p *Publication, proxy *Subscription) (queue.Route, sdk.Reason)
	// ClusterTopic returns the nearest cluster topic at or above a topic, or nil.
	ClusterTopic(topic string) *format.ClusterTopic
	// Offers reports whether other brokers give no reason to keep a retained publication from a subscription.
	Offers(r *retained.Publication, sub *Subscription) bool
	// InboundOf takes the path that is stored with a retained publication. It returns nil for an empty one.
	InboundOf(path string) *Inbound
	// AwaitRetained waits for the retained publications that other brokers have for a subscription. The error says why
	// some may be missing.
	AwaitRetained(ctx context.Context, y monitor.Yield, sub *Subscription) error
	// AwaitProxies waits until the brokers that can be reached pass on what a subscription wants. It fails only if ctx ends.
	AwaitProxies(ctx context.Context, y monitor.Yield, sub *Subscription, byCommand bool) error

	// Subscribed is told that a subscription has come (1) or gone (-1).
	Subscribed(sub *Subscription, change int)
	// Redefined is told that the broker's attributes or one of its topic objects has changed.
	Redefined()
	// Rescoped is told that SUBSCOPE or WILDCARD has changed somewhere in the tree.
	Rescoped()
	// Cleared is told that a publisher here has cleared a retained publication.
	Cleared(p *Publication)
}

// A ClusterQueue is a destination that chooses its queue as each message is planned.
type ClusterQueue interface {
	// Names returns the name that it was reached by, and its own.
	Names() (used, own string)
	// Defaults returns the definitions that give a put its defaults. alias may be nil.
	Defaults() (base, alias *format.QueueDefinition)
	HasLocalPoint() bool
	// CheckPoints fails if the name leads to no point at all.
	CheckPoints() error
	// Reserve sets aside room at one of the points for the publication that a is planning.
	Reserve(a *Admission) (queue.Route, sdk.Reason)
	DescribeRefusal(reason sdk.Reason, p *Publication) string
	// Fetcher returns what serves a consumer from other brokers' points, or nil if nothing can.
	Fetcher() (Fetcher, error)
}

// A Fetcher starts to serve a consumer that has been attached without a queue, and waits until it has.
type Fetcher func(ctx context.Context, y monitor.Yield, r RemoteConsumer) error

// A RemoteConsumer is a consumer whose messages stay at other brokers until it settles them.
type RemoteConsumer struct {
	*queue.Consumer
	Source            sdk.Source
	User, Application string
	Client            format.ClientID
	// EndSession ends the consumer's session. It needs the lock.
	EndSession func(reason error)
}

// RemoteWork removes messages at other brokers, by two-phase commit, if the transaction that settles them commits here.
type RemoteWork interface {
	// Prepare returns once those brokers are bound to follow the decision. Finish follows, whatever it returns.
	Prepare(ctx context.Context) error
	Decide()               // records the commit in the filling batch; only this is called with the lock held
	Finish() (onDisk bool) // tells those that it can reach, and reports whether a commit is on disk
}

// OutboxOf returns a session's outbox. It needs no lock.
func (Internals) OutboxOf(s *Session) *queue.Outbox { return s.outbox }

// A Neighbour is a broker that this one exchanges publications with, and the way that it does.
type Neighbour struct {
	Broker string `json:"Broker"`
	// Cluster is empty for a parent or a child.
	Cluster string `json:"Cluster"`
}

// Network returns what [Options.Network] made.
func (b *Broker) Network() Network { return b.network }

// IsHere reports whether a broker's name, which may be empty, stands for this one. It needs no lock.
func (b *Broker) IsHere(broker string) bool { return broker == "" || broker == b.Name() }

// standalone is the network of a broker that has none.
type standalone struct{ *Broker }

func (n standalone) Route(broker, name string) (queue.Route, error) {
	if !n.IsHere(broker) {
		return queue.Route{}, n.noNetwork()
	}
	q, err := n.queues.ForPut(name)
	if err == nil && q.Type == format.RemoteQueue {
		return queue.Route{}, n.noNetwork()
	}
	return queue.Route{Queue: q}, err
}

func (n standalone) noNetwork() error {
	return sdk.Errorf(sdk.ReasonUnknownRemoteBroker, "broker %s is in no network", n.Name())
}

func (n standalone) ChooseHops(p *Publication, _ *core.Plan) error {
	if !n.IsHere(p.Target.Home) {
		return n.noNetwork()
	}
	return nil
}

func (n standalone) RouteAgain(broker, name string) (queue.Route, error) {
	return n.Route(broker, name)
}
func (standalone) Forward(*Publication, *Subscription) (queue.Route, sdk.Reason) {
	return queue.Route{}, sdk.ReasonUnknownRemoteBroker
}
func (standalone) AwaitProxies(context.Context, monitor.Yield, *Subscription, bool) error { return nil }
func (standalone) Loaders() []journal.Loader                                              { return nil }
func (standalone) ClusterQueue(_, _ string) ClusterQueue                                  { return nil }
func (standalone) Enlist(*queue.Outbox, []sdk.Settlement) RemoteWork                      { return nil }
func (standalone) Screen(*Subscription, *Publication) core.Verdict                        { return core.Considered }
func (standalone) ClusterTopic(string) *format.ClusterTopic                               { return nil }
func (standalone) Offers(*retained.Publication, *Subscription) bool                       { return true }
func (standalone) InboundOf(string) *Inbound                                              { return nil }
func (standalone) AwaitRetained(context.Context, monitor.Yield, *Subscription) error      { return nil }
func (standalone) Subscribed(*Subscription, int)                                          {}
func (standalone) Redefined()                                                             {}
func (standalone) Rescoped()                                                              {}
func (standalone) Cleared(*Publication)                                                   {}
