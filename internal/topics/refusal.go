package topics

import (
	"github.com/graftmq/graftmq/core"
	"github.com/graftmq/graftmq/internal/validate"
	"github.com/graftmq/graftmq/sdk"
)

// The functions in this file word the refusals that follow from a topic's attributes. They need no lock.

// PublicationFailure says why the copy for a subscription fails a whole publication, given the cause of its refusal and the DEADQ.
func PublicationFailure(p *core.Publication, refusal sdk.Reason, subscription, cause, deadLetterQueue string) error {
	keyword, policy := "NPMSGDLV", p.Policy()
	if p.Message.Persistent {
		keyword = "PMSGDLV"
	}
	if refusal == sdk.ReasonStoreFull {
		return sdk.Errorf(refusal, "subscription %q cannot take its copy: %s. Nobody gets it, because topic %q has %s(%s) from %s",
			subscription, cause, p.Topic.String, keyword, policy.Value, sourceOf(policy.From))
	}
	return sdk.Errorf(sdk.ReasonPublicationFailure, "subscription %q cannot take its copy: %v: %s. Nobody gets it, because topic %q has %s(%s) from %s and %s",
		subscription, refusal, cause, p.Topic.String, keyword, policy.Value, sourceOf(policy.From), describeNoDeadLetter(p, deadLetterQueue))
}

func sourceOf(object string) string {
	if object == "" {
		return "the built-in defaults"
	}
	return "TOPIC(" + validate.Quote(object) + ")"
}

// ForbiddenBy words where a topic gets an attribute that forbids something, and how to allow it.
func ForbiddenBy(reason sdk.Reason, topic, object, forbidding, allowing string) error {
	return sdk.Errorf(reason, "topic %q inherits %s from TOPIC(%s); allow it with ALTER TOPIC(%[3]s) %s", topic, forbidding, validate.Quote(object), allowing)
}

func describeNoDeadLetter(p *core.Publication, name string) string {
	switch use := p.Topic.Attributes.UseDeadLetterQueue; {
	case use.Value == core.No:
		return "USEDLQ(NO) from " + sourceOf(use.From)
	case name == "":
		return "there is no dead-letter queue; ALTER QMGR DEADQ(SYSTEM.DEAD.LETTER.QUEUE) sets one"
	default:
		return "dead-letter queue " + name + " cannot take it either"
	}
}
