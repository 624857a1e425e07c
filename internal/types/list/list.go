// Package list is the list type: one packed page while it is small, and otherwise
// a tree of pages, which finds any index in logarithmic time. An element that is
// too long for a page has one to itself.
package list

import (
	"iter"

	"github.com/holdfast-kv/holdfast/internal/store/chunk"
	"github.com/holdfast-kv/holdfast/internal/store/keyspace"
	"github.com/holdfast-kv/holdfast/internal/types/layout/page"
	"github.com/holdfast-kv/holdfast/internal/types/layout/pagetree"
)

// A List is a handle on a value. The elements that it returns are valid until the next
// read or change, and must not be passed to a change. The zero List is empty, and cannot
// be added to.
type List struct {
	value *keyspace.Value
}

// Of returns the list in v, which may be nil. An empty payload is an empty list.
func Of(v *keyspace.Value) List { return List{v} }

// Value returns the value that holds the list, or nil.
func (l List) Value() *keyspace.Value { return l.value }

// Encoding returns Redis's name for the list's form.
func (l List) Encoding() string {
	if l.value.Chunks() == nil {
		return "listpack"
	}
	return "quicklist"
}

func (l List) tree(store *chunk.Store) pagetree.Tree { return pagetree.Open(store, l.value.Payload()) }

func (l List) text(element page.Cell) []byte { return element.Text(&l.value.Digits.Name) }

// Len returns the number of elements.
func (l List) Len() int {
	if l.value == nil {
		return 0
	}
	if store := l.value.Chunks(); store != nil {
		return l.tree(store).Len()
	}
	return page.PackedCount(l.value)
}

// A spot is the place before an element, or the end of the list.
type spot struct {
	// store is nil, and cursor unused, in a packed list.
	store  *chunk.Store
	cursor pagetree.Cursor
	// The page's run has count elements, of which index lie before the joint.
	run          []byte
	count, index int
	joint
}

func (l List) seek(s *spot, index int) {
	if s.store = l.value.Chunks(); s.store != nil {
		s.index = l.tree(s.store).Seek(&s.cursor, index)
		s.run, s.count = runIn(s.store, s.cursor.ID()), s.cursor.Count()
	} else if s.run, s.count, s.index = page.Packed(l.value).Records(), page.PackedCount(l.value), index; s.count == 0 {
		s.run = noElements
	}
	s.joint = jointOf(s.run, s.count, s.index)
}

// nextPage moves to the start of the following page, and previousPage to the end of the one before.
func (s *spot) nextPage() {
	s.cursor.Next()
	s.run, s.count, s.index, s.joint = runIn(s.store, s.cursor.ID()), s.cursor.Count(), 0, joint{}
}

func (s *spot) previousPage() {
	s.cursor.Previous()
	s.run, s.count, s.index = runIn(s.store, s.cursor.ID()), s.cursor.Count(), s.cursor.Count()
	s.joint = lastJoint(s.run)
}

// At returns the element with an index below Len.
func (l List) At(index int) []byte {
	var s spot
	l.seek(&s, index)
	return l.text(between(s.run, s.joint, s.next(s.run)))
}

// All yields each element, from the head on.
func (l List) All() iter.Seq[[]byte] { return l.Range(0, l.Len(), false) }

// Range yields the elements with indexes from start up to end, the last one first
// if reverse is set. The list must not change meanwhile.
func (l List) Range(start, end int, reverse bool) iter.Seq[[]byte] {
	return func(yield func([]byte) bool) {
		l.each(start, end, reverse, func(element page.Cell) bool { return yield(l.text(element)) })
	}
}

// Cells is Range for cells, which are valid until the next change.
func (l List) Cells(start, end int, reverse bool) iter.Seq[page.Cell] {
	return func(yield func(page.Cell) bool) { l.each(start, end, reverse, yield) }
}

func (l List) each(start, end int, reverse bool, yield func(page.Cell) bool) {
	switch {
	case start >= end:
	case reverse:
		l.backward(end, end-start, yield)
	default:
		l.forward(start, end-start, yield)
	}
}

func (l List) forward(start, count int, yield func(page.Cell) bool) {
	var s spot
	for l.seek(&s, start); ; s.nextPage() {
		run, j, here := s.run, s.joint, min(count, s.count-s.index)
		for range here {
			var element page.Cell
			if mark := run[j.at] ^ j.before; mark != page.Long {
				element, j = page.CellAt(nil, mark, run, j.at+1), joint{j.at + 1 + page.BodyBytes(mark), mark}
			} else {
				end := j.nextLong(run)
				element, j = between(run, j, end), end
			}
			if !yield(element) {
				return
			}
		}
		if count -= here; count == 0 {
			return
		}
	}
}

func (l List) backward(end, count int, yield func(page.Cell) bool) {
	var s spot
	for l.seek(&s, end); ; s.previousPage() {
		j, here := s.joint, min(count, s.index)
		for range here {
			start := j.previous(s.run)
			if !yield(between(s.run, start, j)) {
				return
			}
			j = start
		}
		if count -= here; count == 0 {
			return
		}
	}
}

// Find calls found with the index of each element that equals wanted, until that returns
// false. It looks at the first so many elements, or at the last ones from the tail on.
func (l List) Find(wanted []byte, count int, fromTail bool, found func(index int) bool) {
	it := itemOf(page.CellOf(wanted))
	switch count = min(count, l.Len()); {
	case count == 0:
	case fromTail:
		l.findBackward(&it, l.Len()-count, found)
	default:
		l.findForward(&it, count, found)
	}
}

func (l List) findForward(wanted *item, end int, found func(index int) bool) {
	var s spot
	l.seek(&s, 0)
	for index := 0; index < end; {
		if s.index == s.count {
			s.nextPage()
		}
		here := min(end-index, s.count-s.index)
		j, passed := s.find(s.run, here, wanted)
		if passed < here {
			if !found(index + passed) {
				return
			}
			j, passed = j.next(s.run), passed+1
		}
		s.joint, s.index, index = j, s.index+passed, index+passed
	}
}

func (l List) findBackward(wanted *item, start int, found func(index int) bool) {
	var s spot
	l.seek(&s, l.Len())
	for index := l.Len(); index > start; {
		if s.index == 0 {
			s.previousPage()
		}
		here := min(index-start, s.index)
		j, passed := s.findBackward(s.run, here, wanted)
		if passed < here {
			if passed++; !found(index - passed) {
				return
			}
		}
		s.joint, s.index, index = j, s.index-passed, index-passed
	}
}
