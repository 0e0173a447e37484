package field

import (
	"fmt"
	"slices"
	"strings"

	"github.com/graftmq/graftmq/sdk"
	"github.com/graftmq/graftmq/selectors/internal/value"
)

// jmsMQMD is the prefix under which IBM's JMS client shows the fields of the descriptor.
const jmsMQMD = "JMS_IBM_MQMD_"

// synonyms are MQ's other names for headers and properties.
var synonyms = map[string]string{
	"JMS_IBM_PutDate": "Root.MQMD.PutDate", "JMS_IBM_PutTime": "Root.MQMD.PutTime",
	"jms.Cid": "JMSCorrelationID", "jms.Dlv": "Root.MQMD.Persistence", "jms.Exp": "JMSExpiration", "jms.Pri": "JMSPriority",
	"jms.Tms": "JMSTimestamp", "jms.Gid": "JMSXGroupID", "jms.Seq": "JMSXGroupSeq", "mcd.Type": "JMSType",
	"mqps.Sud": "MQSubUserData", "mqpse.Pts": "MQPubTime", "mqpse.Seq": "MQPubSeqNum", "mqpse.Sid": "MQPubStrIntData",
}

// reports are the options that an MQ sender sets as JMS_IBM_Report_NAME.
var reports = strings.Fields("Exception Expiration COA COD PAN NAN Pass_Msg_ID Pass_Correl_ID Discard_Msg")

// addSynonyms adds the names that a sender may also give a property. Such a property comes first.
func addSynonyms(byName map[string]*header) {
	add := func(name string, read func(*message) value.Value) {
		if byName[name] == nil {
			byName[name] = named(name, value.Null, sentOr(name, read))
		}
	}
	for name, meaning := range synonyms {
		if h := byName[meaning]; h != nil {
			add(name, h.read)
		} else {
			add(name, Property(meaning).Read)
		}
	}
	for _, name := range HeaderNames(MQMD) {
		add(jmsMQMD+name, byName[MQMD+name].read)
	}
	for _, name := range reports {
		add("JMS_IBM_Report_"+name, always(value.OfInt(0)))
	}
	add("JMS_IBM_Last_Msg_In_Group", always(value.OfBool(false)))
}

// sentOr reads a property, or what stands in for it if the sender set none.
func sentOr(property string, otherwise func(*message) value.Value) func(*message) value.Value {
	return func(m *message) value.Value {
		if sent, ok := m.Properties[property]; ok {
			return value.Of(sent)
		}
		return otherwise(m)
	}
}

func always(v value.Value) func(*message) value.Value { return func(*message) value.Value { return v } }

// absent are the fields of MQ's descriptor that a message lacks here. They are null in a stored selector.
var absent = named(`Root.MQMD.StrucId Root.MQMD.Version Root.MQMD.Report Root.MQMD.Encoding Root.MQMD.CodedCharSetId
	Root.MQMD.Format Root.MQMD.PutApplType Root.MQMD.ApplOriginData Root.MQMD.Offset Root.MQMD.MsgFlags Root.MQMD.OriginalLength`,
	value.Null, always(value.Value{}))

// These are the names to which MQ or JMS gives a value, and the broker gives none. Under a prefix, it is all but the headers.
var (
	unsupported = strings.Fields(`MQPubLevel MQPubOptions MQPubFormat JMSDestination JMSReplyTo jms.Dst jms.Rto mcd.Msd mcd.Set mcd.Fmt
		JMSXProducerTXID JMSXConsumerTXID JMSXRcvTimestamp JMSXState`)
	unsupportedPrefixes = []string{"JMS_IBM_", "mqps.", "mqpse."}
)

// nearest names what to select by in place of an unsupported name.
var nearest = map[string]string{
	"Root.MQMD.Format": "msg.content_type", "JMS_IBM_Format": "msg.content_type", "JMS_IBM_Character_Set": "msg.content_type",
	"JMSDestination": "MQTopicString", "jms.Dst": "MQTopicString", "JMSReplyTo": "Root.MQMD.ReplyToQ", "jms.Rto": "Root.MQMD.ReplyToQ",
	"MQPubLevel": "the subscription's SUBLEVEL", "mqps.Pbl": "the subscription's SUBLEVEL",
}

// Unsupported says why a new selector may not use name, which has no prefix such as usr., or returns "" if it may.
func Unsupported(name string) string {
	h := headersByName[name]
	reserved := slices.Contains(unsupported, name) ||
		slices.ContainsFunc(unsupportedPrefixes, func(prefix string) bool { return strings.HasPrefix(name, prefix) })
	if h != absent && (h != nil || !reserved) {
		return ""
	}
	problem := fmt.Sprintf("the broker gives %.60s no value", name)
	if other := nearest[name]; other != "" {
		problem += "; use " + other
	}
	if h == nil && !sdk.SetByBroker(name) {
		problem += fmt.Sprintf("; a property that the sender set under that name is usr.%.60s", name)
	}
	return problem
}

// ofCopies are the properties that the broker gives to a copy, which the selector of a queue's consumer sees.
var ofCopies = []string{"MQSubUserData", sdk.DeadLetterReasonProperty, sdk.DeadLetterQueueProperty, sdk.DeadLetterSubscriptionProperty}

// Unsent says why no message has the property called name, or returns "" if one may.
func Unsent(name string) string {
	if !sdk.SetByBroker(name) || slices.Contains(ofCopies, name) {
		return ""
	}
	problem := "no sender can set the property " + name
	if headersByName[name] != nil {
		problem += "; in SQL, " + name + " alone is the broker's value"
	}
	return problem
}
