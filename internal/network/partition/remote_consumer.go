package partition

import (
	"cmp"
	"context"
	"crypto/rand"
	"slices"
	"time"

	"github.com/graftmq/graftmq/internal/network/routing"
	"github.com/graftmq/graftmq/sdk"
)

const (
	// reviewEvery is how often a remote consumer looks for points that it has lost, or that are new.
	reviewEvery = 250 * time.Millisecond
	// reconnectTimeout is how long an acknowledgement, or a drain, waits for a lost point to come back.
	reconnectTimeout = 10 * time.Second
)

// A remoteConsumer serves one remote get from one point, or from all points if it gathers. One goroutine owns its state, and
// leaves all waiting to others.
type remoteConsumer struct {
	service *service
	get     *routing.RemoteGet
	id      string
	// inbox brings what other goroutines have waited for, and awaited counts those that have yet to end.
	inbox   chan func()
	awaited int
	// finished is closed once nothing reads the inbox.
	finished chan struct{}

	points []*pointConsumer
	turn   int
	// held has the deliveries that the consumer is to settle, by its tags.
	held              map[sdk.DeliveryTag]*heldDelivery
	opened, attaching bool
	// ending is set once the consumer has been told to end, and ended once it has.
	ending, ended bool
}

func newRemoteConsumer(s *service, get *routing.RemoteGet) *remoteConsumer {
	rc := &remoteConsumer{
		service: s, get: get, id: cmp.Or(get.ID, rand.Text()[:16]),
		inbox: make(chan func()), finished: make(chan struct{}), held: map[sdk.DeliveryTag]*heldDelivery{},
	}
	get.Fetcher = rc
	return rc
}

func (rc *remoteConsumer) run() {
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	ticker := time.NewTicker(reviewEvery)
	defer ticker.Stop()
	rc.review(ctx)
	for stopping := rc.service.life.Done(); !rc.ended || rc.awaited > 0; {
		select {
		case act := <-rc.inbox:
			act()
		case <-rc.get.News():
		case <-ticker.C:
			rc.review(ctx)
		case <-stopping:
			stopping = nil
			rc.end(rc.service.errStopping())
		}
		rc.advance()
		if rc.ended {
			cancel()
		}
	}
	close(rc.finished)
	for _, pc := range rc.points {
		pc.giveUp(time.Now())
	}
	rc.get.Finish()
}

// await runs wait on another goroutine, and then what it returns on the remote consumer's.
func (rc *remoteConsumer) await(wait func() (then func())) {
	rc.awaited++
	go func() { rc.resume(wait()) }()
}

func (rc *remoteConsumer) resume(then func()) {
	rc.inbox <- func() {
		rc.awaited--
		then()
	}
}

func (rc *remoteConsumer) end(why error) {
	rc.ending = true
	if rc.opened {
		rc.get.End(why)
	} else {
		rc.opened = true
		rc.get.Opened(why)
	}
}

func (rc *remoteConsumer) point(broker string) *pointConsumer {
	i := slices.IndexFunc(rc.points, func(pc *pointConsumer) bool { return pc.broker == broker })
	if i < 0 {
		i, rc.points = len(rc.points), append(rc.points, newPointConsumer(broker, rc.get.Source.Queue))
	}
	return rc.points[i]
}

// review drops the points that have fallen silent, and attaches to those that are needed.
func (rc *remoteConsumer) review(ctx context.Context) {
	if rc.ending || rc.ended {
		return
	}
	brokers, err := rc.get.Brokers()
	if err != nil {
		rc.end(err)
		return
	}
	for _, pc := range rc.points {
		pc.dropped = !slices.Contains(brokers, pc.broker)
		pc.wanted = pc.wanted && !pc.dropped
	}
	if rc.get.Source.Gather {
		for _, broker := range brokers {
			rc.point(broker).wanted = true
		}
	}
	var needed []string
	for _, pc := range rc.points {
		pc.giveUp(time.Now().Add(-reconnectTimeout))
		if r := rc.service.reportOf(pc.broker); pc.link != nil && r.err != nil && r.asked.After(pc.link.since) {
			rc.lose(pc, pc.link, unavailable(r.err))
		}
		if pc.link == nil && (pc.wanted || len(pc.inDoubt) > 0) {
			needed = append(needed, pc.broker)
		}
	}
	var others []string
	if !rc.get.Source.Gather && !rc.keepToOne() {
		others = slices.DeleteFunc(brokers, func(broker string) bool { return slices.Contains(needed, broker) })
	}
	if !rc.attaching && (len(needed)+len(others) > 0 || !rc.attached()) {
		rc.attaching = true
		rc.await(func() func() {
			attempts := rc.attach(ctx, needed, others)
			return func() { rc.adopt(attempts) }
		})
	}
}

