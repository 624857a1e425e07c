package bitmap

import (
	"bytes"
	"encoding/binary"

	"github.com/holdfast-kv/holdfast/internal/store/keyspace"
	"github.com/holdfast-kv/holdfast/internal/types/str"
)

// An Operation combines strings bit by bit.
type Operation int

// Not takes one string, and the others one or more.
const (
	And Operation = iota
	Or
	Xor
	Not
	// OnlyFirst gives the bits that the first string has, and none of the rest.
	OnlyFirst
	// OnlyRest gives the bits that one of the rest has, and not the first.
	OnlyRest
	// FirstAndRest gives the bits that the first has, and one of the rest too.
	FirstAndRest
	// ExactlyOne gives the bits that a single string has.
	ExactlyOne
)

// SetsFirstApart reports whether the operation is between the first string and the union of the rest.
func (op Operation) SetsFirstApart() bool {
	return op == OnlyFirst || op == OnlyRest || op == FirstAndRest
}

// Combine fills an empty string with the result of an operation, as long as the
// longest source. A source may be nil, and reads as zeros past its end.
func Combine(result *keyspace.Value, op Operation, sources []*keyspace.Value) {
	length := 0
	for _, source := range sources {
		if source != nil {
			length = max(length, str.Len(source))
		}
	}
	str.Grow(result, length)
	size := (min(length, str.PieceBytes) + 7) &^ 7
	sum, operand := make([]byte, size), make([]byte, size)
	var gathered []byte
	if op >= Not {
		gathered = make([]byte, size)
	}
	for at := 0; at < length; at += size {
		read(sources[0], sum, at)
		clear(gathered)
		for _, source := range sources[1:] {
			switch read(source, operand, at); {
			case op.SetsFirstApart():
				Or.apply(gathered, operand)
			case op == ExactlyOne:
				tally(sum, gathered, operand)
			default:
				op.apply(sum, operand)
			}
		}
		if op >= Not {
			op.apply(sum, gathered)
		}
		// Zeros are left unwritten, so that sparse sources give a sparse result.
		if piece := sum[:min(size, length-at)]; bytes.Count(piece, []byte{0}) < len(piece) {
			str.WriteAt(result, piece, at)
		}
	}
}

func read(v *keyspace.Value, into []byte, offset int) {
	if v == nil {
		clear(into)
	} else {
		str.ReadAt(v, into, offset)
	}
}

// tally adds an operand to the bits that were seen at least once, and at least twice.
func tally(once, twice, operand []byte) {
	for at := 0; at+8 <= len(once); at += 8 {
		seen, next := binary.LittleEndian.Uint64(once[at:]), binary.LittleEndian.Uint64(operand[at:])
		binary.LittleEndian.PutUint64(twice[at:], binary.LittleEndian.Uint64(twice[at:])|seen&next)
		binary.LittleEndian.PutUint64(once[at:], seen|next)
	}
}

func (op Operation) apply(sum, operand []byte) {
	for at := 0; at+8 <= len(sum); at += 8 {
		a, b := binary.LittleEndian.Uint64(sum[at:]), binary.LittleEndian.Uint64(operand[at:])
		switch op {
		case And, FirstAndRest:
			a &= b
		case Or:
			a |= b
		case Xor:
			a ^= b
		case Not:
			a = ^a
		case OnlyFirst, ExactlyOne:
			a &^= b
		case OnlyRest:
			a = b &^ a
		}
		binary.LittleEndian.PutUint64(sum[at:], a)
	}
}
