package amqp

import (
	"cmp"
	"errors"
	"strings"

	"github.com/graftmq/graftmq/sdk"
	"github.com/graftmq/graftmq/transports/amqp/internal/codec"
	"github.com/graftmq/graftmq/transports/amqp/internal/frame"
)

// conditionOf chooses by what JMS clients make of it: not-found is InvalidDestinationException, unauthorized-access
// JMSSecurityException, and resource-limit-exceeded ResourceAllocationException.
func conditionOf(reason sdk.Reason) frame.Condition {
	switch reason {
	case sdk.ReasonNotAuthorized, sdk.ReasonIdentityMismatch, sdk.ReasonReservedTopic:
		return frame.UnauthorizedAccess
	case sdk.ReasonUnknownObject, sdk.ReasonUnknownAliasTarget, sdk.ReasonUnknownRemoteBroker, sdk.ReasonNoSubscription,
		sdk.ReasonNameError, sdk.ReasonTopicStringError, sdk.ReasonInvalidDestination, sdk.ReasonQueueTypeError:
		return frame.NotFound
	case sdk.ReasonQueueFull, sdk.ReasonStoreFull, sdk.ReasonOutOfMemory, sdk.ReasonPublicationFailure,
		sdk.ReasonTooManyConnections, sdk.ReasonTooManyConsumers, sdk.ReasonTransactionTooLarge:
		return frame.ResourceLimitExceeded
	case sdk.ReasonTooBigForQueue, sdk.ReasonTooBigForBroker, sdk.ReasonHeadersTooBig:
		return frame.MessageSizeExceeded
	case sdk.ReasonInUse, sdk.ReasonSubscriptionInUse, sdk.ReasonTakenOver:
		return frame.ResourceLocked
	case sdk.ReasonQueueDeleted:
		return frame.ResourceDeleted
	case sdk.ReasonPutInhibited, sdk.ReasonGetInhibited, sdk.ReasonSubscribeInhibited, sdk.ReasonDurabilityNotAllowed:
		return frame.NotAllowed
	case sdk.ReasonSelectorSyntax, sdk.ReasonExpiryError, sdk.ReasonHeaderError, sdk.ReasonOptionsError,
		sdk.ReasonPropertyNameError, sdk.ReasonPropertyTypeError, sdk.ReasonSubscriptionNameError:
		return frame.InvalidField
	case sdk.ReasonConnectionBroken, sdk.ReasonBrokerStopping, sdk.ReasonBrokerUnavailable, sdk.ReasonConnectionStopped:
		return frame.ConnectionForced
	case sdk.ReasonUnexpected, sdk.ReasonObjectDamaged, sdk.ReasonSelectionUnavailable:
		return frame.InternalError
	}
	return frame.PreconditionFailed
}

// inDoubt reports whether work that failed with err may have been applied after all. No AMQP outcome says that, so the
// connection ends and leaves the delivery unsettled.
func inDoubt(err error) bool {
	reason := sdk.ReasonOf(err)
	return reason == sdk.ReasonUnexpected || conditionOf(reason) == frame.ConnectionForced
}

// report returns err as the client is told of it, or nil for nil.
func (c *connection) report(err error) *frame.Error {
	if err == nil {
		return nil
	}
	var told frame.Error
	if own, ok := errors.AsType[*frame.Error](err); ok {
		told = *own
	} else {
		reason := sdk.ReasonOf(err)
		told = frame.Error{Condition: conditionOf(reason), Description: err.Error(), Info: reasonInfo(reason, "")}
	}
	const restOfFrame, longest = 256, 2048
	if room := min(c.maxFrameSize-restOfFrame, longest); len(told.Description) > room {
		told.Description = told.Description[:room]
	}
	told.Description = strings.ToValidUTF8(told.Description, "")
	return &told
}

func reasonInfo(reason sdk.Reason, invalidField string) codec.Value {
	return codec.Encode(func(w *codec.Writer) {
		w.Map()
		w.Symbol("reason-code")
		w.Int(int32(reason))
		if invalidField != "" {
			w.Symbol("invalid-field")
			w.Symbol(invalidField)
		}
		w.End()
	})
}

// fail ends the connection after the present turn. The first cause counts.
func (c *connection) fail(cause error) { c.ended = cmp.Or(c.ended, cause) }
