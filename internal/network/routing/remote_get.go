package routing

import (
	"context"
	"fmt"

	"github.com/graftmq/graftmq/internal/broker"
	"github.com/graftmq/graftmq/internal/monitor"
	"github.com/graftmq/graftmq/internal/queue"
	"github.com/graftmq/graftmq/internal/wake"
	"github.com/graftmq/graftmq/sdk"
)

// A RemoteGet is a consumer whose messages stay at other brokers' points until it settles them. The broker keeps its
// credit, rights and tags. A fetcher brings the messages: after each signal on News it calls Demand, and acts on that.
type RemoteGet struct {
	// These never change. Source names the queue, not an alias of it.
	Source            sdk.Source
	AutoAck           bool
	User, Application string
	// ID is empty unless the client has an id. It then repeats only once the session that had it has ended.
	ID string
	// Fetcher is set by the fetcher, before it delivers anything.
	Fetcher Fetcher

	table    *Table
	consumer broker.RemoteConsumer
	news     wake.Signal
	opened   chan error
}

// SetFetcher sets what is called, without the broker's lock, to start serving each new remote get. It must not wait.
func (t *Table) SetFetcher(fetch func(*RemoteGet)) {
	t.monitor.Lock()
	defer t.monitor.Unlock()
	t.points.fetch = fetch
}

func (r *queueRef) Fetcher() (broker.Fetcher, error) {
	fetch := r.table.points.fetch
	if fetch == nil {
		return nil, nil
	}
	return func(ctx context.Context, y monitor.Yield, c broker.RemoteConsumer) (err error) {
		get := &RemoteGet{
			Source: c.Source, AutoAck: c.Options.AutoAck, User: c.User, Application: c.Application,
			table: r.table, consumer: c, opened: make(chan error, 1),
		}
		get.Source.Queue, get.news = r.name, c.MakeRemote(get)
		if c.Client.ID != "" {
			get.ID = fmt.Sprintf("%s/%s/%d", c.Client.Protocol, c.Client.ID, c.ID())
		}
		y.Unlocked(func() {
			fetch(get)
			select {
			case err = <-get.opened:
			case <-ctx.Done():
				err = ctx.Err()
			}
		})
		return err
	}, r.checkGet()
}

func (r *queueRef) checkGet() error {
	if r.alias == nil {
		return nil
	}
	return r.alias.CheckGet()
}

// Opened answers the call that made the remote get. After an error the remote get ends.
func (r *RemoteGet) Opened(err error) { r.opened <- err }

// News is signalled when the demand has changed, or there is room again after a short [RemoteGet.Deliver].
func (r *RemoteGet) News() <-chan struct{} { return r.news }

// Brokers returns those whose points the remote get may take from, or why it can go on no longer.
func (r *RemoteGet) Brokers() (names []string, _ error) {
	t, used := r.table, r.consumer.Source.Queue
	t.monitor.Lock()
	defer t.monitor.Unlock()
	ref := t.findClusterQueue("", used)
	if ref == nil || ref.name != r.Source.Queue {
		return nil, sdk.Errorf(sdk.ReasonQueueDeleted, "%s no longer leads to the partitioned queue %s", used, r.Source.Queue)
	}
	t.noteUse(ref.clusterQueue)
	for p := range ref.reached {
		names = append(names, p.Broker)
	}
	return names, ref.checkGet()
}

// A Demand is what a remote consumer wants now.
type Demand struct {
	Credit int
	// Drain, unless zero, numbers a drain that awaits [RemoteGet.Drained]. It changes if the brokers must be asked again.
	Drain    uint64
	Outcomes []queue.Outcomes
	// Ended says to call [RemoteGet.Finish], and Lost that the client did not say goodbye.
	Ended, Lost bool
}

// Demand returns the consumer's state, with the outcomes that have come since the last call.
func (r *RemoteGet) Demand() Demand {
	r.table.monitor.Lock()
	defer r.table.monitor.Unlock()
	demand := Demand{Ended: r.consumer.Ended()}
	demand.Credit, demand.Drain, demand.Outcomes, demand.Lost = r.consumer.Demand()
	for i, outcomes := range demand.Outcomes {
		demand.Outcomes[i].Done = func(err error) { outcomes.Done(r.explain(err)) }
	}
	return demand
}

// explain replaces a failure to settle with the end of the session, if that has come. It tells the client to settle again on
// its next connection.
func (r *RemoteGet) explain(err error) error {
	select {
	case <-r.consumer.Outbox().Done():
		if err != nil {
			return r.consumer.Outbox().Err()
		}
	default:
	}
	return err
}

// Deliver hands over as many of the deliveries as the consumer has credit and room for, and returns their new tags. A tag
// is zero if the consumer will not settle it.
func (r *RemoteGet) Deliver(deliveries []sdk.Event) (tags []sdk.DeliveryTag) {
	r.table.monitor.Lock()
	defer r.table.monitor.Unlock()
	for _, event := range deliveries {
		if m := event.Message; m.ReplyTo.Queue != "" && m.ReplyTo.Broker == "" && m.Origin != r.table.name() {
			event.Message = new(*m)
			event.Message.ReplyTo.Broker = m.Origin
		}
		tag, taken := r.consumer.Offer(event, !r.AutoAck && !r.Source.Browse)
		if !taken {
			break
		}
		tags = append(tags, tag)
	}
	return tags
}

// Drained ends a drain, unless the demand has changed since. unasked names the points that did not answer.
func (r *RemoteGet) Drained(drain uint64, unasked error) {
	r.table.monitor.Lock()
	defer r.table.monitor.Unlock()
	r.consumer.Drained(drain, unasked)
}

// End dismisses the consumer. If the broker is stopping it ends the session, so that the client reconnects.
func (r *RemoteGet) End(why error) {
	r.table.monitor.Lock()
	defer r.table.monitor.Unlock()
	if sdk.ReasonOf(why) == sdk.ReasonBrokerStopping {
		r.consumer.EndSession(why)
	}
	r.consumer.Owner.Dismiss(why)
}

// Finish reports that an ended remote get's points have applied its outcomes and taken back the rest, or are out of reach.
func (r *RemoteGet) Finish() {
	r.table.monitor.Lock()
	defer r.table.monitor.Unlock()
	r.consumer.Finish()
}
