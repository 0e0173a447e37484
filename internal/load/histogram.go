package load

import (
	"math"
	"math/bits"
	"time"
)

// precisionBits is how many leading bits of a duration its bucket keeps, so that it is known to within 1%.
const precisionBits = 7

// A Histogram holds any number of durations in a few kilobytes.
type Histogram struct {
	buckets []uint64
	count   uint64
	longest time.Duration
}

func bucketOf(d time.Duration) int {
	dropped := max(bits.Len64(uint64(d))-precisionBits, 0)
	return dropped<<(precisionBits-1) + int(d>>dropped)
}

func middleOf(bucket int) time.Duration {
	dropped := max(bucket>>(precisionBits-1)-1, 0)
	return time.Duration(bucket-dropped<<(precisionBits-1))<<dropped + 1<<dropped>>1
}

func (h *Histogram) add(d time.Duration) {
	d = max(d, 0)
	h.addTo(bucketOf(d), 1)
	h.longest = max(h.longest, d)
}

func (h *Histogram) addTo(bucket int, count uint64) {
	if missing := bucket + 1 - len(h.buckets); missing > 0 {
		h.buckets = append(h.buckets, make([]uint64, missing)...)
	}
	h.buckets[bucket] += count
	h.count += count
}

func (h *Histogram) merge(other *Histogram) {
	for bucket, count := range other.buckets {
		h.addTo(bucket, count)
	}
	h.longest = max(h.longest, other.longest)
}

// Percentile is the duration that so many percent are no longer than. It is exact for 100, and zero if there are none.
func (h *Histogram) Percentile(percent float64) time.Duration {
	left := uint64(math.Ceil(percent * float64(h.count) / 100))
	if left >= h.count {
		return h.longest
	}
	bucket := 0
	for ; left > h.buckets[bucket]; bucket++ {
		left -= h.buckets[bucket]
	}
	return min(middleOf(bucket), h.longest)
}
