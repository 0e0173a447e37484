package partition

import (
	"cmp"
	"time"

	"github.com/graftmq/graftmq/internal/network/routing"
	"github.com/graftmq/graftmq/internal/queue"
	"github.com/graftmq/graftmq/sdk"
)

// A copyID recognises a message that a point redelivers. The timestamp guards against a point that has lost its store, and
// so reuses sequence numbers.
type copyID struct {
	sequence  uint64
	timestamp int64
}

func idOf(event sdk.Event) copyID { return copyID{event.Sequence, event.Message.Timestamp.UnixNano()} }

// A heldDelivery is a message that the consumer has received. It is kept until its point has confirmed the outcome.
type heldDelivery struct {
	point *pointConsumer
	id    copyID
	// tag is valid only on the attachment via.
	via *attachment
	tag sdk.DeliveryTag

	settled bool
	outcome sdk.Outcome
	// answer is nil if nobody waits to hear.
	answer *answer

	// enlisted is set while a transaction is committing with it. An outcome that comes meanwhile is postponed.
	enlisted  bool
	postponed func()
	// committed is set once a transaction has taken its outcome to the point. mayBePrepared is set if one has backed out and
	// could not say so, until the point delivers it again.
	committed, mayBePrepared bool
}

// An answer is owed to the consumer once so many deliveries are concluded.
type answer struct {
	left    int
	failure error
	done    func(error)
}

func (rc *remoteConsumer) takeOutcomes(outcomes queue.Outcomes) {
	owed := &answer{left: len(outcomes.Settlements), done: outcomes.Done}
	for _, settlement := range outcomes.Settlements {
		rc.held[settlement.Tag].settle(settlement.Outcome, owed)
		delete(rc.held, settlement.Tag)
	}
}

// comesBack reports whether the outcome returns the message to its queue, as losing the attachment also does.
func (h *heldDelivery) comesBack() bool { return !routing.Removes(h.outcome) }

func (h *heldDelivery) settle(outcome sdk.Outcome, owed *answer) {
	if h.enlisted {
		h.postponed = func() { h.settle(outcome, owed) }
		return
	}
	pc := h.point
	h.settled, h.outcome, h.answer = true, outcome, owed
	if h.comesBack() {
		h.forget()
	}
	switch {
	case h.committed:
		h.conclude(nil)
	case h.via == pc.link:
		pc.unsent = append(pc.unsent, h)
	case h.comesBack():
		h.conclude(nil)
	case h.mayBePrepared: // No drain would find it, and it would pass for gone.
		h.conclude(pc.errUnconfirmed())
	default:
		pc.inDoubt[h] = time.Now()
	}
}

func (h *heldDelivery) forget() {
	if h.point.holds[h.id] == h {
		delete(h.point.holds, h.id)
	}
}

// conclude may be called again, and then does nothing.
func (h *heldDelivery) conclude(err error) {
	delete(h.point.inDoubt, h)
	if a := h.answer; a != nil {
		h.answer, a.failure = nil, cmp.Or(a.failure, err)
		if a.left--; a.left == 0 {
			a.done(a.failure)
		}
	}
}

// recognise reports whether the consumer has had a delivery before, and if so applies its outcome to the new tag.
func (pc *pointConsumer) recognise(event sdk.Event) bool {
	h := pc.holds[idOf(event)]
	if h == nil || h.via == pc.link {
		return false
	}
	h.via, h.tag, h.mayBePrepared = pc.link, event.Tag, false
	if h.settled {
		delete(pc.inDoubt, h)
		pc.unsent = append(pc.unsent, h)
	}
	return true
}

// concludeGone handles in-doubt deliveries that a drain did not redeliver. Returned messages are at the front of their
// queue, so these are gone or with another consumer. Unless the drain reached the queue's end, they are still recognised if
// they come later.
func (pc *pointConsumer) concludeGone(sought []*heldDelivery, reachedEnd bool) {
	for _, h := range sought {
		h.conclude(nil)
		if reachedEnd {
			h.forget()
		}
	}
}

// giveUp tells the consumer of the outcomes that have been in doubt since before a time. They still apply if the
// point comes back.
func (pc *pointConsumer) giveUp(before time.Time) {
	var err error
	for h, since := range pc.inDoubt {
		if since.After(before) {
			continue
		}
		if err == nil {
			err = pc.errUnconfirmed()
		}
		h.conclude(err)
	}
}

func (pc *pointConsumer) errUnconfirmed() error {
	return sdk.Errorf(sdk.ReasonPointUnavailable, "the point of %s at %s was lost before it confirmed an acknowledgement, and may deliver the message again", pc.queue, pc.broker)
}

func (rc *remoteConsumer) sendOutcomes(pc *pointConsumer) {
	a, holds := pc.link, pc.unsent
	if len(holds) == 0 {
		return
	}
	pc.unsent = nil
	settlements := make([]sdk.Settlement, len(holds))
	for i, h := range holds {
		settlements[i] = sdk.Settlement{Tag: h.tag, Outcome: h.outcome}
	}
	rc.awaited++
	a.session.Settle(settlements, func(err error) {
		go rc.resume(func() { rc.confirmed(pc, a, holds, err) })
	})
}

func (rc *remoteConsumer) confirmed(pc *pointConsumer, a *attachment, holds []*heldDelivery, err error) {
	if err != nil {
		rc.lose(pc, a, err)
	}
	for _, h := range holds {
		if err == nil || h.comesBack() {
			h.forget()
			h.conclude(nil)
		} else if _, known := pc.inDoubt[h]; !known && h.via == a && h.answer != nil {
			pc.inDoubt[h] = time.Now()
		}
	}
}
