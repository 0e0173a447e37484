package explain

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/graftmq/graftmq/core"
	"github.com/graftmq/graftmq/internal/auth"
	"github.com/graftmq/graftmq/internal/broker"
	"github.com/graftmq/graftmq/internal/format"
	"github.com/graftmq/graftmq/internal/network"
	"github.com/graftmq/graftmq/internal/network/routing"
	"github.com/graftmq/graftmq/internal/report"
	"github.com/graftmq/graftmq/internal/rights"
	"github.com/graftmq/graftmq/internal/status"
	"github.com/graftmq/graftmq/internal/tracing"
	"github.com/graftmq/graftmq/sdk"
)

// application is the name that the command line connects under, which selectors can test.
const application = "graftmq"

// A Viewer is who asks. A report has only what DISPLAY would show that viewer.
type Viewer struct {
	Broker *broker.Broker
	// Node, if set, tells how the channels to other brokers stand.
	Node *network.Node
	Who  rights.Principal
	// SeesAll is set for a viewer who may do everything.
	SeesAll bool
}

// Explain says what would become of a send by sender, and sends nothing.
func (v Viewer) Explain(ctx context.Context, sender rights.Principal, send sdk.Send) (Report, error) {
	x, err := v.Broker.Explain(ctx, sender, application, send)
	if err != nil {
		return Report{}, err
	}
	r := Report{
		Topic: cmp.Or(x.Message.Topic, send.Message.Topic), Queue: x.Queue, User: sender.User, Accepted: x.Result.Err == nil,
		Reason: cmp.Or(sdk.ReasonOf(x.Result.Err), x.Result.Warning), Detail: v.describeResult(x),
		Duplicate: x.Result.Duplicate, InHistory: x.History != "" && x.Result.Err == nil, Reports: report.Names(x.Reports),
		Retains: x.Retains, Slowed: x.Slowed, SlowedBy: v.describeHoldUp(&x), Partial: !v.SeesAll,
		Attributes: []Attribute{}, Subscriptions: []Subscription{}, NearMisses: []Subscription{},
	}
	r.ReasonName = r.Reason.Name()
	if x.Queue != "" && !v.seesQueue(x.Queue) || x.Queue == "" && x.Message.Topic == "" {
		r.Queue = send.Queue
	} else if r.Accepted {
		r.Point = x.Point
	}
	if x.Attributes != nil || x.Queue != "" {
		r.Message = describeMessage(x.Message, send)
	}
	if x.Queue != "" && v.seesQueue(x.Queue) {
		q, _ := v.Broker.Queue(x.Queue)
		r.Hop, r.Waits = v.hopFrom(x.Queue, ""), describeBlocker(q, x.Message)
	}
	for _, s := range x.Streams {
		if r.Accepted && v.seesQueue(s.From) {
			r.Streams = append(r.Streams, Stream{s.From, s.To, s.Refusal})
		}
	}
	if x.Attributes == nil {
		return r, nil
	}
	if v.seesTopic(r.Topic) {
		r.Attributes, r.Stays = v.Attributes(x.Attributes), v.whyItStays(&x)
	}
	for _, c := range x.Subscriptions {
		if v.sees(c.Subscription) && x.Level == c.Subscription.Level {
			r.WinningLevel = &x.Level
		}
	}
	for _, c := range x.Subscriptions {
		switch {
		case !v.sees(c.Subscription):
		case c.Verdict == core.Blocked:
			r.addNearMiss(v.consider(c, &x, &r))
		default:
			r.Subscriptions = append(r.Subscriptions, v.consider(c, &x, &r))
		}
	}
	return r, v.findNearMisses(ctx, &r)
}

// describeHoldUp is empty if the viewer may not display whoever it is.
func (v Viewer) describeHoldUp(x *status.Explanation) string {
	for _, c := range x.Subscriptions {
		if x.SlowedBy != "" && c.Queue == x.SlowedBy && v.sees(c.Subscription) {
			return fmt.Sprintf("subscription %q", cmp.Or(c.Subscription.Name, c.Subscription.ID))
		}
	}
	if x.SlowedBy == "" || !v.seesQueue(x.SlowedBy) {
		return ""
	}
	return "queue " + x.SlowedBy
}

