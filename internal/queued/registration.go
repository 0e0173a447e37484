package queued

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/graftmq/graftmq/core"
	"github.com/graftmq/graftmq/internal/admin/schema"
	"github.com/graftmq/graftmq/internal/mqsc"
	"github.com/graftmq/graftmq/internal/rights"
	"github.com/graftmq/graftmq/internal/status"
	"github.com/graftmq/graftmq/sdk"
)

func (d *delivery) register(ctx context.Context) (result, error) {
	if err := d.checkSubscriberQueue(ctx); err != nil {
		return result{}, err
	}
	var name string
	r, err := each(d.command.topics, func(topic string) (err error) {
		name, err = d.registerFor(ctx, topic)
		return err
	})
	if sub, exists := d.broker.Subscription(name); exists {
		r.details = d.details(sub)
	}
	return r, err
}

// checkSubscriberQueue asks for what a put takes, and for PUT on the name here, which resuming the subscription takes.
func (d *delivery) checkSubscriberQueue(ctx context.Context) error {
	s := d.command.subscriber
	if sdk.IsTemporary(s.queue) {
		return sdk.Errorf(sdk.ReasonInvalidDestination, "queue %s is temporary, and the subscription would outlive it; name a lasting queue in QName", s.queue)
	}
	if _, err := d.asSender.Resolve(ctx, sdk.Destination{Queue: s.address()}); err != nil {
		return err
	}
	return d.audited(d.broker.Authorize(d.sender, rights.Put, rights.Queue(s.queue)))
}

// registerFor makes or alters the subscription to one topic, and returns its name.
func (d *delivery) registerFor(ctx context.Context, topic string) (string, error) {
	if err := d.authorize(rights.Subscribe, topic); err != nil {
		return "", err
	}
	c := d.command
	old, exists := c.subscriber.subscription(d.broker, topic, c.filter)
	name := cmp.Or(old.Name, c.subscriber.nameFor(topic, c.filter))
	if c.subName != "" {
		if name = namedPrefix + c.subName; exists && old.Name != name {
			return "", sdk.Errorf(reasonDuplicate, "the subscriber has this topic and filter already, as subscription %.200q; deregister that first", old.Name)
		}
		old, exists = d.broker.Subscription(name)
	}
	if exists {
		return name, d.alter(ctx, old, topic)
	}
	return name, d.create(ctx, name, topic)
}

// needsDefinition reports whether the subscription has attributes that only MQSC can give.
func (d *delivery) needsDefinition() bool {
	s := d.command.subscriber
	_, isLocal := d.broker.Queue(s.queue)
	return !isLocal || s.broker != "" || s.correlationID != "" || d.command.has("Local")
}

func (d *delivery) create(ctx context.Context, name, topic string) error {
	c := d.command
	if !d.needsDefinition() {
		_, detach, err := d.subscribe(ctx, sdk.Subscription{
			Name: name, Lifetime: sdk.Durable, Mode: sdk.CreateOnly, Topic: topic, Selector: c.filter, Queue: c.subscriber.queue, Expiry: d.lifetime(),
			NewOnly: c.has("NewPubsOnly"), RequestOnly: c.has("PubOnReqOnly"), AnyUser: c.has("VariableUserId"), UserData: c.userData,
		})
		detach()
		return err
	}
	err := d.administer(ctx, fmt.Sprintf("DEFINE SUB(%s) SUBTYPE(API) TOPICOBJ(' ') TOPICSTR(%s) WSCHEMA(TOPIC) SELECTOR(%s) SUBLEVEL(1) SUBSCOPE(%s) DESTCLAS(PROVIDED) %s",
		mqsc.Quote(name), mqsc.Quote(topic), mqsc.Quote(c.filter), c.either("Local", "QMGR", "ALL"), d.alterable(0)))
	if err != nil {
		return err
	}
	return d.finishDefinition(ctx, name)
}

// finishDefinition does what Subscribe does and DEFINE SUB leaves out: it waits for other brokers, and gives the retained publications.
func (d *delivery) finishDefinition(ctx context.Context, name string) error {
	consumer, detach, err := d.attach(ctx, name)
	defer detach()
	if err == nil && !d.command.has("NewPubsOnly") && !d.command.has("PubOnReqOnly") {
		if _, err = d.asSender.RequestRetained(ctx, consumer); sdk.ReasonOf(err) == sdk.ReasonNoRetained {
			return nil
		}
	}
	return err
}

// alter changes a subscription in place, so that it misses no publication.
func (d *delivery) alter(ctx context.Context, old status.Subscription, topic string) error {
	c := d.command
	switch err := d.checkOwner(old); {
	case err != nil:
		return err
	case old.FullTopic != topic || old.Selector != c.filter:
		return sdk.Errorf(reasonDuplicate, "subscription %.200q has another topic or filter; deregister it first", old.Name)
	case c.has("NoAlter"):
	case old.LocalScope != c.has("Local"):
		return sdk.Errorf(reasonRegOpt, "the option Local of subscription %.200q cannot be changed; deregister it first", old.Name)
	default:
		if err := d.administer(ctx, "ALTER SUB("+mqsc.Quote(old.Name)+") "+d.alterable(old.Expiry)); err != nil {
			return err
		}
	}
	if d.isRepeat() && d.needsDefinition() && !old.Created.Before(d.message.Timestamp) {
		return d.finishDefinition(ctx, old.Name)
	}
	return nil
}

