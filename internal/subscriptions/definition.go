// Package subscriptions has the rules of a subscription's definition: what is valid, what is fixed once it is made, and what
// it adds to each copy. It keeps no state.
package subscriptions

import (
	"cmp"
	"slices"
	"strings"

	"github.com/graftmq/graftmq/internal/format"
	"github.com/graftmq/graftmq/internal/validate"
	"github.com/graftmq/graftmq/sdk"
)

// A TopicJoiner returns the string of a topic object joined with a topic string.
type TopicJoiner func(object, topic string) (string, error)

// Check refuses a definition with an attribute that is out of range.
func Check(def *format.SubscriptionDefinition) error {
	if def.Expiry < 0 {
		return sdk.Errorf(sdk.ReasonExpiryError, "a subscription's expiry cannot be negative")
	}
	return cmp.Or(
		validate.Label(sdk.ReasonSubscriptionNameError, "the subscription name", def.Name),
		CheckNotProxy(def.Name),
		validate.Label(sdk.ReasonOptionsError, "the user data", def.UserData),
		validate.Label(sdk.ReasonOptionsError, "PUBAPPID", def.AppIdentity),
		validate.Range(sdk.ReasonOptionsError, "SUBLEVEL", def.Level, 0, sdk.MaxLevel),
		validate.Range(sdk.ReasonPriorityError, "PUBPRTY", *cmp.Or(def.Priority, new(0)), 0, sdk.MaxPriority),
	)
}

// CheckNotProxy refuses a name that is kept for proxies.
func CheckNotProxy(name string) error {
	if strings.HasPrefix(name, format.ProxyPrefix) {
		return sdk.Errorf(sdk.ReasonSubscriptionNameError,
			"%.200q starts with %s, which is kept for other brokers' proxies; one goes when that broker's last subscriber does", name, format.ProxyPrefix)
	}
	return nil
}

// SameSelector reports whether two selectors differ only in the blanks around them.
func SameSelector(a, b string) bool { return strings.TrimSpace(a) == strings.TrimSpace(b) }

// Unknown is the error for a name that no subscription has.
func Unknown(name string) error {
	return sdk.Errorf(sdk.ReasonNoSubscription, "there is no subscription %.200q; names are case-sensitive, and DISPLAY SUB(*) lists them", name)
}

// Exists is the error for a name that one has already.
func Exists(name string) error {
	return sdk.Errorf(sdk.ReasonSubscriptionExists, "subscription %.200q already exists; resume, replace or delete it", name)
}

// Difference returns how a request differs from the subscription that it names. Unless strictly is set, only the
// Differences that would change its backlog count.
func Difference(old, asked *format.SubscriptionRecord, join TopicJoiner, strictly bool) error {
	topic, err := join(asked.TopicObject, asked.Topic)
	if old.TopicObject == asked.TopicObject && old.Topic == asked.Topic {
		topic, err = old.FullTopic, nil // even if the object has gone since
	}
	const wayOut = "; resume it as it is, or delete it and lose its backlog"
	switch {
	case err != nil:
		return err
	case topic != old.FullTopic || (asked.Wildcards == sdk.CharWildcards) != (old.Wildcards == sdk.CharWildcards):
		return sdk.Errorf(sdk.ReasonTopicNotAlterable, "subscription %.200q is to topic %q, not %q, or under another WSCHEMA"+wayOut, old.Name, old.FullTopic, topic)
	case !SameSelector(asked.Selector, old.Selector):
		return sdk.Errorf(sdk.ReasonSelectorNotAlterable, "subscription %.200q has the selector %q, not %q"+wayOut, old.Name, old.Selector, asked.Selector)
	case asked.Level != old.Level:
		return sdk.Errorf(sdk.ReasonLevelNotAlterable, "subscription %.200q has SUBLEVEL(%d), not %d"+wayOut, old.Name, old.Level, asked.Level)
	case asked.Lifetime != old.Lifetime:
		return sdk.Errorf(sdk.ReasonDurabilityNotAlterable, "subscription %.200q has another lifetime"+wayOut, old.Name)
	// JMS replaces a durable subscription whose no-local changes. MQTT keeps a session's, with its backlog.
	case strictly && (asked.NoLocal != old.NoLocal && old.Lifetime != sdk.WithSession || asked.Shared != old.Shared || asked.Queue != old.Queue || asked.RequestOnly != old.RequestOnly):
		return sdk.Errorf(sdk.ReasonOptionsError, "subscription %.200q has other options", old.Name)
	}
	return nil
}

// CheckFixed refuses a new definition for sub that changes what is fixed.
func CheckFixed(sub *format.SubscriptionRecord, def *format.SubscriptionDefinition, join TopicJoiner) error {
	// The same pattern may be spelled without its object, as a dump does once the object has gone.
	topic, _ := join(def.TopicObject, def.Topic)
	sameTopic := topic == sub.FullTopic || def.TopicObject == sub.TopicObject && def.Topic == sub.Topic
	for _, fixed := range []struct {
		keyword string
		same    bool
		reason  sdk.Reason
	}{
		{"TOPICOBJ and TOPICSTR", sameTopic, sdk.ReasonTopicNotAlterable},
		{"WSCHEMA", (def.Wildcards == sdk.CharWildcards) == (sub.Wildcards == sdk.CharWildcards), sdk.ReasonTopicNotAlterable},
		{"SELECTOR", SameSelector(def.Selector, sub.Selector), sdk.ReasonSelectorNotAlterable},
		{"SUBLEVEL", def.Level == sub.Level, sdk.ReasonLevelNotAlterable},
		{"SUBSCOPE", def.LocalScope == sub.LocalScope, sdk.ReasonAttributeError},
		{"DESTCLAS", (def.Queue == "") == (sub.Queue == ""), sdk.ReasonAttributeError},
	} {
		if !fixed.same {
			return sdk.Errorf(fixed.reason, "the %s of subscription %.200q cannot be changed; delete it and define it again, which loses its backlog", fixed.keyword, sub.Name)
		}
	}
	return nil
}

// Details returns what a subscription adds to each copy, or nil.
func Details(def *format.SubscriptionDefinition) *format.Details {
	d := format.Details{
		CorrelationID: unlessZeros(def.CorrelationID), AccountingToken: unlessZeros(def.AccountingToken),
		AppIdentity: def.AppIdentity, UserData: def.UserData, OmitProperties: def.OmitProperties,
	}
	if def.Level > 1 {
		d.Level = def.Level
	}
	if d.CorrelationID == nil && d.AccountingToken == nil && d.AppIdentity == "" && d.UserData == "" && !d.OmitProperties && d.Level == 0 {
		return nil
	}
	return &d
}

// unlessZeros returns nil for an id of nothing but zeros, which is how MQ spells "none".
func unlessZeros(id []byte) []byte {
	if slices.ContainsFunc(id, func(b byte) bool { return b != 0 }) {
		return id
	}
	return nil
}
