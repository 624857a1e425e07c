package vm

import (
	"slices"

	"github.com/holdfast-kv/holdfast/internal/lua/bytecode"
	"github.com/holdfast-kv/holdfast/internal/lua/value"
)

const (
	// A state keeps the chunks that it has run ready for the next time, up to these.
	maxLinks     = 1024
	maxLinkBytes = 4 << 20
)

// A link is a chunk as one state runs it: a copy of the code, with that state's strings in it.
type link struct {
	chunk    *bytecode.Chunk
	routines []routine
	// constants has those strings, for the collector.
	constants []Value
	handle    uint32
	bytes     int
}

// A routine is the code of one function.
type routine struct {
	code []bytecode.Instruction
	*bytecode.Function
	link *link
}

// A function is a closure, or else a Func.
type function struct {
	routine *routine
	native  Func
	// cells has the upvalues.
	cells []*cell
}

// A cell is a variable that functions share.
type cell struct {
	// at points to a slot of a stack while the variable is in scope, and then to closed.
	at           *Value
	closed       Value
	slot, handle uint32
}

func (s *State) link(chunk *bytecode.Chunk) *link {
	const routineBytes, instructionBytes = 40, 16
	bytes := chunk.Bytes() + routineBytes*len(chunk.Functions) + instructionBytes*len(chunk.Code) + valueBytes*len(chunk.Strings)
	s.charge(bytes)
	handle, l := s.chunks.take(s.now)
	*l = link{chunk, make([]routine, len(chunk.Functions)), make([]Value, 0, len(chunk.Strings)), handle, bytes}
	code := slices.Clone(chunk.Code)
	for i := range code {
		if k := &code[i].K; k.Is(value.String) {
			*k = s.String(chunk.Strings[k.Handle()])
			l.constants = append(l.constants, *k)
		}
	}
	for i := range l.routines {
		f := &chunk.Functions[i]
		l.routines[i] = routine{code[f.Code.Start:f.Code.End], f, l}
	}
	return l
}

func (s *State) freeLink(l *link) {
	s.bytes -= l.bytes
	*l = link{}
}

// Load returns a chunk as a function.
func (s *State) Load(chunk *bytecode.Chunk) Value { return s.body(s.link(chunk)) }

// LoadAgain is Load for a chunk that is likely to run many times.
func (s *State) LoadAgain(chunk *bytecode.Chunk) Value {
	l := s.links[chunk]
	if l == nil {
		if s.links == nil {
			s.links = map[*bytecode.Chunk]*link{}
		} else if len(s.links) >= maxLinks || s.linkBytes > maxLinkBytes {
			clear(s.links)
			s.linkBytes = 0
		}
		l = s.link(chunk)
		s.links[chunk], s.linkBytes = l, s.linkBytes+l.bytes
	}
	return s.body(l)
}

func (s *State) body(l *link) Value {
	v, _ := s.newFunction(&l.routines[len(l.routines)-1], nil, 0)
	return v
}

// newFunction leaves the cells nil.
func (s *State) newFunction(r *routine, native Func, cells int) (Value, *function) {
	s.charge(functionBytes + capacityFor(cells)*valueBytes)
	handle, f := s.functions.take(s.now)
	if f.routine, f.native = r, native; cells > 0 {
		f.cells = s.cellBlocks.take(cells)
	}
	return value.Object(value.Function, handle), f
}

func (s *State) freeFunction(f *function) {
	s.bytes -= functionBytes + cap(f.cells)*valueBytes
	clear(f.cells)
	s.cellBlocks.give(f.cells)
	*f = function{}
}

func (s *State) newCell(v Value) *cell {
	s.charge(cellBytes)
	handle, c := s.cells.take(s.now)
	c.at, c.closed, c.handle = &c.closed, v, handle
	return c
}

func (s *State) freeCell(*cell) { s.bytes -= cellBytes }

// closure makes a function inside the one that a frame runs.
func (t *Thread) closure(outer *frame, index int32) Value {
	l := outer.function.routine.link
	r := &l.routines[index]
	captures := l.chunk.Captures[r.Captures.Start:r.Captures.End]
	v, f := t.newFunction(r, nil, len(captures))
	for i, capture := range captures {
		if capture.InRegister {
			f.cells[i] = t.openCell(outer.base + int(capture.Index))
		} else {
			f.cells[i] = outer.function.cells[capture.Index]
		}
	}
	return v
}

func (t *Thread) openCell(slot int) *cell {
	after := len(t.open)
	for ; after > 0 && int(t.open[after-1].slot) >= slot; after-- {
		if c := t.open[after-1]; int(c.slot) == slot {
			return c
		}
	}
	c := t.newCell(value.Nil)
	c.at, c.slot = &t.stack[slot], uint32(slot)
	t.open = slices.Insert(t.open, after, c)
	return c
}

func (t *Thread) hasCellsFrom(slot int) bool {
	return len(t.open) > 0 && int(t.open[len(t.open)-1].slot) >= slot
}

// closeCells moves the variables from a slot on out of the stack.
func (t *Thread) closeCells(slot int) {
	for t.hasCellsFrom(slot) {
		c := t.open[len(t.open)-1]
		c.closed, c.at, t.open = *c.at, &c.closed, t.open[:len(t.open)-1]
	}
}

// Source returns the text of a function, and false if it is a Func.
func (h *heap) Source(v Value) (string, bool) {
	r := h.functions.at(v.Handle()).routine
	if r == nil {
		return "", false
	}
	return r.link.chunk.Source[r.Source.Start:r.Source.End], true
}
