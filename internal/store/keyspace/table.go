package keyspace

import (
	"hash/maphash"
	"math/bits"
	"sync/atomic"

	"github.com/holdfast-kv/holdfast/internal/store/offheap"
)

const (
	// positionBits is how much of a key's hash orders it within its table. With
	// the table's number it makes a cursor below 2^53.
	positionBits = 39
	maxDepth     = positionBits - tagBits

	// Two segments merge when they have no more than mergeKeys between them.
	mergeKeys = splitBuckets / 4
)

// A table is an extendible hash table: a directory, indexed by the first bits of
// a hash, of segments that split and merge one at a time.
type table struct {
	// root is the only segment while there is no directory.
	root segment
	// directory has a power of two of elements. It is atomic for the sake of prefetching.
	directory atomic.Pointer[directory]
	keys      uint32
	// index is the table's place in its part.
	index uint8
	// parity is the parity bit of the entries that no snapshot needs.
	parity bool
}

type directory []atomic.Pointer[segment]

func (d directory) depth() uint8 { return uint8(bits.TrailingZeros(uint(len(d)))) }

func (d directory) index(hash uint64) int {
	index, _ := bits.Mul64(hash, uint64(len(d)))
	return int(index)
}

// point makes s the segment of all hashes that share its prefix with hash.
func (d directory) point(hash uint64, s *segment) {
	span := len(d) >> s.depth()
	first := d.index(hash) &^ (span - 1)
	for i := range span {
		d[first+i].Store(s)
	}
}

func (t *table) segment(hash uint64) *segment {
	if d := t.directory.Load(); d != nil {
		return (*d)[d.index(hash)].Load()
	}
	return &t.root
}

// take moves all of another table's keys to this empty one.
func (t *table) take(from *table) {
	t.root.set(from.root.layout(), from.root.count, from.root.earliest).timedRegions = from.root.timedRegions
	t.directory.Store(from.directory.Swap(nil))
	t.keys, t.parity = from.keys, from.parity
	from.root.set(0, 0, 0)
	from.keys = 0
}

func (t *table) insert(p *part, hash uint64, ref offheap.Ref) {
	s := t.segment(hash)
	if s.full() {
		p.used[t.index/64] |= 1 << (t.index % 64)
		if bucketsFor(s.count) >= splitBuckets && s.depth() < maxDepth {
			t.split(p, hash)
			s = t.segment(hash)
		} else {
			s.resize(p.arena)
		}
	}
	l := s.layout()
	l.add(retag(uint64(ref>>3), l.tag(hash)))
	s.count++
	t.keys++
}

func (t *table) remove(p *part, hash uint64, ref offheap.Ref) {
	s := t.segment(hash)
	s.remove(s.indexOf(hash, ref))
	t.keys--
	for s.depth() > 0 && s.count <= mergeKeys && t.merge(p, hash) {
		s = t.segment(hash)
	}
	if capacity := s.layout().capacity(); capacity > 8 && s.count < capacity/4 {
		s.resize(p.arena)
	}
}

// split divides the segment of a hash in two. The tags need one more bit of
// each hash, so this is the only rebuild that reads entries.
func (t *table) split(p *part, hash uint64) {
	old, earliest := t.segment(hash).layout(), t.segment(hash).earliest
	var counts [2]int
	for _, bucket := range old.buckets() {
		if bucket != 0 {
			counts[bucket>>63]++
			refIn(bucket).Prefetch()
		}
	}
	d := t.directory.Load()
	if d == nil || d.depth() == old.depth() {
		d = doubled(d)
	}
	var halves [2]*segment
	for side := range halves {
		halves[side] = new(segment).set(allocateLayout(p.arena, counts[side]+1, old.depth()+1), counts[side], earliest)
		sideBit := uint64(1) << (63 - old.depth())
		d.point(hash&^sideBit|uint64(side)*sideBit, halves[side])
	}
	fillers := [2]filler{{layout: halves[0].layout()}, {layout: halves[1].layout()}}
	wrapped, others := old.inOrder()
	for _, buckets := range [...][]uint64{others, wrapped} {
		for _, bucket := range buckets {
			if side := bucket >> 63; bucket != 0 {
				bucket = retag(bucket, fillers[side].tag(maphash.Bytes(p.seed, keyAt(refIn(bucket)))))
				fillers[side].add(bucket)
				halves[side].markRegion(bucket)
			}
		}
	}
	t.directory.Store(d)
	t.root.set(0, 0, 0)
	old.free(p.arena)
}

// merge joins the segment of a hash with its sibling, if both are small.
func (t *table) merge(p *part, hash uint64) bool {
	depth := t.segment(hash).depth()
	sideBit := uint64(1) << (64 - depth)
	halves := [2]*segment{t.segment(hash &^ sideBit), t.segment(hash | sideBit)}
	count, earliest := halves[0].count+halves[1].count, min(halves[0].earliest, halves[1].earliest)
	if halves[0].depth() != halves[1].depth() || count > mergeKeys {
		return false
	}
	merged := new(segment).set(allocateLayout(p.arena, count+1, depth-1), count, earliest)
	for side, half := range halves {
		for _, bucket := range half.buckets() {
			if bucket != 0 {
				bucket = retag(bucket, uint64(side)<<(tagBits-1)|bucket>>(tagShift+1))
				merged.layout().add(bucket)
				merged.markRegion(bucket)
			}
		}
		half.layout().free(p.arena)
	}
	if merged.depth() == 0 {
		t.root.set(merged.layout(), count, earliest).timedRegions = merged.timedRegions
		t.directory.Store(nil)
	} else {
		t.directory.Load().point(hash, merged)
	}
	return true
}

// doubled returns a directory one bit deeper than d, which may be nil.
func doubled(d *directory) *directory {
	if d == nil {
		return new(make(directory, 2))
	}
	deeper := make(directory, 2*len(*d))
	for i := range deeper {
		deeper[i].Store((*d)[i/2].Load())
	}
	return &deeper
}
