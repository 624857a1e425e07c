package bitmap

import (
	"sync"

	"github.com/holdfast-kv/holdfast/internal/base/vector"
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
	room := workspaces.Get().(*workspace)
	defer workspaces.Put(room)
	str.Fill(result, length, func(piece []byte, at int) { room.combine(piece, op, sources, at) })
}

// A workspace has room for the steps between the sources and one piece of the result.
type workspace struct{ first, operand, gathered, common [str.PieceBytes]byte }

var workspaces = sync.Pool{New: func() any { return new(workspace) }}

func (w *workspace) combine(result []byte, op Operation, sources []*keyspace.Value, at int) {
	size := len(result)
	first, rest := view(sources[0], w.first[:size], at), sources[1:]
	// fold returns sum with more sources applied to it, in into unless there are none.
	fold := func(step vector.Operation, into, sum []byte, more []*keyspace.Value) []byte {
		for _, source := range more {
			step.Apply(into, sum, view(source, w.operand[:size], at))
			sum = into
		}
		return sum
	}
	var others []byte
	if op.SetsFirstApart() {
		gathered := w.gathered[:size]
		others = fold(vector.Or, gathered, view(rest[0], gathered, at), rest[1:])
	}
	switch {
	case op == Not:
		vector.Xor.Apply(result, first, uniform[1])
	case len(rest) == 0:
		copy(result, first)
	case op == And:
		fold(vector.And, result, first, rest)
	case op == Or:
		fold(vector.Or, result, first, rest)
	case op == Xor, op == ExactlyOne && len(rest) == 1:
		fold(vector.Xor, result, first, rest)
	case op == OnlyFirst:
		vector.AndNot.Apply(result, first, others)
	case op == OnlyRest:
		vector.AndNot.Apply(result, others, first)
	case op == FirstAndRest:
		vector.And.Apply(result, first, others)
	default:
		once, twice, common := first, uniform[0], w.common[:size]
		for _, source := range rest {
			operand := view(source, w.operand[:size], at)
			vector.And.Apply(common, once, operand)
			vector.Or.Apply(w.gathered[:size], twice, common)
			vector.Or.Apply(result, once, operand)
			once, twice = result, w.gathered[:size]
		}
		vector.AndNot.Apply(result, once, twice)
	}
}

// view returns as many bytes from an offset as spare has: in place if they are all stored, else in spare.
func view(v *keyspace.Value, spare []byte, offset int) []byte {
	if v == nil || offset >= str.Len(v) {
		return uniform[0][:len(spare)]
	}
	if run := str.RunAt(v, offset); len(run) >= len(spare) {
		return run[:len(spare)]
	}
	str.ReadAt(v, spare, offset)
	return spare
}
