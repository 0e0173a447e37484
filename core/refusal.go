package core

import (
	"errors"
	"fmt"

	"github.com/graftmq/graftmq/sdk"
)

// publicationFailure words why one subscription's copy fails a whole publication.
func (b *Broker) publicationFailure(p *publication, o *offer) error {
	keyword, policy := "NPMSGDLV", p.policy()
	if p.content.Persistent {
		keyword = "PMSGDLV"
	}
	return sdk.Errorf(sdk.ReasonPublicationFailure, "subscription %q cannot take its copy: %v: %s. Nobody gets it, because topic %q has %s(%s) from %s and %s",
		o.subscription.label(), o.refusal, b.describeOffer(p, o),
		p.target.topic, keyword, policy.Value, sourceOf(policy.From), b.describeNoDeadLetter(p))
}

// detailOf gives an error's words without its reason code.
func detailOf(err error) string {
	if failure, ok := errors.AsType[*sdk.Error](err); ok {
		return failure.Detail
	}
	return err.Error()
}

func sourceOf(object string) string {
	if object == "" {
		return "the built-in defaults"
	}
	return "TOPIC(" + quoted(object) + ")"
}

func (b *Broker) describeNoDeadLetter(p *publication) string {
	name, use := b.definition.Load().DeadLetterQueue, p.target.attributes.UseDeadLetterQueue
	switch {
	case use.Value == No:
		return "USEDLQ(NO) from " + sourceOf(use.From)
	case name == "":
		return "there is no dead-letter queue; ALTER QMGR DEADQ(SYSTEM.DEAD.LETTER.QUEUE) sets one"
	}
	return "dead-letter queue " + name + " cannot take it either"
}

// describeOffer says why a subscription's copy was refused.
func (b *Broker) describeOffer(p *publication, o *offer) string {
	if o.refusal != sdk.ReasonContentError {
		return b.describeRefusal(o.refusal, o.subscription.queueName(), p)
	}
	const undecided = "its selector could not be evaluated for this message"
	for _, verdict := range p.verdicts {
		for _, failure := range verdict.Failed {
			if failure.Filter == o.subscription.filter {
				return fmt.Sprintf("%s: %.300s", undecided, failure.Cause)
			}
		}
	}
	return undecided
}

// describeRefusal gives the cause of a queue's refusal, and the way out.
func (b *Broker) describeRefusal(reason sdk.Reason, name string, p *publication) string {
	local, broker := splitAddress(name)
	if sp := b.spreadOf(broker, local); sp != nil && reason != sdk.ReasonContentError {
		return b.describeSpreadRefusal(reason, sp, p)
	}
	return b.describeQueueRefusal(reason, name, p)
}

func (b *Broker) describeQueueRefusal(reason sdk.Reason, name string, p *publication) string {
	local, broker := splitAddress(name)
	r, unrouted := b.routeTo(broker, local)
	q := r.queue
	if named, exists := b.queues.Get(name); exists && (named.Managed || named.Transmission) {
		q = named
	}
	switch {
	case unrouted != nil && (reason == sdk.ReasonUnknownRemoteBroker || !b.isHere(broker)):
		return detailOf(unrouted)
	case reason == sdk.ReasonUnknownObject, reason == sdk.ReasonQueueDeleted:
		return fmt.Sprintf("queue %s does not exist; create it with DEFINE QLOCAL(%s)", name, quoted(name))
	case reason == sdk.ReasonPutInhibited:
		return fmt.Sprintf("queue %s has PUT(DISABLED); allow it with PUT(ENABLED)", name)
	case q == nil:
		return fmt.Sprintf("%s does not lead to a local queue that takes puts", name)
	case reason == sdk.ReasonInvalidDestination && q.Name == PublicationsQueue:
		return detailOf(onlyPublications())
	case reason == sdk.ReasonTooBigForQueue:
		return fmt.Sprintf("the body has %d bytes and queue %s has MAXMSGL(%d); raise it with ALTER QLOCAL(%s) MAXMSGL(n)",
			p.body.length, q.Name, q.MaxBodyBytes, quoted(q.Name))
	case q.backlog.depth+q.demand.entries >= q.MaxDepth:
		return fmt.Sprintf("queue %s is at its MAXDEPTH of %d; consume from it, or raise it with ALTER QLOCAL(%s) MAXDEPTH(n)", q.Name, q.MaxDepth, quoted(q.Name))
	}
	return fmt.Sprintf("queue %s would pass its share of memory, having %d bytes that are not on disk, and no consumer is catching up; consume from it, or raise limits.memory",
		q.Name, q.backlog.volatileBytes+q.demand.volatileBytes)
}
