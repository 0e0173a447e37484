package partition

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/graftmq/graftmq/internal/network"
	"github.com/graftmq/graftmq/internal/network/cluster"
	"github.com/graftmq/graftmq/internal/network/routing"
	"github.com/graftmq/graftmq/sdk"
)

const (
	// askEvery is how often the points of a queue that is in use are asked how they are doing.
	askEvery = 500 * time.Millisecond
	// answerTime is how long another broker may take to answer before it counts as down.
	answerTime = 3 * time.Second
)

var errNoAnswer = sdk.Errorf(sdk.ReasonBrokerUnavailable, "no answer within %v", answerTime)

const statusCall network.Call[[]string, map[string]routing.PointStatus] = "points.status"

// A report is what one broker said of its points, or why it did not.
type report struct {
	broker   string
	asked    time.Time
	statuses map[string]routing.PointStatus
	err      error
}

func (r report) sameConditions(other report) bool {
	return (r.err == nil) == (other.err == nil) &&
		maps.EqualFunc(r.statuses, other.statuses, func(a, b routing.PointStatus) bool { return a.Condition == b.Condition })
}

func (s *service) ask(ctx context.Context, broker string, queues []string) report {
	ctx, cancel := context.WithTimeout(ctx, answerTime)
	defer cancel()
	r := report{broker: broker, asked: time.Now()}
	if r.statuses, r.err = statusCall.Do(ctx, s.node, network.Target{Broker: broker}, queues); r.err != nil && ctx.Err() != nil {
		r.err = errNoAnswer
	}
	return r
}

func (s *service) answerStatus(_ context.Context, from network.Peer, queues []string) (map[string]routing.PointStatus, error) {
	return s.node.Table().PointStatuses(slices.DeleteFunc(queues, func(queue string) bool { return !s.shares(from, queue) })), nil
}

// shares reports whether this broker has a point of a queue in a cluster that the peer came by.
func (s *service) shares(with network.Peer, queue string) bool {
	return slices.ContainsFunc(s.views.View().Points(queue), func(q cluster.Queue) bool {
		return q.Owner == s.node.Name() && slices.Contains(with.Clusters, q.Cluster)
	})
}

// watch keeps the routing table's points up to date. It asks only about queues that are in use here, so that members with no
// business between them stay unconnected.
func (s *service) watch(ctx context.Context) {
	var calls sync.WaitGroup
	defer calls.Wait()
	answers, asking := make(chan report), map[string]bool{}
	view, replaced := s.views.Watch()
	statusChanged := s.node.StatusChanged()
	var wanted <-chan struct{}
	var next <-chan time.Time
	for stale, due := true, true; ; {
		if stale {
			s.publish(view)
		}
		if due {
			var watched map[string][]string
			if watched, wanted = s.node.Table().PointsToWatch(); s.forgetAllBut(watched) {
				s.publish(view)
			}
			for broker, queues := range watched {
				if asking[broker] {
					continue
				}
				asking[broker] = true
				calls.Go(func() {
					select {
					case answers <- s.ask(ctx, broker, queues):
					case <-ctx.Done():
					}
				})
			}
			next = nil
			if len(view.Queues()) > 0 {
				next = time.After(askEvery)
			}
		}
		stale, due = false, false
		select {
		case <-ctx.Done():
			return
		case <-replaced:
			view, replaced = s.views.Watch()
			stale, due = true, true
		case <-statusChanged:
			statusChanged, stale = s.node.StatusChanged(), true
		case r := <-answers:
			delete(asking, r.broker)
			stale = ctx.Err() == nil && s.note(r)
		case <-wanted:
			due = true
		case <-next:
			due = true
		}
	}
}

func (s *service) note(r report) (changed bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	before := s.reports[r.broker]
	s.reports[r.broker] = r
	if r.err != nil && before.err == nil {
		s.node.Log().Warn("a member's queue points are out of reach", "member", r.broker, "cause", r.err)
	} else if r.err == nil && before.err != nil {
		s.node.Log().Info("a member's queue points are back", "member", r.broker)
	}
	return !r.sameConditions(before)
}

func (s *service) forgetAllBut(watched map[string][]string) (changed bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	before := len(s.reports)
	maps.DeleteFunc(s.reports, func(broker string, _ report) bool { return watched[broker] == nil })
	return len(s.reports) != before
}

func (s *service) reportOf(broker string) report {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.reports[broker]
}

// publish gives the routing table every point, with its condition as far as that is known.
func (s *service) publish(view *cluster.View) {
	queues := map[string][]routing.Point{}
	for _, q := range view.Queues() {
		points := queues[q.Name]
		if len(points) > 0 && points[len(points)-1].Broker == q.Owner {
			continue // the same point in another cluster
		}
		m, _ := view.Member(q.Cluster, q.Owner)
		queues[q.Name] = append(points, routing.Point{
			Broker: q.Owner, Condition: s.conditionOf(q), Suspended: m.Suspended,
			// Rank and priority are each one digit, and the member's outweighs the queue's.
			Rank: 10*m.Rank + q.Rank, Priority: 10*m.Priority + q.Priority, Weight: m.Weight,
			NotFixed: q.NotFixed, Persistent: q.Persistent, DefaultPriority: q.DefaultPriority, CheckMessageIDs: q.CheckMessageIDs,
		})
	}
	s.node.Table().SetPoints(queues)
}

func (s *service) conditionOf(q cluster.Queue) routing.Condition {
	if q.PutDisabled {
		return routing.PointInhibited
	}
	r := s.reportOf(q.Owner)
	condition := r.statuses[q.Name].Condition
	if r.err != nil || s.node.Down(q.Owner) {
		return max(condition, routing.PointDown)
	}
	return condition
}
