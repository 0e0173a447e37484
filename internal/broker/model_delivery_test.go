package broker_test

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/graftmq/graftmq/internal/format"
	"github.com/graftmq/graftmq/internal/transfer"
	"github.com/graftmq/graftmq/sdk"
)

// This file has the model's steps for groups, back-off, duplicate ids, moves and history.

// label may give a send a group, and an id. Some ids repeat a recent send's, with its destination.
func (m *model) label(send *sdk.Send) {
	message := &send.Message
	// A group does not notice that its failed message has expired on disk, and waits out the time.
	if m.random.IntN(5) < 2 && (send.Expiry == 0 || m.memory == 0) {
		message.Properties[sdk.GroupProperty] = pick(m.random, "g1", "g2", "g3")
		if m.random.IntN(5) == 0 {
			message.Properties[sdk.GroupSequenceProperty] = int64(-1)
		}
	}
	id := fmt.Sprint(m.sent)
	switch roll := m.random.IntN(8); {
	case roll < 2 && len(m.identified) > 0:
		earlier := pick(m.random, m.identified[max(len(m.identified)-30, 0):]...)
		message.ID, id = earlier.Message.ID, earlier.Message.Properties["id"].(string)
		if m.random.IntN(4) > 0 {
			send.Queue, message.Topic, send.Level = earlier.Queue, earlier.Message.Topic, earlier.Level
		}
	case roll < 4:
		message.ID = []byte("ID:" + id)
	default:
		return
	}
	if message.Properties["id"] = id; m.random.IntN(3) > 0 {
		message.Properties[sdk.DuplicateProperty] = id
	}
	m.identified = append(m.identified, *send)
}

// avoidUnsureIDs takes the ids off the sends that may or may not count as duplicates, since a restart has lost their originals.
func (m *model) avoidUnsureIDs(batch []sdk.Send) []sdk.Send {
	for i, send := range batch {
		if m.reference.ids[m.reference.idOf(send)].unsure {
			batch[i].Message.ID, batch[i].Message.Properties = nil, maps.Clone(send.Message.Properties)
			delete(batch[i].Message.Properties, sdk.DuplicateProperty)
		}
	}
	return batch
}

// fail has a consumer roll back the same messages a few times.
func (m *model) fail() {
	c, credit := m.consumer(), 1+m.random.IntN(2)
	for range 2 + m.random.IntN(2) {
		m.receive(c, credit)
		var rollback sdk.Transaction
		for _, held := range m.reference.held() {
			if held.holder == c {
				rollback.Settlements = append(rollback.Settlements, sdk.Settlement{Tag: held.tag, Outcome: sdk.Return})
			}
		}
		m.commit(rollback)
	}
}

// leave ends one consumer. A subscription keeps its first, without which it might end too.
func (m *model) leave() {
	if c := m.consumer(); c.queue[0] != 'S' || c.number > 0 {
		m.detach(c)
	}
}

func (m *model) move() {
	move := transfer.Move{From: pick(m.random, "Q1", "Q2", "Q3", "DLQ", "AUDIT"), To: pick(m.random, "Q1", "Q2", "Q3", "AUDIT"), Count: m.random.IntN(6)}
	waiting := m.reference.unheld(move.From)
	for i := 1; i < len(waiting); i++ {
		if a, b := waiting[i-1], waiting[i]; a.event == b.event && *a != *b {
			return // No rule says which of them goes first.
		}
	}
	if move.From == move.To {
		return
	}
	kind := rarely(m, 3, 1+m.random.Int64N(2))
	moved, err := m.MoveMessages(m.Context(), move, selectorFor(kind))
	want, refusal := m.reference.move(move.From, move.To, move.Count, kind)
	if m.wantReason(err, refusal); moved != want {
		m.Fatalf("%+v has moved %d, want %d", move, moved, want)
	}
}

// historyFor returns a topic object's HISTORY. Each topic string has its own length of it.
func (m *model) historyFor(topic string) *time.Duration {
	if m.anyReplay() {
		return m.reference.objects[topic].History // How much of a deleted history had been replayed depends on the pages.
	}
	window := tick * time.Duration(15-2*len(topic)) / 2
	return pick(m.random, nil, new(time.Duration(0)), &window, &window, &window)
}

func (m *model) replaying(name string) bool {
	sub, _ := m.Subscription(name)
	return sub.Replay != nil
}

func (m *model) anyReplay() bool {
	return slices.ContainsFunc(m.reference.subscriptions, func(s referenceSubscription) bool { return m.replaying(s.name) })
}

// since returns a time to start a pattern from. It is zero if only a HISTORY(NONE) below a wildcard keeps the pattern from
// every history, which the broker need not notice.
func (m *model) since(pattern string) time.Time {
	since, r := ago(time.Duration(m.random.IntN(8))*tick+tick/2), m.reference
	if r.reachesHistory(pattern) {
		return since
	}
	r.objects = maps.Clone(r.objects)
	maps.DeleteFunc(r.objects, func(topic string, object format.TopicDefinition) bool {
		return !keepsHistory(object) && !within(stemOf(pattern), topic)
	})
	if r.reachesHistory(pattern) {
		return time.Time{}
	}
	return since
}

// dependsOnPace reports whether anything but a queue's depth would show when a replay reads each of some publications.
func (m *model) dependsOnPace(queue string, publications []referenceCopy) bool {
	return m.reference.definitions[queue].MaxDepth != format.UnlimitedDepth ||
		slices.ContainsFunc(publications, func(c referenceCopy) bool { return c.deliverAt.After(time.Now()) })
}

// rewind picks a subscription whose backlog is all as it was published, since other messages may come twice.
func (m *model) rewind() {
	r := &m.reference
	candidates := slices.DeleteFunc(slices.Clone(r.subscriptions), func(s referenceSubscription) bool {
		return s.queue != s.name || m.replaying(s.name) || m.dependsOnPace(s.queue, nil) || slices.ContainsFunc(r.queues[s.queue], func(c referenceCopy) bool {
			return c.tag != 0 || c.replayed || c.requeued || c.retained || c.waiting() || !c.deliverAt.IsZero()
		})
	})
	if len(candidates) == 0 {
		return
	}
	s := pick(m.random, candidates...)
	since := m.since(s.pattern)
	again := r.rewound(s, since)
	if since.IsZero() || m.dependsOnPace(s.queue, again) {
		return
	}
	refusal := unless(s.level <= 1 && r.reachesHistory(s.pattern), sdk.ReasonOptionsError)
	if m.wantReason(m.RewindSubscription(m.Context(), s.name, since), refusal); refusal == sdk.ReasonNone {
		r.replay(s.queue, again)
	}
}

func (m *model) compareHistories() {
	for branch, object := range m.reference.objects {
		if !keepsHistory(object) {
			continue
		}
		if count, _ := m.historySize(branch); count != len(m.reference.histories[branch]) {
			m.Fatalf("the history of %s has %d publications, want %+v", branch, count, m.reference.histories[branch])
		}
	}
}
