package zset

import (
	"github.com/holdfast-kv/holdfast/internal/base/config"
	"github.com/holdfast-kv/holdfast/internal/store/chunk"
	"github.com/holdfast-kv/holdfast/internal/types/layout/page"
	"github.com/holdfast-kv/holdfast/internal/types/layout/pagetree"
)

func limitsOf(encoding *config.Encoding) page.Limits {
	return page.Limits{Entries: encoding.ZSetMaxListpackEntries, TextBytes: encoding.ZSetMaxListpackValue}
}

// Put gives the member of a slot a score that is not NaN. -0 becomes 0.
func (s Set) Put(slot *Slot, score float64, encoding *config.Encoding) {
	if score == 0 {
		score = 0
	}
	s.value.Edit()
	r, b := newRecord(slot.member, score), upTo(score, slot.member)
	if store := s.store(); store != nil {
		s.putLarge(store, slot, &r, &b)
		return
	}
	p, count := page.Packed(s.value), page.PackedCount(s.value)
	switch limits, size := limitsOf(encoding), len(p.Records())+r.size; {
	case slot.Exists && size <= page.MaxPackedBytes:
		moveWithin(nil, p, slot, &r, &b)
	case !slot.Exists && limits.Hold(count+1, size) && limits.Admit(slot.member):
		at, _ := b.place(nil, p.Records())
		r.put(nil, p.Splice(at, at, r.size), 0)
		page.SetPackedCount(s.value, count+1)
	default:
		s.unpack()
		s.Find(slot.member, slot)
		s.Put(slot, score, encoding)
	}
}

// moveWithin replaces the record of a slot by one whose place is in the same page.
func moveWithin(store *chunk.Store, p page.Page, slot *Slot, r *record, b *bound) {
	records := p.Records()
	to, _ := b.place(store, records)
	start, end := slot.at, shape.End(records, slot.at)
	shape.Free(store, records, start)
	// The old record's bytes first go to the new place, and then get the new size.
	switch records = p.Edit(); {
	case to < start:
		copy(records[to+end-start:], records[to:start])
		start, end = to, to+end-start
	case to > end:
		copy(records[start:], records[end:to])
		start, end = to-(end-start), to
	}
	r.put(store, p.Splice(start, end, r.size), slot.hash)
}

// Set gives a member a score, and reports whether the member is new.
func (s Set) Set(member []byte, score float64, encoding *config.Encoding) (added bool) {
	var slot Slot
	s.Find(page.CellOf(member), &slot)
	s.Put(&slot, score, encoding)
	return !slot.Exists
}

// Remove removes a member, and reports whether it was there.
func (s Set) Remove(member []byte) bool {
	var slot Slot
	if s.Find(page.CellOf(member), &slot); !slot.Exists {
		return false
	}
	s.value.Edit()
	if store := s.store(); store != nil {
		var c pagetree.Cursor
		s.searchSlot(store, &c, &slot)
		s.index(store).remove(slot.hash, slot.page)
		cut(store, &c, slot.at, 1)
	} else {
		s.cutPacked(slot.at, 1)
	}
	return true
}

// RemoveRange removes the elements with ranks from start up to end.
func (s Set) RemoveRange(start, end int) {
	if start >= end {
		return
	}
	s.value.Edit()
	store := s.store()
	if store == nil {
		s.cutPacked(shape.Skip(s.packed(), 0, start), end-start)
		return
	}
	for start < end {
		var c pagetree.Cursor
		records, index := s.seek(store, &c, start)
		count := min(end-start, c.Count()-index)
		s.cutAndWarm(store, &c, start, shape.Skip(records, 0, index), count)
		end -= count
	}
}

// Pop visits the element of a rank below Len, and removes it.
func (s Set) Pop(rank int, visit func(member []byte, score float64)) {
	s.value.Edit()
	var c pagetree.Cursor
	store := s.store()
	records, index := s.seek(store, &c, rank)
	at := shape.Skip(records, 0, index)
	score, _ := scoreAt(records, at)
	if visit(s.text(shape.Key(store, records, at)), score); store == nil {
		s.cutPacked(at, 1)
	} else {
		s.cutAndWarm(store, &c, rank, at, 1)
	}
}

// cutAndWarm removes elements from a rank on, with their links. If that empties their page, the
// one that takes its place is likely to go next, in this command or in later pops.
func (s Set) cutAndWarm(store *chunk.Store, c *pagetree.Cursor, rank, start, count int) {
	x, records, emptied := s.index(store), store.Read(c.ID()), count == c.Count()
	for at, left := start, count; left > 0; at, left = shape.End(records, at), left-1 {
		x.remove(shape.Hash(records, at), c.ID())
	}
	if cut(store, c, start, count); emptied && store.IsHuge() {
		s.tree(store).Seek(c, rank)
		store.Prefetch(c.ID())
		x.warmPage(store.Read(c.ID()))
	}
}

func (s Set) cutPacked(at, count int) {
	page.Packed(s.value).Splice(at, shape.Skip(s.packed(), at, count), 0)
	page.SetPackedCount(s.value, page.PackedCount(s.value)-count)
}
