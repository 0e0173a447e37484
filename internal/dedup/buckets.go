package dedup

import (
	"cmp"
	"encoding/binary"
	"slices"
	"time"

	"github.com/graftmq/graftmq/internal/format"
	"github.com/graftmq/graftmq/internal/journal"
	"github.com/graftmq/graftmq/internal/monitor"
	"github.com/graftmq/graftmq/sdk"
)

// filters has a Bloom filter for each bucket. Its size is fixed, so more ids cost more reads, and never more memory.
type filters struct {
	// words is nil while all buckets are empty.
	words     []uint64
	perBucket int
	// Nothing is known of the buckets from unknownFrom on, until the first sweep has read them.
	unknownFrom uint64
}

func newFilters(bytes int) filters {
	return filters{perBucket: max(bytes/8/format.IDBuckets, 1), unknownFrom: format.IDBuckets}
}

// probes is how many bits stand for an id.
const probes = 5

// bit returns where one of an id's bits is. The id is a hash already, and its first bytes have chosen the bucket.
func (f *filters) bit(id format.DuplicateID, probe uint64) (word *uint64, mask uint64) {
	n := (uint64(binary.BigEndian.Uint32(id[4:])) + probe*uint64(binary.BigEndian.Uint32(id[8:])|1)) % uint64(64*f.perBucket)
	return &f.words[id.Bucket()*uint64(f.perBucket)+n/64], 1 << (n % 64)
}

func (f *filters) mayHave(id format.DuplicateID) bool {
	if id.Bucket() >= f.unknownFrom || f.words == nil {
		return id.Bucket() >= f.unknownFrom
	}
	for probe := range uint64(probes) {
		if word, mask := f.bit(id, probe); *word&mask == 0 {
			return false
		}
	}
	return true
}

// filterOf returns a bucket's filter for some ids. It needs no lock.
func (f *filters) filterOf(ids format.TakenIDs) []uint64 {
	one := filters{words: make([]uint64, f.perBucket), perBucket: f.perBucket}
	for id := range ids.All() {
		id[0], id[1] = 0, 0
		for probe := range uint64(probes) {
			word, mask := one.bit(id, probe)
			*word |= mask
		}
	}
	return one.words
}

func (f *filters) set(bucket uint64, filter []uint64) {
	if f.words == nil {
		f.words = make([]uint64, f.perBucket*format.IDBuckets)
	}
	copy(f.words[bucket*uint64(f.perBucket):], filter)
}

// Tend is called once a second. It sweeps the buckets at the start, and then once in each window while any id is remembered.
func (ids *IDs) Tend() {
	inUse := ids.filters.words != nil || ids.recent.taken != nil
	if ids.swept.IsZero() && ids.filters.unknownFrom == format.IDBuckets {
		ids.swept = ids.monitor.Now()
	}
	if ids.swept.IsZero() || inUse && ids.monitor.Now().Sub(ids.swept) >= max(ids.window, time.Minute) {
		ids.startPass(true)
	}
}

// startPass merges the recent ids into their buckets. A sweep also rids the other buckets of the ids that are too old.
func (ids *IDs) startPass(sweep bool) {
	if ids.working {
		return
	}
	ids.working, ids.merging, ids.recent = true, ids.recent, generation{}
	if sweep {
		ids.swept = ids.monitor.Now()
	}
	ids.monitor.Background(func(y monitor.Yield) {
		m := ids.monitor
		for err := ids.pass(y, sweep); err != nil; err = ids.pass(y, sweep) {
			if m.Stopping() != nil {
				return
			}
			ids.log.Error("duplicate ids cannot be stored, so their senders will have to wait", "event", "store", "cause", err)
			y.Unlocked(func() {
				select {
				case <-time.After(10 * time.Second):
				case <-m.Context().Done():
				}
			})
		}
		for _, number := range ids.merging.records {
			ids.journal.Delete(format.KindRecentIDs.Numbered(number))
			y.Step()
		}
		ids.working, ids.merging = false, generation{}
		ids.merges++
		m.NoteProgress()
	})
}

