package vm

import (
	"bytes"

	"github.com/holdfast-kv/holdfast/internal/lua/bytecode"
	"github.com/holdfast-kv/holdfast/internal/lua/value"
)

// An event is a field of a metatable. Those of arithmetic are in the order of their instructions.
type event int

const (
	onAdd event = iota
	onSubtract
	onMultiply
	onDivide
	onModulo
	onPower
	onNegate
	onIndex
	onNewIndex
	onCall
	onConcat
	onEqual
	onLess
	onAtMost
	onMode
	eventCount
)

var eventNames = [eventCount]string{
	"__add", "__sub", "__mul", "__div", "__mod", "__pow", "__unm", "__index", "__newindex", "__call", "__concat", "__eq", "__lt", "__le", "__mode",
}

// maxIndexChain is how many tables may hand a key on.
const maxIndexChain = 100

// Metatable returns a value's metatable, or nil.
func (s *State) Metatable(v Value) *Table {
	switch {
	case v.Is(value.String):
		return s.stringMeta
	case v.Is(value.Table) && s.Table(v).meta != 0:
		return s.tables.at(s.Table(v).meta)
	}
	return nil
}

func (s *State) handler(v Value, e event) Value {
	if meta := s.Metatable(v); meta != nil {
		return meta.field(s.events[e])
	}
	return value.Nil
}

// Index is object[key].
func (t *Thread) Index(object, key Value) Value {
	for hops := range maxIndexChain {
		isTable := object.Is(value.Table)
		if isTable {
			if v := t.Table(object).Get(key); v != value.Nil {
				return v
			}
		}
		switch handler := t.handler(object, onIndex); {
		case handler.Is(value.Function):
			return t.callForOne(handler, object, key)
		case handler != value.Nil:
			object = handler
		case isTable:
			return value.Nil
		default:
			t.failIndex(object, hops)
		}
	}
	t.failHere("loop in gettable")
	return value.Nil
}

// failIndex names the variable only if the object is its value, and not some __index.
func (t *Thread) failIndex(object Value, hops int) {
	variable, _ := t.operands()
	if hops > 0 {
		variable = 0
	}
	t.failType("index", object, variable)
}

// assign is object[key] = v.
func (t *Thread) assign(object, key, v Value) {
	t.now += tick
	for hops := range maxIndexChain {
		handler := t.handler(object, onNewIndex)
		if object.Is(value.Table) {
			table := t.Writable(t.Table(object))
			if t.CheckKey(key); handler == value.Nil || table.Get(key) != value.Nil {
				t.Set(table, key, v)
				return
			}
		}
		if handler == value.Nil {
			t.failIndex(object, hops)
		}
		if handler.Is(value.Function) {
			t.callForOne(handler, object, key, v)
			return
		}
		object = handler
	}
	t.failHere("loop in settable")
}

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
