package history

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/graftmq/graftmq/core"
	"github.com/graftmq/graftmq/internal/format"
	"github.com/graftmq/graftmq/internal/journal"
	"github.com/graftmq/graftmq/internal/monitor"
	"github.com/graftmq/graftmq/internal/queue"
	"github.com/graftmq/graftmq/internal/retained"
	"github.com/graftmq/graftmq/sdk"
)

// A Subscriber is whom history is replayed to. It is comparable, and has one replay at a time.
type Subscriber interface {
	// Terms do not change during a replay.
	Terms() retained.Terms
	// Accepts has the reasons other than the pattern and the selector to pass a publication over.
	Accepts(m *sdk.Message) bool
	// Queue is where its copies go at this broker now, or nil if that is not known.
	Queue() *queue.Queue
	// Replay makes its copy of a publication, unless that must wait. It then returns the queue that has no room, if any.
	Replay(c queue.Copy) (full *queue.Queue, given bool)
	// SaveReplay records, in the same batch as the copies so far, how far it has got. nil is for one that has ended.
	SaveReplay(progress *format.Replay)
}

// A replay takes one subscriber through history, at the pace of its consumers. The subscriber is live before it begins, and it
// stops at the last publication from before then. So nothing is missed or repeated, however long it takes.
type replay struct {
	Subscriber
	set      *Set
	terms    retained.Terms
	progress format.Replay
	sources  []*source
	filter   *core.Filter
	// inHand is the sequence before which the page that is being given has all the entries.
	inHand uint64
	// swept is the sequence before which the old backlog has nothing that the replay has yet to give.
	swept uint64

	feed *queue.Feed
	// full, if set, is a queue that it waits for, such as the transmission queue on the way to its DEST.
	full           *queue.Queue
	alarm          monitor.Alarm
	running, ended bool
	// resting is set while it waits for something that no queue tells it of.
	resting bool
}

// covering returns the histories that may have publications for a pattern.
func (s *Set) covering(pattern core.Pattern) (all []*History) {
	stem := strings.Join(pattern.Stem(), "/")
	for topic, h := range s.byTopic {
		if topic == "" || core.InBranch(stem, topic) || reaches(pattern, topic) {
			all = append(all, h)
		}
	}
	return all
}

// reaches reports whether a pattern matches a topic at or below its stem, or one below that.
func reaches(pattern core.Pattern, topic string) bool {
	if !strings.HasPrefix(topic, pattern.Prefix()) {
		return false
	}
	next, more := pattern.SeekAfter(topic + "/")
	return more && strings.HasPrefix(next, topic+"/") || pattern.Matches(topic)
}

// Check refuses to replay to a subscription that could get nothing from history.
func (s *Set) Check(topic string, pattern core.Pattern, def *format.SubscriptionDefinition) error {
	// The histories above the stem count only if HISTORY(NONE) does not come between.
	inherited := *s.Router.AttributesAt(pattern.Stem()).History.Value > 0
	below := func(h *History) bool { return h.topic != "" && reaches(pattern, h.topic) }
	switch {
	case def.Level > 1 || def.RequestOnly:
		return sdk.Errorf(sdk.ReasonOptionsError, "an interceptor, or a subscription with REQONLY(YES), cannot start in the past")
	case !inherited && !slices.ContainsFunc(s.covering(pattern), below):
		return sdk.Errorf(sdk.ReasonOptionsError, "topic %q has no history to start from; DEFINE TOPIC(name) TOPICSTR('…') HISTORY(seconds) keeps one from then on", topic)
	}
	return nil
}

// Start replays to a subscriber that is in force all that was published from a time until now. On a managed queue, the other
// messages wait behind that.
func (s *Set) Start(to Subscriber, since time.Time) {
	s.Cancel(to)
	terms := to.Terms()
	progress := format.Replay{Since: since, Started: s.Monitor.Now(), Newest: s.Journal.LastNumber()}
	if terms.Managed != nil {
		most := 1
		for _, h := range s.covering(terms.Pattern) {
			count, _ := h.Size()
			most += count
		}
		progress.Sequence, progress.HadBacklog = s.Journal.TakeNumbers(most), terms.Managed.Depth() > 0
		progress.LiveFrom = progress.Sequence + uint64(most)
	}
	to.SaveReplay(&progress)
	s.Resume(to, progress)
}

