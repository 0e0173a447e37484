package behaviour

import (
	"cmp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/graftmq/graftmq/sdk"
)

var flagNames = []string{
	"persistent", "non-persistent", "retain", "warn", "no-local", "durable", "shared", "new-only", "request-only", "any-user",
	"char", "create", "resume", "manual", "browse", "exclusive",
}

// arguments are a step's words. Each must be used, so that a misspelt option cannot pass unnoticed.
type arguments struct {
	t          *testing.T
	positional []string
	options    map[string]string
}

func newArguments(t *testing.T, words []string) *arguments {
	a := &arguments{t: t, options: map[string]string{}}
	for _, word := range words {
		if key, value, found := strings.Cut(word, "="); found || slices.Contains(flagNames, word) {
			a.options[key] = cmp.Or(value, "true")
		} else {
			a.positional = append(a.positional, word)
		}
	}
	return a
}

func (a *arguments) next() (word string) {
	if len(a.positional) > 0 {
		word, a.positional = a.positional[0], a.positional[1:]
	}
	return word
}

func (a *arguments) text(key string) string {
	defer delete(a.options, key)
	return a.options[key]
}

func (a *arguments) flag(key string) bool { return a.text(key) != "" }

func (a *arguments) number(key string) *int {
	if _, given := a.options[key]; !given {
		return nil
	}
	return new(must(strconv.Atoi(a.text(key))))
}

func (a *arguments) numberOr(key string, otherwise int) int {
	return *cmp.Or(a.number(key), &otherwise)
}

func (a *arguments) duration(key string) time.Duration {
	return must(time.ParseDuration(cmp.Or(a.text(key), "0")))
}

func (a *arguments) finish() {
	if len(a.positional)+len(a.options) > 0 {
		a.t.Fatalf("the step has no use for %q %q", a.positional, a.options)
	}
}

func (a *arguments) send() sdk.Send {
	priority := a.number("priority")
	send := sdk.Send{
		Message: sdk.Message{
			Body: []byte(a.next()), Persistent: a.flag("persistent"), Retain: a.flag("retain"), Priority: *cmp.Or(priority, new(0)),
			ID: []byte(a.text("id")), CorrelationID: []byte(a.text("correl")), Properties: map[string]any{}, ReplyTo: sdk.Address{Queue: a.text("reply")},
		},
		TopicObject: a.text("object"), ExplicitPersistence: a.flag("non-persistent"), ExplicitPriority: priority != nil,
		Expiry: a.duration("expiry"), Delay: a.duration("delay"), Level: a.number("level"), NoLocal: a.flag("no-local"),
		WarnNoSubscribers: a.flag("warn"), Publisher: a.text("publisher"), Sequence: uint64(a.numberOr("number", 0)),
	}
	if size := a.number("size"); size != nil {
		send.Message.Body = make([]byte, *size)
	}
	for key := range a.options {
		if name, found := strings.CutPrefix(key, "prop."); found {
			value := a.text(key)
			send.Message.Properties[name] = value
			if n, err := strconv.ParseInt(value, 10, 64); err == nil {
				send.Message.Properties[name] = n
			}
		}
	}
	return send
}

func (a *arguments) subscription() sdk.Subscription {
	s := sdk.Subscription{
		Topic: a.next(), Name: a.text("name"), TopicObject: a.text("object"), Selector: a.text("selector"), Level: a.number("level"),
		Queue: a.text("queue"), Shared: a.flag("shared"), NewOnly: a.flag("new-only"), RequestOnly: a.flag("request-only"),
		NoLocal: a.flag("no-local"), AnyUser: a.flag("any-user"), Expiry: a.duration("expiry"),
	}
	if ago := a.duration("since"); ago > 0 {
		s.Since = time.Now().Add(-ago)
	}
	if a.flag("durable") {
		s.Lifetime = sdk.Durable
	}
	if a.flag("char") {
		s.Wildcards = sdk.CharWildcards
	}
	if a.flag("create") {
		s.Mode = sdk.CreateOnly
	}
	if a.flag("resume") {
		s.Mode = sdk.ResumeOnly
	}
	return s
}

func (a *arguments) source() sdk.Source {
	return sdk.Source{
		Queue: a.next(), Selector: a.text("selector"), MessageID: []byte(a.text("id")), CorrelationID: []byte(a.text("correl")),
		Browse: a.flag("browse"), Exclusive: a.flag("exclusive"),
	}
}

func (a *arguments) consumerOptions() sdk.ConsumerOptions {
	return sdk.ConsumerOptions{AutoAck: !a.flag("manual"), SuspendAfter: a.numberOr("suspend-after", 0), SuspendFor: a.duration("suspend-for")}
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}
