package queued

import (
	"cmp"
	"fmt"

	"github.com/graftmq/graftmq/internal/validate"
	"github.com/graftmq/graftmq/sdk"
)

// The reason codes that only a response has.
const (
	reasonCommand           sdk.Reason = 2336
	reasonProperty          sdk.Reason = 2337
	reasonDuplicateProperty sdk.Reason = 2338
	reasonMissingProperty   sdk.Reason = 2339
	reasonTopic             sdk.Reason = 3072
	reasonNotRegistered     sdk.Reason = 3073
	reasonBrokerName        sdk.Reason = 3074
	reasonQueueName         sdk.Reason = 3076
	reasonNoRetained        sdk.Reason = 3077
	reasonCorrelationID     sdk.Reason = 3080
	reasonUnknownStream     sdk.Reason = 3082
	reasonRegOpt            sdk.Reason = 3083
	reasonPubOpt            sdk.Reason = 3084
	reasonDelOpt            sdk.Reason = 3087
	reasonFilter            sdk.Reason = 3150
	reasonWrongUser         sdk.Reason = 3151
	reasonDuplicate         sdk.Reason = 3152
	reasonSubName           sdk.Reason = 3153
	reasonSubPoint          sdk.Reason = 3309
)

var reasonNames = map[sdk.Reason]string{
	reasonCommand:           "MQRC_RFH_COMMAND_ERROR",
	reasonProperty:          "MQRC_RFH_PARM_ERROR",
	reasonDuplicateProperty: "MQRC_RFH_DUPLICATE_PARM",
	reasonMissingProperty:   "MQRC_RFH_PARM_MISSING",
	reasonTopic:             "MQRCCF_TOPIC_ERROR",
	reasonNotRegistered:     "MQRCCF_NOT_REGISTERED",
	reasonBrokerName:        "MQRCCF_Q_MGR_NAME_ERROR",
	reasonQueueName:         "MQRCCF_Q_NAME_ERROR",
	reasonNoRetained:        "MQRCCF_NO_RETAINED_MSG",
	reasonCorrelationID:     "MQRCCF_CORREL_ID_ERROR",
	reasonUnknownStream:     "MQRCCF_UNKNOWN_STREAM",
	reasonRegOpt:            "MQRCCF_REG_OPTIONS_ERROR",
	reasonPubOpt:            "MQRCCF_PUB_OPTIONS_ERROR",
	reasonDelOpt:            "MQRCCF_DEL_OPTIONS_ERROR",
	reasonFilter:            "MQRCCF_FILTER_ERROR",
	reasonWrongUser:         "MQRCCF_WRONG_USER",
	reasonDuplicate:         "MQRCCF_DUPLICATE_SUBSCRIPTION",
	reasonSubName:           "MQRCCF_SUB_NAME_ERROR",
	reasonSubPoint:          "MQRCCF_SUBSCRIPTION_POINT_ERR",
}

// responseReasons replace the broker's reasons where the queued interface has its own.
var responseReasons = map[sdk.Reason]sdk.Reason{
	sdk.ReasonTopicStringError: reasonTopic,
	sdk.ReasonNoSubscription:   reasonNotRegistered,
	sdk.ReasonNoRetained:       reasonNoRetained,
	sdk.ReasonSelectorSyntax:   reasonFilter,
	sdk.ReasonIdentityMismatch: reasonWrongUser,
}

func reasonOf(err error) sdk.Reason {
	return cmp.Or(responseReasons[sdk.ReasonOf(err)], sdk.ReasonOf(err))
}

// describe words an error as [sdk.Error] does.
func describe(err error) string {
	reason := reasonOf(err)
	return fmt.Sprintf("%s (%d): %s", cmp.Or(reasonNames[reason], reason.Name()), int(reason), validate.Detail(err))
}

// isTransient reports whether the same command may succeed later with no definition changed.
func isTransient(err error) bool {
	switch sdk.ReasonOf(err) {
	case sdk.ReasonPublicationFailure, sdk.ReasonQueueFull, sdk.ReasonNotRetained, sdk.ReasonOutOfMemory, sdk.ReasonPointUnavailable, sdk.ReasonSubscriptionInUse:
		return true
	}
	return isOutage(err)
}

// isOutage picks out the failures that are the broker's, and that every publication would meet alike.
func isOutage(err error) bool {
	reason := sdk.ReasonOf(err)
	return reason == sdk.ReasonStoreFull || reason == sdk.ReasonSelectionUnavailable
}
