package schema

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/graftmq/graftmq/internal/mqsc"
)

// DefaultSubscription is a template for DEFINE SUB, and subscribes to nothing.
const DefaultSubscription = "SYSTEM.DEFAULT.SUB"

// systemScript defines the objects that every MQ queue manager has, beyond those that new objects copy. Scripts
// alter and copy them without defining them.
const systemScript = `
DEFINE QMODEL(SYSTEM.DURABLE.MODEL.QUEUE) DEFTYPE(PERMDYN) MAXDEPTH(999999999)
DEFINE QMODEL(SYSTEM.NDURABLE.MODEL.QUEUE) DEFTYPE(PERMDYN) MAXDEPTH(999999999)
DEFINE QMODEL(SYSTEM.CLUSTER.TRANSMIT.MODEL.QUEUE) DEFTYPE(PERMDYN) MAXDEPTH(999999999) USAGE(XMITQ)
DEFINE QMODEL(SYSTEM.JMS.TEMPQ.MODEL)
DEFINE QMODEL(SYSTEM.MQEXPLORER.REPLY.MODEL)
DEFINE QMODEL(SYSTEM.MQSC.REPLY.QUEUE)
DEFINE QMODEL(SYSTEM.REST.REPLY.QUEUE)
DEFINE QLOCAL(SYSTEM.CLUSTER.TRANSMIT.QUEUE) MAXDEPTH(999999999) USAGE(XMITQ)
DEFINE QLOCAL(SYSTEM.DEAD.LETTER.QUEUE) MAXDEPTH(999999999)
DEFINE QLOCAL(SYSTEM.INTER.QMGR.PUBS) MAXDEPTH(999999999)
DEFINE TOPIC(SYSTEM.BASE.TOPIC) PUB(ENABLED) SUB(ENABLED) DURSUB(YES) DEFPSIST(NO) DEFPRTY(0) DEFPRESP(SYNC) CAPEXPRY(NOLIMIT) PMSGDLV(ALLDUR) NPMSGDLV(ALLAVAIL) USEDLQ(YES) PUBSCOPE(ALL) SUBSCOPE(ALL) MDURMDL(SYSTEM.DURABLE.MODEL.QUEUE) MNDURMDL(SYSTEM.NDURABLE.MODEL.QUEUE)
DEFINE TOPIC(SYSTEM.ADMIN.TOPIC) TOPICSTR('$SYS/MQ') WILDCARD(BLOCK)
DEFINE TOPIC(SYSTEM.BROKER.ADMIN.STREAM) TOPICSTR(SYSTEM.BROKER.ADMIN.STREAM) WILDCARD(BLOCK)
DEFINE TOPIC(SYSTEM.BROKER.DEFAULT.STREAM)
DEFINE TOPIC(SYSTEM.BROKER.DEFAULT.SUBPOINT)
DEFINE CHANNEL(SYSTEM.AUTO.RECEIVER) CHLTYPE(RCVR)
DEFINE CHANNEL(SYSTEM.AUTO.SVRCONN) CHLTYPE(SVRCONN)
DEFINE LISTENER(SYSTEM.LISTENER.TCP.1) TRPTYPE(TCP) PORT(1414) CONTROL(QMGR)
DEFINE NAMELIST(SYSTEM.QPUBSUB.QUEUE.NAMELIST) NAMES(SYSTEM.BROKER.DEFAULT.STREAM, SYSTEM.BROKER.ADMIN.STREAM)
DEFINE NAMELIST(SYSTEM.QPUBSUB.SUBPOINT.NAMELIST) NAMES(SYSTEM.BROKER.DEFAULT.SUBPOINT)
DEFINE SERVICE(SYSTEM.AMQP.SERVICE) SERVTYPE(SERVER)`

