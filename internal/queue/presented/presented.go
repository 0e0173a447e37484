// Package presented makes the message that a consumer sees, from the one that all copies share and what its own copy adds.
package presented

import (
	"cmp"
	"maps"
	"time"

	"github.com/graftmq/graftmq/internal/format"
	"github.com/graftmq/graftmq/sdk"
)

// Message returns shared itself if the copy adds nothing. For a channel it leaves out the properties that only tell an
// application about this broker's copy.
func Message(shared *sdk.Message, e *format.Entry, forChannel bool) *sdk.Message {
	if e.Details == nil && !e.Redelivered && e.Priority == shared.Priority {
		return shared
	}
	m := *shared
	m.Priority, m.Redelivered, m.BackoutCount = e.Priority, e.Redelivered, e.Backouts
	if e.Details == nil {
		return &m
	}
	applyDetails(&m, e.Details)
	if e.Details.Streamed {
		applyStreaming(&m, e.Expires)
	}
	if letter := m.DeadLetter; letter != nil && !forChannel {
		m.Properties = With(m.Properties, sdk.DeadLetterReasonProperty, any(int64(letter.Reason)))
		m.Properties[sdk.DeadLetterQueueProperty] = letter.Queue
		if letter.Subscription != "" {
			m.Properties[sdk.DeadLetterSubscriptionProperty] = letter.Subscription
		}
	}
	return &m
}

func applyDetails(m *sdk.Message, d *format.Details) {
	m.Retained, m.DeadLetter = d.Retained, d.DeadLetter
	if d.CorrelationID != nil {
		m.CorrelationID = d.CorrelationID
	}
	if d.AccountingToken != nil {
		m.AccountingToken = d.AccountingToken
	}
	m.AppIdentity = cmp.Or(d.AppIdentity, m.AppIdentity)
	if d.Level > 0 && m.Retain {
		m.Properties = With(m.Properties, sdk.RetainProperty, any(int64(1)))
	}
	// A dead letter keeps everything, since it must say where it came from.
	if d.OmitProperties && d.DeadLetter == nil {
		m.Topic, m.User, m.Application = "", "", ""
		m.Properties = maps.Clone(m.Properties)
		delete(m.Properties, "MQPubStrIntData")
		return
	}
	if d.UserData != "" {
		m.Properties = With(m.Properties, "MQSubUserData", any(d.UserData))
	}
	if d.Level > 0 {
		m.Properties = With(m.Properties, sdk.LevelProperty, any(int64(d.Level)))
	}
}

// applyStreaming leaves the broker no rights to act with, so the copy leads to no report wherever it goes.
func applyStreaming(m *sdk.Message, expires format.Instant) {
	m.Annotations = With(m.Annotations, format.StreamedAnnotation, []byte{1})
	delete(m.Annotations, format.SenderAnnotation)
	if m.ExpiresAt = (time.Time{}); expires != format.Never {
		m.ExpiresAt = expires.Time()
	}
}

// With returns a copy of a message's properties or annotations that has one more.
func With[V any](original map[string]V, name string, value V) map[string]V {
	changed := make(map[string]V, len(original)+1)
	maps.Copy(changed, original)
	changed[name] = value
	return changed
}
