package vm

import (
	"bytes"

	"github.com/holdfast-kv/holdfast/internal/lua/bytecode"
	"github.com/holdfast-kv/holdfast/internal/lua/value"
)

// eitherHandler returns that of the first operand, or else of the second.
func (s *State) eitherHandler(a, b Value, e event) Value {
	if handler := s.handler(a, e); handler != value.Nil {
		return handler
	}
	return s.handler(b, e)
}

// arithmetic takes any operands, for an operation from Add to Power, or Negate.
func (t *Thread) arithmetic(op bytecode.Op, a, b Value) Value {
	x, firstIsNumber := t.ToNumber(a)
	y, secondIsNumber := t.ToNumber(b)
	e := onAdd + event(op-bytecode.Add)
	if op == bytecode.Negate {
		e = onNegate
	}
	switch numbers := firstIsNumber && secondIsNumber; {
	case numbers && e == onNegate:
		return value.Float(-x)
	case numbers:
		return value.Float(bytecode.Arithmetic(op, x, y))
	}
	handler := t.eitherHandler(a, b, e)
	if first, second := t.operands(); handler == value.Nil && firstIsNumber {
		t.failType("perform arithmetic on", b, second)
	} else if handler == value.Nil {
		t.failType("perform arithmetic on", a, first)
	}
	return t.callForOne(handler, a, b)
}

// length knows no __len, which Lua 5.1 has only for userdata.
func (t *Thread) length(v Value) Value {
	if !v.Is(value.Table) {
		variable, _ := t.operands()
		t.failType("get length of", v, variable)
	}
	return value.Int(t.Table(v).Len())
}

// concatenate joins the values in the slots from first to last. It works from the right, a run of texts at a time.
func (t *Thread) concatenate(first, last int) Value {
	t.now += tick
	for end := last; end > first; {
		start := end + 1
		for start > first && t.stack[start-1].IsText() {
			start--
		}
		var joined Value
		if start < end {
			joined = t.join(t.stack[start : end+1])
		} else {
			start = end - 1
			joined = t.concatenateOthers(t.stack[start], t.stack[end], last-end)
		}
		t.stack[start], end = joined, start
	}
	return t.stack[first]
}

func (s *State) join(texts []Value) Value {
	size := 0
	for _, v := range texts {
		if v.IsNumber() {
			size += value.MaxNumberBytes
		} else {
			size += len(s.Text(v))
		}
	}
	b := s.NewBuffer()
	b.Grow(size)
	for _, v := range texts {
		b.AddText(v)
	}
	return b.Value()
}

// concatenateOthers takes how many operands of the instruction come after b.
func (t *Thread) concatenateOthers(a, b Value, later int) Value {
	handler := t.eitherHandler(a, b, onConcat)
	if handler == value.Nil {
		if !a.IsText() {
			b, later = a, later+1
		}
		chunk, site := t.frame().site()
		t.failType("concatenate", b, chunk.Concatenated[int(site.First)+later])
	}
	return t.callForOne(handler, a, b)
}

// compareBy calls the handler that two values share, and reports whether they have one.
func (t *Thread) compareBy(e event, a, b Value) (result, ok bool) {
	handler := t.handler(a, e)
	if handler == value.Nil || !value.Same(handler, t.handler(b, e)) {
		return false, false
	}
	return t.callForOne(handler, a, b).Truthy(), true
}

// Less is the operator <.
func (t *Thread) Less(a, b Value) bool { return t.order(onLess, a, b) }

// order is the operator < or <=.
func (t *Thread) order(e event, a, b Value) bool {
	switch kind := a.Kind(); {
	case kind != b.Kind():
	case kind == value.Number:
		return a.Float() < b.Float() || e == onAtMost && a.Float() == b.Float()
	case kind == value.String:
		t.Spend(min(len(t.Text(a)), len(t.Text(b))))
		return a != b && bytes.Compare(t.Text(a), t.Text(b)) < 0 || e == onAtMost && a == b
	default:
		if result, ok := t.compareBy(e, a, b); ok {
			return result
		}
		if e == onAtMost {
			if greater, ok := t.compareBy(onLess, b, a); ok {
				return !greater
			}
		}
	}
	// Lua tells types apart here by their third letters, so it takes a string and a thread for the same.
	first, second := a.Kind().String(), b.Kind().String()
	if first[2] == second[2] {
		t.failHere("attempt to compare two ", first, " values")
	}
	t.failHere("attempt to compare ", first, " with ", second)
	return false
}
