package jmsaddress_test

import (
	"errors"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/graftmq/graftmq/sdk"
	"github.com/graftmq/graftmq/transports/internal/jmsaddress"
)

func TestDestinations(t *testing.T) {
	const awkward = "http://shop/a?b=c"
	for uri, want := range map[string]jmsaddress.Address{
		"queue://ORDERS":                      {Queue: "ORDERS"},
		"queue://ORDERS@QM2":                  {Queue: "ORDERS@QM2"},
		"queue:///Q":                          {Queue: "Q"},
		"queue:///A/B":                        {Queue: "A/B"},
		"queue://QM1/Q":                       {Queue: "Q"},
		"queue://QM2/Q":                       {Queue: "Q@QM2"},
		"queue:///Q?targetClient=1&ccsid=819": {Queue: "Q"},
		"topic://a/b":                         {Topic: "a/b"},
		"topic:///a":                          {Topic: "/a"},
		"topic://why?":                        {Topic: "why?"},
		"topic://a/?*?wildcardFormat=1":       {Topic: "a/?*", Properties: jmsaddress.Properties{Wildcards: sdk.CharWildcards}},
	} {
		if got, err := jmsaddress.Parse(uri, "QM1"); got != want || err != nil || !jmsaddress.IsURI(uri) {
			t.Errorf("%s: got %+v, %v; want %+v", uri, got, err, want)
		}
	}
	if got, err := jmsaddress.Parse(jmsaddress.TopicURI(awkward), "QM1"); got.Topic != awkward || err != nil {
		t.Errorf("the URI of %q reads as %q, %v", awkward, got.Topic, err)
	}
}

func TestPropertiesOverrideTheSender(t *testing.T) {
	sent := sdk.Send{Message: sdk.Message{Priority: 4, ExpiresAt: time.Unix(1, 0)}, ExplicitPersistence: true, ExplicitPriority: true}
	for query, change := range map[string]func(*sdk.Send){
		"persistence=-2&priority=-2&expiry=-2": func(*sdk.Send) {},
		"persistence=1":                        func(*sdk.Send) {},
		"persistence=2":                        func(s *sdk.Send) { s.Message.Persistent = true },
		"persistence=-1":                       func(s *sdk.Send) { s.ExplicitPersistence = false },
		"priority=0":                           func(s *sdk.Send) { s.Message.Priority = 0 },
		"priority=-1":                          func(s *sdk.Send) { s.Message.Priority, s.ExplicitPriority = 0, false },
		"publevel=0":                           func(s *sdk.Send) { s.Level = new(0) },
		"pubscope=QMGR":                        func(s *sdk.Send) { s.Message.Annotations = map[string][]byte{sdk.LocalScope: {1}} },
		"pubscope=all&sublevel=9&since=1h":     func(*sdk.Send) {},
		"expiry=0":                             func(s *sdk.Send) { s.Message.ExpiresAt = time.Time{} },
		"expiry=1500":                          func(s *sdk.Send) { s.Message.ExpiresAt, s.Expiry = time.Time{}, 1500*time.Millisecond },
	} {
		a, err := jmsaddress.Parse("topic://a?"+query, "QM1")
		got, want := sent, sent
		a.Apply(&got)
		change(&want)
		if err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("%s: got %+v, %v; want %+v", query, got, err, want)
		}
	}
}

func TestPropertiesOverrideTheSubscriber(t *testing.T) {
	a, err := jmsaddress.Parse("topic://a?sublevel=0&REQONLY=YES&since=2027-01-02T09:00:00+01:00&publevel=3", "QM1")
	got := sdk.Subscription{Level: new(5)}
	a.ApplyToSubscription(&got)
	if err != nil || *got.Level != 0 || !got.RequestOnly || !got.Since.Equal(time.Date(2027, 1, 2, 8, 0, 0, 0, time.UTC)) {
		t.Errorf("got %+v, %v", got, err)
	}
}

func TestRefusals(t *testing.T) {
	for uri, want := range map[string]sdk.Error{
		"queue://":                  {Reason: sdk.ReasonUnknownObject, Detail: "names no queue"},
		"queue://QM2/":              {Reason: sdk.ReasonUnknownObject, Detail: "names no queue"},
		"topic://?priority=1":       {Reason: sdk.ReasonUnknownObject, Detail: "names no queue"},
		"topic://a?persistance=2":   {Reason: sdk.ReasonOptionsError, Detail: `"persistance"`},
		"topic://a?persistence=0":   {Reason: sdk.ReasonOptionsError, Detail: `persistence="0"`},
		"queue:///Q?since=1h":       {Reason: sdk.ReasonOptionsError, Detail: `"since"`},
		"topic://a?gather=yes":      {Reason: sdk.ReasonOptionsError, Detail: `"gather"`},
		"topic://a?since=today":     {Reason: sdk.ReasonOptionsError, Detail: `since="today"`},
		"topic://a?sublevel=-2":     {Reason: sdk.ReasonOptionsError, Detail: `sublevel="-2"`},
		"topic://a?reqonly=":        {Reason: sdk.ReasonOptionsError, Detail: "yes or no"},
		"queue:///Q?priority=10":    {Reason: sdk.ReasonOptionsError, Detail: `priority="10"`},
		"queue:///Q?expiry=a while": {Reason: sdk.ReasonOptionsError, Detail: `expiry="a while"`},
	} {
		if _, err := jmsaddress.Parse(uri, "QM1"); !errors.Is(err, want.Reason) || !strings.Contains(err.Error(), want.Detail) {
			t.Errorf("%s: got %v, want %v", uri, err, &want)
		}
	}
}