// Resume goes on with a replay that has been saved.
func (s *Set) Resume(to Subscriber, progress format.Replay) {
	r := &replay{Subscriber: to, set: s, terms: to.Terms(), progress: progress}
	histories := s.covering(r.terms.Pattern)
	for _, h := range histories {
		if h.queue != nil {
			h.readers[r], r.sources = struct{}{}, append(r.sources, &source{History: h, limit: max(firstPage/len(histories), 1)})
		}
	}
	r.filter, s.replays[to] = s.Router.NewFilter(r.terms.Selection), r
	if q := r.terms.Managed; q != nil {
		s.Journal.TakeNumbers(0) // which tells the journal that numbers from before a restart are still set aside
		r.feed = q.AddFeed(progress.LiveFrom, r.wake)
	}
	r.wake()
}

// Cancel ends the replay to a subscriber, if there is one.
func (s *Set) Cancel(to Subscriber) {
	if r := s.replays[to]; r != nil {
		r.end()
	}
}

func (r *replay) end() {
	r.ended = true
	r.alarm.Cancel()
	r.feed.Close()
	r.filter.Close()
	for _, source := range r.sources {
		delete(source.readers, r)
	}
	delete(r.set.replays, r.Subscriber)
}

// room is how many copies to make now.
func (r *replay) room() int {
	if r.ended || r.resting || r.set.Monitor.Stopping() != nil {
		return 0
	}
	if q := cmp.Or(r.full, r.Queue()); r.terms.Managed == nil && q != r.feed.Queue() {
		r.feed.Close()
		if r.feed = nil; q != nil {
			r.feed = q.AddFeed(0, r.wake)
		}
	}
	if r.feed == nil {
		return maxPage
	}
	return min(r.feed.Room(), maxPage)
}

func (r *replay) wake() {
	if !r.running && !r.resting {
		r.running = true
		r.set.Monitor.Background(r.run)
	}
}

func (r *replay) run(y monitor.Yield) {
	m := r.set.Monitor
	for room := r.room(); room > 0; room = r.room() {
		switch err := r.step(y, room); {
		case err == nil || r.ended || m.Stopping() != nil:
		case sdk.ReasonOf(err) == sdk.ReasonSelectionUnavailable || sdk.ReasonOf(err) == sdk.ReasonStoreFull:
			r.resting = true
		default:
			r.set.Log.Error("a subscription misses publications, since a history cannot be read", "event", "store", "subscription", r.terms.Name, "cause", err)
			if q := r.Queue(); q != nil {
				q.NoteMissed(1, true)
			}
			r.finish()
		}
		y.Pause()
	}
	if r.running = false; !r.ended && (r.resting || r.terms.Managed == nil) {
		r.alarm.Set(m, m.Now().Add(time.Second), func() {
			r.resting, r.full = false, nil
			r.wake()
		})
	}
}

func (r *replay) finish() {
	r.SaveReplay(nil)
	r.end()
}

// step gives the subscriber the next page.
func (r *replay) step(y monitor.Yield, room int) error {
	m, j := r.set.Monitor, r.set.Journal
	if q := r.Queue(); q != nil && q.AwaitsSpiller() {
		return y.Await(m.Context(), m.NextProgress())
	} else if q == nil || q.Durable() {
		// A managed queue's later messages may be what fills the store, so there it goes on through the reserve, a little at a time.
		if err := j.CheckRoomFor(room * journal.CopyBytes); err != nil && r.terms.Managed == nil {
			return err
		} else if err != nil {
			room = minPage
		} else if j.MustWait(room * journal.CopyBytes) {
			return j.AwaitDurable(m.Context(), y)
		}
	}
	page, err := r.read(y, room)
	defer func() {
		r.inHand = 0
		page.close()
	}()
	if err == nil && r.progress.HadBacklog {
		err = r.findInBacklog(y, &page)
	}
	if err != nil || r.ended || !r.removeFromBacklog(&page) {
		return err
	}
	firstCopy := r.progress.Sequence
	r.progress.From = page.end
	for _, e := range page.entries {
		c := e.Copy()
		c.Sequence = r.progress.Sequence
		if full, given := r.Replay(c); !given {
			r.progress.From, r.full, r.resting = e.Sequence, full, full == nil || full.RoomForFeeds() > 0
			break
		}
		if r.progress.Sequence != 0 {
			r.progress.Sequence++
		}
	}
	if r.progress.Sequence != firstCopy {
		r.feed.LastPage = firstCopy
	}
	if r.progress.From > r.progress.Newest {
		r.finish()
	} else {
		r.SaveReplay(new(r.progress))
	}
	return nil
}
