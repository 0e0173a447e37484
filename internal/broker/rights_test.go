package broker_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/graftmq/graftmq/internal/broker"
	"github.com/graftmq/graftmq/internal/format"
	"github.com/graftmq/graftmq/internal/rights"
	"github.com/graftmq/graftmq/sdk"
)

// grants is an Authority whose users all have CONNECT, and what it lists as "USER RIGHT OBJECT".
type grants struct{ granted, changes []string }

func (*grants) Load([]format.Record)        {}
func (*grants) Refused(string, error)       {}
func (g *grants) Changed(user, what string) { g.changes = append(g.changes, user+" "+what) }
func (g *grants) IsOpen() bool              { return false }

func (g *grants) Allows(user string, right rights.Right, object rights.Object) bool {
	return right == rights.Connect || slices.Contains(g.granted, user+" "+string(right)+" "+object.Name)
}

func (r *rig) grant(granted ...string) *grants {
	g := &grants{granted: granted}
	r.Reconfigure(func(o *broker.Options) { o.Authority = g })
	return g
}

func (r *rig) login(user string, options ...sdk.ConnectOptions) caller {
	r.Helper()
	s, err := r.Connect(r.Context(), rights.Principal{User: user}, append(options, sdk.ConnectOptions{})[0])
	r.check(err)
	return caller{s, r}
}

func (c caller) refusedSubscription(s sdk.Subscription, options sdk.ConsumerOptions, want sdk.Reason) {
	c.rig.Helper()
	_, err := c.Subscribe(c.rig.Context(), s, options)
	c.rig.wantReason(err, want)
}

func TestTemporaryQueueIsPrivate(t *testing.T) {
	runRig(t, func(r *rig) {
		r.defineQueue("DEV.APP.MODEL.QUEUE", func(q *format.QueueDefinition) { q.Type, q.Permanence = format.ModelQueue, format.TemporaryDynamic })
		r.grant("app GET DEV.APP.MODEL.QUEUE", "other GET DEV.APP.MODEL.QUEUE")
		owner, stranger, admin := r.login("app"), r.login("other"), r.connect()
		name := must(owner.CreateQueue(r.Context(), "", ""))
		if !sdk.IsTemporary(name) {
			r.Fatalf("%s has not the form of a temporary queue's name", name)
		}
		r.defineQueue("ALIAS", func(q *format.QueueDefinition) { q.Type, q.Target = format.AliasQueue, name })
		for _, from := range []sdk.Source{{Queue: name}, {Queue: name, Browse: true}, {Queue: "ALIAS"}} {
			_, err := admin.Consume(r.Context(), from, sdk.ConsumerOptions{})
			r.wantReason(err, sdk.ReasonNotAuthorized)
		}
		stranger.send(put(name, "reply"))
		owner.consume(sdk.Source{Queue: name}, 1)
		owner.want("reply")

		r.check(owner.Close(r.Context(), sdk.CloseOptions{}))
		r.wantReason(stranger.try(put(name, "late")).Err, sdk.ReasonUnknownObject)
		_, err := stranger.CreateQueue(r.Context(), "", name)
		r.wantReason(err, sdk.ReasonNotAuthorized)
		_, err = r.login("app").CreateQueue(r.Context(), "", name)
		r.check(err)
	})
}

func TestTemporaryNamesNeverRepeat(t *testing.T) {
	seen := map[string]bool{}
	for range 2 {
		runRig(t, func(r *rig) {
			for _, model := range []string{"", sdk.TemporaryTopic} {
				name := must(r.connect().CreateQueue(r.Context(), model, ""))
				if seen[name] {
					r.Fatalf("two brokers both made %s", name)
				}
				seen[name] = true
			}
		})
	}
}

