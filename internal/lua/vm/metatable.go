package vm

import "github.com/holdfast-kv/holdfast/internal/lua/value"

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
