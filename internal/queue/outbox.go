package queue

import (
	"context"
	"math"

	"github.com/graftmq/graftmq/internal/monitor"
	"github.com/graftmq/graftmq/internal/queue/budget"
	"github.com/graftmq/graftmq/internal/queue/ordered"
	"github.com/graftmq/graftmq/internal/wake"
	"github.com/graftmq/graftmq/sdk"
)

// maxOutboxBytes is how far dispatch runs ahead of a session's calls to Receive.
const maxOutboxBytes = 1 << 20

// An Outbox holds a session's events until it receives them, and its deliveries until it settles them.
type Outbox struct {
	set  *Set
	news wake.Signal
	done chan struct{}
	// Internal marks the broker's own session, whose messages no application sees.
	Internal bool

	closed error
	events []sdk.Event
	bytes  int
	// spare is the slice that Receive last returned.
	spare   []sdk.Event
	transit budget.Transit
	// starved are the queues that passed the session over because the outbox was full.
	starved map[*Queue]struct{}

	unsettled    ordered.List[sdk.DeliveryTag, delivery]
	lastTag      sdk.DeliveryTag
	lastConsumer sdk.ConsumerID
	received     uint64
	// heldBytes are of the non-persistent messages among the unsettled.
	heldBytes int

	// These are nil until the session has a remote get. fetched has the deliveries that those have not settled.
	remotes map[*Consumer]struct{}
	fetched map[sdk.DeliveryTag]*Consumer
}

// NewOutbox needs no lock.
func (s *Set) NewOutbox() *Outbox {
	return &Outbox{set: s, news: wake.New(), done: make(chan struct{})}
}

// Done is closed by [Outbox.Close]. It needs no lock.
func (o *Outbox) Done() <-chan struct{} { return o.done }

// Err returns the reason that the outbox was closed for, or nil.
func (o *Outbox) Err() error { return o.closed }

// Counts returns how many messages the session has been given, and how many of those it holds.
func (o *Outbox) Counts() (received uint64, unsettled int) { return o.received, o.unsettled.Len() }

// HasAttached reports whether a consumer with that id was ever attached.
func (o *Outbox) HasAttached(id sdk.ConsumerID) bool { return id != 0 && id <= o.lastConsumer }

func (o *Outbox) full() bool { return o.bytes >= maxOutboxBytes || o.transit.Full(&o.set.memory) }

func (o *Outbox) starve(q *Queue) {
	if o.starved == nil {
		o.starved = map[*Queue]struct{}{}
	}
	o.starved[q] = struct{}{}
}

func (o *Outbox) post(event sdk.Event, bytes int) {
	if o.closed != nil {
		return
	}
	if len(o.events) == 0 {
		o.news.Raise()
	}
	o.events = append(o.events, event)
	o.bytes += bytes
	if event.Kind == sdk.Delivered {
		o.transit.Add(&o.set.memory, event.Message, bytes)
	}
}

// Receive waits for events, as [sdk.Session] describes.
func (o *Outbox) Receive(ctx context.Context) ([]sdk.Event, error) {
	clear(o.spare) // or an idle session would pin its last messages
	for {
		select {
		case <-o.news:
		case <-o.done:
		case <-ctx.Done():
			return nil, ctx.Err()
		}
		if events, err := o.Collect(); len(events) > 0 || err != nil {
			return events, err
		}
	}
}

// Collect is [Outbox.Receive] without the wait. It takes the lock.
func (o *Outbox) Collect() ([]sdk.Event, error) {
	o.set.monitor.Lock()
	defer o.set.monitor.Unlock()
	if o.closed != nil {
		return nil, o.closed
	}
	o.events, o.spare, o.bytes = o.spare[:0], o.events, 0
	o.feedStarved()
	return o.spare, nil
}

// Finished takes the session's word that it keeps nothing of its n oldest deliveries in transit.
func (o *Outbox) Finished(n int) {
	o.transit.Finish(&o.set.memory, n)
	o.feedStarved()
}

// feedStarved follows whatever may have made room in the outbox.
func (o *Outbox) feedStarved() {
	for q := range o.starved {
		q.scheduleDispatch()
	}
	clear(o.starved)
	for c := range o.remotes {
		c.remote.news.Raise()
	}
}

// Close takes back all that the session holds. The caller goes on to detach its consumers.
func (o *Outbox) Close(reason error, how Ending, step monitor.Step) {
	o.closed, o.bytes = reason, maxOutboxBytes // A full outbox is given nothing, though its consumers are attached for a while yet.
	close(o.done)
	o.endRemotes(how)
	o.takeBackAll(func(*Consumer) bool { return true }, how, step)
	o.events = nil
	o.Finished(math.MaxInt)
}
