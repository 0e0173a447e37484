package queued

import (
	"cmp"
	"slices"
	"strconv"

	"github.com/graftmq/graftmq/internal/admin/schema"
	"github.com/graftmq/graftmq/internal/broker"
	"github.com/graftmq/graftmq/internal/format"
	"github.com/graftmq/graftmq/internal/validate"
	"github.com/graftmq/graftmq/sdk"
)

// MQ's objects for the queued interface.
const (
	ControlQueue  = "SYSTEM.BROKER.CONTROL.QUEUE"
	DefaultStream = "SYSTEM.BROKER.DEFAULT.STREAM"
	StreamList    = "SYSTEM.QPUBSUB.QUEUE.NAMELIST"
	SubPointList  = "SYSTEM.QPUBSUB.SUBPOINT.NAMELIST"
)

// A stream is a queue of commands, with the definitions that govern them.
type stream struct {
	queue string
	// root comes before the topics that its commands name.
	root string
	// retries is PSRTYCNT, keepsInput PSNPMSG(KEEP), and responses PSNPRES.
	retries    int
	keepsInput bool
	responses  string
}

func (s stream) isDefault() bool { return s.queue == ControlQueue || s.queue == DefaultStream }

func namelist(b *broker.Broker, name string) []string {
	record, _ := b.Record(schema.Namelists.Keyword, name)
	return schema.SplitList(record.Extra["NAMES"])
}

// commandQueues names the control queue and the streams, whether or not they exist.
func commandQueues(b *broker.Broker) []string {
	names := append(namelist(b, StreamList), ControlQueue)
	slices.Sort(names)
	return slices.Compact(names)
}

func attributesOf(b *broker.Broker) schema.Object {
	return schema.Object{Kind: schema.Brokers, Values: b.Definition().Extra}
}

// openStream reads the definitions as they are now. Its error says why the queue's commands must wait.
func openStream(b *broker.Broker, name string) (stream, error) {
	attributes := attributesOf(b)
	s := stream{queue: name, keepsInput: attributes.Get("PSNPMSG") == "KEEP", responses: attributes.Get("PSNPRES")}
	s.retries, _ = strconv.Atoi(attributes.Get("PSRTYCNT")) // MQSC has checked it.
	object := name
	if s.isDefault() {
		object = DefaultStream
	}
	root, hasTopic := b.TopicString(object)
	s.root = root

	switch q, exists := b.Queue(name); {
	case attributes.Get("PSMODE") != "ENABLED":
		return s, sdk.Errorf(sdk.ReasonGetInhibited, "PSMODE(%s) has stopped the queued interface; start it with ALTER QMGR PSMODE(ENABLED)", attributes.Get("PSMODE"))
	case !slices.Contains(commandQueues(b), name):
		return s, sdk.Errorf(reasonUnknownStream, "%s is not in %s", name, StreamList)
	case !exists:
		return s, sdk.Errorf(reasonUnknownStream, "there is no queue %s; create it with DEFINE QLOCAL(%s)", name, validate.Quote(name))
	case q.Type != format.LocalQueue || q.Transmission || q.Permanence != format.Predefined || name == format.PublicationsQueue:
		return s, sdk.Errorf(reasonUnknownStream, "%s is not an ordinary local queue, so it cannot be a stream", name)
	case !hasTopic && !s.isDefault():
		return s, sdk.Errorf(reasonUnknownStream, "stream %s has no topic object; create it with DEFINE TOPIC(%[2]s) TOPICSTR(%[2]s)", name, validate.Quote(name))
	case q.GetDisabled:
		return s, sdk.Errorf(sdk.ReasonGetInhibited, "queue %s has GET(DISABLED)", name)
	}
	return s, nil
}

// rootFor returns what comes before the topics of a command with that SubPoint, which may be empty.
func (s stream) rootFor(b *broker.Broker, subPoint string) (string, error) {
	if subPoint != "" && !s.isDefault() {
		return "", sdk.Errorf(reasonSubPoint, "a command on stream %s cannot have a SubPoint; put it on %s", s.queue, DefaultStream)
	}
	listed := subPoint == "" || slices.ContainsFunc(namelist(b, SubPointList), func(object string) bool {
		topic, _ := b.TopicString(object)
		return topic == subPoint
	})
	if !listed {
		return "", sdk.Errorf(reasonSubPoint, "SubPoint %.200q is not the TOPICSTR of a topic object in %s", subPoint, SubPointList)
	}
	return cmp.Or(subPoint, s.root), nil
}
