package page

import (
	"encoding/binary"

	"github.com/holdfast-kv/holdfast/internal/store/chunk"
)

// A Shape is the number of cells in a record, of which the first is its key. A record
// starts with all its marks, so that a walk need not wait for one to find the next.
type Shape int

// The shapes of records.
const (
	Single Shape = 1
	Pair   Shape = 2
)

// End returns the offset after the record at an offset.
func (s Shape) End(records []byte, at int) int {
	end := BodyEnd(records[at], records, at+int(s))
	if s == Pair {
		return BodyEnd(records[at+1], records, end)
	}
	return end
}

// Skip returns the offset that is count records after an offset.
func (s Shape) Skip(records []byte, at, count int) int {
	for range count {
		at = s.End(records, at)
	}
	return at
}

// Key returns the first cell of the record at an offset.
func (s Shape) Key(store *chunk.Store, records []byte, at int) Cell {
	return CellAt(store, records[at], records, at+int(s))
}

// Second returns the mark of the second cell of the pair at an offset, and the offset of its body.
func Second(records []byte, at int) (mark byte, body int) {
	return records[at+1], BodyEnd(records[at], records, at+int(Pair))
}

// Hash returns the Hash of the key of the record at an offset.
func (s Shape) Hash(records []byte, at int) uint32 {
	if records[at] == spilled {
		return binary.LittleEndian.Uint32(records[at+int(s)+4:])
	}
	return s.Key(nil, records, at).Hash()
}

// Free frees the spilled texts of a record that is about to be removed.
func (s Shape) Free(store *chunk.Store, records []byte, at int) {
	if records[at] == spilled {
		store.Free(spilledID(records[at+int(s):]))
	}
	if s == Pair {
		FreeSecond(store, records, at)
	}
}

// Find returns the offset of the record with a key, or -1.
func (s Shape) Find(store *chunk.Store, records []byte, key Cell) int {
	// Names often share a prefix, so their last byte is the best quick test.
	mark, last := key.Mark(), byte(key.integer)
	lastAt := int(s) + key.BodyBytes(mark) - 1
	switch {
	case mark == spilled || lastAt < int(s):
		lastAt, last = 0, mark
	case key.text != nil:
		last = key.text[len(key.text)-1]
	}
	for at := 0; ; at = s.End(records, at) {
		if at = s.nextLike(records, at, mark, last, lastAt); at < 0 || s.Key(store, records, at).Equal(key) {
			return at
		}
	}
}

// nextLike returns the first record from an offset on that has a mark, and a byte at a distance
// from that, or -1. It makes no calls, and so keeps all in registers.
func (s Shape) nextLike(records []byte, at int, mark, last byte, lastAt int) int {
	// The two tests are one, because the first alone is hard to predict.
	if s == Single {
		for ; at+lastAt < len(records); at = BodyEnd(records[at], records, at+1) {
			if (records[at]^mark)|(records[at+lastAt]^last) == 0 {
				return at
			}
		}
		return -1
	}
	for ; at+lastAt < len(records); at = BodyEnd(records[at+1], records, BodyEnd(records[at], records, at+2)) {
		if (records[at]^mark)|(records[at+lastAt]^last) == 0 {
			return at
		}
	}
	return -1
}
