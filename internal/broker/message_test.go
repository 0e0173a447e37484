package broker_test

import (
	"math"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/graftmq/graftmq/internal/format"
	"github.com/graftmq/graftmq/internal/queue/presented"
	"github.com/graftmq/graftmq/internal/rights"
	"github.com/graftmq/graftmq/sdk"
)

func TestEveryFieldSurvivesTheStore(t *testing.T) {
	runRig(t, func(r *rig) {
		r.defineQueue("DEAD")
		r.setDeadLetterQueue("DEAD")
		r.check(r.DefineSubscription(r.Context(), format.SubscriptionDefinition{Name: "s", Topic: "t", Level: 1, Queue: "MISSING"}, false))
		now := time.Unix(time.Now().Unix(), 0)
		want := sdk.Message{
			Topic: "t", Body: []byte{0, 0xff}, ID: []byte("id"), CorrelationID: []byte{0}, ContentType: "a/b", Type: "kind",
			Properties: map[string]any{"s": "é", "i": int64(math.MinInt64), "f": -0.5, "b": true, "x": []byte{1}, "none": []byte{}},
			ReplyTo:    sdk.Address{Queue: "q", Topic: "t", Broker: "b"}, Persistent: true, Priority: 7, Retain: true,
			ExpiresAt: now.Add(time.Hour + 1), DeliverAt: now.Add(-time.Hour), AppIdentity: "who", AccountingToken: []byte{2},
			Annotations: map[string][]byte{"p.key": {3}},
			Timestamp:   now, Origin: "QM1", User: "user", Application: "app", Retained: true, Redelivered: true, BackoutCount: 1,
			DeadLetter: &sdk.DeadLetter{Reason: sdk.ReasonUnknownObject, Queue: "MISSING", Subscription: "late", Time: now},
		}
		for field, value := range reflect.ValueOf(want).Fields() {
			if value.IsZero() {
				r.Fatalf("the test does not set %s", field.Name)
			}
		}
		forged := want
		forged.Origin, forged.User, forged.Application, forged.BackoutCount = "QM9", "root", "other", 9
		s := must(r.Connect(r.Context(), rights.Principal{User: "user", Unrestricted: true}, sdk.ConnectOptions{Application: "app"}))
		caller{s, r}.send(sdk.Send{Message: forged})
		r.check(r.ClearQueue(r.Context(), "DEAD"))

		r.crash()
		r.check(r.DefineSubscription(r.Context(), format.SubscriptionDefinition{Name: "late", Topic: "t", Level: 1, Queue: "MISSING"}, false))
		c := r.connect()
		c.consume(sdk.Source{Queue: "DEAD"}, 1)
		c.settle(sdk.Return, c.events()...)

		r.crash()
		c = r.connect()
		c.consume(sdk.Source{Queue: "DEAD", MessageID: []byte("id")}, 1)
		want.Properties = presented.With(want.Properties, sdk.DeadLetterReasonProperty, any(int64(sdk.ReasonUnknownObject)))
		want.Properties[sdk.DeadLetterQueueProperty], want.Properties[sdk.DeadLetterSubscriptionProperty] = "MISSING", "late"
		if got := c.events()[0].Message; !reflect.DeepEqual(*got, want) {
			r.Fatalf("got  %+v\nwant %+v", *got, want)
		}
	})
}

func TestBadMessageIsRefusedAlone(t *testing.T) {
	property := func(name string, value any) func(*sdk.Send) {
		return func(s *sdk.Send) { s.Message.Properties = map[string]any{name: value} }
	}
	tests := []struct {
		spoil func(*sdk.Send)
		want  sdk.Reason
	}{
		{func(s *sdk.Send) { s.Message.Topic = "" }, sdk.ReasonTopicStringError},
		{func(s *sdk.Send) { s.Message.Topic = "\xff" }, sdk.ReasonTopicStringError},
		{func(s *sdk.Send) { s.Message.Topic = strings.Repeat("t", sdk.MaxTopicBytes+1) }, sdk.ReasonTopicStringError},
		{func(s *sdk.Send) { s.TopicObject = "NONE" }, sdk.ReasonUnknownObject},
		{func(s *sdk.Send) { s.Message.Body = make([]byte, format.DefaultMaxBodyBytes+1) }, sdk.ReasonTooBigForBroker},
		{func(s *sdk.Send) { s.Message.Priority = 10 }, sdk.ReasonPriorityError},
		{func(s *sdk.Send) { s.Message.Priority = -1 }, sdk.ReasonPriorityError},
		{func(s *sdk.Send) { s.Message.ContentType = "\xff" }, sdk.ReasonHeaderError},
		{func(s *sdk.Send) { s.Level = new(10) }, sdk.ReasonOptionsError},
		{func(s *sdk.Send) { s.Publisher = "unnumbered" }, sdk.ReasonOptionsError},
		{func(s *sdk.Send) { s.Expiry = -1 }, sdk.ReasonExpiryError},
		{func(s *sdk.Send) { s.Expiry, s.Delay = time.Second, time.Minute }, sdk.ReasonExpiryError},
		{func(s *sdk.Send) { s.Message.DeliverAt = time.Unix(1<<60, 0) }, sdk.ReasonExpiryError},
		{property("", "x"), sdk.ReasonPropertyNameError},
		{property("n", 5), sdk.ReasonPropertyTypeError},
		{property("n", "\xff"), sdk.ReasonPropertyTypeError},
		{property("n", make([]byte, sdk.MaxHeaderBytes)), sdk.ReasonHeadersTooBig},
	}
	runRig(t, func(r *rig) {
		c := r.connect()
		c.subscribe(sdk.Subscription{Topic: "#"})
		for _, test := range tests {
			bad := publish("t", "bad")
			test.spoil(&bad)
			results := <-c.start(publish("t", "before"), bad, publish("t", "after"))
			r.wantReason(results[1].Err, test.want)
			c.want("before", "after")

			_, err := c.commit(sdk.Transaction{Sends: []sdk.Send{publish("t", "before"), bad}})
			r.wantReason(err, test.want)
			c.want()
		}
	})
}
