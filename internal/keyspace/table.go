package keyspace

import (
	"hash/maphash"

	"github.com/holdfast-kv/holdfast/internal/offheap"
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
	root      segment
	directory []*segment
	keys      uint32
	depth     uint8
	// index is the table's place in its part.
	index uint8
	// parity is the parity bit of the entries that no snapshot needs.
	parity bool
}

func (t *table) segment(hash uint64) *segment {
	if t.depth == 0 {
		return &t.root
	}
	return t.directory[hash>>(64-t.depth)]
}

func (t *table) insert(p *part, hash uint64, ref offheap.Ref) {
	s := t.segment(hash)
	if s.full() {
		p.used[t.index/64] |= 1 << (t.index % 64)
		if s.count*8/5 >= splitBuckets && s.depth < maxDepth {
			t.split(p, hash)
			s = t.segment(hash)
		} else {
			s.resize(p.arena, int(s.count)+1)
		}
	}
	s.add(retag(uint64(ref>>3), s.tag(hash)))
	t.keys++
}

func (t *table) remove(p *part, hash uint64, ref offheap.Ref) {
	s := t.segment(hash)
	s.remove(s.indexOf(hash, ref))
	t.keys--
	for s.depth > 0 && s.count <= mergeKeys && t.merge(p, hash) {
		s = t.segment(hash)
	}
	if s.capacity > 8 && s.count < s.capacity/4 {
		s.resize(p.arena, int(s.count)+1)
	}
}

// split divides the segment of a hash in two. The tags need one more bit of
// each hash, so this is the only rebuild that reads entries.
func (t *table) split(p *part, hash uint64) {
	old := *t.segment(hash)
	var counts [2]int
	for _, bucket := range old.buckets() {
		if bucket != 0 {
			counts[bucket>>63]++
			refIn(bucket).Prefetch()
		}
	}
	if old.depth == t.depth {
		t.doubleDirectory()
	}
	var halves [2]*segment
	for side := range halves {
		halves[side] = new(newSegment(p.arena, counts[side]+1, old.depth+1, old.earliest))
		sideBit := uint64(1) << (63 - old.depth)
		t.point(hash&^sideBit|uint64(side)*sideBit, halves[side])
	}
	for _, bucket := range old.buckets() {
		if bucket != 0 {
			half := halves[bucket>>63]
			half.add(retag(bucket, half.tag(maphash.Bytes(p.seed, keyAt(refIn(bucket))))))
		}
	}
	old.free(p.arena)
}

// merge joins the segment of a hash with its sibling, if both are small.
func (t *table) merge(p *part, hash uint64) bool {
	depth := t.segment(hash).depth
	sideBit := uint64(1) << (64 - depth)
	halves := [2]*segment{t.segment(hash &^ sideBit), t.segment(hash | sideBit)}
	count := int(halves[0].count + halves[1].count)
	if halves[0].depth != halves[1].depth || count > mergeKeys {
		return false
	}
	merged := newSegment(p.arena, count+1, depth-1, min(halves[0].earliest, halves[1].earliest))
	for side, half := range halves {
		for _, bucket := range half.buckets() {
			if bucket != 0 {
				merged.add(retag(bucket, uint64(side)<<(tagBits-1)|bucket>>(tagShift+1)))
			}
		}
		half.free(p.arena)
	}
	if merged.depth == 0 {
		t.root, t.directory, t.depth = merged, nil, 0
	} else {
		t.point(hash, new(merged))
	}
	return true
}

func (t *table) doubleDirectory() {
	doubled := make([]*segment, 2<<t.depth)
	for i, s := range t.directory {
		doubled[2*i], doubled[2*i+1] = s, s
	}
	t.root, t.directory = segment{}, doubled
	t.depth++
}

// point makes s the segment of all hashes that share its prefix with hash.
func (t *table) point(hash uint64, s *segment) {
	span := 1 << (t.depth - s.depth)
	first := int(hash>>(64-t.depth)) &^ (span - 1)
	for i := range span {
		t.directory[first+i] = s
	}
}

// A position is the first positionBits of a hash; endPosition follows the last.
type position uint64

const endPosition position = 1 << positionBits

func (p position) hash() uint64 { return uint64(p) << (64 - positionBits) }

// end returns the first position after the segment s, which holds p.
func (p position) end(s *segment) position { return p | (endPosition-1)>>s.depth + 1 }

// visit calls f for the entries from a position on, in about the given number of
// buckets of one segment, and returns the position that follows them. Across
// calls, an entry that stays in the table is visited exactly once. f must not
// add, move or remove entries.
func (t *table) visit(p *part, from position, buckets int, f func(offheap.Ref)) position {
	s := t.segment(from.hash())
	if s.count == 0 {
		return from.end(s)
	}
	firstTag := s.tag(from.hash())
	first := s.home(firstTag)
	last := min(first+buckets, int(s.capacity))
	endTag := (uint64(last)<<tagBits + uint64(s.capacity) - 1) / uint64(s.capacity)
	words := s.buckets()
	for i, step := first, 0; step < len(words) && (step < last-first || words[i] != 0); i, step = s.next(i), step+1 {
		tag, ref := words[i]>>tagShift, refIn(words[i])
		if ref == 0 || tag < firstTag || tag >= endTag {
			continue
		}
		// After a merge, a position can lie inside the range of one tag.
		if tag == firstTag && maphash.Bytes(p.seed, keyAt(ref)) < from.hash() {
			continue
		}
		f(ref)
	}
	tagSpan := maxDepth - s.depth
	return from.end(s) - position(tagCount-endTag)<<tagSpan
}
