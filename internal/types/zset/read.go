package zset

import (
	"iter"
	"slices"

	"github.com/holdfast-kv/holdfast/internal/store/chunk"
	"github.com/holdfast-kv/holdfast/internal/types/layout/page"
	"github.com/holdfast-kv/holdfast/internal/types/layout/pagetree"
)

// At returns the element of a rank below Len.
func (s Set) At(rank int) (member page.Cell, score float64) {
	var c pagetree.Cursor
	store := s.store()
	records, index := s.seek(store, &c, rank)
	at := shape.Skip(records, 0, index)
	score, _ = scoreAt(records, at)
	return shape.Key(store, records, at), score
}

// seek returns the page that holds a rank, and the element's index in it.
func (s Set) seek(store *chunk.Store, c *pagetree.Cursor, rank int) (records []byte, index int) {
	if store == nil {
		return s.packed(), rank
	}
	index = s.tree(store).Seek(c, rank)
	return store.Read(c.ID()), index
}

// All yields each member and its score, in order.
func (s Set) All() iter.Seq2[[]byte, float64] { return s.Range(0, s.Len(), false) }

// Range yields the elements with ranks from start up to end, the last one first
// if reverse is set. The set must not change meanwhile.
func (s Set) Range(start, end int, reverse bool) iter.Seq2[[]byte, float64] {
	return func(yield func([]byte, float64) bool) {
		s.each(start, end, reverse, func(member page.Cell, score float64) bool { return yield(s.text(member), score) })
	}
}

// Cells is Range for cells.
func (s Set) Cells(start, end int, reverse bool) iter.Seq2[page.Cell, float64] {
	return func(yield func(page.Cell, float64) bool) { s.each(start, end, reverse, yield) }
}

func (s Set) each(start, end int, reverse bool, yield func(page.Cell, float64) bool) {
	switch {
	case start >= end:
	case reverse:
		s.backward(end-1, end-start, yield)
	default:
		s.forward(start, end-start, yield)
	}
}

func (s Set) forward(rank, count int, yield func(page.Cell, float64) bool) {
	var c pagetree.Cursor
	store := s.store()
	records, index := s.seek(store, &c, rank)
	for at := shape.Skip(records, 0, index); count > 0; count-- {
		if at == len(records) && c.Next() {
			records, at = store.Read(c.ID()), 0
		}
		score, end := scoreAt(records, at)
		if !yield(shape.Key(store, records, at), score) {
			return
		}
		at = end
	}
}

// backward walks each page forward first, which spares every record a byte.
func (s Set) backward(rank, count int, yield func(page.Cell, float64) bool) {
	var c pagetree.Cursor
	store, offsets := s.store(), make([]int32, 0, 128)
	for records, last := s.seek(store, &c, rank); ; records, last = store.Read(c.ID()), c.Count()-1 {
		wanted := min(count, last+1)
		offsets = offsets[:0]
		for at := shape.Skip(records, 0, last+1-wanted); len(offsets) < wanted; at = shape.End(records, at) {
			offsets = append(offsets, int32(at))
		}
		for _, at := range slices.Backward(offsets) {
			if score, _ := scoreAt(records, int(at)); !yield(shape.Key(store, records, int(at)), score) {
				return
			}
		}
		if count -= wanted; count == 0 || !c.Previous() {
			return
		}
	}
}

// Scan visits the few elements at a cursor, or all of a packed set, and returns
// the next cursor. A scan starts and ends at zero, and visits each member that
// is there throughout at least once.
func (s Set) Scan(cursor uint64, visit func(member []byte, score float64)) (next uint64) {
	if store := s.store(); store != nil {
		return s.index(store).scan(cursor, func(member page.Cell, score float64) { visit(s.text(member), score) })
	}
	for member, score := range s.All() {
		visit(member, score)
	}
	return 0
}