func (v Viewer) seesTopic(topic string) bool {
	return v.SeesAll || v.Broker.AuthorizeTopic(v.Who, auth.RightDisplay, topic) == nil
}

// sees follows DISPLAY SUB, where a subscription has the rights of its pattern's stem.
func (v Viewer) sees(sub status.Subscription) bool {
	return v.SeesAll || v.seesTopic(strings.Join(sub.Stem, "/"))
}

func (v Viewer) may(right rights.Right, objectType, name string) bool {
	return v.SeesAll || v.Broker.Authorize(v.Who, right, rights.Object{Type: objectType, Name: name}) == nil
}

func (v Viewer) inquires(objectType, name string) bool {
	return v.may(auth.RightDisplay, objectType, name) || v.may(auth.RightInquire, objectType, name)
}

// seesQueue also asks about an alias's target, since that is what a refusal describes.
func (v Viewer) seesQueue(name string) bool {
	q, _ := v.Broker.Queue(name)
	return v.inquires(rights.ObjectQueue, name) && (q.Type != format.AliasQueue || v.inquires(rights.ObjectQueue, q.Target))
}

func queueOf(sub status.Subscription) string { return cmp.Or(sub.ManagedQueue, sub.Queue) }

// describeResult leaves out the cause of a failure if it tells of what the viewer may not display.
func (v Viewer) describeResult(x status.Explanation) string {
	failure, isReasoned := errors.AsType[*sdk.Error](x.Result.Err)
	switch {
	case x.Result.Err == nil && x.Result.Warning != sdk.ReasonNone:
		return x.Result.Warning.Meaning()
	case x.Result.Err == nil:
		return ""
	case !isReasoned:
		return x.Result.Err.Error()
	case failure.Reason != sdk.ReasonPublicationFailure:
		return failure.Detail
	}
	hidden := slices.ContainsFunc(x.Subscriptions, func(c status.Consideration) bool {
		return c.Verdict == core.FailsPublish && (!v.sees(c.Subscription) || !v.seesQueue(queueOf(c.Subscription)))
	})
	if hidden || !v.inquires(rights.ObjectBroker, v.Broker.Name()) {
		return "a subscription cannot take its copy, and the topic's delivery policy then lets nobody have one"
	}
	return failure.Detail
}

func describeMessage(m *sdk.Message, send sdk.Send) *Message {
	until := func(t time.Time) string {
		if t.IsZero() {
			return ""
		}
		return t.Sub(m.Timestamp).Round(time.Millisecond).String()
	}
	group, _ := m.Properties[sdk.GroupProperty].(string)
	return &Message{
		Bytes: len(m.Body), Persistent: m.Persistent, Priority: m.Priority, Level: *cmp.Or(send.Level, new(sdk.MaxLevel)),
		Expiry: until(m.ExpiresAt), Delay: until(m.DeliverAt), Group: group,
	}
}

func describe(sub status.Subscription, verdict core.Verdict, detail string) Subscription {
	return Subscription{
		Name: sub.Name, ID: sub.ID, Topic: sub.FullTopic, Selector: sub.Selector, Engine: sub.Selection.Engine,
		Level: sub.Level, Durable: sub.Durable, Managed: sub.ManagedQueue != "", Proxy: sub.Proxy, Verdict: verdict, Detail: detail,
	}
}

