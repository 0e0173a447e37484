package broker

import (
	"cmp"
	"context"
	"strings"
	"time"

	"github.com/graftmq/graftmq/core"
	"github.com/graftmq/graftmq/internal/format"
	"github.com/graftmq/graftmq/internal/queue"
	"github.com/graftmq/graftmq/internal/rights"
	"github.com/graftmq/graftmq/internal/temporary"
	"github.com/graftmq/graftmq/internal/topics"
	"github.com/graftmq/graftmq/internal/validate"
	"github.com/graftmq/graftmq/sdk"
)

// A Target is a destination as it resolves for one session: where messages go, the defaults that they take, and whether
// the session may send there. A session reuses one until a definition changes.
type Target struct {
	Err error
	// One of Route and Cluster is set for a put.
	Route   queue.Route
	Cluster ClusterQueue
	// Home is set for a temporary topic, and is the broker of the session that has it.
	Home string

	key        targetKey
	generation uint64
	topic      core.Topic

	// checksIDs is DUPCHECK(MSGID). idScope, once it is needed, is what duplicate ids are unique within.
	checksIDs bool
	idScope   string

	persistent, async bool
	priority          int
	maxExpiry         time.Duration
	use               *topics.Use
}

type targetKey struct {
	sdk.Destination
	// belowTop is set for a publication that skips interceptors, which takes a right of its own.
	belowTop bool
}

// IsPut reports whether messages go to a queue, and are not published.
func (t *Target) IsPut() bool { return t.Route.Queue != nil || t.Cluster != nil }

// Topic is the whole topic string that messages are published on.
func (t *Target) Topic() string { return t.topic.String }

func (t *Target) queueName() string {
	if t.Cluster == nil {
		return t.Route.Queue.Name
	}
	_, name := t.Cluster.Names()
	return name
}

// describe is the same for all the names that lead to one destination.
func (t *Target) describe() string {
	switch {
	case !t.IsPut():
		return "topic " + t.Topic()
	case t.Route.Header != nil:
		return "queue " + t.Route.Header.Address()
	}
	return "queue " + t.queueName()
}

func keyOf(send *sdk.Send) targetKey {
	key := targetKey{sdk.Destination{Queue: send.Queue}, levelOf(send) < sdk.MaxLevel}
	if send.Queue == "" {
		key.TopicObject, key.Topic = send.TopicObject, send.Message.Topic
	}
	return key
}

func levelOf(send *sdk.Send) int {
	if send.Level == nil {
		return sdk.MaxLevel
	}
	return *send.Level
}

// maxCachedTargets bounds what a session remembers of the destinations that it sends to. It is small, because resolving
// a topic again costs little more than finding it in a large map.
const maxCachedTargets = 16

// target runs without the broker's lock, and with the session's.
func (s *Session) target(key targetKey) *Target {
	generation, cache := s.broker.generation.Load(), &s.sender
	if t := cache.lastTarget; t != nil && t.generation == generation && t.key == key {
		return t
	}
	t := cache.targets[key]
	if t == nil || t.generation != generation {
		t = s.resolve(key, cache.lastTarget)
		// Most sessions send to one place, and need no map.
		if cache.lastTarget != nil && cache.lastTarget.key != key {
			cache.remember(t)
		}
	}
	cache.lastTarget = t
	return t
}

// remember seldom changes a full cache, so that a session with many destinations does not pay for filling it again and again.
func (s *sender) remember(t *Target) {
	if s.targets == nil {
		s.targets = map[targetKey]*Target{}
	}
	if len(s.targets) >= maxCachedTargets {
		if s.misses++; s.misses%(16*maxCachedTargets) != 0 {
			return
		}
		clear(s.targets)
	}
	s.targets[t.key] = t
}

// Resolve implements [sdk.Session].
func (s *Session) Resolve(_ context.Context, to sdk.Destination) (sdk.Destination, error) {
	if err := s.Err(); err != nil {
		return sdk.Destination{}, err
	}
	switch t := s.resolve(targetKey{Destination: to}, nil); {
	case t.Err != nil:
		return sdk.Destination{}, s.audited(t.Err)
	case t.IsPut():
		return sdk.Destination{Queue: t.key.Queue}, nil
	default:
		return sdk.Destination{Topic: t.Topic()}, nil
	}
}

// resolve runs without the broker's lock, which it takes only to look up a name. previous is any earlier target of the
// session, or nil.
func (s *Session) resolve(key targetKey, previous *Target) *Target {
	b := s.broker
	// The key's strings may be slices of a transport's buffer.
	key.Queue, key.TopicObject, key.Topic = strings.Clone(key.Queue), strings.Clone(key.TopicObject), strings.Clone(key.Topic)
	t := &Target{key: key, generation: b.generation.Load(), topic: core.Topic{String: key.Topic}}
	var alias *format.QueueDefinition
	if key.Queue != "" || key.TopicObject != "" || temporary.IsTopic(key.Topic) {
		b.monitor.Lock()
		alias, t.Err = s.resolveNames(t)
		b.monitor.Unlock()
	}
	switch {
	case t.Err != nil:
	case !t.IsPut():
		t.Err = s.resolveTopic(t, previous)
	case t.queueName() == format.PublicationsQueue && s.protocol != channelProtocol:
		t.Err = OnlyPublications()
	}
	t.takeDefaults(alias)
	return t
}

// OnlyPublications refuses what could never be published, and without a DEADQ would hold up what can.
func OnlyPublications() error {
	return sdk.Errorf(sdk.ReasonInvalidDestination, "publications between brokers, and nothing else, go to %s", format.PublicationsQueue)
}

