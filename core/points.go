package core

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/graftmq/graftmq/sdk"
)

// A Point is one broker's part of a partitioned queue.
type Point struct {
	Broker string
	// Condition is not read for this broker's own point.
	Condition Condition
	Suspended bool
	// A higher Rank is chosen even if it is down, and a higher Priority only if it is up. Equals share by Weight.
	Rank, Priority, Weight int

	// The first point's DEFBIND, DEFPSIST and DEFPRTY apply where the queue has no definition.
	NotFixed, Persistent bool
	DefaultPriority      int
}

// A Condition is how able a point is to take messages.
type Condition int

// The conditions, from best to worst. Messages for a point that is busy or down wait on its transmission queue.
const (
	PointReady Condition = iota
	PointBusy            // full, but a consumer is catching up
	PointDown
	PointFull
	PointInhibited
)

func (c Condition) moving() bool  { return c <= PointBusy }
func (c Condition) refuses() bool { return c >= PointFull }

// pointState is what the broker keeps for partitioned queues.
type pointState struct {
	partitions map[string]*partition
	// down has the brokers with a point that is down.
	down map[string]bool
	// detours has the brokers whose unsent messages are being moved, as true if that must start over.
	detours      map[string]bool
	lastProducer uint64
	best         []*point
	wanted       chan struct{}
	fetch        func(*RemoteGet)
}

func newPointState() pointState {
	return pointState{detours: map[string]bool{}, wanted: make(chan struct{}, 1)}
}

type partition struct {
	points []point
	// face stands for the whole queue where a put needs a name and defaults. It never holds a message.
	face *queue
	// usedAt is when other brokers' points were last considered.
	usedAt time.Time
}

type point struct {
	Point
	// owed is how far the point is behind its share of messages.
	owed int
}

func newPartition(name string, points []Point) *partition {
	p := &partition{face: &queue{QueueDefinition: &QueueDefinition{}, Name: name, backlog: newBacklog(0, false)}}
	for _, given := range points {
		p.points = append(p.points, point{Point: given})
	}
	if len(points) > 0 {
		p.face.NotFixed, p.face.Persistent, p.face.Priority = points[0].NotFixed, points[0].Persistent, points[0].DefaultPriority
	}
	return p
}

func (p *partition) point(broker string) *point {
	for i := range p.points {
		if p.points[i].Broker == broker {
			return &p.points[i]
		}
	}
	return nil
}

// SetPoints replaces the points of all partitioned queues, this broker's own among them. Messages that wait for a
// point that no longer takes any are moved to one that does.
func (b *Broker) SetPoints(queues map[string][]Point) {
	b.lock()
	defer b.unlock()
	before, changed := b.points.partitions, len(queues) != len(b.points.partitions)
	b.points.partitions, b.points.down = make(map[string]*partition, len(queues)), map[string]bool{}
	for name, points := range queues {
		for _, p := range points {
			b.points.down[p.Broker] = b.points.down[p.Broker] || p.Condition == PointDown
		}
		old := before[name]
		if old != nil && slices.EqualFunc(old.points, points, func(a point, b Point) bool { return a.Point == b }) {
			b.points.partitions[name] = old
			continue
		}
		fresh := newPartition(name, points)
		b.points.partitions[name], changed = fresh, true
		if old == nil {
			old = fresh
		}
		fresh.usedAt = old.usedAt
		for _, was := range slices.Concat(old.points, fresh.points) {
			if is := fresh.point(was.Broker); is == nil || !is.Condition.moving() {
				b.detour(was.Broker)
			}
		}
	}
	if changed {
		b.generation.Add(1)
	}
}

// watchFor is how long after its last use a queue's points are still worth watching.
const watchFor = 5 * time.Minute

func (b *Broker) noteUse(part *partition) {
	if b.now.Sub(part.usedAt) >= watchFor {
		signal(b.points.wanted)
	}
	part.usedAt = b.now
}

// PointsToWatch returns, by broker, the queues whose condition there matters now. wanted is signalled when a queue
// comes into use, and is for one caller.
func (b *Broker) PointsToWatch() (queues map[string][]string, wanted <-chan struct{}) {
	b.lock()
	defer b.unlock()
	queues = map[string][]string{}
	for name, part := range b.points.partitions {
		for _, p := range part.points {
			if p.Broker != b.Name() && (b.now.Sub(part.usedAt) < watchFor || b.waitingFor(p.Broker) != nil) {
				queues[p.Broker] = append(queues[p.Broker], name)
			}
		}
	}
	return queues, b.points.wanted
}

// A PointStatus is how this broker's own point of a queue is doing.
type PointStatus struct {
	Condition Condition
	// Waiting counts the messages that no consumer holds.
	Waiting, Consumers int
}

