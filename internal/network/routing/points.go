package routing

import (
	"cmp"
	"slices"
	"time"

	"github.com/graftmq/graftmq/internal/format"
	"github.com/graftmq/graftmq/internal/queue"
	"github.com/graftmq/graftmq/internal/wake"
)

// A Point is one broker's part of a cluster queue.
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
	CheckMessageIDs      bool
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

// pointState is what the broker keeps for cluster queues.
type pointState struct {
	queues map[string]*clusterQueue
	// down has the brokers with a point that is down.
	down map[string]bool
	// reallocating has the brokers whose unsent messages are being moved, as true if that must start over.
	reallocating map[string]bool
	lastProducer uint64
	best         []*point
	wanted       wake.Signal
	fetch        func(*RemoteGet)
}

func newPointState() pointState {
	return pointState{reallocating: map[string]bool{}, wanted: wake.New()}
}

type clusterQueue struct {
	name   string
	points []point
	// defaults stand for the queue's definition where this broker has none.
	defaults format.QueueDefinition
	// usedAt is when other brokers' points were last considered.
	usedAt time.Time
}

type point struct {
	Point
	// owed is how far the point is behind its share of messages.
	owed int
}

func newClusterQueue(name string, points []Point) *clusterQueue {
	q := &clusterQueue{name: name}
	for _, given := range points {
		q.points = append(q.points, point{Point: given})
	}
	if len(points) > 0 {
		q.defaults = format.QueueDefinition{NotFixed: points[0].NotFixed, Persistent: points[0].Persistent, Priority: points[0].DefaultPriority, CheckMessageIDs: points[0].CheckMessageIDs}
	}
	return q
}

func (q *clusterQueue) pointAt(name string) *point {
	for i := range q.points {
		if q.points[i].Broker == name {
			return &q.points[i]
		}
	}
	return nil
}

// SetPoints replaces the points of all cluster queues, this broker's own among them. Messages that wait for a point that
// no longer takes any are moved to one that does.
func (t *Table) SetPoints(queues map[string][]Point) {
	t.monitor.Lock()
	defer t.monitor.Unlock()
	state := &t.points
	before, changed := state.queues, len(queues) != len(state.queues)
	state.queues, state.down = make(map[string]*clusterQueue, len(queues)), map[string]bool{}
	for name, points := range queues {
		for _, p := range points {
			state.down[p.Broker] = state.down[p.Broker] || p.Condition == PointDown
		}
		old := before[name]
		if old != nil && slices.EqualFunc(old.points, points, func(a point, b Point) bool { return a.Point == b }) {
			state.queues[name] = old
			continue
		}
		fresh := newClusterQueue(name, points)
		state.queues[name], changed, old = fresh, true, cmp.Or(old, fresh)
		fresh.usedAt = old.usedAt
		for _, was := range slices.Concat(old.points, fresh.points) {
			if is := fresh.pointAt(was.Broker); is == nil || !is.Condition.moving() {
				t.reallocate(was.Broker)
			}
		}
	}
	if changed {
		t.in.RoutesChanged()
	}
}

// watchFor is how long after its last use a queue's points are still worth watching.
const watchFor = 5 * time.Minute

func (t *Table) noteUse(q *clusterQueue) {
	if t.monitor.Now().Sub(q.usedAt) >= watchFor {
		t.points.wanted.Raise()
	}
	q.usedAt = t.monitor.Now()
}

// PointsToWatch returns, by broker, the queues whose condition there matters now. wanted is signalled when a queue comes
// into use, and is for one caller.
func (t *Table) PointsToWatch() (queues map[string][]string, wanted <-chan struct{}) {
	t.monitor.Lock()
	defer t.monitor.Unlock()
	queues = map[string][]string{}
	for name, q := range t.points.queues {
		for _, p := range q.points {
			if p.Broker != t.name() && (t.monitor.Now().Sub(q.usedAt) < watchFor || t.waitingFor(p.Broker) != nil) {
				queues[p.Broker] = append(queues[p.Broker], name)
			}
		}
	}
	return queues, t.points.wanted
}

// A PointStatus is how this broker's own point of a queue is doing.
type PointStatus struct {
	Condition Condition `json:"Condition"`
	// Waiting counts the messages that no consumer holds.
	Waiting   int `json:"Waiting"`
	Consumers int `json:"Consumers"`
}

// PointStatuses returns the status of each of the queues that is defined here.
func (t *Table) PointStatuses(queues []string) map[string]PointStatus {
	t.monitor.Lock()
	defer t.monitor.Unlock()
	statuses := map[string]PointStatus{}
	for _, name := range queues {
		named, exists := t.queues.Get(name)
		if !exists {
			continue
		}
		var status PointStatus
		if q, err := named.Local(); err == nil {
			status = PointStatus{conditionOf(q), q.Depth() - q.Held(), len(q.Consumers())}
			if status.Condition == PointFull && q.Draining() {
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

func conditionOf(q *queue.Queue) Condition {
	switch {
	case q.PutDisabled:
		return PointInhibited
	case q.Full():
		return PointFull
	}
	return PointReady
}
