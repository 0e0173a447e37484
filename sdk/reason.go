package sdk

import (
	"maps"
	"slices"
)

// A Reason says why something failed, by IBM MQ's number for it. A Reason is itself an error, so
// errors.Is(err, sdk.ReasonQueueFull) tests for one.
type Reason int

// The reason codes. [Reason.Meaning] explains each.
const (
	ReasonNone                     Reason = 0
	ReasonAliasTargetType          Reason = 2001
	ReasonBackedOut                Reason = 2003
	ReasonConnectionBroken         Reason = 2009
	ReasonExpiryError              Reason = 2013
	ReasonGetInhibited             Reason = 2016
	ReasonTooManyConsumers         Reason = 2017
	ReasonSessionClosed            Reason = 2018
	ReasonUnknownHandle            Reason = 2019
	ReasonTransactionTooLarge      Reason = 2024
	ReasonTooManyConnections       Reason = 2025
	ReasonHeaderError              Reason = 2026
	ReasonMissingReplyTo           Reason = 2027
	ReasonTooBigForQueue           Reason = 2030
	ReasonTooBigForBroker          Reason = 2031
	ReasonNoMessage                Reason = 2033
	ReasonNotAuthorized            Reason = 2035
	ReasonInUse                    Reason = 2042
	ReasonOptionsError             Reason = 2046
	ReasonPriorityError            Reason = 2050
	ReasonPutInhibited             Reason = 2051
	ReasonQueueDeleted             Reason = 2052
	ReasonQueueFull                Reason = 2053
	ReasonQueueNotEmpty            Reason = 2055
	ReasonQueueTypeError           Reason = 2057
	ReasonWrongBroker              Reason = 2058
	ReasonBrokerUnavailable        Reason = 2059
	ReasonReportOptions            Reason = 2061
	ReasonOutOfMemory              Reason = 2071
	ReasonNoTransaction            Reason = 2072
	ReasonUnknownAliasTarget       Reason = 2082
	ReasonUnknownObject            Reason = 2085
	ReasonUnknownRemoteBroker      Reason = 2087
	ReasonTransmissionQueueUsage   Reason = 2092
	ReasonObjectDamaged            Reason = 2101
	ReasonNameError                Reason = 2152
	ReasonBrokerStopping           Reason = 2162
	ReasonPointUnavailable         Reason = 2189
	ReasonStoreFull                Reason = 2192
	ReasonUnexpected               Reason = 2195
	ReasonUnknownTransmissionQueue Reason = 2196
	ReasonTakenOver                Reason = 2202
	ReasonConnectionStopped        Reason = 2203
	ReasonBackoutThreshold         Reason = 2362
	ReasonTopicStringError         Reason = 2425
	ReasonNoSubscription           Reason = 2428
	ReasonSubscriptionInUse        Reason = 2429
	ReasonSubscriptionExists       Reason = 2432
	ReasonIdentityMismatch         Reason = 2434
	ReasonDurabilityNotAllowed     Reason = 2436
	ReasonNoRetained               Reason = 2437
	ReasonSubscriptionNameError    Reason = 2440
	ReasonPropertyNameError        Reason = 2442
	ReasonSelectorSyntax           Reason = 2459
	ReasonPropertyTypeError        Reason = 2473
	ReasonHeadersTooBig            Reason = 2478
	ReasonNotRetained              Reason = 2479
	ReasonPublicationFailure       Reason = 2502
	ReasonSubscribeInhibited       Reason = 2503
	ReasonDurabilityNotAlterable   Reason = 2509
	ReasonTopicNotAlterable        Reason = 2510
	ReasonLevelNotAlterable        Reason = 2512
	ReasonInvalidDestination       Reason = 2522
	ReasonSelectorNotAlterable     Reason = 2524
	ReasonChannelUnavailable       Reason = 2537
	ReasonChannelConfig            Reason = 2539
	ReasonUnknownChannel           Reason = 2540
	ReasonNoSubscribers            Reason = 2550
	ReasonSelectionUnavailable     Reason = 2551
	ReasonContentError             Reason = 2554
	ReasonReservedTopic            Reason = 2598
	ReasonCommandFailed            Reason = 3008
	ReasonClusterNameConflict      Reason = 3088
	ReasonRepositoryNameConflict   Reason = 3089
	ReasonClusterQueueUsage        Reason = 3090
	ReasonTopicStringExists        Reason = 3300
	ReasonClusterTopicsDisabled    Reason = 3359
	ReasonClusterTopicExists       Reason = 3360
	ReasonClusterTopicConflict     Reason = 3368
	ReasonObjectExists             Reason = 4001
	ReasonWrongObjectType          Reason = 4002
	ReasonAttributeError           Reason = 4005
)

