package sdk

// The properties by which a sender asks something of the broker.
const (
	// GroupProperty is a string that names a message's group. A group goes to one consumer at a time, in order.
	GroupProperty = "JMSXGroupID"
	// GroupSequenceProperty closes the group if it is -1, and LastInGroupProperty if it is true.
	GroupSequenceProperty = "JMSXGroupSeq"
	LastInGroupProperty   = "JMS_IBM_Last_Msg_In_Group"
	// DuplicateProperty makes it safe to send a message again. A destination takes each of a user's values once within the
	// broker's duplicate window.
	DuplicateProperty = "_AMQ_DUPL_ID"
	// RetainProperty, if it is 1, stands for [Message.Retain]. Only an interceptor's copy has it, to pass on.
	RetainProperty = "JMS_IBM_Retain"
)

// The properties that the broker gives to one copy of a message.
const (
	// MissedProperty is on a subscriber's next message after some that were published for it have been skipped or dead-lettered.
	// It is an int64 that counts them.
	MissedProperty = "JMS_GraftMQ_Missed"
	// LevelProperty is on an interceptor's copy. It is an int64: the SUBLEVEL that took it, and so one above the [Send.Level] to pass it on at.
	LevelProperty = "MQPubLevel"
	// OriginProperty is [Message.Origin], in the protocols that have no field for that.
	OriginProperty = "JMS_GraftMQ_Origin"

	// These are [Message.DeadLetter], for selectors and for JMS. The reason is an int64.
	DeadLetterReasonProperty       = "JMS_GraftMQ_DeadLetterReason"
	DeadLetterQueueProperty        = "JMS_GraftMQ_DeadLetterQueue"
	DeadLetterSubscriptionProperty = "JMS_GraftMQ_DeadLetterSubscription"
)

// SetByBroker reports whether only a broker may give a message the property of that name. It drops a sender's, so that
// a receiver can trust them, and a message can be passed on as it came.
func SetByBroker(property string) bool {
	switch property {
	case "JMSXUserID", "JMSXAppID", "JMSXDeliveryCount",
		"MQIsRetained", "MQSubUserData", LevelProperty, "MQTopicString", "MQTransitTo",
		"mqps.Ret", "mqps.Sud", "mqps.Pbl", "mqps.Top", MissedProperty, OriginProperty,
		DeadLetterReasonProperty, DeadLetterQueueProperty, DeadLetterSubscriptionProperty:
		return true
	}
	return false
}
