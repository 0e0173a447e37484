// Package history keeps the publications of the topics that have HISTORY, and replays them to subscriptions that start in the
// past. A history is a queue that nobody consumes, so it shares each message with the subscribers' copies, and is paged,
// spilled and recovered as they are. Unless their comments say otherwise, its methods need the monitor's lock.
package history

import (
	"fmt"
	"log/slog"
	"strings"
	"time"

	"github.com/graftmq/graftmq/core"
	"github.com/graftmq/graftmq/internal/format"
	"github.com/graftmq/graftmq/internal/journal"
	"github.com/graftmq/graftmq/internal/monitor"
	"github.com/graftmq/graftmq/internal/notice"
	"github.com/graftmq/graftmq/internal/queue"
	"github.com/graftmq/graftmq/sdk"
)

// Options configure a [Set]. All are required.
type Options struct {
	Monitor *monitor.Monitor
	Journal *journal.Journal
	Router  *core.Router
	Queues  *queue.Set
	Notices *notice.Board
	Log     *slog.Logger
}

// A Set has the histories of one broker, and the replays that are under way.
type Set struct {
	Options
	byTopic, byObject map[string]*History
	replays           map[Subscriber]*replay
}

// A History belongs to a topic object that sets HISTORY. It has the publications of the topics that inherit that.
type History struct {
	set           *Set
	Object, topic string
	// queue is nil until the first publication.
	queue *queue.Queue

	window time.Duration
	limit  int
	// No entry arrived before oldest.
	oldest   time.Time
	trimming bool
	// restUntil spaces out the attempts to trim one that cannot be read.
	restUntil time.Time
	readers   map[*replay]struct{}
}

// NewSet returns a set without histories.
func NewSet(options Options) *Set {
	return &Set{options, map[string]*History{}, map[string]*History{}, map[Subscriber]*replay{}}
}

// ObjectChanged is told of the topic object that a topic string has now, which may be nil. A history goes with its HISTORY.
func (s *Set) ObjectChanged(topic string, object *core.TopicObject) {
	h := s.byTopic[topic]
	if h != nil && s.byObject[h.Object] == h {
		delete(s.byObject, h.Object)
	}
	if object == nil || object.Attributes.History == nil || *object.Attributes.History == 0 {
		if delete(s.byTopic, topic); h != nil && h.queue != nil {
			h.queue.Delete()
		}
		return
	}
	if h == nil {
		h = &History{set: s, topic: topic, readers: map[*replay]struct{}{}}
	}
	h.Object, s.byTopic[topic], s.byObject[object.Name] = object.Name, h, h
	h.readLimits()
}

func (h *History) readLimits() {
	var levels []string
	if h.topic != "" {
		levels = strings.Split(h.topic, "/")
	}
	a := h.set.Router.AttributesAt(levels)
	h.window, h.limit = *a.History.Value, *a.HistoryMegabytes.Value<<20
}

// Recover gives each history its queue, once the topic objects and the queues are loaded.
func (s *Set) Recover() {
	var found []*queue.Queue
	s.Queues.Ascend(format.HistoryPrefix, func(name string, q *queue.Queue) bool {
		if strings.HasPrefix(name, format.HistoryPrefix) {
			found = append(found, q)
		}
		return strings.HasPrefix(name, format.HistoryPrefix)
	})
	for _, q := range found {
		if h := s.byTopic[q.HistoryOf]; h != nil && h.queue == nil {
			h.queue = q
		} else {
			q.Delete()
		}
	}
}

// Of returns the history that a topic with those attributes has, or nil.
func (s *Set) Of(a *core.ResolvedAttributes) *History {
	if *a.History.Value == 0 {
		return nil
	}
	return s.byObject[a.History.From]
}

// Queue returns the queue for the history's next publication.
func (h *History) Queue() *queue.Queue {
	if h.queue == nil {
		h.queue = h.set.Queues.NewOwn(fmt.Sprintf("%s%016X", format.HistoryPrefix, h.set.Journal.NextNumber()), h.topic)
	}
	return h.queue
}

// Failure is the error for a publication that fails because the history's queue has refused it in the latest reservation.
func (h *History) Failure(refusal sdk.Reason, ref *queue.Ref) error {
	cause := h.queue.DescribeRefusal(refusal, ref)
	if refusal != sdk.ReasonStoreFull {
		refusal = sdk.ReasonPublicationFailure
	}
	return sdk.Errorf(refusal, "the history of TOPIC(%s) cannot keep it, so nobody gets it: %s", h.Object, cause)
}

// Keep adds a copy for which its queue has reserved room. It follows the subscribers' copies.
func (h *History) Keep(c queue.Copy) {
	c.Delayed, c.Traced = false, false // A replay waits out what is left of the delay.
	if h.queue.Put(&c); h.bytes() > h.limit {
		h.startTrimming()
	}
}

// Behind reports that publishers are outrunning the removal of old publications, and should wait for the monitor's next progress.
func (h *History) Behind() bool { return h.trimming && h.bytes() > h.limit+h.limit/8 }

// Size returns how many publications the history has, and their bytes. h may be nil.
func (h *History) Size() (count, bytes int) {
	if h == nil || h.queue == nil {
		return 0, 0
	}
	return h.queue.Depth(), h.bytes()
}

func (h *History) bytes() int {
	stored, volatile := h.queue.Bytes()
	return stored + volatile
}

// at is the position of a history's entry. Its queue is FIFO, so all have one lane.
func at(sequence uint64) format.Position {
	return format.Position{Lane: format.ReadyLanes - 1, Sequence: sequence}
}