func TestTemporaryTopicIsPrivate(t *testing.T) {
	runRig(t, func(r *rig) {
		r.grant("app SUB " + format.BaseTopic)
		owner, responder, snoop := r.login("app"), r.login("responder"), r.connect()
		_, err := responder.CreateQueue(r.Context(), sdk.TemporaryTopic, "")
		r.wantReason(err, sdk.ReasonNotAuthorized)
		topic := must(owner.CreateQueue(r.Context(), sdk.TemporaryTopic, ""))
		owner.subscribe(sdk.Subscription{Topic: topic})
		owner.refusedSubscription(sdk.Subscription{Topic: topic, Name: "D", Lifetime: sdk.Durable}, sdk.ConsumerOptions{}, sdk.ReasonDurabilityNotAllowed)
		snoop.refusedSubscription(sdk.Subscription{Topic: topic}, sdk.ConsumerOptions{}, sdk.ReasonNotAuthorized)
		for _, s := range []sdk.Subscription{
			{Topic: "#"}, {Topic: "#", Level: new(5)}, {Topic: topic + "/#"}, {Topic: "TEMP/#", Selector: "JMSPriority = 0"},
			{Topic: "TEMP/*", Wildcards: sdk.CharWildcards},
		} {
			snoop.subscribe(s)
		}
		reply := publish(topic, "reply")
		reply.Message.Retain = true
		responder.send(reply)
		owner.want("reply")
		snoop.subscribe(sdk.Subscription{Topic: "#"})
		snoop.want()

		r.wantReason(snoop.DeleteQueue(r.Context(), topic), sdk.ReasonNotAuthorized)
		r.check(owner.Close(r.Context(), sdk.CloseOptions{}))
		r.wantReason(responder.try(reply).Err, sdk.ReasonUnknownObject)
		r.wantReason(responder.try(publish(strings.Replace(topic, "QM1", "QM2", 1), "far")).Err, sdk.ReasonUnknownRemoteBroker)
		snoop.send(publish("TEMP/kitchen", "21"))
		snoop.want("21")
	})
}

func TestSenderCannotSetTheBrokersProperties(t *testing.T) {
	runRig(t, func(r *rig) {
		c, forged := r.connect(), publish("t", "a")
		c.subscribe(sdk.Subscription{Topic: "t"})
		forged.Message.Properties = map[string]any{"MQIsRetained": true, "MQSubUserData": "x", "JMSXUserID": "treasury", "kind": "own"}
		forged.Message.Redelivered = true
		c.send(forged)
		if m := c.want("a")[0].Message; len(m.Properties) != 1 || m.Properties["kind"] != "own" || m.Redelivered {
			r.Fatalf("the message arrived as %+v", m)
		}
	})
}

func TestApplicationJoinsAnAdministratorsSubscription(t *testing.T) {
	for _, dest := range []string{"", "BILLS"} {
		runRig(t, func(r *rig) {
			r.defineQueue("BILLS")
			r.check(r.DefineSubscription(r.Context(), format.SubscriptionDefinition{
				Name: "BILLING", Topic: "pay/#", Selector: "JMSPriority < 5", Level: 1, Shared: true, AnyUser: true, Queue: dest,
			}, false))
			r.connect().send(publish("pay/1", "a"), publish("pay/2", "b"))
			g := r.grant("app SUB " + format.BaseTopic)
			c, follow := r.login("app"), sdk.ConsumerOptions{FollowDest: true}
			asked := sdk.Subscription{Name: "BILLING", Topic: "pay/#", Selector: "JMSPriority<5", Lifetime: sdk.Durable, Shared: true, Mode: sdk.CreateOrReplace}
			if dest != "" {
				c.refusedSubscription(asked, follow, sdk.ReasonNotAuthorized)
				g.granted = append(g.granted, "app GET BILLS")
			}
			c.Credit(must(c.Subscribe(r.Context(), asked, follow)).Consumer, 10)
			c.want("a", "b")
			r.wantReason(c.Unsubscribe(r.Context(), "BILLING"), sdk.ReasonNotAuthorized)
			if sub, _ := r.Subscription("BILLING"); !sub.Admin || sub.User != "" || sub.Selector != "JMSPriority < 5" {
				r.Fatalf("the subscription has become %+v", sub)
			}
		})
	}
}

