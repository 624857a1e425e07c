package vm

import (
	"github.com/holdfast-kv/holdfast/internal/lua/bytecode"
	"github.com/holdfast-kv/holdfast/internal/lua/value"
)

// longGap is how many empty places at the start of a table are worth remembering.
const longGap = 32

// after returns the key that follows one, or Nil. It is not ok if the table never had that key.
func (s *State) after(table *Table, key Value) (next, v Value, ok bool) {
	position := int(table.emptyBefore)
	if key != value.Nil {
		i, isInteger := asInteger(key)
		if position = i; !isInteger || uint(i-1) >= uint(len(table.elements)) {
			if isInteger {
				key = value.Int(i)
			}
			if position = len(table.elements) + table.find(key) + 1; position == len(table.elements) {
				return value.Nil, value.Nil, false
			}
		}
	}
	next, v, end := table.next(position)
	if s.fuel -= end - position; key == value.Nil && end-position > longGap {
		table.emptyBefore = uint32(end - 1)
	}
	return next, v, true
}

func nextField(t *Thread) int {
	key, v, ok := t.after(t.TableArg(1), t.Arg(2))
	if !ok {
		t.failHere("invalid key to 'next'")
	}
	if key == value.Nil {
		return t.Return(key)
	}
	return t.ReturnAll(key, v)
}

func nextElement(t *Thread) int {
	i := t.IntArg(2) + 1
	if v := t.TableArg(1).GetInt(i); v != value.Nil {
		return t.ReturnAll(value.Int(i), v)
	}
	return 0
}

// nextItem runs that instruction. For next it calls nothing.
func (t *Thread) nextItem(in *bytecode.Instruction) bool {
	first := t.frame().base + int(in.A)
	loop, known := t.stack[first:first+3+int(in.C)], false
	if loop[0] == t.NextField && loop[1].Is(value.Table) && in.C <= 2 {
		var v Value
		if loop[3], v, known = t.after(t.Table(loop[1]), loop[2]); in.C == 2 {
			loop[4] = v
		}
	}
	if !known {
		t.top = first + 3
		t.ReturnAll(loop[0], loop[1], loop[2])
		if !t.call(first+3, int(in.C)) {
			return false
		}
	}
	if control := t.stack[first+3]; control != value.Nil {
		t.stack[first+2] = control
		t.pay(-int(in.N))
		t.frame().pc += int(in.N)
	}
	return true
}

var rangeParts = [...]string{"initial value", "limit", "step"}

// checkRange turns the three values of a numeric for into numbers.
func (t *Thread) checkRange(values []Value) {
	for i, part := range rangeParts {
		n, ok := t.ToNumber(values[i])
		if !ok {
			t.failHere("'for' ", part, " must be a number")
		}
		values[i] = value.Float(n)
	}
}
