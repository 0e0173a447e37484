package routing

import (
	"context"
	"maps"
	"time"

	"github.com/graftmq/graftmq/internal/broker"
	"github.com/graftmq/graftmq/internal/format"
)

// A clearing is stored until every other broker has heard of it. One that is down would otherwise keep its earlier
// retained publication, and give it to new subscribers, if this broker restarted meanwhile.

const clearingKind = "UNHEARD CLEARING"

// Clearings has, by topic, when a publisher last cleared its retained publication.
type Clearings map[string]time.Time

// Add reports whether there was room, which is bounded since a broker may never come back.
func (c Clearings) Add(topic string, at time.Time) bool {
	const most = 10_000
	earlier, has := c[topic]
	if !has && len(c) >= most {
		return false
	}
	if !at.Before(earlier) {
		c[topic] = at
	}
	return true
}

func clearingRecord(topic string) format.Record {
	return format.Record{Kind: clearingKind, Name: topic}
}

// loadClearings takes the stored clearings out of the broker's records.
func (t *Table) loadClearings() {
	for _, r := range t.in.TakeRecords(clearingKind) {
		t.forwarding.unheard.Add(r.Name, r.Altered)
	}
}

// Cleared implements [broker.Network]. It reaches the brokers that retain a topic and do not subscribe to it, as the publication does not.
func (t *Table) Cleared(p *broker.Publication) {
	f, topic := &t.forwarding, p.Topic.String
	if f.retained == nil || p.Inbound != nil || t.scopeOf(p.Topic).narrowedBy(p.Message).home {
		return
	}
	if f.unheard.Add(topic, p.Message.Timestamp) {
		r := clearingRecord(topic)
		r.Altered = f.unheard[topic]
		t.journal.PutJSON(r.Key(), r)
	}
	f.retained.Cleared(topic, p.Message.Timestamp)
}

// UnheardClearings returns those that have not been given to [Table.ClearingsHeard], in this run or an earlier one.
func (t *Table) UnheardClearings() Clearings {
	t.monitor.Lock()
	defer t.monitor.Unlock()
	return maps.Clone(t.forwarding.unheard)
}

// ClearingsHeard forgets clearings, but not of a topic that has been cleared again since.
func (t *Table) ClearingsHeard(ctx context.Context, heard Clearings) error {
	return t.change(ctx, func() error {
		for topic, at := range heard {
			if latest, has := t.forwarding.unheard[topic]; has && !latest.After(at) {
				delete(t.forwarding.unheard, topic)
				t.journal.Delete(new(clearingRecord(topic)).Key())
			}
		}
		return nil
	})
}
