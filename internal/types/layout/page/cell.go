package page

import (
	"bytes"
	"encoding/binary"
	"hash/maphash"

	"github.com/holdfast-kv/holdfast/internal/base/number"
	"github.com/holdfast-kv/holdfast/internal/store/chunk"
)

// A Cell is a text as pages keep it: one that spells an integer is that integer.
// It refers to the bytes of any other text, and does not copy them.
type Cell struct {
	// text is nil for an integer.
	text    []byte
	integer int64
}

// Digits is room for the text of an integer.
type Digits = [number.MaxIntLen]byte

// CellOf returns the cell for a text.
func CellOf(text []byte) Cell {
	if len(text) == 0 {
		return Cell{text: []byte{}}
	}
	if text[0] <= '9' {
		if n, ok := number.ParseInt(text); ok {
			return Cell{integer: n}
		}
	}
	return Cell{text: text}
}

// IntegerCell returns the cell for the text of an integer.
func IntegerCell(n int64) Cell { return Cell{integer: n} }

// Integer returns the cell's integer, if it has one.
func (c Cell) Integer() (n int64, ok bool) { return c.integer, c.text == nil }

// Text returns the cell's text, which for an integer it writes into digits.
func (c Cell) Text(digits *Digits) []byte {
	if c.text != nil {
		return c.text
	}
	return spell(digits, c.integer)
}

// Bytes returns the text of a cell that is no integer, or else nil.
func (c Cell) Bytes() []byte { return c.text }

// spell writes a number at the end of digits. strconv would also copy it, and take twice as long.
func spell(digits *Digits, n int64) []byte {
	const pairs = "00010203040506070809101112131415161718192021222324252627282930313233343536373839" +
		"40414243444546474849505152535455565758596061626364656667686970717273747576777879" +
		"8081828384858687888990919293949596979899"
	at, rest := len(digits), uint64(max(n, -n))
	for more := true; more; rest /= 100 {
		pair := rest % 100 * 2
		at, more = at-2, rest >= 100
		digits[at], digits[at+1] = pairs[pair], pairs[pair+1]
	}
	if digits[at] == '0' {
		at++
	}
	if n < 0 {
		at--
		digits[at] = '-'
	}
	return digits[at:]
}

// IsLongerThan reports whether the cell's text has more than so many bytes.
func (c Cell) IsLongerThan(limit int) bool {
	if c.text != nil || limit >= len(Digits{}) {
		return len(c.text) > limit
	}
	return len(c.Text(new(Digits))) > limit
}

// Equal reports whether two cells have the same text.
func (c Cell) Equal(other Cell) bool {
	return c.integer == other.integer && (c.text == nil) == (other.text == nil) && bytes.Equal(c.text, other.text)
}

// Compare orders cells by their texts.
func (c Cell) Compare(other Cell) int {
	if c.text != nil && other.text != nil {
		return bytes.Compare(c.text, other.text)
	}
	return bytes.Compare(c.Text(new(Digits)), other.Text(new(Digits)))
}

// seed is the same for all values, so that a copied chunk keeps its meaning.
var seed = maphash.MakeSeed()

// Hash returns the hash by which a member or field is found.
func (c Cell) Hash() uint32 {
	if c.text == nil {
		return uint32(maphash.Comparable(seed, c.integer))
	}
	return uint32(maphash.Bytes(seed, c.text))
}

// AppendHashes appends the Hash of each text.
func AppendHashes(hashes []uint32, texts [][]byte) []uint32 {
	for _, text := range texts {
		hashes = append(hashes, CellOf(text).Hash())
	}
	return hashes
}

// Mark returns the cell's mark.
func (c Cell) Mark() byte {
	switch {
	case c.text == nil:
		return IntegerMark(c.integer)
	case len(c.text) <= MaxShort:
		return byte(len(c.text))
	case len(c.text) <= MaxInline:
		return Long
	}
	return spilled
}

// BodyBytes returns the size of the cell's body, given its mark.
func (c Cell) BodyBytes(mark byte) int {
	if mark == Long {
		return 1 + len(c.text)
	}
	return BodyBytes(mark)
}

// PutBody writes the cell's body at the start of dst, and returns the rest of dst.
// A cell that is never looked up may have any hash.
func (c Cell) PutBody(store *chunk.Store, dst []byte, mark byte, hash uint32) []byte {
	switch mark {
	case Long:
		dst[0] = byte(len(c.text))
		return dst[1+copy(dst[1:], c.text):]
	case spilled:
		id, room := store.New(len(c.text))
		copy(room, c.text)
		binary.LittleEndian.PutUint32(dst, uint32(id))
		binary.LittleEndian.PutUint32(dst[4:], hash)
	default:
		if c.text != nil {
			return dst[copy(dst, c.text):]
		}
		PutSigned(dst[:BodyBytes(mark)], c.integer)
	}
	return dst[BodyBytes(mark):]
}

// CellAt returns, in place, the cell whose body starts at an offset.
func CellAt(store *chunk.Store, mark byte, records []byte, at int) Cell {
	if mark <= MaxShort {
		return Cell{text: records[at : at+int(mark)]}
	}
	return otherCellAt(store, mark, records, at)
}

func otherCellAt(store *chunk.Store, mark byte, records []byte, at int) Cell {
	switch mark {
	case Long:
		return Cell{text: records[at+1 : at+1+int(records[at])]}
	case spilled:
		return Cell{text: store.Read(spilledID(records[at:]))}
	case timed:
		return CellAt(store, records[at+ownMarkAt], records, at+TimedBytes)
	}
	return Cell{integer: IntegerAt(mark, records, at)}
}

func spilledID(body []byte) chunk.ID { return chunk.ID(binary.LittleEndian.Uint32(body)) }