// alterable gives the attributes that a new registration replaces. oldExpiry is the subscription's EXPIRY until now.
func (d *delivery) alterable(oldExpiry time.Duration) string {
	const tenth = time.Second / 10
	inTenths := func(t time.Duration) int { return int(min((t+tenth-1)/tenth, schema.MaxInt-1)) }
	c, expiry := d.command, "UNLIMITED"
	if tenths := inTenths(d.lifetime()); tenths > 0 {
		if tenths == inTenths(oldExpiry) {
			tenths++ // Only another value starts the time afresh.
		}
		expiry = strconv.Itoa(tenths)
	}
	s := c.subscriber
	return fmt.Sprintf("DEST(%s) DESTQMGR(%s) DESTCORL('%X') SUBUSER(%s) USERDATA(%s) VARUSER(%s) REQONLY(%s) NEWONLY(%s) EXPIRY(%s)",
		mqsc.Quote(s.queue), mqsc.Quote(s.broker), cmp.Or(s.correlationID, "\x00"), mqsc.Quote(d.sender.User), mqsc.Quote(c.userData),
		c.either("VariableUserId", "ANY", "FIXED"), c.either("PubOnReqOnly", "YES", "NO"), c.either("NewPubsOnly", "YES", "NO"), expiry)
}

func (c *command) either(option, with, without string) string {
	if c.has(option) {
		return with
	}
	return without
}

// lifetime is what is left of the command's, since a subscription expires with the command that made it. Zero is for ever.
func (d *delivery) lifetime() time.Duration {
	if d.message.ExpiresAt.IsZero() {
		return 0
	}
	const longest = schema.MaxInt * (time.Second / 10)
	return min(max(time.Until(d.message.ExpiresAt), time.Millisecond), longest)
}

// find returns the subscription that a command is about. topic may be empty if the command has a SubName.
func (d *delivery) find(topic string) (sub status.Subscription, _ error) {
	c, exists := d.command, false
	if c.subName == "" {
		if sub, exists = c.subscriber.subscription(d.broker, topic, c.filter); !exists {
			return sub, sdk.Errorf(reasonNotRegistered, "queue %s has no subscription to %.200q with that filter and correlation id", c.subscriber.address(), topic)
		}
		return sub, d.checkOwner(sub)
	}
	if sub, exists = d.broker.Subscription(namedPrefix + c.subName); !exists || !c.covers(sub) {
		return sub, sdk.Errorf(reasonNotRegistered, "no subscription has the SubName %.200q, with any topic and filter that the command gives", c.subName)
	}
	return sub, d.checkOwner(sub)
}

// covers reports whether a subscription has the topic and the filter, where the command gives them.
func (c *command) covers(sub status.Subscription) bool {
	return (len(c.topics) == 0 || slices.Contains(c.topics, sub.FullTopic)) && (c.filter == "" || c.filter == sub.Selector)
}

func (c *command) topicsOrNone() []string {
	if len(c.topics) == 0 {
		return []string{""}
	}
	return c.topics
}

func (d *delivery) deregister(ctx context.Context) (result, error) {
	if d.command.has("DeregAll") && d.command.subName == "" {
		return d.deregisterAll(ctx)
	}
	var details map[string]string
	r, err := each(d.command.topicsOrNone(), func(topic string) error {
		sub, err := d.find(topic)
		if err != nil {
			return d.unlessRepeat(err)
		}
		details = d.details(sub)
		return d.asSender.Unsubscribe(ctx, sub.Name)
	})
	r.details = details
	return r, err
}

func (d *delivery) deregisterAll(ctx context.Context) (result, error) {
	c := d.command
	doomed := slices.DeleteFunc(c.subscriber.subscriptions(d.broker), func(sub status.Subscription) bool {
		return !d.mayUse(sub) || !c.covers(sub) || c.root != "" && !core.InBranch(sub.FullTopic, c.root)
	})
	if len(doomed) == 0 {
		return result{}, d.unlessRepeat(sdk.Errorf(reasonNotRegistered, "user %q has no such subscription for queue %s", d.sender.User, c.subscriber.address()))
	}
	return each(doomed, func(sub status.Subscription) error { return d.asSender.Unsubscribe(ctx, sub.Name) })
}

// unlessRepeat forgives a subscription's absence if this very command may have removed it.
func (d *delivery) unlessRepeat(err error) error {
	if d.isRepeat() && sdk.ReasonOf(err) == reasonNotRegistered {
		return nil
	}
	return err
}

func (d *delivery) requestUpdate(ctx context.Context) error {
	sub, err := d.find(d.command.topicsOrNone()[0])
	if err != nil {
		return err
	}
	consumer, detach, err := d.attach(ctx, sub.Name)
	defer detach()
	if err == nil {
		_, err = d.asSender.RequestRetained(ctx, consumer)
	}
	return err
}

// details describes a subscription if the command has FullResp.
func (d *delivery) details(sub status.Subscription) map[string]string {
	if !d.command.has("FullResp") {
		return nil
	}
	s := subscriberTo(d.broker, sub)
	var options []string
	for option, set := range map[string]bool{
		"CorrelAsId": s.correlationID != "", "Local": sub.LocalScope, "NewPubsOnly": sub.NewOnly, "PubOnReqOnly": sub.RequestOnly, "VariableUserId": sub.AnyUser,
	} {
		if set {
			options = append(options, option)
		}
	}
	slices.Sort(options)
	details := map[string]string{
		"Topic": sub.FullTopic, "Filter": sub.Selector, "QName": s.queue, "QMgrName": cmp.Or(s.broker, d.broker.Name()), "UserId": sub.User,
		"CorrelId": fmt.Sprintf("%X", s.correlationID), "SubUserData": sub.UserData, "RegOpt": strings.Join(options, " "),
	}
	if name, named := strings.CutPrefix(sub.Name, namedPrefix); named {
		details["SubName"] = name
	}
	return details
}
