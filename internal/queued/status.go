package queued

import (
	"cmp"
	"slices"

	"github.com/graftmq/graftmq/internal/broker"
	"github.com/graftmq/graftmq/internal/rights"
	"github.com/graftmq/graftmq/internal/validate"
	"github.com/graftmq/graftmq/sdk"
)

// A Status is the state of the control queue or a stream. Its counts start from zero when the broker does.
type Status struct {
	// Root is the topic string that comes before its commands' topics.
	Queue, Root string
	// State is ACTIVE, RETRYING, INACTIVE under PSMODE, or ERROR. Detail gives the cause of any but the first.
	State, Detail string
	Depth         int
	// Commands counts those that were carried out, and Failed the others. Left counts the failed ones that are still on the queue.
	Commands, Failed uint64
	Left             int
	// LastError names the last message that failed, and why.
	LastError string
}

func (r *reader) report(change func(*Status)) {
	r.mu.Lock()
	defer r.mu.Unlock()
	change(&r.status)
}

// Statuses describes a broker's control queue and streams, in the order of their names.
func Statuses(b *broker.Broker) (all []Status) {
	for _, name := range commandQueues(b) {
		all = append(all, statusOf(b, name))
	}
	return all
}

func statusOf(b *broker.Broker, name string) (s Status) {
	if service, isRunning := running.Load(b); isRunning {
		if r, hasRead := service.(*Service).readers.Load(name); hasRead {
			r.(*reader).report(func(now *Status) { s = *now })
		}
	}
	q, _ := b.Queue(name)
	on, err := openStream(b, name)
	s.Queue, s.Root, s.Depth, s.Left = name, on.root, q.Depth, min(s.Left, q.Depth)
	switch {
	case attributesOf(b).Get("PSMODE") != "ENABLED" && err != nil:
		s.State, s.Detail = "INACTIVE", validate.Detail(err)
	case err != nil:
		s.State, s.Detail = "ERROR", validate.Detail(err)
	case s.Detail != "" && q.Depth > 0:
		s.State = "RETRYING"
	default:
		s.State, s.Detail = "ACTIVE", ""
	}
	return s
}

// A Forecast is what the interface would make of a message.
type Forecast struct {
	// Stopped says why the queue's commands are not being read. Refusal says why this one is wrong. With either, the rest is empty.
	Stopped, Refusal string
	Command          string
	// Topics are whole topic strings.
	Topics []string
	// Publication is that of a Publish command on its first topic. Skipped names the subscriptions that OtherSubsOnly keeps it from.
	Publication *sdk.Send
	Skipped     []string
}

// Foresee reads a message that sender might put on a local queue, and does nothing. It reports false unless that is the control
// queue or a stream.
func Foresee(b *broker.Broker, queue string, sender rights.Principal, m sdk.Message) (_ Forecast, isCommand bool) {
	if !slices.Contains(commandQueues(b), queue) {
		return Forecast{}, false
	}
	on, err := openStream(b, queue)
	if err != nil {
		return Forecast{Stopped: validate.Detail(err)}, true
	}
	m.Origin = cmp.Or(m.Origin, b.Name())
	c, err := parse(b, on, &m)
	if err != nil {
		return Forecast{Refusal: describe(err)}, true
	}
	f := Forecast{Command: c.verb, Topics: c.topics}
	if c.verb == publish {
		f.Publication, f.Skipped = new(c.publication(&m, c.topics[0])), c.skipped(b, sender)
	}
	return f, true
}