// systemQueues are plain local queues, after "SYSTEM.", that MQ uses. This broker reads only those of the queued interface.
const systemQueues = `
	ADMIN.ACCOUNTING.QUEUE ADMIN.ACTIVITY.QUEUE ADMIN.CHANNEL.EVENT ADMIN.COMMAND.EVENT ADMIN.COMMAND.QUEUE
	ADMIN.CONFIG.EVENT ADMIN.LOGGER.EVENT ADMIN.PERFM.EVENT ADMIN.PUBSUB.EVENT ADMIN.QMGR.EVENT ADMIN.STATISTICS.QUEUE
	ADMIN.TRACE.ACTIVITY.QUEUE ADMIN.TRACE.ROUTE.QUEUE AMQP.COMMAND.QUEUE AUTH.DATA.QUEUE BROKER.ADMIN.STREAM
	BROKER.CONTROL.QUEUE BROKER.DEFAULT.STREAM BROKER.INTER.BROKER.COMMUNICATIONS CHANNEL.INITQ CHANNEL.SYNCQ
	CHLAUTH.DATA.QUEUE CICS.INITIATION.QUEUE CLUSTER.COMMAND.QUEUE CLUSTER.HISTORY.QUEUE CLUSTER.REPOSITORY.QUEUE
	DEFAULT.INITIATION.QUEUE DOTNET.XARECOVERY.QUEUE DURABLE.SUBSCRIBER.QUEUE HIERARCHY.STATE INTER.QMGR.CONTROL
	INTER.QMGR.FANREQ INTERNAL.REPLY.QUEUE PENDING.DATA.QUEUE PROTECTION.ERROR.QUEUE PROTECTION.POLICY.QUEUE
	RETAINED.PUB.QUEUE SELECTION.EVALUATION.QUEUE SELECTION.VALIDATION.QUEUE`

var systemObjectsOnce = sync.OnceValue(readSystemObjects)

// SystemObjects are what a new broker has, by [Object.Identity]. The caller must not change them.
func SystemObjects() map[string]Object { return systemObjectsOnce() }

func readSystemObjects() map[string]Object {
	all := map[string]Object{}
	add := func(o Object) { all[o.Identity()] = o }
	for _, k := range Definitions {
		for typ, name := range k.Copies {
			add(Object{k, name, Values{k.TypeKey: typ}}.Blank())
		}
	}
	for name := range strings.FieldsSeq(systemQueues) {
		add(Object{Queues, "SYSTEM." + name, Values{"TYPE": "QLOCAL"}})
	}
	for line := range strings.Lines(strings.TrimSpace(systemScript)) {
		o, err := readDefinition(line)
		if err != nil {
			panic(fmt.Sprintf("%s: %v", line, err))
		}
		add(o)
	}
	return all
}

// readDefinition returns the object that a line of systemScript defines.
func readDefinition(line string) (Object, error) {
	command, err := mqsc.Parse(line)
	if err != nil {
		return Object{}, err
	}
	noun := command.Object.Key
	o := Object{Kind: Queues, Name: command.Object.Values[0].Text, Values: Values{"TYPE": noun}}
	if i := slices.IndexFunc(Definitions, func(k *Kind) bool { return k.Keyword == noun }); i >= 0 {
		o.Kind, o.Values = Definitions[i], Values{}
	}
	for _, p := range command.Params {
		a := o.Kind.Find(p.Key)
		if o.Values[a.Name], err = a.Read(p); err != nil {
			return Object{}, err
		}
	}
	return o, nil
}

// SystemObjectsOf lists a kind's system objects in a steady order.
func SystemObjectsOf(k *Kind) []Object {
	var objects []Object
	for _, identity := range slices.Sorted(maps.Keys(SystemObjects())) {
		if o := SystemObjects()[identity]; o.Kind == k {
			objects = append(objects, o)
		}
	}
	return objects
}

// structuralObjects start the names of the system objects that the broker relies on, after "SYSTEM.".
var structuralObjects = strings.Fields("DEF. DEFAULT. BASE. ADMIN.TOPIC DURABLE.MODEL. NDURABLE.MODEL. DEAD. CLUSTER.TRANSMIT. INTER.QMGR.PUBS")

// VariesWithVersion reports whether o is a system object that is here only for MQ's scripts, and other is the same
// with another type or topic string. MQ has changed those between versions, as it did for SYSTEM.REST.REPLY.QUEUE.
func (o Object) VariesWithVersion(other Object) bool {
	_, system := SystemObjects()[o.Identity()]
	structural := slices.ContainsFunc(structuralObjects, func(stem string) bool { return strings.HasPrefix(o.Name, "SYSTEM."+stem) })
	return system && !structural && o.IsOtherThan(other)
}

// IsOtherThan reports whether no ALTER could make o into other.
func (o Object) IsOtherThan(other Object) bool {
	return o.Type() != other.Type() || o.Kind == Topics && o.Get("TOPICSTR") != other.Get("TOPICSTR")
}

// Pristine is what o would be on a new broker if nobody gave it any attribute, and whether that broker has it.
func (o Object) Pristine() (Object, bool) {
	if system, ok := SystemObjects()[o.Identity()]; ok {
		return system, true
	}
	return o.Blank(), o.Kind == Brokers
}
