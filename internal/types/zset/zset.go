// Package zset is the sorted set type.
//
// Elements lie in pages, ordered by score and then by member. A small set is one
// packed page. A large one has a tree of pages, for rank and range, and an index
// from each member's hash to its page, so that a member is stored only once.
package zset

import (
	"math"
	"slices"

	"github.com/holdfast-kv/holdfast/internal/store/chunk"
	"github.com/holdfast-kv/holdfast/internal/store/keyspace"
	"github.com/holdfast-kv/holdfast/internal/types/layout/page"
	"github.com/holdfast-kv/holdfast/internal/types/layout/pagetree"
)

// A Set is a handle on a value. The cells that it returns are valid until the next change, and
// the texts until the next read. Neither may be passed to a change. The zero Set is empty, and
// cannot be added to.
type Set struct {
	value *keyspace.Value
}

// Of returns the sorted set in v, which may be nil. An empty payload is an empty set.
func Of(v *keyspace.Value) Set { return Set{v} }

// Value returns the value that holds the set, or nil.
func (s Set) Value() *keyspace.Value { return s.value }

// Encoding returns Redis's name for the set's form.
func (s Set) Encoding() string {
	if s.store() == nil {
		return "listpack"
	}
	return "skiplist"
}

// store returns nil for a packed set.
func (s Set) store() *chunk.Store {
	if s.value == nil {
		return nil
	}
	return s.value.Chunks()
}

func (s Set) packed() []byte {
	if s.value == nil {
		return nil
	}
	return page.Packed(s.value).Records()
}

// Len returns the number of elements.
func (s Set) Len() int {
	if s.value == nil {
		return 0
	}
	if store := s.store(); store != nil {
		return s.tree(store).Len()
	}
	return page.PackedCount(s.value)
}

func (s Set) text(member page.Cell) []byte { return member.Text(&s.value.Digits.Name) }

// A Slot is what Find has learnt of a member. It is valid until the next change.
type Slot struct {
	// Score is zero unless the member Exists.
	Score  float64
	Exists bool

	member page.Cell
	// at is the record's offset. hash and page are set for the large form.
	at   int
	hash uint32
	page chunk.ID
}

// Find looks a member up.
func (s Set) Find(member page.Cell, slot *Slot) {
	*slot = Slot{member: member}
	if store := s.store(); store != nil {
		slot.hash = member.Hash()
		s.index(store).find(slot)
	} else {
		slot.findIn(nil, s.packed())
	}
}

func (slot *Slot) findIn(store *chunk.Store, records []byte) {
	if slot.at = shape.Find(store, records, slot.member); slot.at >= 0 {
		slot.Score, _ = scoreAt(records, slot.at)
		slot.Exists = true
	}
}

// Score returns a member's score, and whether the member is there.
func (s Set) Score(member []byte) (score float64, found bool) {
	var slot Slot
	s.Find(page.CellOf(member), &slot)
	return slot.Score, slot.Exists
}

// Warm starts loading what a large set needs in order to find some members.
func (s Set) Warm(members [][]byte) {
	for some := range slices.Chunk(members, chunk.PrefetchCount) {
		s.index(s.store()).warm(some)
	}
}

// Rank returns the number of elements before one that exists.
func (s Set) Rank(slot *Slot) int {
	store := s.store()
	if store == nil {
		return countUpTo(s.packed(), slot.at)
	}
	var c pagetree.Cursor
	s.searchSlot(store, &c, slot)
	return c.Rank() + countUpTo(store.Read(slot.page), slot.at)
}

// CountBelowScore returns the number of elements with a lower score, or an equal one.
func (s Set) CountBelowScore(score float64, orEqual bool) int {
	return s.countBefore(&bound{score: score, byScore: true, orEqual: orEqual})
}

// CountBelowMember is CountBelowScore for the members of a set whose scores are all equal.
func (s Set) CountBelowMember(member []byte, orEqual bool) int {
	return s.countBefore(&bound{member: page.CellOf(member), byMember: true, orEqual: orEqual})
}

func (s Set) countBefore(b *bound) int {
	store := s.store()
	switch {
	case b.byScore && b.score > math.MaxFloat64 && b.orEqual:
		return s.Len()
	case store == nil:
		_, count := b.place(nil, s.packed())
		return count
	}
	var c pagetree.Cursor
	s.search(store, &c, b)
	_, count := b.place(store, store.Read(c.ID()))
	return c.Rank() + count
}