// consider words the core's verdict on one subscription.
func (v Viewer) consider(c status.Consideration, x *status.Explanation, r *Report) Subscription {
	sub := c.Subscription
	s := describe(sub, c.Verdict, c.Detail)
	s.Reason = c.Refusal
	if c.Refusal != sdk.ReasonNone && c.Refusal != sdk.ReasonContentError && !v.seesQueue(queueOf(sub)) {
		s.Detail = c.Refusal.Meaning()
	}
	switch c.Verdict {
	case core.Delivered:
		if s.Queue = queueOf(sub); v.seesQueue(s.Queue) {
			s.Queue = c.Queue
		}
		if s.Hop = v.hopFrom(c.Queue, sub.QueueBroker); s.Hop != nil {
			s.Waits = s.Hop.Waits
		} else {
			s.Waits = v.describeWait(sub, c.Queue, x.Message)
		}
	case broker.Forwarded:
		s.Hop = cmp.Or(v.hopFrom(c.Queue, sub.QueueBroker), &Hop{Broker: sub.QueueBroker})
		s.Detail, s.Waits = describeProxy(c, x, v.Broker.Name()), s.Hop.Waits
		if v.seesQueue(c.Queue) {
			s.Queue = c.Queue
		}
	case routing.KeptHome, routing.OtherRoute:
		s.Detail = describeProxy(c, x, v.Broker.Name())
	case core.DeadLettered:
		if v.inquires(rights.ObjectBroker, v.Broker.Name()) || v.seesQueue(c.Queue) {
			s.Queue = c.Queue
		}
	case core.Blocked:
		s.Detail = describeBlock(sub, r.Topic)
	case core.OnRequestOnly:
		s.Detail = "it has REQONLY(YES), so it gets only the retained publications that it asks for"
	case core.AboveLevel:
		s.Detail = fmt.Sprintf("its SUBLEVEL(%d) is above the publication's level %d", sub.Level, r.Message.Level)
	case broker.Local:
		s.Detail = "it is the publisher's own, and one of the two skips those"
	case core.Considered:
		s.Detail = "its pattern matches, but the publication is refused before anyone is chosen"
	case core.Outranked:
		s.Detail = fmt.Sprintf("it has SUBLEVEL(%d), and a higher level takes the publication", sub.Level)
		if r.WinningLevel != nil {
			s.Detail = fmt.Sprintf("it has SUBLEVEL(%d), and level %d takes the publication", sub.Level, *r.WinningLevel)
		}
	case core.Filtered, core.Skipped, core.FailsPublish: // The core has worded these.
	}
	return s
}

func (v Viewer) describeWait(sub status.Subscription, queue string, m *sdk.Message) string {
	q, _ := v.Broker.Queue(queue)
	getters := slices.DeleteFunc(q.Consumers, func(c status.Consumer) bool { return c.Browse })
	switch {
	case sub.Paused:
		return "the subscription is paused"
	case sub.ManagedQueue != "" && len(sub.Connections) == 0:
		return "no consumer is attached"
	case sub.Replay != nil && sub.ManagedQueue != "":
		return "history is still being replayed to it"
	case !v.seesQueue(queue):
		return ""
	case q.GetDisabled:
		return "the queue has GET(DISABLED)"
	case len(getters) == 0:
		return "the queue has no consumer"
	case !slices.ContainsFunc(getters, func(c status.Consumer) bool { return !c.Suspended }):
		return "its consumers are suspended"
	}
	return describeBlocker(q, m)
}

// describeBlocker is empty unless m would wait behind a message that keeps failing.
func describeBlocker(q status.Queue, m *sdk.Message) string {
	b := q.Blocker
	if b.Sequence == 0 || b.Group != "" && m.Properties[sdk.GroupProperty] != b.Group {
		return ""
	}
	return fmt.Sprintf("message %s is ahead of it, and has failed %d times", tracing.Printable(b.MessageID), b.Backouts)
}

func describeBlock(sub status.Subscription, topic string) string {
	i := slices.IndexFunc(sub.Blocks, func(branch string) bool { return strings.HasPrefix(topic+"/", branch+"/") })
	if i < 0 {
		return `under MQTT's rules, a leading wildcard misses topics that start with "$"`
	}
	return fmt.Sprintf("WILDCARD(BLOCK) on %q hides that branch from wildcards above it; subscribe to %q", sub.Blocks[i], sub.Blocks[i]+"/#")
}
