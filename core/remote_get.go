package core

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"

	"github.com/graftmq/graftmq/sdk"
)

// A RemoteGet is a consumer whose messages stay at other brokers' points until it settles them. The core keeps its
// credit, rights and tags. A fetcher brings the messages: after each signal on News it calls Demand, and acts on that.
type RemoteGet struct {
	// These never change. Source names the queue, not an alias of it.
	Source            sdk.Source
	AutoAck           bool
	User, Application string
	// ID is empty unless the client has an id. It then repeats only once the session that had it has ended.
	ID string

	consumer       *consumer
	named          string
	news, finished chan struct{}
	opened         chan error

	// The rest needs the broker's lock.

	round    uint64
	outcomes []Outcomes
	lost     bool
}

// A Demand is what a remote get's consumer wants now.
type Demand struct {
	Credit int
	// Drain, unless zero, numbers a drain that awaits [RemoteGet.Drained]. It changes if the points must be asked again.
	Drain    uint64
	Outcomes []Outcomes
	// Ended says to call [RemoteGet.Finish], and Lost that the client did not say goodbye.
	Ended, Lost bool
}

// Outcomes are settlements to apply at their points. Done is to be called once, when they are on disk there.
type Outcomes struct {
	Settlements []sdk.Settlement
	Done        func(error)
}

// SetFetcher sets what is called, without the broker's lock, to start serving each new remote get. It must not wait.
func (b *Broker) SetFetcher(fetch func(*RemoteGet)) {
	b.lock()
	defer b.unlock()
	b.points.fetch = fetch
}

// consumeElsewhere attaches a remote get if the source is a partitioned queue that the local point alone cannot serve.
func (s *Session) consumeElsewhere(ctx context.Context, right Right, from sdk.Source, options sdk.ConsumerOptions) (_ sdk.ConsumerID, elsewhere bool, _ error) {
	b := s.broker
	var r *RemoteGet
	var fetch func(*RemoteGet)
	err := s.change(ctx, func() error {
		sp := b.spreadFor(s, "", from.Queue)
		if fetch = b.points.fetch; sp == nil || sp.local != nil && !from.Gather || fetch == nil {
			return nil
		}
		if err := cmp.Or(b.admitToSpread(s, right, sp), b.checkHandles(s), sp.checkGet()); err != nil {
			return err
		}
		r = &RemoteGet{
			Source: from, AutoAck: options.AutoAck, User: s.principal.User, Application: s.application, named: sp.named,
			news: make(chan struct{}, 1), finished: make(chan struct{}), opened: make(chan error, 1),
		}
		r.Source.Queue = sp.face.Name
		r.consumer = &consumer{session: s, options: options, remote: r, exclusive: from.Exclusive,
			authorize: func() error { return b.authorizeQueue(s, right, r.named) }}
		if s.remoteGets == nil {
			s.remoteGets, s.fetched = map[*RemoteGet]struct{}{}, map[sdk.DeliveryTag]*RemoteGet{}
		}
		s.remoteGets[r] = struct{}{}
		if b.attach(r.consumer); s.clientID != "" {
			r.ID = fmt.Sprintf("%s/%s/%d", s.protocol, s.clientID, r.consumer.id)
		}
		return nil
	})
	if r == nil {
		return 0, err != nil, err
	}
	fetch(r)
	select {
	case err = <-r.opened:
	case <-ctx.Done():
		err = ctx.Err()
	}
	if err != nil {
		b.lock()
		defer b.unlock()
		b.detach(r.consumer)
		return 0, true, err
	}
	return r.consumer.id, true, nil
}

func (sp *spread) checkGet() error {
	if sp.alias != nil && sp.alias.GetDisabled {
		return getInhibited(sp.alias)
	}
	return nil
}

// Opened answers the call that made the remote get. After an error the remote get ends.
func (r *RemoteGet) Opened(err error) { r.opened <- err }

// News is signalled when the demand has changed, or there is room again after a short [RemoteGet.Deliver].
func (r *RemoteGet) News() <-chan struct{} { return r.news }

// Brokers returns those whose points the remote get may take from, or why it can go on no longer.
func (r *RemoteGet) Brokers() ([]string, error) {
	b := r.consumer.session.broker
	b.lock()
	defer b.unlock()
	sp := b.spreadOf("", r.named)
	if sp == nil || sp.face.Name != r.Source.Queue {
		return nil, sdk.Errorf(sdk.ReasonQueueDeleted, "%s no longer leads to the partitioned queue %s", r.named, r.Source.Queue)
	}
	b.noteUse(sp.partition)
	var brokers []string
	for i := range sp.points {
		if p := &sp.points[i]; b.reaches(sp, p) {
			brokers = append(brokers, p.Broker)
		}
	}
	return brokers, sp.checkGet()
}

// Demand returns the consumer's state, with the outcomes that have come since the last call.
func (r *RemoteGet) Demand() Demand {
	c, b := r.consumer, r.consumer.session.broker
	b.lock()
	defer b.unlock()
	d := Demand{Outcomes: r.outcomes, Ended: c.ended, Lost: r.lost}
	r.outcomes = nil
	if !c.suspended && !c.ended {
		d.Credit = c.credit
	}
	if c.draining {
		d.Drain = r.round
	}
	return d
}

