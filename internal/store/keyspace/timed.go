package keyspace

import (
	"math/bits"

	"github.com/holdfast-kv/holdfast/internal/store/offheap"
)

// A segment's tags are divided into 64 regions of about 16 buckets. Knowing which regions
// may hold a key with a deadline, eviction finds a few of those among millions of others.
const regionShift = tagBits - 6

// markRegion notes a bucket of the segment, if it is timed.
func (s *segment) markRegion(bucket uint64) {
	if bucket&timedBit != 0 {
		s.timedRegions |= 1 << (bucket >> tagShift >> regionShift)
	}
}

// appendTimed appends the entries with a deadline in the first marked region of a segment,
// from a position on. It returns the position after that region, or after the segment.
func (s *segment) appendTimed(refs []offheap.Ref, from position) ([]offheap.Ref, position) {
	l := s.layout()
	ahead := s.timedRegions & (^uint64(0) << (l.tag(from.hash()) >> regionShift))
	if ahead == 0 || s.count == 0 {
		return refs, from.end(s)
	}
	region := uint64(bits.TrailingZeros64(ahead))
	endTag := (region + 1) << regionShift
	first, last, buckets, known := l.home(region<<regionShift), l.home(endTag-1), s.buckets(), len(refs)
	for i, step := first, 0; step < len(buckets) && (step <= last-first || buckets[i] != 0); i, step = l.next(i), step+1 {
		if buckets[i]&timedBit != 0 && buckets[i]>>tagShift>>regionShift == region {
			refIn(buckets[i]).Prefetch()
			refs = append(refs, refIn(buckets[i]))
		}
	}
	if refs = refs[:known+len(withDeadline(refs[known:]))]; len(refs) == known {
		s.timedRegions &^= 1 << region
	}
	return refs, from.end(s) - position(tagCount-endTag)<<(maxDepth-l.depth())
}

func withDeadline(refs []offheap.Ref) []offheap.Ref {
	kept := refs[:0]
	for _, ref := range refs {
		if header(*ref.Word()).has(hasDeadline) {
			kept = append(kept, ref)
		}
	}
	return kept
}