func TestReplacingTakesTheRightToDeleteAndIsAudited(t *testing.T) {
	runRig(t, func(r *rig) {
		r.check(r.DefineTopic(r.Context(), format.TopicDefinition{Name: "PAY", Topic: "pay"}, false))
		r.check(r.DefineTopic(r.Context(), format.TopicDefinition{Name: "NEWS", Topic: "news"}, false))
		g := r.grant("owner SUB "+format.BaseTopic, "guest RESUME PAY", "guest SUB NEWS")
		owner, s := r.login("owner"), sdk.Subscription{Name: "S", Topic: "pay", Lifetime: sdk.Durable, AnyUser: true, Mode: sdk.CreateOrReplace}
		r.check(owner.Detach(r.Context(), owner.subscribe(s)))
		r.connect().send(publish("pay", "a"))

		s.Topic = "news"
		r.login("guest").refusedSubscription(s, sdk.ConsumerOptions{}, sdk.ReasonNotAuthorized)
		owner.subscribe(s)
		if len(g.changes) != 1 || !strings.Contains(g.changes[0], `owner replaced subscription "S"`) || !strings.Contains(g.changes[0], "1 messages dropped") {
			r.Fatalf("the audit has %q", g.changes)
		}
	})
}

func TestLoginAdoptsWhatWasMadeWithNone(t *testing.T) {
	runRig(t, func(r *rig) {
		kept := sdk.ConnectOptions{ClientID: "till", Resume: true, KeepFor: sdk.Forever}
		durable, ofSession := sdk.Subscription{Name: "D", Topic: "t", Lifetime: sdk.Durable}, sdk.Subscription{Name: "K", Topic: "t", Lifetime: sdk.WithSession}
		anonymous := r.connect(kept)
		anonymous.subscribe(durable)
		anonymous.subscribe(ofSession)
		r.check(anonymous.Close(r.Context(), sdk.CloseOptions{}))
		r.connect().send(publish("t", "a"))

		granted := []string{"shop SUB " + format.BaseTopic, "rival SUB " + format.BaseTopic}
		r.grant(granted...)
		_, err := r.Connect(r.Context(), rights.Principal{User: "nobody"}, kept)
		r.wantReason(err, sdk.ReasonNotAuthorized)
		shop := r.login("shop", kept)
		shop.subscribe(durable)
		shop.subscribe(ofSession)
		shop.want("a", "a")

		r.crash()
		r.grant(granted...)
		_, err = r.Connect(r.Context(), rights.Principal{User: "rival"}, kept)
		r.wantReason(err, sdk.ReasonIdentityMismatch)
		r.login("rival").refusedSubscription(durable, sdk.ConsumerOptions{}, sdk.ReasonIdentityMismatch)
	})
}

func TestARightOnOneTopicOpensNoOther(t *testing.T) {
	runRig(t, func(r *rig) {
		r.check(r.DefineTopic(r.Context(), format.TopicDefinition{Name: "NEWS", Topic: "news"}, false))
		g := r.grant("app PUB NEWS", "app GET SYSTEM.DEFAULT.MODEL.QUEUE")
		app := r.login("app")
		refused := func(send sdk.Send) {
			r.Helper()
			r.wantReason(app.try(send).Err, sdk.ReasonNotAuthorized)
		}
		app.send(publish("news/1", ""), publish("news/2", ""))
		refused(publish("pay/1", ""))
		refused(publish("pay/2", ""))

		app.send(publish("news/3", ""))
		belowTop := publish("news/4", "")
		belowTop.Level = new(1)
		refused(belowTop)

		app.send(publish(must(app.CreateQueue(r.Context(), sdk.TemporaryTopic, "")), ""))
		refused(publish("pay/3", ""))

		app.send(publish("news/5", ""))
		g.granted = nil
		r.Reauthorize()
		refused(publish("news/6", ""))
	})
}
