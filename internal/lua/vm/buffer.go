package vm

import "github.com/holdfast-kv/holdfast/internal/lua/value"

// maxScratchBytes is the most room that is kept for the next string.
const maxScratchBytes = 1 << 20

// A Buffer builds a string within the limits of its state. Buffers share their memory, so one
// that was begun later must have given its Value before an earlier one is used again.
type Buffer struct {
	s     *State
	start int
}

// NewBuffer begins a string.
func (s *State) NewBuffer() Buffer { return Buffer{s, len(s.scratch)} }

// Bytes returns what was added so far, which may be changed until more is.
func (b Buffer) Bytes() []byte { return b.s.scratch[b.start:] }

// Cut keeps only so many bytes.
func (b Buffer) Cut(size int) { b.s.cutScratch(b.start + size) }

// cutScratch pays for the bytes that it drops, which no string may ever be made of.
func (s *State) cutScratch(size int) {
	s.fuel, s.scratch = s.fuel-(len(s.scratch)-size)/bytesPerFuel, s.scratch[:size]
}

// Grow makes room for so many more bytes.
func (b Buffer) Grow(size int) {
	if size > cap(b.s.scratch)-len(b.s.scratch) {
		b.enlarge(size)
	}
}

func (b Buffer) enlarge(size int) {
	s := b.s
	if size > MaxStringBytes-len(b.Bytes()) {
		b.Cut(0)
		s.Raise(s.String(errMemory.Error()))
	}
	capacity := max(len(s.scratch)+size, min(2*cap(s.scratch), b.start+MaxStringBytes), 256)
	s.charge(capacity)
	s.bytes -= cap(s.scratch)
	s.scratch = append(make([]byte, 0, capacity), s.scratch...)
}

// Add appends bytes.
func (b Buffer) Add(content []byte) {
	b.Grow(len(content))
	b.s.scratch = append(b.s.scratch, content...)
}

// AddString appends a Go string.
func (b Buffer) AddString(content string) {
	b.Grow(len(content))
	b.s.scratch = append(b.s.scratch, content...)
}

// AddByte appends one byte.
func (b Buffer) AddByte(c byte) {
	b.Grow(1)
	b.s.scratch = append(b.s.scratch, c)
}

// AddNumber appends a number as C's %.*g does, with at most Lua's precision.
func (b Buffer) AddNumber(n float64, precision int) {
	b.Grow(value.MaxNumberBytes)
	s := b.s
	spelled := value.AppendNumber(s.scratch[len(s.scratch):], n, precision)
	s.scratch = s.scratch[:len(s.scratch)+len(spelled)]
}

// AddText appends a string or a number, and reports whether the value is one.
func (b Buffer) AddText(v Value) bool {
	switch {
	case v.Is(value.String):
		b.Add(b.s.Text(v))
	case v.IsNumber():
		b.AddNumber(v.Float(), value.Precision)
	default:
		return false
	}
	return true
}

// Value ends the buffer and returns what was built.
func (b Buffer) Value() Value {
	s, content := b.s, b.Bytes()
	if b.start == 0 && cap(content) > maxScratchBytes {
		return s.takeScratch()
	}
	v := s.Bytes(content)
	b.Cut(0)
	return v
}

// takeScratch spares a large string a copy, if it nearly fills its room.
func (s *State) takeScratch() (v Value) {
	content := s.scratch
	if len(content) < cap(content)-cap(content)/8 {
		v = s.Bytes(content)
	} else if found, hash := s.findString(content); found != value.Nil {
		v = found
	} else {
		s.charge(stringBytes)
		v, t := s.addString(hash)
		t.bytes, s.scratch = content, nil
		return v
	}
	s.dropScratch()
	return v
}

func (s *State) dropScratch() {
	s.bytes -= cap(s.scratch)
	s.scratch = nil
}
