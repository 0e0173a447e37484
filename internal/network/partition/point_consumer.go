package partition

import (
	"context"
	"hash/crc32"
	"slices"
	"time"

	"github.com/graftmq/graftmq/internal/network/routing"
	"github.com/graftmq/graftmq/internal/wake"
	"github.com/graftmq/graftmq/sdk"
)

// maxBufferedBytes is how far a point may run ahead of the consumer, whatever its credit.
const maxBufferedBytes = 2 << 20

// A pointConsumer is a remote consumer's state for one point. It outlasts each attachment to that point.
type pointConsumer struct {
	broker, queue string
	// wanted is false if the point consumer lasts only to settle what came from it.
	wanted bool
	// dropped is set while the consumer's name does not lead to the point, as when that has left the cluster.
	dropped bool
	// link is nil while there is none, and problem is then why.
	link    *attachment
	problem error
	lostAt  time.Time

	// holds has the deliveries that must not reach the consumer again. inDoubt has those among them that were settled on a
	// lost attachment, and need a new tag to be settled with.
	holds   map[copyID]*heldDelivery
	inDoubt map[*heldDelivery]time.Time
	unsent  []*heldDelivery
}

func newPointConsumer(broker, queue string) *pointConsumer {
	return &pointConsumer{broker: broker, queue: queue, holds: map[copyID]*heldDelivery{}, inDoubt: map[*heldDelivery]time.Time{}}
}

func (pc *pointConsumer) idle() bool { return !pc.wanted && len(pc.holds)+len(pc.link.buffer) == 0 }

// A consumerSession is the part of a session that a point consumer uses.
type consumerSession interface {
	Consume(context.Context, sdk.Source, sdk.ConsumerOptions) (sdk.ConsumerID, error)
	Credit(sdk.ConsumerID, int)
	Drain(sdk.ConsumerID)
	Receive(context.Context) ([]sdk.Event, error)
	Settle([]sdk.Settlement, func(error))
	// Commit only prepares. See [participant.Commit].
	Commit(context.Context, sdk.Transaction, func([]sdk.Result, error))
	Close(context.Context, sdk.CloseOptions) error
}

// An attachment is one session at a point. When it ends, the point takes back what it has not settled.
type attachment struct {
	at       routing.Party
	session  consumerSession
	consumer sdk.ConsumerID
	since    time.Time
	ctx      context.Context
	cancel   context.CancelFunc
	// more lets the pump receive again, once it is parked.
	more   wake.Signal
	parked bool

	credit int
	buffer []sdk.Event
	bytes  int

	// asked is the consumer's drain that the point is answering, and answered the last that it has.
	draining        bool
	asked, answered uint64
	// sought are the deliveries in doubt that the drain looks for. recognised is set if it spent credit on a known copy.
	sought     []*heldDelivery
	recognised bool
}

// pump runs on a goroutine of its own.
func (rc *remoteConsumer) pump(pc *pointConsumer, a *attachment) (then func()) {
	for {
		events, err := a.session.Receive(a.ctx)
		if err != nil {
			return func() { rc.lose(pc, a, err) }
		}
		rc.inbox <- func() { rc.receive(pc, a, events) }
		select {
		case <-a.more:
		case <-a.ctx.Done():
			return func() {}
		}
	}
}

func (rc *remoteConsumer) receive(pc *pointConsumer, a *attachment, events []sdk.Event) {
	a.parked = true
	for _, event := range events {
		if pc.link != a {
			return
		}
		switch event.Kind {
		case sdk.Delivered:
			a.credit = max(a.credit-1, 0)
			// Points number their copies alike, and a client tells copies apart by that number.
			event.Sequence ^= uint64(crc32.ChecksumIEEE([]byte(pc.broker))) << 32
			if pc.recognise(event) {
				a.recognised = true
			} else {
				a.buffer, a.bytes = append(a.buffer, event), a.bytes+event.Message.Size()
			}
		case sdk.Drained:
			pc.drained()
		case sdk.Ended:
			rc.lose(pc, a, event.Err)
		}
	}
}

func (pc *pointConsumer) drained() {
	a := pc.link
	if !a.recognised {
		a.answered = a.asked
		pc.concludeGone(a.sought, a.credit > 0)
	}
	a.credit, a.draining, a.sought = 0, false, nil
}

// grantCredit gives the point the consumer's credit, and drains it if the consumer asks or a delivery is in doubt. When
// gathering, every point has all the credit, since any may be the one with the messages.
func (pc *pointConsumer) grantCredit(demand routing.Demand) {
	a := pc.link
	if a.parked && a.bytes < maxBufferedBytes {
		a.parked = false
		a.more.Raise()
	}
	if a.draining {
		return // It would cancel further credit.
	}
	serves := pc.wanted && (demand.Drain == 0 || a.answered != demand.Drain)
	credit := 0
	if serves {
		credit = max(demand.Credit-len(a.buffer), 0)
	}
	for h := range pc.inDoubt {
		a.sought = append(a.sought, h)
	}
	if a.sought != nil {
		credit += len(pc.holds)
	}
	if credit > a.credit || credit == 0 && a.credit > 0 {
		a.session.Credit(a.consumer, credit-a.credit)
		a.credit = credit
	}
	a.asked = 0
	if serves && demand.Credit > 0 {
		a.asked = demand.Drain
	}
	if a.asked != 0 || a.sought != nil {
		a.draining, a.recognised = true, false
		a.session.Drain(a.consumer)
	}
}

// deliver gives the consumer what has come from a point, and returns how many messages it took.
func (rc *remoteConsumer) deliver(pc *pointConsumer, credit int) int {
	a := pc.link
	if a == nil || credit <= 0 || len(a.buffer) == 0 {
		return 0
	}
	tags := rc.get.Deliver(a.buffer[:min(credit, len(a.buffer))])
	for i, tag := range tags {
		event := a.buffer[i]
		a.bytes -= event.Message.Size()
		if rc.get.Source.Browse {
			continue
		}
		h := &heldDelivery{point: pc, id: idOf(event), via: a, tag: event.Tag}
		pc.holds[h.id] = h
		if rc.get.AutoAck {
			h.settle(sdk.Ack, nil)
		} else {
			rc.held[tag] = h
		}
	}
	a.buffer = slices.Delete(a.buffer, 0, len(tags))
	return len(tags)
}

// lose ends an attachment that has failed. The point takes back its messages, and delivers them again to the next.
func (rc *remoteConsumer) lose(pc *pointConsumer, a *attachment, why error) {
	if pc.link != a {
		return
	}
	rc.leave(pc, false)
	pc.problem, pc.lostAt = why, (time.Time{})
	if unreachable(why) {
		pc.lostAt = time.Now()
	}
	for _, h := range pc.holds {
		if h.settled && h.via == a {
			pc.inDoubt[h] = time.Now()
		}
	}
	pc.unsent = nil // They had come again in the batch that ended the attachment, and are in doubt once more.
}

// leave ends a point consumer's attachment. If the consumer was lost, what it held counts as having failed.
func (rc *remoteConsumer) leave(pc *pointConsumer, lost bool) {
	a := pc.link
	pc.link, pc.problem = nil, nil
	unseen := make([]sdk.Settlement, len(a.buffer))
	for i, event := range a.buffer {
		unseen[i] = sdk.Settlement{Tag: event.Tag, Outcome: sdk.Release}
	}
	if len(unseen) > 0 {
		a.session.Settle(unseen, nil)
	}
	rc.await(func() func() {
		ctx, cancel := context.WithTimeout(context.Background(), answerTime)
		defer cancel()
		a.close(ctx, lost)
		return func() {}
	})
}
