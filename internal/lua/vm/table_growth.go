package vm

import (
	"math/bits"
	"slices"

	"github.com/holdfast-kv/holdfast/internal/lua/value"
)

// A table's array is sized by Lua's rule, because that decides the length of one with holes:
// when the fields are full, it becomes the largest power of two that is more than half used.

const maxElementBits = 30

// makeRoom prepares for an integer key that is not in the table.
func (s *State) makeRoom(t *Table, key int) {
	size, full := len(t.elements), len(t.fields) == cap(t.fields)
	appends := key == size+1 && (cap(t.fields) == 0 || len(t.fields) > 0 && !t.fields[0].key.IsNumber())
	if appends {
		appends, s.fuel = !slices.Contains(t.elements, value.Nil), s.fuel-size
	}
	switch {
	case appends && cap(t.fields) == 0:
		s.resizeElements(t, powerOfTwo(key))
	case appends:
		// It does not wait for the fields to fill, so that a list's elements come before its named fields.
		// They keep their room, or they might be full again at once.
		s.resize(t, shape{s.plan(t, key).elements, cap(t.fields)})
	case full:
		s.rebuild(t, key)
	}
}

// A shape is the length of a table's array, and the capacity of its fields.
type shape struct{ elements, fields int }

// rebuild makes room for one more key. That is zero unless it is an integer.
func (s *State) rebuild(t *Table, key int) {
	deleted := 0
	for i := range t.fields {
		if t.fields[i].value == value.Nil {
			deleted++
		}
	}
	var planned shape
	if capacity := cap(t.fields); deleted > 0 && (capacity == 1 || len(t.elements) > 8*capacity+64) {
		// Keys that come and go must not have a long array counted each time.
		planned = shape{len(t.elements), capacity}
	} else {
		planned = s.plan(t, key)
	}
	// Nor must each of them fill the fields again.
	if deleted > 0 && planned.fields == cap(t.fields) && deleted < planned.fields/4 {
		planned.fields *= 2
	}
	s.resize(t, planned)
}

// plan returns the shape that suits a table with one more key.
func (s *State) plan(t *Table, key int) (planned shape) {
	s.fuel -= t.Slots()
	// upTo[b] first counts the integer keys above 2^(b-1), up to 2^b.
	var upTo [maxElementBits + 1]uint32
	keys, integers := 1, 0
	countInteger := func(i int) {
		if uint(i-1) < 1<<maxElementBits {
			upTo[bits.Len(uint(i-1))]++
			integers++
		}
	}
	countInteger(key)
	for i, v := range t.elements {
		if v != value.Nil {
			keys++
			countInteger(i + 1)
		}
	}
	for _, f := range t.fields {
		if f.value != value.Nil {
			keys++
			if i, ok := asInteger(f.key); ok {
				countInteger(i)
			}
		}
	}
	inArray, counted := 0, 0
	for b := 0; 1<<b/2 < integers && b <= maxElementBits; b++ {
		if counted += int(upTo[b]); counted > 1<<b/2 {
			planned.elements, inArray = 1<<b, counted
		}
	}
	planned.fields = powerOfTwo(keys - inArray)
	return planned
}

// resizeElements changes the length of the array, and looks at no field.
func (s *State) resizeElements(t *Table, length int) {
	s.charge(partBytes(length, 0))
	old := t.elements
	t.elements, t.emptyBefore = s.valueBlocks.take(length), 0
	clear(t.elements[copy(t.elements, old):])
	s.freeElements(old)
}

func (s *State) resize(t *Table, to shape) {
	if s.fuel -= len(t.fields); to.elements == len(t.elements) {
		s.charge(partBytes(0, to.fields))
	} else {
		s.charge(partBytes(to.elements, to.fields))
	}
	elements, fields := t.elements, t.fields
	if t.fields, t.emptyBefore = nil, 0; to.fields > 0 {
		t.fields = s.newFields(to.fields)
	}
	if to.elements != len(elements) {
		t.elements = s.newElements(to.elements)
		for i := copy(t.elements, elements); i < len(elements); i++ {
			if elements[i] != value.Nil {
				t.add(value.Int(i+1), elements[i])
			}
		}
		s.freeElements(elements)
	}
	for _, f := range fields {
		if i, ok := asInteger(f.key); ok && uint(i-1) < uint(len(t.elements)) {
			t.elements[i-1] = f.value
		} else if f.value != value.Nil {
			t.add(f.key, f.value)
		}
	}
	s.freeFields(fields)
}

// setList stores values as the elements after an offset, for a constructor.
func (s *State) setList(t *Table, offset int, values []Value) {
	if end := offset + len(values); end > len(t.elements) {
		s.resize(t, shape{end, cap(t.fields)})
	}
	copy(t.elements[offset:], values)
}
