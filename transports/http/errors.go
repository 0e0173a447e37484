package rest

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/http"

	"github.com/graftmq/graftmq/sdk"
)

const (
	// completionFailed is MQCC_FAILED.
	completionFailed = 2
	otherFailure     = "MQWB0303E"
)

// A refusal is an error whose status, or message id, does not follow from its reason.
type refusal struct {
	status int
	id     string
	cause  error
}

func refuse(status int, reason sdk.Reason, format string, args ...any) error {
	return &refusal{status: status, cause: sdk.Errorf(reason, format, args...)}
}

func (r *refusal) Error() string { return r.cause.Error() }
func (r *refusal) Unwrap() error { return r.cause }

func statusOf(reason sdk.Reason) int {
	switch reason {
	case sdk.ReasonNotAuthorized, sdk.ReasonIdentityMismatch, sdk.ReasonReservedTopic, sdk.ReasonDurabilityNotAllowed:
		return http.StatusForbidden
	case sdk.ReasonUnknownObject, sdk.ReasonUnknownAliasTarget, sdk.ReasonUnknownRemoteBroker, sdk.ReasonWrongBroker,
		sdk.ReasonNoSubscription, sdk.ReasonQueueDeleted:
		return http.StatusNotFound
	case sdk.ReasonPutInhibited, sdk.ReasonGetInhibited, sdk.ReasonSubscribeInhibited:
		return http.StatusMethodNotAllowed
	case sdk.ReasonInUse, sdk.ReasonSubscriptionInUse, sdk.ReasonTakenOver, sdk.ReasonTopicNotAlterable,
		sdk.ReasonSelectorNotAlterable, sdk.ReasonLevelNotAlterable, sdk.ReasonDurabilityNotAlterable:
		return http.StatusConflict
	case sdk.ReasonTooBigForBroker, sdk.ReasonTooBigForQueue, sdk.ReasonHeadersTooBig:
		return http.StatusRequestEntityTooLarge
	case sdk.ReasonQueueFull, sdk.ReasonStoreFull, sdk.ReasonOutOfMemory, sdk.ReasonNotRetained, sdk.ReasonPublicationFailure,
		sdk.ReasonTooManyConnections, sdk.ReasonTooManyConsumers, sdk.ReasonConnectionStopped, sdk.ReasonPointUnavailable:
		return http.StatusServiceUnavailable
	case sdk.ReasonUnexpected, sdk.ReasonObjectDamaged:
		return http.StatusInternalServerError
	}
	if reason.Retryable() {
		return http.StatusServiceUnavailable
	}
	return http.StatusBadRequest
}

// messageIDs are IBM's, for the failures that it has one for. The others share otherFailure.
var messageIDs = map[sdk.Reason]string{
	sdk.ReasonWrongBroker:   "MQWB0009E",
	sdk.ReasonNotAuthorized: "MQWB0103E",
	sdk.ReasonHeaderError:   "MQWB0302E",
}

type errorBody struct {
	Error [1]errorEntry `json:"error"`
}

type errorEntry struct {
	Type string `json:"type"`
	// IBM's servers send msgId, and its manual says messageId.
	MsgID          string     `json:"msgId"`
	MessageID      string     `json:"messageId"`
	Message        string     `json:"message"`
	Explanation    string     `json:"explanation"`
	Action         string     `json:"action"`
	CompletionCode int        `json:"completionCode"`
	ReasonCode     sdk.Reason `json:"reasonCode"`
}

func describeError(err error) (status int, body errorBody) {
	// Had the client gone, nobody would read this.
	if errors.Is(err, context.Canceled) {
		err = sdk.Errorf(sdk.ReasonBrokerStopping, "the request was given up; if it changes something, that may or may not have happened")
	}
	reason := sdk.ReasonOf(err)
	status, id := statusOf(reason), messageIDs[reason]
	if r, ok := errors.AsType[*refusal](err); ok {
		status, id = r.status, cmp.Or(r.id, id)
	}
	action := "Correct what the message names, and send the request again."
	switch status {
	case http.StatusUnauthorized:
		id, action = "MQWB0104E", "Log in with HTTP Basic authentication or a client certificate."
	case http.StatusUnsupportedMediaType:
		id = "MQWB0306E"
	case http.StatusServiceUnavailable:
		action = "Send the request again later."
	}
	id = cmp.Or(id, otherFailure)
	return status, errorBody{[1]errorEntry{{
		Type: "rest", MsgID: id, MessageID: id, Message: id + ": " + err.Error(), Explanation: reason.Meaning(), Action: action,
		CompletionCode: completionFailed, ReasonCode: reason,
	}}}
}

func (x *exchange) writeError(err error) {
	status, body := describeError(err)
	if status == http.StatusUnauthorized {
		x.Header().Set("WWW-Authenticate", `Basic realm="GraftMQ", charset="UTF-8"`)
		x.Header().Add("WWW-Authenticate", `Bearer realm="GraftMQ"`)
	}
	x.Header().Set("Content-Type", jsonType)
	x.WriteHeader(status)
	_ = writeJSON(x, body) // There is nobody left to tell.
}

const jsonType = "application/json; charset=utf-8"

// writeJSON writes one line. It leaves < and > alone, since selectors are full of them.
func writeJSON(w io.Writer, value any) error {
	encoder := json.NewEncoder(w)
	encoder.SetEscapeHTML(false)
	return encoder.Encode(value)
}
