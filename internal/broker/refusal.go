package broker

import (
	"fmt"

	"github.com/graftmq/graftmq/core"
	"github.com/graftmq/graftmq/internal/format"
	"github.com/graftmq/graftmq/internal/validate"
	"github.com/graftmq/graftmq/sdk"
)

// describeCopy says why a subscription's copy was refused.
func (b *Broker) describeCopy(p *Publication, c *core.Copy) string {
	if c.Refusal == sdk.ReasonContentError {
		const undecided = "its selector could not be evaluated for this message"
		if cause := p.SelectorFailure(c.Subscription); cause != "" {
			return fmt.Sprintf("%s: %.300s", undecided, cause)
		}
		return undecided
	}
	address := SubscriptionOf(c.Subscription).queueName()
	name, broker := validate.SplitAddress(address)
	if cluster := b.network.ClusterQueue(broker, name); cluster != nil {
		return cluster.DescribeRefusal(c.Refusal, p)
	}
	return b.describeRefusal(c.Refusal, address, p)
}

// DescribeRefusal gives the cause of the refusal of p by the queue at an address, and the way out.
func (in Internals) DescribeRefusal(reason sdk.Reason, address string, p *Publication) string {
	return in.Broker.describeRefusal(reason, address, p)
}

func (b *Broker) describeRefusal(reason sdk.Reason, address string, p *Publication) string {
	name, broker := validate.SplitAddress(address)
	r, unrouted := b.network.Route(broker, name)
	q := r.Queue
	if named, exists := b.queues.Get(address); exists && (named.Managed() || named.Transmission) {
		q = named
	}
	switch {
	case b.copier.DescribeRefusal(q) != "":
		return b.copier.DescribeRefusal(q)
	case unrouted != nil && (reason == sdk.ReasonUnknownRemoteBroker || !b.IsHere(broker)):
		return validate.Detail(unrouted)
	case reason == sdk.ReasonUnknownObject, reason == sdk.ReasonQueueDeleted:
		return fmt.Sprintf("queue %s does not exist; create it with DEFINE QLOCAL(%s)", address, validate.Quote(address))
	case reason == sdk.ReasonPutInhibited:
		return fmt.Sprintf("queue %s has PUT(DISABLED); allow it with PUT(ENABLED)", address)
	case q == nil:
		return fmt.Sprintf("%s does not lead to a local queue that takes puts", address)
	case reason == sdk.ReasonInvalidDestination && q.Name == format.PublicationsQueue:
		return validate.Detail(OnlyPublications())
	}
	return q.DescribeRefusal(reason, p.Ref)
}
