package keyspace

import (
	"bytes"
	"math"
	"sync/atomic"

	"github.com/holdfast-kv/holdfast/internal/store/offheap"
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
//
// A run of buckets is in the order of their tags. So no key lies far from its
// home, and a search for a missing one ends early, even in a nearly full segment.
type segment struct {
	// published holds a layout. It is atomic for the sake of prefetching.
	published atomic.Uint64
	// earliest is no later than any deadline or alarm in the segment.
	earliest int64
	count    int
	// timedRegions has a bit for at least each region that holds a key with a deadline.
	timedRegions uint64
}

// A layout says where a segment's buckets are and which is home to a hash. From its
// highest bit it holds the segment's depth, its capacity, and its address as a bucket does.
type layout uint64

const (
	capacityShift = offheap.RefBits - 3
	depthShift    = 64 - 5
)

func newLayout(ref offheap.Ref, capacity int, depth uint8) layout {
	return layout(ref>>3) | layout(capacity)<<capacityShift | layout(depth)<<depthShift
}

// bucketsFor leaves out what the size class adds, which is a sixteenth on average.
func bucketsFor(count int) int { return count*5/4 + 2 }

// allocateLayout returns empty buckets that count keys fill to about three quarters.
func allocateLayout(arena *offheap.Arena, count int, depth uint8) layout {
	size := offheap.Capacity(8 * bucketsFor(count))
	l := newLayout(arena.Alloc(size), size/8, depth)
	clear(l.buckets())
	return l
}

func (l layout) ref() offheap.Ref { return refIn(uint64(l)) }
func (l layout) capacity() int    { return int(l & (1<<depthShift - 1) >> capacityShift) }
func (l layout) depth() uint8     { return uint8(l >> depthShift) }

func (l layout) free(arena *offheap.Arena) { arena.Free(l.ref(), 8*l.capacity()) }

func (l layout) buckets() []uint64 { return l.ref().Words(l.capacity()) }

func (l layout) tag(hash uint64) uint64 { return hash << l.depth() >> tagShift }

func (l layout) home(tag uint64) int { return int(tag * uint64(l.capacity()) >> tagBits) }

func (l layout) next(index int) int {
	if index+1 == l.capacity() {
		return 0
	}
	return index + 1
}

func (l layout) distance(from, to int) int {
	if to < from {
		return to + l.capacity() - from
	}
	return to - from
}

// displacement returns how far from its home a bucket is at an index.
func (l layout) displacement(bucket uint64, index int) int {
	return l.distance(l.home(bucket>>tagShift), index)
}

func (l layout) add(bucket uint64) {
	buckets := l.buckets()
	i := l.home(bucket >> tagShift)
	for probes := 0; buckets[i] != 0; i, probes = l.next(i), probes+1 {
		if d := l.displacement(buckets[i], i); d < probes || d == probes && buckets[i] > bucket {
			break
		}
	}
	for ; bucket != 0; i = l.next(i) {
		buckets[i], bucket = bucket, buckets[i]
	}
}

// inOrder cuts the buckets after those that have run over the end, and so lie at the start.
func (l layout) inOrder() (wrapped, others []uint64) {
	buckets, i := l.buckets(), 0
	for i < len(buckets) && buckets[i] != 0 && l.home(buckets[i]>>tagShift) > i {
		i++
	}
	return buckets[:i], buckets[i:]
}

// A filler adds to empty buckets without a search, as long as the tags rise.
type filler struct {
	layout
	// last is the highest tag so far. All buckets from end on are empty.
	last uint64
	end  int
}

func (f *filler) add(bucket uint64) {
	buckets, tag := f.buckets(), bucket>>tagShift
	if at := max(f.home(tag), f.end); tag >= f.last && at < len(buckets) {
		buckets[at], f.last, f.end = bucket, tag, at+1
		return
	}
	for f.layout.add(bucket); f.end < len(buckets) && buckets[f.end] != 0; {
		f.end++
	}
}

func (s *segment) layout() layout { return layout(s.published.Load()) }

func (s *segment) set(l layout, count int, earliest int64) *segment {
	s.published.Store(uint64(l))
	s.count, s.earliest, s.timedRegions = count, earliest, 0
	return s
}

func (s *segment) buckets() []uint64 { return s.layout().buckets() }

func (s *segment) depth() uint8 { return s.layout().depth() }

func (s *segment) full() bool { return 8*(s.count+1) > 7*s.layout().capacity() }

func (s *segment) find(key Key) offheap.Ref {
	if s.count == 0 {
		return 0
	}
	l := s.layout()
	buckets, tag := l.buckets(), l.tag(key.hash)
	for i, probes := l.home(tag), 0; buckets[i] != 0; i, probes = l.next(i), probes+1 {
		if there := buckets[i] >> tagShift; there == tag && bytes.Equal(keyAt(refIn(buckets[i])), key.Name) {
			return refIn(buckets[i])
		} else if there > tag && l.displacement(buckets[i], i) < probes {
			break
		}
	}
	return 0
}

// indexOf returns the bucket that holds an entry.
func (s *segment) indexOf(hash uint64, ref offheap.Ref) int {
	l := s.layout()
	buckets := l.buckets()
	for i := l.home(l.tag(hash)); buckets[i] != 0; i = l.next(i) {
		if refIn(buckets[i]) == ref {
			return i
		}
	}
	panic("keyspace: a value was used after its key changed through another")
}

// remove empties a bucket, and moves later ones back so that no probe ends early.
func (s *segment) remove(hole int) {
	l := s.layout()
	buckets := l.buckets()
	for i := l.next(hole); buckets[i] != 0 && l.displacement(buckets[i], i) > 0; i = l.next(i) {
		buckets[hole], hole = buckets[i], i
	}
	buckets[hole] = 0
	s.count--
}

// resize rebuilds the segment with room for one more key.
func (s *segment) resize(arena *offheap.Arena) {
	old := s.layout()
	resized := allocateLayout(arena, s.count+1, old.depth())
	f := filler{layout: resized}
	wrapped, others := old.inOrder()
	for _, bucket := range others {
		if bucket != 0 {
			f.add(bucket)
		}
	}
	for _, bucket := range wrapped {
		resized.add(bucket)
	}
	s.published.Store(uint64(resized))
	old.free(arena)
}