// PointStatuses returns the status of each of the queues that is defined here.
func (b *Broker) PointStatuses(queues []string) map[string]PointStatus {
	b.lock()
	defer b.unlock()
	statuses := map[string]PointStatus{}
	for _, name := range queues {
		named, exists := b.queues.Get(name)
		if !exists {
			continue
		}
		var status PointStatus
		if q, err := b.localQueue(named); err == nil {
			status = PointStatus{b.conditionOf(q), q.backlog.depth - q.backlog.held, len(q.takers) + len(q.seekers)}
			if status.Condition == PointFull && b.draining(q) {
				status.Condition = PointBusy
			}
		}
		if named.PutDisabled {
			status.Condition = PointInhibited
		}
		statuses[name] = status
	}
	return statuses
}

func (b *Broker) conditionOf(q *queue) Condition {
	switch {
	case q.PutDisabled:
		return PointInhibited
	case q.backlog.depth >= q.MaxDepth:
		return PointFull
	}
	return PointReady
}

// A spread is a partitioned queue as it is reached by one name.
type spread struct {
	*partition
	// named is the queue's name, or that of alias.
	named string
	alias *queue
	// scope is the alias's POINTS.
	scope string
	// local is this broker's point, if it has one within the scope.
	local *queue
}

// spreadOf returns nil unless a queue at a broker stands for a choice among points. A name that says it is at this
// broker is the local point, if there is one.
func (b *Broker) spreadOf(broker, name string) *spread {
	if len(b.points.partitions) == 0 {
		return nil
	}
	if q, exists := b.queues.Get(broker); exists && q.isBrokerAlias() && q.RemoteBroker == "" && !q.PutDisabled {
		broker = "" // as in MQ, an alias of no broker is a way into the cluster
	}
	if !b.isHere(broker) {
		return nil
	}
	base, scope := name, ""
	var alias *queue
	q, defined := b.queues.Get(name)
	if defined && q.Type == AliasQueue && !q.TargetIsTopic {
		alias, base, scope = q, q.Target, q.Points
		q, defined = b.queues.Get(base)
	}
	part := b.points.partitions[base]
	// A queue that is in no cluster hides those that are.
	if part == nil || defined && (q.Type != LocalQueue || q.Transmission || part.point(b.Name()) == nil) {
		return nil
	}
	sp := b.spreadOver(part, scope)
	if sp.named, sp.alias = name, alias; broker != "" && sp.local != nil {
		return nil
	}
	return sp
}

func (b *Broker) spreadOver(part *partition, scope string) *spread {
	sp := &spread{partition: part, named: part.face.Name, scope: scope}
	if q, exists := b.queues.Get(sp.named); exists && q.Type == LocalQueue && part.point(b.Name()) != nil && inScope(scope, b.Name()) {
		sp.local = q
	}
	return sp
}

func inScope(scope, broker string) bool {
	for name := range strings.SplitSeq(scope, ",") {
		if name == broker {
			return true
		}
	}
	return scope == ""
}

// reaches reports whether p is among the points that the name stands for.
func (b *Broker) reaches(sp *spread, p *point) bool {
	if p.Broker == b.Name() {
		return sp.local != nil
	}
	return inScope(sp.scope, p.Broker)
}

// base is the queue that gives a put its defaults, unless an alias does.
func (sp *spread) base() *queue {
	if sp.local != nil {
		return sp.local
	}
	return sp.face
}

func (b *Broker) spreadFedBy(sub *subscription) *spread {
	if sub.managed != nil || sub.Proxy {
		return nil
	}
	return b.spreadOf(sub.QueueBroker, sub.Queue)
}

// spreadFor is spreadOf for a session, whose own point may be all that it wants.
func (b *Broker) spreadFor(s *Session, broker, name string) *spread {
	if sp := b.spreadOf(broker, name); sp != nil && (!s.localPoints || sp.local == nil) {
		return sp
	}
	return nil
}

// admitToSpread checks that a session may use a partitioned queue, and that there is a point for it.
func (b *Broker) admitToSpread(s *Session, right Right, sp *spread) error {
	if err := b.authorizeQueue(s, right, sp.named); err != nil {
		return err
	}
	if s.localPoints {
		return sdk.Errorf(sdk.ReasonPointUnavailable, "the client is limited to local points, and %s leads to none at %s; connect to a broker that DISPLAY QCLUSTER(%s) lists",
			sp.named, b.Name(), quoted(sp.face.Name))
	}
	if !slices.ContainsFunc(sp.points, func(p point) bool { return b.reaches(sp, &p) }) {
		return sdk.Errorf(sdk.ReasonPointUnavailable, "%s", sp.describeEmptyScope())
	}
	return nil
}

func (sp *spread) describeEmptyScope() string {
	return fmt.Sprintf("alias %s has POINTS(%s), and %s has no point there; DISPLAY QCLUSTER(%s) lists its points",
		sp.named, sp.scope, sp.face.Name, quoted(sp.face.Name))
}

// resolveSpread finishes a target whose messages each need a point chosen.
func (b *Broker) resolveSpread(s *Session, t *target, sp *spread) error {
	if err := b.admitToSpread(s, RightPut, sp); err != nil {
		return err
	}
	t.queue, t.spread = sp.face, sp
	t.takeDefaults(sp.base().QueueDefinition)
	if sp.alias != nil {
		t.takeDefaults(sp.alias.QueueDefinition)
	}
	return nil
}
