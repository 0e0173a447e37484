package routing

import (
	"cmp"

	"github.com/graftmq/graftmq/internal/format"
	"github.com/graftmq/graftmq/internal/monitor"
	"github.com/graftmq/graftmq/internal/queue"
	"github.com/graftmq/graftmq/internal/validate"
	"github.com/graftmq/graftmq/sdk"
)

// maxAliases bounds the definitions that one name may lead through on one broker.
const maxAliases = 8

// Route implements [broker.Network].
func (t *Table) Route(at, name string) (queue.Route, error) {
	for range maxAliases {
		via := ""
		if t.broker.IsHere(at) {
			q, err := t.queues.ForPut(name)
			if err != nil || q.Type == format.LocalQueue {
				return queue.Route{Queue: q}, err
			}
			at, name, via = q.RemoteBroker, q.RemoteName, q.TransmissionQueue
		}
		if t.broker.IsHere(at) {
			continue
		}
		q, final, err := t.transmissionQueue(at, via)
		if err != nil {
			return queue.Route{}, err
		}
		if q != nil {
			return queue.Route{Queue: q, Header: &format.TransmissionHeader{Broker: final, Queue: name}}, nil
		}
		at = final
	}
	return queue.Route{}, aliasLoop(name)
}

// transmissionQueue finds the queue that leads to a broker: via if that is set, or else by a transmission queue or broker
// alias of its name, a shared cluster, or DEFXMITQ. final is the broker's name after aliases. If that is this broker,
// there is no queue.
func (t *Table) transmissionQueue(to, via string) (_ *queue.Queue, final string, _ error) {
	for aliases := 0; via == "" && !t.broker.IsHere(to); aliases++ {
		q, exists := t.queues.Get(to)
		switch isAlias := exists && q.IsBrokerAlias(); {
		case aliases == maxAliases:
			return nil, "", aliasLoop(to)
		case isAlias && q.PutDisabled:
			return nil, "", q.CheckPut()
		case isAlias && (q.RemoteBroker != to || q.TransmissionQueue != ""):
			to, via = q.RemoteBroker, q.TransmissionQueue
		case exists && q.Type == format.LocalQueue && q.Transmission:
			via = to
		case t.isMember != nil && t.isMember(to):
			return forTransmission(t.memberQueue(to), to)
		default:
			if via = t.broker.Definition().DefaultTransmissionQueue; via == "" {
				return nil, "", sdk.Errorf(sdk.ReasonUnknownRemoteBroker, "nothing leads from %s to broker %.60q; DEFINE QLOCAL(%.60s) USAGE(XMITQ) with a sender channel, a broker alias, or DEFXMITQ",
					t.name(), to, validate.Quote(to))
			}
		}
	}
	if t.broker.IsHere(to) {
		return nil, t.name(), nil
	}
	q, err := t.findTransmissionQueue(via)
	if err != nil {
		return nil, to, err
	}
	return forTransmission(q, to)
}

func forTransmission(q *queue.Queue, to string) (_ *queue.Queue, final string, _ error) {
	if err := cmp.Or(checkUsage(q), q.CheckPut()); err != nil {
		return nil, "", err
	}
	return q, to, nil
}

func (t *Table) findTransmissionQueue(name string) (*queue.Queue, error) {
	q, exists := t.queues.Get(name)
	if !exists {
		return nil, sdk.Errorf(sdk.ReasonUnknownTransmissionQueue, "there is no transmission queue %.60q; create it with DEFINE QLOCAL(%.60s) USAGE(XMITQ)", name, validate.Quote(name))
	}
	return q, checkUsage(q)
}

func checkUsage(q *queue.Queue) error {
	if q.Type != format.LocalQueue || !q.Transmission {
		return sdk.Errorf(sdk.ReasonTransmissionQueueUsage, "%s is no transmission queue; that takes a QLOCAL with USAGE(XMITQ)", q.Name)
	}
	return nil
}

func aliasLoop(name string) error {
	return sdk.Errorf(sdk.ReasonUnknownRemoteBroker, "the remote definitions for %s lead in a circle; DISPLAY QREMOTE(*) RNAME RQMNAME shows them", name)
}

// CheckTransmissionQueue returns why a channel could not send from a queue, or nil. It makes a member's queue.
func (t *Table) CheckTransmissionQueue(name string) error {
	t.monitor.Lock()
	defer t.monitor.Unlock()
	t.queues.Install(name)
	_, err := t.findTransmissionQueue(name)
	return err
}

// NextHop returns the transmission queue that leads to a broker, and the broker's name after aliases. The queue is empty
// if the name stands for this broker.
func (t *Table) NextHop(to string) (transmissionQueue, final string, err error) {
	t.monitor.Lock()
	defer t.monitor.Unlock()
	q, final, err := t.transmissionQueue(to, "")
	if q == nil {
		return "", final, err
	}
	return q.Name, final, nil
}

// SetMembers says which other brokers share a cluster with this one. isMember runs under the broker's lock, so it neither
// waits nor calls the broker. Call SetMembers again whenever its answers change.
func (t *Table) SetMembers(isMember func(broker string) bool) {
	t.monitor.Lock()
	defer t.monitor.Unlock()
	t.isMember = isMember
	t.in.RoutesChanged()
}

// ownDefinition is for the queues that the broker makes for itself on first use.
func (t *Table) ownDefinition(name string) format.QueueDefinition {
	return format.QueueDefinition{Metadata: format.MadeAt(t.monitor.Now()), Name: name, MaxDepth: format.UnlimitedDepth, MaxBodyBytes: sdk.MaxBodyBytes}
}

func (t *Table) publicationsQueue() *queue.Queue {
	q, exists := t.queues.Get(format.PublicationsQueue)
	if !exists {
		q = t.queues.Add(t.ownDefinition(format.PublicationsQueue))
		t.Redefined()
	}
	return q
}

// memberQueue returns the transmission queue for a member of a cluster.
func (t *Table) memberQueue(member string) *queue.Queue {
	def := t.ownDefinition(format.ClusterTransmitPrefix + member)
	def.Transmission = true
	return t.queues.Provide(def)
}

// moveUnsent gives each message on a transmission queue that cannot have reached the far end to choose, and moves it to
// the route that comes back, if that has a queue. A queue that refuses one gets no more, to keep their order.
func (t *Table) moveUnsent(y monitor.Yield, from *queue.Queue, choose func(queue.Entry) queue.Route) (moved int, err error) {
	refusing := map[*queue.Queue]bool{}
	err = from.Sweep(y, func(e queue.Entry) bool { return e.Header() != nil }, func(e queue.Entry) bool {
		if t.channels.InDoubt(from.Name, e.Position()) {
			return false
		}
		to := choose(e)
		if to.Queue == nil || to.Queue == from || refusing[to.Queue] {
			return false
		}
		if t.in.Copier.Forward(e, to) != sdk.ReasonNone {
			refusing[to.Queue] = true
			return false
		}
		moved++
		return true
	})
	return moved, err
}
