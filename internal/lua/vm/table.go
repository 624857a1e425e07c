package vm

import (
	"iter"
	"math/bits"
	"math/rand/v2"

	"github.com/holdfast-kv/holdfast/internal/lua/value"
)

// A Table has its first integer keys in an array, and the others in the order in which they came.
// Its methods call no metamethod, and do not ask whether it is read-only.
type Table struct {
	// elements has the keys from 1 on. Any may be nil.
	elements []Value
	// fields has a capacity that is a power of two. A deleted field keeps its place, with
	// a nil value, until the table is rebuilt, so that a traversal can go on from it.
	fields []field
	// meta is the handle of the metatable, or zero.
	handle, meta uint32
	// emptyBefore is a position, counting elements and then fields, before which all is nil.
	// It keeps a loop that takes out any one key from passing the same gap again and again.
	emptyBefore uint32
	readOnly    bool
}

// A field is also a bucket. head and next are one more than an index, or zero.
type field struct {
	key, value Value
	// head is the first field whose key belongs in this bucket, and next the one after this field in its own.
	head, next uint32
}

// keySeed keeps numbers from being chosen to share a bucket.
var keySeed = rand.Uint64()

func bucketOf(key Value, capacity int) int {
	high, low := bits.Mul64(uint64(key)^keySeed, 0x9e3779b97f4a7c15)
	return int(high^low) & (capacity - 1)
}

// Table returns the table that a value stands for.
func (h *heap) Table(v Value) *Table { return h.tables.at(v.Handle()) }

// Value returns the table as a value.
func (t *Table) Value() Value { return value.Object(value.Table, t.handle) }

// NewTable returns an empty table, with room for so many elements and other keys.
func (s *State) NewTable(elements, fields int) *Table {
	fields = powerOfTwo(fields)
	s.charge(tableBytes + partBytes(elements, fields))
	handle, t := s.tables.take(s.now)
	t.handle, t.meta, t.emptyBefore, t.readOnly = handle, 0, 0, false
	if elements > 0 {
		t.elements = s.newElements(elements)
	}
	if fields > 0 {
		t.fields = s.newFields(fields)
	}
	return t
}

// powerOfTwo rounds up, and leaves zero alone.
func powerOfTwo(n int) int { return min(n, 1) << bits.Len(uint(max(n, 1)-1)) }

func partBytes(elements, fields int) int { return capacityFor(elements)*valueBytes + fields*fieldBytes }

func (h *heap) newElements(count int) []Value {
	block := h.valueBlocks.take(count)
	clear(block)
	return block
}

func (h *heap) newFields(capacity int) []field {
	block := h.fieldBlocks.take(capacity)
	for i := range block {
		block[i].head = 0
	}
	return block[:0]
}

func (s *State) freeTable(t *Table) {
	s.bytes -= tableBytes
	if cap(t.elements) > 0 {
		s.freeElements(t.elements)
		t.elements = nil
	}
	if cap(t.fields) > 0 {
		s.freeFields(t.fields)
		t.fields = nil
	}
}

func (s *State) freeElements(block []Value) {
	s.bytes -= cap(block) * valueBytes
	s.valueBlocks.give(block)
}

func (s *State) freeFields(block []field) {
	s.bytes -= cap(block) * fieldBytes
	s.fieldBlocks.give(block)
}

// find returns the index of a key's field, which may be deleted, or -1.
func (t *Table) find(key Value) int {
	all := t.fields[:cap(t.fields)]
	if len(all) == 0 {
		return -1
	}
	i := int(all[bucketOf(key, len(all))].head) - 1
	for i >= 0 && all[i].key != key {
		i = int(all[i].next) - 1
	}
	return i
}

func (t *Table) field(key Value) Value {
	if i := t.find(key); i >= 0 {
		return t.fields[i].value
	}
	return value.Nil
}

// add takes a key that is not there, and needs room for it.
func (t *Table) add(key, v Value) {
	all, index := t.fields[:cap(t.fields)], len(t.fields)
	bucket, f := &all[bucketOf(key, len(all))], &all[index]
	f.key, f.value, f.next = key, v, bucket.head
	bucket.head, t.fields = uint32(index+1), t.fields[:index+1]
}

// asInteger returns a key's value if it is a whole number. Of those, only -0 differs from its value.Int.
func asInteger(key Value) (int, bool) {
	i := int(key.Float())
	return i, float64(i) == key.Float()
}