var reasons = map[Reason]struct{ name, meaning string }{
	ReasonNone:                     {"MQRC_NONE", "Nothing went wrong."},
	ReasonAliasTargetType:          {"MQRC_ALIAS_BASE_Q_TYPE_ERROR", "An alias names another alias or a model queue."},
	ReasonBackedOut:                {"MQRC_BACKED_OUT", "The transaction was not applied."},
	ReasonConnectionBroken:         {"MQRC_CONNECTION_BROKEN", "The session was lost. What it had not yet heard back about may or may not have happened."},
	ReasonExpiryError:              {"MQRC_EXPIRY_ERROR", "An expiry or delay is negative, or the message would expire before it is due."},
	ReasonGetInhibited:             {"MQRC_GET_INHIBITED", "The queue has GET(DISABLED)."},
	ReasonTooManyConsumers:         {"MQRC_HANDLE_NOT_AVAILABLE", "The session has as many consumers and subscriptions as MAXHANDS allows, or the broker as many subscriptions as it allows."},
	ReasonSessionClosed:            {"MQRC_HCONN_ERROR", "The session was closed by its own client."},
	ReasonUnknownHandle:            {"MQRC_HOBJ_ERROR", "The session has no such consumer or unsettled delivery."},
	ReasonTransactionTooLarge:      {"MQRC_SYNCPOINT_LIMIT_REACHED", "The transaction has more messages than MAXUMSGS, or too many bytes."},
	ReasonTooManyConnections:       {"MQRC_MAX_CONNS_LIMIT_REACHED", "The broker has as many sessions as it allows, or too many logins are waiting after wrong passwords."},
	ReasonHeaderError:              {"MQRC_MD_ERROR", "A message header is not valid."},
	ReasonMissingReplyTo:           {"MQRC_MISSING_REPLY_TO_Q", "The message asks for a report, and has no reply queue."},
	ReasonReportOptions:            {"MQRC_REPORT_OPTIONS_ERROR", "A JMS_IBM_Report property has a value that is not one of MQ's."},
	ReasonTooBigForQueue:           {"MQRC_MSG_TOO_BIG_FOR_Q", "The body is longer than the queue's MAXMSGL."},
	ReasonTooBigForBroker:          {"MQRC_MSG_TOO_BIG_FOR_Q_MGR", "The body is longer than the broker's MAXMSGL."},
	ReasonNoMessage:                {"MQRC_NO_MSG_AVAILABLE", "No message is waiting."},
	ReasonNotAuthorized:            {"MQRC_NOT_AUTHORIZED", "The login was refused, or the user lacks a right."},
	ReasonInUse:                    {"MQRC_OBJECT_IN_USE", "The queue or client id is in use in a way that excludes this."},
	ReasonOptionsError:             {"MQRC_OPTIONS_ERROR", "The options contradict each other or are out of range."},
	ReasonPriorityError:            {"MQRC_PRIORITY_ERROR", "The priority is not between 0 and 9."},
	ReasonPutInhibited:             {"MQRC_PUT_INHIBITED", "The queue has PUT(DISABLED), or the topic PUB(DISABLED)."},
	ReasonQueueDeleted:             {"MQRC_Q_DELETED", "The queue was deleted while in use."},
	ReasonQueueFull:                {"MQRC_Q_FULL", "The queue is at MAXDEPTH, or at its share of the room for non-persistent messages."},
	ReasonQueueNotEmpty:            {"MQRC_Q_NOT_EMPTY", "The queue still holds messages."},
	ReasonQueueTypeError:           {"MQRC_Q_TYPE_ERROR", "That type of queue cannot be used in this way."},
	ReasonWrongBroker:              {"MQRC_Q_MGR_NAME_ERROR", "The broker has another name than the one asked for."},
	ReasonBrokerUnavailable:        {"MQRC_Q_MGR_NOT_AVAILABLE", "No broker answers, or it is still starting."},
	ReasonOutOfMemory:              {"MQRC_STORAGE_NOT_AVAILABLE", "A memory limit of the broker has been reached."},
	ReasonNoTransaction:            {"MQRC_SYNCPOINT_NOT_AVAILABLE", "A transaction settles a message from a queue point whose broker is of too early a release to take part."},
	ReasonUnknownAliasTarget:       {"MQRC_UNKNOWN_ALIAS_BASE_Q", "The alias names a queue or topic object that does not exist."},
	ReasonUnknownObject:            {"MQRC_UNKNOWN_OBJECT_NAME", "No object has that name."},
	ReasonUnknownRemoteBroker:      {"MQRC_UNKNOWN_REMOTE_Q_MGR", "There is no route to the other broker."},
	ReasonTransmissionQueueUsage:   {"MQRC_XMIT_Q_USAGE_ERROR", "What is named as a transmission queue is not a local queue with USAGE(XMITQ)."},
	ReasonObjectDamaged:            {"MQRC_OBJECT_DAMAGED", "Stored data failed its checks."},
	ReasonNameError:                {"MQRC_OBJECT_NAME_ERROR", "The name is not a valid object name."},
	ReasonBrokerStopping:           {"MQRC_Q_MGR_STOPPING", "The broker is shutting down."},
	ReasonPointUnavailable:         {"MQRC_CLUSTER_RESOLUTION_ERROR", "A point of a partitioned queue is out of reach, or the alias or client is limited to points that do not exist."},
	ReasonStoreFull:                {"MQRC_STORAGE_MEDIUM_FULL", "The store has no room. Consumers can still drain it."},
	ReasonUnexpected:               {"MQRC_UNEXPECTED_ERROR", "A failure that has no reason code of its own."},
	ReasonUnknownTransmissionQueue: {"MQRC_UNKNOWN_XMIT_Q", "The transmission queue does not exist."},
	ReasonTakenOver:                {"MQRC_CONNECTION_QUIESCING", "Another connection took over this client id."},
	ReasonConnectionStopped:        {"MQRC_CONNECTION_STOPPING", "An administrator ended the session."},
	ReasonBackoutThreshold:         {"MQRC_BACKOUT_THRESHOLD_REACHED", "Consumers returned the message BOTHRESH times, or rejected it."},
	ReasonTopicStringError:         {"MQRC_TOPIC_STRING_ERROR", "The topic string is empty, too long, not UTF-8, or misuses a wildcard."},
	ReasonNoSubscription:           {"MQRC_NO_SUBSCRIPTION", "No subscription has that name, or it has ended."},
	ReasonSubscriptionInUse:        {"MQRC_SUBSCRIPTION_IN_USE", "A consumer is attached to the subscription."},
	ReasonSubscriptionExists:       {"MQRC_SUB_ALREADY_EXISTS", "A subscription already has that name."},
	ReasonIdentityMismatch:         {"MQRC_IDENTITY_MISMATCH", "The subscription or client id belongs to another user."},
	ReasonDurabilityNotAllowed:     {"MQRC_DURABILITY_NOT_ALLOWED", "The topic has DURSUB(NO)."},
	ReasonNoRetained:               {"MQRC_NO_RETAINED_MSG", "No retained publication matches."},
	ReasonSubscriptionNameError:    {"MQRC_SUB_NAME_ERROR", "The subscription's name is missing, too long or not UTF-8."},
	ReasonPropertyNameError:        {"MQRC_PROPERTY_NAME_ERROR", "A property's name is empty or not UTF-8."},
	ReasonSelectorSyntax:           {"MQRC_SELECTOR_SYNTAX_ERROR", "No engine accepts the selector."},
	ReasonPropertyTypeError:        {"MQRC_PROPERTY_TYPE_ERROR", "A property is not a UTF-8 string, int64, float64, bool or byte string."},
	ReasonHeadersTooBig:            {"MQRC_PROPERTIES_TOO_BIG", "Headers and properties together exceed 1 MiB."},
	ReasonNotRetained:              {"MQRC_PUT_NOT_RETAINED", "Retained publications have used up their share of memory."},
	ReasonPublicationFailure:       {"MQRC_PUBLICATION_FAILURE", "A subscription that PMSGDLV or NPMSGDLV insists on could not take its copy, so none did."},
	ReasonSubscribeInhibited:       {"MQRC_SUB_INHIBITED", "The topic has SUB(DISABLED)."},
	ReasonDurabilityNotAlterable:   {"MQRC_DURABILITY_NOT_ALTERABLE", "The subscription exists with another lifetime."},
	ReasonTopicNotAlterable:        {"MQRC_TOPIC_NOT_ALTERABLE", "The subscription exists with another topic."},
	ReasonLevelNotAlterable:        {"MQRC_SUBLEVEL_NOT_ALTERABLE", "The subscription exists with another level."},
	ReasonInvalidDestination:       {"MQRC_INVALID_DESTINATION", "The queue cannot be a subscription's destination, or is reached only through its subscription."},
	ReasonSelectorNotAlterable:     {"MQRC_SELECTOR_NOT_ALTERABLE", "The subscription exists with another selector."},
	ReasonChannelUnavailable:       {"MQRC_CHANNEL_NOT_AVAILABLE", "The channel is stopped, or its far end does not answer."},
	ReasonChannelConfig:            {"MQRC_CHANNEL_CONFIG_ERROR", "The two ends of a channel disagree about its type, their names or its sequence number."},
	ReasonUnknownChannel:           {"MQRC_UNKNOWN_CHANNEL_NAME", "The far end has no channel of that name."},
	ReasonNoSubscribers:            {"MQRC_NO_SUBS_MATCHED", "A warning: the publication was accepted, and no subscription took it."},
	ReasonSelectionUnavailable:     {"MQRC_SELECTION_NOT_AVAILABLE", "A selector engine is down or not installed. Nothing was delivered; try again."},
	ReasonContentError:             {"MQRC_CONTENT_ERROR", "A selector could not be evaluated for this message, as when it went over its cost limit."},
	ReasonReservedTopic:            {"MQRC_ADMIN_TOPIC_STRING_ERROR", "Only the broker publishes under $SYS/MQ."},
	ReasonCommandFailed:            {"MQRCCF_COMMAND_FAILED", "An administrative command failed."},
	ReasonClusterNameConflict:      {"MQRCCF_CLUSTER_NAME_CONFLICT", "An object has both CLUSTER and CLUSNL."},
	ReasonRepositoryNameConflict:   {"MQRCCF_REPOS_NAME_CONFLICT", "The broker has both REPOS and REPOSNL."},
	ReasonClusterQueueUsage:        {"MQRCCF_CLUSTER_Q_USAGE_ERROR", "A transmission queue cannot be in a cluster."},
	ReasonTopicStringExists:        {"MQRCCF_TOPICSTR_ALREADY_EXISTS", "Another topic object has that topic string."},
	ReasonClusterTopicsDisabled:    {"MQRCCF_PSCLUS_DISABLED_TOPDEF", "The broker, or its cluster's full repositories, have PSCLUS(DISABLED)."},
	ReasonClusterTopicExists:       {"MQRCCF_PSCLUS_TOPIC_EXISTS", "PSCLUS cannot be disabled while a cluster topic depends on the broker."},
	ReasonClusterTopicConflict:     {"MQRCCF_CLUSTER_TOPIC_CONFLICT", "A cluster topic on, above or below has another CLROUTE, or one of that name another topic string."},
	ReasonObjectExists:             {"MQRCCF_OBJECT_ALREADY_EXISTS", "An object of that kind already has the name."},
	ReasonWrongObjectType:          {"MQRCCF_OBJECT_WRONG_TYPE", "The name belongs to another type of queue or channel."},
	ReasonAttributeError:           {"MQRCCF_ATTR_VALUE_ERROR", "An attribute's value is not valid, or the attribute cannot be altered."},
}

// Reasons lists every reason code in ascending order.
func Reasons() []Reason { return slices.Sorted(maps.Keys(reasons)) }

// Name is MQ's constant for r, such as "MQRC_Q_FULL".
func (r Reason) Name() string {
	if known, ok := reasons[r]; ok {
		return known.name
	}
	return "MQRC_UNKNOWN"
}

// Meaning explains r in a sentence or two.
func (r Reason) Meaning() string { return reasons[r].meaning }

// Retryable reports whether the same request may succeed later with nothing changed.
func (r Reason) Retryable() bool {
	return r == ReasonConnectionBroken || r == ReasonBrokerUnavailable || r == ReasonBrokerStopping ||
		r == ReasonSelectionUnavailable
}
