package mqtt

import (
	"bytes"

	"github.com/graftmq/graftmq/sdk"
)

// overlaps finds, among deliveries that come together, the copies of one publication for several of a client's
// subscriptions. MQTT allows a packet for each, but applications would rather have one.
type overlaps map[publicationKey]int

type publicationKey struct {
	id, topic string
	published int64
}

// merge adds a copy to the delivery in waiting that has the same publication. If there is none it returns false, and
// the caller appends the copy to waiting.
func (o *overlaps) merge(waiting []delivery, m *sdk.Message, from source) bool {
	if from.sub.shared || m.Retained {
		return false
	}
	key := publicationKey{string(m.ID), m.Topic, m.Timestamp.UnixNano()}
	if i, seen := (*o)[key]; seen && waiting[i].takes(m, from) {
		waiting[i].overlapping = append(waiting[i].overlapping, from)
		return true
	}
	set((*map[publicationKey]int)(o), key, len(waiting))
	return false
}

// takes does not go by the key alone, since a sender may give several messages one id.
func (d *delivery) takes(m *sdk.Message, from source) bool {
	for s := range d.sources {
		if s.sub == from.sub {
			return false
		}
	}
	return bytes.Equal(d.message.Body, m.Body)
}