// Get is Lua's rawget.
func (t *Table) Get(key Value) Value {
	if i, ok := asInteger(key); ok {
		return t.GetInt(i)
	}
	return t.field(key)
}

// GetInt is Get for an integer.
func (t *Table) GetInt(i int) Value {
	if uint(i-1) < uint(len(t.elements)) {
		return t.elements[i-1]
	}
	return t.field(value.Int(i))
}

// KeyFault returns the error for a value that cannot be a key, or "".
func KeyFault(key Value) string {
	switch {
	case key == value.Nil:
		return "table index is nil"
	case key.IsNumber() && key.Float() != key.Float():
		return "table index is NaN"
	}
	return ""
}

// Set is Lua's rawset, for a key without a KeyFault.
func (s *State) Set(t *Table, key, v Value) {
	if i, ok := asInteger(key); ok {
		s.SetInt(t, i, v)
	} else if !t.replace(key, v) && v != value.Nil {
		if len(t.fields) == cap(t.fields) {
			s.rebuild(t, 0)
		}
		t.add(key, v)
	}
}

// SetInt is Set for an integer.
func (s *State) SetInt(t *Table, i int, v Value) {
	if uint(i-1) >= uint(len(t.elements)) {
		key := value.Int(i)
		if t.replace(key, v) {
			return
		}
		if s.makeRoom(t, i); uint(i-1) >= uint(len(t.elements)) {
			t.add(key, v)
			return
		}
	}
	t.elements[i-1], t.emptyBefore = v, min(t.emptyBefore, uint32(i-1))
}

// replace sets a field, and reports whether it had a place.
func (t *Table) replace(key, v Value) bool {
	i := t.find(key)
	if i < 0 {
		return false
	}
	t.fields[i].value, t.emptyBefore = v, min(t.emptyBefore, uint32(len(t.elements)+i))
	return true
}

// Elements returns the keys from 1 to count for reading and writing, or nil if those are not one array.
func (t *Table) Elements(count int) []Value {
	if count > len(t.elements) {
		return nil
	}
	t.emptyBefore = 0
	return t.elements[:count]
}

// Len is the operator #. Among several ends of a table with holes, it searches for one as Lua does.
func (t *Table) Len() int {
	present, absent := 0, len(t.elements)
	if absent > 0 && t.elements[absent-1] == value.Nil {
		for absent-present > 1 {
			if middle := (present + absent) >> 1; t.elements[middle-1] == value.Nil {
				absent = middle
			} else {
				present = middle
			}
		}
		return present
	}
	if len(t.fields) == 0 {
		return absent
	}
	return t.lenAmongFields()
}

func (t *Table) lenAmongFields() int {
	present, absent := len(t.elements), len(t.elements)+1
	for t.GetInt(absent) != value.Nil {
		if present, absent = absent, 2*absent; absent > 1<<31 {
			// A few keys that double could make it seem longer than memory, so count them.
			for present = 0; t.GetInt(present+1) != value.Nil; {
				present++
			}
			return present
		}
	}
	for absent-present > 1 {
		if middle := (present + absent) >> 1; t.GetInt(middle) == value.Nil {
			absent = middle
		} else {
			present = middle
		}
	}
	return present
}

// next returns the first key from a position on, or Nil, and the position after it.
func (t *Table) next(position int) (key, v Value, after int) {
	for ; position < len(t.elements); position++ {
		if v := t.elements[position]; v != value.Nil {
			return value.Int(position + 1), v, position + 1
		}
	}
	for ; position-len(t.elements) < len(t.fields); position++ {
		if f := &t.fields[position-len(t.elements)]; f.value != value.Nil {
			return f.key, f.value, position + 1
		}
	}
	return value.Nil, value.Nil, position + 1
}

// All visits the keys and values, in the order of Lua's next.
func (t *Table) All() iter.Seq2[Value, Value] {
	return func(yield func(key, v Value) bool) {
		key, v, position := t.next(int(t.emptyBefore))
		for key != value.Nil && yield(key, v) {
			key, v, position = t.next(position)
		}
	}
}

// HasFields is false only if all keys are elements.
func (t *Table) HasFields() bool { return len(t.fields) > 0 }

// Slots returns how many places All looks at.
func (t *Table) Slots() int { return len(t.elements) + len(t.fields) }

// Count returns the number of keys.
func (t *Table) Count() (count int) {
	for range t.All() {
		count++
	}
	return count
}

// SetMetatable takes nil for none.
func (t *Table) SetMetatable(meta *Table) {
	if t.meta = 0; meta != nil {
		t.meta = meta.handle
	}
}
