package field

import (
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/graftmq/graftmq/sdk"
	"github.com/graftmq/graftmq/selectors/internal/value"
)

// The prefixes of the header names in MQ's message descriptor and in the extended engine.
const (
	MQMD = "Root.MQMD."
	Msg  = "msg."
)

type header struct {
	names []string
	kind  value.Kind // of every value but null, or Null if it varies
	read  func(m *message) value.Value
}

type message = sdk.Message

func named(names string, kind value.Kind, read func(m *message) value.Value) *header {
	return &header{names: strings.Fields(names), kind: kind, read: read}
}

var headers = []*header{
	named("MQTopicString mqps.Top msg.topic", value.String, func(m *message) value.Value { return text(m.Topic) }),
	named("JMSMessageID msg.id", value.String, func(m *message) value.Value { return text(value.View(m.ID)) }),
	named("JMSCorrelationID msg.correlation_id", value.String, func(m *message) value.Value { return text(value.View(m.CorrelationID)) }),
	named("JMSType msg.type", value.String, func(m *message) value.Value { return text(m.Type) }),
	named("msg.content_type", value.String, func(m *message) value.Value { return text(m.ContentType) }),
	named("JMSPriority Root.MQMD.Priority msg.priority", value.Int, func(m *message) value.Value { return value.OfInt(int64(m.Priority)) }),
	named("msg.persistent", value.Bool, func(m *message) value.Value { return value.OfBool(m.Persistent) }),
	named("JMSDeliveryMode", value.String, func(m *message) value.Value {
		return either(m.Persistent, value.OfString("PERSISTENT"), value.OfString("NON_PERSISTENT"))
	}),
	named("Root.MQMD.Persistence", value.Int, func(m *message) value.Value { return either(m.Persistent, value.OfInt(1), value.OfInt(0)) }),
	named("JMSTimestamp msg.timestamp", value.Int, timeSent),
	named("JMSExpiration msg.expires_at", value.Int, func(m *message) value.Value { return millis(m.ExpiresAt) }),
	named("JMSDeliveryTime msg.deliver_at", value.Int, func(m *message) value.Value { return millis(m.DeliverAt) }),
	named("Root.MQMD.Expiry", value.Int, func(m *message) value.Value {
		const unlimited, tenth = -1, 100 * time.Millisecond
		return either(m.ExpiresAt.IsZero(), value.OfInt(unlimited), value.OfInt(int64(m.ExpiresAt.Sub(m.Timestamp)/tenth)))
	}),
	named("Root.MQMD.PutDate", value.String, func(m *message) value.Value { return text(m.Timestamp.UTC().Format("20060102")) }),
	named("Root.MQMD.PutTime", value.String, func(m *message) value.Value {
		return text(strings.Replace(m.Timestamp.UTC().Format("150405.00"), ".", "", 1))
	}),
	named("JMSRedelivered", value.Bool, func(m *message) value.Value { return value.OfBool(redelivered(m)) }),
	named("JMSXDeliveryCount", value.Int, func(m *message) value.Value {
		return either(redelivered(m), value.OfInt(int64(max(m.BackoutCount, 1))+1), value.OfInt(1))
	}),
	named("Root.MQMD.BackoutCount JMS_IBM_MQMD_BackoutCount msg.backout_count", value.Int, func(m *message) value.Value { return value.OfInt(int64(m.BackoutCount)) }),
	named("JMSXUserID Root.MQMD.UserIdentifier JMS_IBM_MQMD_UserIdentifier msg.user", value.String, func(m *message) value.Value { return text(m.User) }),
	named("JMSXAppID Root.MQMD.PutApplName JMS_IBM_MQMD_PutApplName msg.application", value.String, func(m *message) value.Value { return text(m.Application) }),
	named("Root.MQMD.ApplIdentityData msg.app_identity", value.String, func(m *message) value.Value { return text(m.AppIdentity) }),
	named("Root.MQMD.AccountingToken msg.accounting_token", value.Bytes, func(m *message) value.Value { return binary(m.AccountingToken) }),
	named("Root.MQMD.MsgId", value.Bytes, func(m *message) value.Value { return binary(m.ID) }),
	named("Root.MQMD.CorrelId", value.Bytes, func(m *message) value.Value { return binary(m.CorrelationID) }),
	named("Root.MQMD.ReplyToQ msg.reply_queue", value.String, func(m *message) value.Value { return text(m.ReplyTo.Queue) }),
	named("Root.MQMD.ReplyToQMgr", value.String, func(m *message) value.Value {
		return either(m.ReplyTo.Queue != "" && m.ReplyTo.Broker == "", text(m.Origin), text(m.ReplyTo.Broker))
	}),
	named("msg.reply_broker", value.String, func(m *message) value.Value { return text(m.ReplyTo.Broker) }),
	named("msg.reply_topic", value.String, func(m *message) value.Value { return text(m.ReplyTo.Topic) }),
	named(sdk.OriginProperty+" msg.origin", value.String, func(m *message) value.Value { return text(m.Origin) }),
	named("MQIsRetained mqps.Ret msg.retained", value.Bool, func(m *message) value.Value { return value.OfBool(m.Retained) }),
	named("Root.MQMD.GroupId", value.Bytes, func(m *message) value.Value {
		group, _ := m.Properties["JMSXGroupID"].(string)
		return either(group == "", value.Value{}, value.OfString(group).AsBytes())
	}),
	named("Root.MQMD.MsgSeqNumber", value.Null, sentOr("JMSXGroupSeq", always(value.OfInt(1)))),
	named("Root.MQMD.MsgType JMS_IBM_MsgType", value.Null, sentOr("JMS_IBM_MsgType", func(m *message) value.Value {
		const request, datagram = 1, 8
		return either(m.ReplyTo.Queue != "", value.OfInt(request), value.OfInt(datagram))
	})),
	named("Root.MQMD.Feedback JMS_IBM_Feedback", value.Null, sentOr("JMS_IBM_Feedback", always(value.OfInt(0)))),
}