func (rc *remoteConsumer) attached() bool {
	return slices.ContainsFunc(rc.points, func(pc *pointConsumer) bool { return pc.link != nil })
}

// keepToOne has the consumer served by the same point as before, or else one that is attached, if there is one.
func (rc *remoteConsumer) keepToOne() bool {
	if slices.ContainsFunc(rc.points, func(pc *pointConsumer) bool { return pc.wanted && pc.link != nil }) {
		return true
	}
	chosen := slices.IndexFunc(rc.points, func(pc *pointConsumer) bool { return pc.link != nil && !pc.dropped })
	if chosen < 0 {
		return false
	}
	for i, pc := range rc.points {
		pc.wanted = i == chosen
	}
	return true
}

func (rc *remoteConsumer) adopt(attempts []attempt) {
	rc.attaching = false
	var failures []attempt
	for _, a := range attempts {
		pc := rc.point(a.broker)
		pc.link, pc.problem = a.attachment, a.err
		if a.err != nil {
			failures = append(failures, a)
		} else {
			rc.await(func() func() { return rc.pump(pc, a.attachment) })
		}
	}
	if !rc.get.Source.Gather {
		rc.keepToOne()
	}
	refusal := slices.IndexFunc(failures, func(a attempt) bool {
		return !unreachable(a.err) || sdk.ReasonOf(a.err) == sdk.ReasonSelectionUnavailable
	})
	hopeless := !slices.ContainsFunc(failures, func(a attempt) bool { return unreachable(a.err) })
	wantsAll := !rc.opened && rc.get.Source.Gather && rc.get.Source.Exclusive
	switch {
	case rc.ending || rc.ended:
	case rc.attached() && (!wantsAll || failures == nil):
		if !rc.opened {
			rc.opened = true
			rc.get.Opened(nil)
		}
	case rc.opened && !hopeless:
	case refusal >= 0:
		a := failures[refusal]
		rc.end(sdk.Errorf(sdk.ReasonOf(a.err), "at %s: %s", a.broker, detailOf(a.err)))
	case failures == nil:
		rc.end(sdk.Errorf(sdk.ReasonPointUnavailable, "%s has no point left for this consumer", rc.get.Source.Queue))
	default:
		rc.end(sdk.Errorf(sdk.ReasonPointUnavailable, "%s is out of reach at %s; DISPLAY CHSTATUS(*) shows the channels", rc.get.Source.Queue, describe(failures)))
	}
}

// advance brings the points into line with what the consumer wants now.
func (rc *remoteConsumer) advance() {
	demand := rc.get.Demand()
	for _, outcomes := range demand.Outcomes {
		rc.takeOutcomes(outcomes)
	}
	if rc.ended = demand.Ended; !rc.ended {
		rc.turn++
		for i := range rc.points {
			demand.Credit -= rc.deliver(rc.points[(rc.turn+i)%len(rc.points)], demand.Credit)
		}
	} else if !rc.opened {
		rc.end(sdk.Errorf(sdk.ReasonSessionClosed, "the consumer ended as it was being attached"))
	}
	for _, pc := range rc.points {
		switch {
		case pc.link == nil:
		case rc.ended || pc.idle():
			rc.sendOutcomes(pc)
			rc.leave(pc, demand.Lost)
		default:
			rc.sendOutcomes(pc)
			pc.grantCredit(demand)
		}
	}
	if demand.Drain != 0 && !rc.ended {
		rc.finishDrain(demand)
	}
}

func (rc *remoteConsumer) finishDrain(demand routing.Demand) {
	if demand.Credit <= 0 {
		rc.get.Drained(demand.Drain, nil)
		return
	}
	// Between a point that was dropped and the next, any of the others may have messages.
	orphaned := !slices.ContainsFunc(rc.points, func(pc *pointConsumer) bool { return pc.wanted })
	if orphaned && rc.attaching {
		return
	}
	var unasked []attempt
	for _, pc := range rc.points {
		switch a := pc.link; {
		case a != nil && (len(a.buffer) > 0 || pc.wanted && a.answered != demand.Drain):
			return
		case a != nil || pc.dropped || !pc.wanted && !orphaned:
		case pc.problem == nil || time.Since(pc.lostAt) < reconnectTimeout:
			return
		default:
			unasked = append(unasked, attempt{broker: pc.broker, err: pc.problem})
		}
	}
	var err error
	if unasked != nil {
		err = sdk.Errorf(sdk.ReasonPointUnavailable, "%s may have more messages at %s", rc.get.Source.Queue, describe(unasked))
	}
	rc.get.Drained(demand.Drain, err)
}