// A rewrite is a bucket as it is to be.
type rewrite struct {
	bucket  uint64
	ids     format.TakenIDs
	changed bool
	filter  []uint64
}

// pass returns once the buckets are on disk. It may be repeated after a failure or a crash.
func (ids *IDs) pass(y monitor.Yield, sweep bool) error {
	const bucketsPerPage = 128
	ctx, oldest, left := ids.monitor.Context(), ids.oldest(), 0
	added := map[uint64]format.TakenIDs{}
	y.Unlocked(func() { // Nothing changes the generation that is merging.
		for id, second := range ids.merging.taken {
			if second >= oldest {
				added[id.Bucket()] = added[id.Bucket()].Append(id, second)
			}
		}
	})
	for from := uint64(0); from < format.IDBuckets; {
		to := from + bucketsPerPage
		var page []rewrite
		var err error
		y.Unlocked(func() { page, to, err = ids.readPage(from, to, added, oldest, sweep) })
		if err = cmp.Or(err, ids.write(y, page)); err != nil {
			return err
		}
		for _, r := range page {
			left += len(r.ids)
		}
		if from = to; sweep {
			ids.filters.unknownFrom = max(ids.filters.unknownFrom, to)
		}
	}
	if sweep && left == 0 {
		ids.filters.words = nil
	}
	return ids.journal.AwaitDurable(ctx, y)
}

// readPage works out the buckets from one number up to another, or further if the store has none there. It runs without the lock.
func (ids *IDs) readPage(from, to uint64, added map[uint64]format.TakenIDs, oldest uint32, sweep bool) (page []rewrite, end uint64, _ error) {
	if !sweep && len(added) == 0 {
		return nil, format.IDBuckets, nil
	}
	span := format.KindIDBucket.Range()
	span.Start, span.Limit = format.KindIDBucket.Numbered(from), int(to-from)
	records, err := ids.journal.Scan(ids.monitor.Context(), span)
	if err != nil {
		return nil, 0, err
	}
	if len(records) < span.Limit {
		to = format.IDBuckets
	}
	for bucket := from; bucket < to; bucket++ {
		var old sdk.Change
		if len(records) > 0 && slices.Equal(records[0].Key, format.KindIDBucket.Numbered(bucket)) {
			old, records = records[0], records[1:]
		}
		if added[bucket] == nil && (!sweep || old.Value == nil) {
			continue
		}
		r := rewrite{bucket: bucket, ids: make([]byte, 0, len(old.Value)+len(added[bucket]))}
		for id, second := range format.TakenIDs(old.Value).All() {
			if second >= oldest {
				r.ids = r.ids.Append(id, second)
			}
		}
		r.changed = len(r.ids) < len(old.Value) || added[bucket] != nil
		r.ids = append(r.ids, added[bucket]...)
		r.filter = ids.filters.filterOf(r.ids)
		page = append(page, r)
	}
	return page, to, nil
}

func (ids *IDs) write(y monitor.Yield, page []rewrite) error {
	j, m := ids.journal, ids.monitor
	for _, r := range page {
		for bytes := len(r.ids) + journal.CopyBytes; r.changed; {
			if err := cmp.Or(m.Stopping(), j.CheckRoomFor(bytes)); err != nil {
				return err
			}
			if !j.MustWait(bytes) {
				break
			}
			if err := j.AwaitDurable(m.Context(), y); err != nil {
				return err
			}
		}
		switch key := format.KindIDBucket.Numbered(r.bucket); {
		case len(r.ids) == 0:
			j.Delete(key)
		case r.changed:
			j.Put(key, r.ids)
		}
		ids.filters.set(r.bucket, r.filter)
		y.Step()
	}
	return m.Stopping()
}
