package stream

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"math"
	"strconv"
)

// An ID names an entry, and orders it in its stream.
type ID struct{ Millis, Sequence uint64 }

const (
	// IDBytes is the size of an ID in binary, and MaxIDLen bounds it as text.
	IDBytes  = 16
	MaxIDLen = 2*20 + 1
)

// MaxID is the last possible ID.
func MaxID() ID { return ID{math.MaxUint64, math.MaxUint64} }

// Compare orders two IDs as cmp.Compare does.
func (id ID) Compare(other ID) int {
	if id.Millis != other.Millis {
		return cmp.Compare(id.Millis, other.Millis)
	}
	return cmp.Compare(id.Sequence, other.Sequence)
}

// Less reports whether id comes before other.
func (id ID) Less(other ID) bool {
	return id.Millis < other.Millis || id.Millis == other.Millis && id.Sequence < other.Sequence
}

// IsZero reports whether id is 0-0, which no entry has.
func (id ID) IsZero() bool { return id == ID{} }

// Next returns the following ID. After the last, it is zero and ok is false.
func (id ID) Next() (next ID, ok bool) {
	if id.Sequence++; id.Sequence == 0 {
		id.Millis++
	}
	return id, !id.IsZero()
}

// Previous returns the preceding ID, if there is one.
func (id ID) Previous() (previous ID, ok bool) {
	if id.Sequence--; id.Sequence == math.MaxUint64 {
		id.Millis--
	}
	return id, id != MaxID()
}

// Append appends the ID as text.
func (id ID) Append(dst []byte) []byte {
	return strconv.AppendUint(append(strconv.AppendUint(dst, id.Millis, 10), '-'), id.Sequence, 10)
}

func (id ID) String() string { return string(id.Append(nil)) }

// Put writes the ID in big-endian binary.
func (id ID) Put(dst []byte) {
	binary.BigEndian.PutUint64(dst, id.Millis)
	binary.BigEndian.PutUint64(dst[8:], id.Sequence)
}

// IDAt reads what Put wrote.
func IDAt(src []byte) ID { return ID{binary.BigEndian.Uint64(src), binary.BigEndian.Uint64(src[8:])} }

// maxIDArgument is the longest text that Redis reads as an ID.
const maxIDArgument = 127

// ParseID reads "millis-sequence", or "millis" alone, which gets the sequence given.
func ParseID(text []byte, sequence uint64) (id ID, ok bool) {
	digits, _, _ := bytes.Cut(text, []byte{0}) // The peers stop there, and send the whole on to their replicas.
	first, second, hasBoth := bytes.Cut(digits, []byte("-"))
	id.Sequence = sequence
	if id.Millis, ok = parsePart(first); ok && hasBoth {
		id.Sequence, ok = parsePart(second)
	}
	return id, ok && len(text) <= maxIDArgument
}

// parsePart accepts what Redis does: spaces, a plus sign and zeros before the number.
func parsePart(text []byte) (uint64, bool) {
	if len(text) > 0 && text[0] < '0' {
		text = bytes.TrimPrefix(bytes.TrimLeft(text, " \t\n\v\f\r"), []byte("+"))
	}
	n, err := strconv.ParseUint(string(text), 10, 64)
	return n, err == nil
}
