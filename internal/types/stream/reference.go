package stream

import (
	"slices"

	"github.com/holdfast-kv/holdfast/internal/types/layout/pagetree"
)

// IsReferenced reports whether some group has yet to read an ID, or to acknowledge it.
func (s Stream) IsReferenced(id ID) bool {
	for group := range s.Groups() {
		if _, pending := group.Pending(id); pending || group.Position().LastID.Less(id) {
			return true
		}
	}
	return false
}

// readByAll returns the highest ID that every group has read.
func (s Stream) readByAll() ID {
	lowest := MaxID()
	for group := range s.Groups() {
		if last := group.Position().LastID; last.Less(lowest) {
			lowest = last
		}
	}
	return lowest
}

// InWholePages returns the number of entries in the first pages, as many as hold at most limit.
func (s Stream) InWholePages(limit int) int {
	if limit >= s.Len() {
		return s.Len()
	}
	var c pagetree.Cursor
	return limit - s.entries().Seek(&c, limit)
}

// A Pruning is what Prune removed: so many entries at the start, and others after one that stayed.
type Pruning struct {
	Leading   int
	Scattered []ID
}

// Len returns the number of entries that were removed.
func (p Pruning) Len() int { return p.Leading + len(p.Scattered) }

// Prune removes up to excess entries that are not referenced, from among the oldest within.
// As Redis does with its nodes, it ends with the first page that holds more than is left of the
// excess, and before one that could take it past limit. Like Trim, it leaves the History alone.
func (s Stream) Prune(excess, within, limit int) (p Pruning) {
	last := s.readByAll()
	var doomed []int
	for kept, more := 0, true; more && p.Len() < excess && kept < s.Len(); {
		var c pagetree.Cursor
		s.entries().Seek(&c, kept)
		if p.Len()+c.Count() > limit {
			break
		}
		page := Page(s.store.Read(c.ID()))
		more, doomed = c.Count() <= excess-p.Len(), doomed[:0]
		for at := page.start(); at < len(page); at = page.skip(at) {
			id, _ := page.id(at)
			if p.Len() == excess || kept+p.Len() == within || last.Less(id) {
				more = false
				break
			}
			switch {
			case s.IsReferenced(id):
				kept++
				continue
			case kept == 0:
				p.Leading++
			default:
				p.Scattered = append(p.Scattered, id)
			}
			doomed = append(doomed, at)
		}
		s.cutRecords(&c, doomed)
	}
	return p
}

// cutRecords removes the records at some offsets of a page, which are in rising order.
func (s Stream) cutRecords(c *pagetree.Cursor, offsets []int) {
	if s.value.Edit(); len(offsets) == c.Count() {
		c.Remove()
		return
	}
	for _, at := range slices.Backward(offsets) {
		cut(c, at, Page(s.store.Read(c.ID())).skip(at), 1)
	}
}
