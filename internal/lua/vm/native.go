package vm

import (
	"slices"

	"github.com/holdfast-kv/holdfast/internal/lua/value"
)

// MaxResults is how many values a library function may return.
const MaxResults = 8000

// A Func is a library function. It counts its arguments from 1, and returns how many
// of the last values on its stack are its results.
type Func func(*Thread) int

// NewFunc returns a Func as a value. It reaches the bound values by Bound.
func (s *State) NewFunc(native Func, bound ...Value) Value {
	v, f := s.newFunction(nil, native, len(bound))
	for i := range bound {
		f.cells[i] = s.newCell(bound[i])
	}
	return v
}

// Bound returns one of the running Func's own variables.
func (t *Thread) Bound(index int) *Value { return t.frame().function.cells[index].at }

// A Library is functions by name.
type Library map[string]Func

// NewLibrary returns a library as a table that scripts cannot change.
func (s *State) NewLibrary(library Library) *Table {
	table := s.NewTable(0, len(library))
	table.readOnly = true
	s.Extend(table, library)
	return table
}

// Extend adds functions to a table, in the order of their names.
func (s *State) Extend(table *Table, library Library) {
	var room [32]string
	names := room[:0]
	for name := range library {
		names = append(names, name)
	}
	slices.Sort(names)
	for _, name := range names {
		s.SetNamed(table, name, s.NewFunc(library[name]))
	}
}

// SetNamed is Set for a key that is a Go string.
func (s *State) SetNamed(table *Table, name string, v Value) { s.Set(table, s.String(name), v) }

// Count returns the number of arguments, and of values pushed so far.
func (t *Thread) Count() int { return t.top - t.base }

// SetCount drops values from the end, or adds nils.
func (t *Thread) SetCount(count int) {
	for t.Count() < count {
		t.Push(value.Nil)
	}
	t.top = t.base + count
}

// Args returns the arguments from n on, which may be changed until the next push or call.
func (t *Thread) Args(n int) []Value { return t.stack[t.base+n-1 : t.top] }

// Arg returns an argument, or Nil if there is none.
func (t *Thread) Arg(n int) Value {
	if slot := t.base + n - 1; slot < t.top {
		return t.stack[slot]
	}
	return value.Nil
}

// Push adds a value.
func (t *Thread) Push(v Value) {
	if t.top == len(t.stack) {
		t.enlarge(t.top + 1)
	}
	t.stack[t.top] = v
	t.top++
}

// Return adds one result and counts it.
func (t *Thread) Return(v Value) int {
	t.Push(v)
	return 1
}

// ReturnAll adds results and counts them.
func (t *Thread) ReturnAll(values ...Value) int {
	for _, v := range values {
		t.Push(v)
	}
	return len(values)
}

// AnyArg returns an argument that must be there.
func (t *Thread) AnyArg(n int) Value {
	if n > t.Count() {
		t.BadArgument(n, "value expected")
	}
	return t.stack[t.base+n-1]
}

// StringArg returns an argument that must be a string, or a number, which it turns into one.
func (t *Thread) StringArg(n int) Value {
	v := t.Arg(n)
	if v.IsNumber() {
		v = t.spell(v)
		t.stack[t.base+n-1] = v
	} else if !v.Is(value.String) {
		t.WrongType(n, "string")
	}
	return v
}

// TextArg returns the bytes of StringArg.
func (t *Thread) TextArg(n int) []byte { return t.Text(t.StringArg(n)) }

// TextOr is TextArg for an argument that may be absent.
func (t *Thread) TextOr(n int, absent string) []byte {
	if t.Arg(n) == value.Nil {
		return t.Text(t.String(absent))
	}
	return t.TextArg(n)
}

// NumberArg returns an argument that must be a number, or a string that reads as one.
func (t *Thread) NumberArg(n int) float64 {
	v := t.Arg(n)
	if v.IsNumber() {
		return v.Float()
	}
	number, ok := t.ToNumber(v)
	if !ok {
		t.WrongType(n, "number")
	}
	return number
}

// IntArg is NumberArg without the fraction.
func (t *Thread) IntArg(n int) int { return int(value.Truncate(t.NumberArg(n))) }

// IntOr is IntArg for an argument that may be absent.
func (t *Thread) IntOr(n, absent int) int {
	if t.Arg(n) == value.Nil {
		return absent
	}
	return t.IntArg(n)
}

// TableArg returns an argument that must be a table.
func (t *Thread) TableArg(n int) *Table {
	v := t.Arg(n)
	if !v.Is(value.Table) {
		t.WrongType(n, "table")
	}
	return t.Table(v)
}

// Writable returns a table, unless it is read-only.
func (t *Thread) Writable(table *Table) *Table {
	if table.readOnly {
		t.failHere("Attempt to modify a readonly table")
	}
	return table
}

// CheckKey returns a value, unless it cannot be a key.
func (t *Thread) CheckKey(key Value) Value {
	if fault := KeyFault(key); fault != "" {
		t.failHere(fault)
	}
	return key
}

// FunctionArg returns an argument that must be a function.
func (t *Thread) FunctionArg(n int) Value {
	if !t.Arg(n).Is(value.Function) {
		t.WrongType(n, "function")
	}
	return t.Arg(n)
}