// resolveNames finds the queue or topic string that the names in t stand for, and returns the alias used, if any.
func (s *Session) resolveNames(t *Target) (alias *format.QueueDefinition, err error) {
	b := s.broker
	if t.key.Queue == "" {
		t.topic.String, err = b.topics.FullTopic(t.key.TopicObject, t.key.Topic)
		if err == nil && temporary.IsTopic(t.Topic()) {
			t.Home = temporary.HomeOf(t.Topic())
			err = b.checkTemporaryTopic(t.Topic())
		}
		return nil, err
	}
	name, broker := validate.SplitAddress(t.key.Queue)
	if cluster := s.clusterQueue(broker, name); cluster != nil {
		if err := s.checkClusterQueue(rights.Put, cluster); err != nil {
			return nil, err
		}
		base, alias := cluster.Defaults()
		t.Cluster = cluster
		t.takeDefaults(base)
		return alias, nil
	}
	if !b.IsHere(broker) {
		return s.resolveAddress(t, broker, name)
	}

	named, err := s.findQueue(rights.Put, name)
	if err != nil {
		return nil, err
	}
	if err := cmp.Or(named.CheckNotManaged(), named.CheckPut()); err != nil {
		return nil, err
	}
	if named.Type == format.AliasQueue || named.Type == format.RemoteQueue {
		alias = named.QueueDefinition
	}
	if alias != nil && alias.TargetIsTopic {
		t.topic.String, err = b.topics.FullTopic(alias.Target, "")
		if err != nil || alias.Target == "" {
			return nil, named.UnknownTarget()
		}
		return alias, nil
	}
	if t.Route, err = b.network.Route("", name); err != nil {
		return nil, err
	}
	t.takeDefaults(t.Route.Queue.QueueDefinition)
	return alias, nil
}

// resolveAddress finishes a target that names a queue at another broker. That takes PUT on the broker's alias if it has
// one, and otherwise on the transmission queue. A temporary queue takes only its name.
func (s *Session) resolveAddress(t *Target, broker, name string) (alias *format.QueueDefinition, err error) {
	if err := cmp.Or(validate.Name("queue", name), validate.Name("broker", broker)); err != nil {
		return nil, err
	}
	if t.Route, err = s.broker.network.Route(broker, name); err != nil {
		return nil, err
	}
	t.takeDefaults(t.Route.Queue.QueueDefinition)
	guarded := t.Route.Queue.Name
	if q, exists := s.broker.queues.Get(broker); exists && q.IsBrokerAlias() && t.Route.Header != nil {
		alias, guarded = q.QueueDefinition, broker
	}
	if t.Route.Header != nil && sdk.IsTemporary(name) {
		return alias, nil
	}
	return alias, s.authorizeQueue(rights.Put, guarded)
}

// clusterQueue is nil also if the session's own point is all that it wants.
func (s *Session) clusterQueue(broker, name string) ClusterQueue {
	if cluster := s.broker.network.ClusterQueue(broker, name); cluster != nil && (!s.localPoints || !cluster.HasLocalPoint()) {
		return cluster
	}
	return nil
}

// checkClusterQueue checks that the session may use a cluster queue, and that there is a point for it.
func (s *Session) checkClusterQueue(right rights.Right, cluster ClusterQueue) error {
	used, own := cluster.Names()
	if err := s.authorizeQueue(right, used); err != nil {
		return err
	}
	if s.localPoints {
		return sdk.Errorf(sdk.ReasonPointUnavailable, "the client is limited to local points, and %s leads to none at %s; connect to a broker that DISPLAY QCLUSTER(%s) lists",
			used, s.broker.Name(), validate.Quote(own))
	}
	return cluster.CheckPoints()
}

// takeDefaults follows MQ: the first object named gives the defaults, and the lowest CAPEXPRY on the way applies. q may be nil.
func (t *Target) takeDefaults(q *format.QueueDefinition) {
	if q == nil {
		return
	}
	t.persistent, t.priority, t.async = q.Persistent, q.Priority, q.Async
	t.checksIDs = t.checksIDs || q.CheckMessageIDs
	if q.MaxExpiry > 0 && (t.maxExpiry == 0 || q.MaxExpiry < t.maxExpiry) {
		t.maxExpiry = q.MaxExpiry
	}
}

// resolveTopic needs no lock.
func (s *Session) resolveTopic(t, previous *Target) error {
	b, topic := s.broker, t.Topic()
	if err := core.CheckTopic(topic); err != nil {
		return err
	}
	resolved := b.router.Resolve(topic)
	a := resolved.Attributes
	// Rights are granted on topic objects, so they are the same for all the topics under the same ones.
	checked := previous != nil && previous.topic.Attributes == a && previous.generation == t.generation && previous.Home == "" && previous.key.belowTop == t.key.belowTop
	if !checked && t.Home == "" { // A temporary topic takes only its name.
		if err := b.AuthorizeTopic(s.principal, rights.Publish, topic); err != nil {
			return err
		}
	}
	if !checked && t.key.belowTop {
		if err := b.AuthorizeTopic(s.principal, rights.Control, topic); err != nil {
			return err
		}
	}
	t.topic, t.checksIDs = resolved, a.CheckMessageIDs.Value == core.Yes
	t.persistent, t.priority, t.async, t.maxExpiry = a.Persistent.Value == core.Yes, *a.Priority.Value, a.Async.Value == core.Yes, *a.MaxExpiry.Value
	if core.InBranch(topic, format.ReservedTopic) && !s.system {
		return sdk.Errorf(sdk.ReasonReservedTopic, "only the broker publishes under %s; use another topic than %q", format.ReservedTopic, topic)
	}
	if a.Publish.Value == core.No {
		return topics.ForbiddenBy(sdk.ReasonPutInhibited, topic, a.Publish.From, "PUB(DISABLED)", "PUB(ENABLED)")
	}
	return nil
}
