package keyspace

import (
	"bytes"
	"math"

	"github.com/holdfast-kv/holdfast/internal/offheap"
)

// A bucket is one word of a segment: from its highest bit, a tag, the timed
// flag, and an entry's address without its three zero bits. Zero is empty.
//
// The tag is the part of the key's hash that follows the segment's prefix. It
// decides the home bucket, so a segment is rebuilt without reading its entries.
const (
	tagBits  = 18
	tagShift = 64 - tagBits
	tagCount = 1 << tagBits
	// timedBit marks an entry with a deadline or an alarm.
	timedBit    = 1 << (offheap.RefBits - 3)
	addressMask = timedBit - 1

	// A segment splits instead of growing past splitBuckets, which bounds the
	// work of one insertion.
	splitBuckets = 1024
	never        = math.MaxInt64
)

func refIn(bucket uint64) offheap.Ref { return offheap.Ref(bucket & addressMask << 3) }

func retag(bucket, tag uint64) uint64 { return bucket&(1<<tagShift-1) | tag<<tagShift }

// A segment is an open-addressed table of the keys whose hashes share their
// first depth bits. It always has an empty bucket, or no buckets at all.
type segment struct {
	ref offheap.Ref
	// earliest is no later than any deadline or alarm in the segment.
	earliest int64
	capacity uint32
	count    uint32
	depth    uint8
}

// newSegment makes a segment that count keys fill to five eighths.
func newSegment(arena *offheap.Arena, count int, depth uint8, earliest int64) segment {
	size := offheap.Capacity(8 * (count*8/5 + 1))
	s := segment{ref: arena.Alloc(size), capacity: uint32(size / 8), depth: depth, earliest: earliest}
	clear(s.buckets())
	return s
}

func (s *segment) free(arena *offheap.Arena) { arena.Free(s.ref, 8*int(s.capacity)) }

func (s *segment) buckets() []uint64 { return s.ref.Words(int(s.capacity)) }

func (s *segment) tag(hash uint64) uint64 { return hash << s.depth >> tagShift }

func (s *segment) home(tag uint64) int { return int(tag * uint64(s.capacity) >> tagBits) }

func (s *segment) next(index int) int {
	if index+1 == int(s.capacity) {
		return 0
	}
	return index + 1
}

func (s *segment) full() bool { return 5*(s.count+1) > 4*s.capacity }

func (s *segment) find(key Key) offheap.Ref {
	if s.count == 0 {
		return 0
	}
	buckets, tag := s.buckets(), s.tag(key.hash)
	for i := s.home(tag); buckets[i] != 0; i = s.next(i) {
		if buckets[i]>>tagShift == tag && bytes.Equal(keyAt(refIn(buckets[i])), key.Name) {
			return refIn(buckets[i])
		}
	}
	return 0
}

// indexOf returns the bucket that holds an entry.
func (s *segment) indexOf(hash uint64, ref offheap.Ref) int {
	buckets := s.buckets()
	for i := s.home(s.tag(hash)); buckets[i] != 0; i = s.next(i) {
		if refIn(buckets[i]) == ref {
			return i
		}
	}
	panic("keyspace: a value was used after its key changed through another")
}

func (s *segment) add(bucket uint64) {
	buckets := s.buckets()
	i := s.home(bucket >> tagShift)
	for buckets[i] != 0 {
		i = s.next(i)
	}
	buckets[i] = bucket
	s.count++
}

// remove empties a bucket, and moves later ones back so that no probe ends early.
func (s *segment) remove(hole int) {
	buckets := s.buckets()
	for i := s.next(hole); buckets[i] != 0; i = s.next(i) {
		if s.distance(s.home(buckets[i]>>tagShift), i) >= s.distance(hole, i) {
			buckets[hole], hole = buckets[i], i
		}
	}
	buckets[hole] = 0
	s.count--
}

func (s *segment) distance(from, to int) int {
	if to < from {
		return to + int(s.capacity) - from
	}
	return to - from
}

// resize rebuilds the segment with room for count keys.
func (s *segment) resize(arena *offheap.Arena, count int) {
	resized := newSegment(arena, count, s.depth, s.earliest)
	for _, bucket := range s.buckets() {
		if bucket != 0 {
			resized.add(bucket)
		}
	}
	s.free(arena)
	*s = resized
}

func (s *segment) prefetchBucket(hash uint64) {
	(s.ref + offheap.Ref(8*s.home(s.tag(hash)))).Prefetch()
}

func (s *segment) prefetchEntry(hash uint64) {
	if s.count == 0 {
		return
	}
	buckets, tag := s.buckets(), s.tag(hash)
	for i := s.home(tag); buckets[i] != 0; i = s.next(i) {
		if buckets[i]>>tagShift == tag {
			ref := refIn(buckets[i])
			ref.Prefetch()
			(ref + 64).Prefetch()
			(ref + 88).Prefetch()
			return
		}
	}
}
