package dedup

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"strconv"
	"time"

	"github.com/graftmq/graftmq/internal/format"
	"github.com/graftmq/graftmq/internal/journal"
	"github.com/graftmq/graftmq/internal/monitor"
	"github.com/graftmq/graftmq/sdk"
)

// IDs remember the duplicate ids that destinations have taken within a window of time.
//
// Unlike sequence numbers, ids make no runs, and an hour's may be far more than memory holds. So only the recent ones are
// in memory, and each commit appends its own to a log. When they have filled their share, they are merged into buckets in
// the store. A Bloom filter of each bucket spares nearly every new id a read.
type IDs struct {
	monitor *monitor.Monitor
	journal *journal.Journal
	log     *slog.Logger
	window  time.Duration

	// recent takes new ids. merging, if it has any, is on its way into the buckets.
	recent, merging generation
	// perGeneration is how many ids make a generation full.
	perGeneration int
	// unlogged is for the filling batch.
	unlogged format.TakenIDs

	filters filters
	// merges counts those that have ended. What was read from a bucket holds until the next does.
	merges uint64
	// working is set during a pass over the buckets. swept is when the last began that went through them all.
	working bool
	swept   time.Time
}

// A generation is some ids with the seconds in which they were taken, and the numbers of the log's records that have them.
type generation struct {
	taken   map[format.DuplicateID]uint32
	records []uint64
}

// A Lookup is one message's id, and what the store has said of it. The zero Lookup is for a message without one.
type Lookup struct {
	ID format.DuplicateID
	// readAt is one more than the count of merges when the id's bucket was last read, and taken what that had for it.
	readAt uint64
	taken  uint32
}

// NewLookup takes a message's [sdk.DuplicateProperty] or, if that is nil, the id that its sender gave it. An id is unique only
// within its scope. It needs no lock.
func NewLookup(scope string, property any, id []byte) (l Lookup, _ error) {
	switch property := property.(type) {
	case nil:
	case string:
		id = []byte(property)
	case []byte:
		id = property
	case int64:
		id = strconv.AppendInt(nil, property, 10)
	default:
		return l, sdk.Errorf(sdk.ReasonPropertyTypeError, "%s must be a string, bytes or a whole number", sdk.DuplicateProperty)
	}
	if len(id) > 0 {
		l.ID = format.HashDuplicateID(scope, id)
	}
	return l, nil
}

// Wanted reports whether the message has an id.
func (l *Lookup) Wanted() bool { return l.ID != format.DuplicateID{} }

// NewIDs returns an empty set, which keeps about so many bytes in memory once it is used.
func NewIDs(m *monitor.Monitor, j *journal.Journal, log *slog.Logger, window time.Duration, limit int) *IDs {
	const bytesInMap = 24
	ids := &IDs{monitor: m, journal: j, log: log, window: window, perGeneration: max(limit/4/bytesInMap, 16), filters: newFilters(limit / 2)}
	j.Join(ids)
	return ids
}

// Loader recovers the recent ids. The buckets are read only as they are needed.
func (ids *IDs) Loader() journal.Loader {
	ids.filters.unknownFrom = 0
	return journal.Loader{Kind: format.KindRecentIDs, Load: func(key, value []byte) error {
		number, err := format.NumberIn(key)
		for id, second := range format.TakenIDs(value).All() {
			ids.recent.add(id, second)
		}
		ids.recent.records = append(ids.recent.records, number)
		return errors.Join(err, format.TakenIDs(value).Check(key))
	}}
}

func (g *generation) add(id format.DuplicateID, second uint32) {
	if g.taken == nil {
		g.taken = map[format.DuplicateID]uint32{}
	}
	g.taken[id] = second
}

// oldest is the first second whose ids are still remembered.
func (ids *IDs) oldest() uint32 { return uint32(max(ids.monitor.Now().Add(-ids.window).Unix(), 1)) }

// PageIn reads the buckets that some lookups need, and reports whether it gave up the lock for that. Once it has not,
// [IDs.Taken] can judge them all.
func (ids *IDs) PageIn(ctx context.Context, y monitor.Yield, lookups []*Lookup) (yielded bool, _ error) {
	var unread []*Lookup
	var keys [][]byte
	places, readAt := map[uint64]int{}, ids.merges+1
	for _, l := range lookups {
		if l.readAt == readAt || !ids.filters.mayHave(l.ID) {
			continue
		}
		if _, listed := places[l.ID.Bucket()]; !listed {
			places[l.ID.Bucket()], keys = len(keys), append(keys, format.KindIDBucket.Numbered(l.ID.Bucket()))
		}
		unread = append(unread, l)
	}
	if len(unread) == 0 {
		return false, nil
	}
	var err error
	y.Unlocked(func() {
		var buckets [][]byte
		if buckets, err = ids.journal.Get(ctx, keys); err != nil {
			return
		}
		for _, l := range unread {
			l.readAt, l.taken = readAt, 0
			for id, second := range format.TakenIDs(buckets[places[l.ID.Bucket()]]).All() {
				if id == l.ID {
					l.taken = second
				}
			}
		}
	})
	if errors.Is(err, sdk.ErrDamaged) {
		err = sdk.Errorf(sdk.ReasonObjectDamaged, "duplicate ids cannot be read, so the message was not taken: %v", err)
	}
	return true, err
}

// Taken reports whether an id has been taken within the window.
func (ids *IDs) Taken(l *Lookup) bool {
	return max(l.taken, ids.recent.taken[l.ID], ids.merging.taken[l.ID]) >= ids.oldest()
}

// Crowded reports that no more ids fit in memory until the monitor's next progress.
func (ids *IDs) Crowded() bool { return len(ids.recent.taken) >= ids.perGeneration && ids.working }

// Take remembers an id. With store set it does so on disk too, in the same commit as its message.
func (ids *IDs) Take(id format.DuplicateID, store bool) {
	second := uint32(ids.monitor.Now().Unix())
	ids.recent.add(id, second)
	if store {
		if len(ids.unlogged) == 0 {
			ids.journal.Touch()
		}
		ids.unlogged = ids.unlogged.Append(id, second)
	}
	if len(ids.recent.taken) >= ids.perGeneration {
		ids.startPass(false)
	}
}

// BatchClosing implements [journal.Participant].
func (ids *IDs) BatchClosing() {
	if len(ids.unlogged) > 0 {
		number := ids.journal.NextNumber()
		ids.journal.Put(format.KindRecentIDs.Numbered(number), slices.Clone(ids.unlogged))
		ids.recent.records, ids.unlogged = append(ids.recent.records, number), ids.unlogged[:0]
	}
}

// BatchCommitted implements [journal.Participant].
func (ids *IDs) BatchCommitted() {}
