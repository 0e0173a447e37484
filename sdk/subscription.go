package sdk

import (
	"strings"
	"time"
)

// A Subscription asks for a copy of each publication that matches a topic pattern and a selector.
type Subscription struct {
	// Name is unique in the broker. Only a NonDurable subscription that is not Shared may go without.
	Name     string
	Lifetime Lifetime
	Mode     SubscribeMode

	// The pattern is the string of TopicObject joined with Topic. To resume a subscription whatever its
	// pattern, selector and level, leave both empty.
	TopicObject string
	Topic       string
	Wildcards   Wildcards
	Selector    string
	// Level is the SUBLEVEL; nil means 1. Level 0 takes what nobody else does, and 2 to 9 intercept.
	Level *int

	// Queue is a provided queue to deliver to. Without one the broker manages a queue for the subscription.
	Queue string
	// Shared lets several consumers attach; each message goes to one of them.
	Shared bool
	// NewOnly leaves out the retained publications that a new subscription would get.
	NewOnly bool
	// RequestOnly gets nothing but what RequestRetained asks for.
	RequestOnly bool
	// Since, unless zero, starts a new subscription in the past, in place of the retained publications. It first gets what
	// its topics' HISTORY has from that time on, and then the live publications. One that is resumed ignores it.
	Since time.Time
	// NoLocal leaves out what the subscriber's own session or client id publishes.
	NoLocal bool
	// AnyUser lets any user with the right resume the subscription, not only its owner.
	AnyUser bool
	// Expiry, unless zero, deletes the subscription that long after it is made.
	Expiry time.Duration
	// UserData is given to each copy as the property MQSubUserData.
	UserData string
	// Admin is set by [Session.Inspect] if an administrator defined the subscription. Subscribe ignores it.
	Admin bool
}

// ParseSince reads [Subscription.Since] as people write it: a time such as 2027-01-02T09:00:00Z, or one that long before
// now, such as 10m.
func ParseSince(text string, now time.Time) (time.Time, error) {
	if ago, err := time.ParseDuration(strings.ToLower(text)); err == nil && ago >= 0 {
		return now.Add(-ago), nil
	}
	since, err := time.Parse(time.RFC3339, text)
	if err != nil {
		return since, Errorf(ReasonOptionsError, "%.60q is neither a time ago, such as 10m or 2h, nor a time with its zone, such as 2027-01-02T09:00:00Z", text)
	}
	return since, nil
}

// A Lifetime says when a subscription ends.
type Lifetime int

const (
	// NonDurable ends with its last consumer. Its messages are never written to disk.
	NonDurable Lifetime = iota
	// Durable collects while nobody is attached and survives restarts, until it is unsubscribed.
	Durable
	// WithSession lasts as long as the session, and is durable if the session is kept. A shared one lasts as
	// long as any session that has subscribed to it.
	WithSession
)

// A SubscribeMode says what to do about a subscription of the same name.
type SubscribeMode int

const (
	// CreateOrResume resumes it, but refuses if its pattern, selector or level differs.
	CreateOrResume SubscribeMode = iota
	// CreateOnly refuses with ReasonSubscriptionExists.
	CreateOnly
	// ResumeOnly resumes it, and refuses with ReasonNoSubscription if there is none.
	ResumeOnly
	// CreateOrReplace resumes it if it is the same, and otherwise discards it with its backlog. Of a WithSession
	// subscription, it changes NoLocal in place. One that an administrator defined is resumed as it is.
	CreateOrReplace
)

// Wildcards is the scheme that a pattern is written in.
type Wildcards int

const (
	// TopicWildcards has "+" for one level and "#" for any number, anywhere.
	TopicWildcards Wildcards = iota
	// CharWildcards has "*" for any characters and "?" for one, escaped by "%".
	CharWildcards
	// MQTTWildcards is TopicWildcards, but a leading wildcard misses topics that start with "$".
	MQTTWildcards
)

// Subscribed is the outcome of [Session.Subscribe].
type Subscribed struct {
	Consumer ConsumerID
	// Resumed reports that the subscription already existed.
	Resumed bool
	// Topic is the whole pattern.
	Topic string
}
