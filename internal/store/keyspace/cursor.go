package keyspace

import (
	"hash/maphash"

	"github.com/holdfast-kv/holdfast/internal/store/offheap"
)

// A position is the first positionBits of a hash; endPosition follows the last.
type position uint64

const endPosition position = 1 << positionBits

func (p position) hash() uint64 { return uint64(p) << (64 - positionBits) }

// end returns the first position after the segment s, which holds p.
func (p position) end(s *segment) position { return p | (endPosition-1)>>s.depth() + 1 }

// starts reports whether p is the first position of the segment s, which holds it.
func (p position) starts(s *segment) bool { return p&((endPosition-1)>>s.depth()) == 0 }

const (
	// SlotCursorBits is the length of a cursor of ScanSlot.
	SlotCursorBits = positionBits
	// FreeCursorBits is how many of a scan's cursor's last bits are zero, for the caller to use.
	FreeCursorBits = tagBits - 1
)

// A cursor is a table's number followed by a position in that table.
type cursor uint64

func (c cursor) table() int { return int(c >> positionBits) }

func (c cursor) position() position { return position(c) % endPosition }

// at returns the cursor of a position in the same table; the end leads to the next table.
func (c cursor) at(p position) cursor { return c - cursor(c.position()) + cursor(p) }

// visit calls f for the entries from a position on, in about the given number of
// buckets of one segment, and returns the position that follows them. Across
// calls, an entry that stays in the table is visited exactly once. f must not
// add, move or remove entries.
func (t *table) visit(p *part, from position, buckets int, f func(offheap.Ref)) position {
	return t.visitGrains(p, from, buckets, 1, f)
}

// visitGrains is visit that stops only at a multiple of grain, a power of two that no segment is shorter than.
func (t *table) visitGrains(p *part, from position, buckets int, grain position, f func(offheap.Ref)) position {
	s := t.segment(from.hash())
	if s.count == 0 {
		return from.end(s)
	}
	l := s.layout()
	firstTag := l.tag(from.hash())
	first := l.home(firstTag)
	last := min(first+buckets, l.capacity())
	endTag := (uint64(last)<<tagBits + uint64(l.capacity()) - 1) / uint64(l.capacity())
	tagSpan := maxDepth - l.depth()
	if tags := uint64(grain >> tagSpan); tags > 1 {
		endTag = (endTag + tags - 1) &^ (tags - 1)
		last = l.home(endTag-1) + 1
	}
	words := s.buckets()
	for i, step := first, 0; step < len(words) && (step < last-first || words[i] != 0); i, step = l.next(i), step+1 {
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
	return from.end(s) - position(tagCount-endTag)<<tagSpan
}
