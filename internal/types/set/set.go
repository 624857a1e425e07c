// Package set is the set type: a sorted array while it holds only a few
// integers, and otherwise a dict of keys.
package set

import (
	"iter"
	"math/rand/v2"

	"github.com/holdfast-kv/holdfast/internal/base/config"
	"github.com/holdfast-kv/holdfast/internal/store/keyspace"
	"github.com/holdfast-kv/holdfast/internal/types/layout/dict"
	"github.com/holdfast-kv/holdfast/internal/types/layout/page"
)

// A Set is a handle on a value. The cells that it returns are valid until the next change, and
// the texts until the next read. Neither may be passed to a change. The zero Set is empty, and
// cannot be added to.
type Set struct {
	value *keyspace.Value
}

// Of returns the set in v, which may be nil. An empty payload is an empty set.
func Of(v *keyspace.Value) Set { return Set{v} }

// Value returns the value that holds the set, or nil.
func (s Set) Value() *keyspace.Value { return s.value }

// Encoding returns Redis's name for the set's form.
func (s Set) Encoding() string {
	if s.IsArray() {
		return "intset"
	}
	if s.value.Chunks() == nil {
		return "listpack"
	}
	return "hashtable"
}

// IsArray reports whether the set is a sorted array of integers.
func (s Set) IsArray() bool {
	_, ok := s.integers()
	return ok
}

// Len returns the number of members.
func (s Set) Len() int {
	if array, ok := s.integers(); ok {
		return array.len()
	}
	return dict.Keys(s.value).Len()
}

// Has reports whether member is in the set.
func (s Set) Has(member []byte) (found bool) {
	if array, ok := s.integers(); ok {
		_, found = array.find(page.CellOf(member))
	} else {
		_, _, found = dict.Keys(s.value).Get(page.CellOf(member))
	}
	return found
}

func limitsOf(encoding *config.Encoding) page.Limits {
	return page.Limits{Entries: encoding.SetMaxListpackEntries, TextBytes: encoding.SetMaxListpackValue}
}

func maxIntegers(encoding *config.Encoding) int {
	return min(encoding.SetMaxIntsetEntries, page.MaxPackedBytes/8)
}

// Add adds a member, and reports whether it is new.
func (s Set) Add(member []byte, encoding *config.Encoding) bool {
	return s.add(page.CellOf(member), encoding)
}

func (s Set) add(member page.Cell, encoding *config.Encoding) bool {
	limits := limitsOf(encoding)
	if array, ok := s.integers(); ok {
		if n, isInteger := member.Integer(); isInteger {
			index, found := array.find(member)
			if found {
				return false
			}
			if array.len() < maxIntegers(encoding) {
				s.insertInteger(array, index, n)
				return true
			}
			limits.Entries = 0 // as in Redis, too many integers go straight to the large form
		}
		s.spellOut(array, limits)
	}
	added, _ := dict.Keys(s.value).Put(member, page.Cell{}, 0, limits)
	return added
}

// Remove removes a member, and reports whether it was there.
func (s Set) Remove(member []byte) bool {
	array, ok := s.integers()
	if !ok {
		found, _ := dict.Keys(s.value).Delete(page.CellOf(member))
		return found
	}
	index, found := array.find(page.CellOf(member))
	if found {
		s.removeInteger(array, index)
	}
	return found
}

func (s Set) text(member page.Cell) []byte { return member.Text(&s.value.Digits.Name) }

// Random returns a member of a set that is not empty.
func (s Set) Random() page.Cell {
	if array, ok := s.integers(); ok {
		return page.IntegerCell(array.at(rand.IntN(array.len())))
	}
	member, _, _ := dict.Keys(s.value).Random()
	return member
}

// Pop visits count random members, of which the set has as many, and removes them.
func (s Set) Pop(count int, visit func(member page.Cell)) {
	if !s.IsArray() {
		dict.Keys(s.value).Pop(count, visit)
		return
	}
	for range count {
		array, _ := s.integers()
		index := rand.IntN(array.len())
		visit(page.IntegerCell(array.at(index)))
		s.removeInteger(array, index)
	}
}

// All yields each member. The set must not change meanwhile.
func (s Set) All() iter.Seq[[]byte] {
	return func(yield func([]byte) bool) {
		s.each(func(member, _ page.Cell, _ int64) bool { return yield(s.text(member)) })
	}
}

// Cells is All for cells.
func (s Set) Cells() iter.Seq[page.Cell] {
	return func(yield func(page.Cell) bool) {
		s.each(func(member, _ page.Cell, _ int64) bool { return yield(member) })
	}
}

func (s Set) each(yield dict.Visitor) {
	array, ok := s.integers()
	if !ok {
		dict.Keys(s.value).Each(yield)
		return
	}
	for i := range array.len() {
		if !yield(page.IntegerCell(array.at(i)), page.Cell{}, 0) {
			return
		}
	}
}

// Scan visits the members at a cursor, as dict.Dict.Scan does.
func (s Set) Scan(cursor uint64, visit func(member []byte)) (next uint64) {
	if !s.IsArray() {
		return dict.Keys(s.value).Scan(cursor, func(member, _ page.Cell, _ int64) bool { visit(s.text(member)); return true })
	}
	for member := range s.All() {
		visit(member)
	}
	return 0
}
