package rest

import (
	"cmp"
	"net/http"
	"strconv"
	"time"

	"github.com/graftmq/graftmq/sdk"
)

// ledgerLifetime is how long a reader may stay away and still not be sent again what it had received.
const ledgerLifetime = 30 * 24 * time.Hour

// subscribe answers with a subscription's messages as an event stream.
func (x *exchange) subscribe() error {
	want := sdk.Subscription{Name: x.path["subscription"]}
	if want.Name == "" {
		want = sdk.Subscription{
			Name: x.query.text("subscription"), TopicObject: x.TopicObject, Topic: x.path["topic"],
			Selector: x.query.text("selector"),
			Level:    new(x.query.number("sublevel", 1, 0, sdk.MaxLevel)),
			NewOnly:  x.query.choice("retained", "true", "false") == "false",
			Since:    x.query.since(),
		}
	}
	confirmed := x.query.choice("ack", "confirmed", "written") == "confirmed"
	lastEventID := cmp.Or(x.request.Header.Get("Last-Event-ID"), x.query.text("lastEventId"))
	if err := x.query.check(); err != nil {
		return err
	}
	// A durable subscription outlasts the request, and another level takes messages from other subscribers.
	if (want.Name != "" || *want.Level != 1) && !x.isDeliberate() {
		return errNoCSRFToken
	}
	if err := x.login(); err != nil {
		return err
	}
	s := &stream{exchange: x}
	pattern := want
	if want.Name != "" {
		want.Lifetime = sdk.Durable
		if err := x.takeOver(want.Name); err != nil {
			return err
		}
		// Subscribe reports whatever makes Inspect fail.
		if found, err := x.session.Inspect(x.ctx, want.Name); err == nil {
			pattern = found
		}
		if pattern.Admin {
			want.TopicObject, want.Topic = "", "" // which joins it as it is
		}
		if confirmed {
			state, err := x.session.State(x.ctx)
			if err != nil {
				return err
			}
			s.resumeState = loadResumeState(state[resumeStateKey], lastEventID)
		}
	}
	subscribed, err := x.session.Subscribe(x.ctx, want, sdk.ConsumerOptions{FollowDest: true})
	if err != nil {
		return err
	}
	x.closing.KeepFor = nil
	if pattern.TopicObject == x.TopicObject {
		x.learnRoot(subscribed.Topic, pattern.Topic)
	}
	if s.resumeState != nil {
		// Once it has an answer, the reader may forget the id that it came with.
		if err := s.saveResumeState(); err != nil {
			return err
		}
	}
	return s.run(subscribed.Consumer)
}

// takeOver swaps the session for the one that its user keeps for a subscription. That ends an earlier stream, whose
// connection may have died unnoticed. A session that is new is not kept unless the caller says so.
func (x *exchange) takeOver(subscription string) error {
	clientID := strconv.Quote(subscription) + " for " + strconv.Quote(x.session.Info().User)
	if err := x.loginWith(sdk.ConnectOptions{ClientID: clientID, Takeover: true, Resume: true, KeepFor: ledgerLifetime}); err != nil {
		return err
	}
	if !x.session.Info().Resumed {
		x.closing.KeepFor = new(time.Duration(0))
	}
	return nil
}

// unsubscribe deletes a durable subscription, with its backlog and its resume state.
func (x *exchange) unsubscribe() error {
	name := x.path["subscription"]
	if err := x.query.check(); err != nil {
		return err
	}
	if err := x.login(); err != nil {
		return err
	}
	if err := x.takeOver(name); err != nil {
		return err
	}
	if err := x.session.Unsubscribe(x.ctx, name); err != nil {
		return err
	}
	x.closing.KeepFor = new(time.Duration(0))
	x.WriteHeader(http.StatusNoContent)
	return nil
}
