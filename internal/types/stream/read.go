package stream

import (
	"iter"
	"slices"

	"github.com/holdfast-kv/holdfast/internal/types/layout/pagetree"
)

// search points c at the page where an ID belongs, in a stream that has entries.
func (s Stream) search(c *pagetree.Cursor, id ID) Page {
	s.entries().Search(c, id.Millis, id.Millis, func(page []byte) bool { return !id.Less(IDAt(page)) })
	return s.store.Read(c.ID())
}

func (s Stream) locate(c *pagetree.Cursor, id ID) (p Page, at int, found bool) {
	if s.Len() == 0 {
		return nil, 0, false
	}
	p = s.search(c, id)
	if at, _ = p.find(id); at == len(p) {
		return nil, 0, false
	}
	there, _ := p.id(at)
	return p, at, there == id
}

// Get returns the entry with an ID, and whether it is there.
func (s Stream) Get(id ID) (Entry, bool) {
	var c pagetree.Cursor
	p, at, found := s.locate(&c, id)
	if !found {
		return Entry{}, false
	}
	return p.entry(at), true
}

// CountBefore returns the number of entries with lower IDs. With wholePages it
// leaves out a page that has ever had another.
func (s Stream) CountBefore(id ID, wholePages bool) int {
	if s.Len() == 0 {
		return 0
	}
	var c pagetree.Cursor
	p := s.search(&c, id)
	if wholePages && !IDAt(p[pageLastAt:]).Less(id) {
		return c.Rank()
	}
	_, index := p.find(id)
	return c.Rank() + index
}

// First returns the oldest entry. Its ID is zero if there is none.
func (s Stream) First() (first Entry) {
	for p := range s.Pages() {
		return p.entry(p.start())
	}
	return first
}

// Last returns the newest entry. Its ID is zero if there is none.
func (s Stream) Last() (last Entry) {
	if s.Len() == 0 {
		return last
	}
	var c pagetree.Cursor
	index := s.entries().Seek(&c, s.Len()-1)
	p := Page(s.store.Read(c.ID()))
	at := p.start()
	for range index {
		at = p.skip(at)
	}
	return p.entry(at)
}

// Pages yields each page, with the number of its entries.
func (s Stream) Pages() iter.Seq2[Page, int] {
	return func(yield func(Page, int) bool) {
		if s.Len() == 0 {
			return
		}
		var c pagetree.Cursor
		s.entries().Seek(&c, 0)
		for more := true; more; {
			more = yield(s.store.Read(c.ID()), c.Count()) && c.Next()
		}
	}
}

// Shape returns the number of pages, and of the tree's nodes above them.
func (s Stream) Shape() (pages, nodes int) {
	if pages, nodes = s.entries().Shape(); s.Len() == 0 {
		pages = 0
	}
	return pages, nodes
}

// Range yields the entries with IDs from first to last, the newest first if
// reverse is set. Groups may change meanwhile, but entries may not.
func (s Stream) Range(first, last ID, reverse bool) iter.Seq[Entry] {
	return func(yield func(Entry) bool) {
		switch {
		case s.Len() == 0:
		case reverse:
			s.backward(first, last, yield)
		default:
			s.forward(first, last, yield)
		}
	}
}

func (s Stream) forward(first, last ID, yield func(Entry) bool) {
	var c pagetree.Cursor
	p := s.search(&c, first)
	for at, _ := p.find(first); ; at = p.skip(at) {
		if at == len(p) {
			if !c.Next() {
				return
			}
			p = s.store.Read(c.ID())
			at = p.start()
		}
		if entry := p.entry(at); last.Less(entry.ID) || !yield(entry) {
			return
		}
	}
}

func (s Stream) backward(first, last ID, yield func(Entry) bool) {
	var c pagetree.Cursor
	offsets := make([]int, 0, 128)
	for p := s.search(&c, last); ; p = s.store.Read(c.ID()) {
		offsets = offsets[:0]
		for at := p.start(); at < len(p); at = p.skip(at) {
			offsets = append(offsets, at)
		}
		for _, at := range slices.Backward(offsets) {
			if entry := p.entry(at); entry.ID.Less(first) || !last.Less(entry.ID) && !yield(entry) {
				return
			}
		}
		if !c.Previous() {
			return
		}
	}
}