// Deliver hands over as many of the deliveries as the consumer has credit and room for, and returns their new tags.
// A tag is zero if the consumer will not settle it.
func (r *RemoteGet) Deliver(deliveries []sdk.Event) (tags []sdk.DeliveryTag) {
	c, s := r.consumer, r.consumer.session
	s.broker.lock()
	defer s.broker.unlock()
	for _, event := range deliveries {
		if c.credit == 0 || c.suspended || c.ended || s.outbox.bytes >= maxOutboxBytes {
			break
		}
		if event.Consumer, event.Tag = c.id, 0; !r.AutoAck && !r.Source.Browse {
			s.lastTag++
			event.Tag, s.fetched[s.lastTag] = s.lastTag, r
		}
		if m := event.Message; m.ReplyTo.Queue != "" && m.ReplyTo.Broker == "" && m.Origin != s.broker.Name() {
			event.Message = new(*m)
			event.Message.ReplyTo.Broker = m.Origin
		}
		c.credit--
		s.received++
		s.post(event, sizeOf(event.Message))
		tags = append(tags, event.Tag)
	}
	return tags
}

// Drained ends a drain, unless the demand has changed since. unasked names the points that did not answer.
func (r *RemoteGet) Drained(drain uint64, unasked error) {
	c, s := r.consumer, r.consumer.session
	s.broker.lock()
	defer s.broker.unlock()
	if c.draining && r.round == drain && !c.ended {
		c.draining, c.credit = false, 0
		s.post(sdk.Event{Kind: sdk.Drained, Consumer: c.id, Err: unasked}, 0)
		signal(r.news)
	}
}

// End dismisses the consumer. If the broker is stopping it ends the session, so that the client reconnects.
func (r *RemoteGet) End(why error) {
	b := r.consumer.session.broker
	b.lock()
	defer b.unlock()
	if sdk.ReasonOf(why) == sdk.ReasonBrokerStopping {
		b.endSession(r.consumer.session, why, sdk.CloseOptions{})
	}
	b.dismiss(r.consumer, why)
}

// Finish reports that an ended remote get's points have applied its outcomes and taken back the rest, or are out of reach.
func (r *RemoteGet) Finish() {
	s := r.consumer.session
	s.broker.lock()
	defer s.broker.unlock()
	delete(s.remoteGets, r)
	close(r.finished)
}

// stirConsumer has a change of a consumer's credit or state acted on.
func (b *Broker) stirConsumer(c *consumer) {
	if b.stir(c.queue); c.remote != nil {
		c.remote.round++
		signal(c.remote.news)
	}
}

// letGo forgets an ended remote get's deliveries.
func (r *RemoteGet) letGo() {
	maps.DeleteFunc(r.consumer.session.fetched, func(_ sdk.DeliveryTag, holder *RemoteGet) bool { return holder == r })
	signal(r.news)
}

// endRemoteGets releases what never left the outbox, and has the rest count as failures if the client was lost.
func (s *Session) endRemoteGets(lost bool) {
	var unseen []sdk.Settlement
	for _, event := range s.outbox.events {
		unseen = append(unseen, sdk.Settlement{Tag: event.Tag, Outcome: sdk.Release})
	}
	s.forwardOutcomes(unseen, nil)(nil)
	for r := range s.remoteGets {
		r.lost = lost && !r.consumer.ended
	}
}

// awaitRemoteGets gives up the lock until the session's ended remote gets have finished.
func (s *Session) awaitRemoteGets(ctx context.Context) (err error) {
	for _, r := range slices.Collect(maps.Keys(s.remoteGets)) {
		if r.consumer.ended && err == nil {
			s.broker.unlocked(func() {
				select {
				case <-r.finished:
				case <-ctx.Done():
					err = ctx.Err()
				}
			})
		}
	}
	return err
}

// forwardOutcomes passes on the settlements that are for remote gets. done, which may be nil, is called once they and the
// function returned have all reported.
func (s *Session) forwardOutcomes(settlements []sdk.Settlement, done func(error)) func(error) {
	byGet := map[*RemoteGet][]sdk.Settlement{}
	for _, settlement := range settlements {
		r := s.fetched[settlement.Tag]
		if r == nil {
			continue
		}
		delete(s.fetched, settlement.Tag)
		switch c := r.consumer; {
		case settlement.Outcome == sdk.Ack:
			c.failures = 0
		case settlement.Outcome == sdk.Return && c.suspended:
			settlement.Outcome = sdk.Release
		case settlement.Outcome == sdk.Return:
			s.broker.noteFailure(c)
		}
		byGet[r] = append(byGet[r], settlement)
	}
	var mu sync.Mutex
	var failure error
	parts := len(byGet) + 1
	report := func(err error) {
		mu.Lock()
		defer mu.Unlock()
		if failure = cmp.Or(failure, err); err != nil {
			select {
			case <-s.done: // This tells the client to settle them again on its next connection.
				failure = s.ended
			default:
			}
		}
		if parts--; parts == 0 && done != nil {
			done(failure)
		}
	}
	for r, settlements := range byGet {
		r.outcomes = append(r.outcomes, Outcomes{settlements, report})
		signal(r.news)
	}
	return report
}

func notInTransaction(r *RemoteGet) error {
	return sdk.Errorf(sdk.ReasonNoTransaction, "a message from %s came by remote get or gathering, so no transaction here can settle it, and nothing was committed; consume at a broker that has a point, without gathering",
		r.named)
}
