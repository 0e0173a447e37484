package field

import (
	"slices"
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
	read  func(m *message) value.Value
}

type message = sdk.Message

func named(names string, read func(m *message) value.Value) *header {
	return &header{names: strings.Fields(names), read: read}
}

var headers = []*header{
	named("MQTopicString msg.topic", func(m *message) value.Value { return text(m.Topic) }),
	named("JMSMessageID msg.id", func(m *message) value.Value { return text(value.View(m.ID)) }),
	named("JMSCorrelationID msg.correlation_id", func(m *message) value.Value { return text(value.View(m.CorrelationID)) }),
	named("JMSType msg.type", func(m *message) value.Value { return text(m.Type) }),
	named("msg.content_type", func(m *message) value.Value { return text(m.ContentType) }),
	named("JMSPriority Root.MQMD.Priority msg.priority", func(m *message) value.Value { return value.OfInt(int64(m.Priority)) }),
	named("msg.persistent", func(m *message) value.Value { return value.OfBool(m.Persistent) }),
	named("JMSDeliveryMode", func(m *message) value.Value {
		return either(m.Persistent, value.OfString("PERSISTENT"), value.OfString("NON_PERSISTENT"))
	}),
	named("Root.MQMD.Persistence", func(m *message) value.Value { return either(m.Persistent, value.OfInt(1), value.OfInt(0)) }),
	named("JMSTimestamp msg.timestamp", func(m *message) value.Value { return millis(m.Timestamp) }),
	named("JMSExpiration msg.expires_at", func(m *message) value.Value { return millis(m.ExpiresAt) }),
	named("JMSDeliveryTime msg.deliver_at", func(m *message) value.Value { return millis(m.DeliverAt) }),
	named("Root.MQMD.Expiry", func(m *message) value.Value {
		const unlimited, tenth = -1, 100 * time.Millisecond
		return either(m.ExpiresAt.IsZero(), value.OfInt(unlimited), value.OfInt(int64(m.ExpiresAt.Sub(m.Timestamp)/tenth)))
	}),
	named("Root.MQMD.PutDate", func(m *message) value.Value { return text(m.Timestamp.UTC().Format("20060102")) }),
	named("Root.MQMD.PutTime", func(m *message) value.Value {
		return text(strings.Replace(m.Timestamp.UTC().Format("150405.00"), ".", "", 1))
	}),
	named("JMSRedelivered", func(m *message) value.Value { return value.OfBool(m.BackoutCount > 0) }),
	named("JMSXDeliveryCount", func(m *message) value.Value { return value.OfInt(int64(m.BackoutCount) + 1) }),
	named("Root.MQMD.BackoutCount msg.backout_count", func(m *message) value.Value { return value.OfInt(int64(m.BackoutCount)) }),
	named("JMSXUserID Root.MQMD.UserIdentifier msg.user", func(m *message) value.Value { return text(m.User) }),
	named("JMSXAppID Root.MQMD.PutApplName msg.application", func(m *message) value.Value { return text(m.Application) }),
	named("Root.MQMD.ApplIdentityData msg.app_identity", func(m *message) value.Value { return text(m.AppIdentity) }),
	named("Root.MQMD.AccountingToken msg.accounting_token", func(m *message) value.Value { return binary(m.AccountingToken) }),
	named("Root.MQMD.MsgId", func(m *message) value.Value { return binary(m.ID) }),
	named("Root.MQMD.CorrelId", func(m *message) value.Value { return binary(m.CorrelationID) }),
	named("Root.MQMD.ReplyToQ msg.reply_queue", func(m *message) value.Value { return text(m.ReplyTo.Queue) }),
	named("Root.MQMD.ReplyToQMgr msg.reply_broker", func(m *message) value.Value { return text(m.ReplyTo.Broker) }),
	named("msg.reply_topic", func(m *message) value.Value { return text(m.ReplyTo.Topic) }),
	named("msg.origin", func(m *message) value.Value { return text(m.Origin) }),
	named("MQIsRetained msg.retained", func(m *message) value.Value { return value.OfBool(m.Retained) }),
}

// absent are the fields of MQ's descriptor that a message lacks here. They are null rather than
// errors, so that definitions brought from MQ load.
var absent = named(`Root.MQMD.StrucId Root.MQMD.Version Root.MQMD.Report Root.MQMD.MsgType Root.MQMD.Feedback
	Root.MQMD.Encoding Root.MQMD.CodedCharSetId Root.MQMD.Format Root.MQMD.PutApplType Root.MQMD.ApplOriginData
	Root.MQMD.GroupId Root.MQMD.MsgSeqNumber Root.MQMD.Offset Root.MQMD.MsgFlags Root.MQMD.OriginalLength`,
	func(*message) value.Value { return value.Value{} })

var headersByName = func() map[string]*header {
	byName := map[string]*header{}
	for _, h := range append(slices.Clip(headers), absent) {
		for _, name := range h.names {
			byName[name] = h
		}
	}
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
	return f.header == headersByName["JMSMessageID"] || f.header == headersByName["JMSCorrelationID"]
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
