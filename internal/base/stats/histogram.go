package stats

import (
	"iter"
	"math"
	"math/bits"
	"time"
)

// maxLatency is where a histogram ends; longer durations count as this one.
const maxLatency = 1<<34 - 1

// A Histogram counts durations in eight buckets to each doubling.
type Histogram struct {
	total  int64
	counts [8 * 32]int64
}

func (h *Histogram) record(duration time.Duration, count int64) {
	nanoseconds := uint64(min(max(duration, 8), maxLatency))
	shift := bits.Len64(nanoseconds) - 4
	h.counts[8*shift+int(nanoseconds>>shift&7)] += count
	h.total += count
}

// bucketEnd returns the first duration past a bucket.
func bucketEnd(bucket int) time.Duration { return time.Duration(9+bucket%8) << (bucket / 8) }

func (h *Histogram) add(other *Histogram) {
	h.total += other.total
	for bucket, left := 0, other.total; left > 0; bucket++ {
		h.counts[bucket] += other.counts[bucket]
		left -= other.counts[bucket]
	}
}

// Count returns the number of durations.
func (h *Histogram) Count() int64 { return h.total }

// Percentile returns a duration that this share of all did not exceed.
func (h *Histogram) Percentile(percent float64) time.Duration {
	rank := max(1, int64(math.Ceil(percent/100*float64(h.Count()))))
	for bucket, count := range &h.counts {
		if rank -= count; rank <= 0 {
			return bucketEnd(bucket)
		}
	}
	return 0
}

// Below returns the number of durations below a power of two of nanoseconds.
func (h *Histogram) Below(limit time.Duration) (total int64) {
	for bucket := 0; bucket < len(h.counts) && bucketEnd(bucket) <= limit; bucket++ {
		total += h.counts[bucket]
	}
	return total
}

// Cumulative yields powers of two from a microsecond up, each with the number of
// durations below it. It leaves out those at which that number does not rise.
func (h *Histogram) Cumulative() iter.Seq2[time.Duration, int64] {
	return func(yield func(time.Duration, int64) bool) {
		var total, yielded int64
		for bucket, count := range &h.counts {
			total += count
			if end := bucketEnd(bucket); bucket%8 == 7 && end >= time.Microsecond && total > yielded {
				if yielded = total; !yield(end, total) {
					return
				}
			}
		}
	}
}