func redelivered(m *message) bool { return m.Redelivered || m.BackoutCount > 0 }

// timeSent is the time that a receiver sees: the sender's own if it gave one, and otherwise the broker's.
func timeSent(m *message) value.Value {
	if digits := m.Annotations[sdk.SenderTime]; len(digits) > 0 {
		if sent, err := strconv.ParseInt(value.View(digits), 10, 64); err == nil {
			return value.OfInt(sent)
		}
	}
	return millis(m.Timestamp)
}

var headersByName = func() map[string]*header {
	byName := map[string]*header{}
	for _, h := range append(slices.Clip(headers), absent) {
		for _, name := range h.names {
			byName[name] = h
		}
	}
	addSynonyms(byName)
	return byName
}()

// Header returns the header that has the given name, such as JMSType or msg.type.
func Header(name string) (Field, bool) {
	h, ok := headersByName[name]
	return Field{Place: InHeaders, header: h}, ok
}

// HeaderNames lists the header names that start with prefix, without it.
func HeaderNames(prefix string) []string {
	var names []string
	for _, h := range headers {
		for _, name := range h.names {
			if rest, ok := strings.CutPrefix(name, prefix); ok {
				names = append(names, rest)
			}
		}
	}
	slices.Sort(names)
	return names
}

// IsID reports whether f is the message id or the correlation id, read as a string.
func (f Field) IsID() bool {
	return f.header == headersByName["JMSMessageID"] || f.header == headersByName["JMSCorrelationID"] || f.header == headersByName["jms.Cid"]
}

// Kind is the type that f has in every message that has it, or Null if the message decides.
func (f Field) Kind() value.Kind {
	if f.header == nil {
		return value.Null
	}
	return f.header.kind
}

func either(condition bool, yes, no value.Value) value.Value {
	if condition {
		return yes
	}
	return no
}

func text(s string) value.Value   { return either(s == "", value.Value{}, value.OfString(s)) }
func binary(b []byte) value.Value { return either(len(b) == 0, value.Value{}, value.OfBytes(b)) }

func millis(t time.Time) value.Value {
	return either(t.IsZero(), value.OfInt(0), value.OfInt(t.UnixMilli()))
}
